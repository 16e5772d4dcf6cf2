//! Bulk jobs and standing policies. A job's plan is stored in parts, and each part commits with its experiments, so a
//! restart carries on where it stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use plimsoll_common::supervisor::{Controller, Next, Supervisor};
use plimsoll_common::{input, internal, random};
use plimsoll_model::{
    Allowed, AppError, AppResult, BulkRequest, Callback, Caller, Enrolment, Experiment, Grant, Job, JobDetail, JobItem,
    Mode, Paged, Role, Settings, UsageSource, format,
};
use plimsoll_store::{Batch, Document, ENDED_JOB, RUNNING_JOB, Stored, audit};
use serde::{Deserialize, Serialize};

use super::selection::{Filter, reach};
use super::{ExperimentService, editing, webhook};
use crate::automation::proposing;

/// A multiple of a page's size. It is also the most workloads in one of a job's changes.
const PART_SIZE: usize = 1_000;
const MOST_RUNNING: usize = 20;
#[derive(Serialize, Deserialize)]
struct Part {
    name: String,
    expires_at: i64,
    items: Vec<JobItem>,
}

impl Document for Part {
    const COLLECTION: &str = "job-parts";

    fn name(&self) -> String {
        self.name.clone()
    }

    fn expires_at(&self) -> i64 {
        self.expires_at
    }
}

/// The workloads that a policy has met, so that it does not bring back an experiment that someone deleted.
#[derive(Serialize, Deserialize)]
pub struct Met {
    job: String,
    workloads: BTreeSet<String>,
}

impl Document for Met {
    const COLLECTION: &str = "policy-workloads";

    fn name(&self) -> String {
        self.job.clone()
    }
}

/// The job's author, with the job's reach and no more.
fn author_of(job: &Job) -> Caller {
    Caller {
        name: job.author.clone(),
        grants: vec![Grant::in_namespaces(Role::Proposer, job.namespaces.clone())],
        cluster: None,
        token: None,
    }
}

/// What a job proposes for an experiment, or why it proposes nothing. The experiment keeps its bounds, and whatever
/// the job leaves at the default.
fn settings_for(experiment: &Experiment, request: &BulkRequest, taken: &[String]) -> Result<Settings, String> {
    if request.mode == Mode::Monitor || request.mode == experiment.mode {
        return Err("Edit the experiment itself to change its settings.".into());
    }
    merged(&experiment.settings, &request.settings, taken)
}

fn merged(other: &Settings, asked: &Settings, taken: &[String]) -> Result<Settings, String> {
    fn pick<T: PartialEq + Clone>(other: &T, asked: &T, default: &T) -> T {
        if asked == default { other.clone() } else { asked.clone() }
    }
    // Only the containers that both the experiment and the filter take in. An empty list is all.
    let both: Vec<_> = taken.iter().filter(|name| other.covers(name)).cloned().collect();
    if both.is_empty() && !taken.is_empty() {
        return Err("The filter takes in none of its containers.".into());
    }
    let bounds = |allowed: &Allowed, asked: &Allowed| Allowed {
        cpu: allowed.cpu.clone().or_else(|| asked.cpu.clone()),
        memory: allowed.memory.clone().or_else(|| asked.memory.clone()),
    };
    let default = Settings::default();
    let settings = Settings {
        containers: if taken.is_empty() { other.containers.clone() } else { both },
        term: pick(&other.term, &asked.term, &default.term),
        profile: pick(&other.profile, &asked.profile, &default.profile),
        model: pick(&other.model, &asked.model, &default.model),
        threshold_percent: pick(&other.threshold_percent, &asked.threshold_percent, &default.threshold_percent),
        min: bounds(&other.min, &asked.min),
        max: bounds(&other.max, &asked.max),
        resources: pick(&other.resources, &asked.resources, &default.resources),
        values: pick(&other.values, &asked.values, &default.values),
        adopt: other.adopt || asked.adopt,
        hpa: other.hpa || asked.hpa,
    };
    editing::checked(settings).map_err(|cause| format!("Its settings and the job's do not agree. {cause}"))
}

