use std::collections::BTreeMap;

use plimsoll_model::{Amount, Resources};

use super::{Labels, Measure, PodShape, Qos, Workload};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Cpu,
    Memory,
}

impl Resource {
    pub const BOTH: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn of(self, amount: Amount) -> f64 {
        match self {
            Self::Cpu => amount.cores,
            Self::Memory => amount.bytes,
        }
    }

    pub fn request(self, resources: &Resources) -> Option<f64> {
        match self {
            Self::Cpu => resources.cpu_request_cores,
            Self::Memory => resources.memory_request(),
        }
    }

    pub fn limit(self, resources: &Resources) -> Option<f64> {
        match self {
            Self::Cpu => resources.cpu_limit_cores,
            Self::Memory => resources.memory_limit(),
        }
    }

    /// `resources` with this resource's request and limit replaced.
    pub fn set(self, resources: Resources, request: Option<f64>, limit: Option<f64>) -> Resources {
        let whole = |bytes: Option<f64>| bytes.map(|bytes| bytes.ceil() as u64);
        match self {
            Self::Cpu => Resources { cpu_request_cores: request, cpu_limit_cores: limit, ..resources },
            Self::Memory => {
                Resources { memory_request_bytes: whole(request), memory_limit_bytes: whole(limit), ..resources }
            }
        }
    }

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

/// A LimitRange's rules for containers, or for pods.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LimitRange {
    pub namespace: String,
    pub name: String,
    pub cpu: Bounds,
    pub memory: Bounds,
}

impl LimitRange {
    pub fn bounds(&self, resource: Resource) -> Bounds {
        if resource == Resource::Cpu { self.cpu } else { self.memory }
    }

    /// The rule that refuses these values, if one does.
    pub fn breach(&self, resources: &Resources) -> Option<String> {
        Resource::BOTH.into_iter().find_map(|resource| {
            let bounds = self.bounds(resource);
            let label = resource.label();
            let request = resource.request(resources).unwrap_or(0.0);
            let limit = resource.limit(resources).unwrap_or(f64::INFINITY);
            let below = bounds.min.filter(|&min| request.min(limit) < min - 1e-9);
            let above = bounds.max.filter(|&max| request.max(limit) > max + 1e-9);
            let apart = bounds.max_ratio.filter(|&ratio| limit > request * ratio + 1e-9);
            below
                .map(|min| format!("the {label} request must be at least {}", resource.describe(min)))
                .or(above.map(|max| format!("it needs a {label} limit of at most {}", resource.describe(max))))
                .or(apart.map(|ratio| format!("the {label} limit may be at most {ratio} times the request")))
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub default_request: Option<f64>,
    pub default_limit: Option<f64>,
    pub max_ratio: Option<f64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Quota {
    pub namespace: String,
    pub name: String,
    pub hard: BTreeMap<String, f64>,
    pub used: BTreeMap<String, f64>,
    pub scopes: Vec<Requirement>,
}

impl Quota {
    /// How many such pods an entry has room for, in place of the workload's own. `None` where it does not bound them.
    pub fn room_for(&self, workload: &Workload, pod: &PodShape, entry: &str, measure: Measure) -> Option<u32> {
        let each = Some(measure.of(pod)).filter(|&each| each > 0.0)?;
        let own = workload.active_pods().filter(|pod| self.counts(&pod.shape));
        let held: f64 = own.map(|pod| measure.of(&pod.shape)).sum();
        let others = (self.used.get(entry).unwrap_or(&0.0) - held).max(0.0);
        Some(((self.hard.get(entry)? - others) / each + 1e-6) as u32)
    }
    /// A scope that is not known here is taken to count the pod.
    pub fn counts(&self, pod: &PodShape) -> bool {
        self.scopes.iter().all(|scope| match scope.key.as_str() {
            "Terminating" => pod.has_deadline,
            "NotTerminating" => !pod.has_deadline,
            "BestEffort" => pod.qos() == Qos::BestEffort,
            "NotBestEffort" => pod.qos() != Qos::BestEffort,
            "PriorityClass" => scope.accepts(pod.priority_class.as_deref()),
            "CrossNamespacePodAffinity" => pod.placement.crosses_namespaces(),
            _ => true,
        })
    }
}

#[derive(Debug, Clone, Default)]
pub struct DisruptionBudget {
    pub namespace: String,
    pub name: String,
    pub selector: Selector,
    pub disruptions_allowed: Option<u32>,
}

/// A label selector, as the API spells it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Deserialize)]
pub struct Requirement {
    #[serde(alias = "scopeName")]
    pub key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

impl Requirement {
    pub fn exists(key: &str) -> Self {
        Self { key: key.into(), operator: Operator::Exists, values: Vec::new() }
    }

    pub fn one_of<'a>(key: &str, values: impl IntoIterator<Item = &'a str>) -> Self {
        Self { key: key.into(), operator: Operator::In, values: values.into_iter().map(str::to_owned).collect() }
    }

    pub fn is_met(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(String::as_str))
    }

    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = self.values.iter().any(|listed| Some(listed.as_str()) == value);
        let numbers = || value?.parse::<i64>().ok().zip(self.values.first()?.parse::<i64>().ok());
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
            Operator::Gte => numbers().is_some_and(|(value, bound)| value >= bound),
            Operator::Lte => numbers().is_some_and(|(value, bound)| value <= bound),
        }
    }
}

impl From<Labels> for Selector {
    fn from(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}

impl Selector {
    pub fn terms(&self) -> usize {
        self.match_labels.len() + self.match_expressions.len()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.is_met(labels))
    }
}
