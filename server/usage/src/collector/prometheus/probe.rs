//! Finds out what a Prometheus holds and how it labels it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures::future::try_join_all;
use plimsoll_cluster::NamespaceFilter;
use plimsoll_common::clock::{Clock, DAY_SECONDS};
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::scrapes::Windows;
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::{SLOTS_PER_DAY, slot_at, slot_start};
use plimsoll_model::{Check, CheckArea, Verdict, format};

use super::client::{Client, Fault, QueryError, Resolution, Series, When};
use super::options::{PrometheusOptions, Reading};
use super::plan::MAX_NAMESPACES;
use super::promql::{CPU, Identity, MEMORY, Matcher, RSS, THROTTLED_PERIODS, selector};
use super::runtimes::{EXPORTERS, Exporter};
use super::{Prometheus, gaps, streamed};
use crate::collector::Pass;

const POD_OWNER: &str = "kube_pod_owner";
const RECENT_SECONDS: i64 = 900;
pub const NO_USAGE: &str = "No usage is collected, and no container is taken to be idle.";
const SCRAPE_CADVISOR: &str = "Scrape the kubelet's /metrics/cadvisor, and keep this metric.";
const SCRAPE_STATE: &str = "Scrape kube-state-metrics v2, and keep this metric.";

/// Each optional metric, what its absence costs, and the fix.
const OPTIONAL: [(&str, &str, &str); 11] = [
    (
        "kube_pod_container_status_last_terminated_reason",
        "Only OOM kills that a pod's status still shows are seen. Harmless if no container has restarted.",
        SCRAPE_STATE,
    ),
    (
        "kube_pod_container_status_last_terminated_exitcode",
        "Only exits with code 137 that a pod's status still shows are seen. Harmless if no container has restarted.",
        SCRAPE_STATE,
    ),
    (RSS, "Page cache is not told from need, so a limit that it fills is raised.", SCRAPE_CADVISOR),
    ("container_network_receive_bytes_total", "No workload is known to be idle.", SCRAPE_CADVISOR),
    (POD_OWNER, "Past pods are missing: history covers only the pods that the API server still lists.", SCRAPE_STATE),
    ("kube_replicaset_owner", "Deleted ReplicaSets are tied to their Deployment by name alone.", SCRAPE_STATE),
    (
        "kube_job_owner",
        "Deleted Jobs are tied to their CronJob by name alone. Harmless if no Job exists.",
        SCRAPE_STATE,
    ),
    ("kube_pod_info", "Past pods have no node pool.", SCRAPE_STATE),
    (
        "kube_pod_container_status_restarts_total",
        "Only OOM kills that a pod's status still shows are seen.",
        SCRAPE_STATE,
    ),
    ("kube_pod_container_resource_limits", "Past kills and throttling are blamed on today's limit.", SCRAPE_STATE),
    (THROTTLED_PERIODS, "Throttling goes unseen. Harmless if no container has a CPU limit.", SCRAPE_CADVISOR),
];

/// How to query this Prometheus.
#[derive(Debug, Clone)]
pub struct Schema {
    pub cadvisor: Identity,
    pub state: Identity,
    pub rate_seconds: i64,
    /// A window that holds two samples. `None` where scrapes are too rare to give demand by the minute.
    pub demand_seconds: Option<i64>,
    /// Those of runtimes that it has series from.
    pub exporters: Vec<&'static Exporter>,
    /// Set where streamed remote read works.
    pub streaming: Option<Windows>,
    pub stream_failed: Arc<AtomicBool>,
    pub fidelity: Fidelity,
    /// The watched namespaces, a batch at a time.
    pub scopes: Vec<Matcher>,
}

#[derive(Clone)]
pub struct Probe<'a> {
    client: &'a Client,
    matchers: &'a [Matcher],
    pub options: &'a PrometheusOptions,
    pub filter: &'a NamespaceFilter,
    pub inventory: &'a Inventory,
    /// The watched namespaces that have workloads.
    namespaces: Vec<&'a str>,
    /// Whether it asks about those alone from the start, and not only when the whole cluster is too much.
    is_scoped: bool,
    long_term_days: i64,
    now: i64,
    /// How far back a series may have been last seen, in seconds.
    lookback: i64,
}

impl<'a> Probe<'a> {
    pub fn new(Prometheus { client, options, filter, .. }: &'a Prometheus, pass: &Pass<'a>) -> Self {
        let mut namespaces: Vec<_> = pass.inventory.workloads.keys().map(|id| id.namespace.as_str()).collect();
        namespaces.dedup();
        Self {
            client,
            matchers: &options.prometheus_matcher,
            options,
            filter,
            inventory: pass.inventory,
            is_scoped: filter.is_partial() && !namespaces.is_empty(),
            namespaces,
            long_term_days: (pass.window.end - pass.window.start) / SLOTS_PER_DAY,
            now: pass.now,
            lookback: RECENT_SECONDS,
        }
    }

