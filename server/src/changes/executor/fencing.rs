//! Keeps a workload that moves off the nodes that are still to be cut. Only a cordon binds the scheduler.

use anyhow::Result;
use plimsoll_engine::mig::rehearsal::Rehearsal;
use plimsoll_model::{CutStage, ItemState};

use super::Pass;
use crate::changes::objects;
use crate::changes::slicing::step;
use crate::cluster::{Address, Write};

impl Pass<'_> {
    pub(super) fn fenced(&self) -> Vec<usize> {
        let is_fenced = |index: &usize| self.change.items[*index].trail.stage == Some(CutStage::Fenced);
        (0..self.change.items.len()).filter(is_fenced).collect()
    }

    /// Marks the nodes that offer what this swap asks for.
    pub(super) fn plan_fences(&mut self, swap: usize) {
        let (inventory, swap) = (self.desk.instance.inventory(), step(&self.change.items[swap]));
        let hosts = Rehearsal::hosts(&inventory, &swap);
        for item in self.change.items.iter_mut().filter(|item| item.is_cut() && item.state == ItemState::Pending) {
            if self.desk.instance.is_live() && hosts.contains_key(&item.workload.name) {
                item.trail.stage = Some(CutStage::Fenced);
            }
        }
    }

    /// Whether all were cordoned before this pass, so that the scheduler has had time to see it.
    pub(super) async fn raise_fences(&mut self) -> Result<bool> {
        let mut were_raised = true;
        for index in self.fenced() {
            let node = self.desk.cluster.get(&Address::from(&self.change.items[index].target)).await?;
            if let Some(node) = node.filter(|node| node["spec"]["unschedulable"] != true) {
                objects::write(&*self.desk.cluster, &objects::cordon(self.change.summary.id), &node, Write::Real)
                    .await?;
                were_raised = false;
            }
        }
        Ok(were_raised)
    }

    /// A node counts as open once the cache shows it so, since the next step is checked against that.
    pub(super) async fn lower_fences(&mut self) -> Result<()> {
        let cordon = objects::cordon(self.change.summary.id);
        for index in self.fenced() {
            let address = Address::from(&self.change.items[index].target);
            let live = self.desk.cluster.get(&address).await?.filter(|node| objects::is_done(&cordon, Some(node)));
            let cached = self.desk.instance.cache.read().object(&address);
            match live {
                Some(node) => self.uncordon(&node).await?,
                None if objects::is_done(&cordon, cached.as_ref()) => {}
                None => self.change.items[index].trail.stage = None,
            }
        }
        Ok(())
    }
}
