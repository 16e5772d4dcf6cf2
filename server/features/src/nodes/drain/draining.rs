//! Draining nodes. All are cordoned first, so that no pod moves twice; a node that is given up is opened again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_changes::{Pass, objects};
use plimsoll_cluster::{Address, ClusterError, Kind, SectionState, Write};
use plimsoll_common::clock;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::placement::consolidation::pins;
use plimsoll_engine::placement::{NodeId, PlacedPod, Simulator, Standing, as_they_are};
use plimsoll_model::{ItemState, Operation, PinKind, WorkloadId, format};
use plimsoll_usage::instance::why_no_plan;

use super::proposing;

const CLOCK_SLACK_SECONDS: i64 = 30;

/// What to do about one node in this pass.
enum Turn {
    Done(String),
    GiveUp(String),
    Wait(String),
    /// Pods, each with its workload and how many of that are ready.
    Evict(Vec<(Address, WorkloadId, usize)>),
}

/// Whether a workload has made up for its last eviction. An operator's workload may vanish along with its only pod.
fn has_recovered(workload: Option<&Workload>, ready_before: usize) -> bool {
    workload.is_some_and(|own| {
        own.ready_pods() >= ready_before.min(own.rollout.replicas.unwrap_or(usize::MAX))
            && own.active_pods().all(|pod| pod.node.is_some())
    })
}

pub(super) async fn begin_drain(pass: &mut Pass<'_>) -> Result<()> {
    let (inventory, mut fresh) = (pass.context.instance.inventory(), pass.change.items.clone());
    tokio::task::block_in_place(|| proposing::rehearse(&pass.context.instance, &inventory, &mut fresh));
    match fresh.iter().enumerate().find_map(|(index, item)| Some((index, item.blocker()?))) {
        Some((index, review)) => {
            pass.set(index, ItemState::Failed, format!("A check now blocks it. {}", review.message)).await
        }
        None => {
            let now = Some(pass.context.clock().moment());
            pass.change
                .items
                .iter_mut()
                .for_each(|item| (item.state, item.trail.progressed_at) = (ItemState::Writing, now.clone()));
        }
    }
    Ok(())
}

pub(super) async fn drain(pass: &mut Pass<'_>) -> Result<()> {
    pass.is_in_window();
    let moved_at =
        pass.change.items.iter().flat_map(|item| [&item.trail.progressed_at, &item.trail.written_at]).flatten().max();
    // A node that has its turn notices sooner; this is for when no turn can be taken at all.
    if moved_at.is_some_and(|at| {
        pass.context.clock().since(at) > 60 + i64::from(pass.context.options.rollout_deadline_seconds)
    }) {
        pass.change.halt("Nothing has moved for too long: the cluster could not be read or written.");
    }
    for index in pass.indexes(ItemState::Writing) {
        cordon(pass, index).await?;
    }
    let has_nodes = pass.context.instance.cache.read().state(&Kind::NODE) == Some(&SectionState::Synced);
    if pass.change.summary.halted.is_none() && pass.context.instance.is_inventory_current() && has_nodes {
        take_turns(pass).await?;
    }
    for index in pass
        .indexes(ItemState::Rolling)
        .into_iter()
        .filter(|_| pass.change.summary.halted.is_some())
        .collect::<Vec<_>>()
    {
        give_up(pass, index, ItemState::Skipped, "The drain was stopped.").await?;
    }
    Ok(())
}

async fn cordon(pass: &mut Pass<'_>, index: usize) -> Result<()> {
    let Some(live) = pass.look(index).await? else { return Ok(()) };
    match (objects::staleness(&pass.change.items[index], &Operation::Drain, live.as_ref()), live) {
        (None, Some(node)) if node["spec"]["unschedulable"] == true => pass.start_rolling(index, 0).await,
        _ if pass.change.summary.halted.is_some() => pass.set(index, ItemState::Skipped, "").await,
        (None, Some(node)) => {
            match objects::write(&*pass.context.cluster, &objects::cordon(pass.change.summary.id), &node, Write::Real)
                .await
            {
                Ok(_) => pass.start_rolling(index, 0).await,
                Err(error @ (ClusterError::Conflict | ClusterError::Unreachable(_))) => return Err(error.into()),
                Err(refusal) => {
                    pass.set(index, ItemState::Failed, format!("It could not be cordoned: {refusal}")).await
                }
            }
        }
        _ => pass.set(index, ItemState::Verified, "The node is gone.").await,
    }
    Ok(())
}

