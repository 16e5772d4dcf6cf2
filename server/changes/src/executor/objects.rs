//! Making an item's writes once and in order, and following them until their controller has taken them up.

use anyhow::Result;
use plimsoll_cluster::{Address, ClusterError, Json, Write, release_fields};
use plimsoll_model::{Delivery, ItemState, Outcome, Review};
use serde_json::Value;

use super::IN_FORCE;
use crate::Pass;
use crate::action::ObjectWrite;
use crate::objects::{self, is_done, staleness};

impl Pass<'_> {
    /// An object for each of the item's targets, or nothing if the API server refuses to show one.
    pub async fn look_at_all(&mut self, index: usize) -> Result<Option<Vec<Option<Value>>>> {
        let addresses: Vec<_> = self.change.items[index].targets().into_iter().map(Address::from).collect();
        let mut objects = Vec::new();
        for address in addresses {
            let Some(object) = self.look_at(index, &address).await? else { return Ok(None) };
            objects.push(object);
        }
        Ok(Some(objects))
    }

    /// Every object is looked at and checked before any is marked as being written.
    pub(crate) async fn begin_objects(&mut self, objects: Vec<Vec<Option<Value>>>, reviews: Vec<Option<Review>>) {
        for (index, (objects, review)) in objects.into_iter().zip(reviews).enumerate() {
            let item = &self.change.items[index];
            let how_stale = |(write, live): (&ObjectWrite, Option<Value>)| {
                let has_arrived = item.delivery == Delivery::Export && is_done(&write.operation, live.as_ref());
                staleness(&write.target, &write.operation, live.as_ref()).filter(|_| !has_arrived)
            };
            if let Some(how) = item.writes().iter().zip(objects).find_map(how_stale) {
                self.set(index, ItemState::Stale, how).await;
                return;
            }
            if let Some(review) = review.filter(|review| review.outcome == Outcome::Block) {
                self.set(index, ItemState::Failed, format!("A check now blocks it. {}", review.message)).await;
                return;
            }
        }
        for item in &mut self.change.items {
            item.state = if item.delivery == Delivery::Apply { ItemState::Writing } else { ItemState::AwaitingGit };
        }
    }

    pub async fn write_objects(&mut self) -> Result<()> {
        for index in self.indexes(ItemState::Writing) {
            self.write_item(index).await?;
        }
        Ok(())
    }

    async fn write_item(&mut self, index: usize) -> Result<()> {
        let item = &self.change.items[index];
        let Some(writes) = item.action.writes().cloned() else { return Ok(()) };
        let chief_target = item.chief_target();
        let mut generation = 0;
        for (place, write) in writes.list.iter().enumerate().skip(writes.made) {
            let Some(object) = self.make(index, place, write).await? else { return Ok(()) };
            release_fields(&*self.context.cluster, &object).await?;
            if place == chief_target {
                generation = object.generation();
            }
            // From here on there is something to undo, whatever becomes of the later writes.
            let item = &mut self.change.items[index];
            item.written_at = Some(self.context.clock().moment());
            if let Some(writes) = item.action.writes_mut() {
                writes.made = place + 1;
            }
        }
        self.start_rolling(index, generation).await;
        Ok(())
    }

    /// The object after the write, or nothing if the item ends here.
    async fn make(&mut self, index: usize, place: usize, write: &ObjectWrite) -> Result<Option<Value>> {
        let ObjectWrite { target, operation } = write;
        let Some(live) = self.look_at(index, &Address::from(target)).await? else { return Ok(None) };
        if is_done(operation, live.as_ref()) {
            return Ok(Some(live.unwrap_or_default()));
        }
        if let Some(how) = staleness(target, operation, live.as_ref()) {
            self.set(index, ItemState::Stale, how).await;
            return Ok(None);
        }
        self.halt_if_window_closed();
        // Nobody has approved the state between an item's writes, so one that has begun is finished.
        let must_go_on = place > 0 || self.change.items[index].is_owed;
        if !self.may_write() && !must_go_on {
            self.set(index, ItemState::Skipped, "").await;
            return Ok(None);
        }
        match objects::write(&*self.context.cluster, operation, &live.unwrap_or_default(), Write::Real).await {
            Ok(object) => Ok(Some(object)),
            // The next pass looks again, and keeps to the order.
            Err(error @ (ClusterError::Conflict | ClusterError::Unreachable(_))) => Err(error.into()),
            Err(refusal) => {
                self.set(index, ItemState::Failed, format!("The write was refused: {refusal}")).await;
                Ok(None)
            }
        }
    }

    /// The item's chief object, if all of its objects are as its writes leave them. It is null if it was deleted.
    async fn as_written(&self, index: usize) -> Result<Option<Value>> {
        let item = &self.change.items[index];
        let mut objects = Vec::new();
        for ObjectWrite { target, operation } in item.writes() {
            let address = Address::from(target);
            let mut object = self.context.instance.cache.read().object(&address);
            // The cache may be behind, and lacks some fields.
            if !is_done(operation, object.as_ref()) {
                object = self.context.cluster.get(&address).await?;
            }
            if !is_done(operation, object.as_ref()) {
                return Ok(None);
            }
            objects.push(object.unwrap_or_default());
        }
        Ok(objects.into_iter().nth(item.chief_target()))
    }

    /// Follows objects until they have their values, and returns those that have: whether these took effect is for the
    /// kind to say.
    pub async fn follow_objects(&mut self) -> Result<Vec<(usize, Value)>> {
        use ItemState::*;
        let mut followed = [AwaitingGit, Rolling, Dormant].map(|state| self.indexes(state)).concat();
        followed.retain(|&index| !self.change.items[index].writes().is_empty());
        let mut written = Vec::new();
        for index in followed {
            match (self.change.items[index].state, self.as_written(index).await?) {
                (AwaitingGit, None) => {}
                (AwaitingGit, Some(object)) => self.start_rolling(index, object.generation()).await,
                _ if !self.context.instance.is_live() => self.set(index, Verified, IN_FORCE).await,
                (_, None) => self.set(index, Superseded, "It has been changed again since.").await,
                (_, Some(object)) => written.push((index, object)),
            }
        }
        Ok(written)
    }
}
