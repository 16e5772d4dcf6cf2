//! Pods and pod specs as the engine sees them.

use plimsoll_engine::inventory::{Container, Counts, GpuClaim, MemorySetting, Pod, PodShape, Resource, Server};
use plimsoll_engine::mig::is_gpu_resource;
use plimsoll_engine::review::resources_of;
use plimsoll_model::{ContainerRole, Field, Quantities, Resources};
use serde::Deserialize;
use serde_json::Value;

use crate::flags::{FLAGS_FIELD, MEMORY_FIELD};
use crate::resource_list::{amount, counts};
use crate::trim::{BOOST_PREFIX, HEAP_FIELD, SERVER_FIELD};
use crate::{Json, scheduling};

pub fn pod(object: &Value) -> Pod {
    let status = &object["status"];
    let containers = status["containerStatuses"].items().iter().chain(status["initContainerStatuses"].items());
    let condition = |name: &str| status["conditions"].items().iter().find(|condition| condition["type"] == name);
    let unscheduled = condition("PodScheduled").and_then(|scheduled| scheduled["reason"].as_str());
    let waiting = containers.clone().find_map(|container| container["state"]["waiting"]["reason"].as_str());
    let restarts = containers.clone().filter_map(|container| container["lastState"]["terminated"]["finishedAt"].time());
    let terminating = object["metadata"].get("deletionTimestamp").is_some();
    let sigkills = containers.clone().filter_map(|container| {
        // The kubelet itself kills a container that outstays its grace period.
        let last = (!terminating).then_some(&container["state"]["terminated"]);
        let mut ends = last.into_iter().chain([&container["lastState"]["terminated"]]);
        let killed = ends.find(|end| end["exitCode"] == 137 && end["reason"] != "OOMKilled")?;
        Some((container["name"].text().to_owned(), killed["finishedAt"].time()?))
    });
    let oom_kills = containers.filter_map(|container| {
        let ends = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
        let killed = ends.into_iter().find(|end| end["reason"] == "OOMKilled")?;
        Some((container["name"].text().to_owned(), killed["finishedAt"].time()?))
    });
    let apps = object["spec"]["containers"].items();
    let unresized = apps.iter().filter_map(|app| {
        let value = status["containerStatuses"]
            .items()
            .iter()
            .find(|container_status| container_status["name"] == app["name"])?;
        // An older kubelet reports nothing.
        let reported = resources(&value["resources"]);
        (reported != Resources::default() && reported != resources(&app["resources"]))
            .then(|| (app["name"].text().to_owned(), reported))
    });
    let resize_obstacle = ["PodResizePending", "PodResizeInProgress"]
        .into_iter()
        .find_map(|name| condition(name).filter(|condition| condition["status"] == "True")?["reason"].as_str());
    let resize_restarts = apps.iter().flat_map(|app| {
        let policies =
            app["resizePolicy"].items().iter().filter(|policy| policy["restartPolicy"] == "RestartContainer");
        policies.map(move |policy| {
            (
                app["name"].text().to_owned(),
                if policy["resourceName"] == "cpu" { Resource::Cpu } else { Resource::Memory },
            )
        })
    });
    let ready = condition("Ready").filter(|ready| ready["status"] == "True");
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    Pod {
        boosted: annotations.filter_map(|(key, _)| Some(key.strip_prefix(BOOST_PREFIX)?.to_owned())).collect(),
        unresized: unresized.collect(),
        resize_obstacle: resize_obstacle.map(str::to_owned),
        resize_restarts: resize_restarts.collect(),
        name: object.name().to_owned(),
        uid: object["metadata"]["uid"].text().to_owned(),
        labels: object.labels(),
        node: object["spec"]["nodeName"].as_str().map(str::to_owned),
        created: object["metadata"]["creationTimestamp"].time().unwrap_or_default(),
        finished: matches!(status["phase"].text(), "Succeeded" | "Failed"),
        succeeded: status["phase"] == "Succeeded",
        ready: ready.is_some(),
        ready_since: ready.and_then(|ready| ready["lastTransitionTime"].time()),
        terminating,
        obstacle: unscheduled.or(waiting).map(str::to_owned),
        restarted_at: restarts.max(),
        shape: shape(&object["spec"]),
        oom_kills: oom_kills.collect(),
        sigkills: sigkills.collect(),
        peak_use: None,
        protection: scheduling::protection(object),
        local_volume: scheduling::local_volume(object),
        is_sized_by_vpa: object["metadata"]["annotations"].get("vpaObservedContainers").is_some(),
        is_mirror: object["metadata"]["annotations"].get("kubernetes.io/config.mirror").is_some(),
    }
}

