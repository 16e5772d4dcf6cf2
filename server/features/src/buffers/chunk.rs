//! The shape of one chunk of a buffer.

use k8s_openapi::api::core::v1::PodSpec;
use plimsoll_cluster::resources::buffers::BufferSpec;
use plimsoll_cluster::resources::{Reference, Replicas, ScaleStatus};
use plimsoll_cluster::{Address, ClusterError, Json, Kind, Sections, Write, pod_shape};
use plimsoll_engine::inventory::{Inventory, Placement, PodShape};
use plimsoll_model::WorkloadId;
use serde_json::{Value, json};

use super::BufferService;

/// A chunk, as a pod spec and as the engine sees it.
#[derive(Clone)]
pub struct Chunk {
    pub spec: PodSpec,
    pub shape: PodShape,
    pub replicas: Option<usize>,
    /// The generation of its PodTemplate.
    pub generation: Option<i64>,
    /// The template as its author wrote it. Null if the chunk is copied from a pod.
    pub template: Value,
}

pub fn workload_of(buffer: &Value) -> Option<WorkloadId> {
    Some(buffer.spec::<BufferSpec>().scalable_ref?.id(buffer.namespace()))
}

/// Of a PodTemplate.
pub fn pod_spec(template: &Value) -> &Value {
    plimsoll_changes::objects::field(template, &["template", "spec"].map(String::from))
}

impl Chunk {
    pub fn new(spec: &Value, replicas: Option<usize>, generation: Option<i64>) -> Self {
        let mut shape = pod_shape(spec);
        // A chunk stands for a pod to come: it has no volume yet, and nothing selects it.
        shape.placement = Placement { nodes: shape.placement.nodes, ..Placement::default() };
        Self { spec: spec.read(), shape, replicas, generation, template: spec.clone() }
    }

    fn of_pod(pod: &Value, replicas: Option<usize>) -> Self {
        Self { template: Value::Null, ..Self::new(&pod.spec(), replicas, None) }
    }

    pub fn bytes(&self) -> f64 {
        let huge = self.shape.extended.iter().filter(|(name, _)| name.starts_with("hugepages-"));
        self.shape.requests().bytes + huge.map(|(_, bytes)| bytes).sum::<f64>()
    }

    pub fn gpus(&self) -> f64 {
        self.shape.extended.iter().filter(|(name, _)| name.contains('/')).map(|(_, count)| count).sum()
    }
}

impl BufferService {
    /// The newest pod of a workload, which has what VPA and webhooks gave it, or else its template. An outer error
    /// means that the cluster did not answer.
    pub(super) async fn resolve(
        &self,
        buffer: &Value,
        inventory: &Inventory,
        sections: &Sections,
    ) -> Result<Result<Chunk, String>, ClusterError> {
        let namespace = buffer.namespace();
        let cluster = &self.cluster;
        let at = |kind: Kind, name: &str| Address { kind, namespace: namespace.into(), name: name.into() };
        let spec: BufferSpec = buffer.spec();
        if let Some(Reference { name, .. }) = &spec.pod_template_ref {
            let template = sections
                .object(&at(Kind::POD_TEMPLATE, name))
                .ok_or(format!("PodTemplate {name} does not exist, or cannot be read."));
            return Ok(template.map(|template| Chunk::new(pod_spec(&template), None, Some(template.generation()))));
        }
        let Some(id) = workload_of(buffer) else {
            return Ok(Err("It names neither a workload nor a PodTemplate.".into()));
        };
        if let Some(workload) = inventory.workloads.get(&id).filter(|workload| workload.rollout.replicas.is_some()) {
            let newest = workload
                .active_pods()
                .max_by_key(|pod| pod.created)
                .and_then(|pod| sections.object(&at(Kind::POD, &pod.name)));
            let declared = workload.template.as_ref().and_then(|template| {
                let kind = Kind {
                    api_version: template.api_version.clone().into(),
                    kind: template.holder.kind.clone().into(),
                };
                Some(
                    plimsoll_changes::objects::field(
                        &sections.object(&at(kind, &template.holder.name))?,
                        &template.path.iter().map(|&name| name.into()).collect::<Vec<_>>(),
                    )
                    .clone(),
                )
            });
            let replicas = workload.rollout.replicas;
            let copied = newest.map(|pod| Chunk::of_pod(&pod, replicas));
            if let Some(chunk) = copied.or(declared.map(|spec| Chunk::new(&spec, replicas, None))) {
                return Ok(Ok(chunk));
            }
        }
        let read = async {
            let kind = cluster.locate(&spec.scalable_ref.unwrap_or_default().api_group, &id.kind).await?;
            let scale = cluster.scale(&at(kind, &id.name)).await?;
            let selector = &scale.status::<ScaleStatus>().selector;
            if selector.is_empty() {
                return Err(ClusterError::Refused("its scale gives no selector".into()));
            }
            let newest = cluster.pods(namespace, selector).await?.into_iter().max_by_key(|pod| pod.created_at());
            let newest = newest.ok_or(ClusterError::Refused("it has no pod to copy".into()))?;
            Ok(Chunk::of_pod(&newest, Some(scale.spec::<Replicas>().replicas as usize)))
        };
        match read.await {
            Err(error @ ClusterError::Unreachable(_)) => Err(error),
            read => Ok(read.map_err(|cause| format!("{} {} cannot be resolved: {cause}.", id.kind, id.name))),
        }
    }

    /// A template as the buffer's namespace would admit it, by a dry run. So placeholders go nowhere that the author's
    /// pods
    /// could not, and the priority is known.
    pub(super) async fn admit(
        &self,
        namespace: &str,
        chunk: Chunk,
        previous: Option<&Chunk>,
    ) -> Result<Result<Chunk, String>, ClusterError> {
        let spec = match previous.filter(|earlier| earlier.template == chunk.template) {
            _ if chunk.template.is_null() => return Ok(Ok(chunk)),
            Some(previous) => json!(previous.spec),
            None => {
                let metadata = json!({"generateName": "buffer-", "namespace": namespace});
                let mut spec = chunk.template.clone();
                // What is kept of a template has no images or volume sources, so its containers are a placeholder's.
                let placeholder = self.pause().await?;
                let pause = |original: &Value| {
                    let mut container = placeholder.clone();
                    for field in ["name", "resources", "restartPolicy"] {
                        container[field] = original[field].clone();
                    }
                    container
                };
                for list in ["containers", "initContainers"] {
                    spec[list] = spec[list].items().iter().map(pause).collect();
                }
                spec["volumes"] = Value::Null;
                spec["hostNetwork"] = Value::Null;
                let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
                match self.cluster.create(pod, Write::DryRun).await {
                    Ok(pod) => pod.spec(),
                    Err(error @ ClusterError::Unreachable(_)) => return Err(error),
                    Err(cause) => return Ok(Err(format!("Such a pod would be refused: {cause}."))),
                }
            }
        };
        Ok(Ok(Chunk { template: chunk.template, ..Chunk::new(&spec, chunk.replicas, chunk.generation) }))
    }
}
