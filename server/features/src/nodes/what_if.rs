//! The engine's what-if, added up and with its NodePools.

use std::collections::BTreeMap;

use plimsoll_changes::yaml;
use plimsoll_cluster::resources::karpenter::NodePoolSpec;
use plimsoll_cluster::{Json, Kind};
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::inventory::{INSTANCE_TYPE, Requirement};
use plimsoll_engine::nodes::idle::Occupancy;
use plimsoll_engine::nodes::node_pool::{Consolidation, NodePool};
use plimsoll_engine::nodes::what_if::{Planned, PoolAnswer, Question};
use plimsoll_engine::placement::{Sizing, as_they_are};
use plimsoll_engine::rescaled::{as_recommended, rescaled};
use plimsoll_model::{
    Amount, AppError, AppResult, Cost, HOURS_PER_MONTH, Idle, MixRow, Outlay, PoolWhatIf, Scenario, WhatIf, WhatIfQuery,
};
use plimsoll_usage::instance::why_no_plan;
use serde::Deserialize;
use serde_json::Value;

use super::node_pool;
use super::survey::Site;

pub struct Answer {
    pub shown: WhatIf,
    /// By the name of today's pool.
    pub node_pools: BTreeMap<String, Value>,
    /// The nodes of each pool that Karpenter does not keep.
    pub old_groups: BTreeMap<String, Vec<String>>,
}

/// A scenario's nodes, and what is requested and taken on them.
#[derive(Default, Clone)]
struct Tally<'a> {
    nodes: Vec<Planned<'a>>,
    requested: Amount,
    taken: Amount,
    is_measured: bool,
}

impl<'a> Tally<'a> {
    /// DaemonSets grow and shrink with the number of nodes. A pod that `inventory` lacks leaves its work to the others.
    fn add(&mut self, nodes: &[Planned<'a>], today: &[&Occupancy], (inventory, sizing): (&Inventory, Sizing)) {
        for resident in today.iter().flat_map(|occupancy| &occupancy.residents) {
            let times = if resident.is_daemon() { nodes.len() as f64 / today.len() as f64 } else { 1.0 };
            let pods = &inventory.workloads[&resident.workload.id].pods;
            if pods.len() == resident.workload.pods.len() || pods.iter().any(|pod| pod.name == resident.pod.name) {
                self.requested = self.requested
                    + resident.pod.shape.effective_requests(|container| sizing(resident.workload, container)) * times;
            }
            (self.taken, self.is_measured) =
                (self.taken + resident.taken() * times, self.is_measured || resident.used.is_some());
        }
        self.nodes.extend_from_slice(nodes);
    }

    fn outlay(&self, scenario: Scenario) -> Outlay {
        let allocatable = self.nodes.iter().map(|node| node.allocatable).sum();
        Outlay {
            scenario,
            cost: self.nodes.iter().map(Planned::cost).sum(),
            on_demand: self.nodes.iter().map(|node| Cost::hourly(node.fallback_price())).sum(),
            allocatable,
            idle: self.is_measured.then(|| Idle::of(allocatable, self.taken)),
            idle_by_requests: Idle::of(allocatable, self.requested),
        }
    }
}

fn mix(answer: &PoolAnswer) -> Vec<MixRow> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (node, instance) in
        answer.best.iter().filter(|node| node.is_new).filter_map(|node| Some((node, node.instance?)))
    {
        groups.entry((&instance.name, node.is_spot)).or_default().push(node);
    }
    let rows = groups.into_iter().map(|((name, spot), nodes)| MixRow {
        instance_type: name.clone(),
        spot,
        allocatable: nodes[0].allocatable,
        cost: nodes.iter().map(|node| node.cost()).sum(),
    });
    rows.collect()
}

fn rules(pool: &Value) -> NodePool {
    let spec: NodePoolSpec = pool.spec();
    let disruption = &spec.disruption;
    // No saving may rest on a requirement that cannot be read.
    let read = |requirement: &Value| {
        Requirement::deserialize(requirement).unwrap_or_else(|_| Requirement::one_of(INSTANCE_TYPE, []))
    };
    let is_barred = |reason: &str| {
        disruption.budgets.iter().any(|budget| {
            matches!(budget.nodes.as_str(), "0" | "0%")
                && budget.schedule.is_none()
                && (budget.reasons.is_empty() || budget.reasons.iter().any(|listed| listed == reason))
        })
    };
    let spares_used = disruption.consolidation_policy == "WhenEmpty" || is_barred("Underutilized");
    let consolidation = match () {
        () if disruption.consolidate_after == "Never" || spec.replicas.is_some() => Consolidation::Never,
        () if spares_used && is_barred("Empty") => Consolidation::Never,
        () if spares_used => Consolidation::Empty,
        () => Consolidation::Underutilized,
    };
    NodePool { requirements: spec.template.spec.requirements.iter().map(read).collect(), consolidation }
}

