//! The demo's GPU nodes and inference workloads.

use std::ops::Range;

use fastrand::Rng;
use plimsoll_engine::mig::sizing::{COMPUTE, MEMORY};
use plimsoll_engine::time::{Slot, day_of, days_touched};
use plimsoll_engine::usage::{PodReadings, Reading, SeriesKey, Subject, Usage};
use plimsoll_model::{GIB, WorkloadId};
use plimsoll_usage::series::{DeviceKey, FREE};
use plimsoll_usage::snapshot::Record;
use serde_json::{Value, json};

use super::objects::{controlled_by, object};

pub const NAMESPACE: &str = "inference";
const NODES: [&str; 2] = ["gpu-01", "gpu-02"];
/// Each card of `gpu-02` that is cut has these.
const BALANCED: [(&str, f64); 4] = [("3g.20gb", 19.5), ("2g.10gb", 9.62), ("1g.5gb", 4.75), ("1g.5gb", 4.75)];
const CUT_CARDS: u8 = 2;

struct Model {
    name: &'static str,
    image: &'static str,
    pods: usize,
    /// Empty for a whole card.
    profile: &'static str,
    gib: f64,
    /// The share of a card at the daily peak.
    busy: f64,
}

const fn model(
    name: &'static str,
    image: &'static str,
    pods: usize,
    profile: &'static str,
    gib: f64,
    busy: f64,
) -> Model {
    Model { name, image, pods, profile, gib, busy }
}

const MODELS: [Model; 6] = [
    model("chat", "vllm-openai", 2, "", 35.4, 0.3),
    model("embeddings", "embeddings", 3, "", 3.9, 0.09),
    model("image-tagger", "tagger", 2, "", 8.2, 0.2),
    model("notebook", "notebook", 1, "", 1.2, 0.0),
    model("reranker", "reranker", 2, "1g.5gb", 3.1, 0.142),
    model("speech", "speech", 2, "3g.20gb", 15.8, 0.25),
];

fn node(name: &str) -> Value {
    let is_repartitioned = name == NODES[1];
    let labels = json!({
        "kubernetes.io/hostname": name, "eks.amazonaws.com/nodegroup": "gpu",
        "node.kubernetes.io/instance-type": "p4d.24xlarge", "topology.kubernetes.io/region": "us-east-1",
        "topology.kubernetes.io/zone": "zone-a", "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB",
        "nvidia.com/gpu.count": "8",
        "nvidia.com/mig.strategy": "mixed",
        "nvidia.com/mig.config": if is_repartitioned { "two-balanced" } else { "all-disabled" },
    });
    let mut room = json!({
        "cpu": "95", "memory": "1100Gi", "pods": "110",
        "nvidia.com/gpu": if is_repartitioned { 8 - CUT_CARDS } else { 8 }
    });
    for (profile, _) in BALANCED.into_iter().filter(|_| is_repartitioned) {
        room[format!("nvidia.com/mig-{profile}")] =
            (BALANCED.iter().filter(|entry| entry.0 == profile).count() * usize::from(CUT_CARDS)).into();
    }
    let taints = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": {"taints": taints},
        "status": {"allocatable": room}
    })
}

impl Model {
    fn pod_names(&self) -> impl Iterator<Item = String> {
        (0..self.pods).map(|index| format!("{}-7d9c5b6f4-{}", self.name, ["k2x7p", "m9qzt", "w4hbn"][index]))
    }

