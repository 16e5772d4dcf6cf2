//! Proposing and checking a shutdown, or the waking after one.

use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::api::apps::v1::StatefulSetPersistentVolumeClaimRetentionPolicy;
use plimsoll_changes::{Action, Change, ChangeContext, ChangeService, Item, KindRules, ObjectRules, Reviewed};
use plimsoll_cluster::Json;
use plimsoll_common::clock;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::time::slot_start;
use plimsoll_model::Outcome::{Block, Pass, Warn};
use plimsoll_model::{
    AppResult, Basis, Caller, CheckKind, Disruption, IdleSettings, ItemState, LeftOut, Review, Role, format,
};
use plimsoll_store::Batch;
use plimsoll_usage::{Instance, Results};
use serde_json::Value;

use super::activity::{Entry, days, evidence, why_too_soon};
use super::switch::{Switchboard, address_of};

const FRESH_SECONDS: i64 = 20 * 60;

/// An approver's waking needs no second review, since it restores what was there.
pub async fn propose_switching(
    instance: &Instance,
    changes: &ChangeService,
    caller: &Caller,
    title: String,
    items: Vec<Item>,
    left_out: Vec<LeftOut>,
) -> AppResult<u64> {
    let mut change = Change { wave_size: items.len(), ..changes.blank(caller, Basis::default(), items, left_out) };
    change.summary.title = title;
    changes.check(&mut change, |_| true).await?;
    plimsoll_changes::proposing::leave_out(&mut change, |item| Some(item.blocker()?.message.clone()))?;
    let mut batch = Batch::default();
    let id = changes.stage(caller, &mut change, &mut batch).await?;
    instance.store.commit(&batch).await.map_err(plimsoll_common::internal)?;
    if change
        .items
        .iter()
        .all(|item| matches!(item.action, Action::Wake(_)) && caller.can(Role::Approver, &item.workload.namespace))
    {
        let mut batch = Batch::default();
        change.summary.approver = Some(caller.name.clone());
        change.log(&mut batch, &instance.clock, caller, "approved", "An approver's waking needs no second review.");
        changes.commit(&mut change, batch, 1).await?;
    }
    Ok(id)
}

/// By the newest usage, since the list may be an hour old and the approval days.
pub(super) async fn review_shutdowns(
    context: &ChangeContext,
    change: &mut Change,
    inventory: &Inventory,
    results: &Results,
) -> Result<Vec<Option<Review>>> {
    let store = &context.instance.store;
    let sections = context.instance.cache.read().clone();
    let now = context.instance.now();
    let settings = store.get::<IdleSettings>("").await?.unwrap_or_default();
    let board = Switchboard::new(&context.instance);
    let proposed_at = if context.instance.is_live() { clock::seconds(&change.summary.created_at) } else { now };
    let mut reviews = Vec::new();
    for item in &mut change.items {
        let Some(workload) = inventory.workloads.get(&item.workload) else {
            reviews.push(Some(Review::new(CheckKind::Idle, Block, "Plimsoll no longer sees this workload.")));
            continue;
        };
        let (entry, _) = Entry::current(store, results, &item.workload).await?;
        let quiet = entry.quiet(&settings, now);
        let horizon = results.horizon(&item.workload.namespace);
        let too_soon = quiet.as_ref().and_then(|quiet| why_too_soon(quiet, &horizon, proposed_at));
        let object = sections.object(&address_of(workload)).unwrap_or_default();
        let pods = workload.active_pods().filter(|_| !workload.runs_to_completion()).collect::<Vec<_>>();
        let (outcome, message) = match (board.obstacle(workload, &settings), quiet) {
            (Some(why), _) => (Block, why),
            _ if object.is_null() => (Block, "It cannot be read.".into()),
            _ if deletes_claims_when_scaled(&object) => {
                (Block, "Its claims are deleted when it is scaled down.".into())
            }
            _ if workload.runs_to_completion() => {
                (Warn, "A CronJob is never known to be idle. Its runs stop until it is woken.".into())
            }
            (_, None) => (Block, "It has been active since this was proposed, or its usage is missing.".into()),
            _ if too_soon.is_some() => (Block, too_soon.unwrap_or_default()),
            (_, Some(quiet)) if now - slot_start(quiet.slots.end) > FRESH_SECONDS => {
                (Block, "Its usage of the last 20 minutes is missing.".into())
            }
            (_, Some(quiet)) => {
                let message = format!(
                    "It has been idle for {}. {}",
                    format::count(days(&quiet) as usize, "day"),
                    evidence(&quiet)
                );
                (Pass, message)
            }
        };
        reviews.push(Some(Review::new(CheckKind::Idle, outcome, message)));
        item.freed = pods.iter().map(|pod| pod.shape.requests()).sum();
        let summary = format!("{} to stop.", format::count(pods.len(), "pod"));
        item.disruption =
            Disruption { summary, count: pods.len(), pods: pods.iter().take(12).map(|pod| pod.name.clone()).collect() };
    }
    Ok(reviews)
}

pub(crate) fn deletes_claims_when_scaled(object: &Value) -> bool {
    #[derive(Default, serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        persistent_volume_claim_retention_policy: Option<StatefulSetPersistentVolumeClaimRetentionPolicy>,
    }
    let policy = object.spec::<Spec>().persistent_volume_claim_retention_policy;
    policy.and_then(|policy| policy.when_scaled).as_deref() == Some("Delete")
}

pub struct ShutdownRules;

#[async_trait]
impl ObjectRules for ShutdownRules {
    fn rules(&self) -> KindRules {
        KindRules { always_needs_second_review: true, ..KindRules::default() }
    }

    fn opposite(&self, action: Action) -> Action {
        opposite(action)
    }
    async fn review(&self, reviewed: &Reviewed<'_>, change: &mut Change) -> Result<Vec<Option<Review>>> {
        review_shutdowns(reviewed.context, change, reviewed.inventory, reviewed.results).await
    }

    fn uptake(&self, pass: &mut plimsoll_changes::Pass<'_>, index: usize, _: &Value) -> (ItemState, String) {
        switched(pass.inventory().workloads.get(&pass.change.items[index].workload), true)
    }
}

pub struct WakeRules;

impl ObjectRules for WakeRules {
    fn opposite(&self, action: Action) -> Action {
        opposite(action)
    }

    fn uptake(&self, pass: &mut plimsoll_changes::Pass<'_>, index: usize, _: &Value) -> (ItemState, String) {
        switched(pass.inventory().workloads.get(&pass.change.items[index].workload), false)
    }
}

fn opposite(action: Action) -> Action {
    match action {
        Action::ShutDown(writes) => Action::Wake(writes),
        Action::Wake(writes) => Action::ShutDown(writes),
        other => other,
    }
}

fn switched(workload: Option<&Workload>, is_off: bool) -> (ItemState, String) {
    let Some(running) = workload.filter(|workload| !workload.runs_to_completion()) else {
        return (ItemState::Verified, "It is in force.".into());
    };
    match (is_off, running.active_pods().count(), running.ready_pods()) {
        (true, 0, _) => (ItemState::Verified, "Its pods are gone.".into()),
        (true, left, _) => (ItemState::Dormant, format!("{} still to stop.", format::count(left, "pod"))),
        (_, _, ready) if ready >= running.replicas().max(1) => {
            (ItemState::Verified, format!("Seen on {}.", format::count(ready, "ready pod")))
        }
        (_, _, ready) => (ItemState::Dormant, format!("{ready} of its pods are ready.")),
    }
}
