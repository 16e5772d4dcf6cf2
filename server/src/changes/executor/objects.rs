//! Writing whole objects once, and following them until their controller has taken them up.

use anyhow::Result;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_model::{Delivery, ItemState, Operation, format};
use serde_json::Value;

use super::Pass;
use crate::changes::objects::{self, is_done, same, staleness};
use crate::changes::operations::guard;
use crate::cluster::{Address, ClusterError, Json, Kind, Write, build_inventory, release_fields};
use crate::fleet::condition;
use crate::idle::switch::turns_off;
use crate::recommendations::Results;

impl Pass<'_> {
    fn operation(&self, index: usize) -> Operation {
        self.change.items[index].operation.clone().expect("a change's items are all of one sort")
    }

    /// Every object is looked at and checked before any is marked as being written.
    pub(super) async fn begin_objects(&mut self, results: &Results) -> Result<()> {
        let inventory = self.desk.instance.inventory();
        let reviews = self.desk.review_shutdowns(&mut self.change.clone(), &inventory, results).await?;
        for (index, idleness) in reviews.into_iter().enumerate() {
            let (Some(live), operation) = (self.look(index).await?, self.operation(index)) else { return Ok(()) };
            let (item, is_undo) = (&self.change.items[index], self.change.summary.undoes.is_some());
            let review = guard(item, &operation, live.as_ref().unwrap_or(&Value::Null), &inventory, results, is_undo);
            let review = review.or(idleness);
            let has_arrived = item.delivery == Delivery::Export && is_done(&operation, live.as_ref());
            if let Some(how) = staleness(item, &operation, live.as_ref()).filter(|_| !has_arrived) {
                self.set(index, ItemState::Stale, how).await;
                return Ok(());
            }
            if let Some(review) = review.filter(|review| review.outcome == plimsoll_model::Outcome::Block) {
                self.set(index, ItemState::Failed, format!("A check now blocks it. {}", review.message)).await;
                return Ok(());
            }
        }
        for item in &mut self.change.items {
            item.state = if item.delivery == Delivery::Apply { ItemState::Writing } else { ItemState::AwaitingGit };
        }
        Ok(())
    }

    pub(super) async fn write_objects(&mut self) -> Result<()> {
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
                None => match objects::write(&*self.desk.cluster, &operation, &live.unwrap_or_default(), Write::Real)
                    .await
                {
                    // The next pass looks again, and keeps to the order.
                    Err(error @ (ClusterError::Conflict | ClusterError::Unreachable(_))) => return Err(error.into()),
                    written => {
                        written.map_err(|refusal| (ItemState::Failed, format!("The write was refused: {refusal}")))
                    }
                },
            };
            match written {
                Ok(object) => {
                    release_fields(&*self.desk.cluster, &object).await?;
                    self.start_rolling(index, object.generation()).await;
                }
                Err((state, note)) => self.set(index, state, note).await,
            }
        }
        Ok(())
    }

    /// Of the change's namespaces alone.
    fn own_inventory(&self) -> Inventory {
        let sections = self
            .desk
            .instance
            .cache
            .read()
            .within(&self.change.summary.namespaces.iter().map(String::as_str).collect());
        tokio::task::block_in_place(|| build_inventory(&sections))
    }

    pub(super) async fn follow_objects(&mut self) -> Result<()> {
        use ItemState::*;
        let mut inventory = None;
        for index in
            [AwaitingGit, Rolling, Dormant].into_iter().flat_map(|state| self.indexes(state)).collect::<Vec<_>>()
        {
            if self.change.items[index].is_cut() {
                continue;
            }
            let (operation, address) = (self.operation(index), Address::from(&self.change.items[index].target));
            let (mut cached, state) =
                (self.desk.instance.cache.read().object(&address), self.change.items[index].state);
            // The cache may be behind, and lacks some fields.
            if !is_done(&operation, cached.as_ref()) {
                cached = self.desk.cluster.get(&address).await?;
            }
            let has_values = is_done(&operation, cached.as_ref());
            if state == AwaitingGit && !has_values {
                continue;
            }
            if !has_values && self.desk.instance.is_live() {
                self.set(index, Superseded, "It has been changed again since.").await;
            } else if state == AwaitingGit {
                self.start_rolling(index, cached.as_ref().map_or(0, Json::generation)).await;
            } else if let Some(is_off) = turns_off(&self.change.items[index]).filter(|_| self.desk.instance.is_live()) {
                let inventory = inventory.get_or_insert_with(|| self.own_inventory());
                let (state, note) = switched(inventory.workloads.get(&self.change.items[index].workload), is_off);
                self.set(index, state, note).await;
            } else if self.change.items[index].is_swap() && self.desk.instance.is_live() {
                let inventory = inventory.get_or_insert_with(|| self.own_inventory());
                self.follow_pods(index, inventory).await;
            } else {
                let (state, note) = cached
                    .filter(|_| self.desk.instance.is_live())
                    .map_or((Verified, "It is in force.".into()), |own| uptake(&own));
                self.set(index, state, note).await;
            }
        }
        Ok(())
    }
}

fn switched(workload: Option<&Workload>, is_off: bool) -> (ItemState, String) {
    let Some(own) = workload.filter(|own| !own.runs_to_completion()) else {
        return (ItemState::Verified, "It is in force.".into());
    };
    match (is_off, own.active_pods().count(), own.ready_pods()) {
        (true, 0, _) => (ItemState::Verified, "Its pods are gone.".into()),
        (true, left, _) => (ItemState::Dormant, format!("{} still to stop.", format::count(left, "pod"))),
        (_, _, ready) if ready >= own.replicas().max(1) => {
            (ItemState::Verified, format!("Seen on {}.", format::count(ready, "ready pod")))
        }
        (_, _, ready) => (ItemState::Dormant, format!("{ready} of its pods are ready.")),
    }
}

fn uptake(object: &Value) -> (ItemState, String) {
    let kind = Kind::of(object);
    let validation =
        condition(object, "ValidationSucceeded").filter(|own| own["observedGeneration"] == object.generation());
    let (state, note) = match validation.map(|own| (own["status"].text(), own["message"].text())) {
        _ if kind == Kind::QUOTA && !same(&object["spec"]["hard"], &object["status"]["hard"]) => {
            (ItemState::Dormant, "The quota controller has not counted it yet.")
        }
        _ if kind != Kind::NODE_POOL => (ItemState::Verified, "It is in force."),
        Some(("True", _)) => (ItemState::Verified, "Karpenter has validated it."),
        Some(("False", why)) => return (ItemState::Stuck, format!("Karpenter refuses it: {why}")),
        _ => (ItemState::Dormant, "Karpenter has not validated it yet."),
    };
    (state, note.into())
}
