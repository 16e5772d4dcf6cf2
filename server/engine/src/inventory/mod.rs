//! What runs in the cluster, in the terms that the arithmetic needs.

mod autoscaler;
mod indexed;
mod labels;
mod measure;
mod node;
mod owners;
mod placement;
mod pod;
mod policy;
mod rollout;
mod rules;
mod runtime;
mod sharing;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

pub use autoscaler::*;
pub use indexed::{Indexed, Keyed};
pub use labels::Labels;
pub use measure::Measure;
pub use node::*;
pub use owners::{APP_LABELS, Owners, queue_name, stem};
pub use placement::*;
use plimsoll_model::{Amount, NO_TEAM, Resources, WorkloadId};
pub use pod::*;
pub use policy::*;
pub use rollout::*;
pub use rules::{SETTING_NAMES, SizingRules};
pub use runtime::{Literal, MemorySetting};
pub use sharing::{ByNamespace, Shared};
pub use workloads::Workloads;

use crate::usage::MOST_PLAUSIBLE;

/// Amounts by the name of their resource.
pub type Counts = BTreeMap<String, f64>;

/// A section that is `None` could not be read, which differs from having nothing in it.
#[derive(Debug, Clone, Default)]
pub struct Inventory {
    pub workloads: Workloads,
    pub owners: Owners,
    pub nodes: Option<Shared<BTreeMap<String, Node>>>,
    pub autoscalers: Option<Indexed<Autoscaler>>,
    pub limit_ranges: Option<Indexed<LimitRange>>,
    /// The rules of LimitRanges for whole pods.
    pub pod_limit_ranges: Indexed<LimitRange>,
    pub quotas: Option<Indexed<Quota>>,
    pub budgets: Option<Indexed<DisruptionBudget>>,
    /// Where the volume of each bound claim can be attached, by namespace and name. No terms is anywhere.
    pub volumes: Shared<BTreeMap<(String, String), Vec<NodeTerm>>>,
    /// The CSI driver of each bound claim that has one.
    pub drivers: Shared<BTreeMap<(String, String), String>>,
    /// Whether CSINodes cannot be read, so that the nodes' attach limits are unknown.
    pub lacks_attach_limits: bool,
    /// Whether namespaces cannot be read, so that the rules on them are unknown.
    pub lacks_namespaces: bool,
    /// The most CPU, and the most memory, that a node has to give.
    pub largest_node: Option<Amount>,
}

impl Inventory {
    pub fn autoscalers_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Autoscaler> {
        let targets = std::iter::once(&workload.id).chain(&workload.owners);
        targets.flat_map(|target| self.autoscalers.iter().flat_map(|all| all.aimed_at(target)))
    }

    pub fn cpu_scaler_of<'a>(&'a self, workload: &'a Workload) -> Option<&'a Autoscaler> {
        self.autoscalers_of(workload).find(|autoscaler| autoscaler.targets_on(Resource::Cpu).next().is_some())
    }

    /// The autoscaler that scales on a container's request, and at what percentage of it.
    pub fn scaler_of<'a>(
        &'a self,
        workload: &'a Workload,
        container: &str,
        resource: Resource,
    ) -> Option<(&'a Autoscaler, u32)> {
        let is_meant = |target: &&UtilizationTarget| {
            target.resource == resource && target.container.as_deref().is_none_or(|only| only == container)
        };
        self.autoscalers_of(workload)
            .find_map(|autoscaler| Some((autoscaler, autoscaler.utilization.iter().find(is_meant)?.percent)))
    }

    /// The most that a container could be given. What it has today may be for a node that is not there just now.
    pub fn supply(&self, current: &Resources) -> Amount {
        self.largest_node.unwrap_or(MOST_PLAUSIBLE).max(current.requests()).max(current.limits())
    }

    /// The quota or LimitRange under which a new pod cannot be without a limit.
    pub fn why_limit_is_compulsory(&self, workload: &Workload, resource: Resource) -> Option<String> {
        let namespace = &workload.id.namespace;
        let pod = workload.shape()?;
        let entry = if resource == Resource::Cpu { "limits.cpu" } else { "limits.memory" };
        let needs_limit = |range: &&LimitRange| {
            let Bounds { max, max_ratio, default_limit, .. } = range.bounds(resource);
            max.or(max_ratio).or(default_limit).is_some()
        };
        // For a range on whole pods, one container's limit is enough.
        let of_pods = self.pod_limit_ranges_in(namespace).filter(|_| resource.limit(&pod.totals()).is_none());
        let range = self.limit_ranges_in(namespace).chain(of_pods).find(needs_limit);
        // Advice gives a BestEffort pod requests, and so may move it into a quota's scope.
        let with_requests =
            || pod.resized(|container| Resources { memory_request_bytes: Some(1), ..container.resources });
        let quota =
            self.quotas_in(namespace).find(|quota| quota.hard.contains_key(entry) && quota.counts(&with_requests()));
        let quota = quota.filter(|_| pod.pod_level == Resources::default());
        range.map(|range| format!("LimitRange {}", range.name)).or(quota.map(|quota| format!("Quota {}", quota.name)))
    }

    pub fn pod_limit_ranges_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a LimitRange> {
        self.pod_limit_ranges.of(namespace).iter()
    }

    pub fn limit_ranges_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a LimitRange> {
        self.limit_ranges.iter().flat_map(|all| all.of(namespace))
    }

    /// What a container that declares `resources` gets, once LimitRanges have filled in their defaults.
    pub fn admitted(&self, namespace: &str, resources: Resources) -> Resources {
        let whole = |bytes: Option<f64>| bytes.map(|bytes| bytes.ceil() as u64);
        self.limit_ranges_in(namespace).fold(resources, |resources, LimitRange { cpu, memory, .. }| Resources {
            cpu_request_cores: resources.cpu_request_cores.or(cpu.default_request),
            cpu_limit_cores: resources.cpu_limit_cores.or(cpu.default_limit),
            memory_request_bytes: resources.memory_request_bytes.or(whole(memory.default_request)),
            memory_limit_bytes: resources.memory_limit_bytes.or(whole(memory.default_limit)),
        })
    }

    pub fn quotas_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Quota> {
        self.quotas.iter().flat_map(|all| all.of(namespace))
    }

    pub fn budgets_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a DisruptionBudget> {
        let in_namespace = self.budgets_in(&workload.id.namespace);
        in_namespace.filter(|budget| workload.active_pods().any(|pod| budget.selector.matches(&pod.labels)))
    }

    pub fn budgets_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a DisruptionBudget> {
        self.budgets.iter().flat_map(|all| all.of(namespace))
    }

    pub fn pool_of(&self, node: &str) -> Option<&str> {
        self.nodes.as_ref()?.get(node)?.pool().map(|(_, name)| name)
    }
}

