//! One container's recommendation, with the reason for each value.

use leptos::prelude::*;
use plimsoll_model::{Advice, ContainerDetail, Resources};

use super::usage;
use crate::kit::*;

pub fn card(container: ContainerDetail, long_term_days: u32) -> AnyView {
    let ContainerDetail { name, role, injected, current, advice, cpu, memory, spread } = container;
    let role = badge(Tone::Neutral, if injected { "Injected sidecar" } else { role.label() });
    let evidence = format!(
        "{}. {}",
        advice.coverage.describe(),
        advice.replay.map(|replay| replay.describe()).unwrap_or_default()
    );
    let values = values(&name, current, &advice);
    view! {
        <Card title=name aside=role>
            {notice_list(advice.notices)}
            {values}
            <p class="evidence">{evidence}</p>
            {cpu.map(|charts| usage::charts(CPU, charts, long_term_days))}
            {memory.map(|charts| usage::charts(MEMORY, charts, long_term_days))}
            {usage::spread(spread)}
        </Card>
    }
    .into_any()
}

fn values(container: &str, current: Resources, advice: &Advice) -> AnyView {
    let spell = |resources: Resources| resources.spelled("not set");
    let current = spell(current);
    let recommended = advice.recommended.map(spell);
    let reasons = advice.reasons.clone().unwrap_or_default();
    let settings = [
        ("CPU request", reasons.cpu_request),
        ("CPU limit", reasons.cpu_limit),
        ("Memory request", reasons.memory_request),
        ("Memory limit", reasons.memory_limit),
    ];
    let rows = settings.into_iter().zip(current).enumerate().map(|(index, ((setting, reason), current))| {
        let recommended = recommended.as_ref().map(|values| values[index].clone());
        let changes = recommended.as_ref().is_some_and(|advised| *advised != current);
        view! {
            <tr>
                <th scope="row">{setting}</th>
                <td class="number quantity">{current}</td>
                <td class="number quantity" class:changed=changes>
                    {recommended.unwrap_or_else(|| "–".into())}
                </td>
                <td class="reason">{reason}</td>
            </tr>
        }
    });
    let rows = rows.collect_view();
    let head = headings(&["Setting", "#Current", "#Recommended", "Why"]);
    view! {
        <Table label=format!("Recommendation for {container}") head>
            {rows}
        </Table>
    }
    .into_any()
}
