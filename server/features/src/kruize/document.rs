//! Kruize's recommendation document.

use std::collections::BTreeMap;

use plimsoll_engine::kruize::{EngineAnswer, Four, Point, TermAnswer, box_width, window};
use plimsoll_model::{ContainerRole, Experiment, Field, UsageSource};
use serde_json::{Value, json};

use super::Registration;
use super::wire::{time_text, without_nulls};
use crate::kruize::KruizeRecords;

const NOT_ENOUGH_DATA: u32 = 120_001;

fn notice(code: u32) -> (String, Value) {
    let message = match code {
        111_000 => "Recommendations are available",
        111_101 => "Short term recommendations are available",
        111_102 => "Medium term recommendations are available",
        111_103 => "Long term recommendations are available",
        112_101 => "Cost recommendations are available",
        112_102 => "Performance recommendations are available",
        112_104 => "Runtime recommendations are available",
        128_001 => "A MIG profile is recommended",
        221_001 => "The number of pods is zero",
        223_001 => "A current CPU amount is missing",
        223_002 => "A current CPU amount is not positive",
        224_001 => "A current memory amount is missing",
        224_002 => "A current memory amount is not positive",
        323_001 => "CPU usage is at most a millicore, so no CPU is recommended",
        323_002 => "CPU usage is zero, so no CPU is recommended",
        323_004 => "The CPU request is within the threshold",
        323_005 => "The CPU limit is within the threshold",
        324_001 => "Memory usage is zero, so no memory is recommended",
        324_003 => "The memory request is within the threshold",
        324_004 => "The memory limit is within the threshold",
        328_001 => "This accelerator is not supported",
        423_001 => "The CPU limit is not set",
        523_001 => "The CPU request is not set",
        524_001 => "The memory request is not set",
        524_002 => "The memory limit is not set",
        _ => "There is not enough data for a recommendation",
    };
    let kind = ["info", "error", "notice", "warning", "critical"][(code as usize / 100_000).clamp(1, 5) - 1];
    (code.to_string(), json!({"type": kind, "message": message, "code": code}))
}

fn notices(codes: impl IntoIterator<Item = u32>) -> Value {
    codes.into_iter().map(notice).collect()
}

fn resources(point: &Point, values: Four) -> Value {
    let mut resources = json!({});
    for (field, amount) in Field::ALL.iter().zip(values).filter(|(_, amount)| amount.is_some()) {
        let format = if field.is_cpu() { &point.cpu_unit } else { &point.memory_unit };
        resources[field.path().0][field.path().1] = json!({"amount": amount, "format": format});
    }
    resources
}

fn engine(point: &Point, engine: &EngineAnswer, is_jvm: bool) -> (&'static str, Value) {
    let mut body = json!({"pods_count": engine.pods, "confidence_level": 0.0});
    body["config"] = resources(point, engine.config);
    body["variation"] = resources(point, engine.variation);
    let environment = super::java::environment(point, engine).filter(|_| is_jvm);
    body["notifications"] = notices(engine.notices.iter().copied().chain(environment.as_ref().map(|_| 112_104)));
    if let Some(environment) = environment {
        body["config"]["env"] = environment;
    }
    if let Some(profile) = &engine.mig {
        body["config"]["limits"][format!("nvidia.com/mig-{profile}")] = json!({"amount": 1.0, "format": "cores"});
    }
    (engine.profile.key(), body)
}

