//! Experiments, one at a time and in bulk, and the switch that pauses automation. docs/autoscaling.md describes them.

mod detail;
pub mod editing;
pub mod jobs;
mod pushing;
pub mod selection;
pub mod webhook;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_changes::ChangeService;
use plimsoll_common::{clock, input, internal};
use plimsoll_model::services::{Experiments, Pricing};
use plimsoll_model::{AppError, AppResult, *};
use plimsoll_store::{Batch, Stored, audit};
use plimsoll_usage::Instance;
use tokio::sync::Notify;

use super::recommender::AutomationOptions;
use super::recommender::record::VpaState;

/// Another API over experiments and jobs, which keeps records of its own.
#[async_trait]
pub trait Adapter: Send + Sync {
    /// Adds the deletion of its records of an experiment to `batch`.
    fn forget(&self, experiment: &str, batch: &mut Batch);
    /// Called with each part of a job's experiments, once they exist.
    async fn enrolled(&self, job: &Job, experiments: &[Experiment]) -> AppResult<()>;
    /// What a job's webhook is sent, if the job is one of its own.
    async fn webhook_body(&self, job: &Job, items: &[JobItem]) -> AppResult<Option<serde_json::Value>>;
}

pub struct ExperimentService {
    instance: Arc<Instance>,
    changes: Arc<ChangeService>,
    pricing: Arc<dyn Pricing>,
    options: AutomationOptions,
    wake_recommender: Arc<Notify>,
    adapter: Box<dyn Adapter>,
    job_added: Arc<Notify>,
}

fn row(experiment: Experiment, vpa_state: Option<&VpaState>) -> ExperimentRow {
    let situation = match vpa_state {
        _ if experiment.mode == Mode::Monitor => {
            Situation { standing: Standing::Monitoring, reason: "Nothing is written.".into() }
        }
        Some(vpa_state) => vpa_state.situation.clone(),
        None => Situation { standing: Standing::Waiting, reason: "The VPA is being created.".into() },
    };
    ExperimentRow { experiment, situation }
}

/// A webhook's address may hold a secret.
fn shown(caller: &Caller, mut job: Job) -> Job {
    job.request.webhook.take_if(|_| job.author != caller.name);
    job
}

impl ExperimentService {
    pub fn new(
        instance: Arc<Instance>,
        changes: Arc<ChangeService>,
        pricing: Arc<dyn Pricing>,
        options: AutomationOptions,
        wake_recommender: Arc<Notify>,
        adapter: Box<dyn Adapter>,
    ) -> Self {
        Self { instance, changes, pricing, options, wake_recommender, adapter, job_added: Default::default() }
    }

    pub async fn load(&self, caller: &Caller, name: &str, role: Role) -> AppResult<Stored<Experiment>> {
        let stored = self.instance.store.stored::<Experiment>(name).await.map_err(internal)?;
        Self::permit(caller, stored.as_ref().map(|stored| &stored.value), role)?;
        Ok(stored.expect("what is permitted exists"))
    }

    pub fn permit<'a>(caller: &Caller, experiment: Option<&'a Experiment>, role: Role) -> AppResult<&'a Experiment> {
        let visible = experiment.filter(|experiment| caller.can(Role::Viewer, &experiment.subject.namespace));
        let experiment =
            visible.ok_or_else(|| AppError::NotFound("There is no such experiment in your namespaces.".into()))?;
        input::require(caller, role, &experiment.subject.namespace).map(|()| experiment)
    }

    pub async fn visible(&self, caller: &Caller) -> AppResult<Vec<Experiment>> {
        let all = self.instance.store.all::<Experiment>().await.map_err(internal)?;
        Ok(all.into_iter().filter(|experiment| caller.can(Role::Viewer, &experiment.subject.namespace)).collect())
    }

    async fn vpa_states(&self, caller: &Caller) -> AppResult<BTreeMap<String, VpaState>> {
        let all = self.instance.store.all::<VpaState>().await.map_err(internal)?.into_iter();
        Ok(all
            .filter(|vpa_state| caller.can(Role::Viewer, &vpa_state.target.namespace))
            .map(|vpa_state| (vpa_state.key.clone(), vpa_state))
            .collect())
    }

    /// Also wakes the recommender, so that a VPA goes or pauses at once.
    async fn commit(&self, batch: &Batch) -> AppResult<()> {
        self.instance.store.commit(batch).await.map_err(internal)?;
        self.wake_recommender.notify_one();
        Ok(())
    }
}

#[async_trait]
impl Experiments for ExperimentService {
    async fn list(&self, caller: &Caller, query: &ExperimentQuery) -> AppResult<ExperimentList> {
        let search = query.q.to_lowercase();
        let show = query.show.trim().to_lowercase();
        let vpa_states = self.vpa_states(caller).await?;
        let mode =
            Some(&show).filter(|show| !["", "attention"].contains(&show.as_str())).map(|show| show.parse::<Mode>());
        let mode = mode.transpose().map_err(AppError::Invalid)?;
        let rows = self.visible(caller).await?.into_iter().map(|experiment| {
            let vpa_state = vpa_states.get(&experiment.id.to_string());
            row(experiment, vpa_state)
        });
        let is_wanted = |ExperimentRow { experiment, situation }: &ExperimentRow| {
            let words = format!("{} {}", experiment.name, experiment.subject).to_lowercase();
            search.split_whitespace().all(|word| words.contains(word))
                && mode.is_none_or(|mode| mode == experiment.mode)
                && (show != "attention" || situation.standing.needs_attention())
        };
        let team = self.instance.team_filter(&query.team);
        let mut rows: Vec<_> = rows.filter(is_wanted).filter(|row| team.has(&row.experiment.subject)).collect();
        rows.sort_by_key(|row| !row.situation.standing.needs_attention());
        Ok(Paged::of(rows.into_iter(), query.page))
    }

