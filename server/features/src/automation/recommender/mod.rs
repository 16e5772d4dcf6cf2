//! Plimsoll as VPA's recommender. Each pass starts from the stored experiments and the VPAs as the API server lists
//! them, so whatever happened while Plimsoll was down is put right by the next one.

mod appliers;
mod boosting;
mod deciding;
mod objects;
mod pausing;
pub mod record;
mod survey;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use appliers::{Appliers, VpaNamespace};
use deciding::{Round, Subject};
use futures::FutureExt;
use plimsoll_cluster::{ClusterError, Json};
use plimsoll_common::supervisor::{Controller, Next, Supervisor};
use plimsoll_engine::inventory::Workload;
use plimsoll_engine::steering::{Commons, Pace, obstacle, rules, rules_of};
use plimsoll_model::{Experiment, Settings, Situation, Standing, Verdict, WorkloadId};
use plimsoll_store::{Batch, Document};
use plimsoll_usage::Instance;
use record::{Logbook, VpaState};
pub use survey::VpaSite;
use tokio::sync::Notify;

use crate::sizing::ResizeService;
use crate::vpa::{self, Vpa};

#[derive(Debug, Clone, clap::Args)]
pub struct RecommenderName {
    /// The name that VPAs give as their recommender to be served by this instance
    #[arg(
        long, env = "PLIMSOLL_RECOMMENDER_NAME", value_name = "NAME", default_value = "plimsoll",
        value_parser = recommender_name
    )]
    pub recommender_name: String,
}

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Automation")]
pub struct AutomationOptions {
    #[command(flatten)]
    recommender: RecommenderName,
    #[command(flatten)]
    appliers: VpaNamespace,
    /// The most that one reduction takes off a request
    #[arg(
        long, env = "PLIMSOLL_REDUCTION_PERCENT", value_name = "PERCENT", default_value_t = 20,
        value_parser = clap::value_parser!(u8).range(1..=90)
    )]
    reduction_percent: u8,
    /// How long a reduction is watched for harm, and so the least time between two
    #[arg(
        long, env = "PLIMSOLL_COOL_DOWN_HOURS", value_name = "HOURS", default_value_t = 24,
        value_parser = clap::value_parser!(u16).range(1..=336)
    )]
    cool_down_hours: u16,
    /// The share of all pods that reductions may disrupt in an hour; always at least one pod
    #[arg(
        long, env = "PLIMSOLL_DISRUPTION_PERCENT", value_name = "PERCENT", default_value_t = 5,
        value_parser = clap::value_parser!(u8).range(1..=100)
    )]
    disruption_percent: u8,
    /// The time between passes over the VPAs
    #[arg(
        long, env = "PLIMSOLL_AUTOMATION_SECONDS", value_name = "SECONDS", default_value_t = 20,
        value_parser = clap::value_parser!(u16).range(1..=600)
    )]
    automation_seconds: u16,
    /// A host that people who are not admins may name in a bulk job's webhook
    #[arg(long, env = "PLIMSOLL_WEBHOOK_HOST", value_name = "HOST", value_delimiter = ',')]
    pub webhook_host: Vec<String>,
}

fn recommender_name(text: &str) -> Result<String, String> {
    match text.trim() {
        "" | "default" => Err("that would take over the VPAs of the stock recommender".into()),
        name => Ok(name.into()),
    }
}

impl AutomationOptions {
    pub fn name(&self) -> &str {
        &self.recommender.recommender_name
    }
    pub fn pause(&self) -> Duration {
        Duration::from_secs(self.automation_seconds.into())
    }

    pub fn pace(&self) -> Pace {
        Pace {
            step: f64::from(self.reduction_percent) / 100.0,
            cool_down_seconds: i64::from(self.cool_down_hours) * 3600,
        }
    }
}

pub struct Recommender {
    instance: Arc<Instance>,
    site: Arc<VpaSite>,
    resizing: Arc<ResizeService>,
    wake_recommender: Arc<Notify>,
}

fn situated(vpa_state: VpaState, standing: Standing, reason: impl Into<String>) -> VpaState {
    VpaState { situation: Situation { standing, reason: reason.into() }, is_in_force: false, ..vpa_state }
}

/// A list that failed says nothing of the workload, so its VPA stays as it is.
fn unread(vpa_state: VpaState, why: &str) -> VpaState {
    situated(vpa_state, Standing::Blocked, format!("The workload cannot be read: {why}"))
}

impl Recommender {
    pub fn new(
        instance: Arc<Instance>,
        site: Arc<VpaSite>,
        resizing: Arc<ResizeService>,
        wake_recommender: Arc<Notify>,
    ) -> Self {
        Self { instance, site, resizing, wake_recommender }
    }

