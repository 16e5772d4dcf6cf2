//! Computing, storing and listing answers.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use plimsoll_engine::kruize::{Model, Point, Question, answer as compute, window};
use plimsoll_engine::packing::{pack, unpack};
use plimsoll_engine::pushed::{Interval, from_collected};
use plimsoll_engine::time::{SLOT_SECONDS, days_before};
use plimsoll_model::{Basis, Caller, ContainerRole, Experiment, Role, Runtime, Term, UsageSource};
use plimsoll_usage::Instance;
use serde_json::json;

use super::document::{document, has_advice};
use super::wire::{Parameters, Reply, answer, refuse, time_text};
use super::{Api, KruizeOptions, Registration};

/// Kruize's records of Plimsoll's experiments: how each was registered, and the answers that were given.
#[derive(Clone)]
pub struct KruizeRecords {
    pub(super) instance: Arc<Instance>,
    options: KruizeOptions,
}

impl KruizeRecords {
    pub fn new(instance: Arc<Instance>, options: KruizeOptions) -> Self {
        Self { instance, options }
    }

    pub async fn registration(&self, experiment: &Experiment) -> Reply<Registration> {
        let stored = self.instance.store.get(&experiment.name).await?;
        Ok(stored.unwrap_or_else(|| Registration::implied(experiment, self.options.datasource())))
    }

    /// Plimsoll's own model does not size a limit for Kruize's share of it.
    pub(super) fn gets_java_options(&self, experiment: &Experiment, container: &str) -> bool {
        let is_meant = experiment.source == UsageSource::Collected && self.options.model() == Model::Kruize;
        let results = self.instance.results().ok().filter(|_| is_meant);
        let assessment = results.as_ref().and_then(|results| results.assessment(&experiment.subject));
        let runtime = assessment
            .as_ref()
            .and_then(|assessment| assessment.advice_of(Basis::default(), container)?.runtime.as_ref());
        runtime.is_some_and(|advice| advice.runtime == Runtime::Jvm)
    }

    fn points(&self, registration: &Registration, intervals: &[Interval], interval_length: i64) -> Vec<Point> {
        let Registration { terms, profiles, threshold, .. } = registration;
        compute(
            intervals,
            &Question { model: self.options.model(), terms, profiles, interval_length, threshold: *threshold },
        )
    }

    async fn keep(&self, experiment: &Experiment, end: i64, points: &[Point]) -> Reply<()> {
        if points.iter().any(has_advice) {
            self.instance.store.put_answer(experiment.id, end, &pack(&points)).await?;
        }
        Ok(())
    }

    /// Those for one end time, or the newest of each container, or all.
    pub(super) async fn stored_points(
        &self,
        experiment: &Experiment,
        end: Option<i64>,
        latest: bool,
    ) -> Reply<Vec<Point>> {
        let limit = if latest { 1 } else { i64::MAX };
        let answers =
            self.instance.store.answers(experiment.id, end.map_or(0..=i64::MAX, |end| end..=end), limit).await?;
        let points = answers
            .iter()
            .map(|bytes| unpack::<Vec<Point>>(bytes))
            .collect::<Result<Vec<_>, _>>()
            .map_err(anyhow::Error::from)?;
        Ok(points.concat())
    }

