use leptos::prelude::*;
use leptos_router::NavigateOptions;
use leptos_router::hooks::{use_location, use_navigate};
use plimsoll_model::{AppResult, Basis, Prices, Role, Show, Sort, WorkloadList, WorkloadQuery, WorkloadRow};

use crate::functions::{DraftChange, list_workloads};
use crate::kit::*;
use crate::live::{Live, page_data};
use crate::urls::{href, link, use_query, with_query};

const PATH: &str = "/workloads";
const PROPOSE_FORM: &str = "propose";

#[component]
pub fn WorkloadsPage() -> impl IntoView {
    let list = page_data(list_workloads);
    let query = use_query();
    let export = move |path: &'static str, label: &'static str| {
        let everything = move || link(path, &WorkloadQuery { page: None, ..query.get() });
        view! {
            <a class="button" href=everything download="">
                {icon(Icon::Download)}
                {label}
            </a>
        }
    };
    view! {
        <PageHeader
            title="Workloads"
            subtitle="Requested → recommended, over all of each workload's pods."
        >
            <BasisSwitch />
            <ShareLink />
        </PageHeader>
        <section class="card" aria-label="Workloads">
            <div class="toolbar">
                <Filters list />
                <div class="actions">
                    {export("/api/v1/recommendations.csv", "CSV")}
                    {export("/api/v1/recommendations.json", "JSON")}
                </div>
            </div>
            {propose_form(
                None,
                || {
                    view! {
                        <div class="actions selection">
                            <button class="button">"Propose selected"</button>
                            <button class="button" name="all" value="true">
                                "Propose all that match"
                            </button>
                            <span class="muted">
                                "You see and can edit the values before anyone reviews them."
                            </span>
                        </div>
                    }
                },
            )}
            {loaded(list, move |list| table(list, query.get_untracked()))}
        </section>
    }
}

/// The form that drafts a change, for those who may propose in `namespace`, or without one anywhere.
pub fn propose_form<V: IntoView + 'static>(
    namespace: Option<String>,
    fields: impl Fn() -> V + Copy + Send + 'static,
) -> AnyView {
    let viewer = expect_context::<Live>().viewer;
    let search = use_location().search;
    let namespace = StoredValue::new(namespace);
    let form = move || {
        Suspend::new(async move {
            let caller = viewer.await.ok()?.caller;
            let may = namespace
                .get_value()
                .map_or(caller.can_somewhere(Role::Proposer), |namespace| caller.can(Role::Proposer, &namespace));
            let fields = view! {
                <input type="hidden" name="search" value=move || search.get() />
                {fields()}
            };
            may.then(|| named_form::<DraftChange>(PROPOSE_FORM, fields))
        })
    };
    view! { <Transition>{form}</Transition> }.into_any()
}

/// A plain GET form; with WASM it filters as you type. It stands outside the list so that it keeps the focus.
#[component]
fn Filters(list: Resource<AppResult<WorkloadList>>) -> impl IntoView {
    let query = use_query();
    let navigate = StoredValue::new(use_navigate());
    let refine = move |change: &dyn Fn(&mut WorkloadQuery), replace: bool| {
        let mut refined = WorkloadQuery { page: None, ..query.get_untracked() };
        change(&mut refined);
        let options = NavigateOptions { replace, scroll: false, ..NavigateOptions::default() };
        navigate.with_value(|navigate| navigate(&with_query(PATH, &refined), options));
    };
    let search = NodeRef::<leptos::html::Input>::new();
    Effect::new(move || {
        let text = query.get().q;
        if let Some(input) = search.get().filter(|input| !input.matches(":focus").unwrap_or(false)) {
            input.set_value(&text);
        }
    });

    type Choices = Vec<(String, String)>;
    let select = move |name: &'static str,
                       label: &'static str,
                       choices: Choices,
                       chosen: String,
                       set: fn(&mut WorkloadQuery, String)| {
        let option = |(value, text): (String, String)| {
            let selected = value == chosen;
            view! {
                <option value=value selected=selected prop:selected=selected>
                    {text}
                </option>
            }
        };
        let change = move |event| refine(&|query| set(query, event_target_value(&event)), false);
        view! {
            <select name=name aria-label=label on:change=change>
                {choices.into_iter().map(option).collect_view()}
            </select>
        }
    };
    let selects = move || {
        Suspend::new(async move {
            let (namespaces, kinds) = list.await.map(|list| (list.namespaces, list.kinds)).unwrap_or_default();
            let any_of = |any: &str, names: Vec<String>| {
                [(String::new(), any.to_owned())]
                    .into_iter()
                    .chain(names.into_iter().map(|name| (name.clone(), name)))
                    .collect()
            };
            let shows = Show::ALL.iter().map(|show| (show.key().to_owned(), show.label().to_owned())).collect();
            let query = query.get_untracked();
            view! {
                {select(
                    "namespace",
                    "Namespace",
                    any_of("All namespaces", namespaces),
                    query.namespace,
                    |q, v| q.namespace = v,
                )}
                <input
                    type="text"
                    name="team"
                    aria-label="Team"
                    placeholder="Team"
                    value=query.team
                    on:change=move |event| refine(&|query| query.team = event_target_value(&event), false)
                />
                {select("kind", "Kind", any_of("All kinds", kinds), query.kind, |q, v| q.kind = v)}
                {select(
                    "show",
                    "Show",
                    shows,
                    query.show.key().into(),
                    |q, v| q.show = v.parse().unwrap_or_default(),
                )}
            }
        })
    };
    let kept = move || {
        let query = query.get();
        let reverse = if query.reverse { "true" } else { "false" };
        [("sort", query.sort.key()), ("reverse", reverse), ("term", query.term.key()), ("profile", query.profile.key())]
            .map(|(name, value)| view! { <input type="hidden" name=name value=value /> })
            .collect_view()
    };
    view! {
        <form class="filters" role="search" action=href(PATH) on:submit=|event| event.prevent_default()>
            <label class="search">
                {icon(Icon::Search)}
                <input
                    type="search"
                    name="q"
                    aria-label="Search workloads"
                    placeholder="Search (press /)"
                    value=query.get_untracked().q
                    node_ref=search
                    on:input=move |event| refine(&|query| query.q = event_target_value(&event), true)
                />
            </label>
            <Transition>{selects}</Transition>
            {kept}
            <button class="button without-wasm">"Filter"</button>
        </form>
    }
}