    pub fn keep_recommending(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let controller = Controller::new("vpas", "VPAs are not being kept current", self.site.options.pause());
        supervisor.repeat(controller.notified_by(self.wake_recommender.clone()), self.clone(), |recommender| {
            let pass = async {
                recommender.instance.store.reindex::<Experiment>().await?;
                recommender.instance.store.reindex::<VpaState>().await?;
                recommender.pass().await?;
                let is_starting = recommender.instance.results().is_err();
                Ok(if is_starting { Next::After(Duration::from_secs(1)) } else { Next::AfterPause })
            };
            pass.boxed()
        });
    }

    pub async fn pass(&self) -> Result<()> {
        let store = &self.instance.store;
        // Listed first: a VPA that is newer than the list of experiments would look like an orphan.
        let listed = self.site.list().await;
        let mut experiments = super::automated_experiments(store).await?;
        let mut vpa_states: BTreeMap<_, _> =
            store.all::<VpaState>().await?.into_iter().map(|vpa_state| (vpa_state.key.clone(), vpa_state)).collect();
        let listed = if self.site.cluster.is_read_only() { Err(ClusterError::ReadOnly) } else { listed };
        let mut vpas = match listed {
            Ok(vpas) => vpas,
            Err(error @ ClusterError::Unreachable(_)) if !experiments.is_empty() => return Err(error.into()),
            Err(error) => {
                for experiment in &experiments {
                    let old = vpa_states.remove(&experiment.id.to_string()).unwrap_or_default();
                    let vpa_state = situated(
                        vpa_state_for(experiment, &old),
                        Standing::Blocked,
                        format!("VPAs cannot be kept: {error}."),
                    );
                    self.save(&old, &vpa_state, None).await?;
                }
                return Ok(());
            }
        };

        // An experiment that cannot be read is not gone, so its VPA and its course stay as they are.
        let has_unread = !store.damage.rows(Experiment::COLLECTION).is_empty();
        for key in store.damage.rows(VpaState::COLLECTION) {
            // Its last move is unknown, so it waits out a cool-down.
            let mut vpa_state = VpaState { key: key.clone(), ..VpaState::default() };
            vpa_state.steering.moved_at = Some(self.instance.clock.now());
            store.commit(Batch::default().put(&vpa_state)).await?;
            vpa_states.insert(key, vpa_state);
        }
        let automated: BTreeSet<_> = experiments.iter().map(|experiment| experiment.id).collect();
        let is_paused = self.is_paused().await?;
        // These need no usage and no inventory, so they come first and work when little else does.
        if is_paused && vpas.iter().any(|vpa| self.site.experiment_of(vpa).is_some() && vpa.update_mode() != "Initial")
        {
            self.pause().await.unwrap_or_else(|error| tracing::warn!("a VPA is not paused yet: {error}"));
            vpas = self.site.list().await?;
        }
        for orphan in vpas
            .extract_if(.., |vpa| {
                self.site.experiment_of(vpa).is_some_and(|id| !automated.contains(&id) && !has_unread)
            })
            .collect::<Vec<_>>()
        {
            self.delete(&orphan)
                .await
                .unwrap_or_else(|error| tracing::warn!("VPA {} is not deleted yet: {error}", orphan.name()));
        }

        let served: Vec<_> = vpas.iter().filter(|vpa| vpa.is_served_by(self.site.options.name())).collect();
        let incumbent = self.site.installation.incumbent(served.iter().filter_map(|vpa| vpa.owner()));
        let other_owner = |vpa: &Vpa| self.site.installation.other_owner(vpa.owner(), incumbent.as_ref());
        let is_applied = |vpa: &&Vpa| vpa.update_mode() != "Off" && other_owner(vpa).is_none();
        let outage = self.watch_appliers(!experiments.is_empty() || served.iter().any(is_applied)).await;
        let of_experiments = experiments.iter().map(|experiment| experiment.subject.namespace.clone());
        self.instance
            .steered
            .send_replace(of_experiments.chain(served.iter().map(|vpa| vpa.target().namespace)).collect());
        if !experiments.is_empty() || !served.is_empty() {
            let Some(results) = self.instance.results().ok().filter(|_| self.instance.is_inventory_current()) else {
                return Ok(());
            };
            let inventory = self.instance.inventory();
            let share = f64::from(self.site.options.disruption_percent) / 100.0;
            for key in experiments.iter().map(|experiment| experiment.id.to_string()) {
                if !vpa_states.contains_key(&key)
                    && let Some(steering) =
                        store.get_or_rebuild::<Logbook>(&key).await?.and_then(|logbook| logbook.at_rest)
                {
                    vpa_states.insert(key.clone(), VpaState { key, steering, ..VpaState::default() });
                }
            }
            let commons = Commons::new(
                &inventory,
                share,
                vpa_states.values().map(|vpa_state| &vpa_state.steering),
                self.instance.clock.now(),
            );
            let mut round = Round { inventory: &inventory, results: &results, commons, is_paused, outage };
            let mut by_target = BTreeMap::<WorkloadId, Vec<Vpa>>::new();
            for vpa in vpas.iter() {
                by_target.entry(vpa.target()).or_default().push(vpa.clone());
            }
            // Whoever has waited longest for the budget goes first.
            experiments.sort_by_key(|experiment| {
                vpa_states.get(&experiment.id.to_string()).and_then(|vpa_state| vpa_state.steering.moved_at)
            });
            for experiment in &experiments {
                round.is_paused = round.is_paused || self.is_paused().await?;
                let old = vpa_states.remove(&experiment.id.to_string()).unwrap_or_default();
                let outcome = self
                    .run(&mut round, experiment, by_target.entry(experiment.subject.clone()).or_default(), &old)
                    .await;
                self.absorb(outcome, vpa_state_for(experiment, &old)).await?;
            }
            for vpa in served {
                let key = vpa.object.uid();
                let target = vpa.target();
                let old = vpa_states.remove(key).filter(|vpa_state| vpa_state.target == target).unwrap_or_default();
                let version = vpa.object.generation().unsigned_abs();
                let mut vpa_state =
                    VpaState { key: key.into(), served: Some(vpa.name().into()), target, version, ..old.clone() };
                if old.version != version {
                    vpa_state.steering.try_again();
                }
                if let Some(owner) = other_owner(vpa) {
                    let vpa_state = VpaState {
                        steering: Default::default(),
                        observed: Default::default(),
                        is_foreign: true,
                        ..vpa_state
                    };
                    self.save(&old, &situated(vpa_state, Standing::Blocked, owner.notice()), None).await?;
                    continue;
                }
                // The other install's last move is unknown, so it waits out a cool-down.
                if std::mem::take(&mut vpa_state.is_foreign) {
                    vpa_state.steering.moved_at = Some(self.instance.clock.now());
                }
                round.is_paused = round.is_paused || self.is_paused().await?;
                let outcome = self.serve(&mut round, vpa, &by_target[&vpa_state.target], &old, vpa_state.clone()).await;
                self.absorb(outcome, vpa_state).await?;
            }
        }
        self.retire(vpa_states.into_values().filter(|_| !has_unread)).await
    }

