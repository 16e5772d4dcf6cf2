//! `/metrics`. Anyone gets Plimsoll's own health; the rest is what the caller may see.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::Extension;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use plimsoll_features::sizing::View;
use plimsoll_model::services::Health;
use plimsoll_model::{Basis, Caller, Capacity, ChangeState, Role, Verdict};
use plimsoll_usage::{Instance, Results};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::dashboard::Dashboard;

type Series = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

#[derive(Default)]
struct Gauges(BTreeMap<(&'static str, &'static str), Series>);

impl Gauges {
    /// What is unknown has no series.
    fn set(&mut self, name: &'static str, help: &'static str, labels: &[(&'static str, &str)], value: Option<f64>) {
        // The encoder writes a label's value as it stands.
        let escaped = |label: &str| label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels = labels.iter().map(|&(key, value)| (key, escaped(value))).collect();
        if let Some(value) = value {
            self.0.entry((name, help)).or_default().get_or_create(&labels).set(value);
        }
    }

    fn recommendations(&mut self, results: &Results, caller: &Caller) {
        for (id, assessment) in results.assessments.iter().filter(|(id, _)| caller.can(Role::Viewer, &id.namespace)) {
            for (container, advice) in assessment.on(Basis::default()) {
                let labels = [
                    ("namespace", &*id.namespace),
                    ("kind", &id.kind),
                    ("workload", &id.name),
                    ("container", &container.name),
                ];
                let now = container.resources;
                let advised = advice.recommended.unwrap_or_default();
                for (name, help, value) in [
                    ("current_cpu_request_cores", "A container's CPU request", now.cpu_request_cores),
                    ("current_memory_request_bytes", "A container's memory request", now.memory_request()),
                    ("recommended_cpu_request_cores", "The recommended CPU request", advised.cpu_request_cores),
                    ("recommended_cpu_limit_cores", "The recommended CPU limit", advised.cpu_limit_cores),
                    ("recommended_memory_request_bytes", "The recommended memory request", advised.memory_request()),
                    ("recommended_memory_limit_bytes", "The recommended memory limit", advised.memory_limit()),
                ] {
                    self.set(name, help, &labels, value);
                }
            }
        }
    }

    fn idle(&mut self, name: &'static str, labels: &[(&'static str, &str)], capacity: Capacity) {
        for (by, idle) in [("usage", capacity.idle), ("requests", Some(capacity.idle_by_requests))] {
            for (resource, value) in idle
                .into_iter()
                .flat_map(|idle| [("cpu", idle.cpu), ("memory", idle.memory), ("product", idle.product)])
            {
                self.set(
                    name,
                    "The idle share of what is allocatable",
                    &[labels, &[("by", by), ("resource", resource)]].concat(),
                    Some(value),
                );
            }
        }
    }
}

pub async fn metrics(State(dashboard): State<Arc<Dashboard>>, caller: Option<Extension<Caller>>) -> impl IntoResponse {
    let instance = &dashboard.instance;
    let mut gauges = Gauges::default();
    let mut registry = Registry::with_prefix("plimsoll");
    let status = instance.status(&Caller::admin(plimsoll_common::SYSTEM_NAME));
    let failed = Instance::checks(instance).iter().filter(|check| check.verdict == Verdict::Failed).count();
    let mut plain = vec![
        (
            "collection_lag_seconds",
            "Age of the newest usage",
            status.usage_until.map(|until| (status.now - until) as f64),
        ),
        ("failed_checks", "Diagnostics that fail", Some(failed as f64)),
        ("leader", "Whether this replica collects and writes", Some(instance.leadership.is_held().into())),
    ];
    if let Ok(counts) = instance.store.count_by_state::<plimsoll_changes::Change>().await {
        for state in ChangeState::ALL {
            let count = counts.get(state.key()).copied().unwrap_or_default();
            gauges.set("changes", "Changes in each state", &[("state", state.key())], Some(count as f64));
        }
    }
    if let Some(appliers) = dashboard.vpas.watch_appliers().borrow().clone().filter(|_| instance.leadership.is_held()) {
        for (component, is_up) in [("webhook", appliers.webhook), ("updater", appliers.updater)] {
            let help = "Whether a program of VPA's that Plimsoll relies on is alive";
            gauges.set("vpa_up", help, &[("component", component)], is_up.ok().map(f64::from));
        }
    }
    plimsoll_common::telemetry::register(&mut registry);
    if let Some((Extension(caller), results)) = caller.zip(instance.results().ok()) {
        let workloads = results.assessments.keys().filter(|id| caller.can(Role::Viewer, &id.namespace)).count();
        plain.push(("workloads", "Workloads in the inventory", Some(workloads as f64)));
        gauges.recommendations(&results, &caller);
        let view = View { caller: &caller, results: &results, prices: dashboard.services.pricing.prices() };
        for (namespace, summary) in view.by_namespace(&view.rows(Basis::default()).collect::<Vec<_>>()) {
            let labels = [("namespace", &*namespace), ("currency", &view.prices.currency)];
            let saving = view.prices.per_month(summary.totals.freed());
            gauges.set(
                "monthly_savings",
                "The worth of the requests that right-sizing would free",
                &labels,
                Some(saving),
            );
        }
        if let Some((cluster, pools, nodes)) = dashboard.planner.capacities(&caller) {
            gauges.idle("cluster_idle_ratio", &[], cluster);
            for pool in pools.iter() {
                gauges.idle("pool_idle_ratio", &[("pool", &pool.name)], pool.capacity);
            }
            for node in nodes.iter() {
                gauges.idle("node_idle_ratio", &[("pool", &node.pool), ("node", &node.name)], node.capacity)
            }
        }
    }
    for (name, help, value) in plain.into_iter().filter_map(|(name, help, value)| Some((name, help, value?))) {
        let gauge = Gauge::<f64, AtomicU64>::default();
        gauge.set(value);
        registry.register(name, help, gauge);
    }
    for ((name, help), series) in gauges.0 {
        registry.register(name, help, series);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string succeeds");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
