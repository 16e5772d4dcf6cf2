use std::time::Duration;

use leptos::ev::SubmitEvent;
use leptos::form::FromFormData;
use leptos::prelude::*;
use leptos::server_fn::ServerFn;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::AppError;
use crate::live::Live;
use crate::urls::href;

const FLASH_TIME: Duration = Duration::from_secs(5);

/// What a form's server function answers.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Done {
    message: String,
}

#[cfg(feature = "ssr")]
impl Done {
    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }
}

/// A form for the server function `S`. Unlike `ActionForm`, it posts under the base path before WASM has loaded.
pub fn server_form<S>(fields: impl IntoView + 'static) -> AnyView
where
    S: ServerFn<Output = Done, Error = AppError> + DeserializeOwned + Clone + Send + Sync + 'static,
{
    let (action, live) = (ServerAction::<S>::new(), expect_context::<Live>());
    Effect::new(move || {
        if let Some(Ok(done)) = action.value().get() {
            live.flash.set(Some(done.message));
            set_timeout(move || live.flash.set(None), FLASH_TIME);
            live.reload();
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
        action
            .value()
            .get()?
            .err()
            .map(|error| view! { <p class="banner critical" role="alert">{error.to_string()}</p> })
    };
    view! { <form class="form" method="post" action=href(S::PATH) on:submit=submit>{fields} {error}</form> }.into_any()
}

pub fn text_field(label: &'static str, name: &'static str, value: String) -> AnyView {
    view! { <label class="field"><span>{label}</span> <input name=name value=value required autocomplete="off" /></label> }.into_any()
}
