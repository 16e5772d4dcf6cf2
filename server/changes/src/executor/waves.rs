//! When a wave may start, and what every write begins and ends with.

use std::collections::BTreeSet;

use anyhow::Result;
use plimsoll_cluster::{Address, ClusterError};
use plimsoll_model::{Action, ChangeState, ChangeSummary, ItemState, Trail};
use plimsoll_usage::Results;

use crate::{Change, ChangeKind, Pass};

impl Pass<'_> {
    /// Whether the window is open. One that has closed halts the change.
    pub fn is_in_window(&mut self) -> bool {
        let now = self.context.clock().moment();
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
            let other = self.context.instance.store.get::<Change>(&other.id.to_string()).await?;
            // Both would count on the same free room.
            let takes_room =
                |change: &Change| matches!(change.action(), Action::Drain | Action::SwapGpu | Action::Repartition);
            if takes_room(&self.change)
                && other
                    .as_ref()
                    .is_some_and(|change| takes_room(change) && change.summary.state == ChangeState::Applying)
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
    pub(super) async fn begin_wave(
        &mut self,
        kind: &dyn ChangeKind,
        results: &Results,
        due: &[ChangeSummary],
    ) -> Result<()> {
        let pending = self.indexes(ItemState::Pending);
        let is_first = pending.len() == self.change.items.len();

        if !(self.is_in_window() || pending.iter().any(|&index| self.change.is_owed(index)))
            || !self.context.instance.is_inventory_current()
            || (is_first && self.must_wait_its_turn(due).await?)
        {
            return Ok(());
        }
        kind.begin(self, results).await
    }

    /// The live object, or nothing if the API server refuses to show it, which fails the item.
    pub async fn look(&mut self, index: usize) -> Result<Option<Option<serde_json::Value>>> {
        match self.context.cluster.get(&Address::from(&self.change.items[index].target)).await {
            Err(ClusterError::Refused(cause) | ClusterError::Missing(cause)) => {
                self.set(index, ItemState::Failed, format!("It cannot be read: {cause}")).await;
                Ok(None)
            }
            read => Ok(Some(read?)),
        }
    }

    pub async fn start_rolling(&mut self, index: usize, generation: i64) {
        let now = Some(self.context.clock().moment());
        self.change.items[index].trail =
            Trail { generation, written_at: now.clone(), progressed_at: now, ..Trail::default() };
        self.set(index, ItemState::Rolling, "").await;
    }
}
