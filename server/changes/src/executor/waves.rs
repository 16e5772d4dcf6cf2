//! When a wave may start, and what every write begins and ends with.

use std::collections::BTreeSet;

use anyhow::Result;
use plimsoll_cluster::{Address, ClusterError};
use plimsoll_model::{ChangeState, ChangeSummary, ItemState, Window};
use plimsoll_usage::Results;

use crate::action::RolloutProgress;
use crate::{Change, Item, KindOf, Pass};

impl Pass<'_> {
    pub fn halt_if_window_closed(&mut self) {
        let end = self.change.summary.window.as_ref().and_then(|window| window.end.clone());
        if let Some(end) = end.filter(|end| *end <= self.context.clock().moment()) {
            self.change.halt(format!("The window closed at {end}."));
        }
    }

    /// Whether it is not halted, and its window is open.
    pub fn may_write(&self) -> bool {
        let now = self.context.clock().moment();
        let is_open = |window: &Window| window.start <= now && window.end.as_ref().is_none_or(|end| now < *end);
        self.change.summary.halted.is_none() && self.change.summary.window.as_ref().is_none_or(is_open)
    }

    /// Whether another change is in the middle of one of these objects. An undo may overtake what it undoes.
    async fn must_wait_its_turn(&self, kinds: &dyn KindOf, under_way: &[ChangeSummary]) -> Result<bool> {
        let summary = &self.change.summary;
        let targets: BTreeSet<_> = self.change.items.iter().flat_map(Item::targets).map(|target| &target.id).collect();
        for other in under_way.iter().filter(|other| other.id != summary.id && Some(other.id) != summary.undoes) {
            let other = self.context.instance.store.get::<Change>(&other.id.to_string()).await?;
            let Some(other) = other.filter(|other| other.summary.state == ChangeState::Applying) else { continue };
            let needs_same_room = self.kind.rules().takes_room && kinds.kind_of(other.action()).rules().takes_room;
            let busy = other.items.iter().filter(|item| item.state <= ItemState::Rolling);
            if needs_same_room || busy.flat_map(Item::targets).any(|target| targets.contains(&target.id)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Checks the next workloads once more, and marks them as being written.
    pub(super) async fn begin_wave(
        &mut self,
        kinds: &dyn KindOf,
        results: &Results,
        under_way: &[ChangeSummary],
    ) -> Result<()> {
        let pending = self.indexes(ItemState::Pending);
        let is_first = pending.len() == self.change.items.len();

        let is_owed = pending.iter().any(|&index| self.change.items[index].is_owed);
        self.halt_if_window_closed();
        if !(self.may_write() || is_owed) || !self.context.instance.is_inventory_current() {
            return Ok(());
        }
        if is_first && self.must_wait_its_turn(kinds, under_way).await? {
            return Ok(());
        }
        self.kind.begin(self, results).await
    }

    /// The live object, or nothing if the API server refuses to show it, which fails the item.
    pub async fn look(&mut self, index: usize) -> Result<Option<Option<serde_json::Value>>> {
        self.look_at(index, &Address::from(&self.change.items[index].target)).await
    }

    pub async fn look_at(&mut self, index: usize, address: &Address) -> Result<Option<Option<serde_json::Value>>> {
        match self.context.cluster.get(address).await {
            Err(ClusterError::Refused(cause) | ClusterError::Missing(cause)) => {
                self.set(index, ItemState::Failed, format!("It cannot be read: {cause}")).await;
                Ok(None)
            }
            read => Ok(Some(read?)),
        }
    }

    pub async fn start_rolling(&mut self, index: usize, generation: i64) {
        let now = self.context.clock().moment();
        let item = &mut self.change.items[index];
        item.written_at = Some(now.clone());
        if let Some(writes) = item.action.writes_mut() {
            writes.made = writes.list.len();
        }
        if let Some(rollout) = item.action.rollout_mut() {
            *rollout = RolloutProgress::new(generation, now);
        }
        self.set(index, ItemState::Rolling, "").await;
    }
}
