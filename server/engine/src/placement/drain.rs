//! The next step of a drain. Nothing is evicted unless the rest of the drain still works out on paper.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::{PinKind, WorkloadId};

use super::consolidation::pins;
use super::{NodeId, PlacedPod, Simulator, Standing, as_they_are};
use crate::inventory::{Inventory, Workload};

/// How far the API server's clock may be ahead of ours.
const CLOCK_SLACK_SECONDS: i64 = 30;
/// How long the inventory may take to show a cordon.
const CACHE_LAG_SECONDS: i64 = 10;

/// A workload that has lost a pod to the drain, and how many of its pods were ready before.
pub type Evicted = (WorkloadId, usize);

pub struct Drain<'a> {
    /// Those that are cordoned and not yet empty, in their order.
    pub nodes: Vec<DrainedNode<'a>>,
    /// From every node that is not done, those that were given up included.
    pub evicted: Vec<Evicted>,
    pub nodes_at_a_time: usize,
    pub now: i64,
}

pub struct DrainedNode<'a> {
    pub name: &'a str,
    pub cordoned_at: Option<i64>,
    pub evicted: Vec<Evicted>,
}

/// What to do about one node now.
#[derive(Debug, PartialEq)]
pub enum Turn {
    Done(String),
    GiveUp(String),
    Wait(String),
    Evict(Vec<Eviction>),
}

#[derive(Debug, PartialEq)]
pub struct Eviction {
    pub pod: String,
    pub workload: WorkloadId,
    pub ready_pods: usize,
}

/// Whether a workload has made up for its last eviction. An operator's workload may vanish along with its only pod.
pub fn has_recovered(workload: Option<&Workload>, ready_before: usize) -> bool {
    workload.is_some_and(|workload| {
        workload.ready_pods() >= ready_before.min(workload.rollout.replicas.unwrap_or(usize::MAX))
            && workload.active_pods().all(|pod| pod.node.is_some())
    })
}

impl Drain<'_> {
    /// The turn of each node that has one, by its place in `nodes`.
    pub fn next_turns(&self, inventory: &Inventory) -> BTreeMap<usize, Turn> {
        let mut simulator = Simulator::counting_use(inventory, &as_they_are);
        let mut turns = BTreeMap::new();
        let mut cordoned = Vec::new();
        for (place, node) in self.nodes.iter().enumerate() {
            let should_show_cordon = node.cordoned_at.is_some_and(|at| self.now - at > CACHE_LAG_SECONDS);
            match simulator.find(node.name) {
                None => _ = turns.insert(place, Turn::Done("The node is gone.".into())),
                Some(id) if simulator.node(id).is_cordoned => cordoned.push((place, id)),
                Some(_) if should_show_cordon => {
                    turns.insert(place, Turn::GiveUp("Someone has uncordoned it.".into()));
                }
                Some(_) => return turns,
            }
        }

        let order: Vec<_> = cordoned.iter().map(|&(_, id)| id).collect();
        // As if they were open, so that a pending pod that needs one of them is seen to.
        for &id in &order {
            if !simulator.node(id).is_unready {
                simulator.set_standing(id, Standing::Open);
            }
        }
        let mut failures = simulator.undrainable(&order);
        if !failures.is_empty() {
            for (place, id) in cordoned {
                if let Some(failure) = failures.remove(&id) {
                    turns.insert(place, Turn::GiveUp(failure.reason));
                }
            }
            return turns;
        }

        let unrecovered = self.evicted.iter().filter(|(id, ready)| !has_recovered(inventory.workloads.get(id), *ready));
        let mut busy = unrecovered.map(|(id, _)| id.clone()).collect();
        for (position, &(place, id)) in cordoned.iter().enumerate().take(self.nodes_at_a_time) {
            // Its pods may not take the room that those of an earlier node need.
            let ahead: Vec<_> = [id].into_iter().chain(order.iter().copied().filter(|&other| other != id)).collect();
            let is_empty = simulator.in_eviction_order(id).is_empty();
            let may_go_ahead = position == 0 || is_empty || simulator.undrainable(&ahead).is_empty();
            let turn = self.nodes[place].turn(inventory, &simulator, id, may_go_ahead, &mut busy);
            turns.extend(turn.map(|turn| (place, turn)));
        }
        turns
    }
}

impl DrainedNode<'_> {
    /// `busy` has the workloads that may lose no pod now, and gains those that this turn takes one from.
    fn turn(
        &self,
        inventory: &Inventory,
        simulator: &Simulator,
        id: NodeId,
        may_go_ahead: bool,
        busy: &mut BTreeSet<WorkloadId>,
    ) -> Option<Turn> {
        let in_order = simulator.in_eviction_order(id).into_iter().map(|pod| &simulator.placed_pods[pod]);
        let staying: Vec<_> = in_order.filter(|placed| !placed.pod.terminating).collect();
        if let Some(why) = self.obstacle(inventory, simulator, id, &staying) {
            return Some(Turn::GiveUp(why));
        }
        if !may_go_ahead {
            return None;
        }

        let mut evictions = Vec::new();
        for PlacedPod { pod, workload, .. } in &staying {
            let is_last_ready = pod.ready && workload.ready_pods() == 1 && workload.replicas() > 1;
            if is_last_ready || busy.contains(&workload.id) {
                break;
            }
            busy.insert(workload.id.clone());
            let ready_pods = workload.ready_pods();
            evictions.push(Eviction { pod: pod.name.clone(), workload: workload.id.clone(), ready_pods });
        }
        if !evictions.is_empty() {
            return Some(Turn::Evict(evictions));
        }

        let unrecovered = self.evicted.iter().map(|(workload, _)| workload).find(|workload| busy.contains(workload));
        if let Some(workload) = staying.first().map(|placed| &placed.workload.id).or(unrecovered) {
            return Some(Turn::Wait(format!("It waits for the pods of {workload} to be ready.")));
        }
        let workloads = inventory.workloads.values().filter(|workload| !workload.is_daemon());
        let mut pods = workloads.flat_map(Workload::active_pods);
        if pods.any(|pod| pod.terminating && pod.node.as_deref() == Some(self.name)) {
            return Some(Turn::Wait("Its last pods are ending.".into()));
        }
        let note = "It is empty, and its pods run elsewhere. It stays cordoned, for the autoscaler or you to remove.";
        Some(Turn::Done(note.into()))
    }

    /// A disruption budget is none: the API server holds an eviction back until the budget allows it.
    fn obstacle(
        &self,
        inventory: &Inventory,
        simulator: &Simulator,
        id: NodeId,
        pods: &[&PlacedPod],
    ) -> Option<String> {
        if let Some(pin) = pins(inventory, simulator, id).into_iter().find(|pin| pin.kind != PinKind::Budget) {
            return Some(pin.reason);
        }
        let cordoned_at = self.cordoned_at?;
        let newcomer = pods.iter().find(|placed| placed.pod.created - CLOCK_SLACK_SECONDS > cordoned_at)?;
        Some(format!("Pod {} came to it despite the cordon.", newcomer.name()))
    }
}
