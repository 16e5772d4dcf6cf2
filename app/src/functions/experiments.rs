use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, Automation, ExperimentDetail, ExperimentList, Job, JobDetail, Preview, UsageSource};

use crate::forms::SettingsForm;
use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::asking,
    crate::forms::bulk_request,
    crate::urls::{experiment_path, parse, parse_query},
    plimsoll_model::{
        BulkRequest, EditedExperiment, ExperimentEdit, Mode, Moment, NewExperiment, Window, require_version,
    },
};

#[server(prefix = "/fn", endpoint = "experiments/list", input = GetUrl)]
pub async fn list_experiments(search: String) -> Result<ExperimentList, AppError> {
    let (services, caller) = asking()?;
    services.experiments.list(&caller, &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "experiments/get", input = GetUrl)]
pub async fn get_experiment(name: String) -> Result<ExperimentDetail, AppError> {
    let (services, caller) = asking()?;
    services.experiments.get(&caller, &name).await
}

/// Leads to the change where one has to be approved.
#[cfg(feature = "ssr")]
fn done(EditedExperiment { experiment, proposed, message }: EditedExperiment) -> Done {
    Done::saying(message)
        .then_open(proposed.map_or_else(|| experiment_path(&experiment.name), |id| format!("/changes/{id}")))
}

#[server(prefix = "/fn", endpoint = "experiments/create")]
pub async fn create_experiment(
    name: String,
    namespace: String,
    kind: String,
    workload: String,
    source: UsageSource,
    form: SettingsForm,
    #[server(default)] before_workload: bool,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let kind = if workload.trim().is_empty() { String::new() } else { kind };
    let new = NewExperiment {
        name,
        namespace,
        kind,
        workload,
        source,
        mode: form.mode,
        settings: form.settings()?,
        before_workload,
    };
    services.experiments.create(&caller, new).await.map(done)
}

/// Without a `form`, it goes back to monitor.
#[server(prefix = "/fn", endpoint = "experiments/edit")]
pub async fn edit_experiment(
    name: String,
    form: Option<SettingsForm>,
    version: Option<String>,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let mode = Some(form.as_ref().map_or(Mode::Monitor, |form| form.mode));
    let edit = ExperimentEdit { mode, settings: form.map(SettingsForm::settings).transpose()?, form_version: version };
    services.experiments.edit(&caller, &name, edit).await.map(done)
}

#[server(prefix = "/fn", endpoint = "experiments/delete")]
pub async fn delete_experiment(name: String, version: Option<String>) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let current = services.experiments.get(&caller, &name).await?.form_version;
    require_version(version.as_deref(), &current, "This experiment")?;
    Ok(Done::saying(services.experiments.delete(&caller, &name).await?.message).then_open("/experiments"))
}

#[server(prefix = "/fn", endpoint = "automation/get", input = GetUrl)]
pub async fn get_automation() -> Result<(Automation, Vec<Job>), AppError> {
    let (services, caller) = asking()?;
    let mut jobs = services.experiments.jobs(&caller).await?;
    jobs.truncate(jobs.iter().filter(|job| job.policy.is_some()).count() + 5);
    Ok((services.experiments.automation(&caller).await?, jobs))
}

/// `verb` is `pause`, `resume`, `freeze` or `cancel`. The last two take a `start` and an `end`.
#[server(prefix = "/fn", endpoint = "automation/set")]
pub async fn set_automation(
    verb: String,
    #[server(default)] start: String,
    #[server(default)] end: String,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let mut pause = services.experiments.automation(&caller).await?.pause;
    let window = Window { start: Moment(start), end: Some(Moment(end)) };
    match verb.as_str() {
        "pause" | "resume" => pause.paused = verb == "pause",
        "freeze" => pause.freezes.push(window),
        _ => pause.freezes.retain(|freeze| *freeze != window),
    }
    let is_paused = services.experiments.set_pause(&caller, pause).await?.is_paused_now;
    Ok(Done::saying(if is_paused { "Automation is paused." } else { "Saved. Automation is running." }))
}

/// The inner error is what is wrong with the form.
#[server(prefix = "/fn", endpoint = "jobs/preview", input = GetUrl)]
pub async fn preview_job(search: String) -> Result<Result<Preview, AppError>, AppError> {
    let (services, caller) = asking()?;
    let page = parse_query(&search)?.page;
    match async { services.experiments.preview(&caller, &bulk_request(&search)?, page).await }.await {
        Err(error @ (AppError::Invalid(_) | AppError::InvalidField { .. })) => Ok(Err(error)),
        previewed => previewed.map(Ok),
    }
}

#[server(prefix = "/fn", endpoint = "jobs/start")]
pub async fn start_job(search: String, webhook: String, #[server(default)] standing: bool) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let job = services
        .experiments
        .start_job(&caller, BulkRequest { standing, webhook: Some(webhook), ..bulk_request(&search)? })
        .await?;
    Ok(Done::saying("Job started.").then_open(format!("/experiments/jobs/{}", job.id)))
}

#[server(prefix = "/fn", endpoint = "jobs/get", input = GetUrl)]
pub async fn get_job(id: String, search: String) -> Result<JobDetail, AppError> {
    let (services, caller) = asking()?;
    services.experiments.job(&caller, &id, parse_query(&search)?.page).await
}

#[server(prefix = "/fn", endpoint = "jobs/end-policy")]
pub async fn end_policy(id: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.experiments.end_policy(&caller, &id).await?;
    Ok(Done::saying("Policy ended. Its experiments stay."))
}
