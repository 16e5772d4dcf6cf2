//! Watching finished changes: for values that arrive from Git, rollouts that recover, and drift.

use std::collections::BTreeSet;

use anyhow::Result;
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_model::ChangeState::{self, Applied, AwaitingGit, Drifted, Stopped, Verified};

use crate::ChangeService;
use crate::record::{Change, in_states, summaries};

const WATCHED: [ChangeState; 5] = [AwaitingGit, Applied, Stopped, Verified, Drifted];
const WATCHED_SECONDS: i64 = 90 * DAY_SECONDS;
/// Longer than from a pass's look at the cache to its commit.
const SETTLING_SECONDS: i64 = 120;

/// How far the last look got. Only what has changed since is looked at again.
#[derive(Clone, Copy, Default)]
pub(crate) struct DriftCheck {
    cache_revision: u64,
    at: i64,
}

impl ChangeService {
    pub async fn watch_finished(&self) -> Result<()> {
        let instance = &self.context.instance;
        let mut last_check = self.last_drift_check.lock().await;
        // These came from a backup or an older release, and have never been looked at.
        if instance.store.reindex::<Change>().await? {
            *last_check = DriftCheck::default();
        }
        let can_verify = instance.results().is_ok() && instance.is_inventory_current();
        let check = DriftCheck { cache_revision: instance.cache.read().revisions().latest(), at: self.clock().now() };
        let due = self.due_since(*last_check, check.at).await?;
        self.pass_over(due, &[]).await?;
        if can_verify && instance.is_inventory_current() {
            *last_check = check;
        }
        Ok(())
    }

    async fn due_since(&self, last_check: DriftCheck, now: i64) -> Result<BTreeSet<u64>> {
        let instance = &self.context.instance;
        let watched_from = now - WATCHED_SECONDS;
        let watched = in_states(&WATCHED).since(watched_from);
        let changed_namespaces = instance.cache.read().revisions().namespaces_since(last_check.cache_revision);
        let updated_from = match changed_namespaces {
            // One that has only just finished may have been under way when its workload changed.
            Some(_) => watched_from.max(last_check.at - SETTLING_SECONDS),
            None => watched_from,
        };
        let updated = summaries(&instance.store, &watched.clone().since(updated_from)).await?;
        let polled = summaries(&instance.store, &watched.clone().due_by(now)).await?;
        let mut due: BTreeSet<_> = updated.iter().chain(&polled).map(|summary| summary.id).collect();

        // An item whose object has no namespace is under `*`.
        let namespaces = changed_namespaces.iter().flatten().map(|name| if name.is_empty() { "*" } else { name });
        let namespaces: Vec<_> = namespaces.collect();
        let items = instance.store.items_in::<Change>(&namespaces, &watched).await?;
        if !items.is_empty() {
            let inventory = instance.shared_inventory();
            let changed = items.iter().filter(|(_, id)| inventory.has_changed_since(id, last_check.cache_revision));
            due.extend(changed.filter_map(|(change, _)| change.parse::<u64>().ok()));
        }
        Ok(due)
    }
}