/// The controller that decides what a set of pods looks like, or a pod that has none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Workload {
    pub id: WorkloadId,
    pub template: Option<Template>,
    pub pods: Vec<Pod>,
    pub rollout: Rollout,
    pub labels: Labels,
    pub namespace_labels: Labels,
    /// By the label that the install has for teams.
    pub team: Option<String>,
    /// Whether it is annotated to be left out of automation.
    pub opted_out: bool,
    pub rules: SizingRules,
    /// Empty where the object could not be read.
    pub api_version: String,
    /// The controllers above this one, nearest first.
    pub owners: Vec<WorkloadId>,
    /// Why the object itself could not be read; it is then known only from its pods.
    pub unreadable: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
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

    /// The pod's own, else its workload's, else its namespace's.
    pub fn label_of<'a>(&'a self, pod: &'a Pod, key: &str) -> Option<&'a String> {
        [&pod.labels, &self.labels, &self.namespace_labels].into_iter().find_map(|labels| labels.get(key))
    }

    /// The same for its pods in general.
    pub fn label(&self, key: &str) -> Option<&String> {
        let of_pods =
            self.template.iter().map(|template| &template.labels).chain(self.pods.first().map(|pod| &pod.labels));
        of_pods.chain([&self.labels, &self.namespace_labels]).find_map(|labels| labels.get(key))
    }

    /// Everything is of the team without a name.
    pub fn is_of_team(&self, team: &str) -> bool {
        team.is_empty() || self.team.as_deref().unwrap_or(NO_TEAM).eq_ignore_ascii_case(team)
    }

    pub fn is_asleep(&self) -> bool {
        self.rollout.asleep_from.is_some()
    }

    /// Its count while it is awake.
    pub fn waking_replicas(&self) -> usize {
        self.rollout.asleep_from.unwrap_or_else(|| self.replicas())
    }

    /// What it will request again when it wakes.
    pub fn sleeping_requests(&self) -> Amount {
        let pods = self.rollout.asleep_from.filter(|_| !self.runs_to_completion());
        pods.zip(self.shape()).map(|(pods, shape)| shape.requests() * pods as f64).unwrap_or_default()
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

    /// Its shape, and then each kind of pod that has some other container. An operator may run a head and workers.
    pub fn shapes(&self) -> impl Iterator<Item = &PodShape> {
        let mut shapes = Vec::from_iter(self.shape());
        for pod in self.pods.iter().filter(|pod| !pod.finished || self.template.is_none()) {
            let is_known =
                |container: &Container| shapes.iter().any(|shape| shape.container(&container.name).is_some());
            if !pod.shape.containers.iter().all(is_known) {
                shapes.push(&pod.shape);
            }
        }
        shapes.into_iter()
    }

    /// Every container that its pods run, once for each name.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        let mut names = BTreeSet::new();
        self.shapes().flat_map(|shape| &shape.containers).filter(move |container| names.insert(&container.name))
    }

    /// Whether the kubelet's static CPU manager may have pinned the container to its cores.
    pub fn has_whole_cores(&self, container: &str) -> bool {
        let declared = self.template.as_ref().map(|template| &template.shape);
        declared.into_iter().chain(self.shapes()).filter(|shape| shape.is_guaranteed()).any(|shape| {
            let cores = shape.container(container).and_then(|container| container.resources.cpu_limit_cores);
            cores.is_some_and(|cores| cores.fract() == 0.0)
        })
    }

    /// Whether a webhook added this container, so that the template does not have it.
    pub fn is_injected(&self, container: &str) -> bool {
        self.template.as_ref().is_some_and(|template| template.shape.container(container).is_none())
    }

    /// By the template and what is injected, since VPA may have rewritten the running pods.
    pub fn is_declared_guaranteed(&self) -> bool {
        let declared = |name| self.template.as_ref()?.shape.container(name);
        let containers = self.shape().map_or(&[][..], |shape| &shape.containers);
        !containers.is_empty()
            && containers
                .iter()
                .all(|container| declared(&container.name).unwrap_or(container).resources.is_guaranteed())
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
