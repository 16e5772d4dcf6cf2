//! How Plimsoll and its rivals would have done on one workload.

use leptos::prelude::*;
use plimsoll_model::{Backtest, HeldScore, Score, WorkloadId, WorkloadQuery};

use super::use_workload;
use crate::functions::get_backtest;
use crate::kit::*;
use crate::live::stored_data;
use crate::urls::{link, use_query, workload_link, workload_path};

const TITLE: &str = "Backtest against VPA, KRR and Kruize";

/// A replay takes longer than the rest of the page, so the browser asks for it afterwards.
pub fn card(id: Memo<WorkloadId>) -> AnyView {
    let query = use_query();
    let asked = Memo::new(move |_| (id.get(), query.get().basis()));
    let replayed = RwSignal::new(None);
    Effect::new(move || {
        let (id, basis) = asked.get();
        replayed.set(None);
        leptos::task::spawn_local(async move {
            let search = serde_urlencoded::to_string(WorkloadQuery::on(basis)).unwrap_or_default();
            let answer = get_backtest(id.clone(), search).await;
            if asked.try_get_untracked() == Some((id, basis)) {
                replayed.set(Some(answer));
            }
        });
    });
    let shown = move || match replayed.get() {
        Some(Ok(backtests)) => tables(backtests),
        _ => {
            let (id, basis) = asked.get();
            let own_page = link(&format!("{}/backtest", workload_path(&id)), &WorkloadQuery::on(basis));
            view! {
                <div class="card-body">
                    <p>
                        <a href=own_page>"Replay this workload's usage"</a>
                    </p>
                </div>
            }
            .into_any()
        }
    };
    view! { <Card title=TITLE>{shown}</Card> }.into_any()
}

#[component]
pub fn BacktestPage() -> impl IntoView {
    let id = use_workload();
    let backtests = stored_data(move |search| get_backtest(id.get_untracked(), search));
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=move || workload_link(&id.get(), crate::urls::current_basis())>{move || id.get().name}</a>
        </nav>
        <PageHeader title="Backtest" subtitle="The stored usage, replayed through each recommender." />
        <Card title=TITLE>{loaded(backtests, tables)}</Card>
    }
}

fn tables(backtests: Vec<Backtest>) -> AnyView {
    if backtests.is_empty() {
        return empty_state("Nothing to score", "A backtest needs over four days of usage, and leaves out Jobs.");
    }
    let are_several = backtests.len() > 1;
    let table = move |Backtest { container, scores, held }| {
        let rows = scores.iter().map(|score: &Score| score.cells().into()).collect();
        let held = held.iter().map(|score: &HeldScore| score.cells().into()).collect();
        view! {
            {are_several
                .then(|| {
                    view! {
                        <div class="card-body">
                            <h3>{container}</h3>
                        </div>
                    }
                })}
            {text_table("Scores", &Score::HEADINGS, rows)}
            {text_table("Applied once and held", &HeldScore::HEADINGS, held)}
        }
    };
    view! {
        {backtests.into_iter().map(table).collect_view()}
        <div class="card-body">
            <p class="muted">
                "Each recommender saw only the past, and is scored on the busiest pod from the fifth day. Lower is "
                "better throughout. "
                "Slack is what was set and not used; overrun is the share of time above the CPU request, and "
                "shortfall the share of usage above it. Memory over the limit would have been an OOM kill. "
                "“Applied once” scores advice that is taken one time and then left alone for up to 14 days."
            </p>
        </div>
    }
    .into_any()
}
