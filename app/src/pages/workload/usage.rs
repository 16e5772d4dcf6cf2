//! The usage behind a recommendation: box plots, time series and the spread between pods.

use leptos::prelude::*;
use plimsoll_model::{BoxStats, SpreadGroup, Term, UsageCharts, format};

use crate::kit::*;

pub fn charts(measure: Measure, charts: UsageCharts, long_term_days: u32) -> AnyView {
    let row = move |(term, stats): (Term, BoxStats)| {
        let cells = [stats.min, stats.q1, stats.median, stats.q3, stats.max]
            .map(|quantile| view! { <td class="number">{(measure.write)(quantile)}</td> });
        let days = format::count(term.days(long_term_days) as usize, "day");
        view! {
            <tr>
                <th scope="row">{format!("{} ({days})", term.label())}</th>
                {cells.collect_view()}
            </tr>
        }
    };
    let head = headings(&["Term", "#Lowest", "#Lower quartile", "#Median", "#Upper quartile", "#Highest"]);
    let over_time = charts.over_time.map_or_else(|| empty_state("No usage in this time", ""), chart);
    view! {
        <div class="charts">
            <figure>
                <figcaption>{format!("{} of the busiest pod, by term", measure.name)}</figcaption>
                {chart(charts.box_plot)}
            </figure>
            <figure>
                <figcaption>{format!("{} over time", measure.name)}</figcaption>
                {over_time}
            </figure>
        </div>
        <details>
            <summary>{format!("{} box plot as a table", measure.name)}</summary>
            <Table label=format!("{} by term", measure.name) head>
                {charts.terms.into_iter().map(row).collect_view()}
            </Table>
        </details>
    }
    .into_any()
}

pub fn spread(groups: Vec<SpreadGroup>) -> Option<AnyView> {
    let pods: usize = groups.iter().map(|group| group.pod_count).sum();
    let range =
        |measure: Measure, peaks: BoxStats| format!("{} to {}", (measure.write)(peaks.min), (measure.write)(peaks.max));
    let group = move |group: SpreadGroup| {
        let largest = group.largest.into_iter().map(|pod| {
            view! {
                <tr class="member">
                    <th scope="row">{pod.pod}</th>
                    <td class="number">{pod.cpu_cores.map_or("unknown".into(), format::cpu)}</td>
                    <td class="number">{format::bytes(pod.memory_bytes)}</td>
                </tr>
            }
        });
        let pool = group.pool.map_or("Pool unknown".into(), |pool| format!("Pool {pool}"));
        view! {
            <tr>
                <th scope="row">{format!("{pool}, {}", format::count(group.pod_count, "pod"))}</th>
                <td class="number">{group.cpu_peaks.map_or("unknown".into(), |peaks| range(CPU, peaks))}</td>
                <td class="number">{range(MEMORY, group.memory_peaks)}</td>
            </tr>
            {largest.collect_view()}
        }
    };
    let head = headings(&["Node pool and its largest pods", "#CPU peak, with start-up", "#Memory peak"]);
    (pods > 1).then(|| {
        view! {
            <details>
                <summary>{format!("Spread over {pods} pods, by node pool")}</summary>
                <Table label="Spread by node pool" head>
                    {groups.into_iter().map(group).collect_view()}
                </Table>
            </details>
        }
        .into_any()
    })
}
