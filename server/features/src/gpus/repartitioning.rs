//! Carrying out a change to GPUs, one step at a time. A node's cards are cut by its mig-manager, which neither
//! cordons nor evicts, and whose `success` may be an old one.

use anyhow::Result;
use plimsoll_changes::action::{Action, Repartition};
use plimsoll_changes::objects::{self, field};
use plimsoll_changes::{Item, Operation, Pass};
use plimsoll_cluster::{Address, ClusterError, Json, Kind, Write};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_engine::inventory::{Inventory, Pod, Workload};
use plimsoll_engine::mig::CONFIG;
use plimsoll_engine::mig::rehearsal::Rehearsal;
use plimsoll_model::{AuditEntry, Caller, FieldEdit, ItemState, NodeLayout, RepartitionStage, format};
use plimsoll_store::audit;
use serde_json::Value;

use super::checking::immovable;
use super::fencing::{lower_fences, raise_fences};
use super::in_memory::{repartition_in_memory, reschedule_in_memory};
use super::items::{forget_progress, owe_swaps, progress, repartition, stage};
use super::mig_config::{self, Mount, STATE, is_reached};
use super::rechecking::recheck;
use crate::cordon::{cordon_fields, cordoning, is_unschedulable, uncordoning};

/// The change's number, and then the annotations that Plimsoll added.
const GUARDED_BY: &str = "plimsoll.io/guarded-by";
const GUARDS: [&str; 2] = ["karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"];

pub(super) fn edit(node: &Value, path: &[&str], after: impl Into<Value>) -> FieldEdit {
    let path: Vec<_> = path.iter().map(|&name| name.into()).collect();
    FieldEdit { before: field(node, &path).clone(), path, after: after.into() }
}

/// The change that guards a node, and the edits that lift its guards.
pub fn unguarding(node: &Value) -> Option<(u64, Vec<FieldEdit>)> {
    let mut words = node.annotation(GUARDED_BY).unwrap_or_default().split_whitespace();
    let change = words.next()?.parse().ok()?;
    let values = words.filter(|name| GUARDS.contains(name)).chain([GUARDED_BY]);
    Some((change, values.map(|name| edit(node, &["metadata", "annotations", name], Value::Null)).collect()))
}

pub(super) fn pod_address(workload: &Workload, pod: &Pod) -> Address {
    Address { kind: Kind::POD, namespace: workload.id.namespace.clone(), name: pod.name.clone() }
}

/// Whether it has made up for its last eviction as far as it can. A pod that has nowhere to go is not waited for.
fn is_steady(workload: &Workload) -> bool {
    let is_settled = |pod: &Pod| !pod.terminating && (pod.ready || (pod.node.is_none() && pod.obstacle.is_some()));
    workload.active_pods().all(is_settled) && workload.active_pods().count() >= workload.replicas()
}

pub(super) async fn take_gpu_step(pass: &mut Pass<'_>) -> Result<()> {
    let is_busy = |item: &Item| matches!(item.state, ItemState::Writing | ItemState::Rolling);
    let Some(index) = pass.change.items.iter().position(is_busy) else {
        lower_fences(pass).await?;
        return lift_guards(pass).await;
    };
    let Action::Repartition(Repartition { before, after, .. }) = pass.change.items[index].action.clone() else {
        if pass.change.items[index].state == ItemState::Writing && !raise_fences(pass).await? {
            return Ok(());
        }
        pass.write_objects().await?;
        return reschedule_in_memory(pass).await;
    };
    let Some(node) = pass.look(index).await? else { return Ok(()) };
    let Some(node) = node.filter(|node| node.uid() == pass.change.items[index].target.uid) else {
        forget_progress(pass, index);
        pass.set(index, ItemState::Failed, "The node is gone.").await;
        return Ok(());
    };
    let outcome = match stage(&pass.change.items[index]) {
        _ if pass.context.cluster.is_simulated() => repartition_in_memory(pass, index, &node, &after).await,
        None => close(pass, index, &node, [&before, &after]).await,
        Some(RepartitionStage::Waiting | RepartitionStage::Evicting) => {
            empty(pass, index, &node, [&before, &after]).await
        }
        Some(RepartitionStage::Repartitioning) => await_repartition(pass, index, &node, [&before, &after]).await,
        Some(_) => await_restoration(pass, index, &node, [&before, &after]).await,
    };
    match outcome.map_err(anyhow::Error::downcast) {
        Err(Ok(refusal @ (ClusterError::Refused(_) | ClusterError::Missing(_)))) => {
            let why = format!("A write was refused: {refusal}.");
            match progress(pass, index).is_relabelled {
                false if node.label(CONFIG) != Some(&after.config) => {
                    reopen(pass, index, &node, ItemState::Failed, &why).await
                }
                // The node is half-way, so the write is tried until it takes.
                _ => Err(refusal.into()),
            }
        }
        Err(Ok(error)) => Err(error.into()),
        Err(Err(error)) => Err(error),
        Ok(()) => Ok(()),
    }
}

