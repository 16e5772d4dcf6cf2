//! Proposing and checking a shutdown, or the waking after one.

use anyhow::Result;
use plimsoll_app::AppResult;
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::time::slot_start;
use plimsoll_model::Outcome::{Block, Pass, Warn};
use plimsoll_model::{Basis, Caller, CheckKind, Disruption, IdleSettings, Item, LeftOut, Review, Role, format};

use super::ChangeDesk;
use super::record::Change;
use crate::clock;
use crate::idle::ledger::{Entry, days, evidence, why_too_soon};
use crate::idle::switch::{Switchboard, address_of, turns_off};
use crate::recommendations::Results;
use crate::store::Batch;

const FRESH_SECONDS: i64 = 20 * 60;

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

    /// By the newest usage, since the list may be an hour old and the approval days. One for each item that shuts down.
    pub(super) async fn review_shutdowns(
        &self,
        change: &mut Change,
        inventory: &Inventory,
        results: &Results,
    ) -> Result<Vec<Option<Review>>> {
        if change.items.iter().all(|own| turns_off(own) != Some(true)) {
            return Ok(vec![None; change.items.len()]);
        }
        let (store, sections, now) = (&self.instance.store, self.instance.cache.read().clone(), self.instance.now());
        let (settings, board) = (store.get::<IdleSettings>("").await?.unwrap_or_default(), Switchboard::new(&sections));
        let proposed_at = if self.instance.is_live() { clock::seconds(&change.summary.created_at) } else { now };
        let mut reviews = Vec::new();
        for item in &mut change.items {
            let (Some(true), Some(workload)) = (turns_off(item), inventory.workloads.get(&item.workload)) else {
                reviews.push(
                    turns_off(item)
                        .filter(|&own| own)
                        .map(|_| Review::new(CheckKind::Idle, Block, "Plimsoll no longer sees this workload.")),
                );
                continue;
            };
            let (entry, _) = Entry::current(store, results, &item.workload).await?;
            let (quiet, horizon) = (entry.quiet(&settings, now), results.horizon(&item.workload.namespace));
            let too_soon = quiet.as_ref().and_then(|own| why_too_soon(own, &horizon, proposed_at));
            let (object, pods) = (
                sections.object(&address_of(workload)).unwrap_or_default(),
                workload.active_pods().filter(|_| !workload.runs_to_completion()).collect::<Vec<_>>(),
            );
            let (outcome, message) = match (board.obstacle(workload, &settings), quiet) {
                (Some(why), _) => (Block, why),
                _ if object.is_null() => (Block, "It cannot be read.".into()),
                _ if object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete" => {
                    (Block, "Its claims are deleted when it is scaled down.".into())
                }
                _ if workload.runs_to_completion() => {
                    (Warn, "A CronJob is never known to be idle. Its runs stop until it is woken.".into())
                }
                (_, None) => (Block, "It has been active since this was proposed, or its usage is missing.".into()),
                _ if too_soon.is_some() => (Block, too_soon.unwrap_or_default()),
                (_, Some(quiet)) if now - slot_start(quiet.slots.end) > FRESH_SECONDS => {
                    (Block, "Its usage of the last 20 minutes is missing.".into())
                }
                (_, Some(quiet)) => {
                    let message = format!(
                        "It has been idle for {}. {}",
                        format::count(days(&quiet) as usize, "day"),
                        evidence(&quiet)
                    );
                    (Pass, message)
                }
            };
            reviews.push(Some(Review::new(CheckKind::Idle, outcome, message)));
            item.freed = pods.iter().map(|pod| pod.shape.requests()).sum();
            let summary = format!("{} to stop.", format::count(pods.len(), "pod"));
            item.disruption = Disruption {
                summary,
                count: pods.len(),
                pods: pods.iter().take(12).map(|pod| pod.name.clone()).collect(),
            };
        }
        Ok(reviews)
    }
}
