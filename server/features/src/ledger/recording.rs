//! Notes what the cluster costs, once in every five minutes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use plimsoll_cluster::{Kind, why_unread};
use plimsoll_common::supervisor::{Controller, Next, Supervisor};
use plimsoll_engine::ledger::{Entry, PricedNode};
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{Slot, day_of, slot_at};
use plimsoll_model::DataOrigin;

use super::Ledger;

const LOOK_EVERY: Duration = Duration::from_secs(15);

impl Ledger {
    pub fn keep_recording(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let recording = Controller::new("costs", "the ledger has a gap", LOOK_EVERY);
        supervisor.repeat(recording, (self.clone(), None), |(ledger, noted)| ledger.record_once_a_slot(noted).boxed());
        self.keep_filling(supervisor);
    }

    /// Why no cost can be recorded, if none can.
    pub(super) fn obstacle(&self) -> Option<String> {
        let sections = self.instance.cache.read();
        match () {
            () if self.instance.origin() == DataOrigin::Snapshot => Some("A snapshot holds no ledger.".into()),
            () if self.instance.is_partial => {
                Some("Only some namespaces are read, so a node's price cannot be divided among its pods.".into())
            }
            () if sections.objects(&Kind::NODE).is_none() => {
                Some(format!("No cost is recorded while nodes cannot be read. {}", why_unread(&sections, &Kind::NODE)))
            }
            () => None,
        }
    }

    pub(super) fn can_record(&self) -> bool {
        let instance = &self.instance;
        instance.is_live()
            && instance.is_identity_confirmed()
            && instance.is_inventory_current()
            && self.obstacle().is_none()
    }

    async fn record_once_a_slot(&self, noted: &mut Option<Slot>) -> Result<Next> {
        let slot = Some(slot_at(self.instance.now()));
        if *noted != slot && self.record().await? {
            *noted = slot;
        }
        Ok(Next::AfterPause)
    }

    /// The cluster as it is now stands for the whole slot. False if it is not known well enough for that.
    pub async fn record(&self) -> Result<bool> {
        let instance = &self.instance;
        let Ok(results) = instance.results() else { return Ok(false) };
        if instance.origin() == DataOrigin::Demo && self.demo_history.initialized() {
            // Its clock stands still, so its one slot is never done with.
            return self.realise().await.map(|()| false);
        }
        if !self.can_record() {
            return Ok(false);
        }
        if let Err(error) = self.catalogue.measure().await {
            tracing::debug!("OpenCost's prices stay as they were: {error}");
        }
        let (inventory, slot) = (instance.inventory(), slot_at(instance.now()));
        let catalogue = self.catalogue.for_nodes(inventory.nodes.iter().flat_map(|nodes| nodes.values()));
        let entry = tokio::task::block_in_place(|| {
            let nodes = PricedNode::all(&inventory, &catalogue, &instance.team_label, |workload, pod| {
                results.recent_use(&workload.id, &pod.name)
            });
            let asleep = inventory.workloads.values().map(|workload| workload.sleeping_requests()).sum();
            Entry::of(&nodes, asleep, SlotSet::of(slot..slot + 1))
        });
        self.books.add(&catalogue.currency, [(day_of(slot), entry)].into(), 0).await?;
        self.realise().await?;
        Ok(true)
    }
}
