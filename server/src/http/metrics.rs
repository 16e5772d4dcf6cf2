//! `/metrics`. Anyone gets Plimsoll's own health; the rest is what the caller may see.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::Extension;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use plimsoll_engine::assessment::Assessment;
use plimsoll_features::sizing::View;
use plimsoll_model::services::Health;
use plimsoll_model::{
    Basis, Caller, Capacity, ChangeState, CostGroup, CostQuery, IDLE_ROW, Verdict, WorkloadId, WorkloadRow,
};
use plimsoll_usage::{Instance, Results};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::dashboard::Dashboard;

type Series = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

#[derive(Default)]
struct Gauges {
    families: BTreeMap<(&'static str, &'static str), Series>,
    /// The label of what is set next, in an install of several clusters.
    cluster: Option<String>,
}

impl Gauges {
    /// What is unknown has no series.
    fn set(&mut self, name: &'static str, help: &'static str, labels: &[(&'static str, &str)], value: Option<f64>) {
        // The encoder writes a label's value as it stands.
        let escaped = |label: &str| label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let cluster = self.cluster.as_deref().map(|name| ("cluster", name));
        let labels = cluster.iter().chain(labels).map(|&(key, value)| (key, escaped(value))).collect();
        if let Some(value) = value {
            self.families.entry((name, help)).or_default().get_or_create(&labels).set(value);
        }
    }

    fn recommendations(&mut self, id: &WorkloadId, assessment: &Assessment) {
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

    async fn health(&mut self, dashboard: &Dashboard) {
        let instance = &dashboard.instance;
        let status = instance.status(&Caller::admin(plimsoll_common::SYSTEM_NAME));
        let lag = status.usage_until.map(|until| (status.now - until) as f64);
        self.set("collection_lag_seconds", "Age of the newest usage", &[], lag);
        let failed = Instance::checks(instance).iter().filter(|check| check.verdict == Verdict::Failed).count();
        self.set("failed_checks", "Diagnostics that fail", &[], Some(failed as f64));
        let is_leader = instance.leadership.is_held();
        self.set("leader", "Whether this replica collects and writes", &[], Some(is_leader.into()));
        if let Ok(counts) = instance.store.count_by_state::<plimsoll_changes::Change>().await {
            for state in ChangeState::ALL {
                let count = counts.get(state.key()).copied().unwrap_or_default();
                self.set("changes", "Changes in each state", &[("state", state.key())], Some(count as f64));
            }
        }
        if let Some(appliers) = dashboard.vpas.watch_appliers().borrow().clone().filter(|_| is_leader) {
            for (component, is_up) in [("webhook", appliers.webhook), ("updater", appliers.updater)] {
                let help = "Whether a program of VPA's that Plimsoll relies on is alive";
                self.set("vpa_up", help, &[("component", component)], is_up.ok().map(f64::from));
            }
        }
    }

    /// This month so far. What cannot be read has no series.
    async fn ledger(&mut self, dashboard: &Dashboard, caller: &Caller, most: usize) {
        let costs = &dashboard.services.costs;
        let groups = [(CostGroup::Team, "team_month_cost"), (CostGroup::Pool, "pool_month_cost")];
        for (by, name) in groups {
            let Ok(report) = costs.all_costs(caller, &CostQuery { by, ..CostQuery::default() }).await else { continue };
            let rows = report.rows.items.iter().filter(|row| row.name != IDLE_ROW);
            for row in rows.take(most) {
                let labels = [(by.key(), &*row.name), ("currency", &report.currency)];
                for (part, _, sum) in row.parts.named().into_iter().filter(|(.., sum)| *sum > 0.0) {
                    self.set(
                        name,
                        "The cost of this month so far",
                        &[&labels[..], &[("part", part)]].concat(),
                        Some(sum),
                    );
                }
                self.set(
                    "team_budget",
                    "What a team may spend in a month",
                    &labels,
                    row.budget.map(|budget| budget.monthly),
                );
            }
            self.set("month_unknown_hours", "This month's hours without a cost", &[], Some(report.unknown_hours));
        }
        if let Ok(savings) = costs.savings(caller, &CostQuery { period: "1m".into(), ..CostQuery::default() }).await {
            let labels = [("currency", &*savings.currency)];
            self.set("realised_savings", "What verified changes have saved", &labels, Some(savings.realised));
            self.set("kept_monthly_savings", "What they still save in a month", &labels, Some(savings.kept_monthly));
        }
    }

    fn advice(&mut self, dashboard: &Dashboard, results: &Results, caller: &Caller, most: usize) {
        let view = View { caller, results, prices: dashboard.services.pricing.prices() };
        let mut rows: Vec<_> = view.rows(Basis::default()).collect();
        self.set("workloads", "Workloads in the inventory", &[], Some(rows.len() as f64));
        for (namespace, summary) in view.summaries(Basis::default()) {
            let labels = [("namespace", &*namespace), ("currency", &view.prices.currency)];
            let saving = view.prices.per_month(summary.totals.freed());
            self.set(
                "monthly_savings",
                "The worth of the requests that right-sizing would free",
                &labels,
                Some(saving),
            );
        }
        let left_out = rows.len().saturating_sub(most);
        self.set("workloads_left_out", "Workloads beyond --metrics-limit", &[], Some(left_out as f64));
        let stake = |row: &WorkloadRow| view.prices.per_month(row.totals.freed()).abs();
        if left_out > 0 {
            rows.select_nth_unstable_by(most, |a, b| stake(b).total_cmp(&stake(a)));
        }
        for row in rows.into_iter().take(most) {
            self.recommendations(&row.id, &results.assessment(&row.id).unwrap_or_default());
        }
        if let Some((cluster, pools, nodes)) = dashboard.planner.capacities(caller) {
            self.idle("cluster_idle_ratio", &[], cluster);
            for pool in pools.iter() {
                self.idle("pool_idle_ratio", &[("pool", &pool.name)], pool.capacity);
            }
            for node in nodes.iter().take(most) {
                self.idle("node_idle_ratio", &[("pool", &node.pool), ("node", &node.name)], node.capacity)
            }
        }
    }
}

pub async fn metrics(State(dashboard): State<Arc<Dashboard>>, caller: Option<Extension<Caller>>) -> Response {
    of_clusters(&[dashboard], caller.as_deref()).await
}

pub async fn of_clusters(dashboards: &[Arc<Dashboard>], caller: Option<&Caller>) -> Response {
    let mut gauges = Gauges::default();
    for dashboard in dashboards {
        let cluster = dashboard.access.cluster();
        gauges.cluster = dashboard.access.options.is_fleet.then(|| cluster.name.clone());
        gauges.health(dashboard).await;
        if let Some((caller, results)) = caller.zip(dashboard.instance.results().ok()) {
            let caller = dashboard.access.admit(caller);
            // The clusters share the limit, so that an answer does not grow with their number.
            let most = dashboard.http.metrics_limit / dashboards.len();
            gauges.advice(dashboard, &results, &caller, most);
            gauges.ledger(dashboard, &caller, most).await;
        }
    }
    let mut registry = Registry::with_prefix("plimsoll");
    plimsoll_common::telemetry::register(&mut registry);
    for ((name, help), series) in gauges.families {
        registry.register(name, help, series);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string succeeds");
    // The encoder gives an empty set of labels its braces.
    let text = text.replace("{} ", " ");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response()
}