pub fn answer(site: Site, options: &WhatIfQuery) -> AppResult<Answer> {
    let inventory = &*site.inventory;
    let catalogue = &*site.catalogue;
    why_no_plan(&site.instance, inventory).map_or(Ok(()), |why| Err(AppError::Failed(why)))?;
    let recommended = as_recommended(|id| site.results.assessment(id), options.basis());
    let sizing: Sizing = if options.sized { &recommended } else { &as_they_are };
    let after_sizing =
        options.sized.then(|| rescaled(inventory, site.results.with_hpa_plans(), options.basis().profile));
    let planned_for = after_sizing.as_deref().unwrap_or(inventory);
    let existing: Vec<_> = site.instance.cache.read().objects(&Kind::NODE_POOL).into_iter().flatten().collect();
    let allowed: BTreeMap<_, _> = existing.iter().map(|pool| (pool.name().to_owned(), rules(pool))).collect();
    let nodes = site.occupancies();
    let mut totals = <[Tally; 3]>::default();
    let mut pools = Vec::new();
    let mut node_pools = BTreeMap::new();
    let mut old_groups = BTreeMap::new();

    for (name, answer) in
        (Question { inventory: planned_for, catalogue, options, sizing, node_pools: &allowed }).answer()
    {
        let (names, today): (Vec<_>, Vec<_>) = nodes
            .iter()
            .filter(|(_, occupancy)| occupancy.node.pool_name() == name)
            .map(|(name, occupancy)| (name.to_string(), occupancy))
            .unzip();
        let scenarios = [
            (&answer.today, (inventory, &as_they_are as Sizing)),
            (&answer.karpenter, (planned_for, sizing)),
            (&answer.best, (planned_for, sizing)),
        ];
        let outlays =
            scenarios.into_iter().zip(&mut totals).zip(Scenario::ALL).map(|(((planned, sizing), total), &scenario)| {
                let mut other_tally = Tally::default();
                for tally in [&mut other_tally, total] {
                    tally.add(planned, &today, sizing);
                }
                other_tally.outlay(scenario)
            });
        let outlays = outlays.collect();
        let is_karpenters = today[0].node.pool().is_some_and(|(platform, _)| platform == "Karpenter");
        let node_pool =
            (!answer.types.is_empty()).then(|| node_pool::generate(name, is_karpenters, &answer, &existing));
        pools.push(PoolWhatIf {
            pool: name.into(),
            outlays,
            lower_bound: answer.lower_bound * HOURS_PER_MONTH,
            mix: mix(&answer),
            kept: answer.kept,
            node_pool: node_pool.as_ref().map(yaml),
        });
        node_pools.extend(node_pool.map(|node_pool| (name.to_owned(), node_pool)));
        old_groups.extend((!is_karpenters && !today[0].node.is_control_plane()).then(|| (name.to_owned(), names)));
    }

    let has_spot = catalogue.types().iter().any(|instance_type| instance_type.spot.is_some());
    let notes = [
        (true, format!("Prices: {}.", catalogue.source)),
        (
            true,
            "The best packing counts the larger of each pod's request and use, and puts at most half of a workload on \
             one node. Karpenter goes by requests alone, within its NodePool's requirements and disruption settings; \
             a pool that is not yet Karpenter's is taken to allow any type and to consolidate underused nodes."
                .into(),
        ),
        (
            options.spot && !has_spot,
            "The catalogue has no spot prices, so every node is on-demand. Import one that has them.".into(),
        ),
        (!catalogue.measured.is_empty(), "Every scenario is at list prices, so that they can be compared.".into()),
        (options.any_arch, "Plimsoll cannot tell whether your images run on another architecture.".into()),
        (
            totals[0].nodes.iter().any(|node| node.price.is_none()),
            "Some of today's nodes are not in the catalogue.".into(),
        ),
    ];
    let shown = WhatIf {
        currency: catalogue.currency.clone(),
        notes: notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note).collect(),
        outlays: totals.iter().zip(Scenario::ALL).map(|(total, &scenario)| total.outlay(scenario)).collect(),
        lower_bound: pools.iter().map(|pool| pool.lower_bound).sum(),
        pools,
    };
    Ok(Answer { shown, node_pools, old_groups })
}
