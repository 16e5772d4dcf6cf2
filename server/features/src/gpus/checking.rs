//! Ordering and checking the steps of a change to GPUs: nodes that are cut anew, and templates that swap their device.

use std::collections::{BTreeMap, BTreeSet};

use super::items::{repartition, writes_of};
use plimsoll_changes::action::Repartition;
use plimsoll_changes::{Action, Change, ChangeContext, Item, Operation, try_writes, unreachable};
use plimsoll_cluster::{ClusterError, Kind, Write};
use plimsoll_engine::buffer::quota_room;
use plimsoll_engine::inventory::{Inventory, PodShape, Strategy, Workload};
use plimsoll_engine::mig::rehearsal::{Rehearsal, Step};
use plimsoll_engine::mig::{GPU, Hardware, PRODUCT};
use plimsoll_engine::placement::{PlacedPod, as_they_are};
use plimsoll_model::Outcome::{Block, NotRun, Pass, Warn};
use plimsoll_model::{AppResult, CheckKind, Delivery, Disruption, Pin, PinKind, Review, WorkloadId, format};
use plimsoll_usage::Instance;
use plimsoll_usage::instance::why_no_plan;

use super::mig_config::{self, STATE};
use super::replacement::{self, Slice};
use super::slicers;

const PODS_NAMED: usize = 12;

pub(super) fn step(item: &Item) -> Step {
    if let Some(Repartition { after, .. }) = repartition(item) {
        let offers = after.offers.iter().map(|(name, &count)| (name.clone(), count.into())).collect();
        return Step::Repartition { node: item.workload.name.clone(), offers, product: after.product.clone() };
    }
    let fields = match item.writes().first().map(|write| &write.operation) {
        Some(Operation::Edit { fields }) => &fields[..],
        _ => &[],
    };
    let (selector, limits): (Vec<_>, Vec<_>) =
        fields.iter().partition(|edit| edit.path.last().is_some_and(|name| name == PRODUCT));
    let added = limits.into_iter().find(|edit| !edit.after.is_null()).map(|edit| &edit.path);
    Step::Swap {
        workload: item.workload.clone(),
        container: added
            .and_then(|path| path.iter().find_map(|step| step.strip_prefix('[')?.strip_suffix(']')))
            .unwrap_or_default()
            .into(),
        resource: added.and_then(|path| path.last()).map_or(GPU, String::as_str).into(),
        product: selector.first().map(|edit| edit.after.as_str().map(String::from)),
    }
}

fn pins(inventory: &Inventory, node: &str) -> Vec<Pin> {
    let of_pod = |(workload, pod): (&Workload, _)| {
        let placed_pod = PlacedPod::new(inventory, workload, pod, &as_they_are);
        let stays = Pin {
            kind: PinKind::Affinity,
            reason: format!("Pod {} belongs to this node, and cannot be evicted.", placed_pod.name()),
        };
        placed_pod
            .pins(inventory)
            .into_iter()
            .chain(placed_pod.goes_with_its_node().then_some(stays))
            .filter(|pin| pin.kind == PinKind::Job || !workload.runs_to_completion())
            .collect::<Vec<_>>()
    };
    Rehearsal::holders(inventory, node).flat_map(of_pod).collect()
}

/// Why the node's GPU pods may not be evicted. A budget or a Job is only waited for.
pub fn immovable(inventory: &Inventory, node: &str) -> Option<String> {
    pins(inventory, node)
        .into_iter()
        .find(|pin| !matches!(pin.kind, PinKind::Budget | PinKind::Job))
        .map(|pin| pin.reason)
}

