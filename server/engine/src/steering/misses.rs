//! Whether pods are being replaced by pods that miss the target too, which the updater would repeat for ever.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Brief, Targets};
use crate::inventory::Pod;

/// One may be a race with the publication, and two a rollout on top of it.
const ROUNDS: u32 = 3;
const MOST_SUSPECTS: usize = 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Misses {
    aimed_at: Targets,
    /// Pods that were created after this are replacements. It is the cluster's time, so no two clocks are compared.
    newest: i64,
    /// Replacements that miss the target, with the time of their creation.
    suspects: BTreeSet<(String, i64)>,
    rounds: u32,
}

impl Misses {
    /// Whether it is time to stop.
    pub fn count(&mut self, brief: &Brief, targets: &Targets, has_targets: impl Fn(&Pod) -> bool) -> bool {
        let present: Vec<&Pod> = brief.workload.active_pods().filter(|pod| !pod.terminating).collect();
        // Just after an eviction, those that are left may all have the targets.
        let is_settled = present.len() >= brief.workload.replicas() && present.iter().all(|pod| has_targets(pod));
        let is_left_alone =
            brief.workload.runs_to_completion() || brief.workload.replicas() < brief.updater.least_replicas;
        if brief.is_paused || targets.is_empty() || is_left_alone || is_settled {
            *self = Self::default();
            return false;
        }
        if self.aimed_at != *targets {
            let newest = brief.workload.pods.iter().map(|pod| pod.created).max().unwrap_or_default();
            *self = Self { aimed_at: targets.clone(), newest, ..Self::default() };
        }
        let is_gone =
            |(name, created): &(String, i64)| !present.iter().any(|pod| pod.name == *name && pod.created == *created);
        if self.suspects.iter().any(is_gone) {
            self.rounds += 1;
            self.newest = self.suspects.iter().map(|(_, created)| *created).max().unwrap_or(self.newest);
        }
        let missing = present.iter().filter(|pod| pod.created > self.newest && !has_targets(pod));
        self.suspects = missing.take(MOST_SUSPECTS).map(|pod| (pod.name.clone(), pod.created)).collect();
        self.rounds >= ROUNDS
    }
}
