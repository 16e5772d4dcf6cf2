//! GPUs: the cards, each container's advice, and the layout plan.

mod cards;

use leptos::prelude::*;
use leptos_router::hooks::{use_location, use_params_map};
use plimsoll_model::{
    BoxStats, Cost, GpuDetail, GpuFleet, GpuGroup, GpuNode, GpuOverview, GpuPlan, GpuWorkload, LayoutChange,
    WorkloadQuery, format,
};

use crate::functions::{ProposeGpus, get_gpu_plan, get_gpu_workload, list_gpus};
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{link, linked, page_link, use_query};

fn on_this_basis(path: &str) -> String {
    link(path, &WorkloadQuery::on(use_query().get_untracked().basis()))
}

fn propose(label: String, field: &'static str, value: String, is_primary: bool) -> AnyView {
    let button = view! {
        <button class="button" class:primary=is_primary>
            {label}
        </button>
    };
    let button = view! { <div class="fields">{button}</div> };
    form_about::<ProposeGpus>(
        &format!("{field} {value}"),
        (hidden(field, value), hidden("search", use_location().search.get_untracked()), button),
    )
}

fn banners(notes: Vec<String>) -> AnyView {
    notes.into_iter().map(|note| view! { <p class="banner info">{note}</p> }).collect_view().into_any()
}

#[component]
pub fn GpusPage() -> impl IntoView {
    let query = use_query();
    view! {
        <PageHeader title="GPUs" subtitle="Who holds each card, and the smallest slice that would do.">
            {team_filter("/gpus")}
            <BasisSwitch />
            <ShareLink />
            <a class="button primary" href=move || link("/gpus/plan", &WorkloadQuery::on(query.get().basis()))>
                "Layout plan"
            </a>
        </PageHeader>
        {loaded(page_data(list_gpus), overview)}
    }
}

fn overview(GpuOverview { notes, workloads, fleet, currency }: GpuOverview) -> AnyView {
    let fleet = fleet.filter(|gpu_fleet| gpu_fleet.nodes.total > 0);
    if workloads.total == 0 && fleet.is_none() {
        let empty = empty_state("No GPUs", "No pod in your namespaces asks for an NVIDIA GPU.");
        return view! { <div class="card">{empty}</div> }.into_any();
    }
    let count = |tone, label, cost: Cost| {
        tile(
            if cost.nodes > 0 { tone } else { Tone::Neutral },
            label,
            cost.nodes.to_string(),
            format!("{} a month", cost.describe(&currency)),
        )
    };
    let tiles = fleet.as_ref().map(|gpu_fleet| {
        let all = [
            (Tone::Neutral, "Cards", gpu_fleet.cards),
            (Tone::Warning, "Held by nobody", gpu_fleet.unused),
            (Tone::Warning, "Held but idle", gpu_fleet.idle),
        ];
        view! { <div class="tiles">{all.map(|(tone, label, cost)| count(tone, label, cost)).collect_view()}</div> }
    });
    let pager = pager(&workloads, "container");
    view! {
        {banners(notes)}
        {tiles}
        <Card title="Containers">{table(workloads.items)} {pager}</Card>
        {fleet.map(boards)}
    }
    .into_any()
}

fn verdict(row: &GpuWorkload) -> AnyView {
    match &row.profile {
        Some(name) if row.changes => badge(Tone::Good, format!("Move to {name}")),
        _ if row.idle => badge(Tone::Warning, "Looks idle"),
        _ => badge(Tone::Neutral, "Stays"),
    }
}

fn table(rows: Vec<GpuWorkload>) -> AnyView {
    let row = |gpu_workload: GpuWorkload| {
        let page = on_this_basis(&format!("/gpus/named/{}", gpu_workload.id().key()));
        let usage = |stats: Option<BoxStats>, write: fn(f64) -> String| {
            view! {
                <td class="number">
                    {stats.map_or("–".into(), |box_stats| write(box_stats.max))}
                    <small>{stats.map(|box_stats| format!("median {}", write(box_stats.median)))}</small>
                </td>
            }
        };
        let verdict = verdict(&gpu_workload);
        view! {
            <tr>
                <th scope="row">
                    {linked(page, gpu_workload.workload)}
                    <small>
                        {format!("{} · {}", gpu_workload.namespace, format::count(gpu_workload.pods, "pod"))}
                    </small>
                </th>
                <td>{gpu_workload.current} <small>{gpu_workload.card}</small></td>
                {usage(gpu_workload.compute, format::percent)}
                {usage(gpu_workload.memory, format::bytes)}
                <td class="finding">
                    {verdict} <small>{gpu_workload.reason}</small> <small>{gpu_workload.server_flag}</small>
                </td>
            </tr>
        }
    };
    let rows = rows.into_iter().map(row).collect_view();
    view! {
        <Table
            label="GPU containers"
            head=headings(&["Workload", "Each pod holds", "#Peak compute", "#Peak memory", "Advice"])
        >
            {rows}
        </Table>
    }
    .into_any()
}

