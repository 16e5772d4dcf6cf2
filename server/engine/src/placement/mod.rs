//! Where pods can run, by the scheduler's rules. Node plans, what-ifs and drains all ask this one simulator.

mod choosing;
pub mod consolidation;
pub mod drain;
mod placed_pod;
mod relations;
#[cfg(test)]
pub(crate) mod tests;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

pub use choosing::{Obstacle, Policy, Refusal};
pub use placed_pod::{PlacedPod, Platform, Sizing, as_they_are};
use relations::Relations;

use crate::inventory::{BUFFER_LABEL, Inventory, Node, NodeRules, NodeTerm};

pub type NodeId = usize;
pub type PodId = usize;

const CPU: usize = 0;
const MEMORY: usize = 1;
/// The scheduler sees only requests. These two count each pod's load, which is what a node must really hold.
const CPU_LOAD: usize = 2;
const MEMORY_LOAD: usize = 3;
const PODS: usize = 4;
/// Followed by the name of a CSI driver.
const ATTACHMENTS: &str = "room to attach volumes of ";
/// A host port is counted as a resource of which each node has one.
const PORT: &str = "host port ";

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Open,
    /// It takes no pod, but still counts as a place that pods must spread over.
    Cordoned,
    Gone,
}

/// All that placing pods changes.
#[derive(Clone, Default)]
pub struct Layout {
    at: Vec<Option<NodeId>>,
    residents: Vec<Vec<PodId>>,
    /// By node, then by resource.
    free: Vec<i64>,
    standing: Vec<Standing>,
    /// Where the next look for a node begins, in a cluster too large to score them all.
    next_look: NodeId,
}

/// Pods with the same rules about nodes, and what those rules say of each node so far.
struct Class {
    example: PodId,
    fits: Vec<Fit>,
}

#[derive(Clone, Copy)]
struct Fit {
    is_selected: bool,
    is_tolerated: bool,
    has_volumes: bool,
    is_same_platform: bool,
    liking: i32,
}

pub struct Simulator<'a> {
    pub placed_pods: Vec<PlacedPod<'a>>,
    hosts: Vec<(Cow<'a, str>, Cow<'a, Node>)>,
    resources: Vec<String>,
    needs: Vec<Vec<(usize, i64)>>,
    capacity: Vec<i64>,
    class_of: Vec<usize>,
    classes: Vec<Class>,
    relations: Relations<'a>,
    layout: Layout,
}

impl<'a> Simulator<'a> {
    /// The cluster as the scheduler sees it, with its pods sized by `sizing`.
    pub fn of(inventory: &'a Inventory, sizing: Sizing) -> Self {
        Self::new(inventory, PlacedPod::all(inventory, sizing).collect())
    }

    /// The same for plans and drains, in which each pod takes the larger of its request and its use.
    pub fn counting_use(inventory: &'a Inventory, sizing: Sizing) -> Self {
        Self::new(inventory, PlacedPod::all(inventory, sizing).map(PlacedPod::counting_use).collect())
    }

    /// Each tenant starts on the node that its pod names, if any, whether or not it fits there. A workload's tenants
    /// must be next to each other.
    pub fn new(inventory: &'a Inventory, placed_pods: Vec<PlacedPod<'a>>) -> Self {
        let mut resources: Vec<String> =
            ["CPU", "memory", "CPU for what pods use", "memory for what pods use", "pod slots"]
                .map(String::from)
                .into();
        let mut index_of = |name: String| {
            resources.iter().position(|resource| *resource == name).unwrap_or_else(|| {
                resources.push(name);
                resources.len() - 1
            })
        };
        let needs = placed_pods.iter().map(|placed_pod| {
            let requests = placed_pod.requests;
            let shape = &placed_pod.pod.shape;
            let mut needs = vec![(CPU, whole(requests.cores * 1000.0)), (MEMORY, whole(requests.bytes)), (PODS, 1)];
            needs.extend([
                (CPU_LOAD, whole(placed_pod.load.cores * 1000.0)),
                (MEMORY_LOAD, whole(placed_pod.load.bytes)),
            ]);
            for driver in BTreeSet::from_iter(&placed_pod.drivers) {
                let volumes = placed_pod.drivers.iter().filter(|used| *used == driver).count();
                needs.push((index_of(format!("{ATTACHMENTS}{driver}")), volumes as i64));
            }
            needs.extend(shape.extended.iter().map(|(name, &count)| (index_of(name.clone()), whole(count))));
            needs.extend(shape.placement.host_ports.iter().map(|port| (index_of(format!("{PORT}{port}")), 1)));
            needs.retain(|&(_, amount)| amount > 0);
            needs
        });
        let needs = needs.collect();

        let mut classes = Vec::new();
        let mut known = HashMap::<(&NodeRules, &[&[NodeTerm]], Platform), usize>::new();
        let class_of = placed_pods.iter().enumerate().map(|(example, placed_pod)| {
            *known.entry((&placed_pod.placement().nodes, &placed_pod.volumes, placed_pod.platform)).or_insert_with(
                || {
                    classes.push(Class { example, fits: Vec::new() });
                    classes.len() - 1
                },
            )
        });
        let class_of = class_of.collect();
        let relations = Relations::new(&placed_pods);
        let layout = Layout { at: vec![None; placed_pods.len()], ..Layout::default() };
        let (hosts, capacity) = Default::default();
        let mut simulator =
            Self { placed_pods, hosts, resources, needs, capacity, class_of, classes, relations, layout };

        let nodes = inventory.nodes.iter().flatten();
        let ids: HashMap<_, _> =
            nodes.map(|(name, node)| (name, simulator.add(name.into(), Cow::Borrowed(node)))).collect();
        for pod in 0..simulator.placed_pods.len() {
            if let Some(&node) = simulator.placed_pods[pod].pod.node.as_ref().and_then(|name| ids.get(name)) {
                simulator.put(pod, node);
            }
        }
        simulator
    }

