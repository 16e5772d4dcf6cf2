//! Carries out approved changes. It keeps nothing in memory: each pass starts from the stored change and the live
//! objects, so a restart is only a longer pause between two passes.

mod cutting;
mod drain;
mod fencing;
mod following;
mod gpu_checks;
mod gpu_copy;
mod mandates;
mod objects;
mod writing;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
pub use cutting::unguarding;
use plimsoll_model::{AuditEntry, Caller, ChangeState, ChangeSummary, Delivery, Item, ItemState, Operation};

use super::concealing::conceal_item;
use super::record::Change;
use super::{ChangeDesk, fields};
use crate::clock::DAY_SECONDS;
use crate::cluster::Event;
use crate::store::{Batch, Stored};
use crate::telemetry::reconciled;
use crate::{SYSTEM_NAME, audit};

const PAUSE: Duration = Duration::from_secs(1);
/// How long a finished change is watched for drift.
const WATCHED_SECONDS: i64 = 90 * DAY_SECONDS;

#[derive(Debug, Clone, Copy, clap::Args)]
#[command(next_help_heading = "Changes")]
pub struct ExecutorOptions {
    /// Make no write to the cluster at all: no change, dry run or Event
    #[arg(long, env = "PLIMSOLL_READ_ONLY")]
    pub read_only: bool,
    /// How long a workload's new pods must all stay ready before it counts as verified
    #[arg(long, env = "PLIMSOLL_SETTLE_SECONDS", value_name = "SECONDS", default_value_t = 60)]
    pub settle_seconds: u32,
    /// How long a rollout may go without one more ready pod before it counts as stuck
    #[arg(long, env = "PLIMSOLL_ROLLOUT_DEADLINE_SECONDS", value_name = "SECONDS", default_value_t = 900)]
    pub rollout_deadline_seconds: u32,
    /// How long an edited ConfigMap is given to reach a mig-manager that had mounted it before
    #[arg(long, env = "PLIMSOLL_MIG_CONFIG_DELAY_SECONDS", value_name = "SECONDS", default_value_t = 120)]
    pub mig_config_delay_seconds: u32,
}

/// One change, between its loading and its saving.
struct Pass<'a> {
    desk: &'a ChangeDesk,
    change: Change,
    saved: Change,
    revision: i64,
    batch: Batch,
}

impl ChangeDesk {
    pub async fn keep_executing(self: Arc<Self>) {
        let under_way = async {
            loop {
                self.execute().await;
                tokio::time::sleep(PAUSE).await;
            }
        };
        let finished = async {
            loop {
                let started = Instant::now();
                self.watch_finished().await;
                tokio::time::sleep(PAUSE + started.elapsed() * 20).await;
            }
        };
        tokio::join!(under_way, finished);
    }

    /// Moves each change that is under way as far as it can go now.
    pub async fn execute(&self) {
        let _turn = self.executing.lock().await;
        self.pass_over(|summary| matches!(summary.state, ChangeState::Approved | ChangeState::Applying)).await;
    }

    /// Looks for values that have arrived from Git, rollouts that have recovered, and drift.
    pub async fn watch_finished(&self) {
        use ChangeState::*;
        self.pass_over(|summary| {
            matches!(summary.state, AwaitingGit | Applied | Verified | Stopped | Drifted)
                && self.clock().since(&summary.updated_at) < WATCHED_SECONDS
        })
        .await;
    }

    async fn pass_over(&self, is_due: impl Fn(&ChangeSummary) -> bool) {
        let mut due = self.instance.store.all::<ChangeSummary>().await.unwrap_or_else(|error| {
            tracing::warn!("changes cannot be read: {error:#}");
            Vec::new()
        });
        due.retain(is_due);
        due.sort_by_key(|summary| summary.id);
        for summary in &due {
            reconciled("changes", &format!("change {} waits", summary.id), self.pass(summary.id, &due).await);
        }
    }

    async fn pass(&self, id: u64, due: &[ChangeSummary]) -> Result<()> {
        let Some(Stored { value: change, revision }) = self.instance.store.stored::<Change>(&id.to_string()).await?
        else {
            return Ok(());
        };
        // Whoever may write carries it on, now or after a restart.
        if self.cluster.is_read_only() && change.items.iter().any(|item| item.delivery == Delivery::Apply) {
            return Ok(());
        }
        let results = self.instance.results().ok();
        // Winding a stopped change down needs no recommendations, but it does need the right cluster.
        let is_stopping = change.summary.halted.is_some() && self.instance.is_identity_confirmed();
        if !change.is_approved() || (results.is_none() && !is_stopping) {
            return Ok(());
        }
        let mut pass = Pass { desk: self, saved: change.clone(), change, revision, batch: Batch::default() };
        pass.follow().await?;
        let is_due =
            pass.change.any(&[ItemState::Pending]) && !pass.change.any(&[ItemState::Writing, ItemState::Rolling]);
        if let Some(results) = results.filter(|_| is_due) {
            pass.begin_wave(&results, due).await?;
        }
        // The intent is durable before anything is written.
        if pass.save().await? {
            let written = match pass.change.operation() {
                _ if pass.change.is_of_gpus() => pass.take_gpu_step().await,
                Some(Operation::Drain) if pass.change.is_draining() => pass.drain().await,
                Some(_) => pass.write_objects().await,
                None => pass.write_wave().await,
            };
            pass.save().await?;
            written?;
        }
        Ok(())
    }
}

impl Pass<'_> {
    /// False if someone else has saved the change meanwhile. This pass's findings are then made again by the next.
    async fn save(&mut self) -> Result<bool> {
        self.change.sum_up();
        if self.change == self.saved {
            return Ok(true);
        }
        let (clock, summary) = (self.desk.clock(), self.change.summary.clone());
        if summary.state != self.saved.summary.state {
            let is_halted = matches!(summary.state, ChangeState::Stopped | ChangeState::Stale);
            let reason = summary.halted.filter(|_| is_halted).unwrap_or_default();
            self.change.log(&mut self.batch, clock, &Caller::admin(SYSTEM_NAME), summary.state.key(), &reason);
        }
        self.change.save(&mut self.batch, clock, self.revision);
        let is_saved = self.desk.instance.store.commit(&std::mem::take(&mut self.batch)).await?;
        (self.saved, self.revision) = (self.change.clone(), self.revision + i64::from(is_saved));
        Ok(is_saved)
    }

    /// Moves an item on. Outcomes go into the audit log and onto the object as an Event; a bad one halts the change.
    async fn set(&mut self, index: usize, state: ItemState, note: impl Into<String>) {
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
        let (summary, clock) = (&self.change.summary, self.desk.clock());
        let (id, subject) =
            if item.operation.is_some() { (&item.workload, "object") } else { (&item.target.id, "workload") };
        let mut entry =
            audit::entry(clock, &Caller::admin(SYSTEM_NAME), &format!("{subject}.{action}"), id.to_string());
        let approver = summary.approver.as_deref().unwrap_or_default();
        let detail = if item.state == ItemState::Rolling {
            (entry.before, entry.after) = match &item.operation {
                Some(operation) => super::objects::sides(item, operation)
                    .map(|side| side.unwrap_or_default()[if item.is_cut() { "status" } else { "spec" }].to_string())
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
            .leave(&*self.desk.cluster)
            .await;
        self.batch.audit(AuditEntry { namespace: id.namespace.clone(), change: Some(summary.id), ..entry });
    }

    fn indexes(&self, state: ItemState) -> Vec<usize> {
        (0..self.change.items.len()).filter(|&index| self.change.items[index].state == state).collect()
    }
}