pub(super) async fn edit_node(pass: &Pass<'_>, node: &Value, fields: Vec<FieldEdit>) -> Result<()> {
    objects::write(&*pass.context.cluster, &Operation::Edit { fields }, node, Write::Real).await?;
    Ok(())
}

fn enter(pass: &mut Pass<'_>, index: usize, stage: RepartitionStage, note: String) {
    progress(pass, index).stage = Some(stage);
    progress(pass, index).progressed_at = Some(pass.context.clock().moment());
    pass.change.items[index].note = note;
}

fn is_late(pass: &Pass<'_>, index: usize) -> bool {
    seconds_without_progress(pass, index) > pass.context.options.rollout_deadline_seconds.into()
}

fn seconds_without_progress(pass: &Pass<'_>, index: usize) -> i64 {
    let since = repartition(&pass.change.items[index]).and_then(|layouts| layouts.progress.progressed_at.as_ref());
    since.map_or(0, |at| pass.context.clock().since(at))
}

/// Writes the entry, cordons the node, and keeps autoscalers from removing it.
async fn close(pass: &mut Pass<'_>, index: usize, node: &Value, layouts: [&NodeLayout; 2]) -> Result<()> {
    let id = pass.change.summary.id;
    if !objects::is_done(&cordoning(id), Some(node)) {
        let mut fields = cordon_fields(id);
        if pass.change.summary.halted.is_some() || is_unschedulable(node) {
            pass.set(index, ItemState::Failed, "It was stopped, or someone else has cordoned the node.").await;
            return Ok(());
        }
        let sections = pass.context.instance.cache.read().clone();
        if mig_config::provide(&*pass.context.cluster, &sections, layouts, Write::Real).await? {
            let entry = audit::entry(
                pass.context.clock(),
                &Caller::admin(SYSTEM_NAME),
                "object.written",
                "ClusterPolicy".to_owned(),
            );
            pass.batch.audit(AuditEntry {
                namespace: "*".into(),
                change: Some(id),
                after: format!("migManager.config.name: {}", mig_config::OWN),
                ..entry
            });
        }
        let guarded_by = node.annotation(GUARDED_BY).unwrap_or_default();
        let values: Vec<_> =
            GUARDS.into_iter().filter(|name| node.annotation(name).is_none() || guarded_by.contains(name)).collect();
        fields.extend(values.iter().map(|name| edit(node, &["metadata", "annotations", name], "true")));
        fields.push(edit(node, &["metadata", "annotations", GUARDED_BY], format!("{id} {}", values.join(" "))));
        edit_node(pass, node, fields).await?;
    }
    pass.start_rolling(index, 0).await;
    enter(
        pass,
        index,
        RepartitionStage::Waiting,
        "It is cordoned. The layout is on its way to its mig-manager.".into(),
    );
    Ok(())
}

/// Ends a step that left the layout as it was.
async fn reopen(pass: &mut Pass<'_>, index: usize, node: &Value, state: ItemState, why: &str) -> Result<()> {
    uncordon(pass, node).await?;
    forget_progress(pass, index);
    enter(pass, index, RepartitionStage::Guarded, String::new());
    pass.set(index, state, format!("{why} The node has its earlier layout, and takes pods.")).await;
    pass.change.halt(format!("{}: {why}", pass.change.items[index].workload));
    Ok(())
}

