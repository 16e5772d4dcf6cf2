//! The change service on a cluster in memory and a clock that tests move. Passes run only when a test asks.

mod inert;
mod ordered_writes;

use crate::gpus::GpuKind;
pub use inert::InertCluster;
use plimsoll_cluster::SectionState;
use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use clap::Parser;
use plimsoll_changes::{
    Action, ApprovalPolicy, ChangeContext, ChangeKind, ChangeService, ExecutorOptions, KindOf, NoRules, ObjectKind,
};
use plimsoll_cluster::{Address, Cluster, Kind, ObjectCache, SectionKey, Trimmed};
use plimsoll_common::clock::Clock;
use plimsoll_model::services::{Changes, Resizing};
use plimsoll_model::{AppResult, Caller, ChangeAction, ChangeDetail, ChangeState, DataOrigin, Decision, ItemState};
use plimsoll_store::Store;
use plimsoll_usage::{Instance, MemoryCluster, Source};
use serde_json::{Value, json};

use crate::costs::{CatalogueSource, PriceBook, PriceOptions};
use crate::nodes::drain::DrainKind;
use crate::sizing::{ResizeKind, ResizeService};

pub const NODES: [&str; 3] = ["node-a", "node-b", "node-c"];
/// The Deployments, in the namespace `shop`. Each has a pod of 500m on each of the first two nodes.
pub const WORKLOADS: [&str; 2] = ["api", "web"];

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    executor: ExecutorOptions,
    #[command(flatten)]
    prices: PriceOptions,
}

struct Kinds;

impl KindOf for Kinds {
    fn kind_of(&self, action: &Action) -> &dyn ChangeKind {
        match action {
            Action::Resize(_) => &ResizeKind,
            Action::Drain(_) => &DrainKind,
            Action::Sleep(_) => &crate::sleep::SleepKind,
            Action::Repartition(_) => &GpuKind,
            Action::Uncordon(_) | Action::SetBuffer(_) => &ObjectKind(NoRules),
            other => panic!("the rig has no kind for {other:?}"),
        }
    }
}

struct SecondPersonApproves;

#[async_trait]
impl ApprovalPolicy for SecondPersonApproves {
    async fn allows_self_approval(&self) -> AppResult<bool> {
        Ok(false)
    }
}

fn node(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "uid": name, "resourceVersion": "1", "labels": {"kubernetes.io/hostname": name}},
        "spec": {},
        "status": {
            "allocatable": {"cpu": "8", "memory": "16Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "500m", "memory": "256Mi"}}}]})
}

fn deployment(name: &str) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": "shop", "uid": name, "resourceVersion": "1", "generation": 1},
        "spec": {"replicas": 2, "template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec()}},
    })
}

fn pod(workload: &str, node: &str) -> Value {
    let name = format!("{workload}-{node}");
    let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": workload, "controller": true});
    let mut spec = pod_spec();
    spec["nodeName"] = node.into();
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name, "namespace": "shop", "uid": name, "labels": {"app": workload}, "ownerReferences": [owner]
        },
        "spec": spec,
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn objects() -> Vec<Value> {
    let mut objects: Vec<_> = NODES.map(node).into();
    for workload in WORKLOADS {
        objects.extend([deployment(workload), pod(workload, NODES[0]), pod(workload, NODES[1])]);
    }
    objects
}

fn cache() -> ObjectCache {
    let empty = [
        Kind::HPA,
        Kind::LIMIT_RANGE,
        Kind::QUOTA,
        Kind::PDB,
        Kind::CLAIM,
        Kind::VOLUME,
        Kind::CSI_NODE,
        Kind::GPU_POLICY,
    ];
    let mut by_kind: BTreeMap<_, _> = empty.into_iter().map(|kind| (kind, Vec::new())).collect();
    for object in objects() {
        let kind = Kind::of(&object);
        by_kind.entry(kind.clone()).or_default().push(Trimmed::new(&kind, &object));
    }
    let cache = ObjectCache::default();
    for (kind, objects) in by_kind {
        cache.replace(&SectionKey { kind, namespace: None }, objects);
    }
    for kind in Kind::slicers() {
        cache.set_state(&SectionKey { kind, namespace: None }, SectionState::Absent);
    }
    cache
}

pub fn author() -> Caller {
    Caller::admin("author")
}

pub fn approver() -> Caller {
    Caller::admin("approver")
}

pub struct Rig {
    pub instance: Arc<Instance>,
    pub changes: Arc<ChangeService>,
    pub resizing: Arc<ResizeService>,
    pub pricing: Arc<PriceBook>,
}

