//! Brings the cluster in line with the schedules. Each pass starts from the clock and the objects' marks, so a restart
//! or a missed hour is only a longer pause.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use plimsoll_changes::Operation;
use plimsoll_cluster::sleep_mark::{ASLEEP, SleepMark, is_off};
use plimsoll_cluster::{Address, ClusterError, Event, Json};
use plimsoll_common::supervisor::{Controller, Supervisor};
use plimsoll_common::{SYSTEM_NAME, clock, ignore_conflict};
use plimsoll_model::{AuditEntry, AutomationPause, Caller, IdleSettings, WorkloadId};
use plimsoll_store::{Batch, Stored, audit};
use serde_json::Value;

use super::SleepService;
use super::record::{Approved, Night};
use super::switching::{self, covered, falling_asleep, obstacle, waking, why_not_ours};
use crate::idle::switch::Switchboard;

const PAUSE: Duration = Duration::from_secs(10);
/// So many fall asleep in a pass, which then records how far it has come.
const AT_ONCE: usize = 50;

impl SleepService {
    pub fn keep_schedules(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let controller =
            Controller::new("sleep", "workloads do not sleep or wake", PAUSE).notified_by(self.wake_loop.clone());
        supervisor.repeat(controller, self.clone(), |sleep| sleep.keep().boxed());
    }

    pub async fn keep(&self) -> Result<()> {
        let instance = &self.instance;
        if self.cluster.is_read_only() || (instance.is_live() && !instance.is_identity_confirmed()) {
            return Ok(());
        }
        let now = instance.now();
        let stored = instance.store.all_stored::<Approved>().await?;
        let mut schedules: Vec<_> = stored.iter().map(|stored| stored.value.clone()).collect();
        // One that cannot be read any more is awake.
        let phases: Vec<_> = schedules.iter().map(|one| one.phase(now).unwrap_or((false, now))).collect();
        let mut is_marked = vec![false; schedules.len()];
        schedules.iter_mut().for_each(|one| one.not_awake.clear());

        // Waking comes first, and nothing holds it up: no pause, no obstacle and no other workload.
        let marked = instance.cache.read().clone();
        for object in marked.objects_mentioning(ASLEEP) {
            let Some(mark) = SleepMark::of(&object) else { continue };
            let own = schedules.iter().position(|one| one.id == mark.schedule);
            own.inspect(|&index| is_marked[index] = true);
            // Another install's is woken only when its own time has come.
            if own.map_or(now >= clock::seconds(&mark.until), |index| !phases[index].0)
                && let Err(error) = self.wake_one(&Address::of(&object), &mark).await
            {
                tracing::warn!("{} {} was not woken: {error}", object.kind(), object.name());
                if let Some(index) = own.filter(|_| !matches!(error.downcast_ref(), Some(ClusterError::Conflict))) {
                    schedules[index]
                        .not_awake
                        .insert(Address::target_of(&object).id.key(), format!("It is still asleep: {error}"));
                }
            }
        }

        let mut outcome = Ok(());
        for (index, (Stored { value: old, revision }, mut new)) in stored.into_iter().zip(schedules).enumerate() {
            match phases[index] {
                (true, ends_at) => outcome = outcome.and(self.fall_asleep(&mut new, ends_at).await),
                (false, _) => new.night = None,
            }
            let mut batch = Batch::default();
            // A night that was still under way may have left a mark that the cache does not show yet.
            match new.has_ended && old.night.is_none() && !is_marked[index] && instance.is_inventory_current() {
                true => batch.delete_at::<Approved>(&new.schedule.name, revision),
                false if new != old => batch.swap(&new, revision),
                false => continue,
            };
            outcome = outcome.and(ignore_conflict(instance.store.commit(&batch).await));
        }
        outcome
    }

    async fn wake_one(&self, address: &Address, seen: &SleepMark) -> Result<()> {
        let live = self.cluster.get(address).await?.filter(|live| SleepMark::of(live).as_ref() == Some(seen));
        let Some((live, operation)) = live.and_then(|live| waking(&live).map(|operation| (live, operation))) else {
            return Ok(());
        };
        let (action, after) = match is_off(&live) {
            true => ("woken", format!("Back at {}", seen.replicas)),
            false => ("left-as-scaled", "Someone scaled it while it slept, so it stays as it is".into()),
        };
        self.write(&live, &operation, action, format!("{after}, after schedule {}.", seen.schedule)).await
    }

    async fn fall_asleep(&self, approved: &mut Approved, ends_at: i64) -> Result<()> {
        let instance = &self.instance;
        let pause = instance.store.get::<AutomationPause>("").await?;
        if !instance.is_inventory_current() || pause.is_some_and(|pause| pause.is_on(&instance.clock.moment())) {
            return Ok(());
        }
        let inventory = instance.inventory();
        if approved.night.as_ref().is_none_or(|night| night.ends_at != ends_at) {
            let waiting = covered(&inventory, &approved.schedule).map(|workload| workload.id.clone()).collect();
            (approved.night, approved.not_asleep) = (Some(Night { ends_at, waiting }), BTreeMap::new());
        }
        let Some(night) = approved.night.as_mut().filter(|night| !night.waiting.is_empty()) else { return Ok(()) };
        let settings: IdleSettings = instance.store.get("").await?.unwrap_or_default();
        let board = Switchboard::new(instance);
        for id in Vec::from_iter(night.waiting.iter().take(AT_ONCE).cloned()) {
            let declined = match inventory.workloads.get(&id) {
                None => Ok(None),
                Some(workload) => match obstacle(&board, workload, &settings) {
                    Some(why) => Ok(Some(why)),
                    None => self.sleep_one(&id, &board.address(workload), &approved.id, ends_at).await,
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
        ends_at: i64,
    ) -> Result<Option<String>> {
        let Some(live) = self.cluster.get(address).await? else { return Ok(None) };
        let until = clock::moment(ends_at);
        let has_had_its_turn = SleepMark::of(&live).is_some_and(|mark| mark.until == until);
        let Some(operation) = falling_asleep(&live, schedule, until.clone()).filter(|_| !has_had_its_turn) else {
            return Ok(None);
        };
        let under_way =
            self.changes.under_way_for(id).await?.map(|change| format!("Change {change} is being applied to it."));
        if let Some(why) = why_not_ours(&live).or(under_way) {
            return Ok(Some(why));
        }
        self.write(&live, &operation, "put-to-sleep", format!("Asleep until {until}, by schedule {schedule}."))
            .await
            .map(|()| None)
    }

    async fn write(&self, live: &Value, operation: &Operation, action: &str, message: String) -> Result<()> {
        switching::write(&*self.cluster, operation, live).await?;
        let target = Address::target_of(live);
        let system = Caller::admin(SYSTEM_NAME);
        let entry = audit::entry(&self.instance.clock, &system, &format!("workload.{action}"), target.id.to_string());
        let entry = AuditEntry { namespace: target.id.namespace.clone(), after: message.clone(), ..entry };
        let occasion = format!("{action} {}", entry.at.0);
        Event { about: &target, reason: "SleepSchedule", message, is_warning: false, at: &entry.at, occasion }
            .leave(&*self.cluster)
            .await;
        self.instance.store.commit(Batch::default().audit(entry)).await
    }
}