    /// Returns which of VPA's webhook and updater is down, if one is and it matters.
    async fn watch_appliers(&self, is_relied_on: bool) -> Option<String> {
        let appliers = if is_relied_on && self.instance.is_live() { Some(self.site.appliers().await) } else { None };
        match &appliers {
            Some(appliers) => self.instance.report(appliers.check(Verdict::Degraded)),
            None => self.instance.withdraw_report("VPA"),
        }
        self.site.last_appliers.send_replace(appliers.clone());
        appliers?.outage()
    }

    /// One VPA's refusal is shown on it, and stops no other.
    async fn absorb(&self, outcome: Result<()>, vpa_state: VpaState) -> Result<()> {
        match outcome.map_err(anyhow::Error::downcast::<ClusterError>) {
            Ok(()) | Err(Ok(ClusterError::Conflict)) => Ok(()),
            Err(Ok(refusal)) => {
                // The decision may have been stored before its write was refused.
                let stored = self.instance.store.get(&vpa_state.key).await?;
                let reason = format!("The VPA cannot be written: {refusal}.");
                self.save(
                    &stored.clone().unwrap_or_default(),
                    &situated(stored.unwrap_or(vpa_state), Standing::Blocked, reason),
                    None,
                )
                .await
            }
            Err(Err(fault)) => {
                tracing::warn!("{} is not steered: {fault:#}", vpa_state.target);
                Ok(())
            }
        }
    }

