//! Each pool's pods on other instance types. The packer proposes by size, and the simulator holds it to every rule.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_model::{Amount, Cost, InstanceType, WhatIfQuery};

use super::catalogue::{Catalogue, is_estimate, steady_price};
use super::cloud::Cloud;
use super::karpenter::Consolidator;
use super::mix::{self, Machine, Shape};
use super::node_pool::{Consolidation, NodePool};
pub use super::offers::PoolTraits;
use super::offers::{Offer, need, offers};
use crate::inventory::{HOSTNAME, Inventory, NODE_POOL, Node};
use crate::placement::{NodeId, PlacedPod, PodId, Policy, Simulator, Sizing, Standing};

/// Other types that a generated pool may fall back on, for each in its mix.
const FALLBACKS: usize = 3;

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub inventory: &'a Inventory,
    pub catalogue: &'a Catalogue,
    pub options: &'a WhatIfQuery,
    pub sizing: Sizing<'a>,
    /// Karpenter's, by name.
    pub node_pools: &'a BTreeMap<String, NodePool>,
}

/// A node that exists, or would.
#[derive(Debug, Clone)]
pub struct Planned<'a> {
    pub instance: Option<&'a InstanceType>,
    pub is_new: bool,
    pub is_spot: bool,
    pub price: Option<f64>,
    pub allocatable: Amount,
}

#[derive(Debug, Default)]
pub struct PoolAnswer<'a> {
    pub today: Vec<Planned<'a>>,
    pub karpenter: Vec<Planned<'a>>,
    pub best: Vec<Planned<'a>>,
    /// For an hour.
    pub lower_bound: f64,
    pub kept: Vec<String>,
    /// With only the labels that pods ask for.
    pub traits: PoolTraits,
    pub cloud: Option<Cloud>,
    /// The mix's types, their fallbacks and today's.
    pub types: BTreeMap<&'a str, &'a InstanceType>,
}

impl<'a> Planned<'a> {
    pub(super) fn new(offer: &Offer<'a>) -> Self {
        let Offer { instance, price, ref node } = *offer;
        Self {
            instance: Some(instance),
            is_new: true,
            is_spot: node.is_spot(),
            price: Some(price),
            allocatable: instance.allocatable,
        }
    }

    fn existing(catalogue: &'a Catalogue, node: &Node) -> Self {
        Self {
            instance: catalogue.type_of(node),
            is_new: false,
            is_spot: node.is_spot(),
            price: catalogue.list_price(node),
            allocatable: node.allocatable,
        }
    }

    pub fn cost(&self) -> Cost {
        let is_estimate = self.instance.is_some_and(|row| is_estimate(row, self.is_spot));
        Cost { estimated: is_estimate.into(), ..Cost::hourly(self.price) }
    }

    pub fn fallback_price(&self) -> Option<f64> {
        self.instance
            .and_then(|instance_type| if self.is_spot { instance_type.on_demand } else { steady_price(instance_type) })
    }
}

impl<'a> Question<'a> {
    pub fn answer(&self) -> BTreeMap<&'a str, PoolAnswer<'a>> {
        let mut pools = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (id, node) in self.inventory.nodes.iter().flat_map(|nodes| nodes.values()).enumerate() {
            pools.entry(node.pool_name()).or_default().extend([(id, node)]);
        }
        let placed_pods = || {
            PlacedPod::all(self.inventory, self.sizing).map(|mut placed_pod| {
                placed_pod.platform.architecture.take_if(|_| self.options.any_arch);
                placed_pod
            })
        };
        let mut packed = Simulator::new(self.inventory, placed_pods().map(PlacedPod::counting_use).collect());
        // Karpenter goes by requests alone.
        let mut consolidated = Simulator::new(self.inventory, placed_pods().collect());
        let templates =
            self.inventory.workloads.values().filter_map(|workload| Some(&workload.template.as_ref()?.shape.placement));
        let rules = templates.chain(packed.placed_pods.iter().map(|placed| placed.placement()));
        let asked: BTreeSet<_> = rules.flat_map(|placement| placement.nodes.keys()).collect();
        let answers = pools.into_iter().map(|(name, (ids, nodes))| {
            let (traits, cloud) = (PoolTraits::of(&nodes), Cloud::of_node(nodes[0]));
            let offers = offers(self, &nodes, &traits);
            let today: Vec<_> = nodes.iter().map(|node| Planned::existing(self.catalogue, node)).collect();
            let labels = traits.labels.clone().into_iter().filter(|(key, _)| asked.contains(key)).collect();
            let (allowed, consolidation) = self.under_karpenter(nodes[0], &offers);
            let nodes = || ids.iter().copied().zip(today.clone()).collect();
            let answer = Repacker { simulator: &mut packed, offers: &offers, launched: Vec::new() }.repack(nodes());
            let karpenter =
                Consolidator { simulator: &mut consolidated, offers: &allowed, consolidation, nodes: nodes() }
                    .settle(self);
            (name, PoolAnswer { today, karpenter, cloud, traits: PoolTraits { labels, ..traits }, ..answer })
        });
        answers.collect()
    }