    pub fn add(&mut self, name: Cow<'a, str>, node: Cow<'a, Node>) -> NodeId {
        let room = self.resources.iter().enumerate().map(|(index, resource)| match index {
            CPU | CPU_LOAD => whole(node.allocatable.cores * 1000.0),
            MEMORY | MEMORY_LOAD => whole(node.allocatable.bytes),
            PODS => node.extended.get("pods").map_or(0, |&count| whole(count)),
            _ if resource.starts_with(PORT) => 1,
            _ if resource.starts_with(ATTACHMENTS) => {
                whole(node.attach_limits.get(&resource[ATTACHMENTS.len()..]).copied().unwrap_or(f64::MAX))
            }
            _ => node.extended.get(resource).map_or(0, |&count| whole(count)),
        });
        self.capacity.extend(room.clone());
        self.layout.free.extend(room);
        self.layout.residents.push(Vec::new());
        self.layout.standing.push(if node.is_cordoned || node.is_unready {
            Standing::Cordoned
        } else {
            Standing::Open
        });
        self.relations.add(&node);
        self.hosts.push((name, node));
        self.hosts.len() - 1
    }

    /// Takes back the node that was added last, which must be empty.
    pub fn remove_last(&mut self) {
        let count = self.hosts.len() - 1;
        self.hosts.truncate(count);
        self.capacity.truncate(count * self.resources.len());
        self.layout.free.truncate(count * self.resources.len());
        self.layout.residents.truncate(count);
        self.layout.standing.truncate(count);
        for class in self.classes.iter_mut() {
            class.fits.truncate(count);
        }
        self.relations.truncate(count);
    }

    pub fn nodes(&self) -> std::ops::Range<NodeId> {
        0..self.hosts.len()
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.hosts[node].0
    }

    pub fn node(&self, node: NodeId) -> &Node {
        &self.hosts[node].1
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.hosts.iter().position(|(value, _)| value == name)
    }

    pub fn node_of(&self, pod: PodId) -> Option<NodeId> {
        self.layout.at[pod]
    }

    pub fn residents(&self, node: NodeId) -> &[PodId] {
        &self.layout.residents[node]
    }

    /// The pods that must find another place before the node can go.
    pub fn movers(&self, node: NodeId) -> Vec<PodId> {
        self.residents(node).iter().copied().filter(|&pod| !self.placed_pods[pod].goes_with_its_node()).collect()
    }

    /// The pods that wait for a node.
    pub fn pending(&self) -> Vec<PodId> {
        let waits = |&pod: &PodId| self.placed_pods[pod].pod.node.is_none() && self.node_of(pod).is_none();
        (0..self.placed_pods.len()).filter(waits).collect()
    }

    /// Says how many of the placed pods count at their requests for want of usage, if any do.
    pub fn unknown_use(&self) -> Option<String> {
        let pods = self.nodes().flat_map(|node| self.residents(node)).copied();
        let is_unknown =
            |placed: &&PlacedPod| placed.pod.peak_use.is_none() && !placed.pod.labels.contains_key(BUFFER_LABEL);
        let count = pods.map(|pod| &self.placed_pods[pod]).filter(is_unknown).count();
        let pods = plimsoll_model::format::count(count, "pod");
        (count > 0).then(|| format!("The use of {pods} is unknown, and is taken to be no more than the request."))
    }

    /// The same for pods whose rules about nodes are the same.
    pub fn class(&self, pod: PodId) -> usize {
        self.class_of[pod]
    }

    pub fn standing(&self, node: NodeId) -> Standing {
        self.layout.standing[node]
    }

    /// Returns what it was.
    pub fn set_standing(&mut self, node: NodeId, standing: Standing) -> Standing {
        std::mem::replace(&mut self.layout.standing[node], standing)
    }

    /// Moves the pod, asking no rule.
    pub fn put(&mut self, pod: PodId, node: NodeId) {
        self.lift(pod);
        self.layout.at[pod] = Some(node);
        self.layout.residents[node].push(pod);
        self.book(pod, node, -1);
    }

    pub fn lift(&mut self, pod: PodId) {
        if let Some(node) = self.layout.at[pod].take() {
            self.layout.residents[node].retain(|&resident| resident != pod);
            self.book(pod, node, 1);
        }
    }

    /// Runs `trial`, and then puts every pod back. It must add no node.
    pub fn trying<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.layout.clone();
        let outcome = trial(self);
        self.layout = before;
        outcome
    }

    fn book(&mut self, pod: PodId, node: NodeId, sign: i64) {
        for &(resource, amount) in &self.needs[pod] {
            self.layout.free[node * self.resources.len() + resource] += sign * amount;
        }
    }
}

/// Capped far above any real amount, so that sums cannot overflow.
fn whole(amount: f64) -> i64 {
    amount.round().min(1e15) as i64
}
