//! `updateResults`, and results as `listExperiments` shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::IntoResponse;
use plimsoll_common::json_limit::JsonLimit;
use plimsoll_engine::kruize::TOLERANCE;
use plimsoll_engine::pushed::{Aggregate, Card, Interval, Metric, Series};
use plimsoll_model::{Caller, Experiment, Role, UsageSource};
use plimsoll_store::Batch;
use serde::Deserialize;
use serde_json::{Value, json};

use super::profiles::{self, ProfileKind};
use super::wire::{Number, Reply, Status, answer, read_within, refuse, time, time_text, without_nulls};
use super::{Api, KruizeApi, Registration};
use crate::automation::experiments::ExperimentService;

const MOST_RECORDS: usize = 100;
const MOST_CONTAINERS: usize = 100;
/// Room for the most records, each with the most containers and all of their metrics.
const LIMIT: JsonLimit = JsonLimit { containers: 400_000, values: 2_000_000 };
/// Kruize's main client compares this text.
const DUPLICATE: &str = "An entry for this record already exists!";

/// Each metric's name for a container and for a namespace.
const NAMES: [(Metric, &str, &str); 13] = [
    (Metric::CpuUsage, "cpuUsage", "namespaceCpuUsage"),
    (Metric::CpuThrottle, "cpuThrottle", "namespaceCpuThrottle"),
    (Metric::CpuRequest, "cpuRequest", "namespaceCpuRequest"),
    (Metric::CpuLimit, "cpuLimit", "namespaceCpuLimit"),
    (Metric::MemoryUsage, "memoryUsage", "namespaceMemoryUsage"),
    (Metric::MemoryRss, "memoryRSS", "namespaceMemoryRSS"),
    (Metric::MemoryRequest, "memoryRequest", "namespaceMemoryRequest"),
    (Metric::MemoryLimit, "memoryLimit", "namespaceMemoryLimit"),
    (Metric::GpuCore, "acceleratorCoreUsage", ""),
    (Metric::GpuMemory, "acceleratorMemoryUsage", ""),
    (Metric::GpuFrameBuffer, "acceleratorFrameBufferUsage", ""),
    (Metric::TotalPods, "", "namespaceTotalPods"),
    (Metric::RunningPods, "", "namespaceRunningPods"),
];