    /// What Karpenter may launch in a node's pool, and which nodes it may disrupt.
    fn under_karpenter(&self, node: &Node, offers: &[Offer<'a>]) -> (Vec<Offer<'a>>, Consolidation) {
        match node.label(NODE_POOL).map(|name| self.node_pools.get(name)) {
            // A pool that is not Karpenter's yet has no rules.
            None => (offers.to_vec(), Consolidation::Underutilized),
            Some(Some(pool)) => {
                (offers.iter().filter(|offer| pool.allows(offer)).cloned().collect(), pool.consolidation)
            }
            Some(None) => (Vec::new(), Consolidation::Underutilized),
        }
    }
}

struct Repacker<'s, 'a> {
    simulator: &'s mut Simulator<'a>,
    offers: &'s [Offer<'a>],
    launched: Vec<(NodeId, &'s Offer<'a>)>,
}

impl<'s, 'a> Repacker<'s, 'a> {
    fn repack(mut self, old: Vec<(NodeId, Planned<'a>)>) -> PoolAnswer<'a> {
        let mut kept: BTreeMap<_, _> = old.iter().filter_map(|(id, _)| Some((*id, self.why_kept(*id)?))).collect();
        let leaving = old.iter().map(|(node, ..)| *node).filter(|id| !kept.contains_key(id));
        let homes: BTreeMap<_, _> =
            leaving.flat_map(|id| self.simulator.movers(id).into_iter().map(move |pod| (pod, id))).collect();
        for &pod in homes.keys() {
            self.simulator.lift(pod);
        }
        // Old nodes stay as places to spread over, as they do while a pool is being replaced.
        for (id, _) in old.iter() {
            self.simulator.set_standing(*id, Standing::Cordoned);
        }

        let (shapes, mut pods_of, machines) = self.describe(homes.keys().copied());
        let mut waiting = Vec::new();
        for (machine, load) in mix::cheapest(&shapes, &machines) {
            let pods: Vec<_> =
                load.iter().flat_map(|&(shape, count)| pods_of[shape].drain(..count).collect::<Vec<_>>()).collect();
            let node = self.launch(self.in_emptiest_zone(&self.offers[machine], &pods));
            waiting.extend(pods.into_iter().map(|pod| (pod, node)));
        }
        // A pod that spread or affinity refuses now may be let in once the others are placed.
        while waiting
            .extract_if(.., |&mut (pod, node)| self.simulator.place_among(pod, node..node + 1, Policy::First).is_some())
            .count()
            > 0
        {}
        for pod in waiting.into_iter().map(|(pod, ..)| pod).chain(pods_of.into_iter().flatten()) {
            if !self.find_room(pod) {
                let refusal = self.simulator.explain(pod);
                self.simulator.put(pod, homes[&pod]);
                kept.insert(
                    homes[&pod],
                    format!("no new node takes pod {}: {}", self.simulator.placed_pods[pod].name(), refusal.reason),
                );
            }
        }

        let staying = || old.iter().filter(|(id, _)| kept.contains_key(id)).map(|(_, node)| node.clone());
        let new: Vec<_> = self.launched.iter().filter_map(|&(id, offer)| self.smallest_for(id, offer)).collect();
        let fallbacks = new.iter().flat_map(|offer| {
            let mut larger: Vec<_> = self
                .offers
                .iter()
                .filter(|other| (0..4).all(|part| other.room()[part] >= offer.room()[part] * 0.95))
                .map(|other| other.instance)
                .collect();
            larger.dedup_by_key(|other| &other.name);
            larger.into_iter().take(FALLBACKS + 1).chain([offer.instance])
        });
        // With today's types, every pod that fits a node today still fits one, a CronJob's too, and no node drifts.
        let todays = old.iter().filter_map(|(_, node)| node.instance).filter(|_| !new.is_empty());
        PoolAnswer {
            types: fallbacks.chain(todays).map(|instance_type| (instance_type.name.as_str(), instance_type)).collect(),
            best: staying().chain(new.iter().map(|offer| Planned::new(offer))).collect(),
            lower_bound: mix::lower_bound(&shapes, &machines) + staying().filter_map(|node| node.price).sum::<f64>(),
            kept: kept.iter().map(|(&id, why)| format!("{}: {why}.", self.simulator.name(id))).collect(),
            ..PoolAnswer::default()
        }
    }

    fn why_kept(&self, node: NodeId) -> Option<String> {
        let of_pod = |pod: PodId| {
            let placed_pod = &self.simulator.placed_pods[pod];
            let is_offered = self.offers.iter().any(|offer| offer.holds(self.simulator, &[pod]));
            let unmodelled = placed_pod.unmodelled().map(|rule| format!("pod {} has {rule}", placed_pod.name()));
            unmodelled.or((!is_offered).then(|| format!("no offered type suits pod {}", placed_pod.name())))
        };
        let is_control_plane = self.simulator.node(node).is_control_plane();
        is_control_plane
            .then(|| "it is a control-plane node".into())
            .or_else(|| self.simulator.movers(node).into_iter().find_map(of_pod))
    }

    /// The pods and offers in the packer's terms, and the pods of each shape.
    fn describe(&self, pods: impl Iterator<Item = PodId>) -> (Vec<Shape>, Vec<Vec<PodId>>, Vec<Machine>) {
        let simulator = &*self.simulator;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for pod in pods {
            let workload = simulator.placed_pods[pod].workload;
            let rules = simulator.placed_pods[pod].placement();
            let is_alone =
                !rules.host_ports.is_empty() || rules.anti_affinity.iter().any(|term| term.topology_key == HOSTNAME);
            let skews = rules
                .spreads
                .iter()
                .filter(|spread| spread.is_required() && spread.topology_key == HOSTNAME)
                .map(|spread| spread.max_skew);
            // Losing one node never takes more than half of a workload.
            let half = (workload.replicas() > 1).then(|| workload.replicas().div_ceil(2));
            let most = skews.chain(half).chain(is_alone.then_some(1)).min().map(|most| (most, &workload.id));
            groups.entry((simulator.class(pod), need(simulator, pod).map(f64::to_bits), most)).or_default().push(pod);
        }
        let examples: BTreeMap<_, _> = groups.iter().map(|(key, pods)| (key.0, pods[0])).collect();
        let shapes = groups.iter().map(|((class, need, most), pods)| Shape {
            need: need.map(f64::from_bits),
            count: pods.len(),
            most_per_machine: most.map_or(usize::MAX, |(most, ..)| most),
            class: examples.range(..class).count(),
        });
        let machines = self.offers.iter().map(|offer| Machine {
            room: offer.room(),
            price: offer.price,
            allows: examples.values().map(|&pod| simulator.would_allow(pod, &offer.node)).collect(),
        });
        (shapes.collect(), groups.into_values().collect(), machines.collect())
    }

    fn launch(&mut self, offer: &'s Offer<'a>) -> NodeId {
        self.launched.push((offer.launch(self.simulator), offer));
        self.launched[self.launched.len() - 1].0
    }

    fn in_emptiest_zone(&self, offer: &'s Offer<'a>, pods: &[PodId]) -> &'s Offer<'a> {
        let same = self.offers.iter().filter(|candidate| {
            candidate.instance == offer.instance
                && candidate.price == offer.price
                && candidate.holds(self.simulator, pods)
        });
        same.min_by_key(|offer| self.launched.iter().filter(|(_, other)| other.zone() == offer.zone()).count())
            .unwrap_or(offer)
    }

    /// On a node that is there, or else on the cheapest new one in a zone that takes it.
    fn find_room(&mut self, pod: PodId) -> bool {
        if self.simulator.place_among(pod, self.launched.iter().map(|(node, ..)| *node), Policy::Tightest).is_some() {
            return true;
        }
        let mut zones = BTreeSet::new();
        for offer in self.offers {
            if !zones.contains(&offer.zone()) && offer.holds(self.simulator, &[pod]) {
                zones.insert(offer.zone());
                let node = self.launch(offer);
                if self.simulator.place_among(pod, node..node + 1, Policy::First).is_some() {
                    return true;
                }
                self.launched.pop();
                self.simulator.remove_last();
            }
        }
        false
    }

    /// The cheapest offer in the same zone for what the node ended up with. `None` if that is nothing.
    fn smallest_for(&self, node: NodeId, offer: &'s Offer<'a>) -> Option<&'s Offer<'a>> {
        let pods = Some(self.simulator.residents(node)).filter(|pods| !pods.is_empty())?;
        Some(
            self.offers
                .iter()
                .find(|candidate| candidate.zone() == offer.zone() && candidate.holds(self.simulator, pods))
                .unwrap_or(offer),
        )
    }
}
