//! Karpenter's NodePool: generating one, and the fields that can be edited.

use std::collections::BTreeSet;

use plimsoll_changes::objects::{Path, field, set};
use plimsoll_cluster::resources::karpenter::{NodePoolSpec, NodeRequirement};
use plimsoll_cluster::{Json, Kind};
use plimsoll_engine::inventory::{ARCH, CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use plimsoll_engine::nodes::cloud::Cloud;
use plimsoll_engine::nodes::what_if::PoolAnswer;
use plimsoll_model::{Amount, AppError, AppResult, GIB};
use serde_json::{Value, json};

const SETTINGS: [&str; 4] = ["limits", "requirements", "disruption", "expireAfter"];
/// How the providers' labels that describe a type start. A rule on one could forbid the mix.
const TYPE_LABELS: [&str; 6] = [
    "karpenter.k8s.aws/instance-",
    "eks.amazonaws.com/instance-",
    "karpenter.azure.com/sku-",
    "karpenter.k8s.gcp/instance-",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/arch",
];
/// Karpenter starts replacements before it drains, and workloads grow.
const LIMIT_FACTOR: f64 = 2.0;

pub fn path(setting: &str) -> Path {
    let parents: &[_] =
        if matches!(setting, "limits" | "disruption") { &["spec"] } else { &["spec", "template", "spec"] };
    parents.iter().chain([&setting]).map(|&name| name.into()).collect()
}

pub fn settings_of(pool: &Value) -> Value {
    SETTINGS
        .into_iter()
        .map(|name| (name, field(pool, &path(name)).clone()))
        .filter(|(_, value)| !value.is_null())
        .collect()
}

fn blank(name: &str) -> Value {
    json!({"apiVersion": Kind::NODE_POOL.api_version, "kind": Kind::NODE_POOL.kind, "metadata": {"name": name}})
}

/// A NodePool that holds only the settings, and their paths.
pub fn with_settings(name: &str, settings: Value) -> AppResult<(Value, Vec<Path>)> {
    let invalid = || AppError::Invalid(format!("The settings are a map with any of: {}.", SETTINGS.join(", ")));
    let settings = settings
        .as_object()
        .filter(|entries| entries.keys().all(|name| SETTINGS.contains(&name.as_str())))
        .ok_or_else(invalid)?;
    let mut pool = blank(name);
    for (name, value) in settings.iter() {
        set(&mut pool, &path(name), value.clone());
    }
    // Each part of `disruption` is set by itself, so that budgets that were left out stay.
    let paths = settings.iter().flat_map(|(name, value)| match value.as_object().filter(|_| name == "disruption") {
        Some(parts) => parts.keys().map(|part| [path(name), vec![part.clone()]].concat()).collect::<Vec<_>>(),
        None => vec![path(name)],
    });
    Ok((pool, paths.collect()))
}

fn one_of(key: &str, values: BTreeSet<&str>) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

/// How many values of a label the types have between them. Zero where that is not known.
fn variety(key: &str, types: &BTreeSet<&str>, arches: &BTreeSet<&str>) -> usize {
    let parts = types.iter().filter_map(|name| name.split_once('.'));
    match key {
        _ if key == INSTANCE_TYPE => types.len(),
        _ if key == ARCH => arches.len(),
        _ if key.ends_with("/instance-family") => parts.map(|(family, _)| family).collect::<BTreeSet<_>>().len(),
        _ if key.ends_with("/instance-size") => parts.map(|(_, size)| size).collect::<BTreeSet<_>>().len(),
        _ if key.ends_with("/instance-category") => {
            parts.filter_map(|(family, _)| family.split(char::is_numeric).next()).collect::<BTreeSet<_>>().len()
        }
        _ => 0,
    }
}

/// A pool's requirements with those about types replaced. They stay as they are if the types would break a
/// `minValues`, since Karpenter would then launch nothing.
fn retyped(old: &[Value], types: BTreeSet<&str>, arches: BTreeSet<&str>, adds_spot: bool) -> Vec<Value> {
    let mut new = vec![one_of(INSTANCE_TYPE, types.clone()), one_of(ARCH, arches.clone())];
    for value in old {
        let requirement: NodeRequirement = value.read();
        let key = requirement.key.as_str();
        if ![INSTANCE_TYPE, ARCH].contains(&key) && !TYPE_LABELS.iter().any(|start| key.starts_with(start)) {
            new.push(if key == CAPACITY_TYPE && adds_spot { with_spot(value) } else { value.clone() });
        } else if let Some(least) = requirement.min_values {
            if (variety(key, &types, &arches) as u64) < least {
                return old.to_vec();
            }
            let lacks_minimum = |other: NodeRequirement| other.key == key && other.min_values.is_none();
            match new.iter().map(Json::read).position(lacks_minimum) {
                Some(at) => new[at]["minValues"] = least.into(),
                None => new.push(json!({"key": key, "operator": "Exists", "minValues": least})),
            }
        }
    }
    new
}

fn with_spot(requirement: &Value) -> Value {
    let mut edited = requirement.clone();
    let NodeRequirement { operator, mut values, .. } = requirement.read();
    match operator.as_str() {
        "In" if !values.iter().any(|capacity_type| capacity_type == "spot") => values.push("spot".into()),
        "NotIn" => values.retain(|capacity_type| capacity_type != "spot"),
        _ => return edited,
    }
    edited["values"] = values.into();
    edited
}

/// For one of Karpenter's own pools, that NodePool with new requirements, since pods may select it by name.
pub fn generate(pool: &str, is_karpenters: bool, answer: &PoolAnswer, existing: &[Value]) -> Value {
    let types: BTreeSet<&str> = answer.types.keys().copied().collect();
    let arches: BTreeSet<&str> = answer.types.values().map(|instance_type| instance_type.arch.as_str()).collect();
    // The mix has new spot nodes only where the what-if asked for them.
    let adds_spot = answer.best.iter().any(|node| node.is_new && node.is_spot);
    let value = existing.iter().find(|node_pool| is_karpenters && node_pool.name() == pool);
    if let Some(value) = value {
        let requirements = retyped(field(value, &path("requirements")).items(), types, arches, adds_spot);
        let mut edited = blank(pool);
        edited["spec"] = value.spec();
        set(&mut edited, &path("requirements"), requirements.into());
        return edited;
    }
    let todays = answer.today.iter().map(|node| if node.is_spot { "spot" } else { "on-demand" });
    let capacity = todays.chain(adds_spot.then_some("spot")).collect();
    let mut requirements = vec![one_of(INSTANCE_TYPE, types), one_of(ARCH, arches), one_of(CAPACITY_TYPE, capacity)];
    let zones = &answer.traits.zones;
    requirements.extend((!zones.is_empty()).then(|| one_of(ZONE, zones.iter().map(String::as_str).collect())));
    let plain: String =
        pool.to_lowercase().chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(50).collect();
    // Under another name than the old group's, so that the two stay apart while both exist.
    let mut generated = blank(&format!("{}-karpenter", plain.trim_matches('-')));

    let class = existing.first().and_then(|other| other.spec::<NodePoolSpec>().template.spec.node_class_ref);
    let of_types = || answer.types.keys().find_map(|name| Cloud::of_type(name));
    let (group, kind) = answer.cloud.or_else(of_types).unwrap_or(Cloud::Aws).node_class();
    let class = class.unwrap_or(json!({"group": group, "kind": kind, "name": "default"}));
    let most =
        answer.best.iter().filter_map(|node| node.instance).map(|instance_type| instance_type.size).sum::<Amount>()
            * LIMIT_FACTOR;
    generated["spec"] = json!({
        "template": {"spec": {"nodeClassRef": class, "requirements": requirements}},
        "limits": {"cpu": most.cores.ceil().to_string(), "memory": format!("{}Gi", (most.bytes / GIB).ceil())},
        "disruption": {
            "consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "5m", "budgets": [{"nodes": "10%"}]
        },
    });
    // Karpenter and the kubelet set these themselves.
    let given =
        ["kubernetes.io/", "node.kubernetes.io/instance-type", "topology.", "karpenter.", "kubernetes.azure.com/sku-"];
    let is_own = |key: &String| !given.iter().any(|start| key.starts_with(start));
    let labels: Value = answer.traits.labels.clone().into_iter().filter(|(key, _)| is_own(key)).collect();
    if labels != json!({}) {
        generated["spec"]["template"]["metadata"] = json!({"labels": labels});
    }
    if !answer.traits.taints.is_empty() {
        generated["spec"]["template"]["spec"]["taints"] = json!(answer.traits.taints);
    }
    generated
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retype(old: &[Value], adds_spot: bool) -> Vec<Value> {
        retyped(old, ["c6i.large", "m6i.large"].into(), ["amd64"].into(), adds_spot)
    }

    #[test]
    fn capacity_types_stay_but_for_spot_that_was_asked_for() {
        let only = |name: &'static str| [one_of(CAPACITY_TYPE, [name].into())];
        assert_eq!(retype(&only("spot"), false)[2..], only("spot"));
        assert_eq!(retype(&only("reserved"), false)[2..], only("reserved"));
        assert_eq!(retype(&only("reserved"), true)[2]["values"], json!(["reserved", "spot"]));
    }

    #[test]
    fn rules_about_types_go_and_their_min_values_stay() {
        let family = "karpenter.k8s.aws/instance-family";
        let old =
            |least: u64| [json!({"key": family, "operator": "In", "values": ["r5", "r6i", "r7i"], "minValues": least})];
        assert_eq!(retype(&old(2), false)[2], json!({"key": family, "operator": "Exists", "minValues": 2}));
        assert_eq!(retype(&old(3), false), old(3));
        assert_eq!(retype(&[one_of("eks.amazonaws.com/instance-category", ["r"].into())], false).len(), 2);
    }

    #[test]
    fn budgets_that_are_left_out_are_not_touched() {
        let (_, paths) = with_settings("main", json!({"disruption": {"consolidateAfter": "1h"}})).unwrap();
        assert_eq!(paths, [["spec", "disruption", "consolidateAfter"]]);
    }
}
