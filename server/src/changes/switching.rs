//! Proposing and checking a shutdown, or the waking after one.

use anyhow::Result;
use plimsoll_app::AppResult;
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::Outcome::{Block, Pass, Warn};
use plimsoll_model::{Basis, Caller, CheckKind, Disruption, IdleSettings, Item, LeftOut, Review, Role, format};

use super::ChangeDesk;
use super::record::Change;
use crate::idle::ledger::{Entry, days, evidence};
use crate::idle::switch::{Switchboard, turns_off};
use crate::recommendations::Results;
use crate::store::Batch;

impl ChangeDesk {
    /// An approver's waking needs no second review, since it restores what was there.
    pub async fn propose_switching(
        &self,
        caller: &Caller,
        title: String,
        items: Vec<Item>,
        left_out: Vec<LeftOut>,
    ) -> AppResult<u64> {
        let mut change = Change { wave_size: items.len(), ..self.blank(caller, Basis::default(), items, left_out) };
        change.summary.title = title;
        self.check(&mut change, |_| true).await?;
        super::proposing::leave_out(&mut change, |own| Some(own.blocker()?.message.clone()))?;
        let mut batch = Batch::default();
        let id = self.stage(caller, &mut change, &mut batch).await?;
        self.instance.store.commit(&batch).await.map_err(crate::internal)?;
        if change
            .items
            .iter()
            .all(|own| turns_off(own) == Some(false) && caller.can(Role::Approver, &own.workload.namespace))
        {
            let mut batch = Batch::default();
            change.summary.approver = Some(caller.name.clone());
            change.log(&mut batch, self.clock(), caller, "approved", "An approver's waking needs no second review.");
            self.commit(&mut change, batch, 1).await?;
        }
        Ok(id)
    }

    /// By the newest usage, since the list may be an hour old and the approval days.
    pub(super) async fn review_shutdown(
        &self,
        item: &mut Item,
        inventory: &Inventory,
        results: &Results,
    ) -> Result<Option<Review>> {
        let (store, Some(true)) = (&self.instance.store, turns_off(item)) else { return Ok(None) };
        let Some(workload) = inventory.workloads.get(&item.workload) else {
            return Ok(Some(Review::new(CheckKind::Idle, Block, "Plimsoll no longer sees this workload.")));
        };
        let (settings, mut entry) =
            (store.get::<IdleSettings>("").await?.unwrap_or_default(), Entry::load(store, &item.workload).await?);
        entry.advance(store, results, workload).await?;
        let obstacle = Switchboard::new(&self.instance.cache.read()).obstacle(workload, &settings);
        let (outcome, message) =
            match (obstacle, entry.quiet(&settings, self.instance.now()).filter(|own| days(own) >= 1.0)) {
                (Some(why), _) => (Block, why),
                _ if workload.runs_to_completion() => {
                    (Warn, "A CronJob is never known to be idle. Its runs stop until it is woken.".into())
                }
                (_, Some(quiet)) => (
                    Pass,
                    format!(
                        "It has been idle for {}. {}",
                        format::count(days(&quiet) as usize, "day"),
                        evidence(&quiet)
                    ),
                ),
                _ => (Block, "It has been active in the last day, or its usage is missing.".into()),
            };
        let claims = self.instance.cache.read().object(&(&item.target).into()).unwrap_or_default();
        let loses_data = claims["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
        let pods: Vec<_> = workload.active_pods().filter(|_| !workload.runs_to_completion()).collect();
        item.freed = pods.iter().map(|pod| pod.shape.requests()).sum();
        let summary = format!("{} to stop. No object or claim is deleted.", format::count(pods.len(), "pod"));
        item.disruption =
            Disruption { summary, count: pods.len(), pods: pods.iter().take(12).map(|pod| pod.name.clone()).collect() };
        Ok(Some(match pods.iter().find_map(|pod| pod.local_volume.as_ref()) {
            _ if loses_data => Review::new(CheckKind::Idle, Block, "Its claims are deleted when it is scaled down."),
            Some(volume) if outcome == Pass => {
                Review::new(CheckKind::Idle, Warn, format!("{message} What is in volume {volume} goes with the pods."))
            }
            _ => Review::new(CheckKind::Idle, outcome, message),
        }))
    }
}
