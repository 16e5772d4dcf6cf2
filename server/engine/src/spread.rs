//! How a container's peaks differ from pod to pod and from pool to pool.

use std::collections::BTreeMap;

use plimsoll_model::{PodPeak, SpreadGroup};

use crate::inventory::Inventory;
use crate::stats::Sorted;
use crate::time::Slot;
use crate::usage::Usage;

const PODS_NAMED: usize = 5;

pub fn by_pool(inventory: &Inventory, usage: &Usage, since: Slot) -> Vec<SpreadGroup> {
    let mut pools: BTreeMap<Option<&str>, Vec<PodPeak>> = BTreeMap::new();
    for (name, pod) in usage.pods_since(since) {
        let Some(memory_bytes) = pod.memory_peak else { continue };
        let pool = pod.node.as_deref().and_then(|node| inventory.pool_of(node));
        pools.entry(pool).or_default().push(PodPeak { pod: name.clone(), cpu_cores: pod.cpu_peak, memory_bytes });
    }
    let group = |(pool, mut pods): (Option<&str>, Vec<PodPeak>)| {
        pods.sort_by(|a, b| b.memory_bytes.total_cmp(&a.memory_bytes));
        Some(SpreadGroup {
            pool: pool.map(str::to_owned),
            pod_count: pods.len(),
            cpu_peaks: Sorted::new(pods.iter().filter_map(|pod| pod.cpu_cores)).box_stats(),
            memory_peaks: Sorted::new(pods.iter().map(|pod| pod.memory_bytes)).box_stats()?,
            largest: pods.into_iter().take(PODS_NAMED).collect(),
        })
    };
    pools.into_iter().filter_map(group).collect()
}
