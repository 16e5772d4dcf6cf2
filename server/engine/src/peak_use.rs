//! What each pod takes when it is busy. A node must have that room, whatever the pod requests.

use std::collections::BTreeMap;

use plimsoll_model::{Amount, ContainerRole};

use crate::inventory::{Container, Pod, Workload};
use crate::stats::{peak, percentile};
use crate::usage::{Column, WorkloadUsage};

/// A shortage of CPU slows pods and kills none, so its rare bursts need no room.
const CPU_PERCENTILE: usize = 95;

/// By container: the busiest pod's use, and that of each pod which is not like its siblings.
#[derive(Debug, Clone, Default)]
pub struct PeakUse(Box<[(String, Amount, ByPod)]>);

type ByPod = BTreeMap<String, Amount>;

impl PeakUse {
    pub fn of(workload: &Workload, usage: &WorkloadUsage) -> Self {
        // Any of a Deployment's pods may be the busy one next, but these keep their data or their node.
        let keeps_its_load = matches!(&*workload.id.kind, "StatefulSet" | "DaemonSet");
        let containers = usage.iter().filter(|(_, usage)| !usage.is_damaged).filter_map(|(name, usage)| {
            let cores = percentile(usage.column(Column::CpuMax), CPU_PERCENTILE).unwrap_or(0.0);
            let busiest = Amount { cores, bytes: peak(usage.column(Column::MemoryMax))? };
            let pods = usage.pods_since(usage.slots().start).filter(|_| keeps_its_load).filter_map(|(pod, summary)| {
                let amount = Amount { cores: summary.cpu_peak?, bytes: summary.memory_peak? };
                Some((pod.clone(), amount.min(busiest)))
            });
            Some((name.clone(), busiest, pods.collect()))
        });
        Self(containers.collect())
    }

    /// `None` if none of its containers was measured. One that was not counts at its request.
    pub fn by(&self, pod: &Pod) -> Option<Amount> {
        let running = pod.shape.containers.iter().filter(|container| container.role != ContainerRole::Init);
        let measured = |container: &Container| self.0.iter().find(|(name, ..)| *name == container.name);
        running.clone().find_map(measured)?;
        let each = running.map(|container| match measured(container) {
            Some((_, busiest, pods)) => *pods.get(&pod.name).unwrap_or(busiest),
            None => container.resources.requests(),
        });
        Some(each.sum::<Amount>() + pod.shape.overhead)
    }
}