fn term(point: &Point, TermAnswer { term, hours, engines, boxes }: &TermAnswer, is_jvm: bool) -> (String, Value) {
    let mut body = json!({"duration_in_hours": hours, "notifications": notices([NOT_ENOUGH_DATA])});
    if !engines.is_empty() {
        let start = point.end - window(*term);
        let figures = |[min, q1, median, q3, max]: [f64; 5], format| {
            json!({
                "min": min, "q1": q1, "median": median, "q3": q3, "max": max, "format": format
            })
        };
        let plots = (1..).zip(boxes).map(|(number, value)| {
            let both = value.map(|[cpu, memory]| {
                [("cpuUsage", figures(cpu, &point.cpu_unit)), ("memoryUsage", figures(memory, &point.memory_unit))]
            });
            (time_text(start + number * box_width(*term)), both.into_iter().flatten().collect::<Value>())
        });
        body["notifications"] = notices(engines.iter().map(|engine_answer| 112_101 + engine_answer.profile as u32));
        body["monitoring_start_time"] = time_text(start).into();
        body["recommendation_engines"] =
            engines.iter().map(|engine_answer| engine(point, engine_answer, is_jvm)).collect();
        body["plots"] = json!({"datapoints": boxes.len()});
        body["plots"]["plots_data"] = plots.collect();
    }
    (format!("{}_term", term.key()), body)
}

pub fn has_advice(point: &Point) -> bool {
    point.terms.iter().any(|term| !term.engines.is_empty())
}

pub fn recommendations(points: &[Point], subject: &str, is_jvm: bool) -> Value {
    let data = points.iter().filter(|point| point.subject == subject && has_advice(point)).map(|point| {
        let mut body = json!({"monitoring_end_time": time_text(point.end), "current": resources(point, point.current)});
        body["notifications"] = notices(point.notices.iter().copied());
        body["recommendation_terms"] = point.terms.iter().map(|term_answer| term(point, term_answer, is_jvm)).collect();
        (time_text(point.end), body)
    });
    let data: serde_json::Map<_, _> = data.collect();
    let mut body =
        json!({"version": "1.0", "notifications": notices([if data.is_empty() { NOT_ENOUGH_DATA } else { 111_000 }])});
    body["data"] = data.into();
    body
}

pub fn experiment_type(experiment: &Experiment) -> &'static str {
    if experiment.is_of_namespace() { "namespace" } else { "container" }
}

/// The Kubernetes object, without its containers.
pub fn object(experiment: &Experiment, registration: &Registration) -> Value {
    let id = &experiment.subject;
    if experiment.is_of_namespace() {
        json!({"namespace": id.namespace})
    } else {
        json!({"type": registration.kind, "name": id.name, "namespace": id.namespace})
    }
}

/// Each container, or the namespace, by its subject's name.
pub fn members(
    records: &KruizeRecords,
    experiment: &Experiment,
    registration: &Registration,
    points: &[Point],
) -> BTreeMap<String, Value> {
    if experiment.is_of_namespace() {
        return [(String::new(), json!({"namespace": experiment.subject.namespace}))].into();
    }
    let results = records
        .instance
        .results()
        .ok()
        .filter(|_| registration.containers.is_empty() && experiment.source == UsageSource::Collected);
    let live = results
        .iter()
        .filter_map(|results| results.inventory.workloads.get(&experiment.subject))
        .flat_map(|workload| workload.containers());
    let live = live.filter(|container| container.role != ContainerRole::Init).map(|container| &container.name);
    let names = registration.containers.keys().chain(points.iter().map(|point| &point.subject)).chain(live);
    let member = |name: &String| {
        without_nulls(json!({"container_name": name, "container_image_name": registration.containers.get(name)}))
    };
    names.map(|name| (name.clone(), member(name))).collect()
}

pub fn document(
    records: &KruizeRecords,
    experiment: &Experiment,
    registration: &Registration,
    points: &[Point],
) -> Value {
    let members = members(records, experiment, registration, points).into_iter().map(|(subject, mut member)| {
        member["recommendations"] = recommendations(points, &subject, records.gets_java_options(experiment, &subject));
        member
    });
    let mut object = object(experiment, registration);
    let mut members = members.collect::<Vec<_>>();
    if experiment.is_of_namespace() {
        object["namespaces"] = members.remove(0);
    }
    object["containers"] = members.into();
    let name = &experiment.name;
    let cluster = &registration.cluster_name;
    let mut document = without_nulls(json!({
        "version": "v2.0", "experiment_name": name, "cluster_name": cluster,
        "experiment_type": experiment_type(experiment)
    }));
    document["kubernetes_objects"] = vec![object].into();
    document
}
