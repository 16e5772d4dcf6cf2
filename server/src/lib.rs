//! The `plimsoll` binary. docs/architecture.md shows how the modules fit together.
#![recursion_limit = "256"]

pub mod access;
mod archive;
mod audit;
pub mod autoscaling;
pub mod buffers;
pub mod changes;
mod charting;
pub mod cli;
pub mod clock;
pub mod cluster;
pub mod collector;
pub mod dashboard;
mod demo;
pub mod experiments;
pub mod fleet;
#[cfg(test)]
mod fuzz;
mod gpus;
mod health;
mod history;
pub mod http;
mod identity;
mod idle;
pub mod import;
mod input;
pub mod instance;
mod json_limit;
pub mod kruize;
mod mcp;
mod notifications;
pub mod ownership;
mod pricing;
mod quotas;
pub mod recommendations;
mod redaction;
pub mod replicas;
mod reports;
mod scalers;
mod snapshot;
pub mod store;
mod telemetry;

use plimsoll_app::AppError;

/// Who acts when no person does.
const SYSTEM_NAME: &str = "plimsoll";

/// Logs a fault and answers without its text, which may hold SQL or addresses.
fn internal(error: impl Into<anyhow::Error>) -> AppError {
    tracing::error!("{:#}", error.into());
    AppError::Failed("Something went wrong inside Plimsoll. Its log has the cause.".into())
}

/// An error with its causes, each once: some libraries repeat a cause in the error that wraps it.
fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}
