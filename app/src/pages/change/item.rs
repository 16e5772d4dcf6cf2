//! One workload of a change: its diff, checks, disruption and evidence.

use leptos::prelude::*;
use plimsoll_model::{
    ActionName, AutomationGrant, Delivery, Disruption, ItemDetail, ItemState, ItemView, OperationView, Outcome,
    RequestLink, RequestStage, Review,
};

use crate::kit::*;
use crate::urls::{current_basis, experiment_path, linked, page_link, workload_link};

#[cfg(feature = "ssr")]
pub fn card(detail: ItemDetail) -> AnyView {
    card_with(detail.clone(), review(detail), ().into_any())
}

/// The diff beside the checks.
pub fn review(ItemDetail { item, diff }: ItemDetail) -> AnyView {
    let has_edits =
        item.edits().next().is_some() || item.hpa.is_some() || item.mandate.is_some() || item.operation.is_some();
    let diff = match has_edits {
        true => diff_block(&diff),
        false => view! { <p class="muted">"No value changes yet."</p> }.into_any(),
    };
    view! {
        <div class="review">
            <div>{diff} {restarts(item.disruption)}</div>
            {check_list(item.checks)}
        </div>
    }
    .into_any()
}

pub fn card_with(ItemDetail { item, .. }: ItemDetail, review: AnyView, usage: AnyView) -> AnyView {
    let page = match &item.mandate {
        Some(AutomationGrant::Experiment { name, .. }) => page_link(&experiment_path(name)),
        Some(AutomationGrant::Policy { job, .. }) => page_link(&format!("/experiments/jobs/{job}")),
        None if item.action == ActionName::SwapGpu => page_link(&format!("/gpus/named/{}", item.workload.key())),
        None if matches!(&*item.workload.kind, "Deployment" | "StatefulSet" | "CronJob") => {
            workload_link(&item.workload, current_basis())
        }
        None if item.action == ActionName::Sleep => page_link("/sleep"),
        None if item.action == ActionName::Repartition => page_link("/gpus"),
        None if item.workload.kind == "Node" && item.operation.is_some() => {
            page_link(&format!("/nodes/named/{}", item.workload.name))
        }
        None if matches!(&*item.workload.kind, "CapacityBuffer" | "PodTemplate") => page_link("/buffers"),
        None if matches!(&*item.workload.kind, "Scaler" | "HorizontalPodAutoscaler") => page_link("/scalers"),
        None if item.workload.namespace == "*" => page_link("/nodes/autoscalers"),
        None if item.operation.is_some() => page_link(&format!("/namespaces/{}", item.workload.namespace)),
        None => workload_link(&item.workload, current_basis()),
    };
    let is_draining = item.operation == Some(OperationView::Drain) && item.state == ItemState::Rolling;
    let stage = item.trail.stage.filter(|_| item.state == ItemState::Rolling).map(|stage| stage.label());
    let ItemView { workload, containers, hpa, delivery, request, state, note, .. } = item;
    let tone = match state {
        ItemState::Verified => Tone::Good,
        ItemState::Writing | ItemState::Rolling | ItemState::AwaitingGit | ItemState::Dormant => Tone::Info,
        ItemState::Stale | ItemState::Drifted => Tone::Warning,
        ItemState::Stuck | ItemState::Failed => Tone::Critical,
        ItemState::Pending | ItemState::Skipped | ItemState::Superseded => Tone::Neutral,
    };
    let subject = workload.key();
    let of_hpa = hpa.map(|edit| (edit.autoscaler(), vec![edit.evidence]));
    let of_containers = containers.into_iter().map(|edit| (edit.container, edit.evidence));
    let evidence: Vec<_> = of_hpa.into_iter().chain(of_containers).map(evidence).collect();
    view! {
        <section class="card" data-subject=subject>
            <div class="card-head">
                <div>
                    <h2>{linked(page, workload.name.clone())}</h2>
                    <small>
                        {format!(
                            "{} in {}",
                            workload.kind,
                            workload.namespace.replace('*', "the cluster"),
                        )}
                    </small>
                </div>
                <div class="actions">
                    {delivery_mark(delivery, request)}
                    {(state != ItemState::Pending)
                        .then(|| badge(
                            tone,
                            if is_draining { "Draining" } else { stage.unwrap_or(state.label()) },
                        ))}
                </div>
            </div>
            {(!note.is_empty()).then(|| view! { <div class="card-body">{banner(tone, note)}</div> })}
            {review}
            {usage}
            {(!evidence.is_empty())
                .then(|| {
                    view! {
                        <details>
                            <summary>"Evidence"</summary>
                            <div class="card-body">{evidence}</div>
                        </details>
                    }
                })}
        </section>
    }
    .into_any()
}

fn delivery_mark(delivery: Delivery, request: Option<RequestLink>) -> Option<AnyView> {
    match request.filter(|request| !request.url.is_empty()) {
        Some(RequestLink { url, stage }) => {
            let number = url.rsplit('/').next().unwrap_or_default();
            let merged = if stage == RequestStage::Merged { ", merged" } else { "" };
            let label = format!("Pull request {number}{merged}");
            Some(view! { <a class="button" href=url rel="external noreferrer">{label}</a> }.into_any())
        }
        None => (delivery != Delivery::Apply).then(|| badge(Tone::Neutral, delivery.label())),
    }
}

pub fn diff_block(diff: &str) -> AnyView {
    let line = |line: &str| {
        view! {
            <span class:added=line.starts_with('+') class:removed=line.starts_with('-')>
                {format!("{line}\n")}
            </span>
        }
    };
    view! {
        <div class="code">
            <pre class="diff" tabindex="0" role="group" aria-label="Diff">
                {diff.lines().map(line).collect_view()}
            </pre>
        </div>
    }
    .into_any()
}

fn restarts(Disruption { summary, count, pods }: Disruption) -> AnyView {
    let more = count - pods.len();
    let names =
        pods.join(", ") + &if more > 0 && !pods.is_empty() { format!(" and {more} more") } else { String::new() };
    view! {
        <p>
            <strong>"Disruption. "</strong>
            {summary}
            <small>{names}</small>
        </p>
    }
    .into_any()
}

pub fn check_list(checks: Vec<Review>) -> AnyView {
    let check = |Review { check, outcome, message }| {
        let tone = match outcome {
            Outcome::Pass => Tone::Good,
            Outcome::NotRun => Tone::Neutral,
            Outcome::Warn => Tone::Warning,
            Outcome::Block => Tone::Critical,
        };
        view! {
            <li>
                {badge(tone, outcome.label())} <span>
                    <strong>{format!("{}. ", check.label())}</strong>
                    {message}
                </span>
            </li>
        }
    };
    view! {
        <ul class="notices" aria-label="Checks">
            {checks.into_iter().map(check).collect_view()}
        </ul>
    }
    .into_any()
}

fn evidence((subject, lines): (String, Vec<String>)) -> AnyView {
    let lines = lines.into_iter().map(|line| view! { <li>{line}</li> }).collect_view();
    view! {
        <div>
            <h3>{subject}</h3>
            <ul class="muted">{lines}</ul>
        </div>
    }
    .into_any()
}
