use leptos::prelude::*;
use plimsoll_model::{Channel, DestinationRow, Notification, NotificationQuery, Paged, Severity, format};

use crate::functions::{DeleteDestination, SaveDestination, list_destinations, list_notifications};
use crate::kit::*;
use crate::live::{every_tick, page_data, stored_data};
use crate::urls::{href, linked, use_parsed};

#[component]
pub fn NotificationsPage() -> impl IntoView {
    let query = use_parsed::<NotificationQuery>();
    let list = page_data(list_notifications);
    every_tick(move || list.refetch());
    let filters = move || {
        (
            optional_field("Namespace", "namespace", "search", query.get().namespace),
            checkbox("Include resolved", "include_resolved", query.get().include_resolved),
        )
    };
    view! {
        <PageHeader title="Notifications" subtitle="Each opens once, and resolves by itself." />
        <section class="card" aria-label="Notifications">
            <div class="toolbar">{filter_form("/notifications", filters)}</div>
            {loaded(list, table)}
        </section>
        {loaded(stored_data(|_| list_destinations()), |all: Option<Vec<DestinationRow>>| all.map(destinations))}
    }
}

fn table(all: Paged<Notification>) -> AnyView {
    if all.total == 0 {
        return empty_state("Nothing needs attention", "Risks, waste, failures and reviews that are due show up here.");
    }
    let pager = pager(&all, "notification");
    let row = |notification: Notification| {
        view! {
            <tr>
                <td>
                    {
                        badge(
                            if notification.resolved_at.is_some() { Tone::Neutral } else {
                                notification.severity.into()
                            },
                            notification.topic.label()
                        )
                    }
                </td>
                <th scope="row" class="wrapping">{linked(href(&notification.path), notification.subject)}</th>
                <td class="finding">{notification.message}</td>
                <td class="time">
                    {notification.opened_at.to_string()}
                    <small>{notification.resolved_at.map(|at| format!("resolved {at}"))}
                    </small>
                </td>
            </tr>
        }
    };
    view! {
        <Table label="Notifications" head=headings(&["What", "Subject", "Detail", "Opened"])>
            {all.items.into_iter().map(row).collect_view()}
        </Table>
        {pager}
    }
    .into_any()
}

fn destinations(all: Vec<DestinationRow>) -> AnyView {
    let form = server_form::<SaveDestination>(view! {
        <div class="fields">
            {text_field("Name", "name", String::new())}
            {choice("Kind", "channel", Channel::ALL.iter().map(|channel| (channel.key(), channel.label())), "slack")}
            <div class="wide">{text_field("Address", "url", String::new())}</div>
            {optional_field("Signing secret", "secret", "password", String::new())}
        </div>
        <div class="fields">
            {optional_field("Namespaces, or all", "namespaces", "text", String::new())}
            {
                choice(
                    "At least", "severity", Severity::ALL.iter().map(
                        |severity| (severity.key(), severity.label())
                    ), "warning"
                )
            }
            {checkbox("Weekly digest", "weekly_digest", false)}
            <button class="button primary">"Save destination"</button>
        </div>
    });
    let row = |DestinationRow { destination: other, waiting, last_error }| {
        let scope = if other.namespaces.is_empty() { "all namespaces".into() } else { other.namespaces.join(", ") };
        let delete = button_form::<DeleteDestination>("Delete", &other.name, "name", other.name.clone());
        view! {
            <tr>
                <th scope="row">{other.name} <small>{format!("{} · {}", other.channel.label(), other.url)}</small></th>
                <td>
                    {format!("{} and above, in {scope}", other.severity.unwrap_or(Severity::Warning).label())}
                    <small>{other.weekly_digest.then_some("and the weekly digest")}
                    </small>
                </td>
                <td class="finding">{format::count(waiting, "message")} <small>{last_error}</small></td>
                <td><div class="actions end">{delete}</div></td>
            </tr>
        }
    };
    let table = (!all.is_empty()).then(|| {
        view! {
            <Table label="Destinations" head=headings(&["Destination", "Gets", "Waiting", "#Actions"])>
                {all.into_iter().map(row).collect_view()}
            </Table>
        }
    });
    view! {
        <Card title="Destinations">
            <div class="card-body"><p class="muted">"Saving an existing name replaces it."</p> {form}</div> {table}
        </Card>
    }
    .into_any()
}
