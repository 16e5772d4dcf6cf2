//! Checking a step of a change to GPUs once more before it is taken.

use std::collections::BTreeSet;

use anyhow::Result;
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{CheckKind, Delivery, Item, ItemState, Review, WorkloadId};

use super::Pass;
use crate::changes::objects;
use crate::changes::slicing::rehearse;

impl Pass<'_> {
    /// Checks the next step once more, and marks it as being written.
    pub(super) async fn begin_gpu_step(&mut self) -> Result<()> {
        if !self.fenced().is_empty() {
            return Ok(());
        }
        let pending = self.indexes(ItemState::Pending);
        let is_first = pending.len() == self.change.items.len();
        // Before the first write every object is looked at, so that a stale change writes nothing at all.
        for &index in if is_first { &pending[..] } else { &pending[..1] } {
            let Some(live) = self.look(index).await? else { return Ok(()) };
            let item = &self.change.items[index];
            if let Some(how) = item
                .operation
                .as_ref()
                .filter(|_| item.delivery == Delivery::Apply)
                .and_then(|own| objects::staleness(item, own, live.as_ref()))
            {
                self.set(index, ItemState::Stale, how).await;
                return Ok(());
            }
        }
        let (index, delivery) = (pending[0], self.change.items[pending[0]].delivery);
        match self.recheck(&pending, &self.desk.instance.inventory()) {
            Err(why) => self.set(index, ItemState::Failed, why).await,
            Ok(_) if delivery == Delivery::Export => self.change.items[index].state = ItemState::AwaitingGit,
            Ok(_) => {
                self.change.items[index].state = ItemState::Writing;
                self.plan_fences(index);
            }
        }
        Ok(())
    }

    /// Whether the first of these steps may go ahead, and who then waits for a swap. A node is cut only if all the later
    /// steps work out too; a swap does not wait for them, since its pods may be down.
    pub(super) fn recheck(&self, steps: &[usize], inventory: &Inventory) -> Result<BTreeSet<WorkloadId>, String> {
        let (item, is_undo) = (&self.change.items[steps[0]], self.change.summary.undoes.is_some());
        let mut fresh: Vec<_> =
            steps.iter().map(|&own| Item { checks: Vec::new(), ..self.change.items[own].clone() }).collect();
        let waiting = tokio::task::block_in_place(|| rehearse(&self.desk.instance, inventory, &mut fresh, is_undo));
        let room = |own: &Item| own.checks.iter().find(|review| review.check == CheckKind::NodeFit).cloned();
        let is_worse = |new: &Review| item.is_cut() && room(item).is_none_or(|old| new.outcome > old.outcome);
        let blocker = fresh.iter().take(if item.is_cut() { usize::MAX } else { 1 }).find_map(Item::blocker);
        match blocker.cloned().or(room(&fresh[0]).filter(is_worse)) {
            Some(review) => Err(format!("A check now blocks it. {}", review.message)),
            None => Ok(waiting),
        }
    }
}
