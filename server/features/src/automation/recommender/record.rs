//! What is stored of each VPA that Plimsoll recommends for.

use plimsoll_engine::steering::{SteeringState, Targets};
use plimsoll_model::{Amount, Situation, TimelineEntry, WorkloadId};
use plimsoll_store::{Columns, Document, Table};
use serde::{Deserialize, Serialize};

const KEPT: usize = 300;

/// The part that every pass reads.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VpaState {
    /// An experiment's id, or a user's VPA's uid.
    pub key: String,
    /// The name of a user's VPA.
    pub served: Option<String>,
    pub target: WorkloadId,
    /// The experiment's version, or the generation of a user's VPA, that this follows.
    pub version: u64,
    #[serde(rename = "course")]
    pub steering: SteeringState,
    pub situation: Situation,
    pub is_in_force: bool,
    /// Whether another install serves this VPA.
    pub is_foreign: bool,
    pub observed: Observation,
    /// The change that was proposed for limits that have to rise, and those limits.
    pub limit_change: Option<(u64, String)>,
}

impl Document for VpaState {
    const COLLECTION: &str = "steering";
    const TABLE: Option<Table> = Some(Table::Experiments);

    fn columns(&self) -> Option<Columns> {
        let namespaces = std::slice::from_ref(&self.target.namespace);
        Some(Columns::new(self.situation.standing.key(), namespaces, self.steering.moved_at.unwrap_or_default()))
    }

    fn name(&self) -> String {
        self.key.clone()
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub recommended: Targets,
    /// The largest requests among the pods.
    pub running: Targets,
    /// Against the template, over all pods.
    pub freed: Amount,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Logbook {
    pub key: String,
    pub entries: Vec<TimelineEntry>,
    /// Each holds from its time, in Unix seconds, until the next.
    pub observations: Vec<(i64, Observation)>,
    /// Core-seconds and byte-seconds freed before the first observation that is still kept.
    freed_earlier: Amount,
    /// The cool-down and the hold as they stood when automation was last turned off.
    pub at_rest: Option<SteeringState>,
}

impl Document for Logbook {
    const COLLECTION: &str = "logbooks";

    fn name(&self) -> String {
        self.key.clone()
    }
}

impl Logbook {
    pub fn add(&mut self, entry: Option<TimelineEntry>, observation: Option<(i64, Observation)>) {
        self.entries.extend(entry);
        self.entries.drain(..self.entries.len().saturating_sub(KEPT));
        self.observations.extend(observation);
        if self.observations.len() > KEPT {
            let (since, oldest) = self.observations.remove(0);
            self.freed_earlier = self.freed_earlier + oldest.freed * (self.observations[0].0 - since) as f64;
        }
    }

    /// Core-seconds and byte-seconds.
    pub fn freed_until(&self, now: i64) -> Amount {
        let ends = self.observations.iter().skip(1).map(|(at, _)| *at).chain([now]);
        self.freed_earlier
            + self
                .observations
                .iter()
                .zip(ends)
                .map(|((at, observation), end)| observation.freed * (end - at).max(0) as f64)
                .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_saving_outlives_the_observations_it_came_from() {
        let mut logbook = Logbook::default();
        for hour in 0..1000 {
            let freed = Amount { cores: (hour % 2) as f64, bytes: 0.0 };
            logbook.add(None, Some((hour * 3600, Observation { freed, ..Observation::default() })));
        }
        assert_eq!((logbook.observations.len(), logbook.freed_until(1000 * 3600).cores), (KEPT, 500.0 * 3600.0));
    }
}
