mod backtest;
pub mod container;
mod hpa;
mod snooze;
mod usage;

pub use backtest::BacktestPage;
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;
use plimsoll_model::{Basis, WorkloadDetail, WorkloadId, WorkloadQuery, format};

use super::overview::freed_tiles;
use super::workloads::propose_form;
use crate::functions::get_workload;
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{link, page_link, use_query};

pub(super) fn use_workload() -> Memo<WorkloadId> {
    let params = use_params_map();
    Memo::new(move |_| {
        let part = |name| params.read().get(name).unwrap_or_default();
        WorkloadId { namespace: part("namespace"), kind: part("kind"), name: part("name") }
    })
}

#[component]
pub fn WorkloadPage() -> impl IntoView {
    let id = use_workload();
    let query = use_query();
    let detail = page_data(move |search| get_workload(id.get_untracked(), search));
    let listed = move |namespace: String| {
        link("/workloads", &WorkloadQuery { namespace, ..WorkloadQuery::on(query.get().basis()) })
    };
    let header = move || {
        let WorkloadId { namespace, kind, name } = id.get();
        let propose = propose_form(Some(namespace.clone()), move || {
            view! {
                {hidden("selected[only]", id.get_untracked().key())}
                <button class="button primary">"Propose change"</button>
            }
        });
        let subject = serde_urlencoded::to_string([("namespace", &namespace), ("kind", &kind), ("workload", &name)])
            .unwrap_or_default();
        let compare = super::fleet::comparison_link(&id.get());
        let automate = view! {
            <a class="button" href=page_link(&format!("/experiments/new?{subject}"))>
                "Automate"
            </a>
        };
        view! {
            <PageHeader title=name subtitle=format!("{kind} in {namespace}")>
                <BasisSwitch />
                <RangeSwitch />
                <ShareLink />
                {compare}
                {automate}
                {propose}
            </PageHeader>
        }
    };
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=move || listed(String::new())>"Workloads"</a>
            <a href=move || listed(id.get().namespace)>{move || id.get().namespace}</a>
        </nav>
        {header}
        {loaded(
            detail,
            move |detail: WorkloadDetail| {
                let snooze = snooze::card(detail.row.clone());
                (body(detail, query.get_untracked().basis()), snooze)
            },
        )}
        {backtest::card(id)}
    }
}

pub fn body(detail: WorkloadDetail, basis: Basis) -> AnyView {
    let WorkloadDetail { row, facts, containers, hpa, patch, prices, long_term_days } = detail;
    let status = match (&row.risk, &row.declined) {
        (Some(risk), _) => (risk.severity.into(), risk.code.label()),
        (None, Some(declined)) => (Tone::Neutral, declined.code.label()),
        (None, None) => (Tone::Neutral, "No risk seen"),
    };
    let held_back = row.held_back.as_ref().map(|held| {
        banner(
            Tone::Info,
            format!(
                "Usage alone would free up to {} a month more, which is held back. {}",
                prices.monthly(held.amount),
                held.reason
            ),
        )
    });
    let patch = match patch {
        Some(patch) => view! {
            <div class="card-body">
                <p class="muted">{patch.destination}</p>
                {code_block("Recommended YAML", patch.yaml)}
            </div>
        }
        .into_any(),
        None => empty_state("Nothing to copy", "No container in the pod template has a recommendation yet."),
    };
    view! {
        <div class="tiles">
            {freed_tiles(row.totals, row.declined.is_none(), &prices)}
            {tile(
                status.0,
                "Status",
                status.1.into(),
                format!("{} running", format::count(row.pods as usize, "pod")),
            )}
        </div>
        <p class="footnote">
            {format!("{}, at {}.", describe_basis(basis, long_term_days), prices.origin.label())}
        </p>
        {held_back}
        {snooze::notice(&row, &prices)}
        {hpa.map(hpa::card)}
        {containers
            .into_iter()
            .map(|container| container::card(container, long_term_days))
            .collect_view()}
        <div class="columns">
            <Card title="YAML">{patch}</Card>
            <Card title="Around this workload">
                <div class="card-body">{fact_list(facts)}</div>
            </Card>
        </div>
    }
    .into_any()
}
