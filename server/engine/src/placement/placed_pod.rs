//! A pod as the simulator sees it, and what keeps it from being evicted.

use plimsoll_model::{Amount, Pin, PinKind, Resources};

use crate::inventory::{Container, Inventory, Node, NodeTerm, Placement, Pod, Taint, Workload};

/// The size to give each container.
pub type Sizing<'s> = &'s dyn Fn(&Workload, &Container) -> Resources;

pub fn as_they_are(_: &Workload, container: &Container) -> Resources {
    container.resources
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Platform<'a> {
    pub operating_system: Option<&'a str>,
    pub architecture: Option<&'a str>,
}

impl Platform<'_> {
    pub fn is_that_of(self, node: &Node) -> bool {
        self.operating_system.is_none_or(|operating_system| operating_system == node.operating_system())
            && self.architecture.zip(node.architecture()).is_none_or(|(text, other)| text == other)
    }
}

#[derive(Clone)]
pub struct PlacedPod<'a> {
    pub workload: &'a Workload,
    pub pod: &'a Pod,
    pub requests: Amount,
    /// The room that it really takes: the larger of its requests and, where a plan counts it, its use.
    pub load: Amount,
    /// That of the node it runs on. Its image may run on no other.
    pub platform: Platform<'a>,
    /// The CSI driver of each of its volumes that has one.
    pub drivers: Vec<&'a str>,
    /// Where each of its volumes can be attached.
    pub volumes: Vec<&'a [NodeTerm]>,
    /// A claim whose volume is not known.
    unknown_claim: Option<&'a str>,
    lacks_attach_limits: bool,
}

impl<'a> PlacedPod<'a> {
    pub fn new(inventory: &'a Inventory, workload: &'a Workload, pod: &'a Pod, sizing: Sizing) -> Self {
        let volume = |claim: &String| inventory.volumes.get(&(workload.id.namespace.clone(), claim.clone()));
        let claims = &pod.shape.placement.claims;
        // Its replacement comes from the template, which may ask for more.
        let template = workload.template.as_ref().filter(|_| !pod.is_sized_by_vpa);
        let next = pod.shape.effective_requests(|container| {
            sizing(workload, template.and_then(|from| from.shape.container(&container.name)).unwrap_or(container))
        });
        let requests = pod.shape.effective_requests(|container| sizing(workload, container)).max(next);
        let home = pod.node.as_ref().and_then(|name| inventory.nodes.as_ref()?.get(name));
        let ephemeral = pod.shape.placement.ephemeral_volumes.iter().map(|volume| format!("{}-{volume}", pod.name));
        let driver = |claim| inventory.drivers.get(&(workload.id.namespace.clone(), claim)).map(String::as_str);
        let drivers: Vec<_> = claims.iter().cloned().chain(ephemeral).filter_map(driver).collect();
        Self {
            workload,
            pod,
            requests,
            load: requests,
            platform: Platform {
                operating_system: home.map(Node::operating_system),
                architecture: home.and_then(Node::architecture),
            },
            lacks_attach_limits: inventory.lacks_attach_limits && !drivers.is_empty(),
            drivers,
            volumes: claims.iter().filter_map(volume).map(Vec::as_slice).collect(),
            unknown_claim: claims.iter().find(|claim| volume(claim).is_none()).map(String::as_str),
        }
    }

    /// A pod that is ending frees its room, except a StatefulSet's, which comes back under the same name.
    pub fn all(inventory: &'a Inventory, sizing: Sizing) -> impl Iterator<Item = Self> {
        inventory.workloads.values().flat_map(move |workload| {
            let staying = workload.active_pods().filter(|pod| !pod.terminating || workload.id.kind == "StatefulSet");
            staying.map(move |pod| Self::new(inventory, workload, pod, sizing))
        })
    }

    /// A pod of unknown use stays at its requests.
    pub fn counting_use(self) -> Self {
        Self { load: self.requests.max(self.pod.peak_use.unwrap_or_default()), ..self }
    }

    pub fn namespace(&self) -> &'a str {
        &self.workload.id.namespace
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.namespace(), self.pod.name)
    }

    pub fn placement(&self) -> &'a Placement {
        &self.pod.shape.placement
    }

    pub fn goes_with_its_node(&self) -> bool {
        self.workload.is_daemon() || self.pod.is_mirror
    }

    /// What it has that the simulator cannot follow.
    pub fn unmodelled(&self) -> Option<String> {
        let claim =
            self.unknown_claim.map(|claim| format!("claim {claim}, whose volume is not bound or cannot be read"));
        let declared = self.workload.template.as_ref().and_then(|template| template.shape.placement.unmodelled.clone());
        let limits = self.lacks_attach_limits.then(|| "a CSI volume, and csinodes cannot be read".to_owned());
        self.placement().unmodelled.clone().or(declared).or(claim).or(limits)
    }

    /// Every reason not to evict it.
    pub fn pins(&self, inventory: &Inventory) -> Vec<Pin> {
        let budgets = inventory.budgets_in(self.namespace()).filter(|budget| budget.selector.matches(&self.pod.labels));
        let budget = match budgets.collect::<Vec<_>>()[..] {
            [] => None,
            [only] => (only.disruptions_allowed.unwrap_or(0) == 0)
                .then(|| format!("is under PodDisruptionBudget {}, which allows no disruption now", only.name)),
            [first, second, ..] => Some(format!(
                "is under PodDisruptionBudgets {} and {}, and with two no eviction is accepted",
                first.name, second.name
            )),
        };
        let is_bare = self.workload.id.kind == "Pod";
        let cordon =
            Taint { key: "node.kubernetes.io/unschedulable".into(), effect: "NoSchedule".into(), value: String::new() };
        let returns = self.placement().nodes.tolerates(&Node { taints: vec![cordon], ..Node::default() });
        let pins = [
            (
                PinKind::DoNotDisrupt,
                self.pod.protection.as_ref().map(|annotation| format!("is annotated {annotation}")),
            ),
            (PinKind::Budget, budget),
            (PinKind::BarePod, is_bare.then(|| "is a bare pod, which no controller would create again".into())),
            (
                PinKind::LocalStorage,
                self.pod.local_volume.as_ref().map(|name| format!("keeps data in local storage, in volume {name}")),
            ),
            (
                PinKind::Job,
                self.workload.runs_to_completion().then(|| "is a running Job, whose work would be lost".into()),
            ),
            (PinKind::Unmodelled, self.unmodelled().map(|rule| format!("cannot be simulated: it has {rule}"))),
            (
                PinKind::Affinity,
                returns.then(|| "tolerates a cordon, so its replacement could come straight back".into()),
            ),
        ];
        let pin =
            |(kind, why): (_, Option<String>)| Some(Pin { kind, reason: format!("Pod {} {}.", self.name(), why?) });
        pins.into_iter().filter_map(pin).collect()
    }
}
