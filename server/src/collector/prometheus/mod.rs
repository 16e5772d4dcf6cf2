//! Reads usage from anything that speaks the Prometheus query API.

mod client;
mod gpus;
mod kills;
mod options;
mod ownership;
mod plan;
mod probe;
mod promql;
mod queries;
mod reader;
mod remote;
mod streamed;

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use client::{Client, Fault, QueryError, Resolution};
use futures::StreamExt;
pub use options::PrometheusOptions;
use plan::Batch;
use plimsoll_engine::time::SLOTS_PER_HOUR;
use plimsoll_model::{Check, CheckArea, ContainerRole, Verdict};
use probe::{Probe, Schema};
pub use promql::Matcher;
use queries::Queries;
use tokio::sync::Mutex;

use super::{Collector, Pass};
use crate::store::Span;

const PROBE_EVERY_SECONDS: i64 = 3600;
/// Pieces in flight, so that one is stored while the next is fetched.
const READ_AHEAD: usize = 3;

pub struct Prometheus {
    client: Client,
    options: PrometheusOptions,
    last_probe: Mutex<Option<Findings>>,
}

#[derive(Clone)]
struct Findings {
    at: i64,
    schema: Option<Schema>,
    checks: Vec<Check>,
}

impl Prometheus {
    pub fn new(url: reqwest::Url, options: &PrometheusOptions) -> Result<Self> {
        Ok(Self { client: Client::new(url, options)?, options: options.clone(), last_probe: Mutex::default() })
    }

    async fn probe(&self, now: i64) -> Findings {
        let mut last = self.last_probe.lock().await;
        if let Some(fresh) =
            last.as_ref().filter(|last| last.schema.is_some() && (now - last.at).abs() < PROBE_EVERY_SECONDS)
        {
            return fresh.clone();
        }
        let mut checks = vec![Check::new(
            CheckArea::Usage,
            "Prometheus",
            Verdict::Ok,
            format!("{} answers.", self.client.address()),
        )];
        let probe = Probe { client: &self.client, matchers: &self.options.prometheus_matcher, now, lookback: 900 };
        let findings = match probe.run(&self.options, &mut checks).await {
            Ok(schema) => Findings { at: now, schema, checks },
            Err(error) => Findings { at: now, schema: None, checks: vec![failure(&error)] },
        };
        last.insert(findings).clone()
    }

    /// Names everything that decides which series are read.
    fn source(&self, schema: &Schema) -> String {
        let matchers = promql::selector("", &self.options.prometheus_matcher);
        format!("{}{matchers} by {}", self.client.address(), schema.cadvisor)
    }

    async fn batches(&self, pass: &Pass<'_>, source: &str) -> Result<Vec<Batch>> {
        let spans = pass.store.spans().await?;
        let mut namespaces = BTreeMap::new();
        for (id, workload) in &pass.inventory.workloads {
            let collected =
                spans.get(&id.namespace).filter(|span| span.source == source).map(|span| span.slots.clone());
            let (containers, _) = namespaces.entry(id.namespace.clone()).or_insert((0, collected));
            *containers += workload.pods.len().max(1) * workload.containers().len();
        }
        Ok(plan::plan(namespaces, &pass.window))
    }

    /// Stops at the first piece that fails, and calls `stored` after each that does not.
    async fn read_batch(
        &self,
        pass: &Pass<'_>,
        schema: &Schema,
        batch: &Batch,
        mut stored: impl FnMut(),
    ) -> Result<Option<QueryError>> {
        let workloads =
            pass.inventory.workloads.values().filter(|workload| batch.namespaces.contains(&workload.id.namespace));
        let queries = Queries {
            client: &self.client,
            schema,
            matchers: &self.options.prometheus_matcher,
            namespaces: &batch.namespaces,
            slots: 0..0,
            resolution: Resolution::Raw,
            has_init_containers: workloads
                .flat_map(|workload| workload.containers())
                .any(|container| container.role != ContainerRole::App),
        };
        let pieces = futures::stream::iter(batch.pieces.clone()).map(|slots| {
            let queries = Queries { slots, ..queries.clone() };
            async move { (reader::read(&queries, pass.inventory).await, queries.slots) }
        });
        let mut pieces = pieces.buffered(READ_AHEAD);
        let mut span = Span { slots: batch.collected.clone(), source: self.source(schema), fidelity: schema.fidelity };
        while let Some((usage, slots)) = pieces.next().await {
            span.slots = span.slots.start.min(slots.start)..span.slots.end.max(slots.end);
            match usage {
                Ok(usage) => pass.store.record(&usage, &batch.namespaces, &span).await?,
                Err(error) => return Ok(Some(error)),
            }
            stored();
        }
        Ok(None)
    }
}

#[async_trait]
impl Collector for Prometheus {
    async fn diagnose(&self, now: i64) -> Vec<Check> {
        self.probe(now).await.checks
    }

    async fn collect(&self, pass: &Pass<'_>) -> Result<Vec<Check>> {
        let Findings { schema, mut checks, .. } = self.probe(pass.now).await;
        let Some(schema) = schema else { return Ok(checks) };
        let batches = self.batches(pass, &self.source(&schema)).await?;
        if !batches.is_empty()
            && let Some(check) = probe::clock_ahead(&self.client).await
        {
            checks.push(check);
            return Ok(checks);
        }
        let pieces = || batches.iter().flat_map(|batch| &batch.pieces);
        let (total, mut done) = (pieces().count(), 0);
        let is_history = pieces().any(|piece| piece.end - piece.start > SLOTS_PER_HOUR);
        pass.progress.send_if_modified(|progress| {
            if progress.checks.is_empty() {
                progress.checks.clone_from(&checks);
            }
            progress.reading = is_history.then_some(0.0);
            false
        });

        for batch in &batches {
            let stored = || {
                done += 1;
                pass.progress.send_modify(|progress| {
                    progress.reading = is_history.then_some(done as f64 / total as f64);
                    progress.writes += 1;
                });
            };
            if let Some(error) = self.read_batch(pass, &schema, batch, stored).await? {
                checks[0] = failure(&error);
                // Other namespaces may still be readable, unless the server as a whole is not.
                if matches!(error.fault, Fault::Unavailable | Fault::Unauthorized) {
                    break;
                }
            }
        }
        if let Some((check, devices)) = gpus::devices(&self.client, &self.options.prometheus_matcher, pass).await {
            pass.store.merge(&devices).await?;
            checks.push(check);
        }
        Ok(checks)
    }
}

fn failure(error: &QueryError) -> Check {
    let fix = match error.fault {
        Fault::Unauthorized => {
            "Pass --prometheus-bearer-file, --prometheus-username or --prometheus-header. OpenShift's port 9092 needs \
             --prometheus-get, and Amazon's managed service a SigV4 signing proxy."
        }
        Fault::Partial => "Bring back the store that is missing; Plimsoll keeps trying.",
        Fault::TooLarge => "The smallest query is still refused: raise the server's query limits.",
        Fault::Rejected => {
            "Check the path prefix in --prometheus-url (/prometheus on Mimir), and --prometheus-matcher."
        }
        Fault::Unavailable => {
            "Check --prometheus-url, and --prometheus-ca-file for a private CA; Plimsoll keeps trying."
        }
    };
    Check::new(CheckArea::Usage, "Prometheus", Verdict::Failed, format!("{error}."))
        .with_remedy("Advice is frozen, and a namespace whose window is not read whole gets none.", fix)
}
