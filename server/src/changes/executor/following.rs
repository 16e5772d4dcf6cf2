//! Following written items to the pods, and on from there.

use anyhow::Result;
use plimsoll_engine::review::verification::{Progress, progress};
use plimsoll_model::{ItemState, format};

use super::Pass;
use crate::changes::fields;
use crate::changes::record::Claim;
use crate::clock;
use crate::cluster::{Address, Json, Kind, SectionState};
use crate::recommendations::Results;

impl Pass<'_> {
    /// While the pods' watch is down, the inventory shows the past.
    pub(super) fn is_inventory_current(&self) -> bool {
        self.desk.instance.cache.read().state(&Kind::POD) == Some(&SectionState::Synced)
    }

    pub(super) async fn follow(&mut self, results: &Results) -> Result<()> {
        use ItemState::*;
        if !self.is_inventory_current() {
            return Ok(());
        }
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
                (None, _) if state != Verified => self.follow_pods(index, results).await,
                (None, _) => {}
                (Some(_), _) => self.follow_departure(index).await?,
            }
        }
        Ok(())
    }

    /// The cached object lacks the values: they have yet to arrive, were replaced by a later change, or drifted.
    async fn follow_departure(&mut self, index: usize) -> Result<()> {
        let item = &self.change.items[index];
        let claim = self.desk.instance.store.get::<Claim>(&item.target.id.key()).await?;
        let later = claim.map(|claim| claim.change).filter(|&change| change != self.change.summary.id);
        if later.is_none() && matches!(item.state, ItemState::AwaitingGit | ItemState::Drifted) {
            return Ok(());
        }
        let object = self.desk.cluster.get(&Address::from(&item.target)).await?;
        match (fields::shortfall(object.as_ref(), item), later) {
            (None, _) => {}
            (Some(_), Some(later)) => {
                self.set(index, ItemState::Superseded, format!("Change {later} replaced it.")).await
            }
            (Some(how), None) if object.is_none() && item.state == ItemState::Verified => {
                self.set(index, ItemState::Superseded, how).await;
            }
            (Some(how), None) => {
                self.set(index, ItemState::Drifted, format!("{how} Plimsoll does not write it again.")).await
            }
        }
        Ok(())
    }

    async fn follow_pods(&mut self, index: usize, results: &Results) {
        let (desk, item) = (self.desk, &mut self.change.items[index]);
        let is_current = |template: &plimsoll_engine::inventory::Template| {
            // A generation starts again when an object is created again.
            let cached = desk.instance.cache.read().object(&Address::from(&item.target));
            let is_same = cached.is_some_and(|object| object["metadata"]["uid"].text() == item.target.uid);
            template.generation >= item.trail.generation || !is_same
        };
        let workload = results.inventory.workloads.get(&item.workload);
        let progress = match workload.filter(|workload| workload.template.as_ref().is_some_and(is_current)) {
            Some(workload) => {
                let containers: Vec<_> = item.edits().map(|edit| edit.container.as_str()).collect();
                progress(workload, &containers, item.trail.written_at.as_ref().map_or(0, clock::seconds))
            }
            None => Progress::Rolling { ready: 0, wanted: item.disruption.count, obstacle: None },
        };
        let (clock, trail) = (desk.clock(), &mut item.trail);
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
                trail.all_ready_at = None;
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
