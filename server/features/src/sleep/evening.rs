//! Puts a schedule's workloads to sleep, each once a night.

use std::collections::BTreeMap;

use anyhow::Result;
use plimsoll_changes::Action;
use plimsoll_cluster::sleep_mark::{SleepMark, is_off};
use plimsoll_cluster::{Address, ClusterError};
use plimsoll_common::clock;
use plimsoll_model::{AutomationPause, IdleSettings, WorkloadId};

use super::SleepService;
use super::record::{Approved, Night};
use super::switching::{covered, falling_asleep, mark_for, obstacle, why_not_ours};
use crate::idle::switch::Switchboard;

/// So many fall asleep in a pass, which then records how far it has come.
const AT_ONCE: usize = 50;

impl SleepService {
    /// `revision` is the schedule's, as it was read.
    pub(super) async fn fall_asleep(&self, approved: &mut Approved, revision: i64, ends_at: i64) -> Result<()> {
        let instance = &self.instance;
        let pause = instance.store.get::<AutomationPause>("").await?;
        if !instance.is_inventory_current() || pause.is_some_and(|pause| pause.is_on(&instance.clock.moment())) {
            return Ok(());
        }
        let inventory = instance.inventory();
        if approved.night.as_ref().is_none_or(|night| night.ends_at != ends_at) {
            let ids = covered(&inventory, &approved.schedule).map(|workload| workload.id.clone());
            let waiting = ids.filter(|id| approved.spared.get(&id.key()) != Some(&ends_at)).collect();
            approved.night = Some(Night { ends_at, waiting, marked: BTreeMap::new() });
            approved.not_asleep.clear();
        }
        let Some(night) = approved.night.as_mut().filter(|night| !night.waiting.is_empty()) else { return Ok(()) };
        let settings: IdleSettings = instance.store.get("").await?.unwrap_or_default();
        let board = Switchboard::new(instance);
        for id in Vec::from_iter(night.waiting.iter().take(AT_ONCE).cloned()) {
            // Someone may just have been told that it stays awake.
            if instance.store.revision::<Approved>(&approved.schedule.name).await? != revision {
                break;
            }
            let declined = match inventory.workloads.get(&id) {
                None => Ok(None),
                Some(workload) => match obstacle(&board, workload, &settings) {
                    Some(why) => Ok(Some(why)),
                    None => self.sleep_one(&id, &board.address(workload), &approved.id, night).await,
                },
            };
            let why = match declined.map_err(anyhow::Error::downcast) {
                Ok(why) => why,
                Err(Ok(ClusterError::Conflict)) => continue,
                Err(Ok(ClusterError::Refused(cause) | ClusterError::Missing(cause))) => {
                    Some(format!("It was refused: {cause}"))
                }
                Err(Ok(other)) => return Err(other.into()),
                Err(Err(other)) => return Err(other),
            };
            approved.not_asleep.extend(why.map(|why| (id.key(), why)));
            night.waiting.retain(|other| *other != id);
        }
        Ok(())
    }

    /// Returns why it stays awake, if it does.
    async fn sleep_one(
        &self,
        id: &WorkloadId,
        address: &Address,
        schedule: &str,
        night: &mut Night,
    ) -> Result<Option<String>> {
        let Some(live) = self.cluster.get(address).await? else { return Ok(None) };
        let until = clock::moment(night.ends_at);
        let earlier = SleepMark::of(&live).filter(|mark| mark.schedule == schedule);
        if is_off(&live) || earlier.as_ref().is_some_and(|mark| mark.until == until) {
            night.marked.extend(earlier.map(|mark| (id.key(), (Address::target_of(&live), mark))));
            return Ok(None);
        }
        let is_shutdown = |action: &Action| matches!(action, Action::ShutDown(_));
        let shutdown = self.changes.open_items(std::slice::from_ref(id), is_shutdown).await?.remove(id);
        let shutdown = shutdown.map(|change| format!("Change {change} is to shut it down."));
        let under_way =
            self.changes.under_way_for(id).await?.map(|change| format!("Change {change} is being applied to it."));
        if let Some(why) = why_not_ours(&live).or(under_way).or(shutdown) {
            return Ok(Some(why));
        }
        let mark = mark_for(&live, schedule, until);
        let message = format!("Asleep until {}, by schedule {schedule}.", mark.until);
        self.write(&live, &falling_asleep(&live, &mark), "put-to-sleep", message).await?;
        night.marked.insert(id.key(), (Address::target_of(&live), mark));
        Ok(None)
    }
}
