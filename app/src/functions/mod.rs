//! Server functions. Those that read use GET and take the page's query string as it stands.

mod access;
mod audit;
mod buffers;
mod changes;
mod clusters;
mod costs;
mod experiments;
mod gpus;
mod history;
mod idle;
mod nodes;
mod notifications;
mod quotas;
mod reports;
mod scalers;
mod search;
mod sleep;
mod snoozes;
mod workloads;

pub use access::*;
pub use audit::*;
pub use buffers::*;
pub use changes::*;
pub use clusters::*;
pub use costs::*;
pub use experiments::*;
pub use gpus::*;
pub use history::*;
pub use idle::*;
pub use nodes::*;
pub use notifications::*;
pub use quotas::*;
pub use reports::*;
pub use scalers::*;
pub use search::*;
pub use sleep::*;
pub use snoozes::*;
pub use workloads::*;

#[cfg(feature = "ssr")]
use crate::kit::Done;

/// The services, and who is asking. While a page is rendered these are direct calls, with the page's request.
#[cfg(feature = "ssr")]
fn asking() -> plimsoll_model::AppResult<(plimsoll_model::services::Services, plimsoll_model::Caller)> {
    use leptos::prelude::{expect_context, with_context};

    let caller = with_context(|request: &http::request::Parts| request.extensions.get().cloned()).flatten();
    Ok((expect_context(), caller.ok_or_else(|| plimsoll_model::AppError::Unauthenticated("Sign in first.".into()))?))
}

/// A number from a form, which may be left empty.
#[cfg(feature = "ssr")]
fn whole_number<T: std::str::FromStr>(field: &str, text: &str) -> plimsoll_model::AppResult<Option<T>> {
    let number = Some(text.trim()).filter(|digits| !digits.is_empty()).map(str::parse).transpose();
    number.map_err(|_| plimsoll_model::AppError::invalid(field, format!("Write a whole number, not {text:?}.")))
}

#[cfg(feature = "ssr")]
fn proposed(change: u64) -> Done {
    Done::saying("Proposed. Nothing is written until it is approved.").then_open(format!("/changes/{change}"))
}
