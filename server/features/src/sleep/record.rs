//! An approved schedule, as it is stored.

use std::collections::BTreeMap;

use plimsoll_cluster::sleep_mark::SleepMark;
use plimsoll_model::{AppResult, SleepSchedule, Target, WorkloadId};
use plimsoll_store::Document;
use serde::{Deserialize, Serialize};

use super::hours::Hours;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Approved {
    pub id: String,
    pub change: u64,
    pub schedule: SleepSchedule,
    /// Until when someone keeps it awake, in Unix seconds.
    pub awake_until: i64,
    pub has_ended: bool,
    pub night: Option<Night>,
    /// By a workload's key, the end of the night in which someone scaled it. A night may be broken off and go on.
    pub spared: BTreeMap<String, i64>,
    /// Why a workload is not asleep, and why one is not awake, by its key.
    pub not_asleep: BTreeMap<String, String>,
    pub not_awake: BTreeMap<String, String>,
}

/// A workload is put to sleep once a night. Whoever scales or deploys it after that has the last word.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Night {
    pub ends_at: i64,
    pub waiting: Vec<WorkloadId>,
    /// By a workload's key, the object that was marked. `kubectl rollout undo` replaces a Deployment's annotations.
    pub marked: BTreeMap<String, (Target, SleepMark)>,
}

impl Document for Approved {
    const COLLECTION: &str = "sleep-schedules";

    fn name(&self) -> String {
        self.schedule.name.clone()
    }
}

impl Approved {
    /// Whether it should be asleep, and until when that stays so.
    pub fn phase(&self, now: i64) -> AppResult<(bool, i64)> {
        let hours = Hours::of(&self.schedule)?;
        let free_from = now.max(self.awake_until);
        let awake = hours.next_awake(free_from);
        Ok(match awake.contains(&free_from) {
            _ if self.has_ended => (false, now),
            true => (false, awake.end),
            false if free_from > now => (false, free_from),
            false => (true, awake.start),
        })
    }
}
