use leptos::prelude::*;
use leptos_router::hooks::use_location;
use plimsoll_model::{MixRow, Outlay, PoolWhatIf, Scenario, WhatIf, WhatIfQuery, format};

use super::{header, idle_cells, notes};
use crate::functions::{ProposeGeneratedPool, get_what_if};
use crate::kit::*;
use crate::live::stored_data;
use crate::urls::{href, use_parsed};

const SIZES: [(&str, &str); 5] =
    [("8", "8 cores"), ("16", "16 cores"), ("32", "32 cores"), ("64", "64 cores"), ("4096", "Any size")];

#[component]
pub fn WhatIfPage() -> impl IntoView {
    let query = use_parsed::<WhatIfQuery>();
    let search = use_location().search;
    let fields = move || {
        let WhatIfQuery { sized, spot, any_arch, most_cores, term, profile } = query.get();
        view! {
            {choice("Largest node", "most_cores", SIZES.into_iter(), &most_cores.unwrap_or(32).to_string())}
            {checkbox("After right-sizing", "sized", sized)}
            {checkbox("Spot, with on-demand fallback", "spot", spot)}
            {checkbox("Any architecture", "any_arch", any_arch)}
            {hidden("term", term.key())}
            {hidden("profile", profile.key())}
        }
    };
    let checklist = move || href(&format!("/api/v1/what-if/migration.md?{}", search.get()));
    view! {
        {header("The same pods on the cheapest mix of instance types.")}
        <section class="card" aria-label="Options">
            <div class="toolbar">
                <form class="fields" action=href("/nodes/what-if")>
                    {fields}
                    <button class="button primary">"Work it out"</button>
                </form>
                <a class="button" href=checklist download="">
                    {icon(Icon::Download)}
                    "Checklist: Cluster Autoscaler to Karpenter"
                </a>
            </div>
        </section>
        {loaded(stored_data(get_what_if), move |answer| body(answer, search.get_untracked()))}
    }
}

fn body(WhatIf { currency, notes: lines, outlays, lower_bound, pools }: WhatIf, search: String) -> AnyView {
    let whole = comparison("Whole cluster", outlays, lower_bound, currency.clone());
    view! {
        <Card title="Whole cluster">{whole}</Card>
        {notes(lines)}
        {pools.into_iter().map(|pool| pool_card(pool, currency.clone(), search.clone())).collect_view()}
    }
    .into_any()
}

fn comparison(label: &str, outlays: Vec<Outlay>, lower_bound: f64, currency: String) -> AnyView {
    let today = outlays[0].cost;
    let bound = format::money(lower_bound, &currency);
    let row = move |outlay: Outlay| {
        let saving = (outlay.scenario != Scenario::Today && today.unpriced + outlay.cost.unpriced == 0)
            .then_some(today.monthly - outlay.cost.monthly);
        let fallback = (outlay.on_demand != outlay.cost)
            .then(|| format!("{} if spot runs out", outlay.on_demand.describe(&currency)));
        view! {
            <tr>
                <th scope="row">{outlay.scenario.label()}</th>
                <td class="number">{outlay.cost.nodes}</td>
                {idle_cells(outlay.idle, outlay.idle_by_requests)}
                <td class="number">{outlay.cost.describe(&currency)} <small>{fallback}</small></td>
                <td class="number" class:gain={saving > Some(0.005)}>
                    {saving.map_or("–".into(), |amount| format::money(amount, &currency))}
                </td>
            </tr>
        }
    };
    let head =
        headings(&["Scenario", "#Nodes", "#CPU idle", "#Memory idle", "#Idle score", "#Per month", "#Could save"]);
    view! {
        <Table label=format!("Scenarios: {label}") head>
            {outlays.into_iter().map(row).collect_view()}
            <tr class="muted">
                <th scope="row">"Lower bound"</th>
                <td colspan="4">"No packing of these pods on the offered types, with the kept nodes, costs less."</td>
                <td class="number">{bound}</td>
                <td></td>
            </tr>
        </Table>
    }
    .into_any()
}

fn pool_card(
    PoolWhatIf { pool, outlays, lower_bound, mix, kept, node_pool }: PoolWhatIf,
    currency: String,
    search: String,
) -> AnyView {
    let part = |mix_row: &MixRow| {
        let kind =
            format!("{} × {}{}", mix_row.cost.nodes, mix_row.instance_type, if mix_row.spot { ", spot" } else { "" });
        view! { <li title=mix_row.allocatable.describe()>{badge(Tone::Info, kind)}</li> }
    };
    let mix = mix.iter().map(part).collect_view();
    let propose = node_pool.is_some().then(|| {
        let button = view! {
            <button class="button" name="pool" value=pool.clone() aria-label=format!("Propose the NodePool for {pool}")>
                "Propose the NodePool"
            </button>
        };
        form_about::<ProposeGeneratedPool>(&pool, (hidden("search", search), button))
    });
    let table = comparison(&pool, outlays, lower_bound, currency);
    let kept_count = format::count(kept.len(), "node");
    let kept = (!kept.is_empty()).then(|| {
        let reasons = kept.into_iter().map(|why| view! { <li>{why}</li> }).collect_view();
        view! {
            <details>
                <summary>{format!("Kept as they are: {kept_count}")}</summary>
                <ul class="card-body muted">{reasons}</ul>
            </details>
        }
    });
    view! {
        <Card title=format!("Pool {pool}") aside=propose.into_any()>
            <ul class="card-body actions mix" aria-label="Best mix">
                {mix}
            </ul>
            {table}
            {kept}
            {node_pool
                .map(|yaml| {
                    view! {
                        <details>
                            <summary>"NodePool for this mix"</summary>
                            <div class="card-body">{code_block("NodePool", yaml)}</div>
                        </details>
                    }
                })}
        </Card>
    }
    .into_any()
}
