//! One container's recommendation, with the reason for each value.

use leptos::prelude::*;
use plimsoll_model::{Advice, ContainerDetail, Field, Resources, RuntimeAdvice};

use super::usage;
use crate::kit::*;

pub fn card(container: ContainerDetail, long_term_days: u32) -> AnyView {
    let ContainerDetail { name, role, injected, current, advice, cpu, memory, spread } = container;
    let role = badge(Tone::Neutral, if injected { "Injected sidecar" } else { role.label() });
    let role = view! {
        <div class="actions">
            {advice.runtime.as_ref().map(|tuned| badge(Tone::Info, tuned.runtime.label()))} {role}
        </div>
    }
    .into_any();
    let tuned = advice.runtime.as_deref().map(|tuned| runtime(&name, current, tuned));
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
            {tuned}
            {cpu.map(|charts| usage::charts(CPU, charts, long_term_days))}
            {memory.map(|charts| usage::charts(MEMORY, charts, long_term_days))}
            {usage::spread(spread)}
        </Card>
    }
    .into_any()
}

pub fn changed_row(setting: String, current: String, recommended: Option<String>, reason: Option<String>) -> AnyView {
    let changes = recommended.as_ref().is_some_and(|advised| *advised != current);
    view! {
        <tr>
            <th scope="row">{setting}</th>
            <td class="number quantity">{current}</td>
            <td class="number quantity" class:changed=changes>
                {recommended.unwrap_or_else(|| "–".into())}
            </td>
            {reason.map(|reason| view! { <td class="reason">{reason}</td> })}
        </tr>
    }
    .into_any()
}

/// The flags, and the memory that holds only together with them.
fn runtime(container: &str, current: Resources, advice: &RuntimeAdvice) -> AnyView {
    let flags = advice.flags.iter().map(|flag| {
        let current = flag.current.clone().unwrap_or_else(|| "not seen".into());
        changed_row(flag.flag.name().into(), current, Some(flag.recommended.clone()), Some(flag.reason.clone()))
    });
    let memory = advice.resources.into_iter().flat_map(|tuned| {
        let values = Field::ALL.iter().zip(current.spelled("not set").into_iter().zip(tuned.spelled("not set")));
        values.filter(|(field, _)| !field.is_cpu()).map(|(field, (current, tuned))| {
            changed_row(
                field.label().into(),
                current,
                Some(tuned),
                Some("With the new heap, in place of the value above.".into()),
            )
        })
    });
    let rows: Vec<_> = flags.chain(memory).collect();
    let label = format!("Runtime of {container}");
    let table = (!rows.is_empty()).then(|| {
        view! {
            <Table label head=headings(&["Together", "#Current", "#Recommended", "Why"])>
                {rows}
            </Table>
        }
    });
    view! {
        <p class="evidence">
            <strong>{format!("{}. ", advice.runtime.label())}</strong>
            {advice.reason.clone()}
        </p>
        {table}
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
        changed_row(setting.into(), current, recommended.as_ref().map(|values| values[index].clone()), Some(reason))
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
