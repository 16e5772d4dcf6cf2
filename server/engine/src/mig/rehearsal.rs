//! A change's steps on paper: which GPU pods would wait for a device, and which would never get one.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::WorkloadId;

use super::{PRODUCT, advertised, is_gpu_resource};
use crate::inventory::{Counts, Inventory, Node, Pod, PodShape, Workload};
use crate::placement::{Policy, Simulator, as_they_are};

pub enum Step {
    /// The node comes to advertise these, under this product label.
    Repartition { node: String, offers: Counts, product: String },
    /// The container comes to ask for this resource, on nodes of this product where one is given.
    Swap { workload: WorkloadId, container: String, resource: String, product: Option<Option<String>> },
}

#[derive(Clone)]
pub struct Rehearsal {
    inventory: Inventory,
    /// The nodes that are still to be cut, which take no workload that moves.
    awaiting_repartition: BTreeSet<String>,
}

fn holds_gpu(pod: &Pod) -> bool {
    !pod.finished && !pod.shape.gpus.is_empty()
}

fn swap(shape: &mut PodShape, container: &str, resource: &str, product: &Option<Option<String>>) {
    for claim in shape.gpus.iter_mut().filter(|gpu_claim| gpu_claim.container == container) {
        let count = shape.extended.remove(&claim.resource).unwrap_or(1.0);
        claim.resource = resource.into();
        shape.extended.insert(resource.into(), count);
    }
    if let Some(product) = product {
        shape.placement.nodes.selector.remove(PRODUCT);
        shape.placement.nodes.selector.extend(product.clone().map(|product| (PRODUCT.into(), product)));
    }
}

impl Rehearsal {
    /// Keeps only the GPU nodes and what runs or waits for them.
    pub fn new(inventory: &Inventory) -> Self {
        let mut narrowed = inventory.clone();
        for all in narrowed.nodes.iter_mut() {
            all.retain(|_, node| node.label(PRODUCT).is_some() || !advertised(&node.extended).is_empty())
        }
        let is_near = |pod: &Pod| {
            holds_gpu(pod)
                || narrowed.nodes.iter().any(|all| pod.node.as_ref().is_some_and(|name| all.contains_key(name)))
        };
        narrowed.workloads.retain(|_, workload| {
            workload.pods.retain(|pod| !pod.finished && !pod.terminating && is_near(pod));
            let may_run_again = !matches!(&*workload.id.kind, "Job" | "Pod");
            !workload.pods.is_empty() || (may_run_again && workload.shape().is_some_and(|shape| !shape.gpus.is_empty()))
        });
        Self { inventory: narrowed, awaiting_repartition: BTreeSet::new() }
    }

    /// Takes note of the steps that are to come.
    pub fn expect(&mut self, steps: &[Step]) {
        for step in steps {
            if let Step::Repartition { node, .. } = step {
                self.awaiting_repartition.insert(node.clone());
            }
        }
    }

