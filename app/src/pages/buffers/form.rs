use leptos::prelude::*;
use leptos_router::hooks::use_location;
use plimsoll_model::{AppResult, BufferForm, BufferPreview};

use crate::functions::{ProposeBuffer, preview_buffer};
use crate::kit::*;
use crate::live::stored_data;
use crate::urls::{href, page_link, use_parsed};

const SCHEDULES: &str =
    "Mon-Fri 08:00-18:00 Europe/Berlin 10\n2027-03-01 09:00 to 2027-03-01 21:00 America/New_York 50";

#[component]
pub fn BufferFormPage() -> impl IntoView {
    let form = use_parsed::<BufferForm>();
    let search = use_location().search;
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link("/buffers")>"Buffers"</a>
        </nav>
        <PageHeader
            title="Create or edit a buffer"
            subtitle="A buffer keeps room for a number of chunks, each the shape of one pod."
        />
        <section class="card" aria-label="Buffer">
            <form class="form toolbar stacked" action=href("/buffers/edit")>
                {move || fields(form.get())}
            </form>
        </section>
        {loaded(stored_data(preview_buffer), move |preview| outcome(preview, search.get_untracked()))}
    }
}

fn fields(form: BufferForm) -> AnyView {
    let field = |label, name: &'static str, value| optional_field(label, name, "text", value);
    view! {
        <div class="fields">
            {hidden("version", form.version)} {text_field("Namespace", "namespace", form.namespace)}
            {text_field("Name", "name", form.name)}
        </div>
        <p class="muted">
            "Shape it by a workload, such as Deployment/web, or by a pod template. Give CPU and memory to create or \
             edit the template."
        </p>
        <div class="fields">
            {field("Workload", "workload", form.workload)} {field("Pod template", "template", form.template)}
        </div>
        <div class="fields">
            {field("Template's CPU", "cpu", form.cpu)} {field("Template's memory", "memory", form.memory)}
            {field("Template's node selector", "node_selector", form.node_selector)}
        </div>
        <p class="muted">
            "The count is the largest of the chunks, the percentage and any schedule that is on, within the limits."
        </p>
        <div class="fields">
            {field("Chunks", "replicas", form.replicas)}
            {field("Percentage of replicas", "percentage", form.percentage)}
            {field("CPU limit", "limit_cpu", form.limit_cpu)} {field("Memory limit", "limit_memory", form.limit_memory)}
        </div>
        <label class="field">
            <span>"Schedules"</span>
            <textarea class="quantity" name="schedules" rows="2" placeholder=SCHEDULES>
                {form.schedules}
            </textarea>
        </label>
        <div class="fields">
            {checkbox(
                "A plain count, which Plimsoll keeps current and every autoscaler reads alike",
                "plain",
                form.plain,
            )} <button class="button">"Preview"</button>
        </div>
    }
    .into_any()
}

fn outcome(preview: Option<AppResult<BufferPreview>>, search: String) -> AnyView {
    match preview {
        None => ().into_any(),
        Some(Err(why)) => refusal(&why),
        Some(Ok(BufferPreview { row, facts, prices })) => {
            let button = view! {
                <div class="fields">
                    <button class="button primary">"Propose as previewed"</button>
                </div>
            };
            let form = server_form::<ProposeBuffer>((hidden("search", search), button));
            view! {
                {super::standing(&row, &prices)}
                <Card title="Count by each rule">
                    <div class="card-body">{fact_list(facts)} {form}</div>
                </Card>
            }
            .into_any()
        }
    }
}
