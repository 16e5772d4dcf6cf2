//! What runs in the cluster, in the terms that the arithmetic needs.

mod node;
mod owners;
mod placement;
mod pod;
mod policy;
mod rollout;

use std::collections::{BTreeMap, BTreeSet};

pub use node::*;
pub use owners::Owners;
pub use placement::*;
use plimsoll_model::{Amount, Resources, WorkloadId};
pub use pod::*;
pub use policy::*;
pub use rollout::*;

pub type Labels = BTreeMap<String, String>;
/// Amounts by the name of their resource.
pub type Counts = BTreeMap<String, f64>;

/// A section that is `None` could not be read, which differs from having nothing in it.
#[derive(Debug, Clone, Default)]
pub struct Inventory {
    pub workloads: BTreeMap<WorkloadId, Workload>,
    pub owners: Owners,
    pub nodes: Option<BTreeMap<String, Node>>,
    pub autoscalers: Option<Vec<Autoscaler>>,
    pub limit_ranges: Option<Vec<LimitRange>>,
    /// The rules of LimitRanges for whole pods.
    pub pod_limit_ranges: Vec<LimitRange>,
    pub quotas: Option<Vec<Quota>>,
    pub budgets: Option<Vec<DisruptionBudget>>,
    /// Where the volume of each bound claim can be attached, by namespace and name. No terms is anywhere.
    pub volumes: BTreeMap<(String, String), Vec<NodeTerm>>,
}

impl Inventory {
    pub fn autoscalers_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Autoscaler> {
        let scales = |target: &WorkloadId| *target == workload.id || workload.owners.contains(target);
        self.autoscalers.iter().flatten().filter(move |autoscaler| scales(&autoscaler.target))
    }

    pub fn limit_ranges_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a LimitRange> {
        self.limit_ranges.iter().flatten().filter(move |range| range.namespace == namespace)
    }

    /// What a container that declares `resources` gets, once LimitRanges have filled in their defaults.
    pub fn admitted(&self, namespace: &str, resources: Resources) -> Resources {
        let whole = |bytes: Option<f64>| bytes.map(|bytes| bytes.ceil() as u64);
        self.limit_ranges_in(namespace).fold(resources, |own, LimitRange { cpu, memory, .. }| Resources {
            cpu_request_cores: own.cpu_request_cores.or(cpu.default_request),
            cpu_limit_cores: own.cpu_limit_cores.or(cpu.default_limit),
            memory_request_bytes: own.memory_request_bytes.or(whole(memory.default_request)),
            memory_limit_bytes: own.memory_limit_bytes.or(whole(memory.default_limit)),
        })
    }

    pub fn quotas_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Quota> {
        self.quotas.iter().flatten().filter(move |quota| quota.namespace == namespace)
    }

    pub fn budgets_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a DisruptionBudget> {
        self.budgets.iter().flatten().filter(|budget| {
            budget.namespace == workload.id.namespace
                && workload.active_pods().any(|pod| budget.selector.matches(&pod.labels))
        })
    }

    pub fn pool_of(&self, node: &str) -> Option<&str> {
        self.nodes.as_ref()?.get(node)?.pool().map(|(_, name)| name)
    }
}

/// The controller that decides what a set of pods looks like, or a pod that has none.
#[derive(Debug, Clone, Default)]
pub struct Workload {
    pub id: WorkloadId,
    pub template: Option<Template>,
    pub pods: Vec<Pod>,
    pub rollout: Rollout,
    pub labels: Labels,
    /// Whether it is annotated to be left out of automation.
    pub opted_out: bool,
    /// Empty where the object could not be read.
    pub api_version: String,
    /// The controllers above this one, nearest first.
    pub owners: Vec<WorkloadId>,
    /// Why the object itself could not be read; it is then known only from its pods.
    pub unreadable: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Template {
    /// The object that holds the template: the workload, or the target of its `workloadRef`.
    pub holder: WorkloadId,
    pub api_version: String,
    /// The holder's `metadata.generation`.
    pub generation: i64,
    /// The fields that lead from the holder to the pod spec.
    pub path: &'static [&'static str],
    pub labels: Labels,
    /// What LimitRanges add to its requests.
    pub defaulted: Amount,
    pub shape: PodShape,
}

impl Workload {
    pub fn active_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| !pod.finished)
    }

    pub fn ready_pods(&self) -> usize {
        self.active_pods().filter(|pod| pod.ready && !pod.terminating).count()
    }

    /// The pod as it really runs, after admission, or failing that as it is declared.
    pub fn shape(&self) -> Option<&PodShape> {
        let newest = self.pods.iter().max_by_key(|pod| (!pod.finished, pod.created));
        match (newest, &self.template) {
            (Some(pod), Some(template)) if pod.finished => Some(&template.shape),
            (Some(pod), _) => Some(&pod.shape),
            (None, template) => template.as_ref().map(|template| &template.shape),
        }
    }

    pub fn containers(&self) -> &[Container] {
        self.shape().map_or(&[], |shape| &shape.containers)
    }

    /// Whether a webhook added this container, so that the template does not have it.
    pub fn is_injected(&self, container: &str) -> bool {
        self.template.as_ref().is_some_and(|template| template.shape.container(container).is_none())
    }

    /// By the template and what is injected, since VPA may have rewritten the running pods.
    pub fn is_declared_guaranteed(&self) -> bool {
        let declared = |name| self.template.as_ref()?.shape.container(name);
        let containers = self.containers();
        !containers.is_empty()
            && containers.iter().all(|own| declared(&own.name).unwrap_or(own).resources.is_guaranteed())
    }

    pub fn is_daemon(&self) -> bool {
        self.id.kind == "DaemonSet"
    }

    /// How many pods it is meant to have.
    pub fn replicas(&self) -> usize {
        // A DaemonSet's pod is briefly doubled or missing on a node that is being rolled.
        let nodes = || self.active_pods().map(|pod| &pod.node).collect::<BTreeSet<_>>().len();
        self.rollout.replicas.unwrap_or_else(|| if self.is_daemon() { nodes() } else { self.active_pods().count() })
    }

    /// How many pods may be added, and how many may be missing, during a rollout.
    pub fn pace(&self) -> (usize, usize) {
        let replicas = self.replicas();
        match self.rollout.strategy {
            // Only a DaemonSet rounds this share up.
            Strategy::Rolling { unavailable, .. } if self.is_daemon() => {
                (self.rollout.pace(replicas).0, unavailable.rounded_up(replicas).min(replicas))
            }
            _ => self.rollout.pace(replicas),
        }
    }

    pub fn runs_to_completion(&self) -> bool {
        self.id.kind != "Pod" && self.shape().is_some_and(|shape| shape.runs_to_completion)
    }
}
