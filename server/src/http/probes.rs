//! `/healthz`, `/readyz` and `/metrics`. They name no workload and need no sign-in.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use plimsoll_app::services::Health;
use plimsoll_model::{Caller, Verdict};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::instance::Instance;

/// The count of workloads spans every namespace, so it is left out unless everyone may see those.
pub fn router(instance: Arc<Instance>, is_open: bool) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(move |State(instance)| metrics(instance, is_open)))
        .with_state(instance)
}

async fn ready(State(instance): State<Arc<Instance>>) -> (StatusCode, &'static str) {
    match instance.results() {
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the cluster has not been read; see /diagnostics\n"),
    }
}

async fn metrics(instance: Arc<Instance>, is_open: bool) -> impl IntoResponse {
    let status = instance.status(&Caller::admin(crate::SYSTEM_NAME));
    let failed = Instance::checks(&instance).iter().filter(|check| check.verdict == Verdict::Failed).count();
    let gauges = [
        (
            "workloads",
            "Workloads in the inventory",
            instance.results().ok().filter(|_| is_open).map(|results| results.assessments.len() as f64),
        ),
        (
            "collection_lag_seconds",
            "Age of the newest usage",
            status.usage_until.map(|until| (status.now - until) as f64),
        ),
        ("failed_checks", "Diagnostics that fail", Some(failed as f64)),
    ];
    let mut registry = Registry::with_prefix("plimsoll");
    for (name, help, value) in gauges {
        if let Some(value) = value {
            let gauge = Gauge::<f64, AtomicU64>::default();
            gauge.set(value);
            registry.register(name, help, gauge);
        }
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string succeeds");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
