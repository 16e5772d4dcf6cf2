//! Plimsoll as the controller of CapacityBuffers: a Deployment of pause pods for each, and its status.

use plimsoll_cluster::resources::Replicas;
use plimsoll_cluster::resources::buffers::BufferSpec;
use plimsoll_cluster::{Address, ClusterError, ClusterResult, Condition, Json, Kind, Write, conditional};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_common::random::digest;
use plimsoll_engine::inventory::BUFFER_LABEL;
use plimsoll_model::{AuditEntry, Caller, format};
use plimsoll_store::{Batch, audit};
use serde_json::{Value, json};

use super::BufferService;
use super::assessing::Assessed;
use super::chunk::Chunk;
use super::resource::ACTIVE;

/// Cluster Autoscaler adds no node for a pod below this.
pub const PRIORITY: i32 = -10;
const CLASS: &str = "plimsoll-placeholder";
const OWNER: &str = "plimsoll.io/buffer-name";
const SHAPE: &str = "plimsoll.io/shape";

pub fn name(buffer: &Value) -> String {
    let plain: String = buffer.name().replace('.', "-").chars().take(32).collect();
    format!("{}-{}", plain.trim_end_matches('-'), &digest(&format!("{}/{}", buffer.namespace(), buffer.name()))[..10])
}

pub fn is_placeholder(deployment: &Value) -> bool {
    deployment.annotation(OWNER).is_some()
}

