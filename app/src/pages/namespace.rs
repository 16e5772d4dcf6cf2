//! One namespace: its usage, and the quota that it needs.

use leptos::prelude::*;
use leptos_router::hooks::{use_location, use_params_map};
use plimsoll_model::{
    NamespaceDetail, QuotaAdvice, QuotaConcern, QuotaLine, QuotaPart, QuotaSuggestion, QuotaWarning, WorkloadQuery,
};

use super::overview::freed_tiles;
use crate::functions::{ProposeQuota, get_namespace};
use crate::kit::*;
use crate::live::page_data;
use crate::urls::{link, page_link, use_query};

#[component]
pub fn NamespacePage() -> impl IntoView {
    let params = use_params_map();
    let query = use_query();
    let search = use_location().search;
    let name = move || params.read().get("name").unwrap_or_default();
    let detail = page_data(move |search| get_namespace(untrack(name), search));
    let workloads =
        move || link("/workloads", &WorkloadQuery { namespace: name(), ..WorkloadQuery::on(query.get().basis()) });
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link("/namespaces")>"Namespaces"</a>
        </nav>
        {move || {
            view! {
                <PageHeader title=name() subtitle="What the namespace uses, and the quota that blocks no rollout.">
                    <BasisSwitch />
                    <ShareLink />
                    <a class="button" href=workloads>
                        "Workloads"
                    </a>
                </PageHeader>
            }
        }}
        {loaded(detail, move |detail| body(detail, search.get_untracked()))}
    }
}

pub fn concern_badge(concern: QuotaConcern) -> AnyView {
    badge(if concern <= QuotaConcern::NearlyFull { Tone::Warning } else { Tone::Info }, concern.label())
}

fn body(NamespaceDetail { summary, prices, charts, advice }: NamespaceDetail, search: String) -> AnyView {
    let charts = charts.into_iter().map(|(title, drawing)| {
        view! {
            <Card title>
                <div class="card-body">{chart(drawing)}</div>
            </Card>
        }
    });
    let advice = match advice {
        Ok(advice) => suggestions(advice, search),
        Err(why) => view! { <p class="banner warning">{format!("No quota is suggested. {why}")}</p> }.into_any(),
    };
    view! {
        <div class="tiles">{freed_tiles(summary.totals, summary.has_advice(), &prices)}</div>
        <div class="columns">{charts.collect_view()}</div>
        {advice}
    }
    .into_any()
}

fn suggestions(advice: QuotaAdvice, search: String) -> AnyView {
    let warning = |quota_warning: QuotaWarning| {
        view! { <li>{concern_badge(quota_warning.concern)} <span>{quota_warning.message}</span></li> }
    };
    let warnings = (!advice.warnings.is_empty()).then(|| {
        view! {
            <Card title="Warnings">
                <div class="card-body">
                    <ul class="notices">{advice.warnings.into_iter().map(warning).collect_view()}</ul>
                </div>
            </Card>
        }
    });
    let [today, sized] = [&advice.default_request, &advice.default_request_after_sizing].map(|defaults| {
        defaults.iter().map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join(" and ")
    });
    let has_defaults = !today.is_empty();
    let limit_range = match has_defaults {
        true => format!(
            "A LimitRange would give containers without requests {today}, or after right-sizing {sized}. It sets no \
             limit."
        ),
        false => "The namespace's LimitRange is left as it is.".into(),
    };
    let form = server_form::<ProposeQuota>(view! {
        {hidden("namespace", advice.namespace)}
        {hidden("search", search)}
        <div class="fields">
            {has_defaults.then(|| checkbox("Add the LimitRange", "limit_range", true))}
            <button class="button primary">"Propose for today's requests"</button>
            <button class="button" name="sized" value="true">
                "Propose for after right-sizing"
            </button>
        </div>
    });
    view! {
        {warnings}
        {advice.quotas.into_iter().map(quota_card).collect_view()}
        <Card title="Apply">
            <div class="card-body">
                <p class="muted">{limit_range}</p>
                {form}
            </div>
        </Card>
    }
    .into_any()
}

fn quota_card(QuotaSuggestion { name, exists, scoped, current, today, after_sizing }: QuotaSuggestion) -> AnyView {
    let title = if exists { format!("Quota {name}") } else { "Suggested quota".into() };
    let counts = |part: &QuotaPart| today.iter().chain(&after_sizing).any(|line| line.parts[part] > 0.0);
    let parts: Vec<QuotaPart> = QuotaPart::ALL.iter().copied().filter(counts).collect();
    let row = |(now, later): (QuotaLine, QuotaLine)| {
        let cell = |shown_for: &dyn Fn(&QuotaLine) -> String, is_total: bool| {
            view! {
                <td class="number" class:gain=is_total>
                    {shown_for(&now)}
                    <small>{shown_for(&later)}</small>
                </td>
            }
        };
        let part = |part: &QuotaPart| cell(&|line| QuotaLine::describe(&line.entry, line.parts[part]), false);
        view! {
            <tr>
                <th scope="row">{now.entry.clone()} <small>"after right-sizing"</small></th>
                {cell(&|line| line.quantity.clone(), true)}
                {parts.iter().map(part).collect_view()}
            </tr>
        }
    };
    let rows = today.into_iter().zip(after_sizing).map(row).collect_view();
    let names = parts
        .iter()
        .map(|part| {
            view! {
                <th scope="col" class="number">
                    {part.label()}
                </th>
            }
        })
        .collect_view();
    let head = (headings(&["Entry", "#Suggested"]), names).into_any();
    let label = format!("{title}, itemised");
    view! {
        <Card title aside=scoped.then(|| badge(Tone::Neutral, "Counts only the pods in its scope")).into_any()>
            {exists.then(|| allowance_bars(current))}
            <Table label head>
                {rows}
            </Table>
        </Card>
    }
    .into_any()
}
