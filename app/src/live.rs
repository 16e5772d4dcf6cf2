//! Keeps an open page current without a reload.

use std::collections::BTreeSet;
use std::time::Duration;

use leptos::prelude::*;
use leptos_router::hooks::use_location;
use plimsoll_model::{AppError, AppResult, Status, Viewer, Waiting};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::functions::{get_status, get_viewer, get_waiting};

const TICK: Duration = Duration::from_secs(2);
const TICKS_WHEN_SETTLED: u32 = 15;

#[derive(Clone)]
pub struct Refusal {
    /// The form's key.
    pub form: String,
    pub error: AppError,
}

#[derive(Clone, Copy)]
pub struct Live {
    /// It is kept here and not in its form, so that it outlasts a refresh. The next form or page ends it.
    pub refusal: RwSignal<Option<Refusal>>,
    /// The keys of the forms that await their answer.
    pub sending: RwSignal<BTreeSet<String>>,
    pub has_sent: StoredValue<bool>,
    pub waiting: Resource<AppResult<Waiting>>,
    pub status: Resource<AppResult<Status>>,
    /// The outcome of the last form, until the next page.
    pub flash: RwSignal<Option<String>>,
    pub viewer: Resource<AppResult<Viewer>>,
    /// Rises when a form has changed something.
    pub edits: RwSignal<u32>,
    /// Rises with that, and with the server's results.
    revision: RwSignal<u32>,
}

impl Live {
    pub fn provide() -> Self {
        let edits = RwSignal::new(0);
        let status = Resource::new(move || edits.get(), |_| get_status());
        let viewer = Resource::new(move || edits.get(), |_| get_viewer());
        let waiting = Resource::new(move || edits.get(), |_| get_waiting());
        let live = Self {
            status,
            viewer,
            waiting,
            edits,
            refusal: RwSignal::new(None),
            sending: RwSignal::default(),
            has_sent: StoredValue::new(false),
            flash: RwSignal::new(None),
            revision: RwSignal::new(0),
        };
        provide_context(live);

        Effect::new(move |shown: Option<Option<(u64, Option<String>)>>| {
            let shown = shown.flatten();
            let newest = status.get().and_then(Result::ok).map(|status| (status.generation, status.problem));
            if shown.is_some() && newest.is_some() && shown != newest {
                live.reload();
            }
            newest.or(shown)
        });
        // Loading the page afresh leads to the sign-in form, and from there back here.
        Effect::new(move || {
            if matches!(status.get(), Some(Err(AppError::Unauthenticated(_)))) {
                _ = window().location().reload();
            }
        });
        let ticks = StoredValue::new(0u32);
        every_tick(move || {
            ticks.update_value(|ticks| *ticks += 1);
            let settled = matches!(
                status.get_untracked(), Some(Ok(status)) if status.generation > 0 && status.collecting.is_none()
            );
            if !settled || ticks.get_value().is_multiple_of(TICKS_WHEN_SETTLED) {
                status.refetch();
                waiting.refetch();
            }
        });
        live
    }

    pub fn start_sending(self, form: &str) {
        self.has_sent.set_value(true);
        self.refusal.set(None);
        self.sending.update(|forms| _ = forms.insert(form.into()));
    }

    pub fn after_edit(self) {
        self.edits.update(|edits| *edits += 1);
        self.reload();
    }

    fn reload(self) {
        self.revision.update(|revision| *revision += 1);
    }
}

/// Runs `action` every few seconds in the browser, for as long as the calling component is shown.
pub fn every_tick(action: impl Fn() + Copy + 'static) {
    Effect::new(move || {
        if let Ok(timer) = set_interval_with_handle(action, TICK) {
            on_cleanup(move || timer.clear());
        }
    });
}

/// A page's data, fetched with its query string, and again whenever that or the server's results change.
pub fn page_data<T, F>(fetch: impl Fn(String) -> F + Send + Sync + 'static) -> Resource<AppResult<T>>
where
    T: Serialize + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = AppResult<T>> + Send + 'static,
{
    fetched_on(expect_context::<Live>().revision, fetch)
}

/// The same, for what only a form changes.
pub fn stored_data<T, F>(fetch: impl Fn(String) -> F + Send + Sync + 'static) -> Resource<AppResult<T>>
where
    T: Serialize + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = AppResult<T>> + Send + 'static,
{
    fetched_on(expect_context::<Live>().edits, fetch)
}

fn fetched_on<T, F>(counter: RwSignal<u32>, fetch: impl Fn(String) -> F + Send + Sync + 'static) -> Resource<T>
where
    T: Serialize + DeserializeOwned + Send + Sync + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let location = use_location();
    Resource::new(
        move || (location.pathname.get(), location.search.get(), counter.get()),
        move |(_, search, _)| fetch(search),
    )
}
