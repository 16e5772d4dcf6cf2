//! `createExperiment` and `listExperiments`.

use axum::Extension;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::IntoResponse;
use plimsoll_cluster::Json;
use plimsoll_common::clock;
use plimsoll_model::services::{Changes, Experiments};
use plimsoll_model::{AppError, Caller, ChangeAction, Decision, Experiment, Mode, Role, UsageSource};
use serde_json::{Value, json};

use super::profiles::{self, ProfileKind};
use super::wire::{Parameters, Reply, Status, answer, read, refuse, time_text, without_nulls};
use super::{Api, KruizeApi, Listener, Registration, document, results};

fn only_element(body: &[u8]) -> Reply<Value> {
    match <[Value; 1]>::try_from(read::<Vec<Value>>(body)?) {
        Ok([only]) => Ok(only),
        Err(_) => refuse("At present, the system does not support bulk entries! Send an array of one experiment."),
    }
}

fn refuse_automation(listener: Listener, mode: Mode) -> Reply<()> {
    match (listener, mode) {
        (Listener::Open, Mode::Auto | Mode::Recreate) => {
            Err(Status(403, "This listener takes no token, so it is limited to monitor mode.".into()))
        }
        _ => Ok(()),
    }
}

pub async fn create(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    Extension(listener): Extension<Listener>,
    body: Bytes,
) -> Reply<Status> {
    let (registration, new) = Registration::read(&only_element(&body)?)?;
    plimsoll_common::input::require(&caller, Role::Proposer, &new.namespace)?;
    refuse_automation(listener, new.mode)?;
    let is_local = new.source == UsageSource::Collected;
    match (&registration.performance_profile, &registration.slo) {
        (Some(name), None) => drop(
            profiles::require(&api, if is_local { ProfileKind::Metric } else { ProfileKind::Performance }, name)
                .await?,
        ),
        (None, Some(_)) => {}
        _ => return refuse("Give exactly one of performance_profile and slo."),
    }
    if is_local {
        api.options.require_datasource(registration.datasource.as_deref().unwrap_or_default())?;
        profiles::require(&api, ProfileKind::Metadata, registration.metadata_profile.as_deref().unwrap_or_default())
            .await?;
    }
    let made = api.experiments.make(&caller, new, |_, batch| _ = batch.put(&registration)).await?;
    let mut message =
        "Experiment registered successfully with Kruize. View registered experiments at /listExperiments".to_owned();
    if let Some(id) = made.proposed {
        // It succeeds only where the caller needs no second approver.
        match api.changes.act(&caller, id, ChangeAction::Approve, Decision::default()).await {
            // What is left undone is the executor's next pass.
            Ok(_) => _ = api.changes.execute().await,
            Err(why) => message += &format!(". It stays in monitor mode until change {id} is approved: {why}"),
        }
    }
    Ok(Status(201, message))
}

/// Kruize's main client deletes remote experiments without `rm=true`, so that is not needed.
pub async fn delete(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    Extension(listener): Extension<Listener>,
    body: Bytes,
) -> Reply<Status> {
    let body = only_element(&body)?;
    let name = body["experiment_name"].text();
    refuse_automation(listener, api.experiments.load(&caller, name, Role::Proposer).await?.value.mode)?;
    api.experiments.delete(&caller, name).await?;
    Ok(Status(201, "Experiment deleted successfully.".into()))
}

impl KruizeApi {
    /// The named experiment, or all: the pushed ones with `rm=true`, and otherwise the collected ones.
    pub(super) async fn listed(&self, caller: &Caller, parameters: &Parameters) -> Reply<Vec<Experiment>> {
        let source = if parameters.flag("rm", false)? { UsageSource::Pushed } else { UsageSource::Collected };
        let Some(name) = parameters.get("experiment_name") else {
            return Ok(self
                .experiments
                .visible(caller)
                .await?
                .into_iter()
                .filter(|experiment| experiment.source == source)
                .collect());
        };
        match self.experiments.load(caller, name, Role::Viewer).await {
            Ok(stored) if stored.value.source == source => Ok(vec![stored.value]),
            Ok(_) | Err(AppError::NotFound(_)) => {
                refuse(format!("Given experiment name - \"{name}\" is not valid. Remote experiments need rm=true."))
            }
            Err(error) => Err(error.into()),
        }
    }
}

