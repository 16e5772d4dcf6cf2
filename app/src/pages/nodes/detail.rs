use leptos::prelude::*;
use leptos_router::hooks::use_params_map;
use plimsoll_model::{Amount, Fate, NodeDetail, NodePod};

use super::idle::{history_card, idle_tiles, split_card};
use super::{describe, fate_badge, node_link, pin_list};
use crate::functions::{ProposeDrain, get_node};
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{current_basis, linked, page_link, workload_link};

#[component]
pub fn NodePage() -> impl IntoView {
    let params = use_params_map();
    let detail = page_data(move |_| get_node(params.read_untracked().get("name").unwrap_or_default()));
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link("/nodes")>"Nodes"</a>
        </nav>
        {loaded(detail, body)}
    }
}

fn body(NodeDetail { node, currency, pods, history }: NodeDetail) -> AnyView {
    let title = node.name.clone();
    let subtitle = describe(&node);
    let capacity = node.capacity;
    let drain = (node.fate == Some(Fate::Today)).then(|| {
        server_form::<ProposeDrain>(view! {
            {hidden("wave_size", "1")}
            <button class="button primary" name="selected[n]" value=node.name>
                "Propose a drain"
            </button>
        })
    });
    let amounts = |amount: Amount| format!("{} · {}", CPU.text(amount), MEMORY.text(amount));
    let row = move |pod: NodePod| {
        view! {
            <tr>
                <th scope="row">
                    {linked(workload_link(&pod.workload, current_basis()), pod.name)}
                    <small>{format!("{} · {}", pod.workload.namespace, pod.workload.kind)}</small>
                </th>
                <td class="number">{amounts(pod.requested)}</td>
                <td class="number">{pod.used.map_or("unknown".into(), amounts)}</td>
                <td>{pod.to.map(|name| linked(node_link(&name), name))}</td>
            </tr>
        }
    };
    let pins = (!node.pins.is_empty()).then(|| {
        view! {
            <Card title="Why it cannot go today">
                <div class="card-body">{pin_list(node.pins)}</div>
            </Card>
        }
    });
    view! {
        <PageHeader title subtitle>
            {node.fate.map(fate_badge)}
            {drain}
        </PageHeader>
        <div class="tiles">
            {idle_tiles(capacity)} {tile(Tone::Neutral, "Cost", capacity.cost.describe(&currency), "a month")}
        </div>
        {pins}
        <div class="columns">{split_card("this node", capacity)} {history_card(history)}</div>
        <Card title="Pods">
            <Table label="Pods" head=headings(&["Pod", "#Requested", "#Used in the last hour", "Would move to"])>
                {pods.into_iter().map(row).collect_view()}
            </Table>
        </Card>
    }
    .into_any()
}
