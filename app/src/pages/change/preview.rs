//! What a change's pull requests would edit. It has a page of its own, since each look fetches the repositories.

use leptos::prelude::*;
use leptos_router::hooks::use_params_map;
use plimsoll_model::{EditPreview, RequestPreview};

use super::item::diff_block;
use crate::functions::preview_requests;
use crate::kit::*;
use crate::urls::{current_basis, page_link};

#[component]
pub fn RequestPreviewPage() -> impl IntoView {
    let params = use_params_map();
    let id = Memo::new(move |_| params.read().get("id").and_then(|id| id.parse().ok()).unwrap_or(0_u64));
    let previews = Resource::new(move || id.get(), preview_requests);
    let subtitle = "Tried on a copy of each branch, and proved by rendering it. Nothing is pushed.".to_owned();
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link(&format!("/changes/{}", id.get_untracked()))>
                {format!("Change {}", id.get_untracked())}
            </a>
        </nav>
        <PageHeader title="Edits in Git".to_owned() subtitle />
        {loaded(previews, body)}
    }
}

fn body(previews: Vec<RequestPreview>) -> AnyView {
    if previews.is_empty() {
        return empty_state("Nothing to edit", "No workload of this change awaits a pull request.");
    }
    previews.into_iter().map(card).collect_view().into_any()
}

fn card(RequestPreview { repository, branch, diff, workloads, failure }: RequestPreview) -> AnyView {
    let row = |EditPreview { workload, files, declined }| {
        let (outcome, detail) = match declined {
            Some(reason) => (badge(Tone::Warning, "Declined"), reason),
            None if files.is_empty() => (badge(Tone::Neutral, "Unchanged"), "The files have these values.".into()),
            None => (badge(Tone::Good, "Edited"), files.join(", ")),
        };
        view! { <tr>{workload_cell(&workload, current_basis())} <td>{outcome}</td> <td>{detail}</td></tr> }
    };
    let table = (!workloads.is_empty()).then(|| {
        view! {
            <Table label=format!("Edits in {repository}") head=headings(&["Workload", "Outcome", "Files or reason"])>
                {workloads.into_iter().map(row).collect_view()}
            </Table>
        }
    });
    view! {
        <section class="card">
            <div class="card-head">
                <div>
                    <h2>{repository}</h2>
                    <small>{(!branch.is_empty()).then(|| format!("Branch {branch}"))}</small>
                </div>
            </div>
            {failure.map(|why| view! { <div class="card-body">{banner(Tone::Warning, why)}</div> })}
            {table}
            {(!diff.is_empty()).then(|| view! { <div class="card-body">{diff_block(&diff)}</div> })}
        </section>
    }
    .into_any()
}
