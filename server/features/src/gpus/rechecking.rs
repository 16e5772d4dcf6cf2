//! Checking a step of a change to GPUs once more before it is taken.

use std::collections::BTreeSet;

use anyhow::Result;
use plimsoll_changes::{Item, ObjectWrite, Pass, objects};
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{CheckKind, Delivery, ItemState, Review, WorkloadId};

use super::checking::rehearse;
use super::fencing::{fenced, plan_fences};
use super::items::{repartition, writes_of};

/// Checks the next step once more, and marks it as being written.
pub(super) async fn begin_gpu_step(pass: &mut Pass<'_>) -> Result<()> {
    if !fenced(pass).is_empty() {
        return Ok(());
    }
    let pending = pass.indexes(ItemState::Pending);
    let is_first = pending.len() == pass.change.items.len();
    // Before the first write every object is looked at, so that a stale change writes nothing at all.
    for &index in if is_first { &pending[..] } else { &pending[..1] } {
        let Some(live) = pass.look(index).await? else { return Ok(()) };
        let item = &pass.change.items[index];
        let staleness = |write: &ObjectWrite| objects::staleness(&write.target, &write.operation, live.as_ref());
        if let Some(how) = writes_of(item).iter().find_map(staleness).filter(|_| item.delivery == Delivery::Apply) {
            pass.set(index, ItemState::Stale, how).await;
            return Ok(());
        }
    }
    let index = pending[0];
    let delivery = pass.change.items[pending[0]].delivery;
    match recheck(pass, &pending, &pass.context.instance.inventory()) {
        Err(why) => pass.set(index, ItemState::Failed, why).await,
        Ok(_) if delivery == Delivery::Export => pass.change.items[index].state = ItemState::AwaitingGit,
        Ok(_) => {
            pass.change.items[index].state = ItemState::Writing;
            plan_fences(pass, index);
        }
    }
    Ok(())
}

/// Whether the first of these steps may go ahead, and who then waits for a swap. A node is cut only if all the later
/// steps work out too; a swap does not wait for them, since its pods may be down.
pub(super) fn recheck(pass: &Pass<'_>, steps: &[usize], inventory: &Inventory) -> Result<BTreeSet<WorkloadId>, String> {
    let item = &pass.change.items[steps[0]];
    let is_undo = pass.change.summary.undoes.is_some();
    let mut fresh: Vec<_> =
        steps.iter().map(|&step| Item { checks: Vec::new(), ..pass.change.items[step].clone() }).collect();
    let waiting = tokio::task::block_in_place(|| rehearse(&pass.context.instance, inventory, &mut fresh, is_undo));
    let room = |item: &Item| item.checks.iter().find(|review| review.check == CheckKind::NodeFit).cloned();
    let is_worse = |new: &Review| repartition(item).is_some() && room(item).is_none_or(|old| new.outcome > old.outcome);
    let blocker = fresh.iter().take(if repartition(item).is_some() { usize::MAX } else { 1 }).find_map(Item::blocker);
    match blocker.cloned().or(room(&fresh[0]).filter(is_worse)) {
        Some(review) => Err(format!("A check now blocks it. {}", review.message)),
        None => Ok(waiting),
    }
}
