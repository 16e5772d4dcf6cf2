//! The writes to a resize's HPA. It is widened before the template is written, and gets its new settings once the pods
//! are verified, so that at no time has the workload less room than before or after.

use anyhow::Result;
use plimsoll_changes::action::HpaStage;
use plimsoll_changes::{Action, Pass, hpa};
use plimsoll_cluster::{Address, ClusterError, Write, release_fields};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_model::{AuditEntry, Caller, Delivery, HpaEdit, HpaSettings, ItemState, Moment};
use plimsoll_store::audit;

use super::HpaWatch;

pub(super) const LEFT_WIDE: &str = "The HPA keeps the roomier of its old and new settings, until this is undone.";

/// Why the object does not have what is wanted.
enum Unwritten {
    /// The next pass looks again.
    ForNow(String),
    NotAllowed,
    Stale(String),
    Refused(String),
}

/// Looks before it writes, since an earlier pass may have done so and been killed.
async fn write(pass: &mut Pass<'_>, edit: &HpaEdit, from: &HpaSettings, wanted: &HpaSettings) -> Result<(), Unwritten> {
    let cluster = &*pass.context.cluster;
    let address = Address::from(&edit.target);
    let failure = |error| match error {
        ClusterError::Conflict | ClusterError::Unreachable(_) => Unwritten::ForNow(format!("Trying again: {error}.")),
        refusal => Unwritten::Refused(format!("The write to {} was refused: {refusal}", edit.autoscaler())),
    };
    let object = cluster.get(&address).await.map_err(failure)?;
    if let Some(how) = hpa::difference(object.as_ref(), edit, &[from, wanted]) {
        return Err(Unwritten::Stale(how));
    }
    let mut object = object.unwrap_or_default();
    if hpa::live(&object) != *wanted {
        if !pass.may_write() || pass.change.summary.undone_by.is_some() {
            return Err(Unwritten::NotAllowed);
        }
        object = cluster.patch(&address, hpa::patch(&object, wanted), Write::Real).await.map_err(failure)?;
        let entry =
            audit::entry(pass.context.clock(), &Caller::admin(SYSTEM_NAME), "hpa.written", edit.target.id.to_string());
        pass.batch.audit(AuditEntry {
            namespace: address.namespace,
            change: Some(pass.change.summary.id),
            before: from.describe(),
            after: wanted.describe(),
            ..entry
        });
    }
    release_fields(cluster, &object).await.map_err(failure)
}

/// Whether the HPA itself has them. KEDA takes a moment to pass them on.
fn is_in_force(pass: &mut Pass<'_>, index: usize, settings: &HpaSettings) -> bool {
    let inventory = pass.inventory();
    let workload = inventory.workloads.get(&pass.change.items[index].workload);
    workload.and_then(|workload| inventory.cpu_scaler_of(workload)).is_some_and(|autoscaler| autoscaler.has(settings))
}

/// Notes what the item waits for, and after the rollout's deadline gives up with `state`.
async fn wait(pass: &mut Pass<'_>, index: usize, since: Option<Moment>, state: ItemState, note: String) {
    let waited = since.map_or(0, |since| pass.context.clock().since(&since));
    let is_late = waited > pass.context.options.rollout_deadline_seconds.into();
    pass.set(index, if is_late { state } else { pass.change.items[index].state }, note).await;
}

fn not_passed_on(edit: &HpaEdit) -> String {
    format!("{} is written, and the HPA does not show its settings yet.", edit.autoscaler())
}

