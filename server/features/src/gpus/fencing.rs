//! Keeps a workload that moves off the nodes that are still to be cut. Only a cordon binds the scheduler.

use anyhow::Result;
use plimsoll_changes::{Action, Pass, objects};
use plimsoll_cluster::{Address, Write};
use plimsoll_engine::mig::rehearsal::Rehearsal;
use plimsoll_model::{ItemState, RepartitionStage};

use super::checking::step;
use super::items::{progress, stage};
use super::repartitioning::uncordon;
use crate::cordon::{cordoning, is_unschedulable};

pub(super) fn fenced(pass: &Pass<'_>) -> Vec<usize> {
    let is_fenced = |index: &usize| stage(&pass.change.items[*index]) == Some(RepartitionStage::Fenced);
    (0..pass.change.items.len()).filter(is_fenced).collect()
}

/// Marks the nodes that offer what this swap asks for.
pub(super) fn plan_fences(pass: &mut Pass<'_>, swap: usize) {
    let inventory = pass.context.instance.inventory();
    let swap = step(&pass.change.items[swap]);
    let hosts = Rehearsal::hosts(&inventory, &swap);
    for item in pass.change.items.iter_mut().filter(|item| item.state == ItemState::Pending) {
        if let Action::Repartition(repartition) = &mut item.action
            && pass.context.instance.is_live()
            && hosts.contains_key(&item.workload.name)
        {
            repartition.progress.stage = Some(RepartitionStage::Fenced);
        }
    }
}

/// Whether all were cordoned before this pass, so that the scheduler has had time to see it.
pub(super) async fn raise_fences(pass: &mut Pass<'_>) -> Result<bool> {
    let mut were_raised = true;
    for index in fenced(pass) {
        let node = pass.context.cluster.get(&Address::from(&pass.change.items[index].target)).await?;
        if let Some(node) = node.filter(|node| !is_unschedulable(node)) {
            objects::write(&*pass.context.cluster, &cordoning(pass.change.summary.id), &node, Write::Real).await?;
            were_raised = false;
        }
    }
    Ok(were_raised)
}

/// A node counts as open once the cache shows it so, since the next step is checked against that.
pub(super) async fn lower_fences(pass: &mut Pass<'_>) -> Result<()> {
    let cordon = cordoning(pass.change.summary.id);
    for index in fenced(pass) {
        let address = Address::from(&pass.change.items[index].target);
        let live = pass.context.cluster.get(&address).await?.filter(|node| objects::is_done(&cordon, Some(node)));
        let cached = pass.context.instance.cache.read().object(&address);
        match live {
            Some(node) => uncordon(pass, &node).await?,
            None if objects::is_done(&cordon, cached.as_ref()) => {}
            None => progress(pass, index).stage = None,
        }
    }
    Ok(())
}
