//! Finds out what a Prometheus holds and how it labels it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures::future::try_join_all;
use plimsoll_engine::scrapes::Windows;
use plimsoll_engine::sizing::Fidelity;
use plimsoll_model::{Check, CheckArea, Verdict, format};

use super::client::{Client, QueryError, Resolution, Series, When};
use super::options::{PrometheusOptions, Reading};
use super::promql::{CPU, Identity, MEMORY, Matcher, THROTTLED_PERIODS, selector};
use super::streamed;
use crate::clock::Clock;

const POD_OWNER: &str = "kube_pod_owner";
const CLUSTER_LABELS: [&str; 5] = ["cluster", "cluster_name", "cluster_id", "k8s_cluster_name", "kubernetes_cluster"];
const NO_USAGE: &str = "No usage is collected, and no container is taken to be idle.";
const SCRAPE_CADVISOR: &str = "Scrape the kubelet's /metrics/cadvisor, and keep this metric.";
const SCRAPE_STATE: &str = "Scrape kube-state-metrics v2, and keep this metric.";

/// Each optional metric, what its absence costs, and the fix.
const OPTIONAL: [(&str, &str, &str); 7] = [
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
    /// Set where streamed remote read works.
    pub streaming: Option<Windows>,
    pub stream_failed: Arc<AtomicBool>,
    pub fidelity: Fidelity,
}

pub struct Probe<'a> {
    pub client: &'a Client,
    pub matchers: &'a [Matcher],
    pub now: i64,
    /// How far back a series may have been last seen, in seconds.
    pub lookback: i64,
}

impl Probe<'_> {
    /// Adds what it finds to `checks`. There is no schema if usage cannot be read safely.
    pub async fn run(
        mut self,
        options: &PrometheusOptions,
        checks: &mut Vec<Check>,
    ) -> Result<Option<Schema>, QueryError> {
        if self.count(MEMORY, &[]).await? == 0.0 {
            self.lookback = 86_400;
        }
        for metric in [CPU, MEMORY] {
            let fix = match self.matchers {
                [] => SCRAPE_CADVISOR.to_owned(),
                _ => format!("Check --prometheus-matcher. {SCRAPE_CADVISOR}"),
            };
            checks.push(self.presence(metric, Verdict::Failed, NO_USAGE, &fix).await?);
        }
        checks.extend(self.several_clusters().await?);
        if has_failure(checks) {
            return Ok(None);
        }
        let cadvisor = match &options.prometheus_labels {
            Some(labels) => labels.clone(),
            None => self.identity(MEMORY, MEMORY).await?,
        };
        let state = self.identity(POD_OWNER, "kube_pod_container_status_restarts_total").await?;
        checks.extend(self.attribution(&cadvisor, &state).await?);
        let optional = OPTIONAL.map(|(metric, effect, fix)| self.presence(metric, Verdict::Degraded, effect, fix));
        checks.extend(try_join_all(optional).await?);

        let cpu = selector(CPU, self.matchers);
        let samples_per_slot =
            self.number(&format!("max(max_over_time(count_over_time({cpu}[5m])[{}s:5m]))", self.lookback)).await?;
        let has_owners = checks.iter().any(|check| check.name == POD_OWNER && check.verdict == Verdict::Ok);
        let streaming = self.streaming(options).await;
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
            cadvisor,
            state,
            // A rate needs two samples in its window.
            rate_seconds: if samples_per_slot >= 3.0 { 300 } else { 660 },
            streaming: streaming.ok(),
            stream_failed: Arc::default(),
            fidelity: if has_owners { Fidelity::Full } else { Fidelity::LivePodsOnly },
        }))
    }

    /// Remote read is trusted only if it finds the series that PromQL does: a gateway may route the two apart, and it
    /// treats a matcher on an external label differently.
    async fn streaming(&self, options: &PrometheusOptions) -> anyhow::Result<Windows> {
        anyhow::ensure!(options.prometheus_read == Reading::Auto, "--prometheus-read says so");
        anyhow::ensure!(!options.prometheus_get, "it needs POST");
        // Where no scrape is still under way.
        let settled = Probe { now: (self.now - 60) / 300 * 300, ..*self };
        let streamed =
            streamed::count(self.client, MEMORY, self.matchers, settled.now - self.lookback..=settled.now).await?;
        let queried = settled.count(MEMORY, &[]).await?;
        anyhow::ensure!(
            streamed > 0 && streamed as f64 == queried,
            "it finds {streamed} series where PromQL finds {queried}"
        );
        let points_in_a_window = settled.number("count_over_time(vector(1)[5m:5m])").await?;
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

    /// Workloads of the same name in two clusters would be mixed into one history.
    async fn several_clusters(&self) -> Result<Option<Check>, QueryError> {
        let groups =
            self.ask(&format!("count by ({}) ({})", CLUSTER_LABELS.join(","), self.recent(MEMORY, &[]))).await?;
        Ok(CLUSTER_LABELS.into_iter().find_map(|label| {
            let names: std::collections::BTreeSet<_> =
                groups.iter().map(|group| group.label(label)).filter(|name| !name.is_empty()).collect();
            let names = Vec::from_iter(names.into_iter().take(10));
            (names.len() > 1).then(|| {
                let finding =
                    format!("Prometheus holds several clusters under the label {label}: {}.", names.join(", "));
                Check::new(CheckArea::Usage, "One cluster", Verdict::Failed, finding)
                    .with_remedy(NO_USAGE, format!("Choose one, as in --prometheus-matcher {label}={}.", names[0]))
            })
        }))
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
                "{MEMORY} is there, but only {attributed} of {pods} pods have series that name a container in {cadvisor}."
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

    fn recent(&self, metric: &str, matchers: &[Matcher]) -> String {
        format!("count_over_time({}[{}s])", selector(metric, self.matchers.iter().chain(matchers)), self.lookback)
    }

    async fn count(&self, metric: &str, matchers: &[Matcher]) -> Result<f64, QueryError> {
        self.number(&format!("count({})", self.recent(metric, matchers))).await
    }

    async fn distinct(&self, metric: &str, labels: &str, matchers: Vec<Matcher>) -> Result<f64, QueryError> {
        self.number(&format!("count(count by ({labels}) ({}))", self.recent(metric, &matchers))).await
    }

    /// Counting nothing gives no series, which is nought.
    async fn number(&self, expression: &str) -> Result<f64, QueryError> {
        Ok(self.ask(expression).await?.first().and_then(|series| series.points.first()).map_or(0.0, |point| point.1))
    }

    async fn ask(&self, expression: &str) -> Result<Vec<Series>, QueryError> {
        self.client.query(expression, When::At(self.now), Resolution::Raw).await
    }
}

/// Time that Prometheus has yet to reach would be read as empty, and never again.
pub async fn clock_ahead(client: &Client) -> Option<Check> {
    let own = Clock::default().now();
    let answer = client.query("vector(time())", When::Now, Resolution::Raw).await.ok()?;
    let ahead = Some(own - answer.first()?.points.first()?.1 as i64).filter(|&ahead| ahead > 300)?;
    let finding = format!("Plimsoll's clock is {} ahead of Prometheus's.", format::duration(ahead));
    Some(
        Check::new(CheckArea::Usage, "Clock", Verdict::Failed, finding)
            .with_remedy("Advice is frozen.", "Set the clock that is wrong."),
    )
}

fn has_failure(checks: &[Check]) -> bool {
    checks.iter().any(|check| check.verdict == Verdict::Failed)
}
