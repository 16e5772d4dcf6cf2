use leptos::prelude::*;
use leptos_router::NavigateOptions;
use leptos_router::hooks::use_navigate;
use plimsoll_model::WorkloadQuery;

use crate::functions::{Hit, Hits, search_everything};
use crate::kit::*;
use crate::live::stored_data;
use crate::urls::{href, page_link, use_query, with_query};

/// A plain GET form. With WASM it searches as you type, and `public/search.js` adds the arrow keys and Enter.
#[component]
pub fn SearchPage() -> impl IntoView {
    let query = use_query();
    let navigate = use_navigate();
    let input = NodeRef::<leptos::html::Input>::new();
    Effect::new(move || {
        if let Some(input) = input.get() {
            _ = input.focus();
        }
    });
    let search = move |event| {
        let typed = WorkloadQuery { q: event_target_value(&event), ..query.get_untracked() };
        navigate(
            &with_query("/search", &typed),
            NavigateOptions { replace: true, scroll: false, ..Default::default() },
        );
    };
    view! {
        <PageHeader
            title="Search"
            subtitle="Any workload, namespace, node or change. Ctrl K leads here from every page."
        />
        <section class="card" aria-label="Results">
            <form class="toolbar" role="search" action=href("/search")>
                <label class="search everything">
                    {icon(Icon::Search)}
                    <input
                        type="search"
                        name="q"
                        aria-label="Search everything"
                        placeholder="A name, or a change's number"
                        autocomplete="off"
                        autofocus
                        value=query.get_untracked().q
                        node_ref=input
                        on:input=search
                    />
                </label>
                <button class="button without-wasm">"Search"</button>
            </form>
            {loaded(stored_data(search_everything), move |hits| list(hits, query.get_untracked().q))}
        </section>
    }
}

fn list(Hits { shown, total }: Hits, typed: String) -> AnyView {
    if total == 0 && !typed.trim().is_empty() {
        return empty_state("Nothing matches", "Try fewer words.");
    }
    let more = (total > shown.len()).then(|| {
        view! {
            <p class="evidence muted">
                {format!("{} more match. Add a word to narrow it down.", total - shown.len())}
            </p>
        }
    });
    let row = |Hit { kind, name, detail, path }| {
        view! {
            <li>
                <a href=page_link(
                    &path,
                )>{badge(Tone::Neutral, kind)} <span>{name}</span> <small>{detail}</small></a>
            </li>
        }
    };
    view! {
        <ul class="hits" data-for=typed>
            {shown.into_iter().map(row).collect_view()}
        </ul>
        {more}
    }
    .into_any()
}
