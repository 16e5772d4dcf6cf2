//! What Plimsoll does as VPA's recommender.

use serde::{Deserialize, Serialize};

use crate::{
    Amount, Chart, Experiment, Mode, Moment, Paged, Prices, Settings, Summary, Window, WorkloadDetail, WorkloadId,
    keyed_enum, records,
};

keyed_enum! {
    #[derive(Default)]
    Standing {
        #[default]
        Monitoring = ("monitoring", "Monitoring"),
        Waiting = ("waiting", "Waiting for data"),
        /// The pods do not have the recommendation yet.
        Resizing = ("resizing", "Awaiting pods"),
        Watching = ("watching", "Watching a reduction"),
        Steady = ("steady", "In force"),
        Frozen = ("frozen", "Frozen"),
        Paused = ("paused", "Paused"),
        Held = ("held", "Reverted and held"),
        Blocked = ("blocked", "Blocked"),
    }
}

keyed_enum! {
    Step {
        Published = ("published", "First recommendation"),
        Raised = ("raised", "Raised"),
        Lowered = ("lowered", "Lowered"),
        Reverted = ("reverted", "Reverted"),
        Noted = ("noted", "Note"),
    }
}

records! {
    /// What approval of a change switches on.
    #[serde(tag = "of", rename_all = "kebab-case")]
    #[cfg_attr(feature = "openapi", schema(as = Mandate))]
    pub enum AutomationGrant {
        Experiment { name: String, id: i64, version: u64, mode: Mode, settings: Settings },
        Policy { job: String, mode: Mode },
    }

    #[derive(Default)]
    pub struct Situation {
        pub standing: Standing,
        pub reason: String,
    }

    pub struct TimelineEntry {
        pub at: Moment,
        pub step: Step,
        pub reason: String,
    }

    pub struct ExperimentRow {
        #[serde(flatten)]
        pub experiment: Experiment,
        #[serde(flatten)]
        pub situation: Situation,
    }

    /// A VPA that someone wrote with Plimsoll's name as its recommender.
    pub struct ServedVpa {
        pub name: String,
        pub target: WorkloadId,
        #[serde(flatten)]
        pub situation: Situation,
    }

    /// Whether automation runs.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    #[cfg_attr(feature = "openapi", schema(as = Brake))]
    pub struct AutomationPause {
        pub paused: bool,
        /// Times during which it is paused.
        pub freezes: Vec<Window>,
    }

    pub struct Automation {
        #[serde(flatten)]
        pub pause: AutomationPause,
        /// By the switch or by a freeze.
        pub is_paused_now: bool,
        /// Experiments that are held or blocked.
        pub need_attention: usize,
        pub served_vpas: Vec<ServedVpa>,
    }

    pub struct ExperimentDetail {
        #[serde(flatten)]
        pub row: ExperimentRow,
        pub form_version: String,
        /// Newest first.
        pub timeline: Vec<TimelineEntry>,
        /// The requests that the pods hold less than their template would, now.
        pub freed: Amount,
        /// That difference over time, in money.
        pub realised: f64,
        /// What the pods get once there is no VPA.
        pub reverts_to: Option<String>,
        /// A change that awaits review: of the mode, or of a limit that has to rise.
        pub open_changes: Vec<u64>,
        pub prices: Prices,
        #[cfg_attr(feature = "openapi", schema(value_type = Object))]
        pub evidence: Evidence,
    }
}

pub type ExperimentList = Paged<ExperimentRow>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// Recommendation, requests and usage over time, each with its caption.
    pub charts: Vec<(String, Chart)>,
    pub workload: Option<Box<WorkloadDetail>>,
    pub namespace: Option<Summary>,
    /// When the pushed usage ends.
    pub pushed_until: Option<Moment>,
}

impl Standing {
    pub fn needs_attention(self) -> bool {
        self >= Self::Held
    }
}

impl AutomationPause {
    pub fn is_on(&self, now: &Moment) -> bool {
        self.paused
            || self.freezes.iter().any(|Window { start, end }| start <= now && end.as_ref().is_none_or(|end| now < end))
    }
}
