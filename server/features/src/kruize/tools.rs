//! The answers of Kruize's MCP tools, cut from those of its routes.

use plimsoll_cluster::Json;
use plimsoll_model::{AppError, AppResult, Caller, Profile};
use serde_json::{Value, json};

use super::wire::{Parameters, Status};
use super::{KruizeApi, document};

/// Its CPU is under a millicore, or nought.
const IDLE_NOTICES: [&str; 2] = ["323001", "323002"];

pub enum Question {
    Experiments,
    Recommendations,
    /// In any namespace, if `namespace` is empty.
    Container {
        name: String,
        namespace: String,
        profile: Profile,
    },
    Idle {
        with_recommendations: bool,
    },
}

fn advice(recommendations: &Value, profile: &str) -> (Value, Vec<Value>) {
    let newest =
        recommendations["data"].as_object().and_then(|data| data.values().next_back()).cloned().unwrap_or_default();
    let terms = newest["recommendation_terms"].as_object().into_iter().flatten().filter_map(|(name, term)| {
        let engine = term["recommendation_engines"].get(profile)?;
        Some(json!({
            "term": name, "durationInHours": term["duration_in_hours"], "config": engine["config"],
            "variation": engine["variation"],
            "notifications": engine["notifications"],
        }))
    });
    (newest["current"].clone(), terms.collect())
}

pub async fn answer(api: &KruizeApi, caller: &Caller, question: &Question) -> AppResult<Vec<Value>> {
    let failed = |Status(_, message)| AppError::Failed(message);
    let mut rows = Vec::new();
    for experiment in api.listed(caller, &Parameters::default()).await.map_err(failed)? {
        let registration = api.records.registration(&experiment).await.map_err(failed)?;
        let id = &experiment.subject;
        let kind = document::experiment_type(&experiment);
        if matches!(question, Question::Experiments) {
            rows.push(json!({
                "experiment_name": experiment.name, "experiment_type": kind, "cluster_name": registration.cluster_name,
                "namespace": id.namespace, "mode": experiment.mode, "status": "IN_PROGRESS",
            }));
            continue;
        }
        let whole = document::document(
            &api.records,
            &experiment,
            &registration,
            &api.records.stored_points(&experiment, None, true).await.map_err(failed)?,
        );
        if matches!(question, Question::Recommendations) {
            rows.push(whole);
            continue;
        }
        for container in whole["kubernetes_objects"][0]["containers"].items() {
            let profile = match question {
                Question::Container { profile, .. } => profile.key(),
                _ => Profile::Cost.key(),
            };
            let (current, terms) = advice(&container["recommendations"], profile);
            let mut row = json!({
                "namespace": id.namespace, "containerName": container["container_name"],
                "experimentName": experiment.name
            });
            let is_listed = if let Question::Container { name, namespace, .. } = question {
                row["experimentType"] = kind.into();
                row["currentUsage"] = current;
                row["notifications"] = container["recommendations"]["notifications"].clone();
                container["container_name"] == *name && (namespace.is_empty() || *namespace == id.namespace)
            } else {
                row["workloadName"] = id.name.clone().into();
                row["workloadType"] = registration.kind.clone().into();
                terms.iter().any(|term| IDLE_NOTICES.iter().any(|code| term["notifications"].get(code).is_some()))
            };
            if !matches!(question, Question::Idle { with_recommendations: false }) {
                row[format!("{profile}Recommendations")] = terms.into();
            }
            rows.extend(is_listed.then_some(row));
        }
    }
    Ok(rows)
}
