//! The snoozes as they are stored, and what they do to a workload's row.

use plimsoll_common::clock;
use plimsoll_model::{Moment, Snooze, Snoozed, Totals, WorkloadId, WorkloadRow};
use plimsoll_store::Document;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(remote = "Snooze")]
struct SnoozeRecord {
    workload: WorkloadId,
    reason: String,
    author: String,
    since: Moment,
    until: Moment,
}

#[derive(Serialize, Deserialize)]
pub struct StoredSnooze(#[serde(with = "SnoozeRecord")] pub Snooze);

/// One document, so that its revision tells each replica when to work out its results again.
#[derive(Default, Serialize, Deserialize)]
pub struct Snoozes(pub Vec<StoredSnooze>);

impl Document for Snoozes {
    const COLLECTION: &str = "snoozes";

    fn name(&self) -> String {
        String::new()
    }
}

impl Snoozes {
    /// Those that have not ended.
    pub fn current(self, now: i64) -> Vec<Snooze> {
        self.0.into_iter().map(|stored| stored.0).filter(|snooze| clock::seconds(&snooze.until) > now).collect()
    }
}

/// Takes the advice out of the totals.
pub(crate) fn apply(snooze: &Snooze, row: WorkloadRow) -> WorkloadRow {
    WorkloadRow {
        snoozed: Some(Box::new(Snoozed { snooze: snooze.clone(), amount: row.totals.freed() })),
        totals: Totals { recommended: row.totals.requested, ..row.totals },
        held_back: None,
        ..row
    }
}
