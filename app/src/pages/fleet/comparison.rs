//! One workload in each cluster that has it.

use leptos::prelude::*;
use plimsoll_model::{Across, ComparedContainer, Field, WorkloadId};

use super::{external, unanswered};
use crate::functions::compare_workload;
use crate::kit::*;
use crate::live::page_data;
use crate::pages::workload::use_workload;
use crate::urls::{page_link, shown_cluster, workload_path};

pub fn comparison_link(id: &WorkloadId) -> Option<AnyView> {
    let path = page_link(&format!("/fleet{}", workload_path(id)));
    shown_cluster().map(|_| view! { <a class="button" href=path>"Compare clusters"</a> }.into_any())
}

#[component]
pub fn ComparisonPage() -> impl IntoView {
    let id = use_workload();
    let compared = page_data(move |search| compare_workload(id.get_untracked(), search));
    let WorkloadId { namespace, kind, name } = id.get_untracked();
    view! {
        <PageHeader title=name subtitle=format!("{kind} in {namespace}, in each cluster: now, and as advised.")>
            <BasisSwitch />
        </PageHeader>
        <section class="card" aria-label="Containers">
            {loaded(compared, table)}
        </section>
    }
}

fn table(Across { items, unanswered: missing, .. }: Across<ComparedContainer>) -> AnyView {
    if items.is_empty() {
        return (unanswered(missing), empty_state("Not found", "No cluster of yours has this workload.")).into_any();
    }
    let row = |ComparedContainer { cluster, path, pods, container, current, recommended }| {
        let cell = |field: &Field| {
            let now = current.get(field).map_or("not set", String::as_str);
            let text = match recommended.as_ref().map(|advised| advised.get(field).map_or("not set", String::as_str)) {
                Some(advised) if advised != now => format!("{now} → {advised}"),
                _ => now.to_owned(),
            };
            view! { <td class="number quantity">{text}</td> }
        };
        let cells = Field::ALL.iter().map(cell).collect_view();
        view! {
            <tr>
                <th scope="row">{container}</th>
                <td>{external(&path, cluster)} <small>{recommended.is_none().then_some("No advice")}</small></td>
                <td class="number">{pods}</td>
                {cells}
            </tr>
        }
    };
    let head =
        headings(&["Container", "Cluster", "#Pods", "#CPU request", "#CPU limit", "#Memory request", "#Memory limit"]);
    view! {
        {unanswered(missing)}
        <Table label="Containers in each cluster" head>
            {items.into_iter().map(row).collect_view()}
        </Table>
    }
    .into_any()
}
