//! Every form that writes: sending it, its outcome, and asking first.

use std::time::Duration;

use leptos::ev::SubmitEvent;
use leptos::form::FromFormData;
use leptos::prelude::*;
use leptos::server_fn::ServerFn;
use leptos::tachys::view::keyed::keyed;
use leptos::web_sys::CustomEvent;
use leptos_router::NavigateOptions;
use leptos_router::hooks::use_navigate;
use plimsoll_model::{AppError, version_of};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::live::{Live, Refusal};
use crate::urls::{current_basis, href, on_basis};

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

/// A server function that a form can be sent to.
pub trait FormAction:
    ServerFn<Output = Done, Error = AppError> + DeserializeOwned + Clone + Send + Sync + 'static
{
}

impl<S> FormAction for S where
    S: ServerFn<Output = Done, Error = AppError> + DeserializeOwned + Clone + Send + Sync + 'static
{
}

/// A form for the server function `S`. Unlike `ActionForm`, it posts under the base path before WASM has loaded.
pub fn server_form<S: FormAction>(fields: impl IntoView + 'static) -> AnyView {
    form::<S>(None, "", fields.into_any())
}

/// One of several forms for `S` on a page. What is typed, and a refusal, stay with `subject`.
pub fn form_about<S: FormAction>(subject: &str, fields: impl IntoView + 'static) -> AnyView {
    form::<S>(None, subject, fields.into_any())
}

/// A form that inputs elsewhere on the page can belong to, by its `id`.
pub fn named_form<S: FormAction>(id: &'static str, fields: impl IntoView + 'static) -> AnyView {
    form::<S>(Some(id), "", fields.into_any())
}

fn form<S: FormAction>(id: Option<&'static str>, subject: &str, fields: AnyView) -> AnyView {
    let key = format!("{} {subject}", S::PATH);
    let live = expect_context::<Live>();
    // Without WASM, a refusal comes back in the address, where the action finds it.
    if let Some(Err(error)) = ServerAction::<S>::new().value().get_untracked()
        && live.refusal.get_untracked().is_none()
        && !live.has_sent.get_value()
    {
        live.refusal.set(Some(Refusal { form: key.clone(), error }));
    }
    let navigate = use_navigate();
    let basis = current_basis();
    let submit = {
        let key = key.clone();
        move |event: SubmitEvent| {
            event.prevent_default();
            if live.sending.with_untracked(|forms| forms.contains(&key)) {
                return;
            }
            let input = S::from_event(&event).map_err(|cause| AppError::Invalid(cause.to_string()));
            let key = key.clone();
            let navigate = navigate.clone();
            let sent_from = location().pathname().ok();
            live.start_sending(&key);
            // The page may be drawn anew while the request is on its way, so the answer must not need this form.
            leptos::task::spawn_local(async move {
                let outcome = async { input?.run_on_client().await }.await;
                if let Some(path) = conclude(live, key, outcome).filter(|_| location().pathname().ok() == sent_from) {
                    let is_elsewhere = sent_from.is_none_or(|here| !here.ends_with(&path));
                    navigate(&on_basis(&path, basis), NavigateOptions { scroll: is_elsewhere, ..Default::default() });
                }
            });
        }
    };
    let own_refusal = {
        let key = key.clone();
        move || live.refusal.get().filter(|refusal| refusal.form == key).map(|refused| refusal(&refused.error))
    };
    let is_busy = {
        let key = key.clone();
        move || live.sending.with(|forms| forms.contains(&key)).to_string()
    };
    view! {
        <form class="form" id=id data-key=key method="post" action=href(S::PATH) aria-busy=is_busy on:submit=submit>
            {fields}
            {own_refusal}
        </form>
    }
    .into_any()
}

/// Shows the outcome, tells `public/forms.js` of it, and returns the page to open next.
fn conclude(live: Live, key: String, outcome: Result<Done, AppError>) -> Option<String> {
    live.sending.update(|forms| _ = forms.remove(&key));
    let (name, is_page_old) = match &outcome {
        Ok(_) => ("formsaved", true),
        Err(error) if error.is_conflict() => ("formoutdated", true),
        Err(_) => ("formrefused", false),
    };
    if let Ok(event) = CustomEvent::new(name) {
        event.init_custom_event_with_can_bubble_and_cancelable_and_detail(name, false, false, &key.as_str().into());
        _ = window().dispatch_event(&event);
    }
    if is_page_old {
        live.after_edit();
    }
    match outcome {
        Ok(done) => {
            flash(live, done.message);
            done.next_page
        }
        Err(error) => {
            live.refusal.set(Some(Refusal { form: key, error }));
            None
        }
    }
}

/// Why a form was not taken.
pub fn refusal(error: &AppError) -> AnyView {
    let field = error.field().map(String::from);
    view! {
        <p class="banner critical refusal" id="refusal" role="alert" tabindex="-1" data-about=field>
            {super::local_times(error)}
        </p>
    }
    .into_any()
}

fn flash(live: Live, message: String) {
    // Long enough to read it.
    let time = FLASH_TIME + Duration::from_millis(50) * message.len() as u32;
    live.flash.set(Some(message.clone()));
    set_timeout(move || live.flash.update(|shown| _ = shown.take_if(|shown| *shown == message)), time);
}

/// A form that is one button, such as "Wake".
pub fn button_form<S: FormAction>(label: &'static str, about: &str, name: &'static str, value: String) -> AnyView {
    let described = format!("{label} {about}");
    let subject = value.clone();
    form_about::<S>(
        &subject,
        view! {
            <button class="button" name=name value=value aria-label=described>
                {label}
            </button>
        },
    )
}

/// The same for something that cannot be taken back. `loss` says what will go.
pub fn confirmed_form<S: FormAction>(
    label: &'static str,
    about: &str,
    (name, value): (&'static str, String),
    loss: impl Into<String>,
) -> AnyView {
    form_about::<S>(&value.clone(), confirm_button(label, about, (name, value), loss))
}

/// A button that first says what will go. It is a popover, and so needs no script.
pub fn confirm_button(
    label: &'static str,
    about: &str,
    (name, value): (&'static str, String),
    loss: impl Into<String>,
) -> AnyView {
    let id = version_of(&(label, about, name, &value));
    let described = format!("{label} {about}");
    let place = crate::urls::shown_cluster().map(|name| format!(" in cluster {name}")).unwrap_or_default();
    let question = format!("{described}{place}?");
    let shown_question = super::local_times(&question);
    let control = view! {
        <button type="button" class="button" popovertarget=id.clone() aria-label=described>
            {label}
        </button>
        <div class="confirmation" id=id.clone() popover="auto" role="alertdialog" aria-label=question>
            <strong>{shown_question}</strong>
            <p>{loss.into()}</p>
            <div class="actions end">
                // Enter in a field presses a form's first button, which must not be the one that confirms.
                <button disabled hidden></button>
                <button type="button" class="button" popovertarget=id.clone() popovertargetaction="hide" autofocus>
                    "No, go back"
                </button>
                <button class="button danger" name=name value=value>
                    {format!("Yes, {}", label.to_lowercase())}
                </button>
            </div>
        </div>
    };
    // Made anew for another subject, so that an open question never comes to be about something else.
    keyed([(id, control.into_any())], |(id, _)| id.clone(), |_, (_, control)| (|_| (), control)).into_any()
}