fn listed<'a>(ids: impl IntoIterator<Item = &'a WorkloadId>) -> Option<String> {
    Some(ids.into_iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}

fn disruption(summary: String, pods: Vec<String>) -> Disruption {
    Disruption { summary, count: pods.len(), pods: pods.into_iter().take(PODS_NAMED).collect() }
}

/// `swapped` has the product that the change has each workload select.
fn review_repartition(
    instance: &Instance,
    inventory: &Inventory,
    item: &mut Item,
    swapped: &BTreeMap<WorkloadId, String>,
) {
    let (Step::Repartition { node: name, product, .. }, sections) = (step(item), instance.cache.read().clone()) else {
        return;
    };
    let node = inventory.nodes.as_ref().and_then(|all| all.get(&name));
    // Under `single` a slice is called nvidia.com/gpu too, so only a selector keeps a pod off it.
    let mut sliced = node.cloned().unwrap_or_default();
    sliced.labels.insert(PRODUCT.into(), product.clone());
    let strays = inventory
        .workloads
        .values()
        .filter(|workload| product.contains("-MIG-") && swapped.get(&workload.id) != Some(&product))
        .filter(|workload| {
            workload.shape().is_some_and(|shape| {
                !shape.gpus.is_empty()
                    && !shape.placement.nodes.keys().any(|key| key == PRODUCT)
                    && shape.placement.nodes.allows(&name, &sliced)
            })
        });
    let obstacle = match node.filter(|node| Hardware::of(node).is_some()) {
        None => Some("The node is gone.".into()),
        _ if repartition(item).is_some_and(|layouts| layouts.before.config == layouts.after.config) => Some(
            "It is labelled with this layout already, and the same label is no retry. Restart its mig-manager.".into(),
        ),
        Some(node) if node.is_cordoned || node.is_unready => Some("The node is cordoned or not ready.".into()),
        Some(node) if matches!(node.label(STATE), Some("pending" | "rebooting")) => {
            Some("Its mig-manager is at work already.".into())
        }
        Some(_) => why_no_plan(instance, inventory).or(mig_config::policy(&sections).err()),
    };
    let stray = listed(strays.map(|workload| &workload.id)).map(|names| {
        format!("These could be given a slice in place of a card. Select {PRODUCT} in them first: {names}.")
    });
    item.checks.push(match obstacle.or(stray) {
        Some(why) => Review::new(CheckKind::Gpu, Block, why),
        None => Review::new(CheckKind::Gpu, Pass, "GPU Operator's mig-manager sets this node's layout."),
    });
    item.checks.push(match (immovable(inventory, &name), pins(inventory, &name).first()) {
        (Some(why), _) => Review::new(CheckKind::Eviction, Block, why),
        (_, Some(pin)) => Review::new(CheckKind::Eviction, Warn, format!("{} It is waited for.", pin.reason)),
        _ => Review::new(CheckKind::Eviction, Pass, "Nothing forbids evicting its GPU pods."),
    });
    let evicted = Rehearsal::holders(inventory, &name).filter(|(workload, _)| !workload.runs_to_completion());
    let pods: Vec<_> = evicted.map(|(workload, pod)| format!("{}/{}", workload.id.namespace, pod.name)).collect();
    item.disruption = disruption(
        format!(
            "The node is cordoned and offers no GPU for some minutes, and {} evicted.",
            format::count(pods.len(), "GPU pod")
        ),
        pods,
    );
}

/// `taken` is what the earlier swaps ask of their namespaces' quotas.
fn review_swap(inventory: &Inventory, item: &mut Item, taken: &mut Vec<(String, PodShape, usize)>) {
    let (Step::Swap { resource, product, .. }, Some(workload)) = (step(item), inventory.workloads.get(&item.workload))
    else {
        return item.checks.push(Review::new(CheckKind::Gpu, Block, "Plimsoll no longer sees this workload."));
    };
    let needed = workload.replicas().max(1);
    let shape = PodShape {
        containers: Vec::new(),
        extended: [(resource, 1.0)].into(),
        ..workload.shape().cloned().unwrap_or_default()
    };
    let earlier: Vec<_> = taken
        .iter()
        .filter(|(namespace, ..)| *namespace == item.workload.namespace)
        .map(|(_, shape, count)| (shape, *count))
        .collect();
    item.checks.push(
        match quota_room(inventory, &item.workload.namespace, &shape, &earlier)
            .filter(|(room, _)| product.is_none() && *room < needed)
        {
            Some((room, entry)) => {
                Review::new(CheckKind::Quota, Block, format!("{needed} are needed, and {entry} has room for {room}."))
            }
            None => Review::new(CheckKind::Quota, Pass, "No quota stands in the way."),
        },
    );
    taken.push((item.workload.namespace.clone(), shape, needed));
    if let Action::SwapGpu(swap) = &item.action
        && !swap.server_flag.is_empty()
    {
        let message = format!("Plimsoll does not change the server's flags. {}", swap.server_flag);
        item.checks.push(Review::new(CheckKind::Gpu, Warn, message));
    }
    let is_dormant = workload.runs_to_completion() || workload.rollout.strategy == Strategy::NewPodsOnly;
    let pods: Vec<_> = workload.active_pods().filter(|_| !is_dormant).map(|pod| pod.name.clone()).collect();
    if !pods.is_empty() && workload.pace().1 >= pods.len() {
        item.checks.push(Review::new(CheckKind::Replicas, Warn, "All its pods stop before a new one is ready."));
    }
    let summary = if is_dormant {
        "Running pods are left alone. The next ones get the slice.".into()
    } else {
        format!("Its controller replaces {}.", format::count(pods.len(), "pod"))
    };
    item.disruption = disruption(summary, pods);
}

fn review_room(instance: &Instance, before: &Rehearsal, after: &Rehearsal, item: &Item) -> Review {
    let slicer = slicers::installed(&instance.cache.read());
    let inventory = before.inventory();
    let workload = inventory.workloads.get(&item.workload);
    let is_managed = || {
        inventory.nodes.iter().flatten().any(|(_, node)| node.label("instaslice.redhat.com/managed") == Some("true"))
    };
    let must_surge =
        workload.is_some_and(|workload| workload.pace().0 > 0 && workload.pace().1 == 0 && workload.ready_pods() > 0);
    let (outcome, message) = match slicer {
        Some("InstaSlice") if workload.is_some_and(|workload| workload.containers().count() > 1) || !is_managed() => (
            Block,
            "InstaSlice serves only pods of one container, on nodes labelled instaslice.redhat.com/managed=true."
                .into(),
        ),
        Some(name) => (NotRun, format!("{name} cuts a slice when a pod asks for it.")),
        None if after.homeless().contains_key(&item.workload) => (
            Block,
            "Its pods would not all find such a device free. Apply a layout plan, which makes the slices first.".into(),
        ),
        None if must_surge && before.free_for(&step(item)) == 0 => {
            (Block, "No such device is free for the surge pod, so the rollout would stall.".into())
        }
        None if instance.is_partial => {
            (Warn, "Pods in namespaces that are not read may hold the devices that look free.".into())
        }
        None => (Pass, "Each of its pods has such a device by then.".into()),
    };
    Review::new(CheckKind::NodeFit, outcome, message)
}

/// Adds the checks that need no API server, with the items carried out in this order. Returns the workloads that the
/// first node to be cut leaves waiting for their swap.
pub fn rehearse(instance: &Instance, inventory: &Inventory, items: &mut [Item], is_undo: bool) -> BTreeSet<WorkloadId> {
    let selected = |item: &Item| match step(item) {
        Step::Swap { workload, product, .. } if item.delivery == Delivery::Apply => Some((workload, product??)),
        _ => None,
    };
    let mut rehearsal = Rehearsal::new(inventory);
    let swapped = items.iter().filter_map(selected).collect();
    rehearsal.expect(&items.iter().map(step).collect::<Vec<_>>());
    let at_the_start = rehearsal.homeless();
    let mut displaced = Vec::new();
    let mut taken = Vec::new();
    for (index, item) in items.iter_mut().enumerate() {
        if repartition(item).is_some() {
            review_repartition(instance, rehearsal.inventory(), item, &swapped);
            let before = rehearsal.homeless();
            let waiting = rehearsal.take(&step(item));
            displaced.push((index, rehearsal.worse_off(&before), waiting));
            continue;
        }
        review_swap(inventory, item, &mut taken);
        let mut after = rehearsal.clone();
        after.take(&step(item));
        item.checks.push(review_room(instance, &rehearsal, &after, item));
        for review in item.checks.iter_mut().filter(|_| is_undo) {
            review.outcome = review.outcome.min(Warn);
        }
        if item.delivery == Delivery::Apply {
            rehearsal = after;
        }
    }
    let at_the_end = rehearsal.worse_off(&at_the_start);
    for (index, lost, waiting) in &displaced {
        // A StatefulSet does not replace a pod that never started.
        let stuck = lost.iter().filter(|id| at_the_end.contains(id) || id.kind == "StatefulSet");
        items[*index].checks.push(match (listed(stuck), listed(waiting)) {
            (Some(names), _) => {
                Review::new(CheckKind::NodeFit, Block, format!("These would be left without a GPU: {names}."))
            }
            (_, Some(names)) => Review::new(
                CheckKind::NodeFit,
                Warn,
                format!(
                    "No other node has room for some pods of {names}. They are down until the new slices are there."
                ),
            ),
            _ => Review::new(CheckKind::NodeFit, Pass, "Each evicted pod has another node."),
        });
    }
    displaced.into_iter().next().map(|(_, waiting, _)| waiting).unwrap_or_default()
}

/// Whether Karpenter could replace the nodes that each swap's pods will run on.
async fn review_replacements(context: &ChangeContext, change: &mut Change, inventory: &Inventory) {
    let pools: Vec<_> = context.instance.cache.read().objects(&Kind::NODE_POOL).into_iter().flatten().collect();
    if pools.is_empty() || change.summary.undoes.is_some() {
        return;
    }
    let overlays = match context.instance.is_live() {
        true => context.cluster.list(&Kind::NODE_OVERLAY, Some("")).await,
        false => Err(ClusterError::Simulated),
    };
    let afterwards = tokio::task::block_in_place(|| {
        let mut rehearsal = Rehearsal::new(inventory);
        for item in change.items.iter().filter(|item| repartition(item).is_some()) {
            rehearsal.take(&step(item));
        }
        rehearsal
    });
    for item in &mut change.items {
        let swap = step(item);
        let slice = match &swap {
            Step::Swap { product: Some(Some(product)), .. } if product.contains("-MIG-") => Slice::Product(product),
            Step::Swap { resource, .. } if resource != GPU => Slice::Resource(resource),
            _ => continue,
        };
        let hosts: Vec<_> = Rehearsal::hosts(afterwards.inventory(), &swap).into_values().collect();
        item.checks.extend(replacement::review(&slice, &hosts, &pools, &overlays));
    }
}
pub(super) async fn check_slicing(
    context: &ChangeContext,
    change: &mut Change,
    inventory: &Inventory,
) -> AppResult<()> {
    // The order is part of what is reviewed, so it is settled once.
    if change.summary.id == 0 {
        change.items.sort_by_key(|item| item.delivery);
        let written = change.items.iter().filter(|item| item.delivery == Delivery::Apply);
        let steps: Vec<_> = written.map(step).collect();
        let order = tokio::task::block_in_place(|| Rehearsal::new(inventory).order(&steps));
        change.items =
            order.into_iter().chain(steps.len()..change.items.len()).map(|index| change.items[index].clone()).collect();
    }
    for item in &mut change.items {
        try_writes(context, item, &writes_of(item)).await?;
    }
    review_replacements(context, change, inventory).await;
    let sections = context.instance.cache.read().clone();
    for item in &mut change.items {
        let is_due = context.instance.is_live() && item.blocker().is_none();
        let Some(Repartition { before, after, .. }) = repartition(item).filter(|_| is_due) else { continue };
        match mig_config::provide(&*context.cluster, &sections, [before, after], Write::DryRun).await {
            Ok(true) => item.checks.push(Review::new(CheckKind::Manager, Warn, format!(
                "The ClusterPolicy is pointed at ConfigMap {}, which keeps the present entries. That restarts every \
                 mig-manager, and an undo leaves it so. Where Helm installed GPU Operator, set migManager.config.name \
                 in its values too.",
                mig_config::OWN
            ))),
            Ok(false) | Err(ClusterError::Conflict) => {}
            Err(error @ ClusterError::Unreachable(_)) => return Err(unreachable(error)),
            Err(cause) => {
                item.checks[0] = Review::new(
                    CheckKind::DryRun,
                    Block,
                    format!("The layout cannot be stored: {}.", cause.to_string().trim_end_matches('.')),
                )
            }
        }
    }
    tokio::task::block_in_place(|| {
        rehearse(&context.instance, inventory, &mut change.items, change.summary.undoes.is_some())
    });
    Ok(())
}
