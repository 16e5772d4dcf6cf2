//! The demo's Kubernetes objects.

use std::collections::BTreeMap;

use fastrand::Rng;
use plimsoll_common::clock::rfc3339;
use plimsoll_model::{ContainerRole, Runtime};
use serde_json::{Value, json};

use super::catalogue::{Heap, Part, Pattern, Service};
use super::{NOW, fleet, scaled};

/// Each pool's name, nodes, cores, GiB and instance type.
const POOLS: [(&str, usize, u32, u32, &str); 3] =
    [("general", 26, 8, 32, "m6i.2xlarge"), ("memory", 8, 8, 64, "r6i.2xlarge"), ("compute", 6, 16, 32, "c6i.4xlarge")];

const CREATED: i64 = NOW - 90 * 86_400;

struct Node {
    name: String,
    pool: &'static str,
    cores: u32,
    free_millicores: i64,
}

/// A pod that runs now.
pub struct Placement {
    pub pod: String,
    pub node: String,
    pub node_cores: u32,
}

pub struct Cluster {
    nodes: Vec<Node>,
    objects: Vec<Value>,
    /// Millicores and MiB requested in each namespace.
    requested: BTreeMap<String, (u32, u32)>,
}

pub fn suffix(random: &mut Rng, length: usize) -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    (0..length).map(|_| char::from(ALPHABET[random.usize(..ALPHABET.len())])).collect()
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "creationTimestamp": rfc3339(CREATED)});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn controlled_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "controller": true
    }])
}

fn quantities(millicores: Option<u32>, mib: Option<u32>) -> Value {
    let cpu = millicores.map(|millicores| ("cpu", format!("{millicores}m")));
    cpu.into_iter().chain(mib.map(|mib| ("memory", format!("{mib}Mi")))).collect()
}

fn pod_spec(service: &Service, with_injected: bool) -> Value {
    let container = |part: &Part| {
        let requests = quantities(Some(part.request.0), Some(part.request.1));
        let mut container = json!({
            "name": part.name, "resources": {"requests": requests, "limits": quantities(part.limit.0, part.limit.1)}
        });
        if part.role == ContainerRole::Sidecar {
            container["restartPolicy"] = "Always".into();
        }
        if part.pattern == Pattern::Jvm {
            container["args"] = json!(["-Xmx3g"]);
        }
        if let Some(Heap { runtime, size, .. }) = part.heap {
            let (name, value) = match runtime {
                Runtime::Jvm => ("JAVA_TOOL_OPTIONS", format!("-Xmx{size}m")),
                Runtime::Go => ("GOMEMLIMIT", format!("{size}MiB")),
                Runtime::NodeJs => ("NODE_OPTIONS", format!("--max-old-space-size={size}")),
            };
            container["env"] = json!([{"name": name, "value": value}]);
        }
        container
    };
    let of = |role| {
        service
            .parts
            .iter()
            .filter(|part| part.role == role && (with_injected || !part.injected))
            .map(container)
            .collect::<Value>()
    };
    let restart_policy = if service.id.kind == "CronJob" { "Never" } else { "Always" };
    let mut spec = json!({
        "containers": of(ContainerRole::App), "initContainers": of(ContainerRole::Sidecar),
        "restartPolicy": restart_policy
    });
    if service.id.kind != "DaemonSet" {
        spec["nodeSelector"] = json!({"karpenter.sh/nodepool": service.pool});
    }
    spec
}

