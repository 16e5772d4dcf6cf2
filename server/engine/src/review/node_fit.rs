//! Whether a resized pod still fits a node.

use std::collections::BTreeMap;

use plimsoll_model::Outcome::{Block, Warn};
use plimsoll_model::{Amount, format};

use super::{Finding, Resize};
use crate::inventory::Inventory;

/// What is requested on each node.
pub struct Room<'a>(BTreeMap<&'a str, Load>);

#[derive(Default, Clone, Copy)]
struct Load {
    daemons: Amount,
    all: Amount,
}

impl<'a> Room<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let mut loads = BTreeMap::<_, Load>::new();
        for workload in inventory.workloads.values() {
            for (pod, node) in workload.active_pods().filter_map(|pod| Some((pod, pod.node.as_deref()?))) {
                let load = loads.entry(node).or_default();
                let requests = pod.shape.requests();
                load.all = load.all + requests;
                if workload.is_daemon() {
                    load.daemons = load.daemons + requests;
                }
            }
        }
        Self(loads)
    }

    /// Nothing, on a node that is not known.
    pub fn free(&self, inventory: &Inventory, node: &str) -> Amount {
        let allocatable = inventory.nodes.as_ref().and_then(|nodes| nodes.get(node)).map(|node| node.allocatable);
        allocatable.unwrap_or_default() - self.0.get(node).map(|load| load.all).unwrap_or_default()
    }

    /// How many resized pods the nodes that it may run on have room for, in place of its own. It goes by size alone.
    pub(super) fn pods_that_fit(&self, resize: &Resize) -> Option<u32> {
        let pod = resize.after.requests();
        let nodes = resize.inventory.nodes.as_ref()?;
        let mut own = BTreeMap::<_, Amount>::new();
        for running in resize.workload.active_pods() {
            let held = own.entry(running.node.as_deref()).or_default();
            *held = *held + running.shape.requests();
        }
        let eligible = nodes.iter().filter(|(name, node)| resize.after.placement.nodes.allows(name, node));
        let counts = eligible.map(|(name, _)| {
            let room = self.free(resize.inventory, name) + own.get(&Some(name.as_str())).copied().unwrap_or_default();
            ((room.cores / pod.cores).min(room.bytes / pod.bytes) + 1e-6) as u32
        });
        Some(counts.fold(0, u32::saturating_add))
    }

    pub(super) fn fit(&self, resize: &Resize) -> Finding {
        let Some(nodes) = &resize.inventory.nodes else { return Finding::unknown("Nodes") };
        let before = resize.before.requests();
        let after = resize.after.requests();
        if after.fits(before) {
            return Finding::pass("The pod does not grow.");
        }
        let load = |node: &str| self.0.get(node).copied().unwrap_or_default();
        let size = after.describe();
        // What each node would have free once this workload's pod on it has gone.
        let hosts = resize.workload.active_pods().filter_map(|pod| {
            let (name, node) = nodes.get_key_value(pod.node.as_deref()?)?;
            Some((name, node.allocatable - load(name).all + pod.shape.requests()))
        });
        if resize.workload.is_daemon() {
            let full: Vec<_> = hosts.filter(|&(_, free)| !after.fits(free)).map(|(name, _)| name).collect();
            return match full.first() {
                Some(first) => {
                    let count = format::count(full.len(), "node");
                    Finding(
                        Block,
                        format!("A pod of {size} has no room on {count} that it must run on, such as {first}."),
                    )
                }
                None => Finding::pass(format!("Each node that it runs on has room for {size}.")),
            };
        }

        let eligible: Vec<_> =
            nodes.iter().filter(|(name, node)| resize.after.placement.nodes.allows(name, node)).collect();
        let empty = eligible.iter().map(|(name, node)| node.allocatable - load(name).daemons);
        let Some(largest) = empty.clone().max_by(|a, b| a.bytes.total_cmp(&b.bytes)) else {
            return Finding(Warn, format!("No node that it may run on exists now, so the fit of {size} is unknown."));
        };
        if !empty.into_iter().any(|room| after.fits(room)) {
            let largest = largest.describe();
            return Finding(
                Block,
                format!("A pod of {size} fits no node that it may run on. The largest has {largest} after DaemonSets."),
            );
        }
        let (surge, _) = resize.workload.pace();
        let free = eligible.iter().map(|(name, node)| node.allocatable - load(name).all);
        let vacated = hosts.filter(|_| surge == 0).map(|(_, free)| free);
        match free.chain(vacated).any(|room| after.fits(room)) {
            true => Finding::pass(format!("A node has room for a pod of {size} now.")),
            false => {
                Finding(Warn, format!("No node has {size} free now, so new pods wait until one is added or freed."))
            }
        }
    }
}
