use std::collections::BTreeMap;

use leptos::prelude::*;
use leptos_router::location::Url;
use plimsoll_model::{Basis, NamespaceList, Prices, QuotaWarning, Summary, WorkloadQuery};

use super::namespace::concern_badge;
use crate::functions::list_namespaces;
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{is_report, link, linked, use_query};

#[component]
pub fn NamespacesPage() -> impl IntoView {
    let query = use_query();
    view! {
        <PageHeader
            title="Namespaces"
            subtitle="Requested → recommended, over each namespace's workloads. Open one for its quota."
        >
            {team_filter("/namespaces")}
            <BasisSwitch />
            <ShareLink />
        </PageHeader>
        <section class="card" aria-label="Namespaces">
            {loaded(page_data(list_namespaces), move |list| page(list, query.get_untracked().basis()))}
        </section>
    }
}

fn page(list: NamespaceList, basis: Basis) -> AnyView {
    if list.rows.total == 0 {
        return super::no_workloads();
    }
    let pager = pager(&list.rows, "namespace");
    (table(list.rows.items, list.quotas, basis, list.prices), pager).into_any()
}

pub fn table(
    rows: Vec<(String, Summary)>,
    quotas: BTreeMap<String, Option<QuotaWarning>>,
    basis: Basis,
    prices: Prices,
) -> AnyView {
    let row = move |(namespace, summary): (String, Summary)| {
        let page = link(&format!("/namespaces/{}", Url::escape(&namespace)), &WorkloadQuery::on(basis));
        let quota = quotas.get(&namespace).map(|quota_warning| {
            quota_warning
                .as_ref()
                .map_or(badge(Tone::Good, "Fits"), |quota_warning| concern_badge(quota_warning.concern))
        });
        view! {
            <tr>
                <th scope="row">{linked(page, namespace)}</th>
                <td class="number">{summary.workloads}</td>
                {comparison_cell(CPU, summary.totals, summary.has_advice())}
                {comparison_cell(MEMORY, summary.totals, summary.has_advice())}
                {saving_cell(summary.totals, summary.has_advice(), &prices)}
                <td>
                    {(summary.at_risk > 0).then(|| badge(Tone::Warning, format!("{} at risk", summary.at_risk)))}
                    <small>{(summary.declined > 0).then(|| format!("{} not assessed", summary.declined))}</small>
                </td>
                {(!is_report())
                    .then(|| {
                        view! { <td>{quota.unwrap_or(view! { <span class="muted">"None"</span> }.into_any())}</td> }
                    })}
            </tr>
        }
    };
    let head = headings(
        &["Namespace", "#Workloads", "CPU", "Memory", "#Can free / month", "Risks", "Quota"]
            [..if is_report() { 6 } else { 7 }],
    );
    view! {
        <Table label="Namespaces" head>
            {rows.into_iter().map(row).collect_view()}
        </Table>
    }
    .into_any()
}
