//! Proposing and checking a drain.

use std::collections::BTreeSet;

use plimsoll_changes::{Action, Change, ChangeContext, ChangeService, Item, Operation};
use plimsoll_cluster::{Address, Kind};
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::nodes::catalogue::Catalogue;
use plimsoll_engine::placement::consolidation::pins;
use plimsoll_engine::placement::{Simulator, as_they_are};
use plimsoll_model::Outcome::{Block, Pass, Warn};
use plimsoll_model::{
    AppError, AppResult, Basis, Caller, CheckKind, Disruption, DrainProposal, NodesFreed, Review, format,
};
use plimsoll_usage::Instance;
use plimsoll_usage::instance::why_no_plan;

const DEFAULT_AT_A_TIME: usize = 2;
const PODS_NAMED: usize = 12;

pub async fn propose_drain(
    instance: &Instance,
    changes: &ChangeService,
    catalogue: &Catalogue,
    caller: &Caller,
    DrainProposal { nodes, wave_size }: DrainProposal,
) -> AppResult<u64> {
    let wave_size = Some(wave_size.unwrap_or(DEFAULT_AT_A_TIME)).filter(|size| (1..=10).contains(size));
    let wave_size =
        wave_size.ok_or_else(|| AppError::invalid("wave_size", "From 1 to 10 nodes are drained at a time."))?;
    let inventory = instance.inventory();
    let items = {
        let simulator = Simulator::counting_use(&inventory, &as_they_are);
        let sections = instance.cache.read().clone();
        let find = |name: &String| {
            simulator.find(name.trim()).ok_or_else(|| AppError::NotFound(format!("There is no node {name}.")))
        };
        let ids = nodes.iter().map(find).collect::<AppResult<BTreeSet<_>>>()?;
        let object = |id| {
            sections.object(&Address { kind: Kind::NODE, namespace: String::new(), name: simulator.name(id).into() })
        };
        let ordered = simulator.in_drain_order(ids.into_iter().collect()).into_iter().filter_map(object);
        ordered.map(|node| plimsoll_changes::item_about(Action::Drain(Default::default()), &node)).collect::<Vec<_>>()
    };
    let title = match &items[..] {
        [] => return Err(AppError::Invalid("No node can go today.".into())),
        [only] => format!("Drain node {}", only.workload.name),
        many => format!("Drain {} nodes", many.len()),
    };
    let drained = items.iter().filter_map(|item| inventory.nodes.as_ref()?.get_key_value(&item.workload.name));
    let cost = drained.map(|(name, node)| catalogue.cost(name, node)).sum();
    let mut change = Change { wave_size, ..changes.blank(caller, Basis::default(), items, Vec::new()) };
    change.summary.nodes_freed = Some(NodesFreed { cost, currency: catalogue.currency.clone() });
    changes.propose(caller, title, change).await
}

pub(super) async fn check_drain(context: &ChangeContext, change: &mut Change, inventory: &Inventory) -> AppResult<()> {
    for item in &mut change.items {
        // A node that is cordoned already is left so.
        let is_open =
            inventory.nodes.iter().any(|nodes| nodes.get(&item.workload.name).is_some_and(|node| !node.is_cordoned));
        let operation =
            if is_open { crate::cordon::cordoning(change.summary.id) } else { Operation::Edit { fields: Vec::new() } };
        item.checks = vec![context.try_out(item, &operation).await?.1];
    }
    tokio::task::block_in_place(|| rehearse(&context.instance, inventory, &mut change.items));
    Ok(())
}

/// Adds the checks on each node's pods, with all the nodes drained in this order.
pub fn rehearse(instance: &Instance, inventory: &Inventory, items: &mut [Item]) {
    let mut simulator = Simulator::counting_use(inventory, &as_they_are);
    let ids: Vec<_> = items.iter().map(|item| simulator.find(&item.workload.name)).collect();
    let unknown = why_no_plan(instance, inventory);
    let mut failures = simulator.undrainable(&ids.iter().flatten().copied().collect::<Vec<_>>());
    let caveat = simulator.unknown_use();
    for (item, id) in items.iter_mut().zip(ids).filter_map(|(item, id)| Some((item, id?))) {
        let pods: Vec<_> = simulator.in_eviction_order(id).into_iter().map(|pod| &simulator.placed_pods[pod]).collect();
        let single: Vec<_> = pods
            .iter()
            .filter(|placed| placed.workload.ready_pods() <= usize::from(placed.pod.ready))
            .map(|placed| placed.workload.id.name.as_str())
            .collect();
        let checks = [
            (
                CheckKind::NodeFit,
                unknown.clone().or(failures.remove(&id).map(|pin| pin.reason)),
                Block,
                "Every pod has another node, wherever the scheduler is expected to put the others.",
            ),
            (
                CheckKind::Eviction,
                pins(inventory, &simulator, id).into_iter().next().map(|pin| pin.reason),
                Block,
                "Nothing forbids evicting its pods.",
            ),
            (
                CheckKind::Replicas,
                (!single.is_empty()).then(|| {
                    format!(
                        "These have no other ready pod. One with a single replica is down until it starts again, and \
                         the others are waited for: {}.",
                        single.join(", ")
                    )
                }),
                Warn,
                "Each workload has another ready pod.",
            ),
        ];
        item.checks.extend(checks.map(|(check, finding, outcome, fine)| {
            let (outcome, message) = finding.map_or((Pass, fine.to_owned()), |why| (outcome, why));
            match caveat.as_ref().filter(|_| check == CheckKind::NodeFit) {
                Some(caveat) => Review::new(check, outcome, format!("{message} {caveat}")),
                None => Review::new(check, outcome, message),
            }
        }));
        item.disruption = Disruption {
            summary: format!(
                "The node is cordoned, and {} evicted, one of each workload at a time.",
                format::count(pods.len(), "pod")
            ),
            count: pods.len(),
            pods: pods.iter().take(PODS_NAMED).map(|placed| placed.name()).collect(),
        };
    }
}
