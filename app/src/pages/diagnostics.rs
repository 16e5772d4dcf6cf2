use leptos::prelude::*;
use plimsoll_model::{Check, CheckArea, Verdict};

use crate::functions::get_checks;
use crate::kit::*;
use crate::live::page_data;

#[component]
pub fn DiagnosticsPage() -> impl IntoView {
    view! {
        <PageHeader title="Diagnostics" subtitle="What Plimsoll can read, what is missing, and how to mend it." />
        {loaded(page_data(|_| get_checks()), |checks: Vec<Check>| {
            CheckArea::ALL.iter().filter_map(|&area| area_card(area, &checks)).collect_view()
        })}
    }
}

fn area_card(area: CheckArea, checks: &[Check]) -> Option<AnyView> {
    let rows: Vec<_> = checks.iter().filter(|check| check.area == area).cloned().map(row).collect();
    let head = headings(&["Check", "Result", "Finding"]);
    (!rows.is_empty())
        .then(|| view! { <Card title=area.label()><Table label=area.label() head>{rows}</Table></Card> }.into_any())
}

fn row(check: Check) -> AnyView {
    let tone = match check.verdict {
        Verdict::Ok => Tone::Good,
        Verdict::Pending | Verdict::NotRun => Tone::Neutral,
        Verdict::Degraded => Tone::Warning,
        Verdict::Failed => Tone::Critical,
    };
    let labelled =
        |label: &'static str, text: Option<String>| text.map(|text| view! { <p><strong>{label}</strong> {text}</p> });
    view! {
        <tr class="check">
            <th scope="row">{check.name}</th>
            <td>{badge(tone, check.verdict.label())}</td>
            <td><p>{check.finding}</p> {labelled("Effect: ", check.effect)} {labelled("Fix: ", check.fix)}</td>
        </tr>
    }
    .into_any()
}
