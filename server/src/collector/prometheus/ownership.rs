//! Who owned each pod, and where it ran, over a range of time.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use plimsoll_engine::inventory::{Inventory, Owners};
use plimsoll_model::WorkloadId;

use super::client::QueryError;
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
    pub async fn read(queries: &Queries<'_>, measured: &Table) -> Result<Self, QueryError> {
        let is_whole = |own: &Self| {
            let knows = |one: &PodContainer| own.pods.contains_key(&(one.namespace.clone(), one.pod.clone()));
            !own.pods.is_empty() && measured.iter().all(|(one, points)| points.is_empty() || knows(one))
        };
        match Self::gather(queries, true).await {
            Ok(listed) if is_whole(&listed) => Ok(listed),
            _ => Self::gather(queries, false).await,
        }
    }

    async fn gather(queries: &Queries<'_>, from_index: bool) -> Result<Self, QueryError> {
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
        for ((kind, _, label), answer) in links.into_iter().zip(answers) {
            for series in answer {
                let id = WorkloadId::new(series.label(&state.namespace), kind, series.label(label));
                if kind == "Pod" {
                    ownership.pods.insert((id.namespace.clone(), id.name.clone()), None);
                }
                let owner = (series.label("owner_kind"), series.label("owner_name"));
                ownership.owners.insert(id, Some(owner).filter(|(kind, _)| !matches!(*kind, "" | "<none>")));
            }
        }
        for series in placements {
            let name = (series.label(&state.namespace).to_owned(), series.label(&state.pod).to_owned());
            if let Some(node) =
                ["exported_node", "node"].map(|label| series.label(label)).into_iter().find(|node| !node.is_empty())
            {
                ownership.pods.insert(name, Some(node.to_owned()));
            }
        }
        Ok(ownership)
    }

    /// The workload to keep a pod's usage under. A bare pod or Job that is gone will not be sized again.
    pub fn workload(&self, (namespace, pod): &PodName, inventory: &Inventory) -> Option<WorkloadId> {
        let id = self.owners.workload_of(namespace, pod, &inventory.owners)?;
        (!Owners::is_intermediate(&id.kind) || inventory.workloads.contains_key(&id)).then_some(id)
    }
}