impl BufferService {
    /// A placeholder's container, as yet without resources.
    pub(super) async fn pause(&self) -> ClusterResult<Value> {
        let detect = async || match self.cluster.locate("security.openshift.io", "SecurityContextConstraints").await {
            Err(error @ ClusterError::Unreachable(_)) => Err(error),
            located => Ok(located.is_ok()),
        };
        let mut security = json!({
            "runAsNonRoot": true, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        // OpenShift gives each namespace a range of IDs, and refuses any other.
        if !*self.is_on_openshift.get_or_try_init(detect).await? {
            security["runAsUser"] = 65535.into();
        }
        Ok(json!({"name": "pause", "image": self.options.buffer_image, "securityContext": security}))
    }

    /// None of the workload's labels are copied, so that no Service, budget or HPA selects a placeholder.
    fn manifest(&self, assessed: &Assessed, chunk: &Chunk, mut container: Value) -> Value {
        let name = name(&assessed.object);
        let requests = chunk.shape.requests();
        let extended: Value =
            chunk.shape.extended.iter().map(|(name, count)| (name.clone(), format!("{count:.0}"))).collect();
        let mut all = extended.clone();
        all["cpu"] = format::cpu_quantity(requests.cores).into();
        all["memory"] = format::memory_quantity(requests.bytes as u64).into();
        container["resources"] = json!({"requests": all, "limits": extended});
        let labels = json!({BUFFER_LABEL: name});
        let template = json!({
            "metadata": {"labels": labels, "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}},
            "spec": {
                "containers": [container], "priorityClassName": CLASS, "terminationGracePeriodSeconds": 0,
                "automountServiceAccountToken": false,
                "nodeSelector": chunk.spec.node_selector, "tolerations": chunk.spec.tolerations,
                "affinity": {"nodeAffinity": chunk.spec.affinity.clone().unwrap_or_default().node_affinity},
            },
        });
        let annotations = json!({
            OWNER: format!("{}/{}", assessed.row.namespace, assessed.row.name), SHAPE: digest(&template.to_string()),
            "plimsoll.io/opt-out": "true"
        });
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {
                "name": name, "namespace": self.options.buffer_namespace, "labels": labels, "annotations": annotations
            },
            // A surge would pass the caps.
            "spec": {
                "replicas": assessed.row.count, "revisionHistoryLimit": 0, "strategy": {"type": "Recreate"},
                "selector": {"matchLabels": labels}, "template": template
            },
        })
    }

    pub(super) async fn placeholders(&self) -> ClusterResult<Vec<Value>> {
        let mut all = self.cluster.list(&Kind::DEPLOYMENT, Some(&self.options.buffer_namespace)).await?;
        all.retain(is_placeholder);
        Ok(all)
    }

    pub(super) async fn record(&self, action: &str, buffer: (&str, &str), before: String, after: String) {
        let instance = &self.instance;
        let entry = audit::entry(
            &instance.clock,
            &Caller::admin(SYSTEM_NAME),
            action,
            format!("CapacityBuffer {}/{}", buffer.0, buffer.1),
        );
        if let Err(error) = instance
            .store
            .commit(Batch::default().audit(AuditEntry { namespace: buffer.0.into(), before, after, ..entry }))
            .await
        {
            tracing::warn!("{action} is missing from the audit log: {error:#}");
        }
    }

    /// Deletes the placeholders that are not `wanted`. A buffer that exists but is not watched is another instance's.
    pub(super) async fn release(
        &self,
        existing: &[Value],
        wanted: impl Fn(&str) -> Option<bool>,
        kind: &Kind,
    ) -> ClusterResult<()> {
        for old in existing {
            let (namespace, name) = old.annotation(OWNER).unwrap_or_default().split_once('/').unwrap_or_default();
            let is_kept = match wanted(old.name()) {
                Some(is_wanted) => is_wanted,
                None => match self
                    .cluster
                    .get(&Address { kind: kind.clone(), namespace: namespace.into(), name: name.into() })
                    .await
                {
                    Err(ClusterError::Missing(_)) => false,
                    read => read?.is_some(),
                },
            };
            if !is_kept {
                self.cluster.delete(old).await?;
                self.record(
                    "buffer.released",
                    (namespace, name),
                    old.spec::<Replicas>().replicas.to_string(),
                    "0".into(),
                )
                .await;
            }
        }
        Ok(())
    }

    /// Creates the namespace and the PriorityClass where they are absent.
    async fn prepare(&self) -> ClusterResult<()> {
        let class = json!({
            "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": CLASS},
            "value": PRIORITY, "preemptionPolicy": "Never"
        });
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.options.buffer_namespace}});
        for object in [class, namespace] {
            match self.cluster.get(&Address::of(&object)).await? {
                None => drop(self.cluster.create(object, Write::Real).await?),
                Some(class)
                    if class.kind() == "PriorityClass"
                        && class.read::<k8s_openapi::api::scheduling::v1::PriorityClass>().value > PRIORITY =>
                {
                    return Err(ClusterError::Refused(format!(
                        "PriorityClass {CLASS} is above {PRIORITY}, so real pods might not win"
                    )));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    pub(super) async fn hold(&self, assessed: &Assessed, chunk: &Chunk, old: Option<&Value>) -> ClusterResult<()> {
        let wanted = self.manifest(assessed, chunk, self.pause().await?);
        let cluster = &self.cluster;
        let essence =
            |object: &Value| (object.spec::<Replicas>().replicas, object.annotation(SHAPE).map(str::to_owned));
        match old {
            Some(old) if essence(old) == essence(&wanted) => return Ok(()),
            Some(old) => {
                let fields =
                    [("/spec", wanted.spec()), ("/metadata/annotations", json!(wanted.metadata().annotations))];
                cluster.patch(&Address::of(old), conditional(old, fields), Write::Real).await?
            }
            None => {
                self.prepare().await?;
                cluster.create(wanted, Write::Real).await?
            }
        };
        let before = old.map_or("0".into(), |old| old.spec::<Replicas>().replicas.to_string());
        let after = format!("{} of {}", assessed.row.count, chunk.shape.requests().describe());
        self.record("buffer.held", (&assessed.row.namespace, &assessed.row.name), before, after).await;
        Ok(())
    }

    /// With reasons of Plimsoll's own, by which a native controller's are told apart. `held` is the placeholders that
    /// run.
    pub(super) async fn report(&self, assessed: &Assessed, held: usize) -> ClusterResult<()> {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Reported {
            conditions: Vec<Condition>,
        }
        let old = assessed.object.status::<Value>().read::<Reported>().conditions;
        let now = self.instance.clock.moment();
        let is_held = assessed.chunk.is_ok() && held >= assessed.row.count;
        let why = assessed.row.reasons.join(" ");
        let findings = [
            (
                "ReadyForProvisioning",
                assessed.chunk.is_ok(),
                ["PlimsollCannotResolve", "PlimsollResolved"],
                assessed.chunk.as_ref().err().cloned().unwrap_or_default(),
            ),
            (
                "Provisioning",
                is_held,
                ["PlaceholdersMissing", "PlaceholdersRunning"],
                format!("{held} of {} placeholders run. {why}", assessed.row.count),
            ),
            (
                "LimitedByQuotas",
                assessed.is_limited_by_quota,
                ["PlimsollWithinQuota", "PlimsollCappedByQuota"],
                String::new(),
            ),
        ];
        let conditions = findings.map(|(name, holds, reasons, message)| {
            Condition::new(name, holds, reasons[usize::from(holds)], message.trim().into(), &old, &now)
        });
        let mut status =
            json!({"replicas": assessed.row.count, "conditions": conditions, "provisioningStrategy": ACTIVE});
        if let Some(generation) = assessed.chunk.as_ref().ok().and_then(|chunk| chunk.generation) {
            status["podTemplateRef"] =
                json!({"name": assessed.object.spec::<BufferSpec>().pod_template_ref.unwrap_or_default().name});
            status["podTemplateGeneration"] = generation.into();
        }
        if status != assessed.object.status::<Value>() {
            self.cluster
                .patch(
                    &Address::of(&assessed.object),
                    conditional(&assessed.object, [("/status", status)]),
                    Write::Status,
                )
                .await?;
        }
        Ok(())
    }
}
