//! Draining nodes. All are cordoned first, so that no pod moves twice; a node that is given up is opened again.

use std::collections::BTreeMap;

use anyhow::Result;
use plimsoll_changes::action::{self, Action};
use plimsoll_changes::{Item, Pass, objects};
use plimsoll_cluster::{Address, ClusterError, Json, Kind, SectionState, Write};
use plimsoll_common::clock;
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::placement::drain::{Drain, DrainedNode, Eviction, Turn};
use plimsoll_model::{ItemState, Moment, WorkloadId, format};
use plimsoll_usage::instance::why_no_plan;

use super::proposing;
use crate::cordon::{cordoning, is_unschedulable, uncordoning};

fn progress(item: &Item) -> Option<&action::Drain> {
    match &item.action {
        Action::Drain(drain) => Some(drain),
        _ => None,
    }
}

fn set_progressed_at(item: &mut Item, at: Option<Moment>) {
    if let Action::Drain(drain) = &mut item.action {
        drain.progressed_at = at;
    }
}

pub(super) async fn begin_drain(pass: &mut Pass<'_>) -> Result<()> {
    let inventory = pass.context.instance.inventory();
    let mut fresh = pass.change.items.clone();
    tokio::task::block_in_place(|| proposing::rehearse(&pass.context.instance, &inventory, &mut fresh));
    match fresh.iter().enumerate().find_map(|(index, item)| Some((index, item.blocker()?))) {
        Some((index, review)) => {
            pass.set(index, ItemState::Failed, format!("A check now blocks it. {}", review.message)).await
        }
        None => {
            for item in &mut pass.change.items {
                item.state = ItemState::Writing;
                set_progressed_at(item, Some(pass.context.clock().moment()));
            }
        }
    }
    Ok(())
}

pub(super) async fn drain(pass: &mut Pass<'_>) -> Result<()> {
    pass.halt_if_window_closed();
    let last_move = |item: &Item| progress(item)?.progressed_at.clone().max(item.written_at.clone());
    let moved_at = pass.change.items.iter().filter_map(last_move).max();
    // A node that has its turn notices sooner; this is for when no turn can be taken at all.
    if moved_at.is_some_and(|at| {
        pass.context.clock().since(&at) > 60 + i64::from(pass.context.options.rollout_deadline_seconds)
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
    if pass.change.summary.halted.is_some() {
        for index in pass.indexes(ItemState::Rolling) {
            give_up(pass, index, ItemState::Skipped, "The drain was stopped.").await?;
        }
    }
    Ok(())
}

async fn cordon(pass: &mut Pass<'_>, index: usize) -> Result<()> {
    let Some(live) = pass.look(index).await? else { return Ok(()) };
    match live.filter(|node| node.uid() == pass.change.items[index].target.uid) {
        Some(node) if is_unschedulable(&node) => start_evicting(pass, index).await,
        _ if pass.change.summary.halted.is_some() => pass.set(index, ItemState::Skipped, "").await,
        Some(node) => {
            let operation = cordoning(pass.change.summary.id);
            match objects::write(&*pass.context.cluster, &operation, &node, Write::Real).await {
                Ok(_) => start_evicting(pass, index).await,
                Err(error @ (ClusterError::Conflict | ClusterError::Unreachable(_))) => return Err(error.into()),
                Err(refusal) => {
                    pass.set(index, ItemState::Failed, format!("It could not be cordoned: {refusal}")).await
                }
            }
        }
        None => pass.set(index, ItemState::Verified, "The node is gone.").await,
    }
    Ok(())
}

async fn start_evicting(pass: &mut Pass<'_>, index: usize) {
    set_progressed_at(&mut pass.change.items[index], Some(pass.context.clock().moment()));
    pass.start_rolling(index, 0).await;
}

/// Opens the node again, if it was this change that cordoned it.
async fn give_up(pass: &mut Pass<'_>, index: usize, state: ItemState, why: &str) -> Result<()> {
    let (live, mut note) = match pass.context.cluster.get(&Address::from(&pass.change.items[index].target)).await {
        Err(ClusterError::Refused(cause)) => (None, format!("{why} The node may still be cordoned: {cause}")),
        read => (read?, why.to_owned()),
    };
    if let Some((operation, live)) = uncordoning(live.as_ref(), pass.change.summary.id).zip(live) {
        match objects::write(&*pass.context.cluster, &operation, &live, Write::Real).await {
            Ok(_) => {
                note += " The node takes pods again.";
                pass.change.items[index].written_at = None;
            }
            Err(error @ (ClusterError::Conflict | ClusterError::Unreachable(_))) => return Err(error.into()),
            Err(refusal) => note += &format!(" The node is still cordoned: {refusal}"),
        }
    }
    pass.set(index, state, note).await;
    Ok(())
}

async fn take_turns(pass: &mut Pass<'_>) -> Result<()> {
    let context = pass.context;
    let rolling = pass.indexes(ItemState::Rolling);
    let inventory = pass.context.instance.inventory();
    if let Some(why) = why_no_plan(&context.instance, &inventory) {
        pass.change.halt(why);
        return Ok(());
    }
    let turns = tokio::task::block_in_place(|| decide(pass, &inventory, &rolling));
    for &index in rolling.iter().filter(|index| !turns.contains_key(index)) {
        let item = &mut pass.change.items[index];
        item.note = "It is cordoned, and waits its turn.".into();
        set_progressed_at(item, None);
    }
    for (index, turn) in turns {
        let item = &mut pass.change.items[index];
        let Action::Drain(drain) = &mut item.action else { continue };
        let waited = context.clock().since(drain.progressed_at.get_or_insert(context.clock().moment()));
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
            Turn::Evict(evictions) => {
                drain.evicted.extend(evictions.iter().map(|eviction| (eviction.workload.key(), eviction.ready_pods)));
                // What to wait for is durable before any pod goes, and a Stop that came meanwhile is seen.
                pass.save().await?;
                evict(pass, index, evictions).await?;
            }
        }
    }
    Ok(())
}

async fn evict(pass: &mut Pass<'_>, index: usize, evictions: Vec<Eviction>) -> Result<()> {
    for eviction in evictions {
        let pod = Address { kind: Kind::POD, namespace: eviction.workload.namespace, name: eviction.pod };
        let item = &mut pass.change.items[index];
        match pass.context.cluster.evict(&pod, &item.workload.name).await {
            Ok(()) | Err(ClusterError::Missing(_) | ClusterError::Conflict) => {
                item.note = "Its pods are being evicted.".into();
                set_progressed_at(item, Some(pass.context.clock().moment()));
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

/// The turn of each of the `rolling` items that has one.
fn decide(pass: &Pass<'_>, inventory: &Inventory, rolling: &[usize]) -> BTreeMap<usize, Turn> {
    let items = &pass.change.items;
    let evicted = |item: &Item| -> Vec<_> {
        progress(item)
            .into_iter()
            .flat_map(|drain| &drain.evicted)
            .map(|(key, &ready_pods)| (WorkloadId::from_key(key), ready_pods))
            .collect()
    };
    let node = |&index: &usize| DrainedNode {
        name: &items[index].workload.name,
        cordoned_at: items[index].written_at.as_ref().map(clock::seconds),
        evicted: evicted(&items[index]),
    };
    let drain = Drain {
        nodes: rolling.iter().map(node).collect(),
        evicted: items.iter().filter(|item| item.state != ItemState::Verified).flat_map(evicted).collect(),
        nodes_at_a_time: pass.change.wave_size,
        now: pass.context.clock().now(),
    };
    drain.next_turns(inventory).into_iter().map(|(place, turn)| (rolling[place], turn)).collect()
}