    /// `others` are the VPAs on the experiment's target.
    async fn run(
        &self,
        round: &mut Round<'_>,
        experiment: &Experiment,
        others: &mut Vec<Vpa>,
        old: &VpaState,
    ) -> Result<()> {
        let vpa_state = vpa_state_for(experiment, old);
        let settings = &experiment.settings;
        let Some(workload) = round.inventory.workloads.get(&experiment.subject) else {
            return self.save(old, &situated(vpa_state, Standing::Blocked, "The workload does not exist."), None).await;
        };
        if let Some(why) = &workload.unreadable {
            return self.save(old, &unread(vpa_state, why), None).await;
        }
        let rules = rules_of(round.inventory, workload, settings);
        let other_vpa = others.iter().find(|vpa| self.site.experiment_of(vpa) == Some(experiment.id)).cloned();
        let elders =
            others.iter().filter(|other| other_vpa.as_ref().is_none_or(|vpa| other.seniority() < vpa.seniority()));
        if let Some(why) = obstacle(workload, &rules).or_else(|| self.site.rival(experiment.id, settings, elders)) {
            if let Some(vpa) = &other_vpa {
                self.delete(vpa).await?;
            }
            let blank =
                VpaState { steering: old.steering.clone().set_aside(), observed: Default::default(), ..vpa_state };
            return self.save(old, &situated(blank, Standing::Blocked, why), None).await;
        }
        let existing = other_vpa.or_else(|| others.iter().find(|vpa| settings.adopt && vpa.is_kruizes()).cloned());
        let is_halted = round.is_paused || vpa_state.steering.is_stopped;
        let assessment = round.results.assessment(&workload.id);
        let assessment = assessment.as_ref();
        let wanted =
            self.site.manifest(round.inventory, workload, assessment, (experiment.mode, &rules), is_halted).await?;
        let vpa = self.provide(experiment, wanted, existing.as_ref()).await?;
        others.retain(|other| other.name() != vpa.name());
        others.push(vpa.clone());
        self.steer(round, Subject { vpa: &vpa, workload, rules: &rules, settings }, old, vpa_state).await
    }

    /// Only the status of a user's VPA is ever written.
    async fn serve(
        &self,
        round: &mut Round<'_>,
        vpa: &Vpa,
        others: &[Vpa],
        old: &VpaState,
        vpa_state: VpaState,
    ) -> Result<()> {
        let elder =
            others.iter().find(|other| other.competes_for(&vpa_state.target) && other.seniority() < vpa.seniority());
        let why = match (round.inventory.workloads.get(&vpa_state.target), elder.filter(|_| vpa.update_mode() != "Off"))
        {
            (None, _) => "Its target is not a workload that Plimsoll sees.".to_owned(),
            (Some(Workload { unreadable: Some(why), .. }), _) => {
                return self.save(old, &unread(vpa_state, why), None).await;
            }
            (_, Some(elder)) => format!("VPA {} controls this workload already.", elder.name()),
            (Some(workload), None) => {
                let rules = rules(round.inventory, workload, |container| vpa.rule(container));
                match obstacle(workload, &rules) {
                    Some(why) => why,
                    None => {
                        return self
                            .steer(
                                round,
                                Subject { vpa, workload, rules: &rules, settings: &Settings::default() },
                                old,
                                vpa_state,
                            )
                            .await;
                    }
                }
            }
        };
        let vpa_state =
            situated(VpaState { steering: old.steering.clone().set_aside(), ..vpa_state }, Standing::Blocked, why);
        self.save(old, &vpa_state, None).await?;
        Ok(self.publish(vpa, None, &vpa_state.situation).await?)
    }

    /// Forgets the course of what is no longer automated. An experiment keeps its logbook, and in it its cool-down.
    async fn retire(&self, vpa_states: impl Iterator<Item = VpaState>) -> Result<()> {
        for old in vpa_states {
            let mut batch = Batch::default();
            if old.served.is_none() && self.instance.store.get::<Logbook>(&old.key).await?.is_some() {
                let steering = old.steering.clone().at_rest(self.instance.clock.now());
                let blank = VpaState {
                    key: old.key.clone(),
                    target: old.target.clone(),
                    steering: steering.clone(),
                    ..VpaState::default()
                };
                self.save(&old, &situated(blank, Standing::Monitoring, "The VPA is deleted."), None).await?;
                if let Some(mut logbook) = self.instance.store.get::<Logbook>(&old.key).await? {
                    logbook.at_rest = Some(steering);
                    batch.put(&logbook);
                }
            } else {
                batch.delete::<Logbook>(&old.key);
            }
            self.instance.store.commit(batch.delete::<VpaState>(&old.key)).await?;
        }
        Ok(())
    }
}

fn vpa_state_for(experiment: &Experiment, old: &VpaState) -> VpaState {
    let key = experiment.id.to_string();
    let target = experiment.subject.clone();
    let mut vpa_state = VpaState { key, target, version: experiment.version, ..old.clone() };
    if old.version != experiment.version {
        vpa_state.steering.try_again();
    }
    vpa_state
}
