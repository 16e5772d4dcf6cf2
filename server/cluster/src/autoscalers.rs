//! HPAs and KEDA's ScaledObjects: as the engine sees them, and the patch that gives one other settings.

use plimsoll_engine::inventory::{
    Autoscaler, Behavior, Resource, ScalingPolicy, ScalingRules, SelectPolicy, UtilizationTarget,
};
use plimsoll_model::{HpaSettings, WorkloadId};
use serde_json::{Value, json};

use crate::{Json, Kind, SectionState, Sections};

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
        if let Some(name) = owner(&hpa).or(hpa.name().strip_prefix("keda-hpa-")) {
            scaled.retain(|object| (object.namespace(), object.name()) != (hpa.namespace(), name));
        }
        all.push(autoscaler(&hpa));
    }
    all.extend(scaled.iter().map(autoscaler));
    Some(all)
}

fn owner(hpa: &Value) -> Option<&str> {
    hpa.controller().filter(|owner| owner["kind"] == "ScaledObject").map(|owner| owner["name"].text())
}

fn is_scaled_object(object: &Value) -> bool {
    object.kind() == Kind::SCALED_OBJECT.kind
}

/// The names of the list of metrics, the minimum and the maximum.
pub fn spec_fields(object: &Value) -> [&'static str; 3] {
    match is_scaled_object(object) {
        true => ["triggers", "minReplicaCount", "maxReplicaCount"],
        false => ["metrics", "minReplicas", "maxReplicas"],
    }
}

fn resource_named(name: &Value) -> Option<Resource> {
    match name.text() {
        "cpu" => Some(Resource::Cpu),
        "memory" => Some(Resource::Memory),
        _ => None,
    }
}

