use leptos::prelude::*;
use plimsoll_model::{ChangeList, ChangeQuery, ChangeState, ChangeSummary, format};

use super::change::state_badge;
use crate::functions::list_changes;
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{page_link, use_parsed};

#[component]
pub fn ChangesPage() -> impl IntoView {
    let query = use_parsed::<ChangeQuery>();
    let filters = move || {
        let ChangeQuery { q, state, team, .. } = query.get();
        let states = ChangeState::ALL.iter().map(|state| (state.key(), state.label()));
        let states = [("", "All"), ("open", "Open")].into_iter().chain(states);
        (optional_field("Search", "q", "search", q), choice("State", "state", states, &state), team_field(team))
    };
    view! {
        <PageHeader title="Changes" subtitle="Proposed, reviewed, applied and confirmed on the pods.">
            <a class="button" href=page_link("/workloads?show=savings")>
                "Choose workloads"
            </a>
        </PageHeader>
        <section class="card" aria-label="Changes">
            <div class="toolbar">{filter_form("/changes", filters)}</div>
            {loaded(page_data(list_changes), table)}
        </section>
    }
}

fn table(ChangeList { changes, prices }: ChangeList) -> AnyView {
    if changes.total == 0 {
        return empty_state("No changes", "Propose one from a workload's page, or select several in the list.");
    }
    let pager = pager(&changes, "change");
    let row = move |change: ChangeSummary| {
        let worth = change.worth(&prices).unwrap_or_else(|| "–".into());
        let place = match &change.namespaces[..] {
            [only] if only == "*" => "whole cluster".into(),
            [only] => only.clone(),
            many => format::count(many.len(), "namespace"),
        };
        view! {
            <tr>
                <th scope="row" class="wrapping">
                    <a href=page_link(&format!("/changes/{}", change.id))>{change.title}</a>
                    <small>{format!("Change {} · {place}", change.id)}</small>
                </th>
                <td>{state_badge(change.state)}</td>
                <td class="number">{change.workloads}</td>
                <td class="number">{worth}</td>
                <td>{change.author} <small>{change.approver.map(|name| format!("approved by {name}"))}</small></td>
                <td class="time">{local_times(change.updated_at)}</td>
            </tr>
        }
    };
    let head = headings(&["Change", "State", "#Objects", "#Frees / month", "Author", "Updated"]);
    view! {
        <Table label="Changes" head>
            {changes.items.into_iter().map(row).collect_view()}
        </Table>
        {pager}
    }
    .into_any()
}
