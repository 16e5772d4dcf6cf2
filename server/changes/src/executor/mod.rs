//! Carries out approved changes. It keeps nothing in memory: each pass starts from the stored change and the live
//! objects, so a restart is only a longer pause between two passes.

mod following;
mod kind;
mod objects;
mod waves;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
pub use kind::{ChangeKind, IsDue, KindOf};
use plimsoll_cluster::{Event, build_inventory};
use plimsoll_common::clock::{self, DAY_SECONDS};
use plimsoll_common::supervisor::{Controller, Supervisor};
use plimsoll_common::{SYSTEM_NAME, ignore_conflict};
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{Action, AuditEntry, Caller, ChangeState, ChangeSummary, Delivery, Item, ItemState};
use plimsoll_store::{ANY_TIME, Batch, Stored, audit};

use crate::concealing::conceal_item;
use crate::{Change, ChangeContext, ChangeService, fields, summaries};

pub const IN_FORCE: &str = "It is in force.";
const PAUSE: Duration = Duration::from_secs(1);
/// How long a finished change is watched for drift.
const WATCHED_SECONDS: i64 = 90 * DAY_SECONDS;
/// Longer than from a pass's look at the cache to its commit.
const SETTLING_SECONDS: i64 = 120;

/// How far the last look for drift got. Only what has changed since is looked at again.
#[derive(Clone, Copy, Default)]
pub(crate) struct DriftCheck {
    cache_revision: u64,
    at: i64,
}

/// One change, between its loading and its saving.
pub struct Pass<'a> {
    pub context: &'a ChangeContext,
    pub change: Change,
    /// What is to commit with the change's next saving.
    pub batch: Batch,
    saved: Change,
    revision: i64,
    inventory: Option<Arc<Inventory>>,
}

impl ChangeService {
    pub fn keep_executing(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let under_way = Controller::new("changes", "a change waits", PAUSE);
        supervisor.repeat(under_way, self.clone(), |changes| changes.execute().boxed());
        let finished = Controller::new("drift", "a change is not watched", PAUSE).resting(20, Duration::ZERO);
        supervisor.repeat(finished, self.clone(), |changes| changes.watch_finished().boxed());
        let retention = Controller::new("change-retention", "finished changes stay for now", Duration::from_secs(600));
        supervisor.repeat(retention, self.clone(), |changes| changes.tidy().boxed());
    }

    /// Returns once no pass is running, and holds the next one up for as long as its answer is kept.
    pub async fn between_passes(&self) -> impl Sized {
        self.executing.lock().await
    }

    /// Moves each change that is under way as far as it can go now.
    pub async fn execute(&self) -> Result<()> {
        let _turn = self.executing.lock().await;
        let states = [ChangeState::Approved, ChangeState::Applying];
        self.pass_over(&summaries(&self.context.instance.store, &states, ANY_TIME).await?).await
    }

    /// Looks for values that have arrived from Git, rollouts that have recovered, and drift.
    pub async fn watch_finished(&self) -> Result<()> {
        use ChangeState::*;
        let store = &self.context.instance.store;
        let mut last_check = self.last_drift_check.lock().await;
        let can_verify = self.context.instance.results().is_ok() && self.context.instance.is_inventory_current();
        let revisions = self.context.instance.cache.read().revisions().clone();
        let now = self.clock().now();
        let watched_from = now - WATCHED_SECONDS;

        let unsettled = summaries(store, &[AwaitingGit, Applied, Stopped], watched_from..i64::MAX).await?;
        // One that has only just settled may have been under way when its namespace changed.
        let newly_settled_from = watched_from.max(last_check.at - SETTLING_SECONDS);
        let is_cache_unchanged = revisions.latest() == last_check.cache_revision;
        let from = if is_cache_unchanged { newly_settled_from } else { watched_from };
        let mut settled = summaries(store, &[Verified, Drifted], from..i64::MAX).await?;
        settled.retain(|summary| {
            let has_changed = |namespace: &String| revisions.of(namespace) > last_check.cache_revision;
            clock::seconds(&summary.updated_at) >= newly_settled_from || summary.namespaces.iter().any(has_changed)
        });

        self.pass_over(&[unsettled, settled].concat()).await?;
        if can_verify && self.context.instance.is_inventory_current() {
            *last_check = DriftCheck { cache_revision: revisions.latest(), at: now };
        }
        Ok(())
    }

    /// One change that fails holds up no other.
    async fn pass_over(&self, due: &[ChangeSummary]) -> Result<()> {
        let mut outcome = Ok(());
        for summary in due {
            // Where someone else saved first, the next pass makes this one's findings again.
            let passed = ignore_conflict(self.pass(summary.id, due).await);
            outcome = outcome.and(passed.with_context(|| format!("change {}", summary.id)));
        }
        outcome
    }

