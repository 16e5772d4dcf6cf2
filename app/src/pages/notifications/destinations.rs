//! Where notifications go. With `?destination=NAME` the form edits that one, and otherwise adds one.

use leptos::prelude::*;
use plimsoll_model::{Channel, Destination, DestinationRow, Severity, format};

use crate::functions::{DeleteDestination, SaveDestination, TestDestination, list_destinations, list_namespace_names};
use crate::kit::*;
use crate::live::stored_data;
use crate::urls::{href, parameter, with_parameter};

/// Nothing for anyone but an admin.
pub fn card() -> AnyView {
    let data = stored_data(|search| async move {
        let Some(all) = list_destinations().await? else { return Ok(None) };
        Ok(Some((all, parameter(&search, "destination"), list_namespace_names().await?)))
    });
    loaded(data, |data: Option<(Vec<DestinationRow>, String, Vec<String>)>| {
        let (all, edited, namespaces) = data?;
        let form = form(all.iter().map(|row| &row.destination).find(|old| old.name == edited), &namespaces);
        let table = (!all.is_empty()).then(|| {
            view! {
                <Table label="Destinations" head=headings(&["Destination", "Gets", "Waiting", "#Actions"])>
                    {all.into_iter().map(row).collect_view()}
                </Table>
            }
        });
        Some(view! {
            <Card title="Destinations">
                <div class="card-body">{form}</div>
                {table}
            </Card>
        })
    })
}

fn form(edited: Option<&Destination>, namespaces: &[String]) -> AnyView {
    let name = match edited {
        Some(old) => (hidden("form[name]", old.name.clone()), version_field(old)).into_any(),
        None => text_field("Name", "form[name]", String::new()),
    };
    let channels = Channel::ALL.iter().map(|channel| (channel.key(), channel.label()));
    let severities = Severity::ALL.iter().map(|severity| (severity.key(), severity.label()));
    let severity = edited.and_then(|old| old.severity).unwrap_or(Severity::Warning);
    let everything = ["*".to_owned()];
    let chosen = edited.map(|old| &old.namespaces[..]).filter(|names| !names.is_empty()).unwrap_or(&everything);
    let team = edited.map(|old| old.team.clone()).unwrap_or_default();
    let is_new = edited.is_none();
    let address = if is_new { "Address" } else { "Address (empty keeps it, and its secret)" };
    let close = view! {
        <a class="button" href=href("/notifications") data-noscroll="true">
            "Close"
        </a>
    };
    let fields = view! {
        {edited.map(|old| view! { <h3>{format!("Edit {}", old.name)}</h3> })}
        <div class="fields">
            {name} {choice("Kind", "form[channel]", channels, edited.map_or(Channel::Slack, |old| old.channel).key())}
            <label class="field wide">
                <span>{address}</span>
                <input name="form[url]" required=is_new autocomplete="off" data-private="" />
            </label> {optional_field("Signing secret", "form[secret]", "password", String::new())}
        </div>
        {namespace_picker(|part| format!("form[namespaces][{part}]"), namespaces, chosen)}
        <div class="fields">
            {optional_field("Only this team", "form[team]", "text", team)}
            {choice("At least", "form[severity]", severities, severity.key())}
            {checkbox("Weekly digest", "form[weekly_digest]", edited.is_some_and(|old| old.weekly_digest))}
            <button class="button primary">{if is_new { "Add destination" } else { "Save destination" }}</button>
            {(!is_new).then_some(close)}
        </div>
    };
    form_about::<SaveDestination>(edited.map_or("", |old| &old.name), fields)
}

fn row(DestinationRow { destination, waiting, last_error }: DestinationRow) -> AnyView {
    let Destination { name, channel, url, namespaces, team, severity, weekly_digest, .. } = destination;
    let scope = if namespaces.is_empty() { "all namespaces".into() } else { namespaces.join(", ") };
    let scope = if team.is_empty() { scope } else { format!("{scope}, about team {team}") };
    let waiting = format::count(waiting, "message");
    let test = button_form::<TestDestination>("Send a test", &format!("to {name}"), "name", name.clone());
    let edit = href(&with_parameter("/notifications", "destination", &name));
    let edit_label = format!("Edit {name}");
    let loss = format!("Its address and secret go, with the {waiting} waiting for it.");
    let delete = confirmed_form::<DeleteDestination>("Delete", &name, ("name", name.clone()), loss);
    view! {
        <tr>
            <th scope="row">{name} <small>{format!("{} · {url}", channel.label())}</small></th>
            <td>
                {format!("{} and above, in {scope}", severity.unwrap_or(Severity::Warning).label())}
                <small>{weekly_digest.then_some("and the weekly digest")}</small>
            </td>
            <td class="finding">{waiting} <small>{last_error}</small></td>
            <td>
                <div class="actions end">
                    {test} <a class="button" href=edit data-noscroll="true" aria-label=edit_label>
                        "Edit"
                    </a> {delete}
                </div>
            </td>
        </tr>
    }
    .into_any()
}
