//! The bulk queries, each over many namespaces, and halved whenever the server finds one too large.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::FutureExt;
use futures::future::BoxFuture;
use plimsoll_engine::time::{SLOT_SECONDS, Slot, slot_at, slot_start};

use super::client::{Client, Fault, QueryError, Resolution, Series, When};
use super::probe::Schema;
use super::promql::{CPU, Identity, MEMORY, Matcher, PERIODS, THROTTLED_PERIODS, selector};

/// Keeps a query that names pods under VictoriaMetrics' 16 KiB.
const PODS_PER_QUERY: usize = 100;
/// Below this, halving the namespaces helps more than halving the time.
const SMALL_RANGE_SLOTS: Slot = 24;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodContainer {
    pub namespace: String,
    pub pod: String,
    pub container: String,
}

pub type Points = BTreeMap<Slot, f64>;
/// One series for each container of each pod. Where the store has several, their maximum.
pub type Table = BTreeMap<PodContainer, Points>;
type Answer<T> = Result<T, QueryError>;

/// A set of namespaces during a range of slots.
#[derive(Clone)]
pub struct Queries<'a> {
    pub client: &'a Client,
    pub schema: &'a Schema,
    pub matchers: &'a [Matcher],
    pub namespaces: &'a [String],
    pub slots: Range<Slot>,
    pub resolution: Resolution,
    /// kube-state-metrics reports init containers, native sidecars among them, under names of their own.
    pub has_init_containers: bool,
}