impl Rig {
    /// Pods follow their template and their evictions at once. `flags` are the executor's.
    pub async fn new(flags: &[&str]) -> Self {
        let instance = Self::instance().await;
        Self::on(Arc::new(MemoryCluster::new(instance.clone(), false)), instance, flags).await
    }

    /// Nothing follows from a write.
    pub async fn inert() -> (Self, Arc<InertCluster>) {
        let instance = Self::instance().await;
        let cluster = Arc::new(InertCluster::new(instance.clone()));
        for object in objects() {
            cluster.put(object);
        }
        (Self::on(cluster.clone(), instance, &[]).await, cluster)
    }

    async fn instance() -> Arc<Instance> {
        let clock = Clock::default();
        let source = Source::Frozen { origin: DataOrigin::Snapshot, at: clock.now() };
        let store = Store::scratch("test").await.unwrap();
        let instance = Arc::new(Instance::new("test".into(), source, clock, 15, cache(), store));
        instance.recompute().await.unwrap();

        instance
    }

    async fn on(cluster: Arc<dyn Cluster>, instance: Arc<Instance>, flags: &[&str]) -> Self {
        let flags = Flags::parse_from(["plimsoll"].iter().chain(flags));
        let catalogue = CatalogueSource::open(instance.clone(), &Default::default()).await.unwrap();
        let pricing = Arc::new(PriceBook::open(&instance, &flags.prices, catalogue).await.unwrap());
        let context = ChangeContext {
            instance: instance.clone(),
            cluster: cluster.clone(),
            options: flags.executor,
            locator: None,
        };
        let changes =
            Arc::new(ChangeService::new(context, Box::new(Kinds), Arc::new(SecondPersonApproves), pricing.clone()));
        let resizing = Arc::new(ResizeService::new(instance.clone(), cluster, changes.clone(), pricing.clone()));
        Self { instance, changes, resizing, pricing }
    }

    /// One workload to a wave.
    pub async fn propose_cpu(&self, workloads: &[&str], cpu: &str) -> u64 {
        let edit = |name| {
            let workload = json!({"namespace": "shop", "kind": "Deployment", "name": name});
            json!({"workload": workload, "values": {"app": {"requests.cpu": cpu}}})
        };
        let proposal = json!({"wave_size": 1, "workloads": workloads.iter().map(edit).collect::<Value>()});
        self.resizing.propose(&author(), serde_json::from_value(proposal).unwrap()).await.unwrap()
    }

    pub async fn act(&self, caller: &Caller, id: u64, action: ChangeAction) -> AppResult<u64> {
        self.changes.act(caller, id, action, Decision::default()).await
    }

    pub async fn approve(&self, id: u64) {
        self.act(&approver(), id, ChangeAction::Approve).await.unwrap();
    }

    pub async fn pass(&self) {
        self.instance.recompute().await.unwrap();
        self.changes.execute().await.unwrap();
        self.changes.watch_finished().await.unwrap();
    }

    /// Runs more passes than any of the rig's changes needs.
    pub async fn settle(&self, id: u64) -> ChangeState {
        for _ in 0..12 {
            self.pass().await;
        }
        self.change(id).await.unwrap().summary.state
    }

    pub async fn change(&self, id: u64) -> AppResult<ChangeDetail> {
        self.changes.get(&approver(), id, None).await
    }

    pub async fn item_states(&self, id: u64) -> BTreeMap<String, ItemState> {
        let items = self.change(id).await.unwrap().items.items;
        items.into_iter().map(|shown| (shown.item.workload.name, shown.item.state)).collect()
    }

    pub fn object(&self, kind: Kind, name: &str) -> Value {
        let namespace = if kind == Kind::NODE { "" } else { "shop" };
        self.instance.cache.read().object(&Address { kind, namespace: namespace.into(), name: name.into() }).unwrap()
    }

    pub fn cpu(&self, workload: &str) -> Value {
        self.object(Kind::DEPLOYMENT, workload).pointer(CPU_REQUEST).unwrap().clone()
    }

    /// As another writer would.
    pub fn set_cpu(&self, workload: &str, cpu: &str) {
        let mut object = self.object(Kind::DEPLOYMENT, workload);
        *object.pointer_mut(CPU_REQUEST).unwrap() = cpu.into();
        self.instance.cache.overwrite(&object);
    }
}

const CPU_REQUEST: &str = "/spec/template/spec/containers/0/resources/requests/cpu";
