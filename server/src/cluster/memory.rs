//! The cluster of a snapshot or the demo: writes go to the cached objects, and pods follow their template at once.

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_engine::inventory::Strategy;
use plimsoll_model::WorkloadId;
use serde_json::Value;

use super::{Address, Cluster, ClusterError, ClusterResult, Json, Kind, Write};
use crate::instance::Instance;

pub struct MemoryCluster {
    pub instance: Arc<Instance>,
    pub read_only: bool,
}

impl MemoryCluster {
    fn roll_out(&self, holder: &Address, object: &Value) {
        let Ok(results) = self.instance.results() else { return };
        let id = WorkloadId::new(&holder.namespace, &holder.kind.kind, &holder.name);
        for workload in results.inventory.workloads.values().filter(|own| own.rollout.strategy != Strategy::NewPodsOnly)
        {
            let Some(template) = workload.template.as_ref().filter(|template| template.holder == id) else { continue };
            let spec = template.path.iter().fold(object, |value, field| &value[field]);
            for pod in workload.active_pods() {
                let address = Address { kind: Kind::POD, namespace: id.namespace.clone(), name: pod.name.clone() };
                let Some(mut pod) = self.instance.cache.read().object(&address) else { continue };
                for list in ["containers", "initContainers"] {
                    for container in pod["spec"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                        if let Some(declared) = spec[list].items().iter().find(|own| own["name"] == container["name"]) {
                            container["resources"] = declared["resources"].clone();
                        }
                    }
                }
                self.instance.cache.overwrite(&pod);
            }
        }
    }
}

#[async_trait]
impl Cluster for MemoryCluster {
    fn is_read_only(&self) -> bool {
        self.read_only
    }

    async fn get(&self, address: &Address) -> ClusterResult<Option<Value>> {
        Ok(self.instance.cache.read().object(address))
    }

    async fn patch(&self, address: &Address, patch: json_patch::Patch, write: Write) -> ClusterResult<Value> {
        match write {
            _ if self.read_only => return Err(ClusterError::ReadOnly),
            Write::DryRun => return Err(ClusterError::Simulated),
            Write::Real => {}
        }
        let mut object = self.get(address).await?.ok_or(ClusterError::Conflict)?;
        json_patch::patch(&mut object, &patch).map_err(|cause| ClusterError::Refused(cause.to_string()))?;
        object["metadata"]["generation"] = (object.generation() + 1).into();
        self.roll_out(address, &object);
        self.instance.cache.overwrite(&object);
        Ok(object)
    }

    async fn create(&self, _: Value) -> ClusterResult<()> {
        Err(ClusterError::Simulated)
    }
}
