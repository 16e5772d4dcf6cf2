//! The answers of Kruize's MCP tools, cut from those of its routes.

use plimsoll_app::{AppError, AppResult};
use plimsoll_model::Caller;
use serde_json::{Value, json};

use super::document;
use super::wire::{Parameters, Status};
use crate::cluster::Json;
use crate::experiments::Laboratory;

/// Its CPU is under a millicore, or nought.
const IDLE_NOTICES: [&str; 2] = ["323001", "323002"];

fn advice(recommendations: &Value, profile: &str) -> (Value, Vec<Value>) {
    let newest =
        recommendations["data"].as_object().and_then(|own| own.values().next_back()).cloned().unwrap_or_default();
    let terms = newest["recommendation_terms"].as_object().into_iter().flatten().filter_map(|(name, term)| {
        let engine = term["recommendation_engines"].get(profile)?;
        Some(json!({
            "term": name, "durationInHours": term["duration_in_hours"], "config": engine["config"], "variation": engine["variation"],
            "notifications": engine["notifications"],
        }))
    });
    (newest["current"].clone(), terms.collect())
}

pub async fn answer(lab: &Laboratory, caller: &Caller, tool: &str, arguments: &Value) -> AppResult<Vec<Value>> {
    let failed = |Status(_, message)| AppError::Failed(message);
    let mut rows = Vec::new();
    for experiment in lab.listed(caller, &Parameters::default()).await.map_err(failed)? {
        let (registration, id) = (lab.registration(&experiment).await.map_err(failed)?, &experiment.subject);
        let kind = document::experiment_type(&experiment);
        if tool == "listAllExperiments" {
            rows.push(json!({
                "experiment_name": experiment.name, "experiment_type": kind, "cluster_name": registration.cluster_name,
                "namespace": id.namespace, "mode": experiment.mode, "status": "IN_PROGRESS",
            }));
            continue;
        }
        let whole = document::document(
            lab,
            &experiment,
            &registration,
            &lab.stored_points(&experiment, None, true).await.map_err(failed)?,
        );
        if tool == "listAllRecommendations" {
            rows.push(whole);
            continue;
        }
        for container in whole["kubernetes_objects"][0]["containers"].items() {
            let profile = if tool.starts_with("getPerformance") { "performance" } else { "cost" };
            let (current, terms) = advice(&container["recommendations"], profile);
            let mut row = json!({"namespace": id.namespace, "containerName": container["container_name"], "experimentName": experiment.name});
            let is_listed = if tool == "getIdleWorkloads" {
                (row["workloadName"], row["workloadType"]) = (id.name.clone().into(), registration.kind.clone().into());
                terms.iter().any(|term| IDLE_NOTICES.iter().any(|code| term["notifications"].get(code).is_some()))
            } else {
                (row["experimentType"], row["currentUsage"]) = (kind.into(), current);
                row["notifications"] = container["recommendations"]["notifications"].clone();
                arguments["containerName"] == container["container_name"]
                    && ["", &id.namespace].contains(&arguments["namespace"].text())
            };
            if tool != "getIdleWorkloads" || arguments["includeRecommendations"] == true {
                row[format!("{profile}Recommendations")] = terms.into();
            }
            rows.extend(is_listed.then_some(row));
        }
    }
    Ok(rows)
}