pub async fn list(
    State(api): Api,
    Extension(caller): Extension<Caller>,
    parameters: Parameters,
    body: Bytes,
) -> Reply<impl IntoResponse> {
    parameters.only(&["experiment_name", "results", "recommendations", "latest", "rm"])?;
    let with_results = parameters.flag("results", false)?;
    let with_advice = parameters.flag("recommendations", false)?;
    let latest = parameters.flag("latest", true)?;
    let filter: Value = if body.is_empty() { Value::Null } else { read(&body)? };
    let mut listed = Vec::new();
    for experiment in api.listed(&caller, &parameters).await? {
        let registration = api.records.registration(&experiment).await?;
        if !is_wanted(&filter, &experiment, &registration) {
            continue;
        }
        let store = &api.instance.store;
        let intervals = match store.pushed_until(experiment.id).await?.filter(|_| with_results) {
            Some(until) => store.intervals(experiment.id, if latest { until } else { 0 }..=until).await?,
            None => Vec::new(),
        };
        let points = if with_advice { api.records.stored_points(&experiment, None, latest).await? } else { Vec::new() };
        let members = document::members(&api.records, &experiment, &registration, &points).into_iter().map(
            |(subject, mut member)| {
                if with_results {
                    member["results"] = results::listed(&intervals, &subject);
                }
                if with_advice {
                    member["recommendations"] = document::recommendations(
                        &points,
                        &subject,
                        api.records.gets_java_options(&experiment, &subject),
                    );
                }
                (if subject.is_empty() { experiment.subject.namespace.clone() } else { subject }, member)
            },
        );
        let members: Value = members.collect();
        let mut object = document::object(&experiment, &registration);
        (object["containers"], object["namespaces"]) =
            if experiment.is_of_namespace() { (json!({}), members) } else { (members, json!({})) };
        listed.push(described(&experiment, &registration, object));
    }
    Ok(answer(200, listed.into()))
}

fn is_wanted(filter: &Value, experiment: &Experiment, registration: &Registration) -> bool {
    let is = |wanted: &Value, actual: &str| wanted.as_str().is_none_or(|wanted| wanted == actual);
    let object = &filter["kubernetes_objects"][0];
    is(&filter["cluster_name"], registration.cluster_name.as_deref().unwrap_or_default())
        && is(&object["type"], &registration.kind)
        && is(&object["name"], &experiment.subject.name)
        && is(&object["namespace"], &experiment.subject.namespace)
        && object["containers"]
            .items()
            .iter()
            .all(|container| registration.containers.contains_key(container["container_name"].text()))
}

pub fn described(experiment: &Experiment, registration: &Registration, object: Value) -> Value {
    let is_remote = experiment.source == UsageSource::Pushed;
    let [created, updated] =
        [&experiment.created_at, &experiment.updated_at].map(|moment| time_text(clock::seconds(moment) * 1000));
    let terms = &registration.terms;
    let models = &registration.profiles;
    let (terms, models) = if experiment.mode == Mode::Monitor {
        (json!(terms), json!(models))
    } else {
        (json!([experiment.settings.term]), json!([experiment.settings.profile]))
    };
    without_nulls(json!({
        "version": registration.version, "experiment_name": experiment.name, "experiment_id": experiment.id.to_string(),
        "cluster_name": registration.cluster_name, "mode": experiment.mode,
        "target_cluster": if is_remote { "remote" } else { "local" },
        "experiment_type": document::experiment_type(experiment), "status": "IN_PROGRESS",
        "performance_profile": registration.performance_profile, "metadata_profile": registration.metadata_profile,
        "datasource": registration.datasource, "slo": registration.slo, "kubernetes_objects": [object],
        "trial_settings": {"measurement_duration": format!("{}min", registration.minutes)},
        "recommendation_settings": {
            "threshold": registration.threshold, "term_settings": {"terms": terms}, "model_settings": {"models": models}
        },
        "experiment_usecase_type": {
            "remote_monitoring": is_remote, "local_monitoring": !is_remote, "local_experiment": false
        },
        "validation_data": {
            "success": true,
            "message": "Registered successfully with Kruize! View registered experiments at /listExperiments"
        },
        "creation_date": created, "update_date": updated,
    }))
}
