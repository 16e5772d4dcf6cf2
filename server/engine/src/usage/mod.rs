//! One container's usage over its workload's pods, in five-minute columns.

mod block;
mod readings;
mod series;

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_model::{Amount, GIB, Runtime};
pub use readings::{PodReadings, Reading, STARTUP_SLOTS};
use serde::{Deserialize, Serialize};
pub use series::{SeriesKey, Subject};

use crate::stats::larger;
use crate::time::{Slot, overlap};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    /// How many pods reported.
    Pods,
    CpuMean,
    /// The busiest pod, leaving out pods that are starting if any other runs.
    CpuMax,
    /// The highest short burst of a pod that had just started.
    CpuStartup,
    /// The worst pod's share of throttled CFS periods.
    Throttled,
    MemoryMin,
    MemoryMean,
    /// The highest sample of any pod.
    MemoryMax,
    Restarts,
    OomKills,
    /// The limits in force, kept only where they throttled or killed a pod.
    CpuLimit,
    MemoryLimit,
    /// The highest resident memory, kept only where the working set came near the limit.
    MemoryRss,
    /// Exits with code 137 that were not reported as OOM kills.
    Sigkills,
    /// The busiest pod's bytes a second, in and out.
    Traffic,
    /// All pods' cores in each of the slot's minutes, kept only where an HPA scales them on CPU.
    FirstMinute,
    SecondMinute,
    ThirdMinute,
    FourthMinute,
    FifthMinute,
    /// How many pods ran at once, on average. Kept with the minutes.
    Replicas,
    /// The lowest that the heap fell to, in the pod where that was highest. Its column also says which runtime it is.
    JvmLiveHeap,
    GoLiveHeap,
    NodeLiveHeap,
    /// The fullest heap of any pod.
    HeapUsed,
    /// The size that the runtime reports.
    HeapMax,
    /// The worst pod's share of time spent collecting.
    GcTime,
}

/// More than any machine has. A reading above it is a fault of the source.
pub const MOST_PLAUSIBLE: Amount = Amount { cores: 2048.0, bytes: 32.0 * 1024.0 * GIB };

impl Column {
    pub const MINUTES: [Self; 5] =
        [Self::FirstMinute, Self::SecondMinute, Self::ThirdMinute, Self::FourthMinute, Self::FifthMinute];

    pub fn live_heap(runtime: Runtime) -> Self {
        match runtime {
            Runtime::Jvm => Self::JvmLiveHeap,
            Runtime::Go => Self::GoLiveHeap,
            Runtime::NodeJs => Self::NodeLiveHeap,
        }
    }

    const ALL: [Self; 27] = [
        Self::Pods,
        Self::CpuMean,
        Self::CpuMax,
        Self::CpuStartup,
        Self::Throttled,
        Self::MemoryMin,
        Self::MemoryMean,
        Self::MemoryMax,
        Self::Restarts,
        Self::OomKills,
        Self::CpuLimit,
        Self::MemoryLimit,
        Self::MemoryRss,
        Self::Sigkills,
        Self::Traffic,
        Self::FirstMinute,
        Self::SecondMinute,
        Self::ThirdMinute,
        Self::FourthMinute,
        Self::FifthMinute,
        Self::Replicas,
        Self::JvmLiveHeap,
        Self::GoLiveHeap,
        Self::NodeLiveHeap,
        Self::HeapUsed,
        Self::HeapMax,
        Self::GcTime,
    ];
}

/// What one pod, or one run of a Job, reached.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PodSummary {
    pub node: Option<String>,
    pub last_seen: Slot,
    pub cpu_peak: Option<f64>,
    pub memory_peak: Option<f64>,
}

impl PodSummary {
    fn absorb(&mut self, other: &Self) {
        // A finished pod stays listed for days; only a slot with usage says when it ran.
        self.last_seen = match (self.memory_peak, other.memory_peak) {
            (Some(_), None) => self.last_seen,
            (None, Some(_)) => other.last_seen,
            (Some(_), Some(_)) => self.last_seen.max(other.last_seen),
            (None, None) => self.last_seen.min(other.last_seen),
        };
        self.node = other.node.clone().or(self.node.take());
        self.cpu_peak = larger(self.cpu_peak, other.cpu_peak);
        self.memory_peak = larger(self.memory_peak, other.memory_peak);
    }
}

