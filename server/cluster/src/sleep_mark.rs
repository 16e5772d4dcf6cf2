//! The annotation on what a schedule has put to sleep. It holds all that waking needs, so that any Plimsoll, or a
//! person, can do that without the database.

use plimsoll_model::Moment;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Json;

pub const ASLEEP: &str = "plimsoll.io/asleep";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SleepMark {
    /// The schedule's id, which another install's schedule of the same name does not have.
    pub schedule: String,
    /// One for a CronJob.
    pub replicas: u32,
    pub until: Moment,
}

/// Whether it is at zero, or suspended.
pub fn is_off(object: &Value) -> bool {
    if object.kind() == "CronJob" { object["spec"]["suspend"] == true } else { object["spec"]["replicas"] == 0 }
}

impl SleepMark {
    pub fn of(object: &Value) -> Option<Self> {
        // A Deployment's controller copies its annotations to its ReplicaSet, and never takes them off again.
        let is_copy = object.kind() == "ReplicaSet" && object.controller().is_some();
        serde_json::from_str(object.annotation(ASLEEP).filter(|_| !is_copy)?).ok()
    }

    /// The count that waking restores. One that someone has scaled since is no longer asleep.
    pub(crate) fn sleeping_replicas(object: &Value) -> Option<usize> {
        Self::of(object).filter(|_| is_off(object)).map(|mark| mark.replicas as usize)
    }
}
