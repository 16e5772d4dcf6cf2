//! Carries out approved changes. It keeps nothing in memory: each pass starts from the stored change and the live
//! objects, so a restart is only a longer pause between two passes.

mod drift;
mod following;
mod kind;
mod objects;
mod waves;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
pub(crate) use drift::DriftCheck;
use futures::FutureExt;
pub use kind::{ChangeKind, IsDue, KindOf, KindRules};
use plimsoll_cluster::Event;
use plimsoll_common::supervisor::{Controller, Supervisor};
use plimsoll_common::{SYSTEM_NAME, ignore_conflict};
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{AuditEntry, Caller, ChangeState, ChangeSummary, Delivery, ItemState};
use plimsoll_store::{Batch, Stored, audit};

use crate::concealing::conceal_item;
use crate::item::Item;
use crate::{Change, ChangeContext, ChangeService, summaries};

pub const IN_FORCE: &str = "It is in force.";
const PAUSE: Duration = Duration::from_secs(1);
/// One change, between its loading and its saving.
pub struct Pass<'a> {
    pub context: &'a ChangeContext,
    pub change: Change,
    /// What is to commit with the change's next saving.
    pub batch: Batch,
    kind: &'a dyn ChangeKind,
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
        let under_way = crate::in_states(&[ChangeState::Approved, ChangeState::Applying]).due_by(self.clock().now());
        let due = summaries(&self.context.instance.store, &under_way).await?;
        self.pass_over(due.iter().map(|summary| summary.id).collect(), &due).await
    }

    /// One change that fails holds up no other. `under_way` are those that a first write may have to wait for.
    async fn pass_over(&self, ids: BTreeSet<u64>, under_way: &[ChangeSummary]) -> Result<()> {
        let mut outcome = Ok(());
        for id in ids {
            // Where someone else saved first, the next pass makes this one's findings again.
            let passed = ignore_conflict(self.pass(id, under_way).await);
            outcome = outcome.and(passed.with_context(|| format!("change {id}")));
        }
        outcome
    }

    async fn pass(&self, id: u64, under_way: &[ChangeSummary]) -> Result<()> {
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
            kind,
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
            pass.begin_wave(&*self.kinds, &results, under_way).await?;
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
        let (action, ending) = match state {
            _ if state == was => return,
            ItemState::Rolling if was == ItemState::Writing => ("written", "d"),
            ItemState::Rolling if was == ItemState::AwaitingGit => ("arrived", "Arrived"),
            ItemState::Verified => ("verified", "Verified"),
            ItemState::Stuck => ("stuck", "Stuck"),
            ItemState::Failed => ("failed", "Failed"),
            ItemState::Stale => ("stale", "Stale"),
            ItemState::Drifted => ("drifted", "Drifted"),
            _ => return,
        };
        let mut item = item.clone();
        conceal_item(&mut item);
        let verb = if self.kind.rules().resizes_workloads { "Resize" } else { "Change" };
        self.announce(&item, action, &format!("{verb}{ending}")).await;
        if matches!(state, ItemState::Stuck | ItemState::Failed | ItemState::Stale)
            || (state, was) == (ItemState::Drifted, ItemState::Rolling)
        {
            self.change.halt(format!("{}: {}", item.workload, item.note));
        }
    }

    async fn announce(&mut self, item: &Item, action: &str, reason: &str) {
        let summary = &self.change.summary;
        let clock = self.context.clock();
        let (id, subject) = if self.kind.rules().resizes_workloads {
            (&item.target.id, "workload")
        } else {
            (&item.workload, "object")
        };
        let mut entry =
            audit::entry(clock, &Caller::admin(SYSTEM_NAME), &format!("{subject}.{action}"), id.to_string());
        let approver = summary.approver.as_deref().unwrap_or_default();
        let detail = if item.state == ItemState::Rolling {
            [entry.before, entry.after] = self.kind.describe(item);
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

    /// As it was when this pass first asked.
    pub fn inventory(&mut self) -> Arc<Inventory> {
        self.inventory.get_or_insert_with(|| self.context.instance.inventory()).clone()
    }

    pub fn indexes(&self, state: ItemState) -> Vec<usize> {
        (0..self.change.items.len()).filter(|&index| self.change.items[index].state == state).collect()
    }
}
