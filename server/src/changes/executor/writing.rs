//! Starting a wave, and writing it exactly once.

use std::collections::BTreeSet;

use anyhow::Result;
use plimsoll_model::{ChangeState, ChangeSummary, Delivery, ItemState, Operation, Trail};

use super::Pass;
use crate::changes::record::{Change, Claim};
use crate::changes::{checking, fields};
use crate::cluster::{Address, ClusterError, Json, Write, release_fields};
use crate::recommendations::Results;

impl Pass<'_> {
    /// Whether the window is open. One that has closed halts the change.
    pub(super) fn is_in_window(&mut self) -> bool {
        let now = self.desk.clock().moment();
        let Some(window) = self.change.summary.window.clone() else { return true };
        if let Some(end) = window.end.filter(|end| *end <= now) {
            self.change.halt(format!("The window closed at {end}."));
            return false;
        }
        window.start <= now
    }

    /// Whether another change is in the middle of one of these objects. An undo may overtake what it undoes.
    async fn must_wait_its_turn(&self, due: &[ChangeSummary]) -> Result<bool> {
        let summary = &self.change.summary;
        let targets: BTreeSet<_> = self.change.items.iter().map(|item| &item.target.id).collect();
        for other in due.iter().filter(|other| other.id != summary.id && Some(other.id) != summary.undoes) {
            let other = self.desk.instance.store.get::<Change>(&other.id.to_string()).await?;
            // Both would count on the same free room.
            let takes_room = |own: &Change| own.operation() == Some(&Operation::Drain) || own.is_of_gpus();
            if takes_room(&self.change)
                && other.as_ref().is_some_and(|own| takes_room(own) && own.summary.state == ChangeState::Applying)
            {
                return Ok(true);
            }
            let started = other.iter().filter(|other| other.summary.state == ChangeState::Applying);
            let mut busy = started.flat_map(|other| &other.items).filter(|item| item.state <= ItemState::Rolling);
            if busy.any(|item| targets.contains(&item.target.id)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Checks the next workloads once more, and marks them as being written.
    pub(super) async fn begin_wave(&mut self, results: &Results, due: &[ChangeSummary]) -> Result<()> {
        let pending = self.indexes(ItemState::Pending);
        let is_first = pending.len() == self.change.items.len();

        if !(self.is_in_window() || pending.iter().any(|&index| self.change.is_owed(index)))
            || !self.desk.instance.is_inventory_current()
            || (is_first && self.must_wait_its_turn(due).await?)
        {
            return Ok(());
        }
        if self.change.items.iter().any(|item| item.mandate.is_some()) {
            return self.enact_mandates().await;
        }
        let (written, exported): (Vec<usize>, Vec<usize>) =
            pending.iter().partition(|&&index| self.change.items[index].delivery == Delivery::Apply);

        match self.change.operation() {
            _ if self.change.is_of_gpus() => return self.begin_gpu_step().await,
            Some(Operation::Drain) => return self.begin_drain().await,
            Some(_) => return self.begin_objects(results).await,
            None => {}
        }
        let wave = &written[..written.len().min(self.change.wave_size)];

        // Before the first write every object is looked at, so that a stale change writes nothing at all.
        for &index in if is_first { &pending[..] } else { wave } {
            let Some(object) = self.look(index).await? else { return Ok(()) };
            let item = &mut self.change.items[index];
            item.trail.generation = object.as_ref().map_or(0, Json::generation);
            item.trail.progressed_at = Some(self.desk.clock().moment());
            let compare = if item.delivery == Delivery::Apply { fields::staleness } else { fields::divergence };
            if let Some(how) = compare(object.as_ref(), item) {
                self.set(index, ItemState::Stale, how).await;
                return Ok(());
            }
        }
        // A window may open days after the review. The stored checks stay as the approver saw them.
        let mut fresh: Vec<_> = wave.iter().map(|&index| self.change.items[index].clone()).collect();
        checking::work_out(
            &self.desk.instance.inventory(),
            results,
            fresh.iter_mut(),
            self.change.wave_size,
            self.change.summary.undoes.is_some(),
        );
        if let Some((index, review)) = wave.iter().zip(&fresh).find_map(|(&index, item)| Some((index, item.blocker()?)))
        {
            self.set(index, ItemState::Failed, format!("A check now blocks it. {}", review.message)).await;
            return Ok(());
        }
        for (indexes, state) in [(wave, ItemState::Writing), (&exported[..], ItemState::AwaitingGit)] {
            for &index in indexes {
                Claim::of(&self.change.items[index], self.change.summary.id)
                    .for_each(|claim| _ = self.batch.put(&claim));
                self.set(index, state, "").await;
            }
        }
        Ok(())
    }

    /// Looks before each write, since an earlier pass may have made it and been killed before it could say so.
    pub(super) async fn write_wave(&mut self) -> Result<()> {
        for index in self.indexes(ItemState::Writing) {
            let item = self.change.items[index].clone();
            let address = Address::from(&item.target);
            let Some(object) = self.look(index).await? else { continue };
            let staleness = fields::staleness(object.as_ref(), &item);
            let written = match (object, staleness) {
                (Some(object), _) if fields::shortfall(Some(&object), &item).is_none() => object,
                (None, how) | (_, how @ Some(_)) => {
                    self.set(index, ItemState::Stale, how.unwrap_or_default()).await;
                    continue;
                }
                _ if !self.is_in_window() || self.change.summary.halted.is_some() => {
                    self.set(index, ItemState::Skipped, "").await;
                    continue;
                }
                // A write and its reversal take two generations, so after fewer there has been no write.
                (Some(object), None) if object.generation() > item.trail.generation + 1 => {
                    let note = "It was edited while the write was in doubt, and may have been put back on purpose.";
                    self.set(index, ItemState::Failed, note).await;
                    continue;
                }
                (Some(object), None) => {
                    match self.desk.cluster.patch(&address, fields::patch(&object, &item), Write::Real).await {
                        Ok(written) => written,
                        Err(ClusterError::Conflict) => {
                            self.change.items[index].trail.generation = object.generation();
                            continue;
                        }
                        // It may have been written, so it stays in doubt until the next pass has looked.
                        Err(ClusterError::Unreachable(cause)) => {
                            let waited =
                                item.trail.progressed_at.as_ref().map_or(0, |since| self.desk.clock().since(since));
                            if waited > self.desk.options.rollout_deadline_seconds.into() {
                                self.change.halt(format!("{}: the write kept failing: {cause}", item.workload));
                            }
                            self.change.items[index].note = format!("Trying again: {cause}");
                            return Ok(());
                        }
                        Err(refusal) => {
                            self.set(index, ItemState::Failed, format!("The write was refused: {refusal}")).await;
                            continue;
                        }
                    }
                }
            };
            release_fields(&*self.desk.cluster, &written).await?;
            self.start_rolling(index, written.generation()).await;
        }
        Ok(())
    }

    /// The live object, or nothing if the API server refuses to show it, which fails the item.
    pub(super) async fn look(&mut self, index: usize) -> Result<Option<Option<serde_json::Value>>> {
        match self.desk.cluster.get(&Address::from(&self.change.items[index].target)).await {
            Err(ClusterError::Refused(cause) | ClusterError::Missing(cause)) => {
                self.set(index, ItemState::Failed, format!("It cannot be read: {cause}")).await;
                Ok(None)
            }
            read => Ok(Some(read?)),
        }
    }

    pub(super) async fn start_rolling(&mut self, index: usize, generation: i64) {
        let now = Some(self.desk.clock().moment());
        self.change.items[index].trail =
            Trail { generation, written_at: now.clone(), progressed_at: now, ..Trail::default() };
        self.set(index, ItemState::Rolling, "").await;
    }
}
