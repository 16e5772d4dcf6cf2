//! What stands in for data that is loading, empty, forbidden or failed.

use leptos::prelude::*;
use plimsoll_model::{AppError, AppResult};

use super::{Icon, icon};
use crate::live::Live;
use crate::urls::href;

const DIAGNOSTICS: &str = "/diagnostics";

/// Shows a resource, or the reason it has no value.
pub fn loaded<T, V>(data: Resource<AppResult<T>>, show: impl Fn(T) -> V + Copy + Send + 'static) -> AnyView
where
    T: Clone + Send + Sync + 'static,
    V: IntoView + 'static,
{
    let shown =
        move || Suspend::new(async move { data.await.map_or_else(error_state, |answer| show(answer).into_any()) });
    view! { <Transition fallback=|| state("loading", Icon::Clock, "Loading", String::new(), None)>{shown}</Transition> }
        .into_any()
}

pub fn empty_state(title: &'static str, text: impl Into<String>) -> AnyView {
    state("empty", Icon::Tray, title, text.into(), None)
}

pub fn error_state(error: AppError) -> AnyView {
    // A page that says the cluster is still loading or out of reach has itself been served well.
    #[cfg(feature = "ssr")]
    if let Some(response) = use_context::<leptos_axum::ResponseOptions>().filter(|_| error.status().is_client_error()) {
        response.set_status(error.status());
    }
    let diagnostics = Some((DIAGNOSTICS, "Open Diagnostics"));
    let home = Some(("/", "Go to the overview"));
    match error {
        AppError::Loading(text) => state("loading", Icon::Clock, "Loading", text, diagnostics),
        AppError::Unauthenticated(text) => state("forbidden", Icon::Lock, "Signed out", text, None),
        AppError::Forbidden(text) | AppError::Conflict(text) | AppError::Refused(_, text) | AppError::TooMany(text) => {
            state("forbidden", Icon::Lock, "Not allowed", text, None)
        }
        AppError::NotFound(text) => state("empty", Icon::Search, "Not found", text, home),
        AppError::Invalid(text) | AppError::InvalidField { message: text, .. } => {
            state("failed", Icon::Alert, "That address cannot be read", text, home)
        }
        AppError::Failed(text) => state("failed", Icon::Alert, "This could not be loaded", text, diagnostics),
    }
}

fn state(
    kind: &'static str,
    symbol: Icon,
    title: &'static str,
    text: String,
    next: Option<(&'static str, &'static str)>,
) -> AnyView {
    let live = use_context::<Live>();
    // Without WASM the link loads the page again.
    let retry = move |event: leptos::ev::MouseEvent| {
        event.prevent_default();
        live.inspect(|live| live.after_edit());
    };
    let may_pass = next.is_some_and(|(path, _)| path == DIAGNOSTICS);
    view! {
        <div class="state" data-state=kind role=if kind == "failed" { "alert" } else { "status" }>
            {icon(symbol)}
            <strong>{title}</strong>
            <p>{text}</p>
            <div class="actions">
                {may_pass
                    .then(|| {
                        view! {
                            <a class="button primary" href="" rel="external" on:click=retry>
                                "Try again"
                            </a>
                        }
                    })}
                {next
                    .map(|(path, label)| {
                        view! {
                            <a class="button" href=href(path)>
                                {label}
                            </a>
                        }
                    })}
            </div>
        </div>
    }
    .into_any()
}
