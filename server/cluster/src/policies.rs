//! LimitRanges, quotas and disruption budgets as the engine sees them.

use plimsoll_engine::inventory::{Bounds, DisruptionBudget, LimitRange, Quota, Requirement, Selector};
use serde::Deserialize;
use serde_json::Value;

use crate::{Json, counts};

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