impl ExperimentService {
    pub(super) async fn plan(&self, caller: &Caller, request: &BulkRequest) -> AppResult<Vec<JobItem>> {
        let experiments = self.instance.store.all::<Experiment>().await.map_err(internal)?;
        Ok(Filter::new(request)?.plan(&self.instance.results()?.inventory, caller, &experiments))
    }

    /// Stores a job for `items`, together with whatever `extend` adds.
    pub async fn enqueue(
        &self,
        caller: &Caller,
        mut request: BulkRequest,
        items: Vec<JobItem>,
        extend: impl FnOnce(&Job, &mut Batch),
    ) -> AppResult<Job> {
        input::require_somewhere(caller, Role::Proposer)?;
        request.settings = editing::checked(request.settings)?;
        request.webhook = request.webhook.filter(|url| !url.trim().is_empty());
        request
            .webhook
            .iter()
            .try_for_each(|url| plimsoll_common::input::require_webhook(url, caller, &self.options.webhook_host))?;
        let running = self.instance.store.select::<Job>(&plimsoll_store::Filter::states([RUNNING_JOB])).await;
        if running.map_err(internal)?.len() >= MOST_RUNNING {
            return Err(AppError::TooMany(format!("{MOST_RUNNING} jobs are running. Wait for one to end.")));
        }
        let random = random::token();
        let job = Job {
            id: [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &random[part]).join("-"),
            author: caller.name.clone(),
            namespaces: reach(&request, caller),
            started_at: self.instance.clock.moment(),
            ended_at: None,
            total: items.len(),
            done: 0,
            results: BTreeMap::new(),
            changes: Vec::new(),
            webhook: request.webhook.as_ref().map(|_| Callback::Pending),
            policy: request.standing.then_some(Mode::Monitor),
            request,
        };
        let mut batch = Batch::default();
        for (index, items) in items.chunks(PART_SIZE).enumerate() {
            batch.put(&Part {
                name: format!("{}/{index}", job.id),
                expires_at: plimsoll_store::job_expiry(&job),
                items: items.to_vec(),
            });
        }
        if job.request.standing {
            batch.put(&Met { job: job.id.clone(), workloads: items.iter().map(|item| item.workload.key()).collect() });
        }
        self.audit_job(caller, "job.started", &job, batch.put(&job));
        extend(&job, &mut batch);
        self.commit(&batch).await?;
        self.job_added.notify_one();
        Ok(job)
    }

    pub(super) fn audit_job(&self, caller: &Caller, action: &str, job: &Job, batch: &mut Batch) {
        let entry = audit::entry(&self.instance.clock, caller, action, format!("Job {}", job.id));
        for namespace in &job.namespaces {
            let after = format!(
                "{} mode{}",
                job.request.mode.key(),
                if job.request.standing { ", as a standing policy" } else { "" }
            );
            batch.audit(plimsoll_model::AuditEntry { namespace: namespace.clone(), after, ..entry.clone() });
        }
    }

    pub async fn visible_job(&self, caller: &Caller, id: &str) -> AppResult<Stored<Job>> {
        let stored = self.instance.store.stored::<Job>(id).await.map_err(internal)?;
        let visible = stored.filter(|stored| caller.can_in_all(Role::Viewer, &stored.value.namespaces));
        visible.ok_or_else(|| AppError::NotFound("There is no such job in your namespaces.".into()))
    }

    async fn part(&self, job: &Job, index: usize) -> AppResult<Option<Part>> {
        self.instance.store.get(&format!("{}/{index}", job.id)).await.map_err(internal)
    }

    pub async fn job_items(&self, job: &Job) -> AppResult<Vec<JobItem>> {
        let mut items = Vec::new();
        for index in 0..job.total.div_ceil(PART_SIZE) {
            items.extend(self.part(job, index).await?.into_iter().flat_map(|part| part.items));
        }
        Ok(items)
    }

