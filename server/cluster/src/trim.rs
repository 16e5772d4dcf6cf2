//! Cuts an object down to a list of allowed fields, before it is kept anywhere. Environment values, arguments and
//! free-form annotations may hold secrets and are not on the list.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use crate::flags::{FLAGS_FIELD, MEMORY_FIELD};
use crate::{Kind, flags, gpu_server, runtime};

pub const SERVER_FIELD: &str = "plimsoll.io/gpu-server";
/// Where snapshots of 0.1.0 hold their one memory setting.
pub const HEAP_FIELD: &str = "plimsoll.io/jvm-heap";

/// VPA's webhook marks each container that it has boosted with this and its name.
pub const BOOST_PREFIX: &str = "vpaCpuStartupBoost/";

const ANNOTATION_PREFIXES: [&str; 8] = [
    BOOST_PREFIX,
    // With its likely misspellings, which are reported.
    "plimsol",
    "argocd.argoproj.io/tracking-id",
    "meta.helm.sh/",
    "karpenter.sh/do-not-disrupt",
    "cluster-autoscaler.kubernetes.io/",
    "kubernetes.io/config.mirror",
    "vpaObservedContainers",
];

/// In an outline, `true` keeps a field whole, an object keeps those of its fields, and a string names a rule.
static POD_SPEC: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "containers": "container", "initContainers": "container", "overhead": true, "resources": true,
        "restartPolicy": true, "nodeName": true, "nodeSelector": true, "affinity": true, "tolerations": true,
        "topologySpreadConstraints": true, "priority": true, "priorityClassName": true, "preemptionPolicy": true,
        "schedulerName": true, "schedulingGates": true, "runtimeClassName": true, "hostNetwork": true,
        "resourceClaims": true, "activeDeadlineSeconds": true, "terminationGracePeriodSeconds": true,
        "volumes": {"name": true, "emptyDir": true, "hostPath": {}, "ephemeral": {}, "persistentVolumeClaim": true},
    })
});
static CONTAINER: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "name": true, "resources": true, "restartPolicy": true, "resizePolicy": true,
        MEMORY_FIELD: true, HEAP_FIELD: true, SERVER_FIELD: true, FLAGS_FIELD: true,
        "ports": {"hostPort": true, "hostIP": true, "protocol": true},
    })
});
static METADATA: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "name": true, "namespace": true, "uid": true, "generation": true, "creationTimestamp": true,
        "deletionTimestamp": true, "labels": true, "annotations": "annotations", "ownerReferences": true,
    })
});
static POD: LazyLock<Value> = LazyLock::new(|| {
    let state =
        json!({"terminated": {"reason": true, "exitCode": true, "finishedAt": true}, "waiting": {"reason": true}});
    let amounts = json!({"cpu": true, "memory": true});
    let container = json!({
        "name": true, "ready": true, "restartCount": true, "state": state, "lastState": state,
        "resources": {"requests": amounts, "limits": amounts},
    });
    let status = json!({
        "phase": true, "conditions": "pod-condition", "containerStatuses": container, "initContainerStatuses": container
    });
    outline(&POD_SPEC, &status)
});
/// Of any condition, and of `Ready`, whose time tells how long the pod took to start.
static POD_CONDITIONS: LazyLock<[Value; 2]> = LazyLock::new(|| {
    [
        json!({"type": true, "status": true, "reason": true}),
        json!({"type": true, "status": true, "lastTransitionTime": true}),
    ]
});

