use leptos::prelude::*;
use leptos_router::hooks::use_params_map;
use plimsoll_model::{
    Evidence, Experiment, ExperimentDetail, ExperimentRow, Mode, Step, TimelineEntry, UsageSource, format,
};

use super::settings;
use crate::forms::SettingsForm;
use crate::functions::{DeleteExperiment, EditExperiment, get_experiment};
use crate::kit::*;
use crate::live::page_data;
use crate::pages::overview::freed_tiles;
use crate::pages::workload::container;
use crate::urls::{href, page_link, workload_link};

#[component]
pub fn ExperimentPage() -> impl IntoView {
    let params = use_params_map();
    let fetch = move |_| get_experiment(params.read_untracked().get("name").unwrap_or_default());
    let detail = page_data(fetch);
    let editor = move || Suspend::new(async move { detail.await.ok().map(editor) });
    let evidence = move || Suspend::new(async move { detail.await.ok().map(evidence) });
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link("/experiments")>"Experiments"</a>
        </nav>
        {loaded(detail, standing)}
        <Transition>{editor}</Transition>
        <Transition>{evidence}</Transition>
    }
}

fn standing(detail: ExperimentDetail) -> AnyView {
    let ExperimentDetail {
        row: ExperimentRow { experiment, situation },
        timeline,
        freed,
        realised,
        open_changes,
        prices,
        evidence,
        ..
    } = detail;
    let tiles = match (experiment.mode, &evidence.workload, evidence.namespace) {
        (Mode::Monitor, Some(workload), _) => {
            freed_tiles(workload.row.totals, workload.row.declined.is_none(), &prices)
        }
        (Mode::Monitor, _, Some(summary)) => freed_tiles(summary.totals, summary.has_advice(), &prices),
        _ if timeline.is_empty() => Vec::new(),
        _ => vec![
            tile(
                Tone::Neutral,
                if prices.per_month(freed) < 0.0 { "Requests added so far" } else { "Requests freed so far" },
                format::money(prices.per_month(freed).abs(), &prices.currency),
                format!("a month: {}", format::freed(freed)),
            ),
            tile(
                Tone::Neutral,
                "Saving realised",
                format::money(realised, &prices.currency),
                "in requests so far, against the template",
            ),
        ],
    };
    let pushed = evidence.pushed_until.map(|until| format!(", pushed up to {until}")).unwrap_or_default();
    let subtitle = format!("{}{pushed} · {} mode", experiment.describe_subject(), experiment.mode.key());
    let subject = match experiment.is_of_namespace() {
        true => href(&format!(
            "/workloads?{}",
            serde_urlencoded::to_string([("namespace", &experiment.subject.namespace)]).unwrap_or_default()
        )),
        false => workload_link(&experiment.subject, experiment.settings.basis()),
    };
    let link = (experiment.source == UsageSource::Collected).then(|| {
        view! {
            <a class="button" href=subject>
                "Open in Workloads"
            </a>
        }
    });
    let change = |id: u64| {
        view! {
            <p class="banner info">
                "Not in effect yet:" <a href=page_link(&format!("/changes/{id}"))>{format!("change {id}")}</a>
            </p>
        }
    };
    let figure = |(caption, timeline)| {
        view! {
            <figure>
                <figcaption>{caption}</figcaption>
                {chart(timeline)}
            </figure>
        }
    };
    let history = (!timeline.is_empty()).then(|| {
        view! {
            <Card title="Timeline">
                <div class="charts even">{evidence.charts.into_iter().map(figure).collect_view()}</div>
                <ol class="timeline long" tabindex="0" aria-label="Decisions">
                    {timeline.into_iter().map(entry).collect_view()}
                </ol>
            </Card>
        }
    });
    view! {
        <PageHeader title=experiment.name subtitle>
            {link}
        </PageHeader>
        {open_changes.into_iter().map(change).collect_view()}
        <div class="tiles">
            {tile(super::tone(situation.standing), "State", situation.standing.label().into(), situation.reason)}
            {tiles}
        </div>
        {history}
    }
    .into_any()
}

fn entry(TimelineEntry { at, step, reason }: TimelineEntry) -> AnyView {
    let tone = match step {
        Step::Reverted => Tone::Critical,
        Step::Lowered => Tone::Good,
        _ => Tone::Info,
    };
    let label = (step != Step::Noted).then(|| badge(tone, step.label()));
    view! {
        <li>
            <small>{local_times(at)}</small>
            {label}
            <p>{local_times(reason)}</p>
        </li>
    }
    .into_any()
}

fn editor(ExperimentDetail { row, reverts_to, form_version, open_changes, .. }: ExperimentDetail) -> AnyView {
    let Experiment { name, mode, settings, change, .. } = row.experiment;
    let identity = || (hidden("name", name.clone()), hidden("version", form_version.clone()));
    let waiting = change.filter(|id| open_changes.contains(id));
    let voided =
        waiting.map(|id| format!("Change {id}, which waits, can then no longer be applied. ")).unwrap_or_default();
    let save = match waiting {
        Some(_) => confirm_button("Save", "these settings", ("confirmed", String::new()), voided.clone()),
        None => view! { <button class="button primary">"Save"</button> }.into_any(),
    };
    let fields = settings::fields(SettingsForm::of(mode, &settings), settings::nested, true);
    let form = server_form::<EditExperiment>((identity(), fields, view! { <div>{save}</div> }));
    let loss = match &reverts_to {
        Some(values) => format!("{voided}Its VPA is deleted. {values}"),
        None => format!("{voided}Its timeline, and any usage that was pushed to it, are deleted."),
    };
    let monitor = (mode != Mode::Monitor).then(|| {
        let button = confirm_button("Back to monitor", "now", ("confirmed", String::new()), loss.clone());
        form_about::<EditExperiment>("monitor", (identity(), button))
    });
    let delete = confirm_button("Delete", "the experiment", ("confirmed", String::new()), loss);
    let delete = server_form::<DeleteExperiment>((identity(), delete));
    view! {
        <Card title="Settings">
            <div class="card-body">{form}</div>
            <div class="evidence actions">{monitor} {delete} <span class="muted">{reverts_to}</span></div>
        </Card>
    }
    .into_any()
}

fn evidence(ExperimentDetail { evidence: Evidence { workload, namespace, .. }, .. }: ExperimentDetail) -> AnyView {
    match workload {
        Some(workload) => {
            let days = workload.long_term_days;
            workload
                .containers
                .into_iter()
                .map(|container_detail| container::card(container_detail, days))
                .collect_view()
                .into_any()
        }
        None if namespace.is_some() => ().into_any(),
        None => empty_state("No usage yet", "Nothing has been pushed for it, or its workload is not in the cluster."),
    }
}
