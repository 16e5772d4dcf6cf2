//! The cluster that is measured: each workload has two containers, an HPA and a budget, and each namespace a quota.

use plimsoll_end2end::Cluster;
use plimsoll_model::WorkloadId;
use serde_json::{Value, json};

pub const CONTAINERS: [&str; 2] = ["app", "proxy"];
pub const WORKLOADS_A_NAMESPACE: usize = 50;
const WORKLOADS_A_NODE: usize = 5;

pub fn workload(index: usize) -> WorkloadId {
    let team = index / WORKLOADS_A_NAMESPACE;
    WorkloadId::new(&format!("team-{team}"), "ReplicaSet", &format!("app-{team}{:02}", index % WORKLOADS_A_NAMESPACE))
}

pub fn node_of(index: usize) -> String {
    format!("node-{}", index / WORKLOADS_A_NODE)
}

/// `life` counts the pods that the workload had before.
pub fn pod_name(index: usize, life: usize) -> String {
    format!("{}-{life:05}", workload(index).name)
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let uid = format!("{:08x}-0000-4000-8000-{:012x}", fastrand::u32(..), fastrand::u64(..1 << 48));
    let metadata = json!({
        "name": name, "namespace": namespace, "uid": uid, "generation": 1, "creationTimestamp": "2025-01-01T00:00:00Z"
    });
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn pod_spec() -> Value {
    let resources = json!({"requests": {"cpu": "2", "memory": "4Gi"}});
    json!({"containers": CONTAINERS.map(|name| json!({"name": name, "image": name, "resources": resources}))})
}

pub fn replica_set(index: usize) -> Value {
    let id = workload(index);
    let template = json!({"metadata": {"labels": {"app": id.name}}, "spec": pod_spec()});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": id.name}}, "template": template});
    object("apps/v1", "ReplicaSet", &id.namespace, &id.name, spec)
}

pub fn pod(index: usize, life: usize) -> Value {
    let id = workload(index);
    let mut pod = object("v1", "Pod", &id.namespace, &pod_name(index, life), pod_spec());
    pod["spec"]["nodeName"] = node_of(index).into();
    pod["metadata"]["labels"] = json!({"app": id.name});
    let owner = json!({"apiVersion": "apps/v1", "kind": id.kind, "name": id.name, "uid": id.name, "controller": true});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    let condition = |name| json!({"type": name, "status": "True", "lastTransitionTime": "2025-01-01T00:00:20Z"});
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    let container = |name| {
        let state = json!({"running": {}});
        json!({"name": name, "image": name, "imageID": name, "ready": true, "restartCount": 0, "state": state})
    };
    let (conditions, containers) = (conditions.map(condition), CONTAINERS.map(container));
    pod["status"] = json!({"phase": "Running", "conditions": conditions, "containerStatuses": containers});
    pod
}

fn autoscaler(id: &WorkloadId) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 60});
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": id.kind, "name": id.name}, "minReplicas": 1,
        "maxReplicas": 10, "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]
    });
    object("autoscaling/v2", "HorizontalPodAutoscaler", &id.namespace, &id.name, spec)
}

fn budget(id: &WorkloadId) -> Value {
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": id.name}}});
    let mut budget = object("policy/v1", "PodDisruptionBudget", &id.namespace, &id.name, spec);
    budget["status"] = json!({"disruptionsAllowed": 1, "currentHealthy": 1, "desiredHealthy": 0, "expectedPods": 1});
    budget
}

pub fn quota(namespace: &str, pods: usize) -> Value {
    let hard = json!({"requests.cpu": "1000", "requests.memory": "2000Gi"});
    let mut quota = object("v1", "ResourceQuota", namespace, "team", json!({"hard": hard}));
    let used = json!({"requests.cpu": (4 * pods).to_string(), "requests.memory": format!("{}Gi", 8 * pods)});
    quota["status"] = json!({"hard": hard, "used": used});
    quota
}

pub fn namespace(name: &str) -> Value {
    let mut namespace = object("v1", "Namespace", "", name, json!({}));
    namespace["metadata"]["labels"] = json!({"team": name});
    namespace
}

/// Everything of the namespace with this number, and its share of the nodes.
pub fn of_team(team: usize) -> Vec<Value> {
    let indices = team * WORKLOADS_A_NAMESPACE..(team + 1) * WORKLOADS_A_NAMESPACE;
    let name = workload(indices.start).namespace;
    let node = |index| {
        let mut node = Cluster::node(&node_of(index), &format!("pool-{}", team % 5), 32, 128);
        node["metadata"]["labels"]["node.kubernetes.io/instance-type"] = "m6i.8xlarge".into();
        node["metadata"]["labels"]["topology.kubernetes.io/region"] = "us-east-1".into();
        node
    };
    let nodes = indices.clone().step_by(WORKLOADS_A_NODE).map(node);
    let own = |index| [replica_set(index), autoscaler(&workload(index)), budget(&workload(index)), pod(index, 0)];
    let rest = nodes.chain(indices.flat_map(own)).chain([quota(&name, WORKLOADS_A_NAMESPACE)]);
    [namespace(&name)].into_iter().chain(rest).collect()
}