/// Opens the node again, if it was this change that cordoned it.
async fn give_up(pass: &mut Pass<'_>, index: usize, state: ItemState, why: &str) -> Result<()> {
    let (live, mut note) = match pass.context.cluster.get(&Address::from(&pass.change.items[index].target)).await {
        Err(ClusterError::Refused(cause)) => (None, format!("{why} The node may still be cordoned: {cause}")),
        read => (read?, why.to_owned()),
    };
    if let Some((operation, live)) =
        objects::reverse(&Operation::Drain, live.as_ref(), pass.change.summary.id).zip(live)
    {
        match objects::write(&*pass.context.cluster, &operation, &live, Write::Real).await {
            Ok(_) => {
                note += " The node takes pods again.";
                pass.change.items[index].trail.written_at = None;
            }
            Err(error @ (ClusterError::Conflict | ClusterError::Unreachable(_))) => return Err(error.into()),
            Err(refusal) => note += &format!(" The node is still cordoned: {refusal}"),
        }
    }
    pass.set(index, state, note).await;
    Ok(())
}

async fn take_turns(pass: &mut Pass<'_>) -> Result<()> {
    let (context, rolling, inventory) =
        (pass.context, pass.indexes(ItemState::Rolling), pass.context.instance.inventory());
    if let Some(why) = why_no_plan(&context.instance, &inventory) {
        pass.change.halt(why);
        return Ok(());
    }
    let turns = tokio::task::block_in_place(|| decide(pass, &inventory, &rolling));
    for &index in rolling.iter().filter(|index| !turns.contains_key(index)) {
        let item = &mut pass.change.items[index];
        (item.note, item.trail.progressed_at) = ("It is cordoned, and waits its turn.".into(), None);
    }
    for (index, turn) in turns {
        let item = &mut pass.change.items[index];
        let waited = context.clock().since(item.trail.progressed_at.get_or_insert(context.clock().moment()));
        let is_late = waited > context.options.rollout_deadline_seconds.into();
        match turn {
            _ if pass.change.summary.halted.is_some() => break,
            Turn::Done(note) => pass.set(index, ItemState::Verified, note).await,
            Turn::GiveUp(why) => give_up(pass, index, ItemState::Skipped, &why).await?,
            _ if is_late => {
                let why = format!("Nothing has moved for {}. {}", format::duration(waited), item.note);
                give_up(pass, index, ItemState::Stuck, &why).await?;
            }
            Turn::Wait(note) => item.note = note,
            Turn::Evict(pods) => {
                item.trail.evicted.extend(pods.iter().map(|(_, workload, ready)| (workload.key(), *ready)));
                // What to wait for is durable before any pod goes, and a Stop that came meanwhile is seen.
                pass.save().await?;
                evict(pass, index, pods.into_iter().map(|own| own.0).collect()).await?;
            }
        }
    }
    Ok(())
}

async fn evict(pass: &mut Pass<'_>, index: usize, pods: Vec<Address>) -> Result<()> {
    for pod in pods {
        let item = &mut pass.change.items[index];
        match pass.context.cluster.evict(&pod, &item.workload.name).await {
            Ok(()) | Err(ClusterError::Missing(_) | ClusterError::Conflict) => {
                (item.note, item.trail.progressed_at) =
                    ("Its pods are being evicted.".into(), Some(pass.context.clock().moment()));
            }
            // Also what a disruption budget answers.
            Err(ClusterError::Unreachable(cause)) => {
                item.note = format!("Pod {}/{} is not evicted yet: {cause}", pod.namespace, pod.name);
                break;
            }
            Err(refusal) => {
                return give_up(pass, index, ItemState::Failed, &format!("An eviction was refused: {refusal}.")).await;
            }
        }
    }
    Ok(())
}

