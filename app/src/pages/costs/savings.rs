use leptos::prelude::*;
use plimsoll_model::{CostBridge, CostQuery, SavingKind, SavingRow, SavingsReport, WorkloadQuery, format};

use super::{chart_card, period_field};
use crate::functions::list_savings;
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{link, linked, page_link, use_parsed};

#[component]
pub fn SavingsPage() -> impl IntoView {
    let query = use_parsed::<CostQuery>();
    view! {
        <PageHeader
            title="Savings"
            subtitle="Freed requests are worth money at once. The bill falls when nodes go."
        >
            <ShareLink />
        </PageHeader>
        {loaded(page_data(list_savings), move |report| page(report, query.get_untracked()))}
    }
}

fn page(report: SavingsReport, query: CostQuery) -> AnyView {
    let money = |sum: f64| format::money(sum, &report.currency);
    let advice = WorkloadQuery { team: query.team.clone(), namespace: query.namespace.clone(), ..Default::default() };
    let to_advice = linked(link("/workloads", &advice), "a month, by today's advice");
    let filters = (
        period_field(report.periods.clone(), if query.period.is_empty() { "3m" } else { &query.period }),
        team_field(query.team),
        optional_field("Namespace", "namespace", "search", query.namespace),
    );
    view! {
        <div class="tiles">
            {tile(Tone::Neutral, "Still possible", money(report.possible_monthly), to_advice)}
            {tile(Tone::Good, "Being saved", money(report.kept_monthly), "a month, in requests that are still free")}
            {tile(Tone::Good, "Realised", money(report.realised), "so far, less what was undone")}
        </div>
        <section class="card" aria-label="Filter">
            <div class="toolbar">{filter_form("/savings", filters)}</div>
        </section>
        {chart_card("What the nodes cost each day", report.chart.clone())}
        {report.bridge.map(|bridge| causes(bridge, &report.node_currency))}
        <Card title="Verified changes">{table(report)}</Card>
    }
    .into_any()
}

fn causes(bridge: CostBridge, currency: &str) -> AnyView {
    let rows = bridge.named().into_iter().enumerate().map(|(index, (name, sum))| {
        let sign = if (1..=4).contains(&index) && sum >= 0.005 { "+" } else { "" };
        vec![name.into(), format!("{sign}{}", format::money(sum, currency))]
    });
    let table = text_table("Why the cost moved", &["Cause", "#For a month"], rows.collect());
    view! { <Card title="Why the cost moved">{table}</Card> }.into_any()
}

fn table(SavingsReport { rows, currency, node_currency, .. }: SavingsReport) -> AnyView {
    if rows.total == 0 {
        return empty_state("Nothing yet", "A change appears here within five minutes of being verified.");
    }
    let pager = pager(&rows, "change");
    let row = |row: SavingRow| {
        let title = match row.change {
            Some(id) => linked(page_link(&format!("/changes/{id}")), row.title),
            None => row.title.into_any(),
        };
        let (is_drain, is_sleep) = (row.kind == SavingKind::Drain, row.kind == SavingKind::Sleep);
        let (freed, left) = match () {
            () if is_drain => (format!("Nodes worth {} a month", format::money(row.monthly, &node_currency)), None),
            () if is_sleep => (format::freed(row.freed), Some("While asleep".to_owned())),
            () if row.ended_at.is_some() => (format::freed(row.freed), Some("Taken back".to_owned())),
            () if row.kept == row.freed => (format::freed(row.freed), None),
            () => (format::freed(row.freed), Some(format!("Now {}", format::freed(row.kept)))),
        };
        let held = (!is_drain).then(|| format::duration((row.hours * 3600.0) as i64));
        let monthly = (!is_drain && !is_sleep && row.ended_at.is_none()).then(|| format::money(row.monthly, &currency));
        let figures = [held, monthly, row.realised.map(|sum| format::money(sum, &currency))];
        view! {
            <tr>
                <th scope="row">{title} <small>{row.kind.label()}</small></th>
                <td class="time">{local_times(row.since)}</td>
                <td>{freed} <small>{left}</small></td>
                {figures.map(|text| view! { <td class="number">{text.unwrap_or("–".into())}</td> }).collect_view()}
            </tr>
        }
    };
    let rows = rows.items.into_iter().map(row).collect_view();
    view! {
        <p class="evidence muted">
            "Requests are valued at the prices of the day that they were freed. A drain adds nothing, since its cores \
            were counted then."
        </p>
        <Table
            label="Verified changes"
            head=headings(&["Change", "Since", "Freed", "#Held for", "#A month", "#Realised"])
        >
            {rows}
        </Table>
        {pager}
    }
    .into_any()
}
