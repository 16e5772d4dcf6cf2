//! Every URL is built here, so that each one carries the base path.

use leptos::prelude::*;
use leptos_router::hooks::use_location;
use plimsoll_model::{AppError, AppResult, Basis, WorkloadId, WorkloadQuery};
use serde::de::DeserializeOwned;

/// Empty, or a path that starts with a slash and does not end with one.
#[derive(Clone)]
pub struct BasePath(pub String);

/// The name of the cluster that is shown. Empty where the install has only one.
#[derive(Clone)]
pub(crate) struct ShownCluster(pub String);

pub(crate) fn shown_cluster() -> Option<String> {
    use_context::<ShownCluster>().map(|cluster| cluster.0).filter(|name| !name.is_empty())
}

/// Marks a view that must not link into the dashboard: a report.
#[derive(Clone)]
pub(crate) struct Unlinked;

pub(crate) fn is_report() -> bool {
    use_context::<Unlinked>().is_some()
}

/// A link, or in a report its text alone.
pub(crate) fn linked(url: String, text: impl Into<String>) -> AnyView {
    if is_report() { text.into().into_any() } else { view! { <a href=url>{text.into()}</a> }.into_any() }
}

pub(crate) fn href(path: &str) -> String {
    format!("{}{path}", use_context::<BasePath>().map(|base| base.0).unwrap_or_default())
}

/// The term and profile of the page that is shown.
#[derive(Clone, Copy)]
pub(crate) struct CurrentBasis(pub Memo<Basis>);

pub(crate) fn current_basis() -> Basis {
    use_context::<CurrentBasis>().map(|basis| basis.0.get_untracked()).unwrap_or_default()
}

/// A link to another page, which keeps the term and the profile.
pub(crate) fn page_link(path: &str) -> String {
    href(&on_basis(path, current_basis()))
}

pub(crate) fn on_basis(path: &str, basis: Basis) -> String {
    match serde_urlencoded::to_string(WorkloadQuery::on(basis)).unwrap_or_default() {
        search if search.is_empty() => path.to_owned(),
        search => format!("{path}{}{search}", if path.contains('?') { '&' } else { '?' }),
    }
}

pub(crate) fn with_parameter(path: &str, name: &str, value: &str) -> String {
    format!("{path}?{}", serde_urlencoded::to_string([(name, value)]).unwrap_or_default())
}

/// Empty where the query string has none of that name.
pub(crate) fn parameter(search: &str, name: &str) -> String {
    parse::<std::collections::BTreeMap<String, String>>(search)
        .ok()
        .and_then(|mut all| all.remove(name))
        .unwrap_or_default()
}

pub(crate) fn with_query(path: &str, query: &WorkloadQuery) -> String {
    match serde_urlencoded::to_string(query).unwrap_or_default() {
        search if search.is_empty() => path.to_owned(),
        search => format!("{path}?{search}"),
    }
}

pub(crate) fn link(path: &str, query: &WorkloadQuery) -> String {
    href(&with_query(path, query))
}

pub(crate) fn workload_path(id: &WorkloadId) -> String {
    let segments = [&id.namespace, &id.kind, &id.name].map(|part| leptos_router::location::Url::escape(part));
    format!("/workloads/{}", segments.join("/"))
}

pub(crate) fn workload_link(id: &WorkloadId, basis: Basis) -> String {
    link(&workload_path(id), &WorkloadQuery::on(basis))
}

pub(crate) fn experiment_path(name: &str) -> String {
    format!("/experiments/named/{}", leptos_router::location::Url::escape(name))
}

pub fn parse_query(search: &str) -> AppResult<WorkloadQuery> {
    parse(search)
}

pub fn parse<T: DeserializeOwned>(search: &str) -> AppResult<T> {
    serde_urlencoded::from_str(search)
        .map_err(|cause| AppError::Invalid(format!("The address has a bad parameter: {cause}.")))
}

/// The page's query. The server reports one that cannot be read; controls then show the defaults.
pub(crate) fn use_parsed<T: DeserializeOwned + Default + PartialEq + Send + Sync + 'static>() -> Memo<T> {
    let search = use_location().search;
    Memo::new(move |_| parse(&search.get()).unwrap_or_default())
}

pub(crate) fn use_query() -> Memo<WorkloadQuery> {
    use_parsed()
}
