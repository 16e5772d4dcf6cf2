//! `plimsoll import`: usage from files, and experiments from a running Kruize. Importing twice adds nothing.

mod usage;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use plimsoll_cluster::Json;
use plimsoll_common::{clock, ignore_conflict};
use plimsoll_engine::pushed::Interval;
use plimsoll_model::{Caller, Experiment, Mode, NewExperiment, UsageSource, WorkloadId, format};
use plimsoll_store::Batch;
use serde::Deserialize;
use serde_json::Value;
pub use usage::{Imported, KEY_COLUMNS as USAGE_COLUMNS, read as read_usage};

use super::Registration;
use super::profiles::{ProfileKind, StoredProfile};
use super::results::Measured;
use super::wire::{self, Status};
use crate::automation::experiments::editing::kind_named;
use crate::kruize::KruizeApi;

pub struct Importer<'a>(pub &'a KruizeApi);

impl From<Status> for anyhow::Error {
    fn from(Status(_, message): Status) -> Self {
        anyhow!(message)
    }
}

impl Importer<'_> {
    /// The experiment of that name, which is made if it is missing and must otherwise be of the same thing.
    async fn ensure(
        &self,
        new: NewExperiment,
        registration: impl FnOnce(&Experiment) -> Registration,
    ) -> Result<(Experiment, String)> {
        let subject = WorkloadId::new(&new.namespace, &kind_named(&new.kind), &new.workload);
        if let Some(existing) = self.0.instance.store.get::<Experiment>(&new.name).await? {
            ensure!(
                (&existing.subject, existing.source) == (&subject, new.source),
                "an experiment of something else has this name"
            );
            return Ok((existing, String::new()));
        }
        let made = self
            .0
            .experiments
            .make(&Caller::admin("plimsoll import"), new, |experiment, batch| _ = batch.put(&registration(experiment)))
            .await?;
        Ok((
            made.experiment,
            made.proposed.map(|id| format!("; change {id} adopts its VPA once it is approved")).unwrap_or_default(),
        ))
    }

    /// A line that says what was stored.
    async fn store(&self, experiment: &Experiment, intervals: Vec<Interval>) -> Result<String> {
        let (Some(first), Some(last)) =
            (intervals.first().map(|interval| interval.start), intervals.last().map(|interval| interval.end))
        else {
            return Ok(format!("{}: no pushed usage", experiment.name));
        };
        ensure!(
            !self.0.experiments.is_in_future(last),
            "its usage runs into the future, to {}",
            clock::describe(last / 1000)
        );
        let peak = |metric| {
            let values =
                intervals.iter().flat_map(|interval| &interval.measures).filter(|(series, _)| series.metric == metric);
            values
                .filter_map(|(series, aggregate)| {
                    Some(aggregate.max.or(aggregate.avg)? * series.metric.scale(&series.unit)?)
                })
                .fold(0.0, f64::max)
        };
        let cpu = peak(plimsoll_engine::pushed::Metric::CpuUsage);
        let memory = peak(plimsoll_engine::pushed::Metric::MemoryUsage);
        let verdicts = self.0.experiments.store_intervals(vec![(experiment.id, intervals)]).await?.concat();
        Ok(format!(
            "{}: {}, {} new, from {} to {}, peaking at {} and {}",
            experiment.name,
            format::count(verdicts.len(), "interval"),
            format::grouped(verdicts.iter().filter(|is_new| **is_new).count() as u64),
            clock::describe(first / 1000),
            clock::describe(last / 1000),
            format::cpu(cpu),
            format::bytes(memory),
        ))
    }

    pub async fn usage(&self, name: &str, imported: Imported) -> Result<String> {
        let WorkloadId { namespace, kind, name: workload } = imported.subject.clone();
        let new = NewExperiment {
            name: name.into(),
            namespace,
            kind,
            workload,
            source: UsageSource::Pushed,
            ..NewExperiment::default()
        };
        let intervals = imported.into_intervals();
        let minutes =
            intervals.first().map_or(15.0, |interval| ((interval.end - interval.start) as f64 / 60_000.0).max(1.0));
        let containers = plimsoll_engine::pushed::subjects(&intervals)
            .into_iter()
            .filter(|name| !name.is_empty())
            .map(|name| (name.to_owned(), None))
            .collect();
        let (experiment, _) = self
            .ensure(new, |experiment| Registration { minutes, containers, ..Registration::implied(experiment, "") })
            .await?;
        self.store(&experiment, intervals).await
    }

    /// Copies Kruize's performance profiles, and returns its experiments, remote and local.
    pub async fn survey(&self, kruize: &Kruize) -> Result<Vec<Value>> {
        for profile in kruize.list("listPerformanceProfiles", &[]).await? {
            let stored_profile = StoredProfile {
                profile_kind: ProfileKind::Performance,
                name: profile["name"].text().into(),
                body: Some(profile),
            };
            ignore_conflict(self.0.instance.store.commit(Batch::default().insert(&stored_profile)).await)?;
        }
        Ok([kruize.list("listExperiments", &[("rm", "true")]).await?, kruize.list("listExperiments", &[]).await?]
            .concat())
    }

    pub async fn experiment(&self, kruize: &Kruize, listed: &Value) -> Result<String> {
        let (registration, new) = Registration::read(listed)?;
        if new.mode != Mode::Monitor && self.0.instance.results().is_err() {
            self.0.instance.recompute().await?;
        }
        let (experiment, note) = self.ensure(new, |_| registration).await?;
        let mut intervals = BTreeMap::new();
        if experiment.source == UsageSource::Pushed {
            let query =
                [("rm", "true"), ("results", "true"), ("latest", "false"), ("experiment_name", &experiment.name)];
            let whole = kruize.list("listExperiments", &query).await?.pop().unwrap_or_default();
            let members = whole["kubernetes_objects"][0]
                [if experiment.is_of_namespace() { "namespaces" } else { "containers" }]
            .as_object();
            for (name, member) in members.into_iter().flatten() {
                let subject = if experiment.is_of_namespace() { "" } else { name };
                for (end, result) in member["results"].as_object().into_iter().flatten() {
                    let start = wire::time(result["interval_start_time"].text())?;
                    let end = wire::time(end)?;
                    let interval = intervals.entry(end).or_insert(Interval { start, end, measures: Vec::new() });
                    for (metric, measured) in result["metrics"].as_object().into_iter().flatten() {
                        interval.measures.extend(Measured::deserialize(measured)?.measure(subject, metric)?);
                    }
                }
            }
        }
        Ok(self.store(&experiment, intervals.into_values().collect()).await? + &note)
    }
}

/// A running Kruize, which is only read.
pub struct Kruize {
    url: String,
    client: reqwest::Client,
}

impl Kruize {
    pub fn at(url: &str) -> Result<Self> {
        let url = format!("{}{}", if url.contains("://") { "" } else { "http://" }, url.trim().trim_end_matches('/'));
        Ok(Self { url, client: reqwest::Client::builder().timeout(Duration::from_secs(300)).build()? })
    }

    async fn list(&self, route: &str, query: &[(&str, &str)]) -> Result<Vec<Value>> {
        let answer = async {
            self.client.get(format!("{}/{route}", self.url)).query(query).send().await?.error_for_status()?.json().await
        };
        answer.await.map_err(reqwest::Error::without_url).with_context(|| format!("Kruize's /{route} cannot be read"))
    }
}