pub fn shape(spec: &Value) -> PodShape {
    let container = |container: &Value, role| Container {
        name: container["name"].text().to_owned(),
        role,
        resources: resources(&container["resources"]),
        memory_settings: memory_settings(container),
        literals: container[FLAGS_FIELD].read(),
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
        has_deadline: spec.get("activeDeadlineSeconds").is_some(),
        priority_class: spec["priorityClassName"].as_str().map(str::to_owned),
        grace_seconds: spec["terminationGracePeriodSeconds"].count(),
        has_memory_volume: spec["volumes"].items().iter().any(|volume| volume["emptyDir"]["medium"] == "Memory"),
        extended: extended(spec),
        gpus: gpus(spec),
        placement: scheduling::placement(spec),
    }
}

fn memory_settings(container: &Value) -> Vec<MemorySetting> {
    let stored = container[MEMORY_FIELD].items().iter().chain(container.get(HEAP_FIELD));
    stored.map(|setting| MemorySetting::deserialize(setting).unwrap_or(MemorySetting::Unreadable)).collect()
}

fn gpus(spec: &Value) -> Vec<GpuClaim> {
    let claims = spec["initContainers"].items().iter().chain(spec["containers"].items()).flat_map(|container| {
        let limits = counts(&container["resources"]["limits"]).into_iter();
        limits.filter(|(name, count)| is_gpu_resource(name) && *count > 0.0).map(|(resource, count)| GpuClaim {
            container: container["name"].text().into(),
            resource,
            count: (count as usize).min(1024),
            server: Server::deserialize(&container[SERVER_FIELD]).ok(),
        })
    });
    claims.collect()
}

/// Counted like CPU and memory: the most that the containers need at one time. A limit alone is also the request.
fn extended(spec: &Value) -> Counts {
    let mut running = Counts::new();
    let mut most = Counts::new();
    let init = spec["initContainers"]
        .items()
        .iter()
        .map(|init_container| (init_container, init_container["restartPolicy"] == "Always"));
    for (container, keeps_running) in init.chain(spec["containers"].items().iter().map(|container| (container, true))) {
        let mut entries = counts(&container["resources"]["limits"]);
        entries.extend(counts(&container["resources"]["requests"]));
        for (name, count) in
            entries.into_iter().filter(|(name, count)| *count > 0.0 && !matches!(&**name, "cpu" | "memory"))
        {
            let total = running.get(&name).unwrap_or(&0.0) + count;
            most.insert(name.clone(), total.max(most.get(&name).copied().unwrap_or(0.0)));
            running.extend(keeps_running.then_some((name, total)));
        }
    }
    most
}

/// The CPU and memory settings under a `resources` field, as they are spelled there.
pub fn quantities(resources: &Value) -> Quantities {
    let spelled = |&field: &Field| match &resources[field.path().0][field.path().1] {
        Value::String(text) => Some((field, text.clone())),
        Value::Number(number) => Some((field, number.to_string())),
        _ => None,
    };
    Field::ALL.iter().filter_map(spelled).collect()
}

fn resources(resources: &Value) -> Resources {
    resources_of(&quantities(resources))
}
