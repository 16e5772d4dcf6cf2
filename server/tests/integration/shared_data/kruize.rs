//! Kruize's own requests and answers, replayed over HTTP.

use std::collections::BTreeMap;

use plimsoll_end2end::kruize_samples::{self as samples, Row, request};
use serde_json::{Value, json};

use crate::support::*;
use crate::team::ready;

fn server() -> Server {
    let server = ready(Server::start("serve --kruize-datasource prometheus-1,thanos"));
    server.anonymous().kruize(
        "POST /createPerformanceProfile",
        request("profiles/resource_optimization_openshift.json"),
        201,
    );
    server
}

/// The answer's values, under the samples' headings.
fn cells(point: &Value) -> BTreeMap<String, Value> {
    let members = |object: &Value| object.as_object().cloned().unwrap_or_default();
    let mut cells = BTreeMap::new();
    for (term, answer) in members(&point["recommendation_terms"]) {
        for (engine, answer) in members(&answer["recommendation_engines"]) {
            for (part, suffix, side) in [("config", ""), ("variation", "_variation")]
                .into_iter()
                .flat_map(|(part, suffix)| ["requests", "limits"].map(|side| (part, suffix, side)))
            {
                cells.extend(members(&answer[part][side]).into_iter().map(|(resource, value)| {
                    match resource.starts_with("nvidia.com/") {
                        true => (format!("{engine}_{term}_accelerator_{side}"), json!(resource)),
                        false => (format!("{engine}_{term}_{resource}_{side}{suffix}"), value["amount"].clone()),
                    }
                }));
            }
        }
        for (number, (end, boxes)) in (1..).zip(members(&answer["plots"]["plots_data"])) {
            cells.insert(format!("{term}_tz{number}"), json!(end));
            for (metric, figures) in members(&boxes) {
                cells.extend(
                    members(&figures).into_iter().map(|(figure, value)| {
                        (format!("{}t_tz{number}_{}_{figure}", &term[..1], &metric[..3]), value)
                    }),
                );
            }
        }
    }
    cells
}

fn replay(kind: &str, name: &str) {
    let server = server();
    let rows = samples::rows(&format!("{kind}/recommendations/{name}.csv.gz"));
    let boxes: BTreeMap<_, _> = samples::rows(&format!("{kind}/boxplots/{name}.csv.gz"))
        .into_iter()
        .map(|row| (row["timezone"].clone(), row))
        .collect();
    let object = |row: &Row| match kind {
        "namespace" => json!({"namespaces": {"namespace": name, "metrics": samples::metrics(row)}}),
        _ => {
            json!({
                "type": "deployment", "name": name, "namespace": name,
                "containers": [{"container_name": name, "metrics": samples::metrics(row)}]
            })
        }
    };
    let api = server.anonymous();
    api.kruize("POST /createExperiment", samples::experiment(name, &object(&rows[0])), 201);
    for batch in rows.chunks(100) {
        api.kruize(
            "POST /updateResults",
            batch.iter().map(|row| samples::record(name, &row["timezone"], object(row))).collect(),
            201,
        );
    }
    let mut compared = 0;
    for row in &rows {
        let end = &row["timezone"];
        let document = api.kruize(
            &format!("POST /updateRecommendations?experiment_name={name}&interval_end_time={end}"),
            Value::Null,
            201,
        );
        let member = &document[0]["kubernetes_objects"][0];
        let actual =
            cells(&member.get("namespaces").unwrap_or(&member["containers"][0])["recommendations"]["data"][end]);
        let is_advice = |heading: &str| heading.starts_with("cost_") || heading.starts_with("performance_");
        assert_eq!(
            actual.keys().filter(|heading| is_advice(heading) && !row.contains_key(*heading)).collect::<Vec<_>>(),
            [""; 0],
            "at {end}"
        );
        for (heading, expected) in row
            .iter()
            .chain(boxes.get(end).into_iter().flatten())
            .filter(|(heading, _)| is_advice(heading) || heading.contains("_tz"))
        {
            let is_same = match (actual.get(heading), expected.parse::<f64>()) {
                (Some(Value::Number(value)), Ok(expected)) => {
                    (value.as_f64().unwrap() - expected).abs() <= 1e-6 * expected.abs()
                }
                (value, _) => value.is_some_and(|value| value == expected),
            };
            assert!(is_same, "{heading} at {end} is {:?}, and Kruize gave {expected}", actual.get(heading));
            compared += 1;
        }
    }
    assert!(compared > 200_000, "{compared}");
}

