//! Usage that a client sends.

use std::collections::BTreeMap;

use plimsoll_common::clock::{self, DAY_SECONDS};
use plimsoll_common::{input, internal};
use plimsoll_engine::pushed::{Aggregate, Interval, Metric, Series};
use plimsoll_engine::usage::MOST_PLAUSIBLE;
use plimsoll_model::{AppError, AppResult, Experiment, Pushed, Sample, UsageSource, format};

use super::ExperimentService;

/// A namespace's usage is that of many machines.
const MACHINES_IN_NAMESPACE: f64 = 1000.0;

impl ExperimentService {
    /// Says of each experiment's intervals whether they were new.
    pub async fn store_intervals(&self, batches: Vec<(i64, Vec<Interval>)>) -> AppResult<Vec<Vec<bool>>> {
        let retention = i64::from(self.instance.retention_days) * DAY_SECONDS * 1000;
        self.instance.store.push(batches, retention).await.map_err(internal)
    }

    /// Retention counts back from the newest interval, so one from the far future would wipe out the rest.
    pub fn is_in_future(&self, end_ms: i64) -> bool {
        end_ms / 1000 > self.instance.clock.now() + DAY_SECONDS
    }

    pub(super) async fn push_samples(&self, experiment: &Experiment, samples: Vec<Sample>) -> AppResult<Pushed> {
        if experiment.source != UsageSource::Pushed {
            return Err(AppError::Conflict("This experiment's usage is collected from the cluster.".into()));
        }
        let mut intervals = BTreeMap::<i64, Interval>::new();
        for (index, sample) in samples.into_iter().enumerate() {
            let invalid = |why: &str| AppError::Invalid(format!("Sample {}: {why}", index + 1));
            let time = |text| -> AppResult<i64> {
                let moment = clock::parse(text).map_err(|why| invalid(&why))?;
                Ok(clock::seconds(&moment.ok_or_else(|| invalid("a time is empty."))?) * 1000)
            };
            let (start, end): (i64, i64) = (time(&sample.start)?, time(&sample.end)?);
            if !(1..=DAY_SECONDS * 1000).contains(&(end - start)) || self.is_in_future(end) {
                return Err(invalid("it must end after it starts, last at most a day, and not lie in the future."));
            }
            let subject = if experiment.is_of_namespace() {
                String::new()
            } else {
                input::line("container", &sample.container, 253)?
            };
            let most = MOST_PLAUSIBLE * if experiment.is_of_namespace() { MACHINES_IN_NAMESPACE } else { 1.0 };
            if sample.cpu_cores > most.cores || sample.memory_bytes > most.bytes {
                return Err(invalid(&format!(
                    "its usage is more than any node could supply ({} cores or {}). Send cores and bytes, for one pod.",
                    most.cores,
                    format::bytes(most.bytes)
                )));
            }
            let values = [
                (Metric::CpuUsage, Some(sample.cpu_cores)),
                (Metric::CpuRequest, sample.cpu_request_cores),
                (Metric::CpuLimit, sample.cpu_limit_cores),
                (Metric::MemoryUsage, Some(sample.memory_bytes)),
                (Metric::MemoryRequest, sample.memory_request_bytes),
                (Metric::MemoryLimit, sample.memory_limit_bytes),
            ];
            let interval = intervals.entry(end).or_insert(Interval { start, end, measures: Vec::new() });
            if interval.has(&subject)
                || values
                    .iter()
                    .filter_map(|(_, value)| *value)
                    .chain(sample.pods)
                    .any(|value| !(0.0..1e18).contains(&value))
            {
                return Err(invalid(
                    "it has a number that is negative or absurd, or repeats another's container and end.",
                ));
            }
            interval.measures.extend(values.into_iter().filter_map(|(metric, value)| {
                let series = Series::new(&subject, metric, if metric.is_cpu() { "cores" } else { "bytes" });
                Some((series, Aggregate::uniform(value?, sample.pods.unwrap_or(1.0))))
            }));
        }
        let ends = *intervals.keys().next().unwrap_or(&0)..=*intervals.keys().last().unwrap_or(&0);
        for old in self.instance.store.intervals(experiment.id, ends).await.map_err(internal)? {
            let mut sent = intervals.get(&old.end).into_iter().flat_map(|new| &new.measures);
            if let Some((series, _)) = sent.find(|(series, _)| !old.has(&series.subject)) {
                return Err(AppError::Conflict(format!(
                    "The interval that ends at {} is stored without {}. Send all containers of an interval in one \
                     request.",
                    clock::describe(old.end / 1000),
                    series.subject
                )));
            }
        }
        let verdicts = self.store_intervals(vec![(experiment.id, intervals.into_values().collect())]).await?.concat();
        let stored = verdicts.iter().filter(|is_new| **is_new).count();
        Ok(Pushed { stored, duplicates: verdicts.len() - stored })
    }
}
