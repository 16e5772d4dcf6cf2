//! Plimsoll's own log and counters.

use std::io::IsTerminal;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use tracing_subscriber::EnvFilter;

type Counters = LazyLock<Family<Vec<(&'static str, &'static str)>, Counter<f64, AtomicU64>>>;

static QUERIES: Counters = LazyLock::new(Family::default);
static QUERY_SECONDS: Counters = LazyLock::new(Family::default);
static RECONCILES: Counters = LazyLock::new(Family::default);
static WRITES: Counters = LazyLock::new(Family::default);
static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start_log(format: LogFormat) {
    let filter =
        EnvFilter::try_from_env("PLIMSOLL_LOG").unwrap_or_else(|_| "warn,plimsoll=info,kube=off,sqlx=error".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    IS_JSON.store(format == LogFormat::Json, Ordering::Relaxed);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}

/// A line for whoever started the program, whatever the log's level.
pub fn say(level: tracing::Level, message: &str) {
    match IS_JSON.load(Ordering::Relaxed) {
        true => eprintln!(
            "{}",
            serde_json::json!({"timestamp": jiff::Timestamp::now(), "level": level.as_str(), "message": message})
        ),
        false => eprintln!("{message}"),
    }
}

/// Both outcomes exist from the first count, so that a rate sees the first error.
fn count(counters: &Counters, label: (&'static str, &'static str), is_ok: bool) {
    for (outcome, happened) in [("ok", is_ok), ("error", !is_ok)] {
        counters.get_or_create(&vec![label, ("outcome", outcome)]).inc_by(f64::from(happened));
    }
}

/// Counts one request to the source of usage.
pub async fn query<T, E>(kind: &'static str, request: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let started = Instant::now();
    let answer = request.await;
    count(&QUERIES, ("kind", kind), answer.is_ok());
    QUERY_SECONDS.get_or_create(&vec![("kind", kind)]).inc_by(started.elapsed().as_secs_f64());
    answer
}

pub fn wrote(verb: &'static str, is_ok: bool) {
    count(&WRITES, ("verb", verb), is_ok);
}

/// Counts one pass of a controller, and logs a failure with its `effect`.
pub fn reconciled<T>(controller: &'static str, effect: &str, outcome: Result<T, impl std::fmt::Display>) -> Option<T> {
    count(&RECONCILES, ("controller", controller), outcome.is_ok());
    outcome.inspect_err(|error| tracing::warn!(controller, "{effect}: {error:#}")).ok()
}

pub fn register(registry: &mut Registry) {
    for (name, help, counters) in [
        ("queries", "Requests to Prometheus", &QUERIES),
        ("query_seconds", "The time that they took", &QUERY_SECONDS),
        ("reconciles", "Passes of each controller", &RECONCILES),
        ("cluster_writes", "Writes to the API server", &WRITES),
    ] {
        registry.register(name, help, Family::clone(counters));
    }
}
