//! A recommendation while rules are still moving it. Each value carries the rule that set it last.

use plimsoll_model::{MIB, Reasons, Resources};

use crate::inventory::Resource;

/// Rounds up to a value a person would type, and to at least the smallest one worth setting.
pub fn round_up(resource: Resource, value: f64) -> f64 {
    // (up to, step), in millicores or MiB.
    const CPU: [(f64, f64); 5] = [(100., 5.), (1e3, 10.), (4e3, 50.), (16e3, 100.), (f64::MAX, 500.)];
    const MEMORY: [(f64, f64); 4] = [(1024., 16.), (4096., 32.), (16384., 128.), (f64::MAX, 512.)];
    let onto = |steps: &[(f64, f64)], value: f64| {
        let step = steps.iter().find(|&&(up_to, _)| value <= up_to).map_or(1.0, |&(_, step)| step);
        (value / step - 1e-9).ceil() * step
    };
    match resource {
        Resource::Cpu => onto(&CPU, (value * 1000.0).max(10.0)) / 1000.0,
        Resource::Memory => onto(&MEMORY, (value / MIB).max(32.0)) * MIB,
    }
}

/// Whole millicores and MiB, rounded up.
pub fn whole(resource: Resource, value: f64) -> f64 {
    match resource {
        Resource::Cpu => (value * 1000.0 - 1e-6).ceil() / 1000.0,
        Resource::Memory => (value / MIB - 1e-9).ceil() * MIB,
    }
}

#[derive(Debug, Clone)]
pub struct Setting {
    pub value: Option<f64>,
    pub reason: String,
}

impl Setting {
    pub fn new(value: Option<f64>, reason: impl Into<String>) -> Self {
        Self { value, reason: reason.into() }
    }

    /// Raises a value that is set and lies below `floor`.
    pub fn at_least(&mut self, floor: Option<f64>, reason: impl Into<String>) {
        if self.value.zip(floor).is_some_and(|(value, floor)| value < floor) {
            *self = Self::new(floor, reason);
        }
    }

    /// Lowers a value that is set and lies above `ceiling`.
    pub fn at_most(&mut self, ceiling: Option<f64>, reason: impl Into<String>) {
        if self.value.zip(ceiling).is_some_and(|(value, ceiling)| value > ceiling) {
            *self = Self::new(ceiling, reason);
        }
    }
}

/// The request and limit of one resource.
#[derive(Debug, Clone)]
pub struct Pair {
    pub request: Setting,
    pub limit: Setting,
}

impl Pair {
    pub fn raise_limit_to_request(&mut self) {
        self.limit.at_least(self.request.value, "Raised to the request, which may not exceed it.");
    }

    pub fn unchanged_cpu(current: &Resources, why: &str) -> Self {
        let unchanged = |present| Setting::new(present, format!("Unchanged: {why}."));
        Self { request: unchanged(current.cpu_request_cores), limit: unchanged(current.cpu_limit_cores) }
    }
}

#[derive(Debug, Clone)]
pub struct Draft {
    pub cpu: Pair,
    pub memory: Pair,
}

impl Draft {
    pub fn pair(&mut self, resource: Resource) -> &mut Pair {
        match resource {
            Resource::Cpu => &mut self.cpu,
            Resource::Memory => &mut self.memory,
        }
    }

    pub fn resources(&self) -> Resources {
        Resources {
            cpu_request_cores: self.cpu.request.value,
            cpu_limit_cores: self.cpu.limit.value,
            memory_request_bytes: self.memory.request.value.map(|bytes| bytes.ceil() as u64),
            memory_limit_bytes: self.memory.limit.value.map(|bytes| bytes.ceil() as u64),
        }
    }

    pub fn into_reasons(self) -> Reasons {
        Reasons {
            cpu_request: self.cpu.request.reason,
            cpu_limit: self.cpu.limit.reason,
            memory_request: self.memory.request.reason,
            memory_limit: self.memory.limit.reason,
        }
    }
}