fn table(list: WorkloadList, query: WorkloadQuery) -> AnyView {
    if list.unfiltered == 0 {
        return super::no_workloads();
    }
    if list.rows.total == 0 {
        return empty_state("No workload matches", "Try fewer words, or clear a filter.");
    }
    let basis = query.basis();
    let columns = [Sort::Name, Sort::Pods, Sort::Cpu, Sort::Memory, Sort::Saving, Sort::Risk];
    let sorting = columns.into_iter().map(|sort| heading(sort, &query)).collect_view();
    let head = view! {
        <td class="select"></td>
        {sorting}
    }
    .into_any();
    let pager = pager(&list.rows, "workload");
    let prices = list.prices;
    let row = move |(index, row): (usize, WorkloadRow)| {
        let tick = row_tick(PROPOSE_FORM, index, row.id.key(), format!("Select {}", row.id));
        view! {
            <tr>
                <td class="select">{tick}</td>
                {cells(&row, basis, &prices)}
            </tr>
        }
    };
    view! {
        <Table label="Workloads" head>
            {list.rows.items.into_iter().enumerate().map(row).collect_view()}
        </Table>
        {pager}
    }
    .into_any()
}

#[cfg(feature = "ssr")]
pub fn frozen_table(rows: Vec<WorkloadRow>, basis: Basis, prices: Prices) -> AnyView {
    let rows = rows.iter().map(|row| view! { <tr>{cells(row, basis, &prices)}</tr> }).collect_view();
    let head = headings(&["Workload", "#Pods", "CPU", "Memory", "#Can free / month", "Status"]);
    view! {
        <Table label="Workloads" head>
            {rows}
        </Table>
    }
    .into_any()
}

fn cells(row: &WorkloadRow, basis: Basis, prices: &Prices) -> AnyView {
    let advised = row.declined.is_none();
    view! {
        {workload_cell(&row.id, basis)}
        <td class="number">{row.pods}</td>
        {comparison_cell(CPU, row.totals, advised)}
        {comparison_cell(MEMORY, row.totals, advised)}
        {saving_cell(row.totals, advised, prices)}
        <td>
            {status_badge(row)}
            {row
                .held_back
                .as_ref()
                .map(|held| {
                    view! {
                        <small>
                            {format!("{} held back. {}", prices.monthly(held.amount), held.reason)}
                        </small>
                    }
                })}
        </td>
    }
    .into_any()
}

fn heading(sort: Sort, query: &WorkloadQuery) -> AnyView {
    let is_sorted = query.sort == sort;
    let direction = if (sort == Sort::Name) != query.reverse { "ascending" } else { "descending" };
    let resorted = WorkloadQuery { sort, reverse: is_sorted && !query.reverse, page: None, ..query.clone() };
    view! {
        <th
            scope="col"
            class:number=matches!(sort, Sort::Pods | Sort::Saving)
            aria-sort=is_sorted.then_some(direction)
        >
            <a href=link(PATH, &resorted)>{sort.label()}</a>
        </th>
    }
    .into_any()
}
