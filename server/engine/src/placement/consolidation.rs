//! Which nodes can go. Packing finds candidates; a node counts only if it also survives rehearsals of the drain in
//! which
//! the scheduler, which knows nothing of the packing, picks each pod's node.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::{Pin, PinKind, PodMove};

use super::choosing::chance;
use super::{NodeId, PodId, Policy, Refusal, Simulator, Standing};
use crate::inventory::Inventory;

/// Pods times nodes that may be spent on shuffled rehearsals, and again on giving single nodes a second try.
const WORK: usize = 5_000_000;
const MOST_SHUFFLES: usize = 36;
/// Pods and nodes that may be walked, in all, to tell which of two reasons keeps a node whose pods fit elsewhere.
const EXPLAINING_WORK: usize = 30_000_000;
const UNSAFE: &str = "is not safe to move";

#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// In the order to drain them.
    pub removable: Vec<String>,
    pub moves: Vec<PodMove>,
    pub blocked: BTreeMap<String, Vec<Pin>>,
    /// What it had to assume.
    pub caveat: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Evictions {
    /// As Plimsoll drains: one at a time, the largest first.
    InTurn,
    /// As `kubectl drain` may: all of a node's pods at once, and the smallest are scheduled first.
    AtOnce,
    /// Nodes and their pods in any order, before a scheduler that chooses erratically.
    Shuffled(u64),
}

/// A pod, and the node that it left.
type Moved = (PodId, NodeId);

/// Why a node cannot be emptied. Counting what each other node has against the pod is slow, and seldom wanted.
struct Stuck {
    pod: PodId,
    trouble: &'static str,
    refusal: Option<Refusal>,
}

/// What keeps a node whatever room there is elsewhere.
pub fn pins(inventory: &Inventory, simulator: &Simulator, id: NodeId) -> Vec<Pin> {
    let node = simulator.node(id);
    let pins = [
        node.is_control_plane()
            .then(|| Pin { kind: PinKind::ControlPlane, reason: "It is a control-plane node.".into() }),
        node.protection.as_ref().map(|annotation| Pin {
            kind: PinKind::DoNotDisrupt,
            reason: format!("The node is annotated {annotation}."),
        }),
    ];
    let of_pods = simulator.movers(id).into_iter().flat_map(|pod| simulator.placed_pods[pod].pins(inventory));
    pins.into_iter().flatten().chain(of_pods).collect()
}

/// Frees the most `worth`.
pub fn plan(inventory: &Inventory, simulator: &mut Simulator, worth: impl Fn(&str) -> f64) -> Plan {
    simulator.trying(|simulator| {
        let mut blocked: BTreeMap<_, _> =
            simulator.nodes().map(|node| (node, pins(inventory, simulator, node))).collect();
        let candidates: Vec<_> = blocked.iter().filter(|(_, pins)| pins.is_empty()).map(|(&node, _)| node).collect();
        let worths: Vec<_> = simulator.nodes().map(|node| worth(simulator.name(node))).collect();
        let total = |nodes: &[NodeId]| nodes.iter().map(|&node| worths[node]).sum::<f64>();
        let mut best = Vec::new();
        for order in simulator.orders(&candidates, &worths) {
            let packed = simulator.trying(|simulator| simulator.pack_away(&order));
            if total(&packed) > total(&best) {
                let survivors = simulator.survivors(packed, &order);
                if total(&survivors) > total(&best) {
                    best = survivors;
                }
            }
        }

        let best = simulator.in_drain_order(best);
        let moves = simulator.rehearse(&best, Evictions::InTurn, false).0.into_iter().filter_map(|(pod, from)| {
            let placed_pod = &simulator.placed_pods[pod];
            let to = simulator.node_of(pod)?;
            let [from, to] = [from, to].map(|node| simulator.name(node).to_owned());
            Some(PodMove { namespace: placed_pod.namespace().into(), pod: placed_pod.pod.name.clone(), from, to })
        });
        let moves = moves.collect();
        let removed = BTreeSet::from_iter(&best);
        let mut rehearsals = EXPLAINING_WORK / (simulator.placed_pods.len() + simulator.hosts.len()).max(1);
        for node in candidates {
            match removed.contains(&node) {
                true => drop(blocked.remove(&node)),
                false => drop(blocked.insert(node, vec![simulator.why_it_stays(node, &mut rehearsals)])),
            }
        }
        Plan {
            removable: best.iter().map(|&node| simulator.name(node).to_owned()).collect(),
            moves,
            caveat: simulator.unknown_use(),
            blocked: blocked.into_iter().map(|(node, pins)| (simulator.name(node).to_owned(), pins)).collect(),
        }
    })
}