static NODE: LazyLock<Value> = LazyLock::new(|| {
    let status = json!({
        "allocatable": true, "capacity": true, "conditions": {"type": true, "status": true, "lastTransitionTime": true}
    });
    outline(&json!({"taints": true, "unschedulable": true}), &status)
});
static POLICY: LazyLock<Value> = LazyLock::new(|| {
    outline(&json!(true), &json!({"hard": true, "used": true, "disruptionsAllowed": true, "currentReplicas": true}))
});
static CONTROLLER: LazyLock<Value> = LazyLock::new(|| {
    let template = json!({"metadata": "metadata", "spec": *POD_SPEC});
    let rolling = json!({"type": true, "rollingUpdate": true});
    let spec = json!({
        "template": template, "jobTemplate": {"spec": {"parallelism": true, "template": template}},
        "workloadRef": {"apiVersion": true, "kind": true, "name": true}, "replicas": "scalar", "paused": "scalar",
        "selector": {"matchLabels": true, "matchExpressions": true}, "strategy": rolling, "updateStrategy": rolling,
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "scalar"},
        "schedule": "scalar", "suspend": "scalar", "concurrencyPolicy": "scalar", "parallelism": "scalar",
    });
    outline(&spec, &json!({"observedGeneration": "scalar", "conditions": {"type": true, "status": true}}))
});

static VOLUME: LazyLock<Value> = LazyLock::new(|| {
    let spec = json!({
        "volumeName": true, "accessModes": true, "nodeAffinity": true, "csi": {"driver": true},
        "awsElasticBlockStore": {}, "gcePersistentDisk": {}, "azureDisk": {},
    });
    outline(&spec, &json!({}))
});
static CSI_NODE: LazyLock<Value> =
    LazyLock::new(|| outline(&json!({"drivers": {"name": true, "allocatable": true}}), &json!({})));
/// A trigger's other metadata may hold addresses and credentials.
static SCALED_OBJECT: LazyLock<Value> = LazyLock::new(|| {
    let spec = json!({
        "scaleTargetRef": {"kind": true, "name": true}, "minReplicaCount": "scalar", "maxReplicaCount": "scalar",
        "triggers": {
            "type": true, "metricType": true, "metadata": {"value": true, "type": true, "containerName": true}
        },
    });
    outline(&spec, &json!({}))
});
static KARPENTER: LazyLock<Value> = LazyLock::new(|| {
    let template = json!({"metadata": {"labels": true}, "spec": true});
    let spec = json!({"template": template, "limits": true, "disruption": true, "weight": true, "replicas": true});
    let conditions = json!({
        "type": true, "status": true, "reason": true, "message": true, "observedGeneration": true,
        "lastTransitionTime": true
    });
    outline(&spec, &json!({"resources": true, "nodes": true, "nodeName": true, "conditions": conditions}))
});
static NOTE: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "apiVersion": true, "kind": true, "metadata": "metadata", "data": {"status": true},
        "involvedObject": {"kind": true, "name": true}, "reason": true, "message": true, "lastTimestamp": true,
    })
});

static BUFFER: LazyLock<Value> = LazyLock::new(|| outline(&json!(true), &json!(true)));
/// Its hooks may hold secrets in their addresses and bodies.
static SCALER: LazyLock<Value> = LazyLock::new(|| outline(&json!({"targetRef": true, "replicas": true}), &json!(true)));
static POD_TEMPLATE: LazyLock<Value> = LazyLock::new(
    || json!({"apiVersion": true, "kind": true, "metadata": "metadata", "template": {"spec": *POD_SPEC}}),
);

static SLICING: LazyLock<Value> = LazyLock::new(|| {
    let spec = json!({
        "migManager": {"enabled": true, "config": {"name": true}}, "MigGPUUUID": true, "migplacement": true,
        "podAllocationRequests": true, "profile": true, "podRef": true, "gpuUUID": true, "nodename": true,
        "migPlacement": true,
    });
    outline(&spec, &json!({"namespace": true, "state": true, "nodeResources": true, "podAllocationResults": true}))
});

fn outline(spec: &Value, status: &Value) -> Value {
    json!({"apiVersion": true, "kind": true, "metadata": "metadata", "spec": spec, "status": status})
}