    pub(super) async fn job_detail(&self, job: Job, page: Option<usize>) -> AppResult<JobDetail> {
        let empty = Paged::<JobItem>::empty(job.total, page);
        let part = self.part(&job, empty.offset() / PART_SIZE).await?.into_iter().flat_map(|part| part.items);
        let items = part.skip(empty.offset() % PART_SIZE).take(Paged::<JobItem>::SIZE).collect();
        Ok(JobDetail { job, items: Paged { items, ..empty } })
    }

    pub fn keep_running_jobs(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let controller =
            Controller::new("jobs", "jobs wait", Duration::from_secs(5)).notified_by(self.job_added.clone());
        supervisor.repeat(controller, self.clone(), |experiments| {
            let pass = async {
                experiments.instance.store.reindex::<Job>().await?;
                Ok(if experiments.run_jobs().await { Next::After(Duration::ZERO) } else { Next::AfterPause })
            };
            pass.boxed()
        });
    }

    /// Takes each job one step on, and lets each policy enrol. True if a job has more to do at once.
    pub async fn run_jobs(&self) -> bool {
        let mut has_more = false;
        let due = plimsoll_store::Filter::states([RUNNING_JOB, ENDED_JOB]).due_by(self.instance.clock.now());
        for stored in self.instance.store.select::<Job>(&due).await.unwrap_or_default() {
            let id = stored.value.id.clone();
            let is_running = stored.value.ended_at.is_none();
            let outcome = match is_running {
                true => self.advance(stored).await,
                false => self.enrol_new(&stored.value).await.and(webhook::deliver(self, stored).await),
            };
            has_more |= is_running && outcome.is_ok();
            if let Err(error) = outcome {
                tracing::debug!("job {id} waits: {error}");
            }
        }
        has_more
    }

    async fn advance(&self, Stored { value: mut job, revision }: Stored<Job>) -> AppResult<()> {
        let mut batch = Batch::default();
        let author = author_of(&job);
        let mode = job.request.mode;
        if let Some(mut part) = self.part(&job, job.done / PART_SIZE).await?.filter(|_| job.done < job.total) {
            let experiments = self.enrol(&job, &mut part.items, Mode::Monitor, &mut batch).await?;
            let by_subject: BTreeMap<_, _> =
                experiments.iter().map(|experiment| (&experiment.subject, experiment)).collect();
            let mut items = Vec::new();
            for item in &mut part.items {
                let Some(&experiment) = by_subject.get(&item.workload) else { continue };
                let settings = settings_for(experiment, &job.request, &item.containers);
                if item.result == Enrolment::Exists {
                    item.message = match &settings {
                        Ok(settings) => format!("It keeps its own bounds. Proposed for {}.", settings.describe()),
                        Err(why) => format!("It is left as it is, in {} mode. {why}", experiment.mode.key()),
                    };
                }
                items.extend(settings.ok().map(|settings| proposing::for_experiment(experiment, mode, settings)));
            }
            if !items.is_empty() {
                let title = format!("Resize {} in {} mode", format::count(items.len(), "workload"), mode.key());
                let (change, left_out) =
                    proposing::stage_grants(&self.changes, &author, title, items, true, &mut batch).await?;
                job.changes.extend(change);
                let reasons: BTreeMap<_, _> = left_out.into_iter().map(|left| (left.workload, left.reason)).collect();
                for (item, reason) in
                    part.items.iter_mut().filter_map(|item| reasons.get(&item.workload).map(|reason| (item, reason)))
                {
                    item.result = Enrolment::Blocked;
                    item.message = reason.clone();
                }
            }
            self.adapter.enrolled(&job, &experiments).await?;
            for item in part.items.iter() {
                *job.results.entry(item.result).or_default() += 1;
            }
            job.done += part.items.len();
            batch.put(&part);
        } else {
            if job.policy.is_some() && mode != Mode::Monitor {
                let title = format!("Resize new workloads in {} mode, as a standing policy", mode.key());
                let change = proposing::stage_grants(
                    &self.changes,
                    &author,
                    title,
                    proposing::for_policy(&job).collect(),
                    false,
                    &mut batch,
                )
                .await?
                .0;
                job.changes.extend(change);
            }
            job.ended_at = Some(self.instance.clock.moment());
        }
        self.commit(batch.swap(&job, revision)).await
    }