    /// The nodes that offer what a swap asks for.
    pub fn hosts<'a>(inventory: &'a Inventory, step: &Step) -> BTreeMap<&'a String, &'a Node> {
        let Step::Swap { resource, product, .. } = step else { return BTreeMap::new() };
        let product = product.as_ref().and_then(Option::as_deref);
        let offers_it = |node: &Node| {
            node.extended.get(resource) > Some(&0.0) && product.is_none_or(|name| node.label(PRODUCT) == Some(name))
        };
        inventory.nodes.iter().flatten().filter(|(_, node)| offers_it(node)).collect()
    }

    /// The pods that hold a GPU on the node.
    pub fn holders<'a>(inventory: &'a Inventory, node: &'a str) -> impl Iterator<Item = (&'a Workload, &'a Pod)> {
        let pods =
            inventory.workloads.values().flat_map(|workload| workload.pods.iter().map(move |pod| (workload, pod)));
        pods.filter(move |(_, pod)| holds_gpu(pod) && pod.node.as_deref() == Some(node))
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    fn node(&mut self, name: &str) -> Option<&mut Node> {
        self.inventory.nodes.as_mut()?.get_mut(name)
    }

    fn cordon(&mut self, names: &[String], is_cordoned: bool) {
        for name in names {
            if let Some(node) = self.node(name) {
                node.is_cordoned = is_cordoned;
            }
        }
    }

    fn schedule(&mut self) {
        let mut simulator = Simulator::of(&self.inventory, &as_they_are);
        let pending = simulator.pending();
        let place = |pod| {
            let node = simulator.place(pod, Policy::Scheduler)?;
            let placed_pod = &simulator.placed_pods[pod];
            Some((placed_pod.workload.id.clone(), placed_pod.pod.name.clone(), simulator.name(node).to_owned()))
        };
        for (id, name, node) in pending.into_iter().filter_map(place).collect::<Vec<_>>() {
            let mut pods = self.inventory.workloads.get_mut(&id).into_iter().flat_map(|workload| &mut workload.pods);
            if let Some(pod) = pods.find(|pod| pod.name == name) {
                pod.node = Some(node.clone());
            }
        }
    }

    /// How many of each workload's pods have no node. One without pods counts once if no node offers its device.
    pub fn homeless(&self) -> BTreeMap<WorkloadId, usize> {
        let is_offered = |shape: &PodShape| {
            self.inventory.nodes.iter().flatten().any(|(name, node)| {
                let has = |resource: &String| node.extended.get(resource) > Some(&0.0);
                shape.placement.nodes.allows(name, node) && shape.gpus.iter().all(|gpu_claim| has(&gpu_claim.resource))
            })
        };
        let count = |workload: &Workload| match workload.pods.is_empty() {
            true => usize::from(workload.id.kind != "Job" && !workload.shape().is_some_and(is_offered)),
            false => workload.pods.iter().filter(|pod| pod.node.is_none()).count(),
        };
        self.inventory
            .workloads
            .values()
            .map(|workload| (workload.id.clone(), count(workload)))
            .filter(|(_, count)| *count > 0)
            .collect()
    }

    /// The workloads that have more pods without a node than `before`.
    pub fn worse_off(&self, before: &BTreeMap<WorkloadId, usize>) -> BTreeSet<WorkloadId> {
        self.homeless().into_iter().filter(|(id, count)| before.get(id) < Some(count)).map(|(id, _)| id).collect()
    }

    /// Returns the workloads whose evicted pods have nowhere to go while a node is being cut.
    pub fn take(&mut self, step: &Step) -> BTreeSet<WorkloadId> {
        let mut waiting = BTreeSet::new();
        match step {
            Step::Repartition { node, offers, product } => {
                self.awaiting_repartition.remove(node);
                let mut evicted = BTreeSet::new();
                let before = self.homeless();
                for workload in self.inventory.workloads.values_mut() {
                    let is_here = |pod: &Pod| holds_gpu(pod) && pod.node.as_ref() == Some(node);
                    if workload.runs_to_completion() {
                        workload.pods.retain(|pod| !is_here(pod));
                    }
                    for pod in workload.pods.iter_mut().filter(|pod| is_here(pod)) {
                        pod.node = None;
                        evicted.insert(workload.id.clone());
                    }
                }
                if let Some(node) = self.node(node) {
                    node.extended.retain(|name, _| !is_gpu_resource(name));
                }
                self.schedule();
                waiting = &self.worse_off(&before) & &evicted;
                if let Some(other_node) = self.node(node) {
                    other_node.extended.extend(offers.clone());
                    other_node.labels.insert(PRODUCT.into(), product.clone());
                }
            }
            Step::Swap { workload, container, resource, product } => {
                let Some(other) = self.inventory.workloads.get_mut(workload) else { return waiting };
                if other.runs_to_completion() {
                    other.pods.clear();
                }
                for template in other.template.iter_mut() {
                    swap(&mut template.shape, container, resource, product);
                }
                for pod in &mut other.pods {
                    pod.node = None;
                    swap(&mut pod.shape, container, resource, product);
                }
                let is_fenced =
                    |(name, node): &(&String, &Node)| self.awaiting_repartition.contains(*name) && !node.is_cordoned;
                let hosts = Self::hosts(&self.inventory, step).into_iter();
                let fenced: Vec<_> = hosts.filter(is_fenced).map(|(name, _)| name.clone()).collect();
                self.cordon(&fenced, true);
                self.schedule();
                self.cordon(&fenced, false);
                return waiting;
            }
        }
        self.schedule();
        waiting
    }

    /// How many of what a swap asks for are free now, by counting alone.
    pub fn free_for(&self, step: &Step) -> usize {
        let Step::Swap { resource, .. } = step else { return 0 };
        let hosts = Self::hosts(&self.inventory, step).into_iter();
        let nodes = hosts.filter(|(name, node)| !node.is_cordoned && !self.awaiting_repartition.contains(*name));
        let nodes: BTreeMap<_, _> =
            nodes.filter_map(|(name, node)| Some((name, node.extended.get(resource)?))).collect();
        let pods = self
            .inventory
            .workloads
            .values()
            .flat_map(|workload| &workload.pods)
            .filter(|pod| pod.node.as_ref().is_some_and(|name| nodes.contains_key(name)));
        let free =
            nodes.values().copied().sum::<f64>() - pods.filter_map(|pod| pod.shape.extended.get(resource)).sum::<f64>();
        free as usize
    }

    fn is_ripe(&self, step: &Step) -> bool {
        let Step::Swap { workload, .. } = step else { return false };
        self.free_for(step) >= self.inventory.workloads.get(workload).map_or(0, |workload| workload.pods.len()).max(1)
    }

    /// Each swap as soon as its slices are there, and meanwhile the emptiest node.
    pub fn order(mut self, steps: &[Step]) -> Vec<usize> {
        self.expect(steps);
        let (mut left, mut order): (Vec<_>, Vec<_>) = ((0..steps.len()).collect(), Vec::new());
        while !left.is_empty() {
            let load = |at: &usize| match &steps[left[*at]] {
                Step::Repartition { node, .. } => Self::holders(&self.inventory, node).count(),
                Step::Swap { .. } => usize::MAX,
            };
            let next =
                left.iter().position(|&step| self.is_ripe(&steps[step])).or_else(|| (0..left.len()).min_by_key(load));
            order.push(left.remove(next.unwrap_or(0)));
            self.take(&steps[order[order.len() - 1]]);
        }
        order
    }
}
