//! Carrying out a change to GPUs, one step at a time. A node's cards are cut by its mig-manager, which neither
//! cordons nor evicts, and whose `success` may be an old one.

use anyhow::Result;
use plimsoll_engine::inventory::{Inventory, Pod, Workload};
use plimsoll_engine::mig::rehearsal::Rehearsal;
use plimsoll_model::{AuditEntry, Caller, CutStage, FieldEdit, Item, ItemState, NodeLayout, Operation, format};
use serde_json::Value;

use super::Pass;
use crate::changes::objects::{self, field};
use crate::changes::slicing::immovable;
use crate::cluster::{Address, ClusterError, Json, Kind, Write};
use crate::gpus::mig_config::{self, CONFIG, Mount, STATE, is_reached};
use crate::{SYSTEM_NAME, audit};

/// The change's number, and then the annotations that Plimsoll added.
const GUARDED_BY: &str = "plimsoll.io/guarded-by";
const GUARDS: [&str; 2] = ["karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"];

pub(super) fn edit(node: &Value, path: &[&str], after: impl Into<Value>) -> FieldEdit {
    let path: Vec<_> = path.iter().map(|&name| name.into()).collect();
    FieldEdit { before: field(node, &path).clone(), path, after: after.into() }
}

/// The change that guards a node, and the edits that lift its guards.
pub fn unguarding(node: &Value) -> Option<(u64, Vec<FieldEdit>)> {
    let mut words = node["metadata"]["annotations"][GUARDED_BY].text().split_whitespace();
    let (change, own) = (words.next()?.parse().ok()?, words.filter(|name| GUARDS.contains(name)).chain([GUARDED_BY]));
    Some((change, own.map(|name| edit(node, &["metadata", "annotations", name], Value::Null)).collect()))
}

pub(super) fn pod_address(workload: &Workload, pod: &Pod) -> Address {
    Address { kind: Kind::POD, namespace: workload.id.namespace.clone(), name: pod.name.clone() }
}

/// Whether it has made up for its last eviction as far as it can. A pod that has nowhere to go is not waited for.
fn is_steady(workload: &Workload) -> bool {
    let is_settled = |pod: &Pod| !pod.terminating && (pod.ready || (pod.node.is_none() && pod.obstacle.is_some()));
    workload.active_pods().all(is_settled) && workload.active_pods().count() >= workload.replicas()
}

