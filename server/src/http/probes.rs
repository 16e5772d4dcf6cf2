//! `/healthz` and `/readyz`, which need no sign-in.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use plimsoll_usage::Instance;

pub fn router(instance: Arc<Instance>) -> Router {
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(ready)).with_state(instance)
}

async fn ready(State(instance): State<Arc<Instance>>) -> (StatusCode, &'static str) {
    match instance.results() {
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the cluster has not been read; see /diagnostics\n"),
    }
}
