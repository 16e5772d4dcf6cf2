//! What a controller does to its pods when their template changes.

/// A number of pods, or a share of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Portion {
    Pods(usize),
    Percent(usize),
}

impl Portion {
    pub fn rounded_up(self, total: usize) -> usize {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => (total * percent).div_ceil(100),
        }
    }

    pub fn rounded_down(self, total: usize) -> usize {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => total * percent / 100,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Strategy {
    Rolling {
        surge: Portion,
        unavailable: Portion,
    },
    /// Every old pod stops before a new one starts.
    Recreate,
    /// Running pods stay as they are: `OnDelete`, a paused Deployment, a bare ReplicaSet, a CronJob.
    NewPodsOnly,
    /// A custom controller decides.
    #[default]
    Unknown,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Rollout {
    pub strategy: Strategy,
    pub replicas: Option<usize>,
    /// The count that it had, while a schedule keeps it at zero.
    pub asleep_from: Option<usize>,
    /// How many of a StatefulSet's pods keep the old template.
    pub partition: usize,
    /// How many pods one run of a Job has at a time.
    pub parallelism: Option<usize>,
    /// Whether a CronJob starts a run while the last is still going.
    pub overlaps: bool,
}

impl Rollout {
    /// How many pods may be added, and how many may be missing, while `replicas` are replaced.
    pub fn pace(&self, replicas: usize) -> (usize, usize) {
        match self.strategy {
            Strategy::Rolling { surge, unavailable } => match surge.rounded_up(replicas).min(replicas) {
                0 => (0, unavailable.rounded_down(replicas).max(1).min(replicas)),
                surge => (surge, unavailable.rounded_down(replicas).min(replicas)),
            },
            Strategy::Recreate => (0, replicas),
            Strategy::NewPodsOnly => (0, 0),
            // Argo Rollouts' blue-green runs a whole second set; no controller needs more.
            Strategy::Unknown => (replicas, 1.min(replicas)),
        }
    }
}
