//! The workload that a Scaler scales: its count, its pods, which of them go, and who else writes the count.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use plimsoll_cluster::resources::{Reference, Replicas, ScaleStatus, Scaling};
use plimsoll_cluster::{
    Address, Cluster, ClusterError, ClusterResult, FIELD_MANAGER, Json, Kind, PodFields, Sections, Write, conditional,
};
use serde_json::{Value, json};

use super::resource::{Member, Operation};

pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const GITOPS: [&str; 3] = ["argocd-controller", "kustomize-controller", "helm-controller"];

pub struct Target {
    pub address: Address,
    object: Value,
    scale: Value,
    /// Those that have not finished, by name; some may be ending.
    pub pods: Vec<Pod>,
    selector: String,
}

pub fn member(pod: &Pod) -> Member {
    let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let restarts = containers.map(|container| container.restart_count.unsigned_abs()).sum();
    Member { name: pod.name().into(), uid: pod.uid().into(), restarts }
}

impl Target {
    /// `None` if it does not exist.
    pub async fn read(cluster: &dyn Cluster, namespace: &str, reference: &Reference) -> ClusterResult<Option<Self>> {
        let address = reference.address(namespace);
        let Some(object) = cluster.get(&address).await?.filter(|object| object.namespace() == namespace) else {
            return Ok(None);
        };
        let scale = cluster.scale(&address).await?;
        let selector = scale.status::<ScaleStatus>().selector;
        let listed = if selector.is_empty() { Vec::new() } else { cluster.pods(namespace, &selector).await? };
        // A pod that cannot be read must not pass for one that has gone.
        let pods = listed.into_iter().map(serde_json::from_value).collect::<Result<Vec<Pod>, _>>();
        let mut pods = pods.map_err(|cause| ClusterError::Refused(format!("a pod cannot be read: {cause}")))?;
        pods.retain(|pod| !pod.has_finished());
        Ok(Some(Self { address, object, scale, pods, selector }))
    }

    pub fn count(&self) -> u32 {
        self.scale.spec::<Replicas>().replicas
    }

    pub fn running(&self) -> u32 {
        self.scale.status::<ScaleStatus>().replicas
    }

    pub fn selector(&self) -> &str {
        &self.selector
    }

