use leptos::prelude::*;
use plimsoll_model::{ActionName, ChangeAction, ChangeDetail, ChangeState, Delivery, format};

use crate::functions::{ActOnChange, CopyChange};
use crate::kit::*;

/// What the viewer may do now, if anything.
pub fn card(detail: &ChangeDetail) -> Option<AnyView> {
    let summary = &detail.summary;
    let actions: Vec<_> = detail.actions.iter().copied().filter(|&action| action != ChangeAction::Submit).collect();
    let takes_window = actions.iter().any(|action| matches!(action, ChangeAction::Approve | ChangeAction::Schedule));
    let window = summary.window.as_ref();
    let window_fields = takes_window.then(|| {
        let start = time_field("Not before", "window_start", window.map(|window| &window.start));
        (start, time_field("Not after", "window_end", window.and_then(|window| window.end.as_ref())))
    });
    let about = format!("change {}", summary.id);
    let apply_now = (window.is_some() && actions.contains(&ChangeAction::Schedule)).then(|| {
        let loss = format!("The window goes, and writing starts at once. {}", restarts(detail));
        confirm_button("Apply now", &about, ("apply_now", "true".into()), loss)
    });
    let hint = actions.contains(&ChangeAction::Approve).then(|| {
        let hint = match detail.items.items.iter().all(|shown| shown.item.delivery == Delivery::PullRequest) {
            true => "Without a window, the pull request is opened once you approve. The cluster is not written to.",
            false => "Without a window, writing starts as soon as you approve.",
        };
        let place = crate::urls::shown_cluster().map(|name| format!("This is cluster {name}. "));
        view! { <p class="muted">{format!("{}{hint}", place.unwrap_or_default())}</p> }
    });
    let fields = view! {
        // Enter in a field presses a form's first button, which must not be "Approve".
        <button disabled hidden></button>
        {hidden("id", summary.id.to_string())}
        {hidden("version", detail.version.clone())}
        <label class="field">
            <span>"Comment"</span>
            <textarea name="comment" rows="2"></textarea>
        </label>
        <div class="fields">
            {window_fields} {actions.iter().map(|&action| button(action, detail)).collect_view()} {apply_now}
        </div>
        {hint}
    };
    let form = server_form::<ActOnChange>(fields);
    let why_not = detail.cannot_approve.clone().map(|reason| view! { <p class="muted">{reason}</p> });
    (!actions.is_empty()).then(|| {
        view! {
            <Card title="Review">
                <div class="card-body">{why_not} {form}</div>
            </Card>
        }
        .into_any()
    })
}

fn restarts(detail: &ChangeDetail) -> String {
    format!("Up to {} restart.", format::count(detail.summary.restarts, "pod"))
}

fn button(action: ChangeAction, detail: &ChangeDetail) -> AnyView {
    let loss = match action {
        ChangeAction::Reject | ChangeAction::Withdraw => "It ends for good, and nothing of it is written.".to_owned(),
        ChangeAction::Undo => {
            format!("A new change puts back what this one wrote, for an approver at once. {}", restarts(detail))
        }
        // A stop cannot wait for a question.
        _ => {
            let is_approval = action == ChangeAction::Approve;
            // A comment leaves the window's fields as they are typed.
            let sends = (action == ChangeAction::Comment).then_some("comment");
            return view! {
                <button class="button" class:primary=is_approval name="verb" value=action.key() data-sends=sends>
                    {action.label()}
                </button>
            }
            .into_any();
        }
    };
    confirm_button(action.label(), &format!("change {}", detail.summary.id), ("verb", action.key().into()), loss)
}

/// The way on from a change that can no longer be approved.
pub fn copy_button(detail: &ChangeDetail) -> Option<AnyView> {
    use ChangeState::{Drifted, Proposed, Rejected, Stale, Stopped, Withdrawn};
    let summary = &detail.summary;
    let is_dead_end = matches!(summary.state, Rejected | Stale | Withdrawn | Stopped | Drifted)
        || (summary.state == Proposed && summary.blocked > 0);
    let is_resize = detail.items.items.iter().all(|shown| shown.item.action == ActionName::Resize);
    let may_propose = detail.actions.contains(&ChangeAction::Comment);
    (is_dead_end && is_resize && may_propose)
        .then(|| button_form::<CopyChange>("Copy to a new draft", "", "id", summary.id.to_string()))
}