    /// Itself, and the same at earlier times within the lookback.
    pub fn steps_back(&self) -> Vec<Self> {
        (0..RECENT_SECONDS).step_by(240).map(|seconds| Self { now: self.now - seconds, ..self.clone() }).collect()
    }

    /// Moves to where there are series: the watched namespaces, else any, and else the newest time of the last day.
    async fn find_series(&mut self) -> Result<(), QueryError> {
        if self.count(MEMORY, &[]).await? > 0.0 {
            return Ok(());
        }
        let last_day = slot_at(self.now) - SLOTS_PER_DAY..slot_at(self.now);
        let present = gaps::Presence { client: self.client, matchers: self.matchers, scopes: &[] }
            .during(&last_day)
            .await
            .unwrap_or_default();
        match present.ranges().last() {
            Some(newest) => self.now = slot_start(newest.end),
            None => self.lookback = DAY_SECONDS,
        }
        self.is_scoped &= self.count(MEMORY, &[]).await? > 0.0;
        Ok(())
    }

    /// Adds what it finds to `checks`. There is no schema if usage cannot be read safely.
    pub async fn run(mut self, checks: &mut Vec<Check>) -> Result<Option<Schema>, QueryError> {
        let options = self.options;
        self.find_series().await?;
        for metric in [CPU, MEMORY] {
            let fix = match self.matchers {
                [] => SCRAPE_CADVISOR.to_owned(),
                _ => format!("Check --prometheus-matcher. {SCRAPE_CADVISOR}"),
            };
            checks.push(self.presence(metric, Verdict::Failed, NO_USAGE, &fix).await?);
        }
        if has_failure(checks) {
            return Ok(None);
        }
        let cadvisor = match &options.prometheus_labels {
            Some(labels) => labels.clone(),
            None => self.identity(MEMORY, MEMORY).await?,
        };
        let state = self.identity(POD_OWNER, "kube_pod_container_status_restarts_total").await?;
        checks.extend(self.attribution(&cadvisor, &state).await?);
        checks.extend(self.origin(&cadvisor, &state).await?);
        checks.push(self.history().await?);
        let optional = OPTIONAL.map(|(metric, effect, fix)| self.presence(metric, Verdict::Degraded, effect, fix));
        checks.extend(try_join_all(optional).await?);

        let per_slot = |cpu: &str| format!("max_over_time(count_over_time({cpu}[5m])[{}s:5m])", self.lookback);
        let most = self.ask(|scope| format!("max({})", self.each(CPU, &[], scope, per_slot))).await?;
        let samples_per_slot = values(&most).fold(0.0, f64::max);
        let has_owners = checks.iter().any(|check| check.name == POD_OWNER && check.verdict == Verdict::Ok);
        let mut exporters = Vec::new();
        for exporter in &EXPORTERS {
            match self.count(exporter.used, &[]).await {
                Err(error) if matches!(error.fault, Fault::TooLarge | Fault::Rejected) => {}
                count => exporters.extend((count? > 0.0).then_some(exporter)),
            }
        }
        let streaming = self.streaming(&cadvisor).await;
        checks.push(Check::new(
            CheckArea::Usage,
            "Reading",
            Verdict::Ok,
            match &streaming {
                Ok(_) => "Raw samples are streamed by remote read.".into(),
                Err(why) => format!("Range queries are used, not remote read: {why:#}."),
            },
        ));
        Ok((!has_failure(checks)).then_some(Schema {
            scopes: self
                .namespaces
                .chunks(MAX_NAMESPACES)
                .map(|values| Matcher::one_of(&cadvisor.namespace, values))
                .collect(),
            cadvisor,
            state,
            // A rate needs two samples in its window.
            rate_seconds: if samples_per_slot >= 3.0 { 300 } else { 660 },
            // Two and a half scrapes. Any longer, and a deleted pod would go on counting.
            demand_seconds: (samples_per_slot >= 5.0).then(|| ((750.0 / samples_per_slot) as i64).max(60)),
            exporters,
            streaming: streaming.ok(),
            stream_failed: Arc::default(),
            fidelity: if has_owners { Fidelity::Full } else { Fidelity::LivePodsOnly },
        }))
    }

