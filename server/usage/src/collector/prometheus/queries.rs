//! The bulk queries, each over many namespaces, and halved whenever the server finds one too large.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use futures::FutureExt;
use futures::future::BoxFuture;
use plimsoll_engine::scrapes::Function;
use plimsoll_engine::time::{SLOT_SECONDS, Slot, slot_at, slot_start};
use plimsoll_engine::usage::MOST_PLAUSIBLE;
use plimsoll_model::MIB;

use super::client::{Client, Fault, QueryError, Resolution, Series, When};
use super::gaps::Presence;
use super::merging::{INCIDENTAL, Merger};
use super::probe::Schema;
use super::promql::{CPU, Identity, MEMORY, Matcher, PERIODS, RSS, Selector, THROTTLED_PERIODS};
use super::remote::Labels;

/// A query names its pods and namespaces up to three times, and VictoriaMetrics refuses one over 16 KiB.
const POD_BYTES_PER_QUERY: usize = 2000;
/// Below this, halving the namespaces helps more than halving the time.
const SMALL_RANGE_SLOTS: Slot = 24;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodContainer {
    pub namespace: String,
    pub pod: String,
    pub container: String,
}

impl PodContainer {
    pub fn named<'a>(identity: &Identity, label: impl Fn(&str) -> &'a str) -> Self {
        let [namespace, pod, container] =
            [&identity.namespace, &identity.pod, &identity.container].map(|name| label(name).to_lowercase());
        Self { namespace, pod, container }
    }
}

pub fn pod_names<'a>(containers: impl Iterator<Item = &'a PodContainer>) -> Vec<&'a str> {
    containers.map(|container| container.pod.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// As many pods at a time as one query can name.
pub fn in_chunks<T: AsRef<str>>(pods: &[T]) -> Vec<&[T]> {
    let mut chunks = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for (index, pod) in pods.iter().map(T::as_ref).enumerate() {
        // With its separator, and the escapes of its dots.
        let size = pod.len() + 1 + 2 * pod.matches('.').count();
        if bytes + size > POD_BYTES_PER_QUERY && index > start {
            chunks.push(&pods[start..index]);
            start = index;
            bytes = 0;
        }
        bytes += size;
    }
    chunks.extend(pods.get(start..).filter(|rest| !rest.is_empty()));
    chunks
}

pub type Points = BTreeMap<Slot, f64>;
/// One series for each container of each pod. Where the store has several, their maximum.
pub type Table = BTreeMap<PodContainer, Points>;
type Answer<T> = Result<T, QueryError>;

/// Keeps the higher value for each slot, and leaves out what no measurement can be.
pub fn raise(table: &mut Table, container: PodContainer, points: impl Iterator<Item = (Slot, f64)>) {
    let known = table.entry(container).or_default();
    let points = points.filter(|(_, bytes)| (0.0..=MOST_PLAUSIBLE.bytes).contains(bytes));
    if known.is_empty() {
        *known = points.collect();
    } else {
        for (slot, value) in points {
            _ = known.entry(slot).and_modify(|highest| *highest = highest.max(value)).or_insert(value)
        }
    }
}

fn plausible_cores(mut table: Table) -> Table {
    for points in table.values_mut() {
        points.retain(|_, cores| *cores <= MOST_PLAUSIBLE.cores);
    }
    table
}

/// A set of namespaces during a range of slots.
#[derive(Clone)]
pub struct Queries<'a> {
    pub client: &'a Client,
    pub schema: &'a Schema,
    pub matchers: &'a [Matcher],
    pub copy_labels: &'a [String],
    pub namespaces: &'a [String],
    pub slots: Range<Slot>,
    pub resolution: Resolution,
    /// kube-state-metrics reports init containers, native sidecars among them, under names of their own.
    pub has_init_containers: bool,
}

