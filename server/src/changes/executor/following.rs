//! Following written items to the pods, and on from there.

use std::collections::BTreeSet;

use anyhow::Result;
use plimsoll_engine::inventory::{Inventory, Template};
use plimsoll_engine::review::verification::{Progress, progress};
use plimsoll_model::{Item, ItemState, Operation, format};
use serde_json::Value;

use super::Pass;
use crate::changes::fields;
use crate::changes::record::Claim;
use crate::clock;
use crate::cluster::{Address, Json, build_inventory};

impl Pass<'_> {
    pub(super) async fn follow(&mut self) -> Result<()> {
        use ItemState::*;
        if !self.desk.instance.is_inventory_current() {
            return Ok(());
        }
        if self.change.items.iter().any(|item| item.mandate.is_some()) {
            return self.follow_mandates().await;
        }
        match self.change.operation() {
            Some(Operation::Drain) => return Ok(()),
            Some(_) => return self.follow_objects().await,
            None => {}
        }
        let unsettled = self.change.items.iter().filter(|item| matches!(item.state, Rolling | Dormant | Stuck));
        let namespaces: BTreeSet<_> = unsettled.map(|item| item.workload.namespace.as_str()).collect();
        let sections = self.desk.instance.cache.read().within(&namespaces);
        let inventory = tokio::task::block_in_place(|| build_inventory(&sections));
        for index in 0..self.change.items.len() {
            let item = &self.change.items[index];
            let state = item.state;
            if !matches!(state, AwaitingGit | Rolling | Dormant | Stuck | Verified | Drifted) {
                continue;
            }
            let cached = self.desk.instance.cache.read().object(&Address::from(&item.target));
            match (fields::shortfall(cached.as_ref(), item), cached) {
                (None, Some(object)) if matches!(state, AwaitingGit | Drifted) => {
                    // The cache may still show the values from before the change that this one undoes.
                    let live = self.desk.cluster.get(&Address::from(&item.target)).await?;
                    if fields::shortfall(live.as_ref(), item).is_none() {
                        self.start_rolling(index, live.as_ref().unwrap_or(&object).generation()).await;
                    }
                }
                (None, _) if state != Verified => self.follow_pods(index, &inventory).await,
                (None, _) => {}
                (Some(_), cached) => self.follow_departure(index, cached).await?,
            }
        }
        Ok(())
    }

    /// The cached object lacks the values: they have yet to arrive, were replaced by a later change, or drifted.
    async fn follow_departure(&mut self, index: usize, cached: Option<Value>) -> Result<()> {
        let item = &self.change.items[index];
        let is_as_known = match item.state {
            ItemState::AwaitingGit => fields::divergence(cached.as_ref(), item).is_none(),
            ItemState::Drifted => self.successor(item, cached.as_ref()).await?.is_none(),
            _ => false,
        };
        if is_as_known {
            return Ok(());
        }
        let object = self.desk.cluster.get(&Address::from(&item.target)).await?;
        let Some(how) = fields::shortfall(object.as_ref(), item) else { return Ok(()) };
        let (state, note) = match (self.successor(item, object.as_ref()).await?, item.state) {
            (Some(later), _) => (ItemState::Superseded, format!("Change {later} replaced it.")),
            (None, ItemState::AwaitingGit) => match fields::divergence(object.as_ref(), item) {
                Some(how) => (ItemState::Stale, format!("{how} Do not commit the export.")),
                None => return Ok(()),
            },
            (None, ItemState::Verified) if object.is_none() => (ItemState::Superseded, how),
            (None, _) => (ItemState::Drifted, format!("{how} Plimsoll does not write it again.")),
        };
        self.set(index, state, note).await;
        Ok(())
    }

    /// The other change that accounts for every setting that has left this one's value, if there is one.
    async fn successor(&self, item: &Item, object: Option<&Value>) -> Result<Option<u64>> {
        let mut successor = None;
        for edit in item.edits() {
            let Some(live) = object.and_then(|object| fields::live(object, &item.target, edit)) else {
                return Ok(None);
            };
            for field in edit.touched().filter(|field| !fields::same(live.get(field), edit.after.get(field))) {
                match self.desk.instance.store.get::<Claim>(&Claim::key(item, edit, field)).await? {
                    Some(claim) if fields::same(claim.value.as_ref(), live.get(&field)) => {
                        successor = Some(claim.change)
                    }
                    _ => return Ok(None),
                }
            }
        }
        Ok(successor)
    }

    pub(super) async fn follow_pods(&mut self, index: usize, inventory: &Inventory) {
        let (desk, item) = (self.desk, &mut self.change.items[index]);
        let is_current = |template: &Template| {
            // A generation starts again when an object is created again.
            let cached = desk.instance.cache.read().object(&Address::from(&item.target));
            let is_same = cached.is_some_and(|object| object["metadata"]["uid"].text() == item.target.uid);
            template.generation >= item.trail.generation || !is_same
        };
        let workload = inventory.workloads.get(&item.workload);
        let progress = match workload.filter(|workload| workload.template.as_ref().is_some_and(is_current)) {
            Some(workload) => {
                let touched: Vec<_> =
                    item.edits().flat_map(|edit| edit.touched().map(|field| (&*edit.container, field))).collect();
                progress(workload, &touched, item.trail.written_at.as_ref().map_or(0, clock::seconds))
            }
            None => Progress::Rolling { ready: 0, wanted: item.disruption.count, obstacle: None },
        };
        let (clock, trail) = (desk.clock(), &mut item.trail);
        trail.all_ready_at.take_if(|_| !matches!(progress, Progress::Done { .. }));
        let (state, note) = match progress {
            Progress::Dormant => (ItemState::Dormant, "Pods get the values when they are next created.".to_owned()),
            Progress::Harmed(how) => (ItemState::Stuck, how),
            Progress::Done { pods } => {
                let settled_for = clock.since(trail.all_ready_at.get_or_insert(clock.moment()));
                let settle = if desk.instance.is_live() { desk.options.settle_seconds.into() } else { 0 };
                let note = format!("Seen on {}.", format::count(pods, "ready pod"));
                match settled_for >= settle {
                    true => (ItemState::Verified, note),
                    false => (item.state, format!("{note} Waiting {settle} seconds for them to stay ready.")),
                }
            }
            Progress::Rolling { ready, wanted, obstacle } => {
                if ready > trail.ready_pods || item.state == ItemState::Dormant {
                    (trail.ready_pods, trail.progressed_at) = (ready, Some(clock.moment()));
                }
                let idle = trail.progressed_at.as_ref().map_or(0, |moment| clock.since(moment));
                let is_late = idle > desk.options.rollout_deadline_seconds.into() || item.state == ItemState::Stuck;
                let note =
                    format!("{ready} of {wanted} pods are ready with the values. {}", obstacle.unwrap_or_default());
                (if is_late { ItemState::Stuck } else { ItemState::Rolling }, note.trim().to_owned())
            }
        };
        self.set(index, state, note).await;
    }
}