    /// Adds the items' new experiments to `batch`, and returns them with those that exist.
    async fn enrol(
        &self,
        job: &Job,
        items: &mut [JobItem],
        mode: Mode,
        batch: &mut Batch,
    ) -> AppResult<Vec<Experiment>> {
        let author = author_of(job);
        let mut experiments = Vec::new();
        for item in items.iter_mut().filter(|item| item.result != Enrolment::OptedOut) {
            match self.instance.store.get::<Experiment>(&item.experiment).await.map_err(internal)? {
                Some(existing) if (&existing.subject, existing.source) == (&item.workload, UsageSource::Collected) => {
                    item.result = Enrolment::Exists;
                    experiments.push(existing);
                }
                Some(_) => {
                    (item.result, item.message) =
                        (Enrolment::Failed, "An experiment of something else has this name.".into())
                }
                None => {
                    let settings = Settings { containers: item.containers.clone(), ..job.request.settings.clone() };
                    let blank = self.blank(
                        &job.author,
                        item.experiment.clone(),
                        item.workload.clone(),
                        UsageSource::Collected,
                        settings,
                    );
                    let experiment = Experiment { mode, ..blank };
                    let entry = self.entry(&author, "experiment.created", &experiment);
                    batch.insert(&experiment).audit(plimsoll_model::AuditEntry {
                        actor: format!("{}, by job {}", job.author, job.id),
                        ..entry
                    });
                    item.result = Enrolment::Created;
                    experiments.push(experiment);
                }
            }
        }
        Ok(experiments)
    }

    /// The policy's approval stands for these. The recommender still refuses what it must not touch.
    async fn enrol_new(&self, job: &Job) -> AppResult<()> {
        let Some(mode) = job.policy else { return Ok(()) };
        let Some(mut met) = self.instance.store.get::<Met>(&job.id).await.map_err(internal)? else { return Ok(()) };
        let filter = Filter::new(&job.request)?;
        let author = author_of(job);
        let results = self.instance.results()?;
        let is_new = |item: &JobItem| item.result == Enrolment::New && !met.workloads.contains(&item.workload.key());
        if !filter.plan(&results.inventory, &author, &[]).iter().any(is_new) {
            return Ok(());
        }
        let mut items = self.plan(&author, &job.request).await?;
        items.retain(is_new);
        let present: BTreeSet<_> = results.inventory.workloads.keys().map(|id| id.key()).collect();
        met.workloads.retain(|workload| present.contains(workload));
        met.workloads.extend(items.iter().map(|item| item.workload.key()));
        let mut batch = Batch::default();
        self.enrol(job, &mut items, mode, &mut batch).await?;
        self.commit(batch.put(&met)).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_experiment_keeps_its_bounds_under_a_job() {
        let read = |settings: Value| serde_json::from_value::<Settings>(settings).unwrap();
        let settings = read(json!({"containers": ["app"], "min": {"cpu": "500m"}, "threshold_percent": 33}));
        assert_eq!(merged(&settings, &Settings::default(), &[]), Ok(settings.clone()));
        let asked = read(json!({"min": {"cpu": "100m"}, "max": {"memory": "1Gi"}}));
        let both = merged(&settings, &asked, &[]).unwrap();
        assert_eq!((&both.min, &both.max), (&settings.min, &asked.max));
        assert!(merged(&settings, &read(json!({"max": {"cpu": "200m"}})), &[]).is_err());
        assert!(merged(&settings, &asked, &["proxy".into()]).is_err());
    }
}
