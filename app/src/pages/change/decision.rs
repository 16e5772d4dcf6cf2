use leptos::prelude::*;
use plimsoll_model::{ChangeAction, ChangeDetail, Moment};

use crate::functions::ActOnChange;
use crate::kit::*;

/// What the viewer may do now, if anything.
pub fn card(detail: &ChangeDetail) -> Option<AnyView> {
    let actions: Vec<_> = detail.actions.iter().copied().filter(|&action| action != ChangeAction::Submit).collect();
    let takes_window = actions.iter().any(|action| matches!(action, ChangeAction::Approve | ChangeAction::Schedule));
    let window = takes_window.then(|| {
        let typed =
            |moment: Option<&Moment>| moment.and_then(|moment| moment.0.get(..16)).unwrap_or_default().to_owned();
        let window = detail.summary.window.as_ref();
        (
            optional_field(
                "Not before (UTC)",
                "window_start",
                "datetime-local",
                typed(window.map(|window| &window.start)),
            ),
            optional_field(
                "Not after (UTC)",
                "window_end",
                "datetime-local",
                typed(window.and_then(|window| window.end.as_ref())),
            ),
        )
    });
    let button = |action: &ChangeAction| {
        let is_approval = *action == ChangeAction::Approve;
        view! {
            <button class="button" class:primary=is_approval name="verb" value=action.key()>{action.label()}</button>
        }
    };
    let fields = view! {
        // Enter in a field presses a form's first button, which must not be "Approve".
        <button disabled hidden></button>
        {hidden("id", detail.summary.id.to_string())}
        <label class="field"><span>"Comment"</span> <textarea name="comment" rows="2"></textarea></label>
        <div class="fields">{window} {actions.iter().map(button).collect_view()}</div>
    };
    let form = server_form::<ActOnChange>(fields);
    let why_not = detail.cannot_approve.clone().map(|text| view! { <p class="muted">{text}</p> });
    (!actions.is_empty())
        .then(|| view! { <Card title="Review"><div class="card-body">{why_not} {form}</div></Card> }.into_any())
}