    /// Remote read is trusted only if it finds the series that PromQL does: a gateway may route the two apart, and it
    /// treats a matcher on an external label differently.
    async fn streaming(&self, cadvisor: &Identity) -> anyhow::Result<Windows> {
        let options = self.options;
        anyhow::ensure!(options.prometheus_read == Reading::Auto, "--prometheus-read says so");
        anyhow::ensure!(!options.prometheus_get, "it needs POST");
        // Where no scrape is still under way.
        let settled = Probe { now: (self.now - 60) / 300 * 300, is_scoped: false, ..self.clone() };
        let some = self.namespaces.chunks(MAX_NAMESPACES).next().filter(|_| self.is_scoped);
        let only = Vec::from_iter(some.map(|names| Matcher::one_of(&cadvisor.namespace, names)));
        let seconds = settled.now - self.lookback..=settled.now;
        let streamed = streamed::count(self.client, MEMORY, &[self.matchers, &only].concat(), seconds).await?;
        let queried = settled.count(MEMORY, &only).await?;
        anyhow::ensure!(
            streamed > 0 && streamed as f64 == queried,
            "it finds {streamed} series where PromQL finds {queried}"
        );
        let points_in_a_window =
            values(&settled.ask(|_| "count_over_time(vector(1)[5m:5m])".into()).await?).fold(0.0, f64::max);
        Ok(if points_in_a_window > 1.0 { Windows::Closed } else { Windows::LeftOpen })
    }

    async fn presence(&self, metric: &str, if_absent: Verdict, effect: &str, fix: &str) -> Result<Check, QueryError> {
        Ok(match self.count(metric, &[]).await? {
            0.0 => Check::new(
                CheckArea::Metrics,
                metric,
                if_absent,
                format!("Prometheus has no {}.", selector(metric, self.matchers).replace("{}", "")),
            )
            .with_remedy(effect, fix),
            series => Check::new(CheckArea::Metrics, metric, Verdict::Ok, format!("{series} series.")),
        })
    }

    /// How far back the source reaches, found by looking at a few days.
    async fn history(&self) -> Result<Check, QueryError> {
        let whole = self.long_term_days - 1;
        let mut reach = 0;
        let has_series = async |days: i64| {
            let then = Probe { now: self.now - days * DAY_SECONDS, lookback: 3600, ..self.clone() };
            // Reading that time says what is wrong with it.
            then.count(MEMORY, &[]).await.is_ok_and(|series| series > 0.0)
        };
        for days in [whole, 7, 3, 1].into_iter().filter(|&days| days <= whole) {
            if has_series(days).await {
                reach = days;
                break;
            }
        }
        let check = |verdict, finding: String| Check::new(CheckArea::Usage, "History", verdict, finding);
        let term = format::count(self.long_term_days as usize, "day");
        let found = if reach == 0 {
            "under a day".into()
        } else {
            format!("at least {}", format::count(reach as usize, "day"))
        };
        Ok(match reach == whole {
            true => check(Verdict::Ok, format!("Prometheus reaches back over the long term of {term}.")),
            false => {
                check(Verdict::Degraded, format!("History is short: Prometheus has {found} of the long term's {term}."))
                    .with_remedy(
                        "Older peaks are unknown, unless Plimsoll has stored them. Under a week, no limit is lowered.",
                        "Raise Prometheus's retention, or let `serve` run: it keeps what it has read.",
                    )
            }
        })
    }

