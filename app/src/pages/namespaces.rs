use leptos::prelude::*;
use plimsoll_model::{Basis, NamespaceList, Prices, Summary, WorkloadQuery};

use crate::functions::list_namespaces;
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{link, linked, use_query};

#[component]
pub fn NamespacesPage() -> impl IntoView {
    let query = use_query();
    view! {
        <PageHeader title="Namespaces" subtitle="Requested → recommended, over each namespace's workloads.">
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
    (table(list.rows.items, basis, list.prices), pager).into_any()
}

pub fn table(rows: Vec<(String, Summary)>, basis: Basis, prices: Prices) -> AnyView {
    let row = move |(namespace, summary): (String, Summary)| {
        let workloads = link("/workloads", &WorkloadQuery { namespace: namespace.clone(), ..WorkloadQuery::on(basis) });
        view! {
            <tr>
                <th scope="row">{linked(workloads, namespace)}</th>
                <td class="number">{summary.workloads}</td>
                {comparison_cell(CPU, summary.totals, summary.has_advice())}
                {comparison_cell(MEMORY, summary.totals, summary.has_advice())}
                {saving_cell(summary.totals, summary.has_advice(), &prices)}
                <td>{(summary.at_risk > 0).then(|| badge(Tone::Warning, format!("{} at risk", summary.at_risk)))}</td>
            </tr>
        }
    };
    let head = headings(&["Namespace", "#Workloads", "CPU", "Memory", "#Freed / month", "Risks"]);
    view! { <Table label="Namespaces" head>{rows.into_iter().map(row).collect_view()}</Table> }.into_any()
}
