//! Which node a pod gets, or why it gets none.

use std::collections::BTreeMap;

use plimsoll_model::{PinKind, format};

use super::relations::Outlook;
use super::{CPU, CPU_LOAD, Fit, MEMORY, MEMORY_LOAD, NodeId, PODS, PORT, PodId, Simulator, Standing};
use crate::inventory::{Node, NodeTerm};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// Too little of the resource with this index.
    Short(usize),
    Spread,
    AntiAffinity,
    Affinity,
    Volume,
    Taint,
    Selector,
    Platform,
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    /// As kube-scheduler by default: the pod's preferences, and then a node that is empty, evenly used and has few of
    /// the pod's siblings.
    Scheduler,
    /// The same, with each node's score disturbed by this seed, for all that the real scheduler weighs besides.
    Erratic(u64),
    /// The node that has least left over.
    Tightest,
    First,
}

impl Policy {
    /// The scheduler knows neither what a pod uses nor what its image runs on. A packing of ours does.
    fn is_schedulers(self) -> bool {
        matches!(self, Self::Scheduler | Self::Erratic(_))
    }
}

/// On the scale on which an empty node scores 2 and a full one 0.
const NOISES: [f64; 3] = [0.05, 0.4, 2.0];
/// How much each sibling counts against a node, on the same scale.
const KINSHIPS: [f64; 3] = [1.0, 0.3, 0.0];

/// Among more nodes than the first, a pod chooses from the next few that take it. kube-scheduler samples them too.
const ALL_SCORED: usize = 2000;
const SAMPLED: usize = 200;

/// From 0 to 1, and the same for the same arguments.
pub(super) fn chance(seed: u64, pod: PodId, node: NodeId) -> f64 {
    fastrand::Rng::with_seed(seed ^ ((pod as u64) << 16) ^ ((node as u64) << 40)).f64()
}

/// Why no node takes a pod.
#[derive(Debug, Clone)]
pub struct Refusal {
    pub kind: PinKind,
    pub reason: String,
}