impl Pass<'_> {
    pub(super) async fn take_gpu_step(&mut self) -> Result<()> {
        let is_busy = |own: &Item| matches!(own.state, ItemState::Writing | ItemState::Rolling);
        let Some(index) = self.change.items.iter().position(is_busy) else {
            self.lower_fences().await?;
            return self.lift_guards().await;
        };
        let Some(Operation::Partition { before, after }) = self.change.items[index].operation.clone() else {
            if self.change.items[index].state == ItemState::Writing && !self.raise_fences().await? {
                return Ok(());
            }
            self.write_objects().await?;
            return self.reschedule_in_memory().await;
        };
        let Some(node) = self.look(index).await? else { return Ok(()) };
        let Some(node) = node.filter(|own| own["metadata"]["uid"].text() == self.change.items[index].target.uid) else {
            self.change.items[index].trail = Default::default();
            self.set(index, ItemState::Failed, "The node is gone.").await;
            return Ok(());
        };
        let outcome = match self.change.items[index].trail.stage {
            _ if !self.desk.instance.is_live() => self.cut_in_memory(index, &node, &after).await,
            None => self.close(index, &node, [&before, &after]).await,
            Some(CutStage::Waiting | CutStage::Evicting) => self.empty(index, &node, [&before, &after]).await,
            Some(CutStage::Cutting) => self.await_cut(index, &node, [&before, &after]).await,
            Some(_) => self.await_restoration(index, &node, [&before, &after]).await,
        };
        match outcome.map_err(anyhow::Error::downcast) {
            Err(Ok(refusal @ (ClusterError::Refused(_) | ClusterError::Missing(_)))) => {
                let why = format!("A write was refused: {refusal}.");
                match self.change.items[index].trail.generation {
                    0 if node["metadata"]["labels"][CONFIG] != after.config => {
                        self.reopen(index, &node, ItemState::Failed, &why).await
                    }
                    // The node is half-way, so the write is tried until it takes.
                    _ => Err(refusal.into()),
                }
            }
            Err(Ok(error)) => Err(error.into()),
            Err(Err(error)) => Err(error),
            Ok(()) => Ok(()),
        }
    }

    pub(super) async fn edit_node(&self, node: &Value, fields: Vec<FieldEdit>) -> Result<()> {
        objects::write(&*self.desk.cluster, &Operation::Edit { fields }, node, Write::Real).await?;
        Ok(())
    }

    fn enter(&mut self, index: usize, stage: CutStage, note: String) {
        let item = &mut self.change.items[index];
        (item.trail.stage, item.trail.progressed_at, item.note) = (Some(stage), Some(self.desk.clock().moment()), note);
    }

    fn is_late(&self, index: usize) -> bool {
        let since = self.change.items[index].trail.progressed_at.as_ref();
        since.is_some_and(|at| self.desk.clock().since(at) > self.desk.options.rollout_deadline_seconds.into())
    }

    /// Writes the entry, cordons the node, and keeps autoscalers from removing it.
    async fn close(&mut self, index: usize, node: &Value, layouts: [&NodeLayout; 2]) -> Result<()> {
        let (cordon, id) = (objects::cordon(self.change.summary.id), self.change.summary.id);
        if let (false, Operation::Edit { mut fields }) = (objects::is_done(&cordon, Some(node)), cordon.clone()) {
            if self.change.summary.halted.is_some() || node["spec"]["unschedulable"] == true {
                self.set(index, ItemState::Failed, "It was stopped, or someone else has cordoned the node.").await;
                return Ok(());
            }
            let sections = self.desk.instance.cache.read().clone();
            if mig_config::provide(&*self.desk.cluster, &sections, layouts, Write::Real).await? {
                let entry = audit::entry(
                    self.desk.clock(),
                    &Caller::admin(SYSTEM_NAME),
                    "object.written",
                    "ClusterPolicy".to_owned(),
                );
                self.batch.audit(AuditEntry {
                    namespace: "*".into(),
                    change: Some(id),
                    after: format!("migManager.config.name: {}", mig_config::OWN),
                    ..entry
                });
            }
            let annotations = &node["metadata"]["annotations"];
            let own: Vec<_> = GUARDS
                .into_iter()
                .filter(|name| annotations.get(name).is_none() || annotations[GUARDED_BY].text().contains(name))
                .collect();
            fields.extend(own.iter().map(|name| edit(node, &["metadata", "annotations", name], "true")));
            fields.push(edit(node, &["metadata", "annotations", GUARDED_BY], format!("{id} {}", own.join(" "))));
            self.edit_node(node, fields).await?;
        }
        self.start_rolling(index, 0).await;
        self.enter(index, CutStage::Waiting, "It is cordoned. The layout is on its way to its mig-manager.".into());
        Ok(())
    }

    /// Ends a step that left the layout as it was.
    async fn reopen(&mut self, index: usize, node: &Value, state: ItemState, why: &str) -> Result<()> {
        self.uncordon(node).await?;
        self.change.items[index].trail = Default::default();
        self.enter(index, CutStage::Guarded, String::new());
        self.set(index, state, format!("{why} The node has its earlier layout, and takes pods.")).await;
        self.change.halt(format!("{}: {why}", self.change.items[index].workload));
        Ok(())
    }

    pub(super) async fn uncordon(&self, node: &Value) -> Result<()> {
        match objects::reverse(&Operation::Drain, Some(node), self.change.summary.id) {
            Some(Operation::Edit { fields }) => self.edit_node(node, fields).await,
            _ => Ok(()),
        }
    }

    async fn empty(&mut self, index: usize, node: &Value, [before, after]: [&NodeLayout; 2]) -> Result<()> {
        let (desk, name) = (self.desk, node.name());
        self.is_in_window();
        if self.change.summary.halted.is_some() {
            return self.reopen(index, node, ItemState::Skipped, "It was stopped.").await;
        }
        if node["spec"]["unschedulable"] != true || node["metadata"]["labels"][CONFIG] != before.config {
            return self.reopen(index, node, ItemState::Failed, "Someone has uncordoned or relabelled it.").await;
        }
        // The wait comes before any eviction, so that no pod is down for it.
        let waited = self.change.items[index].trail.written_at.as_ref().map_or(0, |at| desk.clock().since(at));
        let sections = desk.instance.cache.read().clone();
        let has_layout = match mig_config::mount(&*desk.cluster, &sections, name).await? {
            Mount::Missing(why) if self.is_late(index) => {
                return self.reopen(index, node, ItemState::Stuck, &why).await;
            }
            Mount::Missing(why) => {
                self.change.items[index].note = format!("It is cordoned, and waits. {why}");
                return Ok(());
            }
            Mount::Refreshing => waited >= desk.options.mig_config_delay_seconds.into(),
            Mount::Current => true,
        };
        let mut inventory = desk.instance.inventory();
        let is_seen = inventory.nodes.iter().any(|all| all.get(name).is_some_and(|own| own.is_cordoned));
        if !has_layout || !is_seen || !desk.instance.is_inventory_current() {
            self.change.items[index].trail.progressed_at = Some(desk.clock().moment());
            return Ok(());
        }
        // Later checks would otherwise object to this step's own cordon.
        inventory.nodes.iter_mut().filter_map(|all| all.get_mut(name)).for_each(|own| own.is_cordoned = false);
        let holders: Vec<_> = Rehearsal::holders(&inventory, name).collect();
        let pinned = immovable(&inventory, name);
        match (holders.iter().find(|own| own.0.runs_to_completion()), pinned) {
            (_, Some(why)) => return self.reopen(index, node, ItemState::Failed, &why).await,
            (Some((job, _)), _) => self.enter(index, CutStage::Waiting, format!("It waits for {} to finish.", job.id)),
            // A Job may have taken hours, in which the other nodes have filled up.
            _ if self.change.items[index].trail.stage == Some(CutStage::Waiting) => {
                match self.recheck(&[vec![index], self.indexes(ItemState::Pending)].concat(), &inventory) {
                    Err(why) => return self.reopen(index, node, ItemState::Failed, &why).await,
                    Ok(waiting) => {
                        self.change.items[index].trail.evicted.extend(waiting.iter().map(|id| (id.key(), 0)))
                    }
                }
                self.enter(index, CutStage::Evicting, "Its GPU pods are being evicted.".into());
            }
            _ if holders.is_empty() => {
                self.enter(index, CutStage::Cutting, "Its mig-manager is cutting the cards.".into());
                anyhow::ensure!(self.save().await?, "the change was updated meanwhile");
                self.relabel(node, after).await?;
                self.change.items[index].trail.generation = 1;
            }
            _ if self.is_late(index) => {
                let why = format!("Its GPU pods could not be evicted in time. {}", self.change.items[index].note);
                return self.reopen(index, node, ItemState::Stuck, &why).await;
            }
            _ => self.evict_holders(index, &inventory, name).await?,
        }
        Ok(())
    }

    /// One pod of each workload at a time, and a pause for the watch to show each round.
    async fn evict_holders(&mut self, index: usize, inventory: &Inventory, node: &str) -> Result<()> {
        let mut due: Vec<_> = Rehearsal::holders(inventory, node).filter(|own| is_steady(own.0)).collect();
        due.dedup_by_key(|own| &own.0.id);
        let since = self.change.items[index].trail.progressed_at.as_ref().map_or(0, |at| self.desk.clock().since(at));
        due.retain(|_| since >= 2);
        for (workload, pod) in due {
            match self.desk.cluster.evict(&pod_address(workload, pod), node).await {
                Ok(()) | Err(ClusterError::Missing(_) | ClusterError::Conflict) => {
                    self.enter(index, CutStage::Evicting, "Its GPU pods are being evicted.".into())
                }
                // Also what a disruption budget answers.
                Err(ClusterError::Unreachable(cause)) => {
                    self.change.items[index].note = format!("Pod {} is not evicted yet: {cause}", pod.name)
                }
                Err(refusal) => return Err(refusal.into()),
            }
        }
        Ok(())
    }

    /// The old state goes with the old label, so that any state is an answer to the new one.
    async fn relabel(&self, node: &Value, layout: &NodeLayout) -> Result<()> {
        let labels = [(CONFIG, layout.config.clone().into()), (STATE, Value::Null)];
        self.edit_node(node, labels.map(|(name, value)| edit(node, &["metadata", "labels", name], value)).into()).await
    }

    async fn await_cut(&mut self, index: usize, node: &Value, [before, after]: [&NodeLayout; 2]) -> Result<()> {
        let (config, state) = (node["metadata"]["labels"][CONFIG].text(), node["metadata"]["labels"][STATE].text());
        if config == before.config && self.change.items[index].trail.generation == 0 {
            // The label was never written, and the node may have changed since it was found empty.
            self.enter(index, CutStage::Evicting, String::new());
        } else if config != after.config {
            self.abandon(index, format!("Someone has set its layout to {config}.")).await;
        } else if is_reached(node, after) {
            self.uncordon(node).await?;
            // The next step is checked against the cache.
            let cached = self.desk.instance.cache.read().object(&Address::of(node));
            if cached.is_some_and(|own| {
                own["spec"]["unschedulable"] == node["spec"]["unschedulable"] && is_reached(&own, after)
            }) && objects::reverse(&Operation::Drain, Some(node), self.change.summary.id).is_none()
            {
                self.enter(index, CutStage::Guarded, String::new());
                self.set(index, ItemState::Verified, "The node advertises the new layout, and takes pods.").await;
            }
        } else if state == "failed" {
            self.enter(index, CutStage::Restoring, "Its mig-manager failed; the log of its pod says why.".into());
        } else if self.is_late(index) {
            let waited = format::duration(self.desk.options.rollout_deadline_seconds.into());
            self.enter(
                index,
                CutStage::Restoring,
                format!("After {waited} its state was {state:?}, and it did not advertise the new layout."),
            );
        }
        Ok(())
    }

    async fn await_restoration(&mut self, index: usize, node: &Value, [before, after]: [&NodeLayout; 2]) -> Result<()> {
        let (labels, why) = (&node["metadata"]["labels"], self.change.items[index].note.clone());
        if labels[CONFIG] == after.config {
            self.relabel(node, before).await?;
        } else if labels[CONFIG] == before.config && is_reached(node, before) {
            self.reopen(index, node, ItemState::Failed, &why).await?;
        } else if self.is_late(index) {
            // A `failed` before then may still be the answer to the new layout.
            self.abandon(index, format!("{why} The earlier layout could not be restored either.")).await;
        }
        Ok(())
    }

    /// Its guards are lifted like any other's, so that an autoscaler may replace it.
    async fn abandon(&mut self, index: usize, why: String) {
        self.change.items[index].trail = Default::default();
        self.enter(index, CutStage::Guarded, String::new());
        self.set(index, ItemState::Stuck, format!("{why} The node stays cordoned, for you to look at.")).await;
    }

    /// A node that has been cut is empty until the later steps fill it, so it is guarded until they are over.
    async fn lift_guards(&mut self) -> Result<()> {
        for index in 0..self.change.items.len() {
            let item = &self.change.items[index];
            if item.trail.stage != Some(CutStage::Guarded) || self.change.any(&[ItemState::Pending]) {
                continue;
            }
            let node = self.desk.cluster.get(&Address::from(&item.target)).await?.unwrap_or_default();
            if let Some((_, fields)) = unguarding(&node).filter(|(change, _)| *change == self.change.summary.id) {
                self.edit_node(&node, fields).await?;
            }
            self.change.items[index].trail.stage = None;
        }
        Ok(())
    }
}
