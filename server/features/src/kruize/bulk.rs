//! `/bulk`: one of Plimsoll's jobs, with an experiment for each container under the name that Kruize gives it.

use async_trait::async_trait;
use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use plimsoll_common::{clock, internal};
use plimsoll_model::{
    AppError, AppResult, BulkRequest, Callback, Caller, Enrolment, Experiment, Job, JobItem, Role, Selection,
};
use plimsoll_store::Document;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::metadata::{CLUSTER, Depth, tree};
use super::profiles::{self, METADATA_PROFILE, ProfileKind};
use super::wire::{Parameters, Reply, Status, answer, read, refuse, time, time_text, without_nulls};
use super::{Api, KruizeRecords, Registration, document, experiments, registration};
use crate::automation::experiments::Adapter;
use crate::automation::experiments::selection::Filter;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Input {
    filter: Option<Filters>,
    time_range: Option<TimeRange>,
    datasource: Option<String>,
    metadata_profile: Option<String>,
    measurement_duration: Option<String>,
    webhook: Option<Webhook>,
    #[serde(rename = "requestId")]
    _request_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Filters {
    include: Option<Selection>,
    exclude: Option<Selection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TimeRange {
    start: Option<String>,
    end: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Webhook {
    url: Option<String>,
}

/// Marks a job as one that came through Kruize's route.
#[derive(Serialize, Deserialize)]
struct Origin {
    job: String,
    expires_at: i64,
    datasource: String,
    input: Value,
}

impl Document for Origin {
    const COLLECTION: &str = "kruize-jobs";

    fn name(&self) -> String {
        self.job.clone()
    }

    fn expires_at(&self) -> i64 {
        self.expires_at
    }
}

pub async fn start(State(api): Api, Extension(caller): Extension<Caller>, body: Bytes) -> Reply {
    let body = if body.is_empty() { b"{}" } else { &body[..] };
    let (input, raw): (Input, Value) = (read(body)?, read(body)?);
    if let Some(TimeRange { start, end }) = &input.time_range {
        let [start, end] =
            [start, end].map(|text| text.as_deref().filter(|text| !text.is_empty()).map(time).transpose());
        if start?.zip(end?).is_some_and(|(start, end)| start > end) {
            return refuse("The start of time_range is after its end.");
        }
    }
    let datasource = input.datasource.unwrap_or_else(|| api.options.datasource().into());
    api.options.require_datasource(&datasource)?;
    profiles::require(&api, ProfileKind::Metadata, input.metadata_profile.as_deref().unwrap_or(METADATA_PROFILE))
        .await?;
    input.measurement_duration.as_deref().map(registration::minutes).transpose()?;

    let Filters { include, exclude } = input.filter.unwrap_or_default();
    let webhook = input.webhook.and_then(|webhook| webhook.url);
    let request = BulkRequest {
        include: include.unwrap_or_default(),
        exclude: exclude.unwrap_or_default(),
        webhook,
        ..BulkRequest::default()
    };
    let results = api.instance.results()?;
    let filter = Filter::new(&request)?;
    let workloads = results.inventory.workloads.values().filter(|workload| {
        caller.can(Role::Proposer, &workload.id.namespace) && !workload.opted_out && workload.id.kind != "Pod"
    });
    let items = workloads
        .flat_map(|workload| filter.containers(workload).into_iter().map(move |container| (&workload.id, container)))
        .map(|(id, container)| JobItem {
            experiment: format!(
                "{datasource}|{CLUSTER}|{}|{}({})|{container}",
                id.namespace,
                id.name,
                id.kind.to_lowercase()
            ),
            workload: id.clone(),
            containers: vec![container.into()],
            result: Enrolment::New,
            message: String::new(),
        });
    let items = items.collect();
    let mark = |job: &Job, batch: &mut plimsoll_store::Batch| {
        _ = batch.put(&Origin {
            job: job.id.clone(),
            expires_at: plimsoll_store::job_expiry(job),
            datasource: datasource.clone(),
            input: raw,
        })
    };
    Ok(answer(200, json!({"job_id": api.experiments.enqueue(&caller, request.clone(), items, mark).await?.id})))
}

fn summary(job: &Job, origin: &Origin) -> Value {
    let text = |moment| time_text(clock::seconds(moment) * 1000);
    let notifications =
        (job.total == 0).then(|| json!({"200": {"type": "INFO", "message": "Nothing to do.", "code": 200}}));
    without_nulls(json!({
        "job_id": job.id, "status": if job.ended_at.is_some() { "COMPLETED" } else { "IN_PROGRESS" },
        "total_experiments": job.total, "processed_experiments": job.done, "job_start_time": text(&job.started_at),
        "job_end_time": job.ended_at.as_ref().map(text), "notifications": notifications, "input": origin.input,
    }))
}

async fn progress(records: &KruizeRecords, job: &Job, item: &JobItem, with_answers: bool) -> Reply<Value> {
    let status = match item.result {
        Enrolment::New => "UNPROCESSED",
        Enrolment::Failed => "FAILED",
        _ => "PROCESSED",
    };
    let history = [("UNPROCESSED", Some(&job.started_at)), (status, job.ended_at.as_ref())];
    let history: Vec<_> = history
        .into_iter()
        .filter_map(|(status, at)| Some(json!({"status": status, "timestamp": time_text(clock::seconds(at?) * 1000)})))
        .collect();
    let mut body = json!({"name": item.experiment, "status": status, "status_history": history});
    if item.result == Enrolment::Failed {
        body["notifications"] = json!({"400": {"type": "ERROR", "message": item.message, "code": 400}});
    } else if with_answers
        && let Some(experiment) = records
            .instance
            .store
            .get::<Experiment>(&item.experiment)
            .await?
            .filter(|experiment| experiment.subject == item.workload)
    {
        let registration = records.registration(&experiment).await?;
        let points = records.stored_points(&experiment, None, true).await?;
        let mut object = document::object(&experiment, &registration);
        object["containers"] = document::members(records, &experiment, &registration, &[]).into_values().collect();
        let created = if item.result == Enrolment::Exists {
            Status(409, "Experiment name already exists".into())
        } else {
            Status(201, "Experiment registered successfully.".into())
        };
        body["apis"]["create"] =
            json!({"request": experiments::described(&experiment, &registration, object), "response": created.body()});
        body["apis"]["recommendations"]["response"] =
            vec![document::document(records, &experiment, &registration, &points)].into();
    }
    Ok(body)
}

pub async fn status(State(api): Api, Extension(caller): Extension<Caller>, parameters: Parameters) -> Reply {
    let id = parameters.required("job_id")?;
    let unknown = || Status(404, "Job not found".into());
    let job = api
        .experiments
        .visible_job(&caller, id)
        .await
        .map_err(|error| if matches!(error, AppError::NotFound(_)) { unknown() } else { error.into() })?
        .value;
    let mut origin: Origin = api.instance.store.get(id).await?.ok_or_else(unknown)?;
    if job.author != caller.name {
        origin.input.as_object_mut().map(|input| input.remove("webhook"));
    }
    let mut body = json!({});
    for wanted in parameters.get("include").unwrap_or("summary").split(',') {
        let mut parts = wanted.trim().split('|');
        let section = parts.next().unwrap_or_default();
        let fields = parts.collect::<Vec<_>>();
        let narrowed = |mut tree: Value| {
            if let Some(all) = tree.as_object_mut() {
                all.retain(|name, _| fields.is_empty() || fields.contains(&name.as_str()));
            }
            tree
        };
        body[section] = match section {
            "summary" => narrowed(summary(&job, &origin)),
            "webhook" => json!(job.webhook.map(|state| json!({"status": match state {
                Callback::Pending => "IN_PROGRESS",
                Callback::Delivered => "COMPLETED",
                Callback::Failed => "FAILED",
            }}))),
            "metadata" => {
                let items = api.experiments.job_items(&job).await?;
                tree(
                    &origin.datasource,
                    items.iter().flat_map(|item| item.containers.iter().map(|name| (&item.workload, &**name))),
                    Depth::Containers,
                )
            }
            "experiments" => {
                let mut all = json!({});
                let part = parameters.get("experiment_name").unwrap_or_default();
                for item in api.experiments.job_items(&job).await?.iter().filter(|item| item.experiment.contains(part))
                {
                    all[&item.experiment] = narrowed(
                        progress(&api.records, &job, item, fields.is_empty() || fields.contains(&"apis")).await?,
                    );
                }
                all
            }
            _ => return refuse("include takes summary, experiments, metadata and webhook."),
        };
    }
    Ok(answer(200, without_nulls(body)))
}

#[async_trait]
impl Adapter for KruizeRecords {
    fn forget(&self, experiment: &str, batch: &mut plimsoll_store::Batch) {
        batch.delete::<Registration>(experiment);
    }

    /// Kruize's jobs also compute each experiment's recommendation. One that fails stops no other.
    async fn enrolled(&self, job: &Job, experiments: &[Experiment]) -> AppResult<()> {
        if self.instance.store.get::<Origin>(&job.id).await.map_err(internal)?.is_some() {
            self.instance.results()?;
            for experiment in experiments {
                if let Err(Status(_, why)) =
                    async { self.generate(experiment, &self.registration(experiment).await?, None).await }.await
                {
                    tracing::warn!("{} has no recommendation: {why}", experiment.name);
                }
            }
        }
        Ok(())
    }

    /// The job as Kruize's webhook spells it, if it is one of Kruize's.
    async fn webhook_body(&self, job: &Job, items: &[JobItem]) -> AppResult<Option<Value>> {
        let Some(origin) = self.instance.store.get::<Origin>(&job.id).await.map_err(internal)? else { return Ok(None) };
        let mut summary = summary(job, &origin);
        let mut experiments = json!({});
        for (public, private) in [("job_id", "jobID"), ("job_start_time", "startTime"), ("job_end_time", "endTime")] {
            summary[private] = summary[public].take();
        }
        for item in items {
            experiments[&item.experiment] =
                progress(self, job, item, false).await.map_err(|Status(_, why)| AppError::Failed(why))?;
        }
        Ok(Some(json!([{"summary": without_nulls(summary), "experimentMap": experiments}])))
    }
}