    async fn get(&self, caller: &Caller, name: &str) -> AppResult<ExperimentDetail> {
        self.detail(caller, self.load(caller, name, Role::Viewer).await?.value).await
    }

    async fn create(&self, caller: &Caller, new: NewExperiment) -> AppResult<EditedExperiment> {
        input::require(caller, Role::Proposer, new.namespace.trim())?;
        if new.source == UsageSource::Collected && !new.before_workload {
            self.require_subject(&new)?;
        }
        self.make(caller, new, |_, _| ()).await
    }

    async fn edit(&self, caller: &Caller, name: &str, edit: ExperimentEdit) -> AppResult<EditedExperiment> {
        self.amend(caller, name, edit).await
    }

    async fn delete(&self, caller: &Caller, name: &str) -> AppResult<EditedExperiment> {
        self.remove(caller, name).await
    }

    async fn push(&self, caller: &Caller, name: &str, samples: Vec<Sample>) -> AppResult<Pushed> {
        self.push_samples(&self.load(caller, name, Role::Proposer).await?.value, samples).await
    }

    async fn automation(&self, caller: &Caller) -> AppResult<Automation> {
        let pause = self.instance.store.get::<AutomationPause>("").await.map_err(internal)?.unwrap_or_default();
        let vpa_states = self.vpa_states(caller).await?;
        let served = vpa_states.values().filter_map(|vpa_state| {
            Some(ServedVpa {
                name: vpa_state.served.clone()?,
                target: vpa_state.target.clone(),
                situation: vpa_state.situation.clone(),
            })
        });
        Ok(Automation {
            is_paused_now: pause.is_on(&self.instance.clock.moment()),
            need_attention: vpa_states
                .values()
                .filter(|vpa_state| vpa_state.situation.standing.needs_attention())
                .count(),
            served_vpas: served.collect(),
            pause,
        })
    }

    async fn set_pause(
        &self,
        caller: &Caller,
        AutomationPause { paused, freezes }: AutomationPause,
    ) -> AppResult<Automation> {
        input::require_everywhere(caller, Role::Approver)?;
        let now = self.instance.clock.moment();
        let time = |typed: &Moment| clock::parse(&typed.0).map_err(AppError::Invalid);
        let freeze = |Window { start, end }: &Window| match (
            time(start)?.unwrap_or(now.clone()),
            end.as_ref().map(time).transpose()?.flatten(),
        ) {
            (start, Some(end)) if start < end => Ok(Window { start, end: Some(end) }),
            _ => Err(AppError::invalid("end", "A freeze needs an end that is after its start.")),
        };
        let mut pause = AutomationPause { paused, freezes: freezes.iter().map(freeze).collect::<AppResult<_>>()? };
        pause.freezes.retain(|freeze| freeze.end.as_ref() > Some(&now));
        pause.freezes.sort_by(|a, b| (&a.start, &a.end).cmp(&(&b.start, &b.end)));
        pause.freezes.dedup();
        let [before, after] =
            [&self.automation(caller).await?.pause, &pause].map(|pause| serde_json::json!(pause).to_string());
        let entry = AuditEntry {
            namespace: "*".into(),
            before,
            after,
            ..audit::entry(&self.instance.clock, caller, "automation.set", "Automation")
        };
        self.commit(Batch::default().put(&pause).audit(entry)).await?;
        self.automation(caller).await
    }

    async fn preview(&self, caller: &Caller, request: &BulkRequest, page: Option<usize>) -> AppResult<Preview> {
        input::require_somewhere(caller, Role::Proposer)?;
        editing::checked(request.settings.clone())?;
        let items = self.plan(caller, request).await?;
        let results = self.instance.results()?;
        let filter = selection::Filter::new(request)?;
        let workloads = items.iter().filter_map(|item| results.inventory.workloads.get(&item.workload));
        Ok(Preview {
            containers: workloads.map(|workload| filter.containers(workload).len()).sum(),
            new: items.iter().filter(|item| item.result == Enrolment::New).count(),
            items: Paged::of(items.into_iter(), page),
        })
    }

    async fn start_job(&self, caller: &Caller, request: BulkRequest) -> AppResult<Job> {
        let items = self.plan(caller, &request).await?;
        self.enqueue(caller, request, items, |_, _| ()).await
    }

    async fn jobs(&self, caller: &Caller) -> AppResult<Vec<Job>> {
        let mut jobs = self.instance.store.all::<Job>().await.map_err(internal)?;
        jobs.retain(|job| caller.can_in_all(Role::Viewer, &job.namespaces));
        jobs.sort_by(|a, b| (b.policy.is_some(), &b.started_at).cmp(&(a.policy.is_some(), &a.started_at)));
        Ok(jobs.into_iter().map(|job| shown(caller, job)).collect())
    }

    async fn job(&self, caller: &Caller, id: &str, page: Option<usize>) -> AppResult<JobDetail> {
        self.job_detail(shown(caller, self.visible_job(caller, id).await?.value), page).await
    }

    async fn end_policy(&self, caller: &Caller, id: &str) -> AppResult<()> {
        let Stored { value: job, revision } = self.visible_job(caller, id).await?;
        job.namespaces.iter().try_for_each(|namespace| input::require(caller, Role::Proposer, namespace))?;
        let mut batch = Batch::default();
        self.audit_job(caller, "policy.ended", &job, &mut batch);
        self.commit(batch.delete::<jobs::Met>(id).swap(&Job { policy: None, ..job }, revision)).await
    }
}
