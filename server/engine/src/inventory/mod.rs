//! What runs in the cluster, in the terms that the arithmetic needs.

mod owners;
mod pod;
mod policy;

use std::collections::BTreeMap;

pub use owners::Owners;
use plimsoll_model::{Amount, WorkloadId};
pub use pod::*;
pub use policy::*;

pub type Labels = BTreeMap<String, String>;

/// A section that is `None` could not be read, which differs from having nothing in it.
#[derive(Debug, Default)]
pub struct Inventory {
    pub workloads: BTreeMap<WorkloadId, Workload>,
    pub owners: Owners,
    pub nodes: Option<BTreeMap<String, Node>>,
    pub autoscalers: Option<Vec<Autoscaler>>,
    pub limit_ranges: Option<Vec<LimitRange>>,
    pub quotas: Option<Vec<Quota>>,
    pub budgets: Option<Vec<DisruptionBudget>>,
}

impl Inventory {
    pub fn autoscalers_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Autoscaler> {
        let scales = |target: &WorkloadId| *target == workload.id || workload.owners.contains(target);
        self.autoscalers.iter().flatten().filter(move |autoscaler| scales(&autoscaler.target))
    }

    pub fn limit_ranges_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a LimitRange> {
        self.limit_ranges.iter().flatten().filter(move |range| range.namespace == namespace)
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
        self.nodes.as_ref()?.get(node)?.pool()
    }
}

/// The controller that decides what a set of pods looks like, or a pod that has none.
#[derive(Debug, Clone, Default)]
pub struct Workload {
    pub id: WorkloadId,
    pub template: Option<Template>,
    pub pods: Vec<Pod>,
    /// The controllers above this one, nearest first.
    pub owners: Vec<WorkloadId>,
    /// Why the object itself could not be read; it is then known only from its pods.
    pub unreadable: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Template {
    /// The object that holds the template: the workload, or the target of its `workloadRef`.
    pub holder: WorkloadId,
    pub api_version: String,
    /// The fields that lead from the holder to the pod spec.
    pub path: &'static [&'static str],
    pub shape: PodShape,
}

impl Workload {
    pub fn active_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| !pod.finished)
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

    pub fn runs_to_completion(&self) -> bool {
        self.id.kind != "Pod" && self.shape().is_some_and(|shape| shape.runs_to_completion)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Node {
    pub labels: Labels,
    pub allocatable: Amount,
}

impl Node {
    const POOL_LABELS: [&str; 5] = [
        "karpenter.sh/nodepool",
        "eks.amazonaws.com/nodegroup",
        "cloud.google.com/gke-nodepool",
        "kubernetes.azure.com/agentpool",
        "node.kubernetes.io/instance-type",
    ];

    pub fn pool(&self) -> Option<&str> {
        Self::POOL_LABELS.iter().find_map(|label| self.labels.get(*label)).map(String::as_str)
    }
}