impl Queries<'_> {
    pub async fn memory(&self) -> Answer<Table> {
        self.usage(&|part| format!("max_over_time({}[5m]) > 0", part.cadvisor(MEMORY, &[]))).await
    }

    pub async fn cpu(&self) -> Answer<Table> {
        self.usage(&|part| part.rate(CPU)).await
    }

    pub async fn throttled(&self) -> Answer<Table> {
        self.usage(&|part| format!("{} / {}", part.rate(THROTTLED_PERIODS), part.rate(PERIODS))).await
    }

    /// A pod's bytes a second, in and out. The series are its sandbox's, so they name no real container.
    pub async fn traffic(&self) -> Answer<Table> {
        let identity = &self.schema.cadvisor;
        self.usage(&|part| {
            let rate = |way| {
                let counter = part.select(&format!("container_network_{way}_bytes_total"), identity, &[]);
                format!(
                    "max by ({}, {}) (rate({counter}[{}]))",
                    identity.namespace, identity.pod, self.schema.rate_window
                )
            };
            ["receive", "transmit"].map(rate).join(" + ")
        })
        .await
    }

    /// The highest CPU between any two scrapes. It is costly, so it is asked only of pods that started.
    pub async fn bursts(&self, pods: &[&str]) -> Answer<Table> {
        let mut table = Table::new();
        for pods in pods.chunks(PODS_PER_QUERY) {
            let only = [Matcher::one_of(&self.schema.cadvisor.pod, pods)];
            let window = self.schema.rate_window;
            table.extend(
                self.usage(&|part| format!("max_over_time(irate({}[{window}])[5m:30s])", part.cadvisor(CPU, &only)))
                    .await?,
            );
        }
        Ok(table)
    }

    /// How far the restart counter rose in each slot. Unlike `increase`, this neither extrapolates nor loses a
    /// restart between two slots; `uid` keeps a recreated StatefulSet pod apart from its namesake.
    pub async fn restarts(&self) -> Answer<Table> {
        let by = format!("by ({}, uid)", self.schema.state);
        self.container_state("status_restarts_total", &[], &|counter| {
            let before =
                format!("max {by} (max_over_time({counter}[1h] offset 5m)) or min {by} (min_over_time({counter}[5m]))");
            format!("(max {by} (max_over_time({counter}[5m])) - ({before})) > 0")
        })
        .await
    }

    /// The highest positive value in each slot of `kube_pod_container_<gauge>`.
    pub async fn gauge(&self, gauge: &str, matchers: &[Matcher]) -> Answer<Table> {
        self.container_state(gauge, matchers, &|series| format!("max_over_time({series}[5m]) > 0")).await
    }

    pub async fn gauge_of_pods(&self, gauge: &str, matchers: &[Matcher], pods: &[&str]) -> Answer<Table> {
        let mut table = Table::new();
        for pods in pods.chunks(PODS_PER_QUERY) {
            table.extend(
                self.gauge(gauge, &[matchers, &[Matcher::one_of(&self.schema.state.pod, pods)]].concat()).await?,
            );
        }
        Ok(table)
    }

    /// Every combination of `labels` that a kube-state-metrics series had at any time in the range.
    pub async fn ever(&self, metric: &str, matchers: &[Matcher], labels: &str) -> Answer<Vec<Series>> {
        self.split(&|part| {
            let seconds = (part.slots.end - part.slots.start) * SLOT_SECONDS;
            let namespace = &self.schema.state.namespace;
            let expression =
                format!("max by ({namespace}, {labels}) (max_over_time({}[{seconds}s]))", part.state(metric, matchers));
            (expression, When::At(slot_start(part.slots.end)))
        })
        .await
    }

    fn rate(&self, counter: &str) -> String {
        format!("rate({}[{}])", self.cadvisor(counter, &[]), self.schema.rate_window)
    }

    fn cadvisor(&self, metric: &str, matchers: &[Matcher]) -> String {
        let identity = &self.schema.cadvisor;
        self.select(metric, identity, &[matchers, &identity.real_containers()].concat())
    }

    fn state(&self, metric: &str, matchers: &[Matcher]) -> String {
        self.select(metric, &self.schema.state, matchers)
    }

    pub fn select(&self, metric: &str, identity: &Identity, matchers: &[Matcher]) -> String {
        let namespaces = Matcher::one_of(&identity.namespace, self.namespaces);
        selector(metric, self.matchers.iter().chain([&namespaces]).chain(matchers))
    }

    async fn usage(&self, expression: &(dyn Fn(&Self) -> String + Sync)) -> Answer<Table> {
        self.table(&self.schema.cadvisor, expression).await
    }

    async fn container_state(
        &self,
        suffix: &str,
        matchers: &[Matcher],
        expression: &(dyn Fn(String) -> String + Sync),
    ) -> Answer<Table> {
        let mut table = Table::new();
        for prefix in ["kube_pod_container", "kube_pod_init_container"]
            .into_iter()
            .take(1 + usize::from(self.has_init_containers))
        {
            let metric = format!("{prefix}_{suffix}");
            table.extend(self.table(&self.schema.state, &|part| expression(part.state(&metric, matchers))).await?);
        }
        Ok(table)
    }

    /// Replicas, second scrape jobs and a restarted container's old series differ only in other labels, so the
    /// maximum over them counts each container once.
    async fn table(&self, identity: &Identity, expression: &(dyn Fn(&Self) -> String + Sync)) -> Answer<Table> {
        let query = |part: &Self| {
            let when = When::Every { start: slot_start(part.slots.start + 1), end: slot_start(part.slots.end) };
            (format!("max by ({identity}) ({})", expression(part)), when)
        };
        let mut table = Table::new();
        for series in self.split(&query).await? {
            let [namespace, pod, container] =
                [&identity.namespace, &identity.pod, &identity.container].map(|label| series.label(label).to_owned());
            let points = table.entry(PodContainer { namespace, pod, container }).or_default();
            for (time, value) in series.points.into_iter().filter(|&(_, value)| value >= 0.0) {
                points.entry(slot_at(time)).and_modify(|known| *known = known.max(value)).or_insert(value);
            }
        }
        Ok(table)
    }

    pub fn split<'s>(
        &'s self,
        query: &'s (dyn Fn(&Self) -> (String, When) + Sync),
    ) -> BoxFuture<'s, Answer<Vec<Series>>> {
        async move {
            let (expression, when) = query(self);
            match (self.client.query(&expression, when, self.resolution).await, self.halves()) {
                (Err(error), Some([first, second])) if error.fault == Fault::TooLarge => {
                    let mut series = first.split(query).await?;
                    series.extend(second.split(query).await?);
                    Ok(series)
                }
                (answer, _) => answer,
            }
        }
        .boxed()
    }

    fn halves(&self) -> Option<[Self; 2]> {
        let Range { start, end } = self.slots;
        if end - start <= SMALL_RANGE_SLOTS && self.namespaces.len() > 1 {
            let (first, second) = self.namespaces.split_at(self.namespaces.len() / 2);
            return Some([first, second].map(|namespaces| Self { namespaces, ..self.clone() }));
        }
        let middle = start.midpoint(end);
        (middle > start).then(|| [start..middle, middle..end].map(|slots| Self { slots, ..self.clone() }))
    }
}
