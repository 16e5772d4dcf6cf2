//! Pods and pod specs as the engine sees them.

use plimsoll_engine::inventory::{Container, Heap, LimitRange, Pod, PodShape};
use plimsoll_model::{Amount, ContainerRole, Resources};
use serde::Deserialize;
use serde_json::Value;

use super::Json;
use super::trim::HEAP_FIELD;

pub fn pod(object: &Value) -> Pod {
    let status = &object["status"];
    let containers = status["containerStatuses"].items().iter().chain(status["initContainerStatuses"].items());
    let oom_kills = containers.filter_map(|container| {
        let ends = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
        let killed = ends.into_iter().find(|end| end["reason"] == "OOMKilled")?;
        Some((container["name"].text().to_owned(), killed["finishedAt"].time()?))
    });
    Pod {
        name: object.name().to_owned(),
        labels: object.labels(),
        node: object["spec"]["nodeName"].as_str().map(str::to_owned),
        created: object["metadata"]["creationTimestamp"].time().unwrap_or_default(),
        finished: matches!(status["phase"].text(), "Succeeded" | "Failed"),
        shape: shape(&object["spec"]),
        oom_kills: oom_kills.collect(),
    }
}

pub fn shape(spec: &Value) -> PodShape {
    let container = |container: &Value, role| Container {
        name: container["name"].text().to_owned(),
        role,
        resources: resources(&container["resources"]),
        heap: Heap::deserialize(&container[HEAP_FIELD]).ok(),
    };
    let init = spec["initContainers"].items().iter().map(|init| {
        container(init, if init["restartPolicy"] == "Always" { ContainerRole::Sidecar } else { ContainerRole::Init })
    });
    PodShape {
        containers: init
            .chain(spec["containers"].items().iter().map(|app| container(app, ContainerRole::App)))
            .collect(),
        overhead: amount(&spec["overhead"]),
        pod_level: resources(&spec["resources"]),
        runs_to_completion: matches!(spec["restartPolicy"].text(), "Never" | "OnFailure"),
    }
}

pub fn amount(list: &Value) -> Amount {
    Amount { cores: list["cpu"].quantity().unwrap_or(0.0), bytes: list["memory"].quantity().unwrap_or(0.0) }
}

/// A missing request takes the limit's value, as it does when a pod is created. A limit of 0 is no limit.
fn resources(resources: &Value) -> Resources {
    let limit = |name: &str| resources["limits"][name].quantity().filter(|&limit| limit > 0.0);
    let request = |name: &str| resources["requests"][name].quantity().or(limit(name));
    Resources {
        cpu_request_cores: request("cpu"),
        cpu_limit_cores: limit("cpu"),
        memory_request_bytes: request("memory").map(whole_bytes),
        memory_limit_bytes: limit("memory").map(whole_bytes),
    }
}

/// Fills in what a LimitRange would give a pod made from this template.
pub fn apply_defaults(shape: &mut PodShape, range: &LimitRange) {
    for Container { resources, .. } in &mut shape.containers {
        resources.cpu_request_cores = resources.cpu_request_cores.or(range.cpu.default_request);
        resources.cpu_limit_cores = resources.cpu_limit_cores.or(range.cpu.default_limit);
        resources.memory_request_bytes =
            resources.memory_request_bytes.or(range.memory.default_request.map(whole_bytes));
        resources.memory_limit_bytes = resources.memory_limit_bytes.or(range.memory.default_limit.map(whole_bytes));
    }
}

fn whole_bytes(bytes: f64) -> u64 {
    bytes.ceil() as u64
}