/// The first write: the last one too where no pod changes. Returns whether the item may go on to its template.
pub(super) async fn widen(pass: &mut Pass<'_>, index: usize) -> Result<bool> {
    let item = pass.change.items[index].clone();
    let (Some(edit), Action::Resize(resize)) = (item.hpa(), &item.action) else { return Ok(true) };
    let (wanted, stage) = match item.edits_only_hpa() {
        true => (edit.after.clone(), HpaStage::Written),
        false => (edit.widened(), HpaStage::Widened),
    };
    let from = if resize.hpa_stage == HpaStage::Untouched { &edit.before } else { &wanted };
    let since = resize.writing_since.clone();
    match write(pass, edit, from, &wanted).await {
        Err(Unwritten::ForNow(note)) => wait(pass, index, since, ItemState::Failed, note).await,
        Err(Unwritten::NotAllowed) => pass.set(index, ItemState::Skipped, "").await,
        Err(Unwritten::Stale(how)) => pass.set(index, ItemState::Stale, how).await,
        Err(Unwritten::Refused(why)) => pass.set(index, ItemState::Failed, why).await,
        Ok(()) => {
            let written = &mut pass.change.items[index];
            written.set_hpa_stage(stage);
            if wanted != edit.before {
                // From here on there is something to undo.
                written.written_at.get_or_insert(pass.context.clock().moment());
            }
            pass.save().await?;
            if stage == HpaStage::Written || is_in_force(pass, index, &wanted) {
                return Ok(true);
            }
            wait(pass, index, since, ItemState::Failed, not_passed_on(edit)).await;
        }
    }
    Ok(false)
}

/// Follows the pods, and then the HPA.
pub(super) async fn follow(pass: &mut Pass<'_>, index: usize) {
    let item = pass.change.items[index].clone();
    let Some(edit) = item.hpa() else { return pass.follow_pods(index).await };
    let mut stage = item.hpa_stage();
    if matches!(stage, HpaStage::Untouched | HpaStage::Widened) {
        match pass.judge_pods(index) {
            _ if item.edits_only_hpa() => {}
            Some((ItemState::Verified, _)) => {}
            Some((state, note)) => return pass.set(index, state, note).await,
            None => return,
        }
        stage = if item.delivery == Delivery::Apply { HpaStage::Due } else { HpaStage::Written };
        enter(pass, index, stage);
        pass.set(index, ItemState::Rolling, "The pods are verified, and the HPA is next.").await;
    }
    if is_in_force(pass, index, &edit.after) {
        pass.change.items[index].set_hpa_stage(HpaStage::Written);
        if let Some(plan) = edit.plan.clone() {
            pass.batch.put(&HpaWatch::new(
                item.workload.clone(),
                pass.change.summary.id,
                plan,
                pass.context.instance.now(),
            ));
        }
        let pods = if item.edits_only_hpa() { "" } else { "The pods have the values. " };
        pass.set(index, ItemState::Verified, format!("{pods}The HPA runs {}.", edit.after.describe())).await;
    } else if stage == HpaStage::Written {
        let since = progressed_at(pass, index);
        wait(pass, index, since, ItemState::Stuck, not_passed_on(edit)).await;
    }
}

fn enter(pass: &mut Pass<'_>, index: usize, stage: HpaStage) {
    let item = &mut pass.change.items[index];
    item.set_hpa_stage(stage);
    if let Some(rollout) = item.action.rollout_mut() {
        rollout.all_ready_at = None;
        rollout.progressed_at = Some(pass.context.clock().moment());
    }
}

fn progressed_at(pass: &mut Pass<'_>, index: usize) -> Option<Moment> {
    pass.change.items[index].action.rollout_mut()?.progressed_at.clone()
}

/// The last write, for each item whose pods are verified.
pub(super) async fn finish(pass: &mut Pass<'_>) {
    for index in pass.indexes(ItemState::Rolling) {
        let item = &pass.change.items[index];
        let Some(edit) = item.hpa().filter(|_| item.hpa_stage() == HpaStage::Due).cloned() else { continue };
        let since = progressed_at(pass, index);
        match write(pass, &edit, &edit.widened(), &edit.after).await {
            Ok(()) => enter(pass, index, HpaStage::Written),
            Err(Unwritten::ForNow(note)) => wait(pass, index, since, ItemState::Stuck, note).await,
            Err(Unwritten::NotAllowed) => {
                pass.set(
                    index,
                    ItemState::Stuck,
                    format!("The change was stopped, or its window has closed. {LEFT_WIDE}"),
                )
                .await;
            }
            Err(Unwritten::Stale(how)) => pass.set(index, ItemState::Drifted, how).await,
            Err(Unwritten::Refused(why)) => pass.set(index, ItemState::Stuck, format!("{why} {LEFT_WIDE}")).await,
        }
    }
}
