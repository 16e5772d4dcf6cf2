//! The nodes that a pool could be given.

use std::borrow::Cow;
use std::collections::BTreeSet;

use plimsoll_model::{Amount, InstanceType};

use super::catalogue::steady_price;
use super::cloud::{Cloud, family, is_burstable};
use super::mix::Size;
use super::what_if::Question;
use crate::inventory::{ARCH, CAPACITY_TYPE, Counts, HOSTNAME, INSTANCE_TYPE, Labels, Node, Taint, ZONE};
use crate::placement::{NodeId, PodId, Simulator};

pub const GPU: &str = "nvidia.com/gpu";
const DISK: &str = "ephemeral-storage";
/// Labels that describe a machine, and so are not handed on from a pool's old nodes to its new ones.
const MACHINE_LABELS: [&str; 13] = [
    "karpenter.k8s.aws/",
    "karpenter.k8s.gcp/",
    "karpenter.azure.com/",
    "kubernetes.azure.com/sku-",
    "cloud.google.com/machine-family",
    "cloud.google.com/gke-provisioning",
    "beta.kubernetes.io/",
    "failure-domain.beta.kubernetes.io/",
    "eks.amazonaws.com/capacityType",
    "cloud.google.com/gke-spot",
    "cloud.google.com/gke-preemptible",
    "kubernetes.azure.com/scalesetpriority",
    HOSTNAME,
];
const PASSING_TAINTS: [&str; 4] = ["node.kubernetes.io/", "karpenter.sh/", "ToBeDeletedBy", "DeletionCandidateOf"];

#[derive(Clone)]
pub struct Offer<'a> {
    pub instance: &'a InstanceType,
    pub price: f64,
    /// With the room that DaemonSets leave.
    pub node: Node,
}

/// What all of a pool's nodes have in common.
#[derive(Debug, Clone, Default)]
pub struct PoolTraits {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub zones: BTreeSet<String>,
}

impl PoolTraits {
    pub fn of(nodes: &[&Node]) -> Self {
        let mut labels = nodes[0].labels.clone();
        let mut taints = nodes[0].taints.clone();
        labels.retain(|key, value| {
            !MACHINE_LABELS.iter().any(|prefix| key.starts_with(prefix))
                && nodes.iter().all(|node| node.label(key) == Some(value))
        });
        taints.retain(|taint| {
            !PASSING_TAINTS.iter().any(|prefix| taint.key.starts_with(prefix))
                && nodes.iter().all(|node| node.taints.contains(taint))
        });
        Self { labels, taints, zones: nodes.iter().filter_map(|node| node.labels.get(ZONE)).cloned().collect() }
    }
}

pub fn need(simulator: &Simulator, pod: PodId) -> Size {
    let placed_pod = &simulator.placed_pods[pod];
    [placed_pod.load.cores, placed_pod.load.bytes, 1.0, placed_pod.pod.shape.extended.get(GPU).copied().unwrap_or(0.0)]
}

impl Offer<'_> {
    pub fn room(&self) -> Size {
        [
            self.node.allocatable.cores,
            self.node.allocatable.bytes,
            self.node.extended["pods"],
            self.instance.gpus.into(),
        ]
    }

    pub fn zone(&self) -> Option<&str> {
        self.node.label(ZONE)
    }

    /// Whether it has the room for all of `pods`, and their rules about nodes allow it.
    pub fn holds(&self, simulator: &Simulator, pods: &[PodId]) -> bool {
        let has = |name: &String| self.node.extended.contains_key(name);
        (0..4).all(|part| pods.iter().map(|&pod| need(simulator, pod)[part]).sum::<f64>() <= self.room()[part] + 1e-9)
            && pods.iter().all(|&pod| {
                simulator.would_allow(pod, &self.node) && simulator.placed_pods[pod].pod.shape.extended.keys().all(has)
            })
    }

    pub fn launch(&self, simulator: &mut Simulator) -> NodeId {
        let mut node = self.node.clone();
        let name = format!("new node {}", simulator.nodes().len());
        node.labels.insert(HOSTNAME.into(), name.clone());
        simulator.add(name.into(), Cow::Owned(node))
    }
}

