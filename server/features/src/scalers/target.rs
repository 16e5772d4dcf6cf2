//! The workload that a Scaler scales: its count, its pods, which of them go, and who else writes the count.

use std::collections::BTreeSet;

use plimsoll_cluster::{Address, Cluster, ClusterResult, FIELD_MANAGER, Json, Kind, Sections, Write, conditional};
use serde_json::{Value, json};

use super::resource::{Member, Operation};

pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
const GITOPS: [&str; 3] = ["argocd-controller", "kustomize-controller", "helm-controller"];

pub struct Target {
    pub address: Address,
    object: Value,
    scale: Value,
    /// Those that have not finished, by name; some may be ending.
    pub pods: Vec<Value>,
}

pub fn is_ready(pod: &Value) -> bool {
    !is_ending(pod)
        && pod["status"]["conditions"]
            .items()
            .iter()
            .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

fn is_ending(pod: &Value) -> bool {
    pod["metadata"].get("deletionTimestamp").is_some()
}

pub fn member(pod: &Value) -> Member {
    let restarts = pod["status"]["containerStatuses"]
        .items()
        .iter()
        .filter_map(|container_status| container_status["restartCount"].count())
        .sum();
    Member { name: pod.name().into(), uid: pod["metadata"]["uid"].text().into(), restarts }
}

impl Target {
    /// `None` if it does not exist.
    pub async fn read(cluster: &dyn Cluster, namespace: &str, reference: &Value) -> ClusterResult<Option<Self>> {
        let address =
            Address { kind: Kind::of(reference), namespace: namespace.into(), name: reference["name"].text().into() };
        let Some(object) = cluster.get(&address).await?.filter(|value| value.namespace() == namespace) else {
            return Ok(None);
        };
        let scale = cluster.scale(&address).await?;
        let mut pods = match scale["status"]["selector"].text() {
            "" => Vec::new(),
            selector => cluster.pods(namespace, selector).await?,
        };
        pods.retain(|pod| !matches!(pod["status"]["phase"].text(), "Succeeded" | "Failed"));
        Ok(Some(Self { address, object, scale, pods }))
    }

    /// The API leaves out a count of nought.
    pub fn count(&self) -> u32 {
        self.scale["spec"]["replicas"].count().unwrap_or(0)
    }

    pub fn running(&self) -> u32 {
        self.scale["status"]["replicas"].count().unwrap_or(0)
    }

    pub fn selector(&self) -> &str {
        self.scale["status"]["selector"].text()
    }

    pub fn pod(&self, member: &Member) -> Option<&Value> {
        self.pods.iter().find(|pod| pod["metadata"]["uid"] == member.uid)
    }

    pub fn staying(&self) -> impl Iterator<Item = &Value> {
        self.pods.iter().filter(|pod| !is_ending(pod))
    }

    /// Whether its pods are alike and unnumbered, so that it picks which go.
    pub fn picks_pods(&self) -> bool {
        matches!(&*self.address.kind.kind, "Deployment" | "ReplicaSet")
    }

    fn first_ordinal(&self) -> u32 {
        self.object["spec"]["ordinals"]["start"].count().unwrap_or(0)
    }

    fn ordinal(&self, pod: &Value) -> Option<u32> {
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
            return Ok(ordinals.into_iter().filter(|entry| entry.0 >= count).map(|entry| entry.1).collect());
        }
        if pods.iter().any(|pod| pod.controller() != pods[0].controller()) || pods.len() > self.count() as usize {
            return Err("It is in the middle of a rollout.".into());
        }
        // In the order in which a ReplicaSet keeps them.
        pods.sort_by_key(|pod| {
            let is_running = pod["status"]["phase"] == "Running";
            (
                pod["spec"]["nodeName"].is_null(),
                !is_running,
                !is_ready(pod),
                pod["metadata"]["creationTimestamp"].time(),
            )
        });
        Ok(pods.into_iter().skip(count as usize).map(member).collect())
    }

    /// A numbered pod that would go but is not running. Its volume may hold data, and it cannot be asked to give that up.
    pub fn absentee(&self, count: u32) -> Option<String> {
        let running = self.staying().filter(|pod| pod["status"]["phase"] == "Running");
        let present: BTreeSet<_> = running.filter_map(|pod| self.ordinal(pod)).collect();
        let is_numbered = !self.picks_pods() && self.staying().all(|pod| self.ordinal(pod).is_some());
        let ordinal = (count..self.count()).find(|value| is_numbered && !present.contains(value))?;
        Some(format!(
            "Pod {}-{} is not running, so it cannot be drained.",
            self.address.name,
            ordinal + self.first_ordinal()
        ))
    }

    /// The pods that left or came, once the count is set.
    pub fn moved_by(&self, operation: &Operation) -> Vec<Member> {
        let is_new = |pod: &&Value| match self.ordinal(pod) {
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
                let unready = self.staying().find(|pod| !is_ready(pod) && !drained.contains(&member(pod)));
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
            sections.objects(kind).into_iter().flatten().filter(|value| value.namespace() == self.address.namespace)
        };
        let names_it =
            |reference: &Value| reference["kind"] == *self.address.kind.kind && reference["name"] == self.address.name;
        if let Some(hpa) = all(&Kind::HPA).find(|hpa| names_it(&hpa["spec"]["scaleTargetRef"])) {
            return Some((
                "AnotherAutoscaler",
                format!("HPA {} scales the target directly. Point it at this Scaler.", hpa.name()),
            ));
        }
        let seniority = |value: &Value| (value["metadata"]["creationTimestamp"].time(), value.name().to_owned());
        if let Some(elder) = all(&Kind::SCALER)
            .find(|value| names_it(&value["spec"]["targetRef"]) && seniority(value) < seniority(scaler))
        {
            return Some((
                "AnotherScaler",
                format!("Scaler {} has the same target, and was there first.", elder.name()),
            ));
        }
        // Whoever created the object owns a defaulted count, so an update counts only once it has undone Plimsoll's.
        let is_taken_back = applied.is_some_and(|applied| applied != self.count());
        let owners = self.object["metadata"]["managedFields"]
            .items()
            .iter()
            .filter(|managed_field| managed_field["fieldsV1"]["f:spec"].get("f:replicas").is_some());
        let mut others = owners.map(|value| (value["manager"].text(), value["operation"] == "Apply"));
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
