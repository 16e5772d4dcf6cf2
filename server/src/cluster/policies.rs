//! HPAs, LimitRanges, quotas and disruption budgets as the engine sees them.

use plimsoll_engine::inventory::{
    Autoscaler, Bounds, DisruptionBudget, LimitRange, Quota, Requirement, Resource, Selector, UtilizationTarget,
};
use plimsoll_model::WorkloadId;
use serde::Deserialize;
use serde_json::Value;

use super::{Json, counts};

pub fn autoscaler(object: Value) -> Autoscaler {
    let (spec, target) = (&object["spec"], &object["spec"]["scaleTargetRef"]);
    let utilization = spec["metrics"].items().iter().filter_map(|metric| {
        let source = metric.get("resource").or(metric.get("containerResource"))?;
        Some(UtilizationTarget {
            resource: match source["name"].text() {
                "cpu" => Resource::Cpu,
                "memory" => Resource::Memory,
                _ => return None,
            },
            container: source["container"].as_str().map(str::to_owned),
            percent: source["target"]["averageUtilization"].count()?,
        })
    });
    Autoscaler {
        name: object.name().to_owned(),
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
        let (namespace, name) = (object.namespace().to_owned(), object.name().to_owned());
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
