//! Usage that a client sends, kept with its own times, units and exact values.

mod chunk;
mod slots;

use std::sync::Arc;

pub use chunk::{decode, encode};
use serde::{Deserialize, Serialize};
pub use slots::{AsCollected, as_collected, from_collected};

/// The order is part of the stored format: add to the end only.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Metric {
    CpuUsage,
    CpuThrottle,
    CpuRequest,
    CpuLimit,
    MemoryUsage,
    MemoryRss,
    MemoryRequest,
    MemoryLimit,
    GpuCore,
    GpuMemory,
    GpuFrameBuffer,
    TotalPods,
    RunningPods,
}

/// What a row of values measures. Intervals share one of these.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Series {
    /// A container's name, or nothing for a namespace.
    pub subject: String,
    pub metric: Metric,
    pub unit: String,
    pub card: Option<Card>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Card {
    pub model: String,
    pub profile: Option<String>,
    pub node: Option<String>,
}

/// Over pods and time; `sum` adds up the pods' averages.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Aggregate {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub avg: Option<f64>,
    pub sum: Option<f64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Interval {
    /// Unix milliseconds.
    pub start: i64,
    pub end: i64,
    pub measures: Vec<(Arc<Series>, Aggregate)>,
}

impl Metric {
    pub fn is_cpu(self) -> bool {
        self <= Self::CpuLimit
    }

    pub fn is_memory(self) -> bool {
        (Self::MemoryUsage..=Self::MemoryLimit).contains(&self) || self == Self::GpuFrameBuffer
    }

    /// How many cores or bytes one `unit` is. `None` if this metric is not measured in it.
    pub fn scale(self, unit: &str) -> Option<f64> {
        match unit {
            "cores" if self.is_cpu() => Some(1.0),
            "m" if self.is_cpu() => Some(0.001),
            _ if self.is_cpu() => None,
            _ if !self.is_memory() => Some(1.0),
            "bytes" | "Bytes" => Some(1.0),
            _ => {
                let mut letters = unit.strip_suffix('B').unwrap_or(unit).chars();
                let power =
                    1 + letters.next().and_then(|prefix| "KMGTPE".find(if prefix == 'k' { 'K' } else { prefix }))?
                        as i32;
                match letters.as_str() {
                    "" => Some(1000f64.powi(power)),
                    "i" => Some(1024f64.powi(power)),
                    _ => None,
                }
            }
        }
    }
}

impl Series {
    pub fn new(subject: &str, metric: Metric, unit: &str) -> Arc<Self> {
        Arc::new(Self { subject: subject.into(), metric, unit: unit.into(), card: None })
    }
}

impl Aggregate {
    pub fn times(self, factor: f64) -> Self {
        let scale = |value: Option<f64>| value.map(|value| value * factor);
        Self { min: scale(self.min), max: scale(self.max), avg: scale(self.avg), sum: scale(self.sum) }
    }

    /// Pods that each have `value`.
    pub fn uniform(value: f64, pods: f64) -> Self {
        Self { min: Some(value), max: Some(value), avg: Some(value), sum: Some(value * pods) }
    }

    pub fn pods(&self) -> Option<f64> {
        Some(self.sum? / self.avg?).filter(|pods| pods.is_finite() && *pods > 0.0)
    }
}

impl Interval {
    pub fn find(&self, subject: &str, metric: Metric) -> Option<&(Arc<Series>, Aggregate)> {
        self.measures.iter().find(|(series, _)| series.metric == metric && series.subject == subject)
    }

    /// In cores or bytes.
    pub fn value(&self, subject: &str, metric: Metric) -> Option<Aggregate> {
        let (series, aggregate) = self.find(subject, metric)?;
        Some(aggregate.times(metric.scale(&series.unit)?))
    }

    pub fn has(&self, subject: &str) -> bool {
        self.measures.iter().any(|(series, _)| series.subject == subject)
    }
}

/// The containers that have usage in `intervals`, by name.
pub fn subjects(intervals: &[Interval]) -> std::collections::BTreeSet<&str> {
    let usage = intervals
        .iter()
        .flat_map(|interval| &interval.measures)
        .filter(|(series, _)| series.metric == Metric::CpuUsage);
    usage.map(|(series, _)| series.subject.as_str()).collect()
}
