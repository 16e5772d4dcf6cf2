//! Karpenter's NodePool: generating one, and the fields that can be edited.

use std::collections::BTreeSet;

use plimsoll_app::{AppError, AppResult};
use plimsoll_engine::fleet::what_if::PoolAnswer;
use plimsoll_engine::inventory::{ARCH, CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use plimsoll_model::{Amount, GIB};
use serde_json::{Value, json};

use crate::changes::objects::{Path, field, set};
use crate::cluster::{Json, Kind};

const SETTINGS: [&str; 4] = ["limits", "requirements", "disruption", "expireAfter"];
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
        .filter(|own| own.keys().all(|name| SETTINGS.contains(&name.as_str())))
        .ok_or_else(invalid)?;
    let mut pool = blank(name);
    settings.iter().for_each(|(name, value)| set(&mut pool, &path(name), value.clone()));
    Ok((pool, settings.keys().map(|name| path(name)).collect()))
}

/// For one of Karpenter's own pools, that NodePool with new requirements, since pods may select it by name.
pub fn generate(pool: &str, is_karpenters: bool, answer: &PoolAnswer, existing: &[Value]) -> Value {
    let one_of = |key: &str, values: BTreeSet<&str>| json!({"key": key, "operator": "In", "values": values});
    let has_spot = answer.best.iter().chain(&answer.today).any(|node| node.is_spot);
    let mut requirements = vec![
        one_of(INSTANCE_TYPE, answer.types.keys().copied().collect()),
        one_of(ARCH, answer.types.values().map(|own| own.arch.as_str()).collect()),
        one_of(CAPACITY_TYPE, ["on-demand"].into_iter().chain(has_spot.then_some("spot")).collect()),
    ];
    let own = existing.iter().find(|own| is_karpenters && own.name() == pool);
    if let Some(own) = own {
        let is_about_types = |key: &str| {
            [INSTANCE_TYPE, ARCH, CAPACITY_TYPE].contains(&key) || key.starts_with("karpenter.k8s.aws/instance-")
        };
        let old = field(own, &path("requirements")).items().iter();
        requirements.extend(old.filter(|own| !is_about_types(own["key"].text())).cloned());
        let mut edited = blank(pool);
        edited["spec"] = own["spec"].clone();
        set(&mut edited, &path("requirements"), requirements.into());
        return edited;
    }
    let zones = &answer.traits.zones;
    requirements.extend((!zones.is_empty()).then(|| one_of(ZONE, zones.iter().map(String::as_str).collect())));
    let plain: String =
        pool.to_lowercase().chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(50).collect();
    // Under another name than the old group's, so that the two stay apart while both exist.
    let mut generated = blank(&format!("{}-karpenter", plain.trim_matches('-')));

    let class = existing.first().map(|own| own["spec"]["template"]["spec"]["nodeClassRef"].clone());
    let class = class.unwrap_or(json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}));
    let most = answer.best.iter().filter_map(|node| node.instance).map(|own| own.size).sum::<Amount>() * LIMIT_FACTOR;
    generated["spec"] = json!({
        "template": {"spec": {"nodeClassRef": class, "requirements": requirements}},
        "limits": {"cpu": most.cores.ceil().to_string(), "memory": format!("{}Gi", (most.bytes / GIB).ceil())},
        "disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "5m", "budgets": [{"nodes": "10%"}]},
    });
    // Karpenter and the kubelet set these themselves.
    let given =
        ["kubernetes.io/", "node.kubernetes.io/instance-type", "topology.", "karpenter.sh/", "karpenter.k8s.aws/"];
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