impl Simulator<'_> {
    /// The nodes that could not be drained, with all of `nodes` cordoned and drained in this order.
    pub fn undrainable(&mut self, nodes: &[NodeId]) -> BTreeMap<NodeId, Pin> {
        self.trying(|simulator| simulator.rehearse(nodes, Evictions::InTurn, true).1)
    }

    /// Large pods go first, while there is still room for them.
    pub fn in_drain_order(&self, mut nodes: Vec<NodeId>) -> Vec<NodeId> {
        nodes
            .sort_by_cached_key(|&node| (Reverse(self.movers(node).into_iter().map(|pod| self.bulk(pod)).max()), node));
        nodes
    }

    /// Those that must run beside others go after them.
    pub fn in_eviction_order(&self, node: NodeId) -> Vec<PodId> {
        let mut pods = self.movers(node);
        pods.sort_by_cached_key(|&pod| {
            (!self.placed_pods[pod].placement().affinity.is_empty(), Reverse(self.bulk(pod)), pod)
        });
        pods
    }

    fn orders(&self, candidates: &[NodeId], worths: &[f64]) -> Vec<Vec<NodeId>> {
        let bulks = |node| self.movers(node).into_iter().map(|pod| self.bulk(pod).1 as f64);
        let size = |node: NodeId| self.node(node).allocatable.cores.max(0.001) * 1000.0;
        let keys: [&dyn Fn(NodeId) -> f64; 3] = [
            &|node| (bulks(node).sum::<f64>() + 1.0) / worths[node],
            &|node| (bulks(node).sum::<f64>() / 10.0 + size(node)) / worths[node],
            &|node| bulks(node).fold(0.0, f64::max) / worths[node],
        ];
        let sorted = |key: &dyn Fn(NodeId) -> f64| {
            let mut keyed: Vec<_> = candidates.iter().map(|&node| (key(node), node)).collect();
            keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
            keyed.into_iter().map(|(_, node)| node).collect()
        };
        let mut orders: Vec<Vec<_>> = keys.into_iter().map(sorted).collect();
        orders.dedup();
        orders
    }

    fn pack_away(&mut self, order: &[NodeId]) -> Vec<NodeId> {
        self.place_pending();
        let mut empties = |&node: &NodeId| {
            let was = self.set_standing(node, Standing::Cordoned);
            let emptied = self.empty(node, Evictions::InTurn, Policy::Tightest, false);
            emptied.inspect_err(|_| _ = self.set_standing(node, was)).is_ok()
        };
        order.iter().copied().filter(|node| empties(node)).collect()
    }

    /// Pods that wait, and would fit today, keep their claim on the room.
    fn place_pending(&mut self) -> Vec<PodId> {
        self.pending().into_iter().filter(|&pod| self.place(pod, Policy::Scheduler).is_some()).collect()
    }

    /// Moves all of a node's pods or, where one has no place, none.
    fn empty(
        &mut self,
        node: NodeId,
        evictions: Evictions,
        policy: Policy,
        is_explained: bool,
    ) -> Result<Vec<PodId>, Stuck> {
        let mut pods = self.in_eviction_order(node);
        if evictions != Evictions::InTurn {
            let rank = |pod| match evictions {
                Evictions::Shuffled(seed) => (0, (chance(!seed, pod, node) * 1e9) as i64),
                _ => self.bulk(pod),
            };
            pods.sort_by_cached_key(|&pod| (!self.placed_pods[pod].placement().affinity.is_empty(), rank(pod)));
            for &pod in pods.iter() {
                self.lift(pod);
            }
        }
        for &pod in &pods {
            self.lift(pod);
            let stuck = match self.place(pod, policy) {
                Some(chosen) => self.harm(pod, chosen).map(|harm| Stuck { pod, trouble: UNSAFE, refusal: Some(harm) }),
                None => {
                    Some(Stuck { pod, trouble: "has no other node", refusal: is_explained.then(|| self.explain(pod)) })
                }
            };
            if let Some(stuck) = stuck {
                for &pod in pods.iter() {
                    self.put(pod, node);
                }
                return Err(stuck);
            }
        }
        Ok(pods)
    }

    fn pin(&self, Stuck { pod, trouble, refusal }: Stuck) -> Pin {
        let name = self.placed_pods[pod].name();
        match refusal {
            Some(Refusal { kind, reason }) => Pin { kind, reason: format!("Pod {name} {trouble}: {reason}.") },
            None => Pin { kind: PinKind::Room, reason: format!("Pod {name} {trouble}.") },
        }
    }

    /// A node that fails is opened again, and the drain goes on.
    fn rehearse(
        &mut self,
        nodes: &[NodeId],
        evictions: Evictions,
        is_explained: bool,
    ) -> (Vec<Moved>, BTreeMap<NodeId, Pin>) {
        let mut nodes = nodes.to_vec();
        if let Evictions::Shuffled(seed) = evictions {
            fastrand::Rng::with_seed(seed).shuffle(&mut nodes);
        }
        let companions = self.relations.companions(&self.layout);
        let mut moved = Vec::new();
        let mut failed = BTreeMap::new();
        let awaited = self.trying(|simulator| {
            simulator
                .place_pending()
                .into_iter()
                .filter_map(|pod| Some((pod, simulator.node_of(pod)?)))
                .collect::<Vec<_>>()
        });
        let standings: Vec<_> = nodes.iter().map(|&node| self.set_standing(node, Standing::Cordoned)).collect();
        for (pod, node) in awaited {
            if self.place(pod, Policy::Scheduler).is_none() {
                let reason = format!("Pod {} is pending, and needs the room.", self.placed_pods[pod].name());
                failed.insert(
                    if nodes.contains(&node) { node } else { nodes[nodes.len() - 1] },
                    Pin { kind: PinKind::Room, reason },
                );
            }
        }
        for (&node, was) in nodes.iter().zip(standings) {
            let policy =
                if let Evictions::Shuffled(seed) = evictions { Policy::Erratic(seed) } else { Policy::Scheduler };
            match self.empty(node, evictions, policy, is_explained) {
                Ok(pods) => moved.extend(pods.into_iter().map(|pod| (pod, node))),
                Err(stuck) => {
                    self.set_standing(node, was);
                    failed.insert(node, self.pin(stuck));
                }
            }
        }
        // The scheduler would let a pod lose its companion, but its owner asked for one.
        let still = self.relations.companions(&self.layout);
        for (&(pod, _), &companion) in companions.iter().filter(|(tie, _)| !still.contains_key(tie)) {
            let [pod, name] = [pod, companion].map(|index| self.placed_pods[index].name());
            let pin = Pin {
                kind: PinKind::Affinity,
                reason: format!("Pod {pod} has affinity to {name}, which would move away."),
            };
            failed.extend(moved.iter().find(|(pod, _)| *pod == companion).map(|&(_, node)| (node, pin)));
        }
        (moved, failed)
    }

    fn affordable_rehearsals(&self) -> usize {
        WORK / (self.placed_pods.len() * self.hosts.len()).max(1)
    }

    fn failures(&mut self, nodes: &[NodeId]) -> BTreeSet<NodeId> {
        let nodes = self.in_drain_order(nodes.to_vec());
        let shuffles = self.affordable_rehearsals().clamp(1, MOST_SHUFFLES);
        let mut rehearsals =
            [Evictions::InTurn, Evictions::AtOnce].into_iter().chain((0..shuffles as u64).map(Evictions::Shuffled));
        let failed = rehearsals.find_map(|kind| {
            Some(self.trying(|simulator| simulator.rehearse(&nodes, kind, false).1))
                .filter(|entries| !entries.is_empty())
        });
        failed.into_iter().flat_map(BTreeMap::into_keys).collect()
    }

    /// Those of `nodes` that pass the rehearsals, and any further `candidates` that pass with them.
    fn survivors(&mut self, mut nodes: Vec<NodeId>, candidates: &[NodeId]) -> Vec<NodeId> {
        loop {
            let failed = self.failures(&nodes);
            if failed.is_empty() {
                break;
            }
            nodes.retain(|node| !failed.contains(node));
        }
        let others = candidates.iter().copied().filter(|node| !nodes.contains(node));
        for node in Vec::from_iter(others.take(self.affordable_rehearsals())) {
            nodes.push(node);
            if !self.failures(&nodes).is_empty() {
                nodes.pop();
            }
        }
        nodes
    }

    /// With the plan's moves made.
    fn why_it_stays(&mut self, node: NodeId, rehearsals: &mut usize) -> Pin {
        let was = self.set_standing(node, Standing::Cordoned);
        let emptied = self.empty(node, Evictions::InTurn, Policy::Tightest, true);
        for &pod in emptied.iter().flatten() {
            self.put(pod, node);
        }
        self.set_standing(node, was);
        if let Err(stuck) = emptied {
            return self.pin(stuck);
        }
        let rehearsed = rehearsals.checked_sub(1).and_then(|left| {
            *rehearsals = left;
            self.undrainable(&[node]).remove(&node)
        });
        let reason = "Its pods fit elsewhere only in an arrangement that the scheduler may not choose.".into();
        rehearsed
            .filter(|pin| pin.kind == PinKind::Affinity || pin.reason.contains(UNSAFE))
            .unwrap_or(Pin { kind: PinKind::Tight, reason })
    }
}
