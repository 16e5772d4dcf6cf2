use leptos::prelude::*;
use plimsoll_model::{Mute, Notification, Topic};

use crate::functions::{AddMute, EndMute};
use crate::kit::*;

const LENGTHS: [(&str, &str); 5] =
    [("1", "1 hour"), ("8", "8 hours"), ("24", "1 day"), ("168", "1 week"), ("720", "30 days")];

pub fn card(mutes: Vec<Mute>) -> AnyView {
    let topics = [("", "Every topic")].into_iter().chain(Topic::ALL.iter().map(|topic| (topic.key(), topic.label())));
    let form = server_form::<AddMute>(view! {
        <div class="fields">
            {choice("Topic", "topic", topics, "")}
            <div class="wide">
                {optional_field(
                    "Subject, such as Deployment shop/web (empty for all)",
                    "subject",
                    "text",
                    String::new(),
                )}
            </div> {choice("For", "hours", LENGTHS.into_iter(), "24")} <button class="button">"Mute"</button>
        </div>
    });
    let line = |mute: Mute| {
        let end = button_form::<EndMute>("Unmute", &mute.describe(), "id", mute.id.clone());
        let text = format!("{}, until {}, by {}", mute.describe(), mute.until, mute.author);
        view! { <div class="actions">{end} <span>{local_times(text)}</span></div> }
    };
    view! {
        <Card title="Muted">
            <div class="card-body">
                <p class="muted">
                    "What is muted stays in the list. It is sent once the mute ends, if it is still open."
                </p>
                {form}
                {mutes.into_iter().map(line).collect_view()}
            </div>
        </Card>
    }
    .into_any()
}

/// Mutes one notification, or says that it is.
pub fn control(notification: &Notification, mutes: &[Mute]) -> Option<AnyView> {
    if notification.resolved_at.is_some() {
        return None;
    }
    if mutes.iter().any(|mute| mute.covers(notification)) {
        return Some(badge(Tone::Neutral, "Muted"));
    }
    let Notification { id, topic, subject, .. } = notification;
    let label = format!("Mute for a day: {} for {subject}", topic.label());
    let button = view! {
        <button class="button" name="hours" value="24" aria-label=label>
            "Mute for a day"
        </button>
    };
    Some(form_about::<AddMute>(id, (hidden("topic", topic.key()), hidden("subject", subject.clone()), button)))
}