/// A value that was not observed is NaN, never zero.
#[derive(Debug, Clone)]
pub struct Usage {
    slots: Range<Slot>,
    /// A column of which nothing is known is empty.
    columns: [Vec<f64>; Column::ALL.len()],
    pods: BTreeMap<String, PodSummary>,
    /// Whether a stored day of it could not be read.
    pub is_damaged: bool,
}

impl Usage {
    pub fn unknown(slots: Range<Slot>) -> Self {
        Self { slots, columns: Default::default(), pods: BTreeMap::new(), is_damaged: false }
    }

    pub fn slots(&self) -> Range<Slot> {
        self.slots.clone()
    }

    pub fn column(&self, column: Column) -> &[f64] {
        &self.columns[column as usize]
    }

    fn column_mut(&mut self, column: Column) -> &mut [f64] {
        let values = &mut self.columns[column as usize];
        values.resize(self.slots.clone().count(), f64::NAN);
        values
    }

    /// The part of a column that lies in `slots`.
    pub fn within(&self, column: Column, slots: &Range<Slot>) -> &[f64] {
        self.column(column).get(self.indices(slots)).unwrap_or_default()
    }

    /// The known values of a column, oldest first.
    pub fn points(&self, column: Column) -> impl DoubleEndedIterator<Item = (Slot, f64)> {
        let known = self.column(column).iter().enumerate().filter(|(_, value)| !value.is_nan());
        known.map(|(index, &value)| (self.slots.start + index as Slot, value))
    }

    pub fn at(&self, column: Column, slot: Slot) -> Option<f64> {
        self.column(column).get(usize::try_from(slot - self.slots.start).ok()?).copied().filter(|value| !value.is_nan())
    }

    pub fn pods_since(&self, slot: Slot) -> impl Iterator<Item = (&String, &PodSummary)> {
        self.pods.iter().filter(move |(_, pod)| pod.last_seen >= slot)
    }

    /// Takes in what `other` knows of these slots. The larger value wins, so reading a time twice changes
    /// nothing, and a later, poorer answer cannot lower a peak.
    pub fn absorb(&mut self, other: &Self) {
        let ours = self.indices(&other.slots);
        let theirs = other.indices(&self.slots);
        for (column, incoming) in Column::ALL.into_iter().zip(&other.columns).filter(|(_, values)| !values.is_empty()) {
            for (value, &new) in self.column_mut(column)[ours.clone()].iter_mut().zip(&incoming[theirs.clone()]) {
                *value = value.max(new);
            }
        }
        self.absorb_pods(other.pods.iter().map(|(name, pod)| (name.as_str(), pod)));
    }

    fn absorb_pods<'a>(&mut self, pods: impl Iterator<Item = (&'a str, &'a PodSummary)>) {
        for (name, pod) in pods {
            match self.pods.get_mut(name) {
                Some(known) => known.absorb(pod),
                None => _ = self.pods.insert(name.into(), pod.clone()),
            }
        }
    }

    /// For a series of traffic, which 0.1.0 kept in the column of memory limits.
    pub fn upgrade_traffic(&mut self) {
        let old = std::mem::take(&mut self.columns[Column::MemoryLimit as usize]);
        for (known, bytes) in self.column_mut(Column::Traffic).iter_mut().zip(old) {
            *known = known.max(bytes);
        }
    }

    /// Sets a column to at least `value` during `slots`.
    pub fn raise(&mut self, column: Column, slots: &Range<Slot>, value: f64) {
        let indices = self.indices(slots);
        for known in self.column_mut(column)[indices].iter_mut() {
            *known = known.max(value);
        }
    }

    /// Takes in all pods' cores in each of a slot's minutes, and how many pods ran in it.
    pub fn add_demand(&mut self, slot: Slot, minutes: [f64; 5], replicas: f64) {
        for (column, cores) in Column::MINUTES.into_iter().zip(minutes).chain([(Column::Replicas, replicas)]) {
            self.raise(column, &(slot..slot + 1), cores);
        }
    }

    fn indices(&self, slots: &Range<Slot>) -> Range<usize> {
        match overlap(&self.slots, slots) {
            shared if shared.is_empty() => 0..0,
            shared => (shared.start - self.slots.start) as usize..(shared.end - self.slots.start) as usize,
        }
    }
}

/// The long term's usage of each of a workload's containers, by name.
pub type WorkloadUsage = BTreeMap<String, Usage>;
