use plimsoll_model::{MIB, Resources, format};

use crate::inventory::{PodShape, Resource};

/// What one entry of a quota counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Measure<'a> {
    Pods,
    Requests(Resource),
    Limits(Resource),
    /// A device, such as `nvidia.com/gpu`.
    Extended(&'a str),
}

impl<'a> Measure<'a> {
    pub fn named(entry: &'a str) -> Option<Self> {
        Some(match entry {
            "pods" | "count/pods" => Self::Pods,
            "cpu" | "requests.cpu" => Self::Requests(Resource::Cpu),
            "memory" | "requests.memory" => Self::Requests(Resource::Memory),
            "limits.cpu" => Self::Limits(Resource::Cpu),
            "limits.memory" => Self::Limits(Resource::Memory),
            _ => Self::Extended(entry.strip_prefix("requests.").filter(|name| name.contains('/'))?),
        })
    }

    pub fn of(self, pod: &PodShape) -> f64 {
        match self {
            Self::Pods => 1.0,
            Self::Requests(resource) => resource.of(pod.requests()),
            Self::Limits(resource) => resource.of(pod.limits()),
            Self::Extended(name) => pod.extended.get(name).copied().unwrap_or(0.0),
        }
    }

    /// The container for which a quota with this entry would refuse the pod.
    pub fn unset_in(self, pod: &PodShape) -> Option<&str> {
        let is_set = |resources: &Resources| match self {
            Self::Pods | Self::Extended(_) => true,
            Self::Requests(resource) => resource.request(resources).is_some(),
            Self::Limits(resource) => resource.limit(resources).is_some(),
        };
        let unset = pod.containers.iter().find(|container| !is_set(&container.resources));
        unset.filter(|_| pod.pod_level == Resources::default()).map(|container| container.name.as_str())
    }

    pub fn describe(self, value: f64) -> String {
        match self {
            Self::Pods => format::count(value as usize, "pod"),
            Self::Requests(resource) | Self::Limits(resource) => resource.describe(value),
            Self::Extended(_) => format::decimal(value, 0),
        }
    }

    pub fn is_count(self) -> bool {
        matches!(self, Self::Pods | Self::Extended(_))
    }

    /// Up to a round figure, by a few percent at most, with its Kubernetes spelling.
    pub fn rounded(self, value: f64) -> (f64, String) {
        let up = |value: f64, steps: &[f64]| {
            let step = steps.iter().copied().find(|step| value >= step * 30.0).unwrap_or(1.0);
            (value / step - 1e-9).ceil().max(0.0) * step
        };
        match self {
            Self::Requests(Resource::Cpu) | Self::Limits(Resource::Cpu) => {
                let cores = up(value * 1000.0, &[1000.0, 100.0, 10.0]) / 1000.0;
                (cores, format::cpu_quantity(cores))
            }
            Self::Requests(_) | Self::Limits(_) => {
                let bytes = up(value / MIB, &[1024.0, 128.0, 16.0]) * MIB;
                (bytes, format::memory_quantity(bytes as u64))
            }
            _ => (up(value, &[]), format::decimal(up(value, &[]), 0)),
        }
    }
}