    pub fn pod(&self, member: &Member) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.uid() == member.uid)
    }

    pub fn staying(&self) -> impl Iterator<Item = &Pod> {
        self.pods.iter().filter(|pod| !pod.is_terminating())
    }

    /// Whether its pods are alike and unnumbered, so that it picks which go.
    pub fn picks_pods(&self) -> bool {
        matches!(&*self.address.kind.kind, "Deployment" | "ReplicaSet")
    }

    fn first_ordinal(&self) -> u32 {
        #[derive(Default, serde::Deserialize)]
        struct Numbered {
            ordinals: Option<k8s_openapi::api::apps::v1::StatefulSetOrdinals>,
        }
        self.object.spec::<Numbered>().ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0).unsigned_abs()
    }

    fn ordinal(&self, pod: &Pod) -> Option<u32> {
        let number: u32 = pod.name().strip_prefix(&self.address.name)?.strip_prefix('-')?.parse().ok()?;
        number.checked_sub(self.first_ordinal()).filter(|_| !self.picks_pods())
    }

    /// The pods beyond the first `count`, or why they cannot be told.
    pub fn beyond(&self, count: u32) -> Result<Vec<Member>, String> {
        let mut pods: Vec<_> = self.staying().collect();
        if !self.picks_pods() {
            let ordinals: Option<Vec<_>> = pods.iter().map(|pod| Some((self.ordinal(pod)?, member(pod)))).collect();
            let ordinals = ordinals
                .ok_or("Its pods are not numbered NAME-0, NAME-1 and so on, so it is unknown which would go.")?;
            return Ok(ordinals
                .into_iter()
                .filter(|(ordinal, _)| *ordinal >= count)
                .map(|(_, member)| member)
                .collect());
        }
        let controller = |pod: &Pod| {
            let mut owners = pod.metadata.owner_references.iter().flatten();
            owners.find(|owner| owner.controller == Some(true)).map(|owner| owner.uid.clone())
        };
        if pods.iter().any(|pod| controller(pod) != controller(pods[0])) || pods.len() > self.count() as usize {
            return Err("It is in the middle of a rollout.".into());
        }
        // In the order in which a ReplicaSet keeps them.
        pods.sort_by_key(|pod| {
            let is_running = pod.phase() == "Running";
            (pod.node_name().is_none(), !is_running, !pod.is_ready(), pod.created_at())
        });
        Ok(pods.into_iter().skip(count as usize).map(member).collect())
    }

    /// A numbered pod that would go but is not running. Its volume may hold data, and it cannot be asked to give that
    /// up.
    pub fn absentee(&self, count: u32) -> Option<String> {
        let running = self.staying().filter(|pod| pod.phase() == "Running");
        let present: BTreeSet<_> = running.filter_map(|pod| self.ordinal(pod)).collect();
        let is_numbered = !self.picks_pods() && self.staying().all(|pod| self.ordinal(pod).is_some());
        let ordinal = (count..self.count()).find(|ordinal| is_numbered && !present.contains(ordinal))?;
        Some(format!(
            "Pod {}-{} is not running, so it cannot be drained.",
            self.address.name,
            ordinal + self.first_ordinal()
        ))
    }

    /// The pods that left or came, once the count is set.
    pub fn moved_by(&self, operation: &Operation) -> Vec<Member> {
        let is_new = |pod: &&Pod| match self.ordinal(pod) {
            Some(value) => (operation.from..operation.to).contains(&value),
            None => !operation.pod_names().contains(&pod.name()),
        };
        if operation.is_down() { operation.pods.clone() } else { self.staying().filter(is_new).map(member).collect() }
    }

    /// Why scaling to `count` now might take other pods than `drained`.
    pub fn problem(&self, count: u32, drained: &[Member]) -> Option<String> {
        match self.beyond(count) {
            Err(why) => Some(why),
            Ok(leaving) if leaving.len() > drained.len() => Some("More pods would go than were drained.".into()),
            Ok(_) if self.picks_pods() => {
                let unready = self.staying().find(|pod| !pod.is_ready() && !drained.contains(&member(pod)));
                unready.map(|pod| format!("Pod {} is not ready, and would go before the drained ones.", pod.name()))
            }
            Ok(leaving) => leaving
                .iter()
                .find(|member| !drained.contains(member))
                .map(|member| format!("Pod {} has not been drained.", member.name)),
        }
    }

    /// Only if nothing has changed since it was read.
    pub async fn set_count(&self, cluster: &dyn Cluster, count: u32) -> ClusterResult<()> {
        cluster
            .patch(&self.address, conditional(&self.scale, [("/spec", json!({"replicas": count}))]), Write::Scale)
            .await
            .map(drop)
    }

    /// The reason and message of a condition, if something else sets the count. `applied` is what it should be.
    pub fn rival(&self, scaler: &Value, applied: Option<u32>, sections: &Sections) -> Option<(&'static str, String)> {
        let all = |kind: &Kind| {
            sections.objects(kind).into_iter().flatten().filter(|object| object.namespace() == self.address.namespace)
        };
        let names_it = |object: &Value| object.spec::<Scaling>().target_ref.names(&self.address);
        if let Some(hpa) = all(&Kind::HPA).find(names_it) {
            return Some((
                "AnotherAutoscaler",
                format!("HPA {} scales the target directly. Point it at this Scaler.", hpa.name()),
            ));
        }
        let seniority = |object: &Value| (object.created_at(), object.name().to_owned());
        if let Some(elder) = all(&Kind::SCALER).find(|rival| names_it(rival) && seniority(rival) < seniority(scaler)) {
            return Some((
                "AnotherScaler",
                format!("Scaler {} has the same target, and was there first.", elder.name()),
            ));
        }
        // Whoever created the object owns a defaulted count, so an update counts only once it has undone Plimsoll's.
        let is_taken_back = applied.is_some_and(|applied| applied != self.count());
        let owns_count = |entry: &ManagedFieldsEntry| {
            entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:replicas").is_some())
        };
        let owners: Vec<_> = self.object.metadata().managed_fields.into_iter().flatten().filter(owns_count).collect();
        let mut others = owners
            .iter()
            .map(|entry| (entry.manager.as_deref().unwrap_or_default(), entry.operation.as_deref() == Some("Apply")));
        let (name, _) = others.find(|&(name, applies)| {
            name != FIELD_MANAGER
                && !name.starts_with("kubectl")
                && (applies || is_taken_back || GITOPS.contains(&name))
        })?;
        Some((
            "AnotherManager",
            format!("{name} sets the target's replicas. Have it leave them unset, and then run kubectl scale once."),
        ))
    }
}