    /// Picks, for each part of a container's name, the spelling of the label that tells the most objects apart.
    /// A scraper's own `namespace` or `pod` has few values; the workload's, under `exported_`, has many.
    async fn identity(&self, pod_metric: &str, container_metric: &str) -> Result<Identity, QueryError> {
        let best = async |metric: &str, usual: &'static str, spellings: &[&'static str]| {
            let counts = try_join_all(
                spellings.iter().map(|label| self.distinct(metric, label, vec![Matcher::is_not(label, "")])),
            )
            .await?;
            let found = spellings.iter().zip(counts).filter(|&(_, count)| count > 0.0);
            Ok::<_, QueryError>(found.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(usual, |(label, _)| label).to_owned())
        };
        // Of equal counts the last wins.
        Ok(Identity {
            namespace: best(pod_metric, "namespace", &["namespace", "exported_namespace"]).await?,
            pod: best(pod_metric, "pod", &["pod_name", "pod", "exported_pod"]).await?,
            container: best(container_metric, "container", &["container_name", "container", "exported_container"])
                .await?,
        })
    }

    async fn attribution(&self, cadvisor: &Identity, state: &Identity) -> Result<Vec<Check>, QueryError> {
        let named = Matcher::is_not(&cadvisor.pod, "");
        let real: Vec<_> = cadvisor.real_containers().into_iter().chain([named.clone()]).collect();
        let by_pod = format!("{},{}", cadvisor.namespace, cadvisor.pod);
        let pods = self.distinct(MEMORY, &by_pod, vec![named]).await?;
        let attributed = self.distinct(MEMORY, &by_pod, real.clone()).await?;
        let containers = self.distinct(MEMORY, &cadvisor.to_string(), real.clone()).await?;
        let copies = self.count(MEMORY, &real).await? / containers.max(1.0);

        let check = |name, verdict, finding: String| Check::new(CheckArea::Usage, name, verdict, finding);
        let labels = if attributed == 0.0 || attributed < pods / 2.0 {
            let finding = format!(
                "{MEMORY} is there, but only {attributed} of {pods} pods have series that name a container in \
                 {cadvisor}."
            );
            check("Labels", if attributed == 0.0 { Verdict::Failed } else { Verdict::Degraded }, finding).with_remedy(
                "Usage that names no container is left out, and is not taken for zero.",
                "The kubelet cannot map cgroups to containers: check its runtime endpoint. If the labels have other \
                 names, pass --prometheus-labels.",
            )
        } else {
            check("Labels", Verdict::Ok, format!("cAdvisor: {cadvisor}. kube-state-metrics: {state}."))
        };
        let duplicates = (copies >= 1.5).then(|| {
            let finding = format!(
                "Each container has about {copies:.0} series, from several jobs or replicas. Their maximum is taken."
            );
            check("Duplicate series", Verdict::Ok, finding)
        });
        Ok([labels].into_iter().chain(duplicates).collect())
    }

    /// `function` of the metric in the namespaces of `scope`, or in all. Their label may have either spelling.
    pub fn each(
        &self,
        metric: &str,
        matchers: &[Matcher],
        scope: &[&str],
        function: impl Fn(&str) -> String,
    ) -> String {
        let of = |only: Option<Matcher>| function(&selector(metric, self.matchers.iter().chain(matchers).chain(&only)));
        let named = self.options.prometheus_labels.iter().map(|identity| identity.namespace.as_str());
        let labels: std::collections::BTreeSet<_> = named.chain(["namespace", "exported_namespace"]).collect();
        match scope {
            [] => of(None),
            _ => Vec::from_iter(labels.into_iter().map(|label| of(Some(Matcher::one_of(label, scope))))).join(" or "),
        }
    }

    fn recent(&self, metric: &str, matchers: &[Matcher], scope: &[&str]) -> String {
        self.each(metric, matchers, scope, |selector| format!("count_over_time({selector}[{}s])", self.lookback))
    }

    async fn count(&self, metric: &str, matchers: &[Matcher]) -> Result<f64, QueryError> {
        Ok(total(&self.ask(|scope| format!("count({})", self.recent(metric, matchers, scope))).await?))
    }

    async fn distinct(&self, metric: &str, labels: &str, matchers: Vec<Matcher>) -> Result<f64, QueryError> {
        let query = |scope: &[&str]| format!("count(count by ({labels}) ({}))", self.recent(metric, &matchers, scope));
        Ok(total(&self.ask(query).await?))
    }

    /// Asks about fewer namespaces at a time for as long as the server refuses. A single one that it refuses is left to
    /// the reading, which names it.
    pub async fn ask(&self, query: impl Fn(&[&str]) -> String) -> Result<Vec<Series>, QueryError> {
        let chunks = || self.namespaces.chunks(MAX_NAMESPACES);
        let mut scopes: Vec<&[&str]> = if self.is_scoped { chunks().collect() } else { vec![&[]] };
        let mut all = Vec::new();
        let mut refusal = None;
        let mut is_answered = false;
        while let Some(scope) = scopes.pop() {
            match self.client.query(&query(scope), When::At(self.now), Resolution::Raw).await {
                Ok(series) => {
                    all.extend(series);
                    is_answered = true;
                }
                Err(error) if matches!(error.fault, Fault::TooLarge | Fault::Rejected) => {
                    match scope.len() {
                        0 => scopes.extend(chunks()),
                        1 => {}
                        length => scopes.extend(scope.chunks(length.div_ceil(2))),
                    }
                    refusal = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
        refusal.filter(|_| !is_answered).map_or(Ok(all), Err)
    }
}

fn values(answer: &[Series]) -> impl Iterator<Item = f64> {
    answer.iter().filter_map(|series| series.points.first()).map(|point| point.1)
}

/// Counting nothing gives no series, which is nought.
fn total(answer: &[Series]) -> f64 {
    values(answer).fold(0.0, |sum, count| sum + count)
}

/// Time that Prometheus has yet to reach would be read as empty, and never again.
pub async fn clock_ahead(client: &Client) -> Option<Check> {
    let our_time = Clock::default().now();
    let answer = client.query("vector(time())", When::Now, Resolution::Raw).await.ok()?;
    let ahead = Some(our_time - answer.first()?.points.first()?.1 as i64).filter(|&ahead| ahead > 300)?;
    let finding = format!("Plimsoll's clock is {} ahead of Prometheus's.", format::duration(ahead));
    Some(
        Check::new(CheckArea::Usage, "Clock", Verdict::Failed, finding)
            .with_remedy("Advice is frozen.", "Set the clock that is wrong."),
    )
}

fn has_failure(checks: &[Check]) -> bool {
    checks.iter().any(|check| check.verdict == Verdict::Failed)
}
