//! The workloads that ran in the term and have been deleted since. Only their usage is known, not their requests.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_model::WorkloadId;

use crate::assessment::add_usage;
use crate::inventory::{Measure, Resource};
use crate::time::Slot;
use crate::usage::{Column, WorkloadUsage};

/// Workloads that a warning names.
const NAMED: usize = 3;

#[derive(Debug, Default)]
pub struct Deleted {
    workloads: Vec<WorkloadId>,
    /// Of all of them together in each slot, since those that took turns need the room only once.
    pods: BTreeMap<Slot, f64>,
    used: [Vec<f64>; 2],
}

impl Deleted {
    /// Every call must have the same `window`.
    pub fn add(&mut self, id: &WorkloadId, usage: &WorkloadUsage, window: &Range<Slot>) {
        let mut pods = BTreeMap::<Slot, f64>::new();
        let points = usage.values().flat_map(|container| container.points(Column::Pods));
        for (slot, count) in points.filter(|(slot, count)| window.contains(slot) && *count > 0.0) {
            pods.entry(slot).and_modify(|most| *most = most.max(count)).or_insert(count);
        }
        if pods.is_empty() {
            return;
        }
        for (slot, count) in pods {
            *self.pods.entry(slot).or_default() += count;
        }
        add_usage(&mut self.used, usage, window);
        self.workloads.push(id.clone());
    }

    /// Once all are added, nothing else is asked for.
    pub fn only_peaks(self) -> Self {
        let most_pods = self.pods.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
        let used = self.used.map(|values| Vec::from_iter(crate::stats::peak(&values)));
        Self { pods: most_pods.into_iter().collect(), used, workloads: self.workloads }
    }

    /// The most that they used at once, or as many pods of `usual_size` if that is more.
    pub(super) fn room(&self, measure: Measure, usual_size: f64) -> f64 {
        let peak = |resource: Resource| self.used[resource as usize].iter().copied().fold(0.0, f64::max);
        let pods = self.pods.values().copied().fold(0.0, f64::max);
        match measure {
            Measure::Pods => pods,
            Measure::Requests(resource) | Measure::Limits(resource) => peak(resource).max(pods * usual_size),
            Measure::Extended(_) => (pods * usual_size).ceil(),
        }
    }

    /// Why they keep a quota from being lowered, if there are any.
    pub(super) fn why_not_lowered(&self) -> Option<String> {
        let names: Vec<_> = self.workloads.iter().take(NAMED).map(|id| format!("{} {}", id.kind, id.name)).collect();
        let more = match self.workloads.len() - names.len() {
            0 => String::new(),
            rest => format!(" and {rest} more"),
        };
        (!names.is_empty()).then(|| {
            format!(
                "No quota is lowered, since the requests of workloads deleted during the term are unknown: {}{more}.",
                names.join(", ")
            )
        })
    }
}
