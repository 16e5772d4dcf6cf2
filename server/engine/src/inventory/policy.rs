use std::collections::BTreeMap;

use plimsoll_model::WorkloadId;

use super::Labels;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    pub fn describe(self, value: f64) -> String {
        match self {
            Self::Cpu => plimsoll_model::format::cpu(value),
            Self::Memory => plimsoll_model::format::bytes(value),
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Memory => "memory",
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Autoscaler {
    pub name: String,
    pub target: WorkloadId,
    pub min_replicas: u32,
    pub max_replicas: u32,
    /// Only targets that are a share of the request: no other kind moves when a request does.
    pub utilization: Vec<UtilizationTarget>,
}

#[derive(Debug, Clone)]
pub struct UtilizationTarget {
    pub resource: Resource,
    /// `None` is the whole pod.
    pub container: Option<String>,
    pub percent: u32,
}

/// A LimitRange's rules for containers.
#[derive(Debug, Clone, Default)]
pub struct LimitRange {
    pub namespace: String,
    pub name: String,
    pub cpu: Bounds,
    pub memory: Bounds,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub default_request: Option<f64>,
    pub default_limit: Option<f64>,
    pub max_ratio: Option<f64>,
}

#[derive(Debug, Clone, Default)]
pub struct Quota {
    pub namespace: String,
    pub name: String,
    pub hard: BTreeMap<String, f64>,
    pub used: BTreeMap<String, f64>,
}

#[derive(Debug, Clone, Default)]
pub struct DisruptionBudget {
    pub namespace: String,
    pub name: String,
    pub selector: Selector,
    pub disruptions_allowed: Option<u32>,
}

/// A label selector, as the API spells it.
#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, serde::Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Debug, Clone, Copy, serde::Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| {
                let value = labels.get(&requirement.key);
                let listed = value.is_some_and(|value| requirement.values.contains(value));
                match requirement.operator {
                    Operator::In => listed,
                    Operator::NotIn => !listed,
                    Operator::Exists => value.is_some(),
                    Operator::DoesNotExist => value.is_none(),
                }
            })
    }
}
