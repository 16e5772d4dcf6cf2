//! HPAs, and KEDA's ScaledObjects.

use plimsoll_model::{HpaSettings, WHOLE_POD, WorkloadId};

use super::Resource;

/// An HPA, or a ScaledObject of KEDA's that has none for now.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Autoscaler {
    pub name: String,
    pub is_scaled_object: bool,
    /// The ScaledObject that owns this HPA, and rewrites it.
    pub owner: Option<String>,
    pub target: WorkloadId,
    pub min_replicas: u32,
    pub max_replicas: u32,
    /// Only targets that are a share of the request: no other kind moves when a request does.
    pub utilization: Vec<UtilizationTarget>,
    pub has_other_metrics: bool,
    pub behavior: Option<Behavior>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct UtilizationTarget {
    pub resource: Resource,
    /// `None` is the whole pod.
    pub container: Option<String>,
    pub percent: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Behavior {
    pub up: ScalingRules,
    pub down: ScalingRules,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ScalingRules {
    pub window_seconds: i64,
    pub select: SelectPolicy,
    pub policies: Vec<ScalingPolicy>,
    pub tolerance: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SelectPolicy {
    /// The policy that allows the largest change.
    Max,
    Min,
    Disabled,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ScalingPolicy {
    pub is_percent: bool,
    pub value: u32,
    pub period_seconds: i64,
}

/// The API's defaults, and those of kube-controller-manager's flags.
impl Default for Behavior {
    fn default() -> Self {
        let policy = |is_percent, value| ScalingPolicy { is_percent, value, period_seconds: 15 };
        let rules = |window_seconds, policies| ScalingRules {
            window_seconds,
            select: SelectPolicy::Max,
            policies,
            tolerance: 0.1,
        };
        Self { up: rules(0, vec![policy(false, 4), policy(true, 100)]), down: rules(300, vec![policy(true, 100)]) }
    }
}

impl UtilizationTarget {
    pub fn key(&self) -> &str {
        self.container.as_deref().unwrap_or(WHOLE_POD)
    }
}

impl Autoscaler {
    pub fn targets_on(&self, resource: Resource) -> impl Iterator<Item = &UtilizationTarget> {
        self.utilization.iter().filter(move |target| target.resource == resource)
    }

    pub fn settings(&self) -> HpaSettings {
        let targets = self.targets_on(Resource::Cpu).map(|target| (target.key().to_owned(), target.percent));
        HpaSettings { min_replicas: self.min_replicas, max_replicas: self.max_replicas, cpu_targets: targets.collect() }
    }

    /// Whether it runs by `settings`. KEDA gives its HPA a minimum of 1 where its own is 0.
    pub fn has(&self, settings: &HpaSettings) -> bool {
        self.settings() == HpaSettings { min_replicas: settings.min_replicas.max(1), ..settings.clone() }
    }
}

impl std::fmt::Display for Autoscaler {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {}", if self.is_scaled_object { "ScaledObject" } else { "HPA" }, self.name)
    }
}
