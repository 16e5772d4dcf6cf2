//! One VPA's turn: decide, store the decision, and only then publish it.

use anyhow::Result;
use plimsoll_cluster::{Address, Event};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_engine::inventory::{Inventory, Resource, Workload};
use plimsoll_engine::steering::{Brief, Commons, Requests, Rules, Turn, Updater, startup};
use plimsoll_engine::time::{SLOTS_PER_DAY, slot_at};
use plimsoll_engine::usage::WorkloadUsage;
use plimsoll_model::{AuditEntry, Caller, Field, Settings, SizingModel, Step, TimelineEntry, Verdict};
use plimsoll_store::{Batch, audit};
use plimsoll_usage::Results;

use super::Recommender;
use super::record::{Logbook, Observation, VpaState};
use crate::vpa::{self, Vpa};

/// What all VPAs of one pass share.
pub struct Round<'a> {
    pub inventory: &'a Inventory,
    pub results: &'a Results,
    pub commons: Commons<'a>,
    pub is_paused: bool,
    /// Which of VPA's webhook and updater is down.
    pub outage: Option<String>,
}

pub struct Subject<'a> {
    pub vpa: &'a Vpa,
    pub workload: &'a Workload,
    pub rules: &'a Rules,
    pub settings: &'a Settings,
}

impl Recommender {
    pub(super) async fn steer(
        &self,
        round: &mut Round<'_>,
        Subject { vpa, workload, rules, settings }: Subject<'_>,
        old: &VpaState,
        mut vpa_state: VpaState,
    ) -> Result<()> {
        let instance = &self.instance;
        let now = self.instance.clock.now();
        let usage = match &vpa_state.steering.watch {
            Some(watch) => {
                let slots = slot_at(watch.since.max(now - 14 * 86_400)) - SLOTS_PER_DAY..slot_at(now) + 1;
                instance.store.usage(&workload.id, &slots).await?
            }
            None => WorkloadUsage::new(),
        };
        let fault = instance.progress.borrow().checks.iter().any(|check| check.verdict == Verdict::Failed);
        let workload = &*startup::unboosted(workload, &vpa_state.steering.targets, now);
        let assessment = round.results.assessment(&workload.id);
        let brief = Brief {
            inventory: round.inventory,
            workload,
            assessment: assessment.as_ref(),
            usage: &usage,
            basis: settings.basis(),
            wants_to_follow: settings.model == SizingModel::Follow,
            resizes_in_place: vpa.update_mode() == vpa::IN_PLACE,
            sees_all_pods: !instance.is_partial,
            rules,
            threshold: settings.threshold_percent / 100.0,
            bounds_are_hard: vpa_state.served.is_some(),
            pace: self.site.options.pace(),
            updater: Updater {
                is_down: round.outage.is_some(),
                ..vpa_state.served.as_ref().map(|_| vpa.updater()).unwrap_or_default()
            },
            now,
            data_time: instance.now(),
            source_fault: fault.then(|| "Usage is not being collected; see Diagnostics.".into()),
            is_paused: round.is_paused,
        };
        let Turn { situation, step } = vpa_state.steering.steer(&brief, &mut round.commons);
        vpa_state.situation = situation;
        vpa_state.is_in_force = !vpa_state.steering.targets.is_empty() && vpa_state.steering.is_in_force(&brief);
        let is_awaited = !vpa_state.is_in_force && !vpa_state.steering.targets.is_empty() && !brief.updater.is_advisory;
        if let Some(outage) = round.outage.as_ref().filter(|_| is_awaited) {
            vpa_state.situation.reason = format!("{} {outage}", vpa_state.situation.reason);
        }
        vpa_state.observed = observe(&brief, &vpa_state);
        if !round.is_paused {
            self.propose_limits(workload, brief.limits_to_raise(), &mut vpa_state).await;
        }
        self.save(old, &vpa_state, step.clone()).await?;

        if let Some((step, message)) = step {
            let about = Address::target_of(&vpa.object);
            let at = instance.clock.moment();
            let reason = step.label().split(' ').next().unwrap_or_default();
            Event {
                about: &about,
                reason,
                message,
                is_warning: step == Step::Reverted,
                occasion: at.0.clone(),
                at: &at,
            }
            .leave(&*self.site.cluster)
            .await;
        }
        // A user's VPA cannot be set to Initial, so while halted it holds nothing that a pod could differ from.
        let is_halted = round.is_paused || vpa_state.steering.is_stopped;
        let recommendation = match is_halted && vpa_state.served.is_some() && !brief.updater.is_advisory {
            true => vpa::recommendation(&vpa_state.steering.targets, None).filter(|_| vpa_state.is_in_force),
            false => vpa::recommendation(&vpa_state.steering.targets, Some(vpa_state.steering.band(&brief))),
        };
        Ok(self.publish(vpa, recommendation, &vpa_state.situation).await?)
    }

