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
    let action = ServerAction::<S>::new();
    let live = expect_context::<Live>();
    let navigate = use_navigate();
    let form = NodeRef::<leptos::html::Form>::new();
    Effect::new(move || {
        if let Some(Ok(done)) = action.value().get() {
            live.flash.set(Some(done.message));
            set_timeout(move || live.flash.set(None), FLASH_TIME);
            form.get_untracked().iter().for_each(|form| form.reset());
            done.next_page.iter().for_each(|path| navigate(path, Default::default()));
            live.after_edit();
        }
    });
    let submit = move |event: SubmitEvent| {
        event.prevent_default();

        match S::from_event(&event) {
            Ok(input) if !action.pending().get_untracked() => drop(action.dispatch(input)),
            Ok(_) => {}
            Err(cause) => action.value().set(Some(Err(AppError::Invalid(cause.to_string())))),
        }
    };
    let error = move || {
        let error = action.value().get()?.err()?;
        Some(view! { <p class="banner critical" role="alert">{error.to_string()}</p> })
    };
    let is_busy = move || action.pending().get().to_string();
    view! { <form class="form" id=id node_ref=form method="post" action=href(S::PATH) aria-busy=is_busy on:submit=submit>{fields} {error}</form> }
        .into_any()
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
    view! { <label class="field"><span>{label}</span> <input name=name value=value required autocomplete="off" /></label> }.into_any()
}

/// A field that may be left empty.
pub fn optional_field(label: &'static str, name: impl Into<String>, kind: &'static str, value: String) -> AnyView {
    let completion = if kind == "password" { "new-password" } else { "off" };
    view! { <label class="field"><span>{label}</span> <input type=kind name=name.into() value=value autocomplete=completion /></label> }
        .into_any()
}

/// `purpose` is `current-password` or `new-password`.
pub fn password_field(label: &'static str, name: &'static str, purpose: &'static str) -> AnyView {
    view! { <label class="field"><span>{label}</span> <input type="password" name=name required autocomplete=purpose /></label> }
        .into_any()
}

pub fn checkbox(label: &'static str, name: impl Into<String>, checked: bool) -> AnyView {
    view! { <label class="tick"><input type="checkbox" name=name.into() value="true" checked=checked /> {label}</label> }.into_any()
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