impl Cluster {
    pub fn new() -> Self {
        let mut cluster = Self { nodes: Vec::new(), objects: Vec::new(), requested: BTreeMap::new() };
        for (pool, count, cores, gib, instance_type) in POOLS {
            cluster.objects.push(fleet::node_pool(pool, count, cores, gib, instance_type));
            for index in 1..=count {
                let name = format!("{pool}-{index:02}");
                let millicores = cores * 1000 - 100;
                let zone = ["zone-a", "zone-b", "zone-c"][index % 3];
                let labels = json!({
                    "karpenter.sh/nodepool": pool, "node.kubernetes.io/instance-type": instance_type,
                    "kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone,
                    "karpenter.sh/capacity-type": "on-demand", "kubernetes.io/arch": "amd64",
                    "topology.kubernetes.io/region": "us-east-1",
                });
                let allocatable =
                    json!({"cpu": format!("{millicores}m"), "memory": format!("{}Mi", gib * 950), "pods": "110"});
                let metadata = json!({"name": name, "labels": labels});
                cluster.objects.push(json!({
                    "apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": allocatable}
                }));
                cluster.nodes.push(Node { name, pool, cores, free_millicores: millicores.into() });
            }
        }
        cluster
    }

    /// Adds a service's objects and pods, and returns where the pods are. A CronJob has none between runs.
    pub fn add(&mut self, service: &Service, random: &mut Rng) -> Vec<Placement> {
        let namespace = &service.id.namespace;
        let kind = service.id.kind.as_str();
        let name = &service.id.name;
        let selector = json!({"matchLabels": {"app": name}});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(service, false)});
        let (api_version, spec) = match (kind, service.parts[0].pattern) {
            (_, Pattern::Cron { every_hours, .. }) => {
                let schedule = match every_hours {
                    ..24 => format!("0 */{every_hours} * * *"),
                    24 => "0 0 * * *".to_owned(),
                    _ => "0 0 * * 4".to_owned(),
                };
                ("batch/v1", json!({"schedule": schedule, "jobTemplate": {"spec": {"template": template}}}))
            }
            ("DaemonSet", _) => ("apps/v1", json!({"selector": selector, "template": template})),
            _ => {
                let api_version = if kind == "Rollout" { "argoproj.io/v1alpha1" } else { "apps/v1" };
                (api_version, json!({"replicas": service.replicas, "selector": selector, "template": template}))
            }
        };
        let mut workload = object(api_version, kind, namespace, name, spec);
        if let Some((kind, name)) = service.owner {
            let owner = object("kafka.strimzi.io/v1beta2", kind, namespace, name, json!({}));
            workload["metadata"]["ownerReferences"] = controlled_by(&owner);
            self.objects.push(owner);
        }
        let mut parent = workload.clone();
        if matches!(kind, "Deployment" | "Rollout") {
            parent = object("apps/v1", "ReplicaSet", namespace, &format!("{name}-{}", suffix(random, 9)), json!({}));
            parent["metadata"]["ownerReferences"] = controlled_by(&workload);
            self.objects.push(parent.clone());
        }
        if let Some(hpa) = &service.hpa {
            let mut spec = scaled::spec(service, hpa);
            spec["scaleTargetRef"] = json!({"apiVersion": api_version, "kind": kind, "name": name});
            self.objects.push(object("autoscaling/v2", "HorizontalPodAutoscaler", namespace, name, spec));
        }
        if service.replicas >= 4 || kind == "StatefulSet" {
            let mut budget = object(
                "policy/v1",
                "PodDisruptionBudget",
                namespace,
                name,
                json!({"maxUnavailable": 1, "selector": selector}),
            );
            budget["status"] = json!({"disruptionsAllowed": 1});
            self.objects.push(budget);
        }
        self.objects.push(workload);

        let count = if kind == "DaemonSet" { self.nodes.len() } else { service.replicas };
        (0..count).map(|index| self.add_pod(service, &parent, index, random)).collect()
    }

    fn add_pod(&mut self, service: &Service, parent: &Value, index: usize, random: &mut Rng) -> Placement {
        let node = match service.id.kind.as_str() {
            "DaemonSet" => &mut self.nodes[index],
            _ => {
                let pool = self.nodes.iter_mut().filter(|node| node.pool == service.pool);
                pool.max_by_key(|node| node.free_millicores).expect("every pool has nodes")
            }
        };
        let requested = self.requested.entry(service.id.namespace.clone()).or_default();
        for part in &service.parts {
            node.free_millicores -= i64::from(part.request.0);
            *requested = (requested.0 + part.request.0, requested.1 + part.request.1);
        }
        let ending = if service.id.kind == "StatefulSet" { index.to_string() } else { suffix(random, 5) };
        let name = format!("{}-{ending}", parent["metadata"]["name"].as_str().unwrap_or_default());
        let mut pod = object("v1", "Pod", &service.id.namespace, &name, pod_spec(service, true));
        pod["metadata"]["ownerReferences"] = controlled_by(parent);
        pod["metadata"]["labels"] = json!({"app": service.id.name});
        pod["spec"]["nodeName"] = node.name.clone().into();
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": rfc3339(CREATED + 45)});
        pod["status"] = json!({"phase": "Running", "conditions": [ready]});
        self.objects.push(pod);
        Placement { pod: name, node: node.name.clone(), node_cores: node.cores }
    }

    pub fn finish(mut self) -> Vec<Value> {
        for namespace in ["checkout", "payments", "staging"] {
            let (millicores, mib) = self.requested[namespace];
            let amounts = |millicores, mib| {
                json!({
                    "requests.cpu": format!("{millicores}m"), "requests.memory": format!("{mib}Mi")
                })
            };
            let hard = amounts((millicores * 3 / 2).next_multiple_of(4000), (mib * 3 / 2).next_multiple_of(16_384));
            let mut quota = object("v1", "ResourceQuota", namespace, "compute", json!({"hard": hard}));
            quota["status"] = json!({"used": amounts(millicores, mib)});
            self.objects.push(quota);
        }
        let limits =
            json!([{"type": "Container", "min": quantities(Some(25), Some(64)), "max": quantities(None, Some(8192))}]);
        self.objects.push(object("v1", "LimitRange", "staging", "containers", json!({"limits": limits})));
        fleet::complete(&mut self.objects);
        self.objects
    }
}