    fn node(&self) -> &'static str {
        NODES[usize::from(!self.profile.is_empty())]
    }

    fn objects(&self) -> Vec<Value> {
        let resource = plimsoll_engine::mig::resource_for(Some(self.profile).filter(|profile| !profile.is_empty()));
        let resources = json!({"requests": {"cpu": "4", "memory": "16Gi"}, "limits": {resource: "1"}});
        let spec = json!({
            "containers": [{"name": "server", "image": self.image, "resources": resources}],
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}]
        });
        let metadata = json!({"labels": {"app": self.name, "team": "data"}});
        let mut workload = object(
            "apps/v1",
            "Deployment",
            NAMESPACE,
            self.name,
            json!({"replicas": self.pods, "template": {"metadata": metadata, "spec": spec}}),
        );
        if self.image.contains("vllm") {
            workload["metadata"]["annotations"] = json!({"plimsoll.io/gpu-memory": "16Gi"});
        }
        let pod = |name: String| {
            let mut pod = object("v1", "Pod", NAMESPACE, &name, spec.clone());
            pod["metadata"]["ownerReferences"] = controlled_by(&workload);
            pod["metadata"]["labels"] = metadata["labels"].clone();
            pod["spec"]["nodeName"] = self.node().into();
            pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            pod
        };
        self.pod_names().map(pod).chain([workload.clone()]).collect()
    }

    fn history(&self, window: &Range<Slot>, random: &mut Rng) -> [(SeriesKey, Usage); 2] {
        let id = WorkloadId::new(NAMESPACE, "Deployment", self.name);
        let mut gpu = Usage::unknown(window.clone());
        let mut readings = Vec::new();
        for slot in window.clone() {
            let load = (0.65 - 0.35 * (slot as f64 / 288.0 * std::f64::consts::TAU).cos()) * (0.9 + 0.1 * random.f64());
            let is_flat = self.busy == 0.0 || self.image.contains("vllm");
            gpu.raise(COMPUTE, &(slot..slot + 1), self.busy * load);
            gpu.raise(MEMORY, &(slot..slot + 1), self.gib * GIB * if is_flat { 1.0 } else { 0.8 + 0.2 * load });
            readings.push((
                slot,
                Reading { cpu: Some(3.5 * load), memory: Some((12.0 + 2.0 * load) * GIB), ..Reading::default() },
            ));
        }
        let pod =
            |pod| PodReadings { pod, node: Some(self.node().into()), readings: readings.iter().copied().collect() };
        let host = Usage::from_pods(window.clone(), &self.pod_names().map(pod).collect::<Vec<_>>());
        [(Subject::WorkloadGpus(id.clone()).series("server"), gpu), (Subject::Workload(id).series("server"), host)]
    }
}

pub fn objects() -> impl Iterator<Item = Value> {
    let policy = json!({
        "apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"},
        "spec": {"migManager": {"enabled": true}}
    });
    NODES.map(node).into_iter().chain([policy]).chain(MODELS.iter().flat_map(Model::objects))
}

fn devices(slot: Slot) -> Vec<(SeriesKey, Usage)> {
    let mut waiting: Vec<_> = MODELS.iter().flat_map(|model| model.pod_names().map(move |pod| (model, pod))).collect();
    let mut all = Vec::new();
    for (node, card) in NODES.into_iter().flat_map(|node| (0..8).map(move |card| (node, card))) {
        let pieces = if node == NODES[1] && card < CUT_CARDS { &BALANCED[..] } else { &[("", 39.25)] };
        for (instance, &(profile, usable)) in pieces.iter().enumerate() {
            let holder = waiting
                .iter()
                .position(|entry| (entry.0.node(), entry.0.profile) == (node, profile))
                .map(|at| waiting.remove(at));
            let (gib, busy) = holder.as_ref().map_or((0.0, 0.0), |entry| {
                (entry.0.gib, entry.0.busy * 7.0 / profile.get(..1).map_or(7.0, |slices| slices.parse().unwrap_or(7.0)))
            });
            let mut usage = Usage::unknown(slot..slot + 1);
            for (column, value) in [(MEMORY, gib * GIB), (FREE, (usable - gib) * GIB), (COMPUTE, busy)] {
                usage.raise(column, &(slot..slot + 1), value);
            }
            let key = DeviceKey {
                card,
                profile: profile.into(),
                instance: instance.to_string(),
                holder: holder.map(|entry| format!("{NAMESPACE}/{}", entry.1)),
            };
            all.push((key.on(node), usage));
        }
    }
    all
}

pub fn blocks(window: &Range<Slot>) -> Vec<Record> {
    let mut random = Rng::with_seed(super::SEED);
    let last = window.end - 1;
    let block = |id: &SeriesKey, usage: &Usage, day| Record::Block { id: id.clone(), day, bytes: usage.encode(day) };
    let histories: Vec<_> = MODELS.iter().flat_map(|model| model.history(window, &mut random)).collect();
    let days = histories.iter().flat_map(|(id, usage)| days_touched(window).map(move |day| block(id, usage, day)));
    days.chain(devices(last).iter().map(|(id, usage)| block(id, usage, day_of(last)))).collect()
}