pub(super) async fn uncordon(pass: &Pass<'_>, node: &Value) -> Result<()> {
    match uncordoning(Some(node), pass.change.summary.id) {
        Some(Operation::Edit { fields }) => edit_node(pass, node, fields).await,
        _ => Ok(()),
    }
}

async fn empty(pass: &mut Pass<'_>, index: usize, node: &Value, [before, after]: [&NodeLayout; 2]) -> Result<()> {
    let context = pass.context;
    let name = node.name();
    pass.halt_if_window_closed();
    if pass.change.summary.halted.is_some() {
        return reopen(pass, index, node, ItemState::Skipped, "It was stopped.").await;
    }
    if !is_unschedulable(node) || node.label(CONFIG) != Some(&before.config) {
        return reopen(pass, index, node, ItemState::Failed, "Someone has uncordoned or relabelled it.").await;
    }
    // The wait comes before any eviction, so that no pod is down for it.
    let waited = pass.change.items[index].written_at.as_ref().map_or(0, |at| context.clock().since(at));
    let sections = context.instance.cache.read().clone();
    let has_layout = match mig_config::mount(&*context.cluster, &sections, name).await? {
        Mount::Missing(why) if is_late(pass, index) => {
            return reopen(pass, index, node, ItemState::Stuck, &why).await;
        }
        Mount::Missing(why) => {
            pass.change.items[index].note = format!("It is cordoned, and waits. {why}");
            return Ok(());
        }
        Mount::Refreshing => waited >= context.options.mig_config_delay_seconds.into(),
        Mount::Current => true,
    };
    let mut inventory = context.instance.inventory();
    let is_seen = inventory.nodes.iter().any(|all| all.get(name).is_some_and(|node| node.is_cordoned));
    if !has_layout || !is_seen || !context.instance.is_inventory_current() {
        progress(pass, index).progressed_at = Some(context.clock().moment());
        return Ok(());
    }
    // Later checks would otherwise object to this step's own cordon.
    if let Some(node) = std::sync::Arc::make_mut(&mut inventory).nodes.as_mut().and_then(|nodes| nodes.get_mut(name)) {
        node.is_cordoned = false;
    }
    let holders: Vec<_> = Rehearsal::holders(&inventory, name).collect();
    let pinned = immovable(&inventory, name);
    match (holders.iter().find(|(workload, _)| workload.runs_to_completion()), pinned) {
        (_, Some(why)) => return reopen(pass, index, node, ItemState::Failed, &why).await,
        (Some((job, _)), _) => {
            enter(pass, index, RepartitionStage::Waiting, format!("It waits for {} to finish.", job.id))
        }
        // A Job may have taken hours, in which the other nodes have filled up.
        _ if stage(&pass.change.items[index]) == Some(RepartitionStage::Waiting) => {
            match recheck(pass, &[vec![index], pass.indexes(ItemState::Pending)].concat(), &inventory) {
                Err(why) => return reopen(pass, index, node, ItemState::Failed, &why).await,
                Ok(waiting) => owe_swaps(pass, index, &waiting),
            }
            enter(pass, index, RepartitionStage::Evicting, "Its GPU pods are being evicted.".into());
        }
        _ if holders.is_empty() => {
            enter(pass, index, RepartitionStage::Repartitioning, "Its mig-manager is cutting the cards.".into());
            pass.save().await?;
            relabel(pass, node, after).await?;
            progress(pass, index).is_relabelled = true;
        }
        _ if is_late(pass, index) => {
            let why = format!("Its GPU pods could not be evicted in time. {}", pass.change.items[index].note);
            return reopen(pass, index, node, ItemState::Stuck, &why).await;
        }
        _ => evict_holders(pass, index, &inventory, name).await?,
    }
    Ok(())
}

/// One pod of each workload at a time, and a pause for the watch to show each round.
async fn evict_holders(pass: &mut Pass<'_>, index: usize, inventory: &Inventory, node: &str) -> Result<()> {
    let mut due: Vec<_> = Rehearsal::holders(inventory, node).filter(|(workload, _)| is_steady(workload)).collect();
    due.dedup_by_key(|(workload, _)| &workload.id);
    if seconds_without_progress(pass, index) < 2 {
        return Ok(());
    }
    for (workload, pod) in due {
        match pass.context.cluster.evict(&pod_address(workload, pod), node).await {
            Ok(()) | Err(ClusterError::Missing(_) | ClusterError::Conflict) => {
                enter(pass, index, RepartitionStage::Evicting, "Its GPU pods are being evicted.".into())
            }
            // Also what a disruption budget answers.
            Err(ClusterError::Unreachable(cause)) => {
                pass.change.items[index].note = format!("Pod {} is not evicted yet: {cause}", pod.name)
            }
            Err(refusal) => return Err(refusal.into()),
        }
    }
    Ok(())
}