fn trigger_target(trigger: &Value) -> Option<UtilizationTarget> {
    let metadata = &trigger["metadata"];
    let value = &metadata["value"];
    let is_absolute = trigger["metricType"].as_str().or(metadata["type"].as_str()) == Some("AverageValue");
    Some(UtilizationTarget {
        resource: resource_named(&trigger["type"]).filter(|_| !is_absolute)?,
        container: metadata["containerName"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
        percent: value.count().or_else(|| value.text().trim().parse().ok())?,
    })
}

fn metric_target(metric: &Value) -> Option<UtilizationTarget> {
    let source = metric.get("resource").or(metric.get("containerResource"))?;
    Some(UtilizationTarget {
        resource: resource_named(&source["name"])?,
        container: source["container"].as_str().map(str::to_owned),
        percent: source["target"]["averageUtilization"].count()?,
    })
}

/// One for each metric or trigger. `None` where that is no share of a request.
fn targets(object: &Value) -> Vec<Option<UtilizationTarget>> {
    let read = if is_scaled_object(object) { trigger_target } else { metric_target };
    object["spec"][spec_fields(object)[0]].items().iter().map(read).collect()
}

fn scaling_rules(rules: &Value, defaults: ScalingRules) -> ScalingRules {
    let policy = |policy: &Value| {
        Some(ScalingPolicy {
            is_percent: policy["type"] == "Percent",
            value: policy["value"].count()?,
            period_seconds: policy["periodSeconds"].as_i64()?,
        })
    };
    let policies: Vec<_> = rules["policies"].items().iter().filter_map(policy).collect();
    ScalingRules {
        window_seconds: rules["stabilizationWindowSeconds"].as_i64().unwrap_or(defaults.window_seconds),
        select: match rules["selectPolicy"].text() {
            "Min" => SelectPolicy::Min,
            "Disabled" => SelectPolicy::Disabled,
            _ => SelectPolicy::Max,
        },
        policies: if policies.is_empty() { defaults.policies } else { policies },
        tolerance: rules["tolerance"].quantity().unwrap_or(defaults.tolerance),
    }
}

/// From an HPA or a ScaledObject.
pub fn autoscaler(object: &Value) -> Autoscaler {
    let spec = &object["spec"];
    let is_scaled_object = is_scaled_object(object);
    let [_, minimum, maximum] = spec_fields(object).map(|field| spec[field].count());
    let targets = targets(object);
    let behavior = spec.get("behavior").map(|behavior| {
        let Behavior { up, down } = Behavior::default();
        Behavior { up: scaling_rules(&behavior["scaleUp"], up), down: scaling_rules(&behavior["scaleDown"], down) }
    });
    Autoscaler {
        name: object.name().to_owned(),
        is_scaled_object,
        owner: owner(object).map(str::to_owned),
        target: scaled_target(object),
        min_replicas: minimum.unwrap_or(if is_scaled_object { 0 } else { 1 }),
        max_replicas: maximum.unwrap_or(if is_scaled_object { 100 } else { 1 }),
        has_other_metrics: targets.iter().any(Option::is_none),
        utilization: targets.into_iter().flatten().collect(),
        behavior,
    }
}

/// The JSON patch operations that take an object from `before` to `after`. A metric is reached by its place, which a
/// `test` confirms, and is never written whole: a trigger may hold credentials. `None` if it lacks one of the metrics.
pub fn operations(object: &Value, before: &HpaSettings, after: &HpaSettings) -> Option<Vec<Value>> {
    let [list, minimum, maximum] = spec_fields(object);
    let operation =
        |op: &str, path: String, value: Value| json!({"op": op, "path": format!("/spec/{path}"), "value": value});
    let bounds =
        [(minimum, before.min_replicas, after.min_replicas), (maximum, before.max_replicas, after.max_replicas)];
    let moved = bounds.into_iter().filter(|(_, old, new)| old != new);
    let mut operations: Vec<_> = moved.map(|(field, _, count)| operation("add", field.into(), count.into())).collect();

    let targets = targets(object);
    for (key, &percent) in
        after.cpu_targets.iter().filter(|&(key, percent)| before.cpu_targets.get(key) != Some(percent))
    {
        let mut placed = targets.iter().enumerate().filter_map(|(index, target)| Some((index, target.as_ref()?)));
        let (index, target) = placed.find(|(_, target)| target.resource == Resource::Cpu && target.key() == key)?;
        let source = if target.container.is_some() { "containerResource" } else { "resource" };
        let (name, container, goal, value) = match is_scaled_object(object) {
            true => {
                ("type".into(), "metadata/containerName".into(), "metadata/value".into(), json!(percent.to_string()))
            }
            false => (
                format!("{source}/name"),
                format!("{source}/container"),
                format!("{source}/target/averageUtilization"),
                json!(percent),
            ),
        };
        let within = |field: String| format!("{list}/{index}/{field}");
        operations.push(operation("test", within(name), "cpu".into()));
        operations.extend(target.container.as_deref().map(|name| operation("test", within(container), name.into())));
        operations.push(operation("replace", within(goal), value));
    }
    Some(operations)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_moves_only_the_settings_and_holds_nothing_of_other_triggers() {
        let queue = json!({"type": "rabbitmq", "metadata": {"host": "amqp://SECRET"}});
        let cpu =
            json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": "50", "containerName": "app"}});
        let keda = json!({"kind": "ScaledObject", "spec": {"triggers": [queue, cpu]}});
        let source = json!({"name": "cpu", "container": "app", "target": {"averageUtilization": 50}});
        let metrics = json!([{"external": {"name": "SECRET"}}, {"containerResource": source}]);
        let hpa = json!({"kind": "HorizontalPodAutoscaler", "spec": {"metrics": metrics, "maxReplicas": 9}});
        let wanted = HpaSettings { min_replicas: 3, max_replicas: 12, cpu_targets: [("app".into(), 78)].into() };
        for mut object in [keda, hpa] {
            let before = autoscaler(&object);
            assert!(before.has_other_metrics);
            let patch = json!(operations(&object, &before.settings(), &wanted).unwrap());
            assert!(!patch.to_string().contains("SECRET"));
            json_patch::patch(&mut object, &patch.read::<json_patch::Patch>()).unwrap();
            assert_eq!(autoscaler(&object).settings(), wanted);
            assert!(object.to_string().contains("SECRET"));
        }
    }
}