impl Simulator<'_> {
    /// Whether the pod's own rules about nodes allow one that is not in the simulation.
    pub fn would_allow(&self, pod: PodId, node: &Node) -> bool {
        let fit = self.fit(pod, "", node);
        fit.is_selected && fit.is_tolerated && fit.has_volumes && fit.is_same_platform
    }

    fn fit(&self, pod: PodId, name: &str, node: &Node) -> Fit {
        let placed_pod = &self.placed_pods[pod];
        let rules = &self.placed_pods[pod].placement().nodes;
        Fit {
            is_selected: rules.selects(name, node),
            is_tolerated: rules.tolerates(node),
            has_volumes: placed_pod.volumes.iter().all(|terms| NodeTerm::any_allows(terms, name, node)),
            is_same_platform: placed_pod.platform.is_that_of(node),
            liking: rules.liking(name, node),
        }
    }

    fn outlook(&mut self, pod: PodId) -> Outlook {
        let class = self.class_of[pod];
        for node in self.classes[class].fits.len()..self.hosts.len() {
            let fit = self.fit(self.classes[class].example, self.name(node), self.node(node));
            self.classes[class].fits.push(fit);
        }
        self.relations.outlook(pod, &self.layout, &self.classes[class].fits)
    }

    fn obstacle(&self, pod: PodId, node: NodeId, outlook: &Outlook, policy: Policy) -> Option<Obstacle> {
        let free = &self.layout.free[node * self.resources.len()..];
        let is_seen = |resource| !(policy.is_schedulers() && matches!(resource, CPU_LOAD | MEMORY_LOAD));
        let short = || self.needs[pod].iter().find(|&&(resource, amount)| amount > free[resource] && is_seen(resource));
        match self.classes[self.class_of[pod]].fits[node] {
            _ if self.layout.standing[node] != Standing::Open => Some(Obstacle::Closed),
            Fit { is_selected: false, .. } => Some(Obstacle::Selector),
            Fit { is_tolerated: false, .. } => Some(Obstacle::Taint),
            Fit { has_volumes: false, .. } => Some(Obstacle::Volume),
            Fit { is_same_platform: false, .. } if !policy.is_schedulers() => Some(Obstacle::Platform),
            _ => self
                .relations
                .obstacle(outlook, node)
                .or_else(|| short().map(|&(resource, _)| Obstacle::Short(resource))),
        }
    }

    /// What is wrong with the node that the scheduler has just put the pod on, though the scheduler cannot see it.
    pub(super) fn harm(&self, pod: PodId, node: NodeId) -> Option<Refusal> {
        let is_overfull = |resource: usize| {
            self.layout.free[node * self.resources.len() + resource] < 0
                && self.needs[pod].iter().any(|(needed, _)| *needed == resource)
        };
        let (kind, what) = if !self.placed_pods[pod].platform.is_that_of(self.node(node)) {
            (PinKind::Affinity, "which has another operating system or architecture. Give it a node selector")
        } else if is_overfull(MEMORY_LOAD) {
            (PinKind::Room, "where pods would use more memory than there is. Raise their requests first")
        } else if is_overfull(CPU_LOAD) {
            (PinKind::Room, "where pods would use more CPU than there is. Raise their requests first")
        } else {
            return None;
        };
        Some(Refusal { kind, reason: format!("the scheduler may put it on {}, {what}", self.name(node)) })
    }

    /// The share of the node's resource that is free once the pod is on it.
    fn left(&self, pod: PodId, node: NodeId, resource: usize) -> f64 {
        let index = node * self.resources.len() + resource;
        let need = self.needs[pod].iter().find(|(needed, _)| *needed == resource).map_or(0, |(_, need)| *need);
        (self.layout.free[index] - need) as f64 / self.capacity[index].max(1) as f64
    }

    /// Puts a pod that is on no node on the best of `nodes` that takes it.
    pub fn place_among(&mut self, pod: PodId, nodes: impl Iterator<Item = NodeId>, policy: Policy) -> Option<NodeId> {
        self.place_among_first(pod, nodes, usize::MAX, policy)
    }

    /// The same, but it looks no further once `enough` of them take it.
    fn place_among_first(
        &mut self,
        pod: PodId,
        nodes: impl Iterator<Item = NodeId>,
        enough: usize,
        policy: Policy,
    ) -> Option<NodeId> {
        let outlook = self.outlook(pod);
        let devices: Vec<_> = (PODS + 1..self.resources.len()).filter(|&resource| self.is_device(resource)).collect();
        let mut siblings = vec![0; self.hosts.len()];
        let is_sibling = |other: &PodId| {
            self.placed_pods
                .get(*other)
                .is_some_and(|placed| std::ptr::eq(placed.workload, self.placed_pods[pod].workload))
        };
        let family = (0..pod).rev().take_while(is_sibling).chain((pod + 1..).take_while(is_sibling));
        for node in family.filter_map(|other| self.node_of(other)) {
            siblings[node] += 1;
        }
        let merit = |node: NodeId| {
            let ledger = if policy.is_schedulers() { [CPU, MEMORY] } else { [CPU_LOAD, MEMORY_LOAD] };
            let [cpu, memory] = ledger.map(|resource| self.left(pod, node, resource));
            match policy {
                Policy::Scheduler | Policy::Erratic(_) => {
                    let liking =
                        self.classes[self.class_of[pod]].fits[node].liking + self.relations.liking(&outlook, node);
                    let (noise, kinship) = match policy {
                        Policy::Erratic(seed) => {
                            (NOISES[seed as usize % 3] * chance(seed, pod, node), KINSHIPS[seed as usize / 3 % 3])
                        }
                        _ => (0.0, KINSHIPS[0]),
                    };
                    (liking, cpu + memory - (cpu - memory).abs() / 2.0 - kinship * f64::from(siblings[node]) + noise)
                }
                _ => (0, -cpu - memory - devices.iter().map(|&device| 2.0 * self.left(pod, node, device)).sum::<f64>()),
            }
        };
        let mut last = 0;
        let open = nodes.filter(|&node| self.layout.standing[node] == Standing::Open);
        let open = open.filter(|&node| self.obstacle(pod, node, &outlook, policy).is_none());
        let mut open = open.take(enough).inspect(|&node| last = node);
        let best = match policy {
            Policy::First => open.next(),
            _ => {
                open.map(|node| (merit(node), node)).reduce(|a, b| if b.0 > a.0 { b } else { a }).map(|(_, node)| node)
            }
        };
        self.layout.next_look = last + 1;
        best.inspect(|&node| self.put(pod, node))
    }

    pub fn place(&mut self, pod: PodId, policy: Policy) -> Option<NodeId> {
        let count = self.hosts.len();
        if count <= ALL_SCORED || policy == Policy::First {
            return self.place_among(pod, self.nodes(), policy);
        }
        let start = self.layout.next_look % count;
        self.place_among_first(pod, (start..count).chain(0..start), SAMPLED, policy)
    }

    fn is_device(&self, resource: usize) -> bool {
        self.resources[resource].contains('/') && !self.resources[resource].starts_with(PORT)
    }

    /// Orders pods by devices, and then by cores with 4 GiB counting as one.
    pub fn bulk(&self, pod: PodId) -> (i64, i64) {
        let devices =
            self.needs[pod].iter().filter(|(resource, _)| self.is_device(*resource)).map(|(_, need)| *need).sum();
        let load = self.placed_pods[pod].load;
        (devices, (load.cores * 1000.0 + load.bytes / f64::from(4 << 20)) as i64)
    }

    /// Moves pods off the nodes that their new sizes overfill, where another has room.
    pub fn relieve(&mut self) {
        for node in self.nodes() {
            for pod in self.movers(node) {
                if [CPU, MEMORY].iter().any(|resource| self.layout.free[node * self.resources.len() + resource] < 0) {
                    self.lift(pod);
                    if self.place(pod, Policy::Scheduler).is_none() {
                        self.put(pod, node);
                    }
                }
            }
        }
    }

    /// Places as many of `pods` as it can, and returns the rest.
    pub fn place_most(&mut self, pods: &[PodId]) -> Vec<PodId> {
        let mut rising = pods.to_vec();
        rising.sort_by_cached_key(|&pod| self.bulk(pod));
        let falling: Vec<_> = rising.iter().copied().rev().collect();
        let mut best: Option<(Vec<PodId>, _)> = None;
        for (order, policy) in [(&falling, Policy::Tightest), (&falling, Policy::First), (&rising, Policy::Tightest)] {
            if best.as_ref().is_none_or(|(left, _)| !left.is_empty()) {
                let tried = self.trying(|simulator| {
                    let left: Vec<_> =
                        order.iter().copied().filter(|&pod| simulator.place(pod, policy).is_none()).collect();
                    (left, simulator.layout.clone())
                });
                best = best.filter(|(left, _)| left.len() <= tried.0.len()).or(Some(tried));
            }
        }
        let (left, layout) = best.expect("the first order is always tried");
        self.layout = layout;
        left
    }

    /// What each node has against a pod that is on none.
    pub fn explain(&mut self, pod: PodId) -> Refusal {
        let outlook = self.outlook(pod);
        let mut counts = BTreeMap::<Obstacle, usize>::new();
        for node in self.nodes().filter(|&node| self.standing(node) != Standing::Gone) {
            *counts
                .entry(self.obstacle(pod, node, &outlook, Policy::First).unwrap_or(Obstacle::Closed))
                .or_default() += 1;
        }
        let kind = match counts.keys().next() {
            Some(Obstacle::Short(_) | Obstacle::Closed) | None => PinKind::Room,
            Some(Obstacle::Volume) => PinKind::LocalStorage,
            Some(_) => PinKind::Affinity,
        };
        let part = |(obstacle, count): (Obstacle, usize)| {
            let what = match obstacle {
                Obstacle::Short(value) if self.resources[value].starts_with(PORT) => {
                    format!("{} is taken", self.resources[value])
                }
                Obstacle::Short(PODS) => "no pod slot is left".into(),
                Obstacle::Short(value) => format!("too little {}", self.resources[value]),
                Obstacle::Spread => "topology spread forbids it".into(),
                Obstacle::AntiAffinity => "pod anti-affinity forbids it".into(),
                Obstacle::Affinity => "its pod affinity is not met".into(),
                Obstacle::Volume => "its volume cannot attach".into(),
                Obstacle::Taint => "a taint is not tolerated".into(),
                Obstacle::Selector => "its node selector or affinity does not match".into(),
                Obstacle::Platform => "the operating system or architecture differs".into(),
                Obstacle::Closed => "no pod is taken".into(),
            };
            format!("{what} on {}", format::count(count, "node"))
        };
        let reason = counts
            .into_iter()
            .filter(|(obstacle, _)| *obstacle != Obstacle::Closed)
            .map(part)
            .collect::<Vec<_>>()
            .join("; ");
        Refusal { kind, reason: if reason.is_empty() { "no node is open to it".into() } else { reason } }
    }
}
