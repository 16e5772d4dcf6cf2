//! Controls that are plain links, so that they work without WASM and every view has a URL.

use leptos::prelude::*;
use leptos_router::hooks::use_location;
use plimsoll_model::{Basis, Paged, Profile, Term, TimeRange, WorkloadId, WorkloadQuery, format};

use super::{Icon, hidden, icon};
use crate::urls::{href, linked, parse, use_parsed, use_query, with_query, workload_link};

/// Makes links to this page with its query changed.
pub fn use_relink() -> impl Fn(&dyn Fn(&mut WorkloadQuery)) -> String + Copy + Send + Sync {
    let pathname = use_location().pathname;
    let query = use_query();
    move |change| {
        let mut query = query.get();
        change(&mut query);
        with_query(&pathname.get(), &query)
    }
}

#[component]
pub fn BasisSwitch() -> impl IntoView {
    let query = use_query();
    let relink = use_relink();
    let choice = move |label: &'static str, choose: fn(&mut WorkloadQuery, Basis), basis: Basis| {
        let is_chosen = move || {
            let mut chosen = query.get();
            choose(&mut chosen, basis);
            (chosen == query.get()).then_some("true")
        };
        view! {
            <a href=move || relink(&|query| choose(query, basis)) aria-current=is_chosen data-noscroll="true">
                {label}
            </a>
        }
    };
    let term =
        |&term: &Term| choice(term.label(), |query, basis| query.term = basis.term, Basis { term, ..Basis::default() });
    let profile = |&profile: &Profile| {
        choice(profile.label(), |query, basis| query.profile = basis.profile, Basis { profile, ..Basis::default() })
    };
    view! {
        <nav class="switch" aria-label="Term">
            <span>"Term"</span>
            {Term::ALL.iter().map(term).collect_view()}
        </nav>
        <nav class="switch" aria-label="Profile">
            <span>"Profile"</span>
            {Profile::ALL.iter().map(profile).collect_view()}
        </nav>
    }
}

/// Chooses the times that the page's charts show. Dragging across a chart does too.
#[component]
pub fn RangeSwitch() -> impl IntoView {
    let range = use_parsed::<TimeRange>();
    let relink = use_relink();
    let choice = move |(label, hours): (&'static str, Option<u32>)| {
        let target = move || {
            let page = relink(&|_| ());
            let joint = if page.contains('?') { '&' } else { '?' };
            hours.map_or(page.clone(), |hours| format!("{page}{joint}hours={hours}"))
        };
        let is_chosen = move || (range.get() == TimeRange { hours, ..TimeRange::default() }).then_some("true");
        view! {
            <a href=target aria-current=is_chosen data-noscroll="true">
                {label}
            </a>
        }
    };
    let choices = [("6 hours", Some(6)), ("1 day", Some(24)), ("3 days", Some(72)), ("Whole term", None)];
    view! {
        <nav class="switch" aria-label="Time range">
            <span>"Charts"</span>
            {choices.map(choice).collect_view()}
        </nav>
    }
}

pub fn describe_basis(basis: Basis, long_term_days: u32) -> String {
    let days = format::count(basis.term.days(long_term_days) as usize, "day");
    format!("{} term ({days}), {} profile", basis.term.label(), basis.profile.key())
}

pub fn pager<T>(paged: &Paged<T>, noun: &str) -> AnyView {
    let location = use_location();
    let page = paged.page;
    let turned = move |to: usize| {
        let mut query: Vec<(String, String)> = parse(&location.search.get()).unwrap_or_default();
        query.retain(|(name, _)| name != "page");
        query.push(("page".into(), to.to_string()));
        format!("{}?{}", location.pathname.get(), serde_urlencoded::to_string(query).unwrap_or_default())
    };
    let step = |label: &'static str, to: Option<usize>| {
        to.map(|to| {
            view! {
                <a class="button" href=move || turned(to)>
                    {label}
                </a>
            }
        })
    };
    view! {
        <nav class="pager" aria-label="Pages">
            <span>{format!("{} · page {page} of {}", format::count(paged.total, noun), paged.pages)}</span>
            {step("Previous", (page > 1).then(|| page - 1))}
            {step("Next", (page < paged.pages).then(|| page + 1))}
        </nav>
    }
    .into_any()
}

pub fn workload_cell(id: &WorkloadId, basis: Basis) -> AnyView {
    view! {
        <th scope="row">
            {linked(workload_link(id, basis), id.name.clone())}
            <small>{format!("{} · {}", id.namespace, id.kind)}</small>
        </th>
    }
    .into_any()
}

/// A form that puts its fields into the query string of the page at `path`.
pub fn filter_form(path: &str, fields: impl IntoView + 'static) -> AnyView {
    let query = use_query();
    let basis = move || {
        let basis = query.get().basis();
        (basis != Basis::default()).then(|| (hidden("term", basis.term.key()), hidden("profile", basis.profile.key())))
    };
    view! {
        <form class="fields" role="search" action=href(path)>
            {fields}
            {basis}
            <button class="button">"Filter"</button>
        </form>
    }
    .into_any()
}

/// For the header of a list that has no other filter.
pub fn team_filter(path: &str) -> AnyView {
    let query = use_query();
    let team = move || query.get().team;
    filter_form(path, view! { <input type="text" name="team" aria-label="Team" placeholder="Team" value=team /> })
}

/// Leads to a new report of this page.
#[component]
pub fn ShareLink() -> impl IntoView {
    let location = use_location();
    let base = href("");
    let target = move || {
        let path = location.pathname.get();
        let search = location.search.get();
        let page = format!("{}?{search}", path.strip_prefix(&base).unwrap_or(&path));
        format!(
            "{base}/reports?{}",
            serde_urlencoded::to_string([("view", page.trim_end_matches('?'))]).unwrap_or_default()
        )
    };
    view! {
        <a class="button" href=target>
            {icon(Icon::Share)}
            "Share"
        </a>
    }
}