fn boards(GpuFleet { nodes, .. }: GpuFleet) -> AnyView {
    let pager = (nodes.pages > 1).then(|| pager(&nodes, "node"));
    let board = |GpuNode { name, product, notes, cards, node_pool }| {
        let offer = node_pool
            .map(|pool| propose(format!("Give this layout to NodePool {pool}"), "node_pool_from", name.clone(), false));
        view! {
            <div class="gpu-node">
                <h3>
                    {linked(page_link(&format!("/nodes/named/{name}")), name.clone())}
                    <small>{format!("{} × {product}. {}", cards.len(), notes.join(" "))}</small>
                </h3>
                {cards::drawn(cards)}
                {offer}
            </div>
        }
    };
    let boards = nodes.items.into_iter().map(board).collect_view();
    view! {
        <Card title="Cards" aside=cards::legend()>
            <div class="card-body">{boards}</div>
            {pager}
        </Card>
    }
    .into_any()
}

fn breadcrumb() -> AnyView {
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=on_this_basis("/gpus")>"GPUs"</a>
        </nav>
    }
    .into_any()
}

#[component]
pub fn GpuWorkloadPage() -> impl IntoView {
    let params = use_params_map();
    let part = move |name| params.read_untracked().get(name).unwrap_or_default();
    let data = page_data(move |search| get_gpu_workload(["namespace", "kind", "name"].map(part).join("/"), search));
    view! {
        {breadcrumb()}
        <PageHeader title=part("name") subtitle=format!("{} in {}", part("kind"), part("namespace"))>
            <BasisSwitch />
        </PageHeader>
        {loaded(data, |all: Vec<GpuDetail>| all.into_iter().map(detail).collect_view())}
    }
}

fn detail(GpuDetail { container: row, charts }: GpuDetail) -> AnyView {
    let verdict = verdict(&row);
    let action = row.changes.then(|| propose("Propose this slice".into(), "workload", row.id().key(), true));
    let titled = |drawing: plimsoll_model::Chart| {
        let title = if drawing.description.contains("GPU memory") {
            "GPU memory"
        } else {
            "Compute, as a share of a whole card"
        };
        view! {
            <div>
                <h3>{title}</h3>
                {chart(drawing)}
            </div>
        }
    };
    let holds = format!(
        "Each pod holds {}{}. {}",
        row.current,
        row.card.map(|name| format!(" of {name}")).unwrap_or_default(),
        row.reason
    );
    view! {
        <Card title=row.container aside=verdict>
            <div class="card-body">
                <p>{holds}</p>
                {row.server_flag.map(|flag| view! { <p class="banner warning">{flag}</p> })}
                <div class="columns">{charts.into_iter().map(titled).collect_view()}</div>
                {action}
            </div>
        </Card>
    }
    .into_any()
}

#[component]
pub fn GpuPlanPage() -> impl IntoView {
    view! {
        {breadcrumb()}
        <PageHeader
            title="Layout plan"
            subtitle="The fewest cards that hold the recommended slices, and then the fewest pods disturbed."
        >
            <BasisSwitch />
        </PageHeader>
        {loaded(page_data(get_gpu_plan), plan)}
    }
}

fn plan(GpuPlan { groups, notes, currency }: GpuPlan) -> AnyView {
    view! {
        {banners(notes)}
        {groups
            .is_empty()
            .then(|| {
                view! {
                    <div class="card">
                        {empty_state("No layouts to plan", "Plans are for unshared MIG cards under GPU Operator.")}
                    </div>
                }
            })}
        {groups.into_iter().map(|gpu_group| group(gpu_group, &currency)).collect_view()}
    }
    .into_any()
}

fn group(
    GpuGroup { name, cards_before, cards_after, monthly_saving, disturbed, nodes, workloads, notes }: GpuGroup,
    currency: &str,
) -> AnyView {
    let action = match nodes.is_empty() && workloads.is_empty() {
        true => badge(Tone::Neutral, "Nothing to change"),
        false => propose("Propose this plan".into(), "group", name.clone(), true),
    };
    let money = monthly_saving.map_or("unknown".into(), |saving| format::money(saving.abs(), currency));
    let tiles = view! {
        <div class="tiles">
            {tile(
                Tone::Neutral,
                "Cards in use",
                format!("{cards_before} → {cards_after}"),
                format!("{} to repartition", format::count(nodes.len(), "node")),
            )}
            {tile(
                Tone::Neutral,
                if cards_after > cards_before { "Cards it would add" } else { "Cards it would free" },
                money,
                "a month; the bill falls when a node goes",
            )} {tile(Tone::Neutral, "Pods evicted", disturbed.to_string(), "from the nodes that are repartitioned")}
        </div>
    };
    let layout_change = |LayoutChange { before, after }| {
        view! {
            <div class="columns">
                <div class="gpu-node">
                    <h3>{before.name} <small>"now"</small></h3>
                    {cards::drawn(before.cards)}
                </div>
                <div class="gpu-node">
                    <h3>{after.name} <small>"after"</small></h3>
                    {cards::drawn(after.cards)}
                </div>
            </div>
        }
    };
    let table = (!workloads.is_empty()).then(|| table(workloads));
    view! {
        <Card title=name aside=action>
            <div class="card-body">{tiles} {banners(notes)} {nodes.into_iter().map(layout_change).collect_view()}</div>
            {table}
        </Card>
    }
    .into_any()
}
