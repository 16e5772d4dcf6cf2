//! One change: a draft's form, or the review.

mod decision;
mod draft;
mod item;
mod preview;
mod usage;

use leptos::prelude::*;
use leptos::task::spawn_local;
use leptos_router::hooks::{use_location, use_params_map};
use plimsoll_model::{
    ActionName, Activity, Amount, ChangeAction, ChangeDetail, ChangeState, ChangeSummary, DataOrigin, ExportFormat,
    ItemDetail, LeftOut, NodesFreed, Window, format,
};

pub use self::preview::RequestPreviewPage;
use crate::functions::{get_change, get_change_revision};
use crate::kit::*;
use crate::live::{Live, every_tick};
use crate::urls::{current_basis, href, linked, page_link};

#[component]
pub fn ChangePage() -> impl IntoView {
    let params = use_params_map();
    let search = use_location().search;
    let live = expect_context::<Live>();
    let id = Memo::new(move |_| params.read().get("id").and_then(|id| id.parse().ok()).unwrap_or(0));
    let usage = usage::Usage::of(id);
    let checked = RwSignal::new(None);
    let detail =
        Resource::new(move || (id.get(), search.get(), live.edits.get()), |(id, search, _)| get_change(id, search));
    every_tick(move || {
        let Some(Ok(shown)) = detail.get_untracked() else { return };
        spawn_local(async move {
            if get_change_revision(shown.summary.id).await.is_ok_and(|revision| revision != shown.revision)
                && !detail.is_disposed()
            {
                detail.refetch();
                usage.refetch();
            }
        });
    });
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link("/changes")>"Changes"</a>
        </nav>
        {loaded(detail, move |detail| body(detail, usage, checked))}
    }
}

fn body(detail: ChangeDetail, usage: usage::Usage, checked: RwSignal<Option<draft::Checked>>) -> AnyView {
    let summary = &detail.summary;
    let title = summary.title.clone();
    let id = summary.id;
    let subtitle = format!("Change {id}, by {} on {}", summary.author, summary.created_at);
    let card = |(index, item): (usize, &ItemDetail)| {
        item::card_with(item.clone(), item::review(item.clone()), usage.section(index, &item.item))
    };
    let items = match detail.actions.contains(&ChangeAction::Submit) {
        true => draft::form(&detail, usage, checked),
        false => detail.items.items.iter().enumerate().map(card).collect_view().into_any(),
    };
    let copy = decision::copy_button(&detail);
    let preview = preview_link(&detail);
    let promotion = super::fleet::promotion_links(&detail);
    let pager =
        (detail.items.pages > 1).then(|| view! { <div class="card">{pager(&detail.items, noun(&detail))}</div> });
    let is_exportable =
        detail.items.items.iter().all(|item_detail| item_detail.item.mandate.is_none()) && noun(&detail) != "node";
    let decision = decision::card(&detail);
    let (before, after) = if summary.state == ChangeState::Draft { (None, decision) } else { (decision, None) };
    view! {
        <PageHeader title subtitle>
            {preview}
            {copy}
            <ShareLink />
        </PageHeader>
        {standing(&detail)}
        {promotion}
        {before}
        {items}
        {pager}
        {left_out(detail.left_out.clone())}
        {after}
        <div class="columns">
            {activity(detail.activity.clone())} {is_exportable.then(|| exports(id))}
        </div>
    }
    .into_any()
}

fn preview_link(detail: &ChangeDetail) -> Option<AnyView> {
    let is_unopened = |shown: &ItemDetail| shown.item.source.is_some() && shown.item.request.is_none();
    let may_propose = detail.actions.contains(&ChangeAction::Comment);
    let is_open = detail.summary.state <= ChangeState::AwaitingGit;
    let path = page_link(&format!("/changes/{}/edits", detail.summary.id));
    (is_open && may_propose && detail.items.items.iter().any(is_unopened))
        .then(|| view! { <a class="button" href=path>"Show the edits in Git"</a> }.into_any())
}

/// The change as a report shows it.
#[cfg(feature = "ssr")]
pub fn frozen(detail: ChangeDetail) -> AnyView {
    let standing = standing(&detail);
    let items = detail.items.items.into_iter().map(item::card).collect_view();
    (standing, items, left_out(detail.left_out), activity(detail.activity)).into_any()
}

/// What its items are.
fn noun(detail: &ChangeDetail) -> &'static str {
    match detail
        .items
        .items
        .first()
        .map(|item_detail| (item_detail.item.operation.is_some(), item_detail.item.workload.kind.as_str()))
    {
        Some((_, "Schedule")) => "schedule",
        _ if detail.items.items.iter().any(|item_detail| {
            item_detail.item.action == ActionName::Repartition || item_detail.item.action == ActionName::SwapGpu
        }) =>
        {
            "step"
        }
        Some((true, "Node")) => "node",
        Some((true, _)) => "object",
        _ => "workload",
    }
}

fn tone(state: ChangeState) -> Tone {
    use ChangeState::*;
    match state {
        Verified => Tone::Good,
        Proposed | Approved | Applying | AwaitingGit | Applied => Tone::Info,
        Stale | Drifted => Tone::Warning,
        Stopped => Tone::Critical,
        Draft | Superseded | Rejected | Withdrawn => Tone::Neutral,
    }
}

pub fn state_badge(state: ChangeState) -> AnyView {
    badge(tone(state), state.label())
}

