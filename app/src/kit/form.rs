use std::time::Duration;

use leptos::ev::SubmitEvent;
use leptos::form::FromFormData;
use leptos::prelude::*;
use leptos::server_fn::ServerFn;
use leptos::tachys::view::keyed::keyed;
use leptos_router::hooks::use_navigate;
use plimsoll_model::AppError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::live::Live;
use crate::urls::href;

const FLASH_TIME: Duration = Duration::from_secs(5);

/// What a form's server function answers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Done {
    message: String,
    next_page: Option<String>,
}

#[cfg(feature = "ssr")]
impl Done {
    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), next_page: None }
    }

    pub fn reworded(self, message: &str) -> Self {
        Self { message: message.into(), ..self }
    }

    pub fn then_open(self, path: impl Into<String>) -> Self {
        let path = path.into();
        let accepts = with_context(|request: &http::request::Parts| request.headers.get("accept").cloned()).flatten();
        // A form that was posted without WASM.
        if accepts.is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/html")) {
            leptos_axum::redirect(&href(&path));
        }
        Self { next_page: Some(path), ..self }
    }
}

/// A form for the server function `S`. Unlike `ActionForm`, it posts under the base path before WASM has loaded.
pub fn server_form<S>(fields: impl IntoView + 'static) -> AnyView
where
    S: ServerFn<Output = Done, Error = AppError> + DeserializeOwned + Clone + Send + Sync + 'static,
{
    named_form::<S>(None, fields)
}

/// A form that inputs elsewhere on the page can belong to, by its `id`.
pub fn named_form<S>(id: Option<&'static str>, fields: impl IntoView + 'static) -> AnyView
where
    S: ServerFn<Output = Done, Error = AppError> + DeserializeOwned + Clone + Send + Sync + 'static,
{
    // Without JavaScript, a refusal comes back in the address, where the action finds it.
    let refusal = RwSignal::new(ServerAction::<S>::new().value().get_untracked().and_then(Result::err));
    let is_pending = RwSignal::new(false);
    let live = expect_context::<Live>();
    let navigate = use_navigate();
    let form = NodeRef::<leptos::html::Form>::new();
    // The page may be drawn anew while the request is on its way, so the answer must not need this form.
    let send = move |input: S| {
        let navigate = navigate.clone();
        let sent_from = location().pathname().ok();
        is_pending.set(true);
        leptos::task::spawn_local(async move {
            let outcome = input.run_on_client().await;
            is_pending.try_set(false);
            match outcome {
                Ok(done) => {
                    refusal.try_set(None);
                    flash(live, done.message);
                    if let Some(form) = form.try_get_untracked().flatten() {
                        form.reset();
                    }
                    if let Some(path) = done.next_page.filter(|_| location().pathname().ok() == sent_from) {
                        navigate(&path, Default::default());
                    }
                    live.after_edit();
                }
                Err(error) if refusal.is_disposed() => flash(live, error.to_string()),
                Err(error) => refusal.set(Some(error)),
            }
        });
    };
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        match S::from_event(&event) {
            Ok(input) if !is_pending.get_untracked() => send(input),
            Ok(_) => {}
            Err(cause) => refusal.set(Some(AppError::Invalid(cause.to_string()))),
        }
    };
    let error = move || {
        let error = refusal.get()?;
        Some(view! { <p class="banner critical" role="alert">{error.to_string()}</p> })
    };
    let is_busy = move || is_pending.get().to_string();
    view! {
        <form class="form" id=id node_ref=form method="post" action=href(S::PATH) aria-busy=is_busy on:submit=submit>
            {fields} {error}
        </form>
    }
    .into_any()
}

fn flash(live: Live, message: String) {
    live.flash.set(Some(message));
    set_timeout(move || live.flash.set(None), FLASH_TIME);
}

/// A form that is one button, such as "Revoke".
pub fn button_form<S>(label: &'static str, about: &str, name: &'static str, value: String) -> AnyView
where
    S: ServerFn<Output = Done, Error = AppError> + DeserializeOwned + Clone + Send + Sync + 'static,
{
    let described = format!("{label} {about}");
    server_form::<S>(view! { <button class="button" name=name value=value aria-label=described>{label}</button> })
}

/// Keeps what was typed into `inputs` while `key` stays the same, and never lets it pass to inputs for something else.
pub fn inputs_for(key: String, inputs: AnyView) -> AnyView {
    keyed([(key, inputs)], |(key, _)| key.clone(), |_, (_, inputs)| (|_| (), inputs)).into_any()
}

pub fn hidden(name: impl Into<String>, value: impl Into<String>) -> AnyView {
    view! { <input type="hidden" name=name.into() value=value.into() /> }.into_any()
}

pub fn text_field(label: &'static str, name: &'static str, value: String) -> AnyView {
    view! {
        <label class="field"><span>{label}</span> <input name=name value=value required autocomplete="off" /></label>
    }
    .into_any()
}

/// A field that may be left empty.
pub fn optional_field(label: &'static str, name: impl Into<String>, kind: &'static str, value: String) -> AnyView {
    let completion = if kind == "password" { "new-password" } else { "off" };
    view! {
        <label class="field">
            <span>{label}</span> <input type=kind name=name.into() value=value autocomplete=completion />
        </label>
    }
    .into_any()
}

/// `purpose` is `current-password` or `new-password`.
pub fn password_field(label: &'static str, name: &'static str, purpose: &'static str) -> AnyView {
    view! {
        <label class="field"><span>{label}</span> <input type="password" name=name required autocomplete=purpose />
        </label>
    }
    .into_any()
}

pub fn checkbox(label: &'static str, name: impl Into<String>, checked: bool) -> AnyView {
    view! {
        <label class="tick"><input type="checkbox" name=name.into() value="true" checked=checked /> {label}</label>
    }
    .into_any()
}

/// `choices` are values with their labels.
pub fn choice(
    label: &'static str,
    name: impl Into<String>,
    choices: impl Iterator<Item = (&'static str, &'static str)>,
    chosen: &str,
) -> AnyView {
    let options = choices
        .map(|(value, text)| view! { <option value=value selected={value == chosen}>{text}</option> })
        .collect_view();
    view! { <label class="field"><span>{label}</span> <select name=name.into()>{options}</select></label> }.into_any()
}