#[test]
fn several_replicas_above_one_core() {
    replay("container", "advisor-backend-api");
}

#[test]
fn throttling_and_a_gpu() {
    replay("container", "cert-manager-openshift-routes-gpu");
}

#[test]
fn an_idle_container() {
    replay("container", "clowder-plugin");
}

#[test]
fn a_namespace() {
    replay("namespace", "cert-manager");
}

#[test]
fn the_sample_requests_have_their_stated_outcomes() {
    let server = server();
    let api = server.anonymous();
    let post = |route: &str, file: &str, status| {
        api.kruize(&format!("POST /{route}"), request(&format!("{file}.json")), status)
    };
    for (experiment, results, status) in [
        ("create_exp", "update_results", 201),
        ("create_exp", "update_results_accelerator", 201),
        ("create_exp", "multiple_results_single_exp", 201),
        ("create_exp", "mixed_bulk_results_container", 400),
        ("create_exp", "update_results_missing_metrics_single_container", 400),
        ("create_exp_namespace", "update_results_namespace", 201),
        ("create_exp_namespace", "update_results_missing_mandatory_metrics_single_namespace", 400),
    ] {
        let experiment = format!("remote/{experiment}");
        let results = format!("remote/{results}");
        post("createExperiment", &experiment, 201);
        post("createExperiment", &experiment, 409);
        post("updateResults", &results, status);
        assert_eq!(
            post("updateResults", &results, 400)["data"][0]["errors"][0]["httpcode"],
            if status == 201 { 409 } else { 400 }
        );
        api.kruize("DELETE /createExperiment", request(&format!("{experiment}.json")), 201);
    }
    post("createExperiment", "remote/create_multiple_exps", 400);
    for experiment in request("remote/create_multiple_exps.json").as_array().unwrap() {
        api.kruize("POST /createExperiment", json!([experiment]), 201);
    }
    post("updateResults", "remote/multiple_exps_results", 201);
    for (route, file, status) in [
        ("createMetricProfile", "profiles/resource_optimization_local_monitoring", 201),
        ("createMetadataProfile", "profiles/bulk_cluster_metadata_local_monitoring", 201),
        ("dsmetadata", "local/import_metadata", 201),
        ("createExperiment", "local/create_tfb_exp", 201),
        ("createExperiment", "local/create_namespace_exp", 201),
        ("createExperiment", "local/container_vpa_experiment_sysbench", 201),
        ("bulk", "local/bulk_input", 200),
    ] {
        post(route, file, status);
    }
}

#[test]
fn the_samples_and_a_trace_import() {
    let (folder, expected) = (tempfile::tempdir().unwrap(), samples::folder().join("expected"));
    let files = [
        "container/recommendations/cert-manager-openshift-routes-gpu",
        "namespace/recommendations/cert-manager",
        "../../traces/kruize_containers",
    ];
    let files = files.map(|name| format!("{}/{name}.csv.gz", expected.display())).join(" ");
    let output = plimsoll(&format!(
        "import {files} --gpu-model A100-40GB --database sqlite://{}/plimsoll.db",
        folder.path().display()
    ))
    .ok()
    .stdout;
    assert_eq!(
        (
            output.lines().count(),
            output.lines().take(2).filter(|line| line.contains("1,422 intervals, 1,422 new")).count()
        ),
        (7, 2),
        "{output}"
    );
}