/// Where the change stands, and what it adds up to.
fn standing(detail: &ChangeDetail) -> AnyView {
    let ChangeSummary { state, workloads, written, blocked, freed, restarts, .. } = detail.summary;
    let ChangeSummary { approver, window, halted, undoes, undone_by, .. } = detail.summary.clone();
    let stage = match (approver, state) {
        (Some(name), _) => format!("Approved by {name}; {written} of {workloads} written"),
        (None, ChangeState::Proposed) if detail.items.items.iter().any(|shown| shown.item.request.is_some()) => {
            "Merging its pull request approves it".to_owned()
        }
        (None, ChangeState::Draft | ChangeState::Proposed) => "Nothing is written before approval".to_owned(),
        _ => "Nothing was written".to_owned(),
    };
    // Automation frees its requests later, in steps.
    let is_automation = detail.items.items.iter().any(|shown| shown.item.action == ActionName::Automate);
    let is_in_force = state == ChangeState::Verified && undone_by.is_none() && !is_automation;
    let saving = match &detail.summary.nodes_freed {
        Some(NodesFreed { cost, currency }) => {
            let note = "a month, once the autoscaler removes the drained nodes";
            Some(tile(Tone::Neutral, "Can come off the bill", cost.describe(currency), note))
        }
        None => (freed != Amount::default()).then(|| {
            let worth = detail.prices.per_month(freed);
            let label = match (worth < 0.0, is_in_force) {
                (true, true) => "Requests added",
                (true, false) => "Requests it would add",
                (false, true) => "Requests freed",
                (false, false) => "Requests it would free",
            };
            let money = format::money(worth.abs(), &detail.prices.currency);
            tile(Tone::Neutral, label, money, format!("a month: {}", format::freed(freed)))
        }),
    };
    let waves = format!(
        "{} in {}",
        format::count(workloads, noun(detail)),
        format::count(workloads.div_ceil(detail.wave_size), "wave")
    );
    let related = |label: &'static str, id: Option<u64>| {
        id.map(|id| {
            view! {
                <p class="banner info">
                    {label} {linked(page_link(&format!("/changes/{id}")), format!("change {id}"))}
                </p>
            }
        })
    };
    let window = window.map(|Window { start, end }| match end {
        Some(end) => format!("Writes start only between {start} and {end}."),
        None => format!("Writes start at {start}."),
    });
    let is_pending = matches!(state, ChangeState::Draft | ChangeState::Proposed);
    view! {
        <div class="tiles">
            {tile(tone(state), "State", state.label().into(), stage)} {saving}
            {tile(Tone::Neutral, "Pods that restart", restarts.to_string(), waves)}
        </div>
        {(detail.origin != DataOrigin::Live)
            .then(|| banner(
                Tone::Info,
                "This change goes to the in-memory copy, whose pods follow at once. No cluster is touched."
                    .to_owned(),
            ))}
        {(blocked > 0 && is_pending)
            .then(|| banner(
                Tone::Critical,
                format!(
                    "A check blocks {}, so the change cannot be approved.",
                    format::count(blocked, noun(detail)),
                ),
            ))}
        {is_pending.then(|| waived(detail.waived.clone()))}
        {halted.map(|reason| banner(Tone::Warning, format!("No more is written. {reason}")))}
        {window.map(|description| banner(Tone::Info, description))}
        {related("This undoes", undoes)}
        {related("Its undo is", undone_by)}
    }
    .into_any()
}

fn waived(findings: Vec<String>) -> Option<AnyView> {
    let any = !findings.is_empty();
    let findings = findings.into_iter().map(|finding| view! { <li>{finding}</li> }).collect_view();
    any.then(|| {
        view! {
            <div class="banner critical" role="alert">
                <div>
                    <strong>"Nothing is undone yet. "</strong>
                    "These findings would block any other change. Approve only if going back is worth them."
                    <ul>{findings}</ul>
                </div>
            </div>
        }
        .into_any()
    })
}

fn left_out(left_out: Vec<LeftOut>) -> Option<AnyView> {
    let count = format::count(left_out.len(), "workload");
    let row =
        |left: LeftOut| view! { <tr>{workload_cell(&left.workload, current_basis())} <td>{left.reason}</td></tr> };
    (!left_out.is_empty()).then(|| {
        view! {
            <details class="card">
                <summary>{format!("Left out: {count}")}</summary>
                <Table label="Left out" head=headings(&["Workload", "Why"])>
                    {left_out.into_iter().map(row).collect_view()}
                </Table>
            </details>
        }
        .into_any()
    })
}

fn activity(events: Vec<Activity>) -> AnyView {
    let event = |Activity { at, actor, event, comment }| {
        view! {
            <li>
                <small>{local_times(at)}</small>
                <span>
                    <strong>{actor}</strong>
                    {format!(": {}", event.replace('-', " "))}
                </span>
                {(!comment.is_empty()).then(|| view! { <p>{local_times(comment)}</p> })}
            </li>
        }
    };
    view! {
        <Card title="Activity">
            <ol class="timeline">{events.into_iter().map(event).collect_view()}</ol>
        </Card>
    }
    .into_any()
}

fn exports(id: u64) -> AnyView {
    let link = move |format: &ExportFormat| {
        let path = href(&format!("/api/v1/changes/{id}/export.tar?format={}", format.key()));
        view! {
            <a class="button" href=path download="">
                {icon(Icon::Download)}
                {format.label()}
            </a>
        }
    };
    view! {
        <Card title="Export for Git">
            <div class="card-body">
                <p class="muted">
                    "Unpack the folder beside your overlay, and list its transformers.yaml under transformers. An \
                     approved export is verified once its values reach the pods. Helm values need the annotation \
                     plimsoll.io/helm-values-path on each workload."
                </p>
                <div class="actions">{ExportFormat::ALL.iter().map(link).collect_view()}</div>
            </div>
        </Card>
    }
    .into_any()
}
