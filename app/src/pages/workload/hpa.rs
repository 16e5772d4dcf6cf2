//! The HPA's settings and the CPU requests that go with them, with what their replay came to.

use leptos::prelude::*;
use plimsoll_model::{HpaAdvice, HpaDetail, HpaOutcome, HpaSituation, format};

use super::container::changed_row;
use crate::kit::*;

fn figures(outcome: &HpaOutcome) -> [(&'static str, String); 4] {
    [
        ("Reserved on average", format::cpu(outcome.cores)),
        ("Minutes a day over the requests", outcome.minutes_over_a_day()),
        ("Pods on average", format::decimal(outcome.pods, 1)),
        ("Pods started a day", format::decimal(outcome.starts_per_day, 0)),
    ]
}

pub fn card(HpaDetail { advice, cpu_requests, replicas, curve }: HpaDetail) -> AnyView {
    let HpaAdvice { autoscaler, current, today, situation, recommended, hold, reason } = advice;
    let status = match (hold, situation) {
        (Some(hold), _) => badge(Tone::Neutral, format!("Held: {}", hold.label().to_lowercase())),
        (None, Some(situation @ (HpaSituation::AtMaximum | HpaSituation::Flapping))) => {
            badge(Tone::Warning, situation.label())
        }
        (None, situation) => situation.map(|situation| badge(Tone::Neutral, situation.label())).into_any(),
    };
    let requests = cpu_requests.into_iter().map(|(name, cores)| {
        let advised = recommended
            .as_ref()
            .and_then(|plan| plan.cpu_requests.get(&name))
            .map(|&cores| format::cpu_quantity(cores));
        changed_row(format!("CPU request of {name}"), format::cpu_quantity(cores), advised, None)
    });
    let advised_lines = recommended.as_ref().map(|plan| plan.settings.lines()).unwrap_or_default();
    let settings = current.lines().into_iter().enumerate().map(|(index, (name, value))| {
        changed_row(name, value.to_string(), advised_lines.get(index).map(|(_, value)| value.to_string()), None)
    });
    let settings = requests.chain(settings).collect_view();
    let planned = recommended.as_ref().map(|plan| figures(&plan.replay));
    let outcomes = today.map(|today| {
        let row = |(index, (name, figure)): (usize, (&str, String))| {
            changed_row(name.into(), figure, planned.as_ref().map(|planned| planned[index].1.clone()), None)
        };
        let rows = figures(&today).into_iter().enumerate().map(row).collect_view();
        view! {
            <Table
                label="What the replays came to"
                head=headings(&["Replayed", "#Current", "#Recommended"])
            >
                {rows}
            </Table>
        }
    });
    let figure = |caption: &'static str, shown| {
        view! {
            <figure>
                <figcaption>{caption}</figcaption>
                {chart(shown)}
            </figure>
        }
    };
    let charts = (curve.is_some() || replicas.is_some()).then(|| {
        view! {
            <div class="charts even">
                {curve.map(|curve| figure("Minutes a day over the requests, by cores reserved", curve))}
                {replicas.map(|replicas| figure("Replicas over time", replicas))}
            </div>
        }
    });
    view! {
        <Card title=autoscaler aside=status>
            <p class="evidence">{reason}</p>
            <div class="side-by-side">
                <Table
                    label="Settings that hold only together"
                    head=headings(&["Setting", "#Current", "#Recommended"])
                >
                    {settings}
                </Table>
                {outcomes}
            </div>
            {charts}
        </Card>
    }
    .into_any()
}