/// The cheapest first.
pub fn offers<'a>(question: &Question<'a>, nodes: &[&Node], traits: &PoolTraits) -> Vec<Offer<'a>> {
    let Question { inventory, catalogue, options, sizing, .. } = *question;
    let known = || nodes.iter().filter_map(|node| catalogue.type_of(node));
    let mut arches: BTreeSet<_> = nodes
        .iter()
        .filter_map(|node| node.label(ARCH))
        .chain(known().map(|instance_type| &*instance_type.arch))
        .collect();
    arches.extend(arches.is_empty().then_some("amd64"));
    let (cards, families): (BTreeSet<_>, BTreeSet<_>) =
        known().map(|instance_type| (&*instance_type.gpu_name, family(&instance_type.name))).unzip();
    let cloud = Cloud::of_node(nodes[0]);
    // Outside AWS it is the pool's network that limits a node's pods, and not the node's type.
    let pool_pods = nodes.iter().filter_map(|node| node.extended.get("pods").copied()).reduce(f64::min);
    let pool_pods = pool_pods.filter(|_| matches!(cloud, Some(Cloud::Google | Cloud::Azure)));
    let largest = nodes
        .iter()
        .map(|node| node.allocatable.cores.ceil())
        .fold(f64::from(options.most_cores.unwrap_or(32)), f64::max);
    let is_offered = |instance_type: &&InstanceType| {
        let is_own_family = families.contains(&family(&instance_type.name));
        let has_own_card = match &*instance_type.gpu_name {
            "" => instance_type.gpus == 0 || is_own_family,
            card => cards.contains(card),
        };
        (options.any_arch || arches.contains(&*instance_type.arch))
            && cloud.zip(Cloud::of_type(&instance_type.name)).is_none_or(|(own, its)| own == its)
            && instance_type.allocatable.cores <= largest
            && has_own_card
            && (is_own_family || !is_burstable(&instance_type.name))
    };
    let daemons = inventory.workloads.values().filter(|workload| workload.is_daemon()).filter_map(|workload| {
        let requests = workload.shape()?.effective_requests(|container| sizing(workload, container));
        let load = workload.active_pods().filter_map(|pod| pod.peak_use).fold(requests, Amount::max);
        Some((&workload.template.as_ref()?.shape.placement.nodes, load))
    });
    let daemons: Vec<_> = daemons.collect();
    let disk = nodes.iter().filter_map(|node| node.extended.get(DISK).copied()).reduce(f64::min);
    // A type's own limits are not in the catalogue, so it gets the lowest of today's.
    let mut attach_limits = Counts::new();
    for (driver, &limit) in nodes.iter().flat_map(|node| &node.attach_limits) {
        let lowest = attach_limits.entry(driver.clone()).or_insert(limit);
        *lowest = lowest.min(limit);
    }
    let zones: Vec<_> = if traits.zones.is_empty() { vec![None] } else { traits.zones.iter().map(Some).collect() };

    // Storage drivers repeat the zone under labels of their own, which volumes select.
    let zone_keys: Vec<_> = nodes[0]
        .labels
        .iter()
        .filter(|(_, value)| Some(value.as_str()) == nodes[0].label(ZONE))
        .map(|(zone, ..)| zone.as_str())
        .collect();
    let mut offers = Vec::new();
    for instance in catalogue.in_region(nodes[0].region()).filter(is_offered) {
        let its_family = family(&instance.name);
        let family_label = match cloud {
            Some(Cloud::Google) => ("cloud.google.com/machine-family", &*its_family),
            Some(Cloud::Azure) => ("karpenter.azure.com/sku-family", its_family.get(..1).unwrap_or_default()),
            _ => ("karpenter.k8s.aws/instance-family", &*its_family),
        };
        let prices = [
            ("on-demand", steady_price(instance)),
            ("spot", instance.spot.filter(|_| options.spot && instance.on_demand.is_some())),
        ];
        for (capacity_type, price) in prices.into_iter().filter_map(|(kind, price)| Some((kind, price?))) {
            for zone in &zones {
                let mut node = Node {
                    labels: traits.labels.clone(),
                    taints: traits.taints.clone(),
                    attach_limits: attach_limits.clone(),
                    ..Node::default()
                };
                let values = [
                    (INSTANCE_TYPE, &*instance.name),
                    (ARCH, &instance.arch),
                    (CAPACITY_TYPE, capacity_type),
                    family_label,
                ];
                node.labels.extend(
                    values
                        .into_iter()
                        .chain(
                            zone.iter()
                                .flat_map(|zone| zone_keys.iter().chain([&ZONE]).map(|&key| (key, zone.as_str()))),
                        )
                        .map(|(key, value)| (key.into(), value.into())),
                );
                let overhead: Vec<Amount> =
                    daemons.iter().filter(|entry| entry.0.allows("", &node)).map(|entry| entry.1).collect();
                node.allocatable = instance.allocatable - overhead.iter().copied().sum();
                let slots = pool_pods.unwrap_or(instance.max_pods.into()) - overhead.len() as f64;
                let counts = [("pods", Some(slots)), (GPU, Some(instance.gpus.into())), (DISK, disk)];
                node.extended = counts.into_iter().filter_map(|(name, count)| Some((name.into(), count?))).collect();
                if slots > 0.0 && Amount::default().fits(node.allocatable) {
                    offers.push(Offer { instance, price, node });
                }
            }
        }
    }
    offers.sort_by(|a, b| a.price.total_cmp(&b.price));
    offers
}