pub fn trim(kind: &Kind, object: &Value) -> Value {
    let outline = match kind {
        _ if *kind == Kind::POD => &POD,
        _ if *kind == Kind::NODE => &NODE,
        _ if [Kind::CLAIM, Kind::VOLUME].contains(kind) => &VOLUME,
        _ if [Kind::NODE_POOL, Kind::NODE_CLAIM].contains(kind) => &KARPENTER,
        _ if [Kind::EVENT, Kind::CONFIG_MAP].contains(kind) => &NOTE,
        _ if Kind::BUFFERS.contains(kind) => &BUFFER,
        _ if *kind == Kind::CSI_NODE => &CSI_NODE,
        _ if *kind == Kind::SCALED_OBJECT => &SCALED_OBJECT,
        _ if *kind == Kind::SCALER => &SCALER,
        _ if *kind == Kind::POD_TEMPLATE => &POD_TEMPLATE,
        _ if kind.is_of_gpus() => &SLICING,
        _ if kind.is_surrounding() => &POLICY,
        _ => &CONTROLLER,
    };
    keep(object, outline).unwrap_or_default()
}

fn keep(value: &Value, outline: &Value) -> Option<Value> {
    match (value, outline) {
        (_, Value::Bool(true)) => Some(value.clone()),
        (Value::Array(items), _) => Some(items.iter().filter_map(|item| keep(item, outline)).collect()),
        (Value::Object(fields), Value::Object(allowed)) => {
            let kept = fields.iter().filter_map(|(name, value)| Some((name.clone(), keep(value, allowed.get(name)?)?)));
            Some(Value::Object(kept.collect()))
        }
        (Value::Object(fields), Value::String(rule)) => match rule.as_str() {
            "metadata" => keep(value, &METADATA),
            "pod-condition" => keep(value, &POD_CONDITIONS[usize::from(value["type"] == "Ready")]),
            "container" => {
                let mut container = keep(value, &CONTAINER)?;
                let settings = runtime::of_container(value);
                if !settings.is_empty() {
                    container[MEMORY_FIELD] = json!(settings);
                }
                let literals = flags::literals(value);
                if !literals.is_empty() {
                    container[FLAGS_FIELD] = json!(literals);
                }
                if let Some(server) = gpu_server::of_container(value) {
                    container[SERVER_FIELD] = json!(server);
                }
                Some(container)
            }
            "annotations" => {
                let allowed = fields.iter().filter(|(name, _)| ANNOTATION_PREFIXES.iter().any(|p| name.starts_with(p)));
                Some(Value::Object(allowed.map(|(name, value)| (name.clone(), value.clone())).collect::<Map<_, _>>()))
            }
            _ => None,
        },
        _ => (outline == "scalar").then(|| value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_may_be_secret_is_kept_and_trimming_twice_changes_nothing() {
        let container = json!({
            "name": "app", "image": "SECRET", "args": ["--password=SECRET", "-Xmx1g"],
            "env": [{"name": "SECRET", "value": "SECRET"}], "resources": {"requests": {"cpu": "1"}},
            "livenessProbe": {"httpGet": {"httpHeaders": [{"value": "SECRET"}]}},
        });
        let metadata =
            json!({"name": "a", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "SECRET"}});
        let pod_spec =
            json!({"containers": [container], "volumes": [{"name": "v", "secret": {"secretName": "SECRET"}}]});
        let custom = json!({
            "apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata, "status": {"dsn": "SECRET"},
            "spec": {
                "password": "SECRET", "replicas": {"token": "SECRET"},
                "template": {"metadata": metadata, "spec": pod_spec}
            },
        });
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec,
            "status": {"containerStatuses": [{"lastState": {"terminated": {"message": "SECRET"}}}]},
        });
        for object in [custom, pod] {
            let trimmed = trim(&Kind::of(&object), &object);
            let text = trimmed.to_string();
            assert!(!text.contains("SECRET"), "{text}");
            assert!(text.contains(r#""requests":{"cpu":"1"}"#) && text.contains(r#"{"bytes":1073741824}"#), "{text}");
            assert_eq!(trim(&Kind::of(&object), &trimmed), trimmed);
        }
    }
}
