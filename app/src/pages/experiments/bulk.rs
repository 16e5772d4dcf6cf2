//! Enrolling many workloads: the form with its preview, and a job's progress.

use leptos::prelude::*;
use leptos_router::hooks::{use_location, use_params_map};
use plimsoll_model::{AppResult, Enrolment, JobDetail, JobItem, Paged, Preview, format};

use super::settings;
use crate::forms::{BulkForm, SettingsForm};
use crate::functions::{EndPolicy, StartJob, get_job, preview_job};
use crate::kit::*;
use crate::live::{every_tick, stored_data};
use crate::urls::{current_basis, experiment_path, href, page_link, use_parsed};

#[component]
pub fn BulkPage() -> impl IntoView {
    let filters = use_parsed::<BulkForm>();
    let form = use_parsed::<SettingsForm>();
    let search = use_location().search;
    let fields = move || {
        let BulkForm {
            namespaces,
            workloads,
            only_containers,
            labels,
            not_namespaces,
            not_workloads,
            not_containers,
            not_labels,
        } = filters.get();
        let field = |(label, name, value): (&'static str, &'static str, String)| {
            view! { <div class="wide">{optional_field(label, name, "text", value)}</div> }
        };
        let included = [
            ("Namespaces", "namespaces", namespaces),
            ("Workloads", "workloads", workloads),
            ("Containers", "only_containers", only_containers),
            ("Labels", "labels", labels),
        ];
        let excluded = [
            ("Not namespaces", "not_namespaces", not_namespaces),
            ("Not workloads", "not_workloads", not_workloads),
            ("Not containers", "not_containers", not_containers),
            ("Not labels", "not_labels", not_labels),
        ];
        view! {
            <p class="muted">
                "Names are regular expressions, such as shop-.*, and labels are key=value. Separate several with \
                 commas."
            </p>
            <div class="fields">{included.map(field).collect_view()}</div>
            <div class="fields">{excluded.map(field).collect_view()}</div>
            {settings::fields(form.get(), str::to_owned, false)}
        }
    };
    let preview = move |preview: AppResult<Preview>| {
        let Preview { items, containers, new } = match preview {
            Ok(preview) => preview,
            Err(error) => {
                let hint = view! { <p class="muted">"Mend the form, and preview again."</p> };
                return view! { <div class="card-body">{refusal(&error)} {hint}</div> }.into_any();
            }
        };
        let summary = format!(
            "{} with {}, {new} of them new, in {} mode. The job does what this preview shows, so preview again after \
             an edit.",
            format::count(items.total, "workload"),
            format::count(containers, "container"),
            form.get_untracked().mode.key(),
        );
        let start = server_form::<StartJob>(view! {
            {hidden("search", search.get_untracked())}
            <div class="fields">
                <div class="wide">
                    {optional_field("Webhook when it ends (optional)", "webhook", "url", String::new())}
                </div>
                {checkbox("Keep as a policy for new workloads", "standing", false)}
                <button class="button primary">"Start job"</button>
            </div>
        });
        view! {
            <div class="card-body">
                <p>{summary}</p>
                {start}
            </div>
            {table(items)}
        }
        .into_any()
    };
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link("/experiments")>"Experiments"</a>
        </nav>
        <PageHeader
            title="Enrol in bulk"
            subtitle="One experiment for each workload. Those annotated plimsoll.io/opt-out are left out."
        />
        <Card title="Filters and settings">
            <form class="card-body" action=href("/experiments/bulk")>
                {fields}
                <div>
                    <button class="button">"Preview"</button>
                </div>
            </form>
        </Card>
        <Card title="Preview">{loaded(stored_data(preview_job), preview)}</Card>
    }
}

fn table(items: Paged<JobItem>) -> AnyView {
    if items.total == 0 {
        return empty_state("No workload matches", "A pattern must match the whole name.");
    }
    let pager = pager(&items, "workload");
    let row = |JobItem { experiment, workload, containers, result, message }| {
        let tone = match result {
            Enrolment::Created => Tone::Good,
            Enrolment::Blocked => Tone::Warning,
            Enrolment::Failed => Tone::Critical,
            _ => Tone::Neutral,
        };
        let name = match result {
            Enrolment::New | Enrolment::OptedOut | Enrolment::Failed => experiment.into_any(),
            _ => view! { <a href=page_link(&experiment_path(&experiment))>{experiment.clone()}</a> }.into_any(),
        };
        view! {
            <tr>
                {workload_cell(&workload, current_basis())} <td>{name} <small>{containers.join(", ")}</small></td>
                <td class="finding">{badge(tone, result.label())} <small>{message}</small></td>
            </tr>
        }
    };
    let head = headings(&["Workload", "Experiment", "Result"]);
    view! {
        <Table label="Workloads" head>
            {items.items.into_iter().map(row).collect_view()}
        </Table>
        {pager}
    }
    .into_any()
}

#[component]
pub fn JobPage() -> impl IntoView {
    let params = use_params_map();
    let detail = stored_data(move |search| get_job(params.read_untracked().get("id").unwrap_or_default(), search));
    every_tick(move || {
        if matches!(detail.get_untracked(), Some(Ok(shown)) if shown.job.ended_at.is_none()) {
            detail.refetch();
        }
    });
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link("/experiments")>"Experiments"</a>
        </nav>
        {loaded(detail, job)}
    }
}

fn job(JobDetail { job, items }: JobDetail) -> AnyView {
    let subtitle = format!("Takes in {}. Started by {} on {}.", job.request.describe(), job.author, job.started_at);
    let end = job.policy.map(|_| {
        let loss = "New workloads are no longer enrolled. The experiments that it made stay.";
        confirmed_form::<EndPolicy>("End policy", "now", ("id", job.id.clone()), loss)
    });
    let results = job
        .results
        .iter()
        .map(|(result, count)| format!("{count} {}", result.label().to_lowercase()))
        .collect::<Vec<_>>()
        .join(", ");
    let state = if job.ended_at.is_some() && job.policy.is_some() {
        tile(Tone::Good, "State", "In force".into(), results)
    } else if job.ended_at.is_some() {
        tile(Tone::Good, "State", "Ended".into(), results)
    } else {
        tile(Tone::Info, "State", "Running".into(), results)
    };
    let [done, total] = [job.done, job.total.max(1)].map(|count| count.to_string());
    let progress = view! { <progress aria-label="Workloads done" max=total value=done></progress> };
    let change = |id: &u64| {
        view! {
            <p class="banner info">
                "The mode is turned on by" <a href=page_link(&format!("/changes/{id}"))>{format!("change {id}")}</a>
            </p>
        }
    };
    view! {
        <PageHeader title=if job.policy.is_some() { "Standing policy" } else { "Bulk job" } subtitle>
            {end}
        </PageHeader>
        {job.changes.iter().map(change).collect_view()}
        <div class="tiles">
            {state} {tile(Tone::Neutral, "Workloads", format!("{} of {}", job.done, job.total), progress)}
            {job.policy.map(|mode| tile(Tone::Neutral, "New workloads get", mode.label().into(), ""))}
            {job.webhook.map(|webhook| tile(Tone::Neutral, "Webhook", webhook.label().into(), ""))}
        </div>
        <section class="card" aria-label="Workloads">
            {table(items)}
        </section>
    }
    .into_any()
}