    async fn pass(&self, id: u64, due: &[ChangeSummary]) -> Result<()> {
        let Some(Stored { value: change, revision }) =
            self.context.instance.store.stored::<Change>(&id.to_string()).await?
        else {
            return Ok(());
        };
        // Whoever may write carries it on, now or after a restart.
        if self.context.cluster.is_read_only() && change.items.iter().any(|item| item.delivery == Delivery::Apply) {
            return Ok(());
        }
        let results = self.context.instance.results().ok();
        // Winding a stopped change down needs no recommendations, but it does need the right cluster.
        let is_stopping = change.summary.halted.is_some() && self.context.instance.is_identity_confirmed();
        if !change.is_approved() || (results.is_none() && !is_stopping) {
            return Ok(());
        }
        let kind = self.kind(&change);
        let mut pass = Pass {
            context: &self.context,
            saved: change.clone(),
            change,
            revision,
            batch: Batch::default(),
            inventory: None,
        };
        if self.context.instance.is_inventory_current() {
            kind.verify(&mut pass).await?;
        }
        let is_due =
            pass.change.any(&[ItemState::Pending]) && !pass.change.any(&[ItemState::Writing, ItemState::Rolling]);
        if let Some(results) = results.filter(|_| is_due) {
            pass.begin_wave(kind, &results, due).await?;
        }
        // The intent is durable before anything is written.
        pass.save().await?;
        let written = kind.step(&mut pass).await;
        pass.save().await?;
        written
    }
}

impl Pass<'_> {
    /// Fails if someone else has saved the change meanwhile. After any failure, no later saving in this pass succeeds.
    pub async fn save(&mut self) -> Result<()> {
        self.change.sum_up();
        if self.change == self.saved {
            return Ok(());
        }
        let clock = self.context.clock();
        let summary = self.change.summary.clone();
        if summary.state != self.saved.summary.state {
            let is_halted = matches!(summary.state, ChangeState::Stopped | ChangeState::Stale);
            let reason = summary.halted.filter(|_| is_halted).unwrap_or_default();
            self.change.log(&mut self.batch, clock, &Caller::admin(SYSTEM_NAME), summary.state.key(), &reason);
        }
        self.change.save(&mut self.batch, clock, self.revision);
        self.context.instance.store.commit(&self.batch).await?;
        self.batch = Batch::default();
        self.saved = self.change.clone();
        self.revision += 1;
        Ok(())
    }

    /// Moves an item on. Outcomes go into the audit log and onto the object as an Event; a bad one halts the change.
    pub async fn set(&mut self, index: usize, state: ItemState, note: impl Into<String>) {
        let item = &mut self.change.items[index];
        let was = std::mem::replace(&mut item.state, state);
        item.note = note.into();
        let (action, reason) = match state {
            _ if state == was => return,
            ItemState::Rolling if was == ItemState::Writing => ("written", "Resized"),
            ItemState::Rolling if was == ItemState::AwaitingGit => ("arrived", "ResizeArrived"),
            ItemState::Verified => ("verified", "ResizeVerified"),
            ItemState::Stuck => ("stuck", "ResizeStuck"),
            ItemState::Failed => ("failed", "ResizeFailed"),
            ItemState::Stale => ("stale", "ResizeStale"),
            ItemState::Drifted => ("drifted", "ResizeDrifted"),
            _ => return,
        };
        let mut item = item.clone();
        conceal_item(&mut item);
        let reason = match item.operation {
            Some(_) => reason.replace("Resized", "Changed").replace("Resize", "Change"),
            None => reason.into(),
        };
        self.announce(&item, action, &reason).await;
        if matches!(state, ItemState::Stuck | ItemState::Failed | ItemState::Stale)
            || (state, was) == (ItemState::Drifted, ItemState::Rolling)
        {
            self.change.halt(format!("{}: {}", item.workload, item.note));
        }
    }

    async fn announce(&mut self, item: &Item, action: &str, reason: &str) {
        let summary = &self.change.summary;
        let clock = self.context.clock();
        let (id, subject) =
            if item.operation.is_some() { (&item.workload, "object") } else { (&item.target.id, "workload") };
        let mut entry =
            audit::entry(clock, &Caller::admin(SYSTEM_NAME), &format!("{subject}.{action}"), id.to_string());
        let approver = summary.approver.as_deref().unwrap_or_default();
        let detail = if item.state == ItemState::Rolling {
            (entry.before, entry.after) = match &item.operation {
                Some(operation) => super::objects::sides(item, operation)
                    .map(|side| {
                        side.unwrap_or_default()[if item.action == Action::Repartition { "status" } else { "spec" }]
                            .to_string()
                    })
                    .into(),
                None => (fields::describe(item, |edit| &edit.before), fields::describe(item, |edit| &edit.after)),
            };
            entry.actor = format!("{SYSTEM_NAME}, proposed by {} and approved by {approver}", summary.author);
            format!("{}, was {}", entry.after, entry.before)
        } else {
            entry.after.clone_from(&item.note);
            item.note.clone()
        };
        let message =
            format!("Plimsoll change {}, by {} and approved by {approver}: {detail}", summary.id, summary.author);
        let is_warning = !matches!(item.state, ItemState::Rolling | ItemState::Verified);
        let occasion = format!("{} {}", summary.id, summary.created_at.0);
        Event { about: &item.target, reason, message, is_warning, at: &entry.at, occasion }
            .leave(&*self.context.cluster)
            .await;
        self.batch.audit(AuditEntry { namespace: id.namespace.clone(), change: Some(summary.id), ..entry });
    }

    /// Of the change's namespaces alone, as they were when this pass first asked.
    pub fn inventory(&mut self) -> Arc<Inventory> {
        let build = || {
            let namespaces = self.change.summary.namespaces.iter().map(String::as_str).collect();
            let sections = self.context.instance.cache.read().within(&namespaces);
            Arc::new(tokio::task::block_in_place(|| build_inventory(&sections)))
        };
        self.inventory.get_or_insert_with(build).clone()
    }

    pub fn indexes(&self, state: ItemState) -> Vec<usize> {
        (0..self.change.items.len()).filter(|&index| self.change.items[index].state == state).collect()
    }
}
