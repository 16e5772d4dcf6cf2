//! The cluster of a snapshot or the demo. Writes go to the cached objects, and pods follow their template or their
//! VPA at once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use plimsoll_cluster::resources::vpa::{VpaSpec, VpaStatus};
use plimsoll_cluster::{Address, Cluster, ClusterError, ClusterResult, Json, Kind, Trimmed, Write};
use plimsoll_engine::inventory::{Strategy, Workload};
use plimsoll_engine::placement::{Policy, Simulator, as_they_are};
use plimsoll_model::{Amount, DataOrigin, WorkloadId, format};
use serde_json::Value;

use crate::Instance;

pub struct MemoryCluster {
    instance: Arc<Instance>,
    read_only: bool,
    /// By namespace and name.
    vpas: Mutex<BTreeMap<(String, String), Value>>,
}

impl MemoryCluster {
    pub fn new(instance: Arc<Instance>, read_only: bool) -> Self {
        let cluster = Self { instance, read_only, vpas: Mutex::default() };
        // A snapshot has the real controller's counts.
        if cluster.instance.origin() == DataOrigin::Demo {
            cluster.count_quotas(None);
        }
        cluster
    }

    fn vpas(&self) -> MutexGuard<'_, BTreeMap<(String, String), Value>> {
        self.vpas.lock().expect("editing JSON does not panic")
    }

    fn permit(&self, write: Write) -> ClusterResult<()> {
        match write {
            _ if self.read_only => Err(ClusterError::ReadOnly),
            Write::DryRun => Err(ClusterError::Simulated),
            Write::Real | Write::Status | Write::Scale => Ok(()),
        }
    }

    /// Edits each container of the pods of the workloads that `is_meant` picks.
    fn resize(&self, is_meant: impl Fn(&Workload) -> bool, edit: impl Fn(&Workload, &str, &mut Value)) {
        let Ok(results) = self.instance.results() else { return };
        for workload in results.inventory.workloads.values().filter(|workload| is_meant(workload)) {
            for pod in workload.active_pods() {
                let address =
                    Address { kind: Kind::POD, namespace: workload.id.namespace.clone(), name: pod.name.clone() };
                let Some(mut pod) = self.instance.cache.read().object(&address) else { continue };
                for list in ["containers", "initContainers"] {
                    let containers = pod["spec"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
                    for container in containers {
                        edit(workload, list, container);
                    }
                }
                // No kubelet reports here, so the spec alone says what the pod has.
                let statuses = pod["status"].get_mut("containerStatuses").and_then(Value::as_array_mut);
                for entries in statuses.into_iter().flatten().filter_map(Value::as_object_mut) {
                    entries.remove("resources");
                }
                self.instance.cache.overwrite(&pod);
            }
        }
    }

    fn roll_out(&self, object: &Value) {
        let id = WorkloadId::new(object.namespace(), object.kind(), object.name());
        let is_meant = |workload: &Workload| {
            workload.rollout.strategy != Strategy::NewPodsOnly
                && workload.template.iter().any(|template| template.holder == id)
        };
        self.resize(is_meant, |workload, list, container| {
            let spec =
                workload.template.iter().flat_map(|template| template.path).fold(object, |value, field| &value[field]);
            if let Some(declared) = spec[list].items().iter().find(|candidate| candidate["name"] == container["name"]) {
                for (field, value) in declared.as_object().into_iter().flatten() {
                    container[field] = value.clone();
                }
            }
        });
    }

    /// Does the quota controller's counting, for pods and their CPU and memory.
    fn count_quotas(&self, namespace: Option<&str>) {
        let inventory = self.instance.inventory();
        let quotas = self.instance.cache.read().objects(&Kind::QUOTA).into_iter().flatten().collect::<Vec<_>>();
        for mut object in quotas.into_iter().filter(|quota| namespace.is_none_or(|name| name == quota.namespace())) {
            let namespace = object.namespace().to_owned();
            let Some(quota) = inventory.quotas_in(&namespace).find(|quota| quota.name == object.name()) else {
                continue;
            };
            let workloads = inventory.workloads.values().filter(|workload| workload.id.namespace == quota.namespace);
            let shapes = workloads.flat_map(Workload::active_pods).map(|pod| &pod.shape);
            let pods: Vec<_> = shapes.filter(|shape| quota.counts(shape)).collect();
            let requests: Amount = pods.iter().map(|pod| pod.requests()).sum();
            let limits: Amount = pods.iter().map(|pod| pod.limits()).sum();
            for entry in quota.hard.keys() {
                let used = match entry.as_str() {
                    "pods" | "count/pods" => pods.len().to_string(),
                    "cpu" | "requests.cpu" => format::cpu_quantity(requests.cores),
                    "limits.cpu" => format::cpu_quantity(limits.cores),
                    "memory" | "requests.memory" => format::memory_quantity(requests.bytes as u64),
                    "limits.memory" => format::memory_quantity(limits.bytes as u64),
                    _ => continue,
                };
                object["status"]["used"][entry] = used.into();
            }
            object["status"]["hard"] = object["spec"]["hard"].clone();
            self.instance.cache.overwrite(&object);
        }
    }

    fn update(&self, vpa: &Value) {
        let spec: VpaSpec = vpa.spec();
        let id = spec.target_ref.id(vpa.namespace());
        let advised = vpa.status::<VpaStatus>().recommendation.unwrap_or_default().container_recommendations;
        let is_updated = spec.update_policy.update_mode.as_deref() != Some("Initial");
        self.resize(
            |workload| workload.id == id && is_updated && workload.replicas() > 1,
            |_, _, container| {
                let advice = advised.iter().find(|advice| container["name"] == advice.container_name);
                for (resource, quantity) in advice.into_iter().flat_map(|advice| &advice.target) {
                    let value = Value::from(quantity.0.clone());
                    let resources = &mut container["resources"];
                    if resources["limits"].get(resource).is_some_and(|limit| *limit == resources["requests"][resource])
                    {
                        resources["limits"][resource] = value.clone();
                    }
                    resources["requests"][resource] = value.clone();
                }
            },
        );
    }
}