/// The old state goes with the old label, so that any state is an answer to the new one.
async fn relabel(pass: &Pass<'_>, node: &Value, layout: &NodeLayout) -> Result<()> {
    let labels = [(CONFIG, layout.config.clone().into()), (STATE, Value::Null)];
    edit_node(pass, node, labels.map(|(name, value)| edit(node, &["metadata", "labels", name], value)).into()).await
}

async fn await_repartition(
    pass: &mut Pass<'_>,
    index: usize,
    node: &Value,
    [before, after]: [&NodeLayout; 2],
) -> Result<()> {
    let config = node.label(CONFIG).unwrap_or_default();
    let state = node.label(STATE).unwrap_or_default();
    if config == before.config && !progress(pass, index).is_relabelled {
        // The label was never written, and the node may have changed since it was found empty.
        enter(pass, index, RepartitionStage::Evicting, String::new());
    } else if config != after.config {
        abandon(pass, index, format!("Someone has set its layout to {config}.")).await;
    } else if is_reached(node, after) {
        uncordon(pass, node).await?;
        // The next step is checked against the cache.
        let cached = pass.context.instance.cache.read().object(&Address::of(node));
        if cached
            .is_some_and(|cached| is_unschedulable(&cached) == is_unschedulable(node) && is_reached(&cached, after))
            && uncordoning(Some(node), pass.change.summary.id).is_none()
        {
            enter(pass, index, RepartitionStage::Guarded, String::new());
            pass.set(index, ItemState::Verified, "The node advertises the new layout, and takes pods.").await;
        }
    } else if state == "failed" {
        enter(pass, index, RepartitionStage::Restoring, "Its mig-manager failed; the log of its pod says why.".into());
    } else if is_late(pass, index) {
        let waited = format::duration(pass.context.options.rollout_deadline_seconds.into());
        enter(
            pass,
            index,
            RepartitionStage::Restoring,
            format!("After {waited} its state was {state:?}, and it did not advertise the new layout."),
        );
    }
    Ok(())
}

async fn await_restoration(
    pass: &mut Pass<'_>,
    index: usize,
    node: &Value,
    [before, after]: [&NodeLayout; 2],
) -> Result<()> {
    let config = node.label(CONFIG).unwrap_or_default();
    let why = pass.change.items[index].note.clone();
    if config == after.config {
        relabel(pass, node, before).await?;
    } else if config == before.config && is_reached(node, before) {
        reopen(pass, index, node, ItemState::Failed, &why).await?;
    } else if is_late(pass, index) {
        // A `failed` before then may still be the answer to the new layout.
        abandon(pass, index, format!("{why} The earlier layout could not be restored either.")).await;
    }
    Ok(())
}

/// Its guards are lifted like any other's, so that an autoscaler may replace it.
async fn abandon(pass: &mut Pass<'_>, index: usize, why: String) {
    forget_progress(pass, index);
    enter(pass, index, RepartitionStage::Guarded, String::new());
    pass.set(index, ItemState::Stuck, format!("{why} The node stays cordoned, for you to look at.")).await;
}

/// A node that has been cut is empty until the later steps fill it, so it is guarded until they are over.
async fn lift_guards(pass: &mut Pass<'_>) -> Result<()> {
    for index in 0..pass.change.items.len() {
        let item = &pass.change.items[index];
        if stage(item) != Some(RepartitionStage::Guarded) || pass.change.any(&[ItemState::Pending]) {
            continue;
        }
        let node = pass.context.cluster.get(&Address::from(&item.target)).await?.unwrap_or_default();
        if let Some((_, fields)) = unguarding(&node).filter(|(change, _)| *change == pass.change.summary.id) {
            edit_node(pass, &node, fields).await?;
        }
        progress(pass, index).stage = None;
    }
    Ok(())
}
