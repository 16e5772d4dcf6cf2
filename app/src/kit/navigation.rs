//! Controls that are plain links, so that they work without WASM and every view has a URL.

use leptos::prelude::*;
use leptos_router::hooks::use_location;
use plimsoll_model::{Basis, Paged, Profile, Term, WorkloadId, WorkloadQuery, format};

use crate::urls::{use_query, with_query, workload_link};

/// Makes links to this page with its query changed.
pub fn use_relink() -> impl Fn(&dyn Fn(&mut WorkloadQuery)) -> String + Copy + Send + Sync {
    let (pathname, query) = (use_location().pathname, use_query());
    move |change| {
        let mut query = query.get();
        change(&mut query);
        with_query(&pathname.get(), &query)
    }
}

#[component]
pub fn BasisSwitch() -> impl IntoView {
    let (query, relink) = (use_query(), use_relink());
    let choice = move |label: &'static str, choose: fn(&mut WorkloadQuery, Basis), basis: Basis| {
        let is_chosen = move || {
            let mut chosen = query.get();
            choose(&mut chosen, basis);
            (chosen == query.get()).then_some("true")
        };
        view! { <a href=move || relink(&|query| choose(query, basis)) aria-current=is_chosen data-noscroll="true">{label}</a> }
    };
    let term =
        |&term: &Term| choice(term.label(), |query, basis| query.term = basis.term, Basis { term, ..Basis::default() });
    let profile = |&profile: &Profile| {
        choice(profile.label(), |query, basis| query.profile = basis.profile, Basis { profile, ..Basis::default() })
    };
    view! {
        <nav class="switch" aria-label="Term"><span>"Term"</span> {Term::ALL.iter().map(term).collect_view()}</nav>
        <nav class="switch" aria-label="Profile"><span>"Profile"</span> {Profile::ALL.iter().map(profile).collect_view()}</nav>
    }
}

pub fn describe_basis(basis: Basis, long_term_days: u32) -> String {
    let days = format::count(basis.term.days(long_term_days) as usize, "day");
    format!("{} term ({days}), {} profile", basis.term.label(), basis.profile.key())
}

pub fn pager<T>(paged: &Paged<T>, noun: &str) -> AnyView {
    let (relink, page) = (use_relink(), paged.page);
    let step = |label: &'static str, to: Option<usize>| {
        to.map(|to| view! { <a class="button" href=move || relink(&|query| query.page = Some(to))>{label}</a> })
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
            <a href=workload_link(id, basis)>{id.name.clone()}</a>
            <small>{format!("{} · {}", id.namespace, id.kind)}</small>
        </th>
    }
    .into_any()
}
