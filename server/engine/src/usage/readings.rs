//! From what each pod reported to one container's columns.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Column, PodSummary, Usage};
use crate::stats::larger;
use crate::time::Slot;

/// How long a container counts as starting, the slot it started in included.
pub const STARTUP_SLOTS: Slot = 2;

/// One container of one pod in one slot.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Reading {
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
    pub throttled: Option<f64>,
    /// Set while the container is starting: its highest short burst.
    pub startup_cpu: Option<f64>,
    pub cpu_limit: Option<f64>,
    pub memory_limit: Option<f64>,
    pub restarts: u32,
    pub oom_kills: u32,
    pub rss: Option<f64>,
    pub sigkills: u32,
}

/// A pod with no readings is a run that ended before anything measured it.
#[derive(Debug, Clone, Default)]
pub struct PodReadings {
    pub pod: String,
    pub node: Option<String>,
    pub readings: BTreeMap<Slot, Reading>,
}

#[derive(Clone, Copy, Default)]
struct Across {
    sum: f64,
    count: f64,
    min: Option<f64>,
    max: Option<f64>,
}

impl Across {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        values.fold(Self::default(), |all, value| Self {
            sum: all.sum + value,
            count: all.count + 1.0,
            min: Some(all.min.map_or(value, |min| min.min(value))),
            max: larger(all.max, Some(value)),
        })
    }

    fn mean(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }
}

impl Usage {
    /// The usage of `pods` during `slots`; readings outside are left out.
    pub fn from_pods(slots: Range<Slot>, pods: &[PodReadings]) -> Self {
        let mut usage = Self::unknown(slots.clone());
        let mut by_slot = vec![Vec::new(); slots.clone().count()];
        for pod in pods {
            let mut summary = PodSummary { node: pod.node.clone(), last_seen: slots.start, ..Default::default() };
            for (&slot, reading) in pod.readings.range(slots.clone()) {
                by_slot[(slot - slots.start) as usize].push(reading);
                summary.cpu_peak = larger(summary.cpu_peak, larger(reading.cpu, reading.startup_cpu));
                summary.memory_peak = larger(summary.memory_peak, reading.memory);
                if reading.memory.is_some() {
                    summary.last_seen = slot;
                }
            }
            if pod.readings.is_empty() || summary.memory_peak.is_some() {
                usage.pods.insert(pod.pod.clone(), summary);
            }
        }
        for (index, readings) in by_slot.iter().enumerate() {
            for (column, value) in columns_of(readings).into_iter().filter_map(|(column, value)| Some((column, value?)))
            {
                usage.column_mut(column)[index] = value;
            }
        }
        usage
    }
}

fn columns_of(readings: &[&Reading]) -> [(Column, Option<f64>); 14] {
    let across =
        |measure: fn(&Reading) -> Option<f64>| Across::of(readings.iter().filter_map(|reading| measure(reading)));
    let positive = |total: f64| (total > 0.0).then_some(total);
    let cpu = across(|r| r.cpu);
    let memory = across(|r| r.memory);
    let steady_cpu = across(|r| r.cpu.filter(|_| r.startup_cpu.is_none()));
    [
        (Column::Pods, positive(cpu.count.max(memory.count))),
        (Column::CpuMean, cpu.mean()),
        (Column::CpuMax, steady_cpu.max.or(cpu.max)),
        (Column::CpuStartup, across(|r| r.startup_cpu).max),
        (Column::Throttled, across(|r| r.throttled).max),
        (Column::MemoryMin, memory.min),
        (Column::MemoryMean, memory.mean()),
        (Column::MemoryMax, memory.max),
        (Column::Restarts, positive(across(|r| Some(r.restarts.into())).sum)),
        (Column::OomKills, positive(across(|r| Some(r.oom_kills.into())).sum)),
        (Column::CpuLimit, across(|r| r.cpu_limit.filter(|_| r.throttled.is_some_and(|share| share > 0.0))).max),
        (Column::MemoryLimit, across(|r| r.memory_limit.filter(|_| r.oom_kills > 0)).max),
        (Column::MemoryRss, across(|r| r.rss).max),
        (Column::Sigkills, positive(across(|r| Some(r.sigkills.into())).sum)),
    ]
}