#[async_trait]
impl Cluster for MemoryCluster {
    fn is_read_only(&self) -> bool {
        self.read_only
    }

    fn is_simulated(&self) -> bool {
        true
    }

    async fn get(&self, address: &Address) -> ClusterResult<Option<Value>> {
        match &address.kind {
            kind if *kind == Kind::VPA => {
                Ok(self.vpas().get(&(address.namespace.clone(), address.name.clone())).cloned())
            }
            kind if *kind == Kind::LEASE => Err(ClusterError::Simulated),
            _ => Ok(self.instance.cache.read().object(address)),
        }
    }

    async fn patch(&self, address: &Address, patch: json_patch::Patch, write: Write) -> ClusterResult<Value> {
        self.permit(write)?;
        let mut object = self.get(address).await?.ok_or(ClusterError::Conflict)?;
        json_patch::patch(&mut object, &patch).map_err(|cause| ClusterError::Refused(cause.to_string()))?;
        if address.kind == Kind::VPA {
            self.update(&object);
            self.count_quotas(Some(&address.namespace));
            return self.create(object, write).await;
        }
        object["metadata"]["generation"] = (object.generation() + 1).into();
        self.roll_out(&object);
        self.instance.cache.overwrite(&object);
        self.count_quotas(Some(&address.namespace));
        Ok(object)
    }

    async fn create(&self, object: Value, write: Write) -> ClusterResult<Value> {
        let kind = Kind::of(&object);
        self.permit(if kind == Kind::EVENT { Write::DryRun } else { write })?;
        if kind == Kind::VPA {
            self.vpas().insert((object.namespace().into(), object.name().into()), object.clone());
        } else {
            let section = self.instance.cache.section_of(&kind).ok_or(ClusterError::Simulated)?;
            self.instance.cache.put(&section, Trimmed::new(&kind, &object));
            self.count_quotas(Some(object.namespace()));
        }
        Ok(object)
    }

    async fn delete(&self, object: &Value) -> ClusterResult<()> {
        self.permit(Write::Real)?;
        let kind = Kind::of(object);
        match self.instance.cache.section_of(&kind) {
            Some(section) => self.instance.cache.remove(&section, Trimmed::new(&kind, object)),
            None => drop(self.vpas().remove(&(object.namespace().into(), object.name().into()))),
        }
        Ok(())
    }

    /// The pod turns up where the simulator puts it.
    async fn evict(&self, address: &Address, _: &str) -> ClusterResult<()> {
        self.permit(Write::Real)?;
        let inventory = self.instance.inventory();
        let mut object = self.get(address).await?.ok_or(ClusterError::Conflict)?;
        let mut simulator = Simulator::of(&inventory, &as_they_are);
        let pod = simulator
            .placed_pods
            .iter()
            .position(|placed| placed.namespace() == address.namespace && placed.pod.name == address.name);
        let pod = pod.ok_or(ClusterError::Conflict)?;
        simulator.lift(pod);
        object["spec"]["nodeName"] = simulator.place(pod, Policy::Scheduler).map(|node| simulator.name(node)).into();
        self.instance.cache.overwrite(&object);
        Ok(())
    }

    async fn list(&self, kind: &Kind, _: Option<&str>) -> ClusterResult<Vec<Value>> {
        if *kind == Kind::VPA { Ok(self.vpas().values().cloned().collect()) } else { Err(ClusterError::Simulated) }
    }
}
