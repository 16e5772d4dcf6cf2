//! An experiment's settings as form fields, and the page that makes a new one.

use leptos::prelude::*;
use leptos_router::hooks::use_query_map;
use plimsoll_model::{Controlled, ControlledValues, Mode, Profile, SizingModel, Term, UsageSource};

use crate::forms::SettingsForm;
use crate::functions::CreateExperiment;
use crate::kit::*;
use crate::urls::page_link;

/// A select of one of the model's enums.
macro_rules! select {
    ($label:literal, $name:expr, $kind:ty, $chosen:expr) => {
        choice($label, $name, <$kind>::ALL.iter().map(|mode| (mode.key(), mode.label())), $chosen.key())
    };
}

/// `name` gives each field's name in the form. The bulk page has its own filter for containers.
pub fn fields(form: SettingsForm, name: fn(&str) -> String, with_containers: bool) -> AnyView {
    // Leaving a mode deletes the VPA, and so has a button of its own, which asks first.
    let is_automated = with_containers && form.mode != Mode::Monitor;
    let modes = Mode::ALL.iter().filter(|&&mode| !is_automated || mode != Mode::Monitor);
    let text = |label, field, value| optional_field(label, name(field), "text", value);
    view! {
        <div class="fields">
            {choice(
                "Mode",
                name("mode"),
                modes.map(|mode| (mode.key(), mode.label())),
                form.mode.key(),
            )} {select!("Term", name("term"), Term, form.term)}
            {select!("Profile", name("profile"), Profile, form.profile)}
            {select!("Model", name("model"), SizingModel, form.model)}
            {select!("Resources", name("resources"), Controlled, form.resources)}
            {select!("VPA sets", name("values"), ControlledValues, form.values)}
            {with_containers.then(|| text("Containers (empty for all)", "containers", form.containers))}
        </div>
        <div class="fields short">
            {text("Threshold (%)", "threshold", form.threshold)}
            {text("Minimum CPU", "min_cpu", form.min_cpu)}
            {text("Maximum CPU", "max_cpu", form.max_cpu)}
            {text("Minimum memory", "min_memory", form.min_memory)}
            {text("Maximum memory", "max_memory", form.max_memory)}
            {checkbox("Adopt a VPA of Kruize's", name("adopt"), form.adopt)}
            {checkbox("Tune its HPA too", name("hpa"), form.hpa)}
        </div>
        <p class="muted">
            "Monitor writes nothing. Auto resizes pods in place where it can, and Recreate evicts them; both need \
             approval. Steady changes at most once a day; Follow, for Auto alone, moves CPU with the hour."
        </p>
    }
    .into_any()
}

pub fn nested(field: &str) -> String {
    format!("form[{field}]")
}

#[component]
pub fn NewExperimentPage() -> impl IntoView {
    let given = |name| use_query_map().read_untracked().get(name).unwrap_or_default();
    let namespace = given("namespace");
    let workload = given("workload");
    let kind = Some(given("kind")).filter(|kind| !kind.is_empty()).unwrap_or_else(|| "Deployment".into());
    let name =
        if workload.is_empty() { String::new() } else { format!("{namespace}.{}.{workload}", kind.to_lowercase()) };
    let form = server_form::<CreateExperiment>(view! {
        <div class="fields">
            <div class="wide">{text_field("Name", "name", name)}</div>
            {select!("Usage", "source", UsageSource, UsageSource::Collected)}
        </div>
        <div class="fields">
            {text_field("Namespace", "namespace", namespace)}
            {optional_field("Kind", "kind", "text", kind)}
            <div class="wide">
                {optional_field(
                    "Workload (empty for the whole namespace)",
                    "workload",
                    "text",
                    workload,
                )}
            </div> {checkbox("It is not deployed yet", "before_workload", false)}
        </div>
        {fields(SettingsForm::default(), nested, true)}
        <div>
            <button class="button primary">"Create experiment"</button>
        </div>
    });
    view! {
        <nav class="breadcrumb" aria-label="Breadcrumb">
            <a href=page_link("/experiments")>"Experiments"</a>
        </nav>
        <PageHeader
            title="New experiment"
            subtitle="For one workload's containers, or for a namespace."
        />
        <Card title="Subject and settings">
            <div class="card-body">{form}</div>
        </Card>
    }
}