/// The turn of each node that has one. Nothing is evicted unless the rest of the drain still works out on paper.
fn decide(pass: &Pass<'_>, inventory: &Inventory, rolling: &[usize]) -> BTreeMap<usize, Turn> {
    let (items, mut simulator) = (&pass.change.items, Simulator::counting_use(inventory, &as_they_are));
    let (mut turns, mut nodes) = (BTreeMap::new(), Vec::<(usize, NodeId)>::new());
    for &index in rolling {
        let name = &items[index].workload.name;
        // The cache may not show the cordon yet.
        let is_settled = items[index].trail.written_at.as_ref().is_some_and(|at| pass.context.clock().since(at) > 10);
        match simulator.find(name) {
            None => drop(turns.insert(index, Turn::Done("The node is gone.".into()))),
            Some(node) if simulator.node(node).is_cordoned => nodes.push((index, node)),
            Some(_) if is_settled => drop(turns.insert(index, Turn::GiveUp("Someone has uncordoned it.".into()))),
            Some(_) => return turns,
        }
    }
    let order: Vec<_> = nodes.iter().map(|own| own.1).collect();
    // As if they were open, so that a pending pod that needs one of them is seen to.
    order
        .iter()
        .filter(|&&node| !simulator.node(node).is_unready)
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|&node| _ = simulator.set_standing(node, Standing::Open));
    let mut failures = simulator.undrainable(&order);
    if !failures.is_empty() {
        turns.extend(
            nodes.iter().filter_map(|(index, node)| Some((*index, Turn::GiveUp(failures.remove(node)?.reason)))),
        );
        return turns;
    }

    let awaited =
        |index: usize| items[index].trail.evicted.iter().map(|(key, &before)| (WorkloadId::from_key(key), before));
    // Nodes that were given up count too.
    let unrecovered = (0..items.len()).filter(|&index| items[index].state != ItemState::Verified).flat_map(awaited);
    let mut busy: BTreeSet<_> = unrecovered
        .filter(|(id, before)| !has_recovered(inventory.workloads.get(id), *before))
        .map(|own| own.0)
        .collect();
    for (position, &(index, node)) in nodes.iter().enumerate().take(pass.change.wave_size) {
        let pods = simulator.in_eviction_order(node);
        // Its pods may not take the room that those of an earlier node need.
        let ahead: Vec<_> = [node].into_iter().chain(order.iter().copied().filter(|&other| other != node)).collect();
        let may_go_ahead = position == 0 || pods.is_empty() || simulator.undrainable(&ahead).is_empty();
        let placed_pods = pods.iter().map(|&pod| &simulator.placed_pods[pod]).filter(|own| !own.pod.terminating);
        let next = placed_pods
            .clone()
            .next()
            .map(|own| own.workload.id.clone())
            .or(awaited(index).map(|own| own.0).find(|id| busy.contains(id)));
        let cordoned_at = items[index].trail.written_at.as_ref().map_or(i64::MAX, clock::seconds);
        let newcomer = placed_pods
            .clone()
            .find(|own| own.pod.created - CLOCK_SLACK_SECONDS > cordoned_at)
            .map(|own| format!("Pod {} came to it despite the cordon.", own.name()));
        let is_last_ready =
            |own: &PlacedPod| own.pod.ready && own.workload.ready_pods() == 1 && own.workload.replicas() > 1;
        let due = placed_pods
            .take_while(|own| may_go_ahead && !is_last_ready(own) && busy.insert(own.workload.id.clone()))
            .map(|own| {
                (
                    Address { kind: Kind::POD, namespace: own.namespace().into(), name: own.pod.name.clone() },
                    own.workload.id.clone(),
                    own.workload.ready_pods(),
                )
            });
        let (due, name) = (due.collect::<Vec<_>>(), Some(simulator.name(node)));
        let mut ending = inventory.workloads.values().filter(|own| !own.is_daemon()).flat_map(Workload::active_pods);
        let turn = match (
            pins(inventory, &simulator, node)
                .into_iter()
                .find(|pin| pin.kind != PinKind::Budget)
                .map(|pin| pin.reason)
                .or(newcomer),
            next,
        ) {
            (Some(why), _) => Turn::GiveUp(why),
            _ if !may_go_ahead => continue,
            _ if !due.is_empty() => Turn::Evict(due),
            (_, Some(workload)) => Turn::Wait(format!("It waits for the pods of {workload} to be ready.")),
            _ if ending.any(|pod| pod.terminating && pod.node.as_deref() == name) => {
                Turn::Wait("Its last pods are ending.".into())
            }
            _ => Turn::Done(
                "It is empty, and its pods run elsewhere. It stays cordoned, for the autoscaler or you to remove."
                    .into(),
            ),
        };
        turns.insert(index, turn);
    }
    turns
}