impl Queries<'_> {
    pub async fn memory(&self) -> Answer<Table> {
        let series = self.peak_series(MEMORY, &[]).await?;
        self.merger().screen(&series, MIB)?;
        Ok(self.merger().merge(series))
    }

    pub async fn rss(&self, pods: &[&str]) -> Answer<Table> {
        let mut table = Table::new();
        for pods in in_chunks(pods) {
            let only = [Matcher::one_of(&self.schema.cadvisor.pod, pods)];
            table.extend(self.merger().merge(self.peak_series(RSS, &only).await?));
        }
        Ok(table)
    }

    pub async fn cpu(&self) -> Answer<Table> {
        let series = self.rate_series(CPU, &[]).await?;
        self.merger().screen(&series, 0.01)?;
        Ok(plausible_cores(self.merger().merge(series)))
    }

    /// The share of CFS periods that were throttled. Where none was, their number need not be read.
    pub async fn throttled(&self) -> Answer<Table> {
        let mut shares = self.rate_of(THROTTLED_PERIODS, &[]).await?;
        let throttled = shares.iter().filter(|(_, points)| points.values().any(|&rate| rate > 0.0));
        let pods = pod_names(throttled.map(|(container, _)| container));
        let periods = match in_chunks(&pods).len() {
            0 => return Ok(shares),
            1 => self.rate_of(PERIODS, &[Matcher::one_of(&self.schema.cadvisor.pod, &pods)]).await?,
            _ => self.rate_of(PERIODS, &[]).await?,
        };
        for (container, points) in &mut shares {
            let periods = periods.get(container);
            points.retain(|slot, share| {
                let whole = periods.and_then(|periods| periods.get(slot)).filter(|&&rate| rate > 0.0);
                *share == 0.0 || whole.map(|whole| *share /= whole).is_some()
            });
        }
        Ok(shares)
    }

    /// A pod's bytes a second, in and out. The series are its sandbox's, so they name no real container.
    pub async fn traffic(&self) -> Answer<Table> {
        let of_pods = Identity { container: String::new(), ..self.schema.cadvisor.clone() };
        let rates = async |way: &str| {
            let counter = |part: &Self| part.select(&format!("container_network_{way}_bytes_total"), &of_pods, &[]);
            let streamed = self.streamed(Function::Rate(self.schema.rate_seconds), &counter(self)).await;
            let series = self.series(streamed, &|part| part.rate(&counter(part))).await?;
            Ok::<_, QueryError>(Merger { identity: &of_pods, ..self.merger() }.merge(series))
        };
        let (mut sums, sent) = futures::try_join!(rates("receive"), rates("transmit"))?;
        for (pod, points) in &mut sums {
            points.retain(|slot, sum| {
                sent.get(pod).and_then(|entries| entries.get(slot)).map(|more| *sum += more).is_some()
            });
        }
        Ok(sums)
    }

    /// The highest CPU between any two scrapes. It is costly, so it is asked only of pods that started.
    pub async fn bursts(&self, pods: &[&str]) -> Answer<Table> {
        let mut table = Table::new();
        let seconds = self.schema.rate_seconds;
        for pods in in_chunks(pods) {
            let only = [Matcher::one_of(&self.schema.cadvisor.pod, pods)];
            let streamed = self.streamed(Function::Burst(seconds), &self.cadvisor(CPU, &only)).await;
            let query =
                |part: &Self| format!("max_over_time(irate({}[{seconds}s])[5m:30s])", part.cadvisor(CPU, &only));
            table.extend(self.merger().merge(self.series(streamed, &query).await?));
        }
        Ok(plausible_cores(table))
    }

    /// How far the restart counter rose in each slot. Unlike `increase`, this neither extrapolates nor loses a
    /// restart between two slots; `uid` keeps a recreated StatefulSet pod apart from its namesake.
    pub async fn restarts(&self) -> Answer<Table> {
        let mut table = Table::new();
        let state = &self.schema.state;
        let by = format!("by ({state}, uid)");
        for metric in self.container_metrics("status_restarts_total") {
            for pods in in_chunks(&self.restarted(&metric).await?) {
                let rise = |part: &Self| {
                    let counter = part.state(&metric, &[Matcher::one_of(&state.pod, pods)]);
                    let before = format!(
                        "max {by} (max_over_time({counter}[1h] offset 5m)) or min {by} (min_over_time({counter}[5m]))"
                    );
                    format!("(max {by} (max_over_time({counter}[5m])) - ({before})) > 0")
                };
                table.extend(self.table(state, &rise).await?);
            }
        }
        Ok(table)
    }

    /// The pods that may have restarted. Most never do, and this finds the others in one pass.
    async fn restarted(&self, counter: &str) -> Answer<Vec<String>> {
        let seconds = slot_start(self.slots.start) - 3600..=slot_start(self.slots.end);
        if let Some(pods) = self.streamed_movers(&self.state(counter, &[]), seconds).await {
            return Ok(pods);
        }
        let pod = &self.schema.state.pod;
        let all = self.ever(counter, &[], pod).await?;
        let restarted = all.iter().filter(|series| series.points.iter().any(|&(_, count)| count > 0.0));
        Ok(Vec::from_iter(BTreeSet::from_iter(restarted.map(|series| series.label(pod).to_owned()))))
    }

    /// The highest positive value in each slot of `kube_pod_container_<gauge>`.
    pub async fn gauge(&self, gauge: &str, matchers: &[Matcher]) -> Answer<Table> {
        let mut table = Table::new();
        for metric in self.container_metrics(gauge) {
            table.extend(self.peaks(&self.schema.state, &|part| part.state(&metric, matchers)).await?);
        }
        Ok(table)
    }

    pub async fn gauge_of_pods(&self, gauge: &str, matchers: &[Matcher], pods: &[&str]) -> Answer<Table> {
        let mut table = Table::new();
        for pods in in_chunks(pods) {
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

    /// The same series from the index alone, which is far cheaper, and may add some from a little outside the range.
    pub async fn listed(&self, metric: &str, matchers: &[Matcher]) -> Answer<Vec<Series>> {
        let when = When::Listed { start: slot_start(self.slots.start), end: slot_start(self.slots.end) };
        self.client.query(&self.state(metric, matchers).to_string(), when, self.resolution).await
    }

    fn rate(&self, counter: &Selector) -> String {
        format!("rate({counter}[{}s])", self.schema.rate_seconds)
    }

    pub fn cadvisor(&self, metric: &str, matchers: &[Matcher]) -> Selector {
        let identity = &self.schema.cadvisor;
        self.select(metric, identity, &[matchers, &identity.real_containers()].concat())
    }

    fn state(&self, metric: &str, matchers: &[Matcher]) -> Selector {
        self.select(metric, &self.schema.state, matchers)
    }

    pub fn select(&self, metric: &str, identity: &Identity, matchers: &[Matcher]) -> Selector {
        let namespaces = Matcher::one_of(&identity.namespace, self.namespaces);
        Selector { metric: metric.into(), matchers: [self.matchers, &[namespaces], matchers].concat() }
    }

    fn container_metrics(&self, suffix: &str) -> Vec<String> {
        let prefixes = &["kube_pod_container", "kube_pod_init_container"][..=usize::from(self.has_init_containers)];
        prefixes.iter().map(|prefix| format!("{prefix}_{suffix}")).collect()
    }

    pub fn presence(&self) -> Presence<'_> {
        Presence { client: self.client, matchers: self.matchers, scopes: &self.schema.scopes }
    }

    pub fn merger(&self) -> Merger<'_> {
        Merger { identity: &self.schema.cadvisor, copy_labels: self.copy_labels }
    }

    async fn rate_of(&self, counter: &str, matchers: &[Matcher]) -> Answer<Table> {
        Ok(self.merger().merge(self.rate_series(counter, matchers).await?))
    }

    async fn rate_series(&self, counter: &str, matchers: &[Matcher]) -> Answer<Vec<(Labels, Points)>> {
        let streamed = self.streamed(Function::Rate(self.schema.rate_seconds), &self.cadvisor(counter, matchers)).await;
        self.series(streamed, &|part| part.rate(&part.cadvisor(counter, matchers))).await
    }

    async fn peak_series(&self, gauge: &str, matchers: &[Matcher]) -> Answer<Vec<(Labels, Points)>> {
        let streamed = self.streamed(Function::Peak, &self.cadvisor(gauge, matchers)).await;
        let mut series =
            self.series(streamed, &|part| format!("max_over_time({}[5m])", part.cadvisor(gauge, matchers))).await?;
        for (_, points) in series.iter_mut() {
            points.retain(|_, bytes| *bytes > 0.0);
        }
        Ok(series)
    }

    /// cAdvisor's series with their labels, by which copies, parts and other clusters are told apart.
    async fn series(
        &self,
        streamed: Option<Vec<(Labels, Points)>>,
        expression: &(dyn Fn(&Self) -> String + Sync),
    ) -> Answer<Vec<(Labels, Points)>> {
        if let Some(series) = streamed {
            return Ok(series);
        }
        self.joined(&|part| (part.without_incidental(&expression(part)), part.every_slot()), slot_at).await
    }

    pub fn without_incidental(&self, expression: &str) -> String {
        let Identity { namespace, pod, container } = &self.schema.cadvisor;
        let dropped = INCIDENTAL
            .into_iter()
            .filter(|label| ![namespace, pod, container].iter().any(|identifying| identifying == label));
        format!("max without ({}) ({expression})", dropped.collect::<Vec<_>>().join(", "))
    }

    /// Each series whole, though a query that was halved by time gives it in parts. `index` numbers its points.
    pub async fn joined(
        &self,
        query: &(dyn Fn(&Self) -> (String, When) + Sync),
        index: fn(i64) -> i64,
    ) -> Answer<Vec<(Labels, Points)>> {
        let mut whole = BTreeMap::<Labels, Points>::new();
        for Series { labels, points } in self.split(query).await? {
            whole.entry(labels).or_default().extend(points.into_iter().map(|(time, value)| (index(time), value)));
        }
        Ok(whole.into_iter().collect())
    }

    pub fn every_slot(&self) -> When {
        When::Every { start: slot_start(self.slots.start + 1), end: slot_start(self.slots.end) }
    }

    async fn peaks(&self, identity: &Identity, gauge: &(dyn Fn(&Self) -> Selector + Sync)) -> Answer<Table> {
        match self.streamed_peaks(identity, &gauge(self)).await {
            Some(table) => Ok(table),
            None => self.table(identity, &|part| format!("max_over_time({}[5m]) > 0", gauge(part))).await,
        }
    }

    /// For kube-state-metrics, whose series of one container are all copies.
    async fn table(&self, identity: &Identity, expression: &(dyn Fn(&Self) -> String + Sync)) -> Answer<Table> {
        let query = |part: &Self| (format!("max by ({identity}) ({})", expression(part)), part.every_slot());
        let mut table = Table::new();
        for series in self.split(&query).await? {
            let points = series.points.iter().map(|&(time, value)| (slot_at(time), value));
            raise(&mut table, PodContainer::named(identity, |name| series.label(name)), points);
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