pub fn metric_names(of_namespace: bool) -> impl Iterator<Item = (Metric, &'static str)> {
    NAMES
        .into_iter()
        .map(move |(metric, container, namespace)| (metric, if of_namespace { namespace } else { container }))
        .filter(|(_, name)| !name.is_empty())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    version: Option<String>,
    experiment_name: Option<String>,
    interval_start_time: Option<String>,
    interval_end_time: Option<String>,
    kubernetes_objects: Option<Vec<Object>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    containers: Option<Vec<Member>>,
    namespaces: Option<Member>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Member {
    container_name: Option<String>,
    container_image_name: Option<String>,
    namespace: Option<String>,
    metrics: Option<Vec<Sent>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sent {
    name: Option<String>,
    /// Boxed, so that a flood of empty metrics stays small.
    results: Option<Box<Measured>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Measured {
    aggregation_info: Option<Figures>,
    metadata: Option<Accelerator>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Figures {
    min: Option<Number>,
    max: Option<Number>,
    avg: Option<Number>,
    sum: Option<Number>,
    format: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Accelerator {
    accelerator_model_name: Option<String>,
    accelerator_profile_name: Option<String>,
    node: Option<String>,
}

impl Measured {
    /// Nothing for a GPU metric that does not name its card, which Kruize drops.
    pub fn measure(&self, subject: &str, name: &str) -> Reply<Option<(Arc<Series>, Aggregate)>> {
        let (metric, _) = metric_names(subject.is_empty())
            .find(|(_, known)| *known == name)
            .ok_or_else(|| Status(400, format!("Invalid metric name: {name:?}.")))?;
        let Some(Figures { min, max, avg, sum, format }) = &self.aggregation_info else {
            return refuse(format!("{name} has no aggregation_info."));
        };
        let [min, max, avg, sum] = [min, max, avg, sum].map(|value| value.map(|number| number.0));
        if [min, max, avg, sum].iter().flatten().any(|value| !(0.0..1e30).contains(value)) {
            return refuse(format!("A value of {name} is negative or not a number."));
        }
        let unit = format.clone().unwrap_or_default();
        let is_gpu = (Metric::GpuCore..=Metric::GpuFrameBuffer).contains(&metric);
        let is_listed = unit == "percentage"
            || [Metric::CpuUsage, Metric::MemoryUsage].iter().any(|kind| kind.scale(&unit).is_some());
        let fits = if is_gpu { is_listed } else { metric.scale(&unit).is_some() && unit.len() < 20 };
        if !fits {
            return refuse(format!("The format {unit:?} is not one that {name} can be measured in."));
        }
        let card = self.metadata.as_ref().filter(|_| is_gpu).and_then(|accelerator| {
            Some(Card {
                model: accelerator.accelerator_model_name.clone()?,
                profile: accelerator.accelerator_profile_name.clone(),
                node: accelerator.node.clone(),
            })
        });
        Ok((card.is_some() == is_gpu).then(|| {
            (Arc::new(Series { subject: subject.into(), metric, unit, card }), Aggregate { min, max, avg, sum })
        }))
    }
}

/// An experiment that a batch names, with its good records so far.
struct Recipient {
    experiment: Experiment,
    registration: Registration,
    has_new_containers: bool,
    /// The metrics that its profile lists, if it has one.
    allowed: Option<BTreeSet<String>>,
    accepted: Vec<(usize, Interval)>,
}

impl Recipient {
    async fn named(
        api: &KruizeApi,
        caller: &Caller,
        (experiment, registration): (Option<&Experiment>, Option<Registration>),
        profiles: &mut BTreeMap<String, Option<BTreeSet<String>>>,
    ) -> Reply<Self> {
        let experiment = ExperimentService::permit(caller, experiment, Role::Proposer)?.clone();
        if experiment.source != UsageSource::Pushed {
            return refuse("This experiment is local, so its usage is collected and not pushed.");
        }
        let registration = registration.unwrap_or_else(|| Registration::implied(&experiment, api.options.datasource()));
        let profile = registration.performance_profile.clone().unwrap_or_default();
        if !profiles.contains_key(&profile) {
            profiles.insert(
                profile.clone(),
                profiles::find(api, ProfileKind::Performance, &profile).await?.map(|body| profiles::metrics(&body)),
            );
        }
        Ok(Self {
            experiment,
            registration,
            has_new_containers: false,
            allowed: profiles[&profile].clone(),
            accepted: Vec::new(),
        })
    }

    fn interval(&mut self, api: &KruizeApi, record: &Record) -> Reply<Interval> {
        let id = &self.experiment.subject;
        let registered = &self.registration;
        if record.version != registered.version {
            return refuse(format!(
                "Version number mismatch found. Expected: {}",
                registered.version.as_deref().unwrap_or("none")
            ));
        }
        let [start, end] = [&record.interval_start_time, &record.interval_end_time]
            .map(|text| time(text.as_deref().unwrap_or_default()));
        let start = start?;
        let end = end?;
        match end - start {
            ..=0 => return refuse("The Start time should precede the End time!"),
            length if (length - registered.interval_length()).abs() > TOLERANCE => {
                return refuse(
                    "Interval duration cannot be less than or greater than measurement_duration by more than 30 \
                     seconds",
                );
            }
            _ if api.experiments.is_in_future(end) => {
                return refuse("The interval ends more than a day in the future.");
            }
            _ => {}
        }
        let Some(object) = record.kubernetes_objects.as_ref().and_then(|objects| objects.first()) else {
            return refuse("kubernetes_objects is missing.");
        };
        let is = |sent: &Option<String>, registered: &str| sent.as_deref() == Some(registered);
        let members: Vec<(&str, &Member)> = match (&object.namespaces, object.containers.as_deref().unwrap_or_default())
        {
            (Some(whole), []) if self.experiment.is_of_namespace() && is(&whole.namespace, &id.namespace) => {
                vec![("", whole)]
            }
            (None, listed @ [_, ..])
                if is(&object.kind, &registered.kind)
                    && is(&object.name, &id.name)
                    && is(&object.namespace, &id.namespace) =>
            {
                listed
                    .iter()
                    .map(|member| (member.container_name.as_deref().unwrap_or_default().trim(), member))
                    .collect()
            }
            _ => {
                return refuse(format!(
                    "Kubernetes Object mismatch: the experiment is of {}.",
                    self.experiment.describe_subject()
                ));
            }
        };
        let mut interval = Interval { start, end, measures: Vec::new() };
        for &(subject, member) in &members {
            if subject.is_empty() != self.experiment.is_of_namespace() || subject.len() > 253 || interval.has(subject) {
                return refuse("A container_name is blank, too long or repeated.");
            }
            let Some(metrics) = &member.metrics else {
                return refuse(format!("Metric data is not present for container : {subject}"));
            };
            for sent in metrics {
                let name = sent.name.as_deref().unwrap_or_default();
                let measure = sent.results.as_deref().unwrap_or(&Measured::default()).measure(subject, name)?;
                if self.allowed.as_ref().is_some_and(|allowed| !allowed.contains(name)) {
                    return refuse(format!("The performance profile does not list the metric {name}."));
                }
                interval.measures.extend(measure);
            }
            let required = metric_names(subject.is_empty())
                .filter(|(metric, _)| matches!(metric, Metric::CpuUsage | Metric::MemoryUsage | Metric::MemoryRss));
            let missing: Vec<_> = required
                .filter(|(metric, _)| interval.find(subject, *metric).is_none())
                .map(|(_, name)| name)
                .collect();
            if !missing.is_empty() {
                return refuse(format!(
                    "Missing one of the following mandatory parameters for experiment - {} : {missing:?}",
                    self.experiment.name
                ));
            }
        }
        let new: Vec<_> = members
            .into_iter()
            .filter(|(subject, _)| !subject.is_empty() && !registered.containers.contains_key(*subject))
            .collect();
        if registered.containers.len() + new.len() > MOST_CONTAINERS {
            return refuse(format!("An experiment has at most {MOST_CONTAINERS} containers."));
        }
        self.has_new_containers |= !new.is_empty();
        self.registration
            .containers
            .extend(new.into_iter().map(|(subject, member)| (subject.to_owned(), member.container_image_name.clone())));
        Ok(interval)
    }
}

/// Good records are saved even if others fail, and are durable before the answer is sent.
pub async fn update(State(api): Api, Extension(caller): Extension<Caller>, body: Bytes) -> Reply {
    let records: Vec<Record> = read_within(LIMIT, &body)?;
    drop(body);
    if !(1..=MOST_RECORDS).contains(&records.len()) {
        return refuse(format!("Send from 1 to {MOST_RECORDS} records in one call."));
    }
    let names =
        Vec::from_iter(records.iter().filter_map(|record| record.experiment_name.as_deref()).collect::<BTreeSet<_>>());
    let experiments = api.instance.store.some(&names).await?;
    let mut registrations = api.instance.store.some(&names).await?;
    let mut recipients = BTreeMap::new();
    let mut profiles = BTreeMap::new();
    let mut failures = BTreeMap::new();
    for (index, record) in records.iter().enumerate() {
        let name = record.experiment_name.as_deref().unwrap_or_default();
        let accepted = async {
            if !recipients.contains_key(name) {
                let stored = (experiments.get(name), registrations.remove(name));
                recipients.insert(name, Recipient::named(&api, &caller, stored, &mut profiles).await?);
            }
            let recipient = recipients.get_mut(name).expect("it was just added");
            recipient.interval(&api, record).map(|interval| recipient.accepted.push((index, interval)))
        };
        match accepted.await {
            Err(fault @ Status(500.., _)) => return Err(fault),
            outcome => failures.extend(outcome.err().map(|status| (index, status))),
        }
    }

    let mut batches = Vec::new();
    let mut indexes = Vec::new();
    for recipient in recipients.into_values().filter(|recipient| !recipient.accepted.is_empty()) {
        if recipient.has_new_containers {
            api.instance.store.commit(Batch::default().put(&recipient.registration)).await?;
        }
        let (values, intervals): (Vec<_>, Vec<_>) = recipient.accepted.into_iter().unzip();
        indexes.extend(values);
        batches.push((recipient.experiment.id, intervals));
    }
    let repeated =
        indexes.into_iter().zip(api.experiments.store_intervals(batches).await?.concat()).filter(|(_, is_new)| !is_new);
    failures.extend(repeated.map(|(index, _)| (index, Status(409, DUPLICATE.into()))));
    if failures.is_empty() {
        return Ok(
            Status(201, "Results added successfully! View saved results at /listExperiments.".into()).into_response()
        );
    }
    let mut body =
        Status(400, format!("Out of a total of {} records, {} failed to save", records.len(), failures.len())).body();
    let failure = |(index, status): (usize, Status)| {
        let Record { version, experiment_name, interval_start_time: start, interval_end_time: end, .. } =
            &records[index];
        without_nulls(json!({
            "version": version, "experiment_name": experiment_name, "interval_start_time": start,
            "interval_end_time": end, "errors": [status.body()]
        }))
    };
    body["data"] = failures.into_iter().map(failure).collect();
    Ok(answer(400, body))
}

/// One subject's intervals, keyed by their ends.
pub fn listed(intervals: &[Interval], subject: &str) -> Value {
    let metric = |(series, Aggregate { min, max, avg, sum }): &(Arc<Series>, Aggregate)| {
        let (_, name) = metric_names(subject.is_empty()).find(|(metric, _)| *metric == series.metric)?;
        let figures = without_nulls(json!({
            "min": min, "max": max, "avg": avg, "sum": sum, "format": Some(&series.unit).filter(
                |unit| !unit.is_empty()
            )
        }));
        let card = series.card.as_ref().map(|card| {
            without_nulls(json!({
                "accelerator_model_name": card.model, "accelerator_profile_name": card.profile, "node": card.node
            }))
        });
        Some((name, without_nulls(json!({"name": name, "aggregation_info": figures, "metadata": card}))))
    };
    let result = |interval: &Interval| {
        let metrics: Value =
            interval.measures.iter().filter(|(series, _)| series.subject == subject).filter_map(metric).collect();
        let start = time_text(interval.start);
        let end = time_text(interval.end);
        let minutes = (interval.end - interval.start) as f64 / 60_000.0;
        (
            end.clone(),
            json!({
                "metrics": metrics, "interval_start_time": start, "interval_end_time": end,
                "duration_in_minutes": minutes
            }),
        )
    };
    intervals.iter().filter(|interval| interval.has(subject)).map(result).collect()
}
