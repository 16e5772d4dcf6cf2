//! Who owned each pod, and where it ran, over a range of time.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use plimsoll_engine::inventory::{APP_LABELS, Inventory, Owners, queue_name};
use plimsoll_model::WorkloadId;

use super::client::{QueryError, Series};
use super::promql::Matcher;
use super::queries::{PodContainer, Queries, Table};

/// A pod's namespace and name.
pub type PodName = (String, String);

#[derive(Default)]
pub struct Ownership {
    owners: Owners,
    /// Every pod that existed, measured or not, with its node.
    pub pods: BTreeMap<PodName, Option<String>>,
}

impl Ownership {
    /// Some stores' index knows only recent series, so it counts only if it has every pod that was `measured`.
    pub async fn read(queries: &Queries<'_>, measured: &Table, inventory: &Inventory) -> Result<Self, QueryError> {
        let is_whole = |ownership: &Self| {
            let knows = |one: &PodContainer| ownership.pods.contains_key(&(one.namespace.clone(), one.pod.clone()));
            !ownership.pods.is_empty() && measured.iter().all(|(one, points)| points.is_empty() || knows(one))
        };
        let mut ownership = match Self::gather(queries, true, inventory).await {
            Ok(listed) if is_whole(&listed) => listed,
            _ => Self::gather(queries, false, inventory).await?,
        };
        ownership.enqueue(queries, inventory).await?;
        Ok(ownership)
    }

    async fn gather(queries: &Queries<'_>, from_index: bool, inventory: &Inventory) -> Result<Self, QueryError> {
        let state = &queries.schema.state;
        let find = async |metric: &str, matchers: &[Matcher], labels: &str| match from_index {
            true => queries.listed(metric, matchers).await,
            false => queries.ever(metric, matchers, labels).await,
        };
        let links = [
            ("Pod", "kube_pod_owner", state.pod.as_str()),
            ("ReplicaSet", "kube_replicaset_owner", "replicaset"),
            ("Job", "kube_job_owner", "job_name"),
            ("ReplicationController", "kube_replicationcontroller_owner", "replicationcontroller"),
        ];
        let answers = links.map(async |(_, metric, label)| {
            let controllers = [Matcher::is_not("owner_is_controller", "false")];
            find(metric, &controllers, &format!("{label}, owner_kind, owner_name")).await
        });
        let placed = format!("{}, node, exported_node", state.pod);
        let (answers, placements) = futures::try_join!(try_join_all(answers), find("kube_pod_info", &[], &placed))?;

        let mut ownership = Self::default();
        let named = |series: &Series, label: &str| series.label(label).to_lowercase();
        let kinds = known_kinds(inventory, queries.namespaces);
        for ((kind, _, label), answer) in links.into_iter().zip(answers) {
            for series in answer {
                let id = WorkloadId::new(&named(&series, &state.namespace), kind, &named(&series, label));
                if kind == "Pod" {
                    ownership.pods.insert((id.namespace.clone(), id.name.clone()), None);
                }
                let owner_kind = named(&series, "owner_kind");
                let owner = named(&series, "owner_name");
                let spelled = kinds.get(&owner_kind).copied().unwrap_or(series.label("owner_kind"));
                ownership.owners.insert(id, (!matches!(&*owner_kind, "" | "<none>")).then_some((spelled, &*owner)));
            }
        }
        for series in placements {
            let name = (named(&series, &state.namespace), named(&series, &state.pod));
            if let Some(node) =
                ["exported_node", "node"].map(|label| series.label(label)).into_iter().find(|node| !node.is_empty())
            {
                ownership.pods.insert(name, Some(node.to_lowercase()));
            }
        }
        Ok(ownership)
    }

    /// Gives the Jobs that are gone to their queues, where kube-state-metrics exports their labels.
    async fn enqueue(&mut self, queries: &Queries<'_>, inventory: &Inventory) -> Result<(), QueryError> {
        let job_of = |(namespace, pod): &PodName| self.owners.workload_of(namespace, pod, &inventory.owners);
        let is_stray = |id: &WorkloadId| id.kind == "Job" && !inventory.workloads.contains_key(id);
        let strays: BTreeSet<_> = self.pods.keys().filter_map(job_of).filter(is_stray).collect();
        if strays.is_empty() {
            return Ok(());
        }
        let exported = |label: &str| format!("label_{}", label.replace(['.', '/'], "_"));
        let labels = format!("job_name, {}", APP_LABELS.map(exported).join(", "));
        for series in queries.ever("kube_job_labels", &[], &labels).await? {
            let job = WorkloadId::new(series.label(&queries.schema.state.namespace), "Job", series.label("job_name"));
            if let Some(queue) =
                queue_name(|label| Some(series.label(&exported(label)))).filter(|_| strays.contains(&job))
            {
                self.owners.enqueue(&job, &queue);
            }
        }
        Ok(())
    }

    /// The workload to keep a pod's usage under. A bare pod or Job that is gone will not be sized again.
    pub fn workload(&self, (namespace, pod): &PodName, inventory: &Inventory) -> Option<WorkloadId> {
        let id = self.owners.workload_of(namespace, pod, &inventory.owners)?;
        (!Owners::is_intermediate(&id.kind) || inventory.workloads.contains_key(&id) || self.owners.is_queue(&id))
            .then_some(id)
    }
}

/// Where a namespace's bare pods and Jobs that are gone keep their usage together, for its quota. No object can have
/// this name.
pub fn passing_pods(namespace: &str) -> WorkloadId {
    WorkloadId::new(namespace, "Pods", "without a workload")
}

/// Each kind by its name in lower case, since Azure's service may change the case of label values.
fn known_kinds<'a>(inventory: &'a Inventory, namespaces: &[String]) -> BTreeMap<String, &'a str> {
    let passing = ["ReplicaSet", "ReplicationController", "Job", "CronJob", "Deployment", "Node"];
    let workloads = namespaces.iter().flat_map(|name| inventory.workloads.in_namespace(name));
    let kinds: BTreeSet<_> = workloads.map(|workload| workload.id.kind.as_str()).chain(passing).collect();
    kinds.into_iter().map(|kind| (kind.to_lowercase(), kind)).collect()
}
