//! Advice for a workload that an HPA scales on CPU.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Chart, Target, format, keyed_enum, records};

/// In place of a container's name, for a metric of the whole pod.
pub const WHOLE_POD: &str = "*";

keyed_enum! {
    /// What the replay of today's settings shows.
    HpaSituation {
        Scaling = ("scaling", "Follows its load"),
        AtMinimum = ("at-minimum", "Sits at its minimum"),
        AtMaximum = ("at-maximum", "Held at its maximum"),
        Flapping = ("flapping", "Flaps"),
    }
}

keyed_enum! {
    /// Why there is no advice.
    HpaHold {
        TooLittleData = ("too-little-data", "Too little data"),
        Disagrees = ("disagrees", "The replay disagrees"),
        OtherMetric = ("other-metric", "Another metric drives it"),
        Distorted = ("distorted", "Usage hides the demand"),
        NoRoom = ("no-room", "A quota has no room"),
        Unsupported = ("unsupported", "Not replayed"),
        Pending = ("pending", "Not replayed yet"),
    }
}

records! {
    #[derive(Default)]
    pub struct HpaSettings {
        pub min_replicas: u32,
        pub max_replicas: u32,
        /// Percent of the CPU request, by container, or under `*` for the whole pod.
        pub cpu_targets: BTreeMap<String, u32>,
    }

    /// What a replay came to. Shares are of the minutes that were replayed.
    #[derive(Copy, Default)]
    pub struct HpaOutcome {
        /// Reserved, on average.
        pub cores: f64,
        pub pods: f64,
        pub most_pods: u32,
        /// Demand was above the ready pods' requests.
        pub over_share: f64,
        pub at_minimum_share: f64,
        /// It wished for more than the maximum.
        pub at_maximum_share: f64,
        pub starts_per_day: f64,
    }

    /// Values that hold only together.
    pub struct HpaPlan {
        #[serde(flatten)]
        pub settings: HpaSettings,
        /// Cores, for each container that the HPA measures.
        pub cpu_requests: BTreeMap<String, f64>,
        pub replay: HpaOutcome,
    }

    pub struct HpaAdvice {
        /// Such as `HPA web`.
        pub autoscaler: String,
        pub current: HpaSettings,
        /// The replay of `current`.
        pub today: Option<HpaOutcome>,
        pub situation: Option<HpaSituation>,
        /// Null where it is held, or nothing is worth changing.
        pub recommended: Option<HpaPlan>,
        pub hold: Option<HpaHold>,
        pub reason: String,
    }

    /// The part of a resize that goes to the HPA, or to KEDA's ScaledObject.
    pub struct HpaEdit {
        pub target: Target,
        pub before: HpaSettings,
        pub after: HpaSettings,
        /// What `after` was replayed with, and came to. An undo has none.
        pub plan: Option<HpaPlan>,
        /// Pods afterwards, for each one before.
        pub pod_share: f64,
        pub evidence: String,
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HpaDetail {
    pub advice: HpaAdvice,
    /// Today's, of the containers that the HPA measures.
    pub cpu_requests: BTreeMap<String, f64>,
    pub replicas: Option<Chart>,
    pub curve: Option<Chart>,
}

impl HpaSettings {
    /// Each setting's name and value.
    pub fn lines(&self) -> Vec<(String, u32)> {
        let targets = self.cpu_targets.iter().map(|(container, &percent)| match container.as_str() {
            WHOLE_POD => ("CPU target (%)".to_owned(), percent),
            name => (format!("CPU target of {name} (%)"), percent),
        });
        targets.chain([("minReplicas".into(), self.min_replicas), ("maxReplicas".into(), self.max_replicas)]).collect()
    }

    pub fn describe(&self) -> String {
        let targets: Vec<_> = self.cpu_targets.values().map(|percent| format!("{percent}%")).collect();
        format!("{} to {} replicas at {}", self.min_replicas, self.max_replicas, targets.join(" and "))
    }
}

impl HpaOutcome {
    pub fn minutes_over_a_day(&self) -> String {
        format::decimal(self.over_share * 1440.0, 1)
    }
}

impl HpaAdvice {
    /// Pods under the advice, for each one today.
    pub fn pod_share(&self) -> f64 {
        self.recommended.as_ref().zip(self.today).map_or(1.0, |(plan, today)| plan.replay.pods / today.pods)
    }
}

impl HpaEdit {
    /// `HPA web`, or `ScaledObject web`.
    pub fn autoscaler(&self) -> String {
        let id = &self.target.id;
        format!("{} {}", id.kind.replace("HorizontalPodAutoscaler", "HPA"), id.name)
    }
    /// The roomier end of each setting. The HPA has these while pods of both sizes run.
    pub fn widened(&self) -> HpaSettings {
        let Self { before, after, .. } = self;
        let lower = |(name, &percent): (&String, &u32)| {
            (name.clone(), after.cpu_targets.get(name).map_or(percent, |&new| new.min(percent)))
        };
        HpaSettings {
            min_replicas: before.min_replicas.max(after.min_replicas),
            max_replicas: before.max_replicas.max(after.max_replicas),
            cpu_targets: before.cpu_targets.iter().map(lower).collect(),
        }
    }
}