    /// From the usage that has been collected, up to `end` or as far as it goes. Prometheus is not asked.
    pub(super) async fn generate(
        &self,
        experiment: &Experiment,
        registration: &Registration,
        end: Option<i64>,
    ) -> Reply<Vec<Point>> {
        let results = self.instance.results()?;
        let id = &experiment.subject;
        let collected = results.horizon(&id.namespace).window(Term::Long).end;
        let slots = days_before(end.map_or(collected, |end| (end / 1000 / SLOT_SECONDS).min(collected)), 15);
        let length = (registration.interval_length() as usize).div_ceil(SLOT_SECONDS as usize * 1000);
        let mut parts = Vec::new();
        let mut points = Vec::new();
        let workloads = results.inventory.workloads.in_namespace(&id.namespace);
        for workload in workloads.filter(|workload| workload.id == *id || experiment.is_of_namespace()) {
            let id = &workload.id;
            let mut usage = self.instance.store.usage(id, &slots).await?;
            let containers = workload.containers().filter(|container| {
                container.role != ContainerRole::Init && experiment.settings.covers(&container.name)
            });
            parts.extend(containers.filter_map(|container| Some((container, usage.remove(&container.name)?))));
        }
        let all: Vec<_> = parts.iter().map(|(container, usage)| (usage, container.resources)).collect();
        let groups = match experiment.is_of_namespace() {
            true => vec![("", &all[..])],
            false => {
                parts.iter().zip(all.chunks(1)).map(|((container, _), part)| (container.name.as_str(), part)).collect()
            }
        };
        for (subject, parts) in groups {
            let mut intervals = from_collected(subject, parts, length);
            // Clients look the answer up by the end time that they asked for, which is rarely on a slot's edge.
            let shift = end.map_or(0, |end| end - slots.end * SLOT_SECONDS * 1000);
            for interval in intervals.iter_mut().filter(|_| shift < 3 * SLOT_SECONDS * 1000) {
                (interval.start, interval.end) = (interval.start + shift, interval.end + shift);
            }
            points.extend(self.points(registration, &intervals, length as i64 * SLOT_SECONDS * 1000));
        }
        self.keep(experiment, points.iter().map(|point| point.end).max().unwrap_or(0), &points).await?;
        Ok(points)
    }
}

pub async fn update(State(api): Api, Extension(caller): Extension<Caller>, parameters: Parameters) -> Reply {
    parameters.required("experiment_name").and(parameters.required("interval_end_time"))?;
    generate(State(api), Extension(caller), parameters).await
}

/// Either route serves either kind of experiment.
pub async fn generate(State(api): Api, Extension(caller): Extension<Caller>, parameters: Parameters) -> Reply {
    let name = parameters.required("experiment_name")?;
    let end = parameters.time("interval_end_time")?;
    let experiment = api.experiments.load(&caller, name, Role::Proposer).await?.value;
    let store = &api.instance.store;
    let registration = api.records.registration(&experiment).await?;
    let points = if experiment.source == UsageSource::Collected {
        api.records.generate(&experiment, &registration, end).await?
    } else {
        let end = if end.is_some() { end } else { store.pushed_until(experiment.id).await? }.unwrap_or(0);
        let longest = registration.terms.iter().map(|&term| window(term)).max().unwrap_or(0);
        let intervals = store.intervals(experiment.id, end - longest..=end).await?;
        let Some(newest) = intervals.last() else {
            return refuse(format!("No metrics available from {} to {}", time_text(end - longest), time_text(end)));
        };
        let points = api.records.points(&registration, &intervals, registration.interval_length());
        if newest.end == end {
            api.records.keep(&experiment, end, &points).await?;
        }
        points
    };
    Ok(answer(201, vec![document(&api.records, &experiment, &registration, &points)].into()))
}

pub async fn list(State(api): Api, Extension(caller): Extension<Caller>, parameters: Parameters) -> Reply {
    let end = parameters.time("monitoring_end_time")?;
    let latest = parameters.flag("latest", true)?;
    let mut experiments = api.listed(&caller, &parameters).await?;
    if let Some(id) = parameters.get("job_id") {
        let names: BTreeSet<_> = api
            .experiments
            .job_items(&api.experiments.visible_job(&caller, id).await?.value)
            .await?
            .into_iter()
            .map(|item| item.experiment)
            .collect();
        experiments.retain(|experiment| names.contains(&experiment.name));
    }
    // Each document becomes text at once: thousands of them as trees would take gigabytes.
    let mut documents = Vec::new();
    for experiment in experiments {
        let points = api.records.stored_points(&experiment, end, latest).await?;
        if end.is_none() || !points.is_empty() {
            documents.push(
                document(&api.records, &experiment, &api.records.registration(&experiment).await?, &points).to_string(),
            );
        }
    }
    match end.filter(|_| documents.is_empty()) {
        Some(end) => refuse(format!("Recommendation for timestamp - \" {} \" does not exist", time_text(end))),
        None => Ok(answer(200, json!([])).map(|_| format!("[{}]", documents.join(",")).into())),
    }
}
