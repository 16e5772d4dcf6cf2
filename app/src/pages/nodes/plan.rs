use leptos::prelude::*;
use plimsoll_model::{NodeQuery, PlanRow, PodMove, format};

use super::{bill_tiles, header, node_cell, node_link, pin_list};
use crate::functions::{ProposeDrain, get_plan};
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{href, linked, use_parsed};

const DRAIN_FORM: &str = "drain";

#[component]
pub fn PlanPage() -> impl IntoView {
    let query = use_parsed::<NodeQuery>();
    let choice = move |label: &'static str, sized: bool| {
        let target = move || {
            let search = serde_urlencoded::to_string(NodeQuery { sized, page: None, ..query.get() });
            href(&format!("/nodes/plan?{}", search.unwrap_or_default()))
        };
        view! {
            <a href=target aria-current=move || (query.get().sized == sized).then_some("true")>
                {label}
            </a>
        }
    };
    let plan = page_data(get_plan);
    let drain = move || (!query.get().sized).then(drain_form);
    view! {
        {header("Which machines can really go, and what holds the others.")}
        {loaded(plan, |plan| view! { <div class="tiles">{bill_tiles(&plan.bill)}</div> })}
        <section class="card" aria-label="Plan">
            <div class="toolbar">
                <nav class="switch" aria-label="Requests">
                    {choice("Today's requests", false)}
                    {choice("After right-sizing", true)}
                </nav>
                {drain}
            </div>
            <Transition>{move || Suspend::new(async move { plan.await.ok().map(table) })}</Transition>
        </section>
    }
}

fn drain_form() -> AnyView {
    let fields = view! {
        <div class="fields short">
            {text_field("Nodes at a time", "wave_size", "2".into())} <button class="button">"Drain selected"</button>
            <button class="button primary" name="all" value="true">
                "Drain all that can go"
            </button>
        </div>
    };
    named_form::<ProposeDrain>(DRAIN_FORM, fields)
}

fn destinations(moves: Vec<PodMove>) -> AnyView {
    if moves.is_empty() {
        return view! { <span class="muted">"No pod has to move."</span> }.into_any();
    }
    let summary = format!("{} to move", format::count(moves.len(), "pod"));
    let step = |step: PodMove| {
        view! { <li>{format!("{}/{} → ", step.namespace, step.pod)} {linked(node_link(&step.to), step.to)}</li> }
    };
    view! {
        <details class="inline">
            <summary>{summary}</summary>
            <ul>{moves.into_iter().map(step).collect_view()}</ul>
        </details>
    }
    .into_any()
}

fn table(plan: plimsoll_model::PlanPage) -> AnyView {
    let pager = pager(&plan.rows, "node");
    let currency = plan.bill.currency;
    let sized = plan.sized;
    let row = move |(index, PlanRow { node, removable, moves }): (usize, PlanRow)| {
        let tick = row_tick(DRAIN_FORM, index, node.name.clone(), format!("Select {}", node.name));
        let idle = node.capacity.idle_by_requests;
        view! {
            <tr>
                <td class="select">{(removable && !sized).then_some(tick)}</td>
                {node_cell(&node)}
                <td class="number">
                    {format!("{} · {}", format::percent(1.0 - idle.cpu), format::percent(1.0 - idle.memory))}
                </td>
                <td class="number" class:gain=removable>
                    {node.capacity.cost.describe(&currency)}
                </td>
                <td class="outcome">
                    {if removable {
                        view! {
                            <div class="notices">
                                <div>{badge(Tone::Good, "Can go")} {destinations(moves)}</div>
                            </div>
                        }
                            .into_any()
                    } else {
                        pin_list(node.pins)
                    }}
                </td>
            </tr>
        }
    };
    let pinned: Vec<_> = plan.pinned.iter().map(|(kind, count)| format!("{count} by “{}”", kind.label())).collect();
    let head = view! {
        <td class="select"></td>
        {headings(&["Node", "#CPU · memory requested", "#Per month", "Outcome"])}
    }
    .into_any();
    view! {
        <p class="evidence muted">
            "The scheduler picks each pod's node, so destinations are a forecast. A node is listed only if its pods \
             all find room in rehearsals of the drain. " {plan.caveat.map(|caveat| format!("{caveat} "))}
            {(!pinned.is_empty()).then(|| format!("Nodes held: {}.", pinned.join(", ")))}
        </p>
        <Table label="Plan" head>
            {plan.rows.items.into_iter().enumerate().map(row).collect_view()}
        </Table>
        {pager}
    }
    .into_any()
}
