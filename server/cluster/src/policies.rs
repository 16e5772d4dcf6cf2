//! Autoscalers, LimitRanges, quotas and disruption budgets as the engine sees them.

use plimsoll_engine::inventory::{
    Autoscaler, Bounds, DisruptionBudget, LimitRange, Quota, Requirement, Resource, Selector, UtilizationTarget,
};
use plimsoll_model::WorkloadId;
use serde::Deserialize;
use serde_json::Value;

use crate::{Json, Kind, SectionState, Sections, counts};

/// `None` if KEDA is installed and they cannot be read.
pub fn scaled_objects(sections: &Sections) -> Option<Vec<Value>> {
    match sections.state(&Kind::SCALED_OBJECT) {
        None | Some(SectionState::Absent) => Some(Vec::new()),
        Some(_) => Some(sections.objects(&Kind::SCALED_OBJECT)?.collect()),
    }
}

pub fn scaled_target(object: &Value) -> WorkloadId {
    let target = &object["spec"]["scaleTargetRef"];
    let kind = target["kind"].as_str().filter(|kind| !kind.is_empty()).unwrap_or("Deployment");
    WorkloadId::new(object.namespace(), kind, target["name"].text())
}

/// Every HPA, and every ScaledObject that has none, as while it is paused.
pub fn autoscalers(sections: &Sections) -> Option<Vec<Autoscaler>> {
    let mut all = Vec::new();
    let mut scaled = scaled_objects(sections)?;
    for hpa in sections.objects(&Kind::HPA)? {
        let owner = hpa.controller().filter(|owner| owner["kind"] == "ScaledObject").map(|owner| owner["name"].text());
        if let Some(name) = owner.or(hpa.name().strip_prefix("keda-hpa-")) {
            scaled.retain(|object| (object.namespace(), object.name()) != (hpa.namespace(), name));
        }
        all.push(autoscaler(&hpa));
    }
    all.extend(scaled.iter().map(scaled_object));
    Some(all)
}

fn resource_named(name: &Value) -> Option<Resource> {
    match name.text() {
        "cpu" => Some(Resource::Cpu),
        "memory" => Some(Resource::Memory),
        _ => None,
    }
}

fn scaled_object(object: &Value) -> Autoscaler {
    let spec = &object["spec"];
    let utilization = spec["triggers"].items().iter().filter_map(|trigger| {
        let metadata = &trigger["metadata"];
        let value = &trigger["metadata"]["value"];
        let is_absolute = trigger["metricType"].as_str().or(metadata["type"].as_str()) == Some("AverageValue");
        Some(UtilizationTarget {
            resource: resource_named(&trigger["type"]).filter(|_| !is_absolute)?,
            container: metadata["containerName"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
            percent: value.count().or_else(|| value.text().trim().parse().ok())?,
        })
    });
    Autoscaler {
        name: object.name().to_owned(),
        is_scaled_object: true,
        target: scaled_target(object),
        min_replicas: spec["minReplicaCount"].count().unwrap_or(0),
        max_replicas: spec["maxReplicaCount"].count().unwrap_or(100),
        utilization: utilization.collect(),
    }
}

fn autoscaler(object: &Value) -> Autoscaler {
    let spec = &object["spec"];
    let target = &object["spec"]["scaleTargetRef"];
    let utilization = spec["metrics"].items().iter().filter_map(|metric| {
        let source = metric.get("resource").or(metric.get("containerResource"))?;
        Some(UtilizationTarget {
            resource: resource_named(&source["name"])?,
            container: source["container"].as_str().map(str::to_owned),
            percent: source["target"]["averageUtilization"].count()?,
        })
    });
    Autoscaler {
        name: object.name().to_owned(),
        is_scaled_object: false,
        target: WorkloadId::new(object.namespace(), target["kind"].text(), target["name"].text()),
        min_replicas: spec["minReplicas"].count().unwrap_or(1),
        max_replicas: spec["maxReplicas"].count().unwrap_or(1),
        utilization: utilization.collect(),
    }
}

/// The rules for `subject`, which is `Container` or `Pod`.
pub fn limit_ranges(object: &Value, subject: &str) -> Vec<LimitRange> {
    let range = |rules: &Value| {
        let bounds = |resource: &str| Bounds {
            min: rules["min"][resource].quantity(),
            max: rules["max"][resource].quantity(),
            default_request: rules["defaultRequest"][resource].quantity(),
            default_limit: rules["default"][resource].quantity(),
            max_ratio: rules["maxLimitRequestRatio"][resource].quantity(),
        };
        let namespace = object.namespace().to_owned();
        let name = object.name().to_owned();
        LimitRange { namespace, name, cpu: bounds("cpu"), memory: bounds("memory") }
    };
    object["spec"]["limits"].items().iter().filter(|rules| rules["type"] == subject).map(range).collect()
}

pub fn quota(object: Value) -> Quota {
    let plain = object["spec"]["scopes"].items().iter().map(|scope| Requirement::exists(scope.text()));
    let selected: Vec<Requirement> = object["spec"]["scopeSelector"]["matchExpressions"].read();
    Quota {
        scopes: plain.chain(selected).collect(),
        namespace: object.namespace().to_owned(),
        name: object.name().to_owned(),
        hard: counts(&object["spec"]["hard"]),
        used: counts(&object["status"]["used"]),
    }
}

/// A budget with no selector covers no pods.
pub fn budget(object: Value) -> Option<DisruptionBudget> {
    Some(DisruptionBudget {
        namespace: object.namespace().to_owned(),
        name: object.name().to_owned(),
        selector: Selector::deserialize(&object["spec"]["selector"]).ok()?,
        disruptions_allowed: object["status"]["disruptionsAllowed"].count(),
    })
}
