use leptos::prelude::*;
use leptos_router::hooks::use_location;
use plimsoll_model::{AuditEntry, AuditQuery, Paged};

use crate::functions::search_audit;
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{href, page_link, use_parsed};

#[component]
pub fn AuditPage() -> impl IntoView {
    let query = use_parsed::<AuditQuery>();
    let search = use_location().search;
    let filters = move || {
        let AuditQuery { q, namespace, team, since, until, .. } = query.get();
        (
            optional_field("Search", "q", "search", q),
            optional_field("Namespace", "namespace", "text", namespace),
            team_field(team),
            optional_field("From (UTC)", "since", "date", since),
            optional_field("To (UTC)", "until", "date", until),
        )
    };
    let export = move |kind: &'static str| {
        let path = move || href(&format!("/api/v1/audit.{}?{}", kind.to_lowercase(), search.get()));
        view! {
            <a class="button" href=path download="">
                {icon(Icon::Download)}
                {kind}
            </a>
        }
    };
    view! {
        <PageHeader title="Audit log" subtitle="Who did what. Entries are never edited or deleted.">
            {export("CSV")}
            {export("JSON")}
        </PageHeader>
        <section class="card" aria-label="Audit log">
            <div class="toolbar">{filter_form("/audit", filters)}</div>
            {loaded(page_data(search_audit), table)}
        </section>
    }
}

fn table(entries: Paged<AuditEntry>) -> AnyView {
    if entries.total == 0 {
        return empty_state("No entries", "Changes, sign-ins and settings are recorded here.");
    }
    let pager = pager(&entries, "record");
    let row = |entry: AuditEntry| {
        let subject = match entry.change {
            Some(id) => view! { <a href=page_link(&format!("/changes/{id}"))>{entry.subject}</a> }.into_any(),
            None => entry.subject.into_any(),
        };
        view! {
            <tr class="entry">
                <td class="time">{local_times(entry.at)}</td>
                <td>{entry.actor}</td>
                <td class="quantity">{entry.action}</td>
                <td>{subject} <small>{entry.namespace}</small></td>
                <td>
                    {local_times(entry.after)}
                    <small>{(!entry.before.is_empty()).then(|| format!("was {}", entry.before))}</small>
                </td>
            </tr>
        }
    };
    let head = headings(&["When", "Who", "What", "Subject", "Detail"]);
    view! {
        <Table label="Audit log" head>
            {entries.items.into_iter().map(row).collect_view()}
        </Table>
        {pager}
    }
    .into_any()
}