    pub(super) async fn save(&self, old: &VpaState, vpa_state: &VpaState, step: Option<(Step, String)>) -> Result<()> {
        if old == vpa_state {
            return Ok(());
        }
        let store = &self.instance.store;
        let clock = &self.instance.clock;
        let mut batch = Batch::default();
        if let Some((step, reason)) = &step {
            let entry = audit::entry(
                clock,
                &Caller::admin(SYSTEM_NAME),
                &format!("vpa.{}", step.key()),
                vpa_state.target.to_string(),
            );
            batch.audit(AuditEntry { namespace: vpa_state.target.namespace.clone(), after: reason.clone(), ..entry });
        }
        let standing = vpa_state.situation.standing;
        let note = (old.situation.standing != standing)
            .then(|| (Step::Noted, format!("{}. {}", standing.label(), vpa_state.situation.reason)));
        let entry = step.or(note).map(|(step, reason)| TimelineEntry { at: clock.moment(), step, reason });
        let observation = (old.observed != vpa_state.observed).then(|| (clock.now(), vpa_state.observed.clone()));
        if entry.is_some() || observation.is_some() {
            let mut logbook: Logbook = store.get_or_rebuild(&vpa_state.key).await?.unwrap_or_default();
            logbook.key.clone_from(&vpa_state.key);
            logbook.add(entry, observation);
            batch.put(&logbook);
        }
        store.commit(batch.put(vpa_state)).await.map(drop)
    }

    /// Asks once for each set of limits, and not while an earlier request is still open.
    async fn propose_limits(
        &self,
        workload: &Workload,
        raises: Vec<(String, Field, String)>,
        vpa_state: &mut VpaState,
    ) {
        let wanted = format!("{raises:?}");
        if raises.is_empty() || vpa_state.limit_change.as_ref().is_some_and(|(_, asked)| *asked == wanted) {
            return;
        }
        let earlier = vpa_state.limit_change.as_ref().map(|(id, _)| *id);
        match self.resizing.propose_limits(&workload.id, &raises, earlier).await {
            Ok(proposed) => vpa_state.limit_change = proposed.map(|id| (id, wanted)).or(vpa_state.limit_change.take()),
            Err(error) => tracing::warn!("no change was proposed for the limits of {}: {error}", workload.id),
        }
    }
}

fn observe(brief: &Brief, vpa_state: &VpaState) -> Observation {
    let running = brief.rules.keys().map(|name| {
        let [cpu, memory] = Resource::BOTH.map(|resource| brief.running(name, resource));
        (name.clone(), Requests { cpu, memory })
    });
    let pods = brief.workload.active_pods().filter(|pod| !pod.terminating);
    let freed = pods.map(|pod| {
        let declared = pod.shape.effective_requests(|container| {
            if brief.rules.contains_key(&container.name) {
                brief.declared(&container.name)
            } else {
                container.resources
            }
        });
        declared - pod.shape.requests()
    });
    Observation { recommended: vpa_state.steering.targets.clone(), running: running.collect(), freed: freed.sum() }
}
