//! The demo's Karpenter objects, and the things that pin some of its nodes.

use std::collections::BTreeSet;

use plimsoll_cluster::Json;
use plimsoll_common::clock::rfc3339;
use serde_json::{Value, json};

use super::NOW;

fn team_of(namespace: &str) -> Option<&'static str> {
    match namespace {
        "storefront" | "checkout" | "search" | "staging" => Some("shop"),
        "payments" | "identity" => Some("trust"),
        "fulfilment" | "messaging" => Some("logistics"),
        "analytics" => Some("data"),
        "platform" | "monitoring" => Some("platform"),
        _ => None,
    }
}

fn ready() -> Value {
    ["Launched", "Registered", "Initialized", "ValidationSucceeded", "Ready"]
        .map(|name| json!({"type": name, "status": "True"}))
        .into()
}

pub fn node_pool(name: &str, count: usize, cores: u32, gib: u32, instance_type: &str) -> Value {
    let requirements = json!([
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": [instance_type]},
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
    ]);
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let cores = count as u32 * cores;
    let gib = count as u32 * gib;
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {
            "template": {"spec": {"nodeClassRef": class, "requirements": requirements, "expireAfter": "720h"}},
            "limits": {"cpu": (cores + 32).next_multiple_of(64).to_string()},
            "disruption": {
                "consolidationPolicy": "WhenEmpty", "consolidateAfter": "30m", "budgets": [{"nodes": "10%"}]
            },
        },
        "status": {
            "nodes": count, "resources": {"cpu": cores.to_string(), "memory": format!("{gib}Gi")}, "conditions": ready()
        },
    })
}

/// Labels the pods and namespaces with their teams, pins a few, and adds each node's NodeClaim.
pub fn complete(objects: &mut Vec<Value>) {
    let mut added = Vec::new();
    for object in objects.iter_mut() {
        let name = object.name().to_owned();
        let app = object["metadata"]["labels"]["app"].text().to_owned();
        match object["kind"].text() {
            "Node" => added.push(json!({
                "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
                "metadata": {"name": format!("{name}-claim"), "labels": object.labels()},
                "status": {"nodeName": name, "conditions": ready()},
            })),
            "Pod" => {
                if let Some(team) = team_of(object.namespace()) {
                    object["metadata"]["labels"]["team"] = team.into();
                }
                if app == "registry-cache" {
                    object["spec"]["volumes"] = json!([{"name": "layers", "emptyDir": {}}]);
                }
                if app == "sql-notebook" {
                    object["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
                    added.push(json!({
                        "apiVersion": "v1", "kind": "Event", "metadata": {"name": name, "namespace": "default"},
                        "involvedObject": {"kind": "Node", "name": object["spec"]["nodeName"]},
                        "reason": "DisruptionBlocked",
                        "message": format!("Pod {name} may not be disrupted"), "lastTimestamp": rfc3339(NOW - 240),
                    }));
                }
            }
            _ => {}
        }
    }
    let namespaces: BTreeSet<_> = objects.iter().map(Json::namespace).collect();
    added.extend(namespaces.into_iter().filter_map(|name| {
        let metadata = json!({"name": name, "labels": {"team": team_of(name)?}});
        Some(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
    }));
    objects.extend(added);
    objects.extend(buffer_and_scaler());
}

fn buffer_and_scaler() -> [Value; 2] {
    let fits = json!({"type": "Provisioning", "status": "True", "reason": "FitsExistingCapacity"});
    let buffer = json!({
        "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer",
        "metadata": {"name": "cart", "namespace": "storefront"},
        "spec": {"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "cart"}, "replicas": 2},
        "status": {"replicas": 2, "conditions": [fits]},
    });
    let steps = [
        (900, "Started", "Scaling from 3 to 2."),
        (420, "HookDone", "Hook drain is done."),
        (380, "Finished", "The target is at 2."),
    ];
    let log =
        steps.map(|(ago, reason, message)| json!({"at": rfc3339(NOW - ago), "reason": reason, "message": message}));
    let idle = json!({"type": "Ready", "status": "True", "reason": "Idle", "lastTransitionTime": rfc3339(NOW - 380)});
    let scaler = json!({
        "apiVersion": "plimsoll.io/v1alpha1", "kind": "Scaler",
        "metadata": {"name": "exporter", "namespace": "analytics"},
        "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "exporter"}, "replicas": 2},
        "status": {"replicas": 2, "conditions": [idle], "log": log},
    });
    [buffer, scaler]
}
