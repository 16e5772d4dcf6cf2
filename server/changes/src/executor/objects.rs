//! Writing whole objects once, and following them until their controller has taken them up.

use anyhow::Result;
use plimsoll_cluster::{Address, ClusterError, Json, Write, release_fields};
use plimsoll_model::{Action, Delivery, ItemState, Operation, Review};
use serde_json::Value;

use super::IN_FORCE;
use crate::Pass;
use crate::objects::{self, is_done, staleness};

impl Pass<'_> {
    fn operation(&self, index: usize) -> Operation {
        self.change.items[index].operation.clone().expect("a change's items are all of one sort")
    }

    /// Every object is looked at and checked before any is marked as being written.
    pub(crate) async fn begin_objects(&mut self, objects: Vec<Option<Value>>, reviews: Vec<Option<Review>>) {
        for (index, (live, review)) in objects.into_iter().zip(reviews).enumerate() {
            let item = &self.change.items[index];
            let operation = self.operation(index);
            let has_arrived = item.delivery == Delivery::Export && is_done(&operation, live.as_ref());
            if let Some(how) = staleness(item, &operation, live.as_ref()).filter(|_| !has_arrived) {
                self.set(index, ItemState::Stale, how).await;
                return;
            }
            if let Some(review) = review.filter(|review| review.outcome == plimsoll_model::Outcome::Block) {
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
            let (Some(live), operation) = (self.look(index).await?, self.operation(index)) else { continue };
            let written = match staleness(&self.change.items[index], &operation, live.as_ref()) {
                _ if is_done(&operation, live.as_ref()) => Ok(live.unwrap_or_default()),
                Some(how) => Err((ItemState::Stale, how)),
                None if (!self.is_in_window() || self.change.summary.halted.is_some())
                    && !self.change.is_owed(index) =>
                {
                    Err((ItemState::Skipped, String::new()))
                }
                None => {
                    match objects::write(&*self.context.cluster, &operation, &live.unwrap_or_default(), Write::Real)
                        .await
                    {
                        // The next pass looks again, and keeps to the order.
                        Err(error @ (ClusterError::Conflict | ClusterError::Unreachable(_))) => {
                            return Err(error.into());
                        }
                        written => {
                            written.map_err(|refusal| (ItemState::Failed, format!("The write was refused: {refusal}")))
                        }
                    }
                }
            };
            match written {
                Ok(object) => {
                    release_fields(&*self.context.cluster, &object).await?;
                    self.start_rolling(index, object.generation()).await;
                }
                Err((state, note)) => self.set(index, state, note).await,
            }
        }
        Ok(())
    }

    /// Follows objects until they have their values, and returns those that have: whether these took effect is for the
    /// kind to say.
    pub async fn follow_objects(&mut self) -> Result<Vec<(usize, Value)>> {
        use ItemState::*;
        let mut written = Vec::new();
        for index in
            [AwaitingGit, Rolling, Dormant].into_iter().flat_map(|state| self.indexes(state)).collect::<Vec<_>>()
        {
            if self.change.items[index].action == Action::Repartition {
                continue;
            }
            let operation = self.operation(index);
            let address = Address::from(&self.change.items[index].target);
            let mut cached = self.context.instance.cache.read().object(&address);
            let state = self.change.items[index].state;
            // The cache may be behind, and lacks some fields.
            if !is_done(&operation, cached.as_ref()) {
                cached = self.context.cluster.get(&address).await?;
            }
            let has_values = is_done(&operation, cached.as_ref());
            if state == AwaitingGit && !has_values {
                continue;
            }
            if !has_values && self.context.instance.is_live() {
                self.set(index, Superseded, "It has been changed again since.").await;
            } else if state == AwaitingGit {
                self.start_rolling(index, cached.as_ref().map_or(0, Json::generation)).await;
            } else if self.context.instance.is_live() {
                written.push((index, cached.unwrap_or_default()));
            } else {
                self.set(index, Verified, IN_FORCE).await;
            }
        }
        Ok(written)
    }
}
