//! Ties stored data to its cluster. A name will not do: two kubeconfigs may give two clusters the same one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use plimsoll_cluster::{Address, Cluster, ClusterError, Json, Kind, Sections};
use plimsoll_model::{AuditEntry, Caller};
use plimsoll_store::{Batch, Document, audit};
use serde::{Deserialize, Serialize};

use crate::{Instance, Source};

const CONFIRM_EVERY: Duration = Duration::from_secs(60);
const ANCHORS_PER_NAMESPACE: usize = 8;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Identity {
    kube_system: Option<String>,
    /// For an account that may not read that namespace: the UIDs of each watched one's oldest objects.
    anchors: BTreeMap<String, BTreeSet<String>>,
}

impl Document for Identity {
    const COLLECTION: &str = "cluster-identity";

    fn name(&self) -> String {
        String::new()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the data stored under the name {0:?} belongs to another cluster")]
pub struct OtherCluster(String);

impl OtherCluster {
    pub const FIX: &str = "Give each cluster its own --cluster-name or --database. If this is the same cluster \
                           rebuilt, run `plimsoll history adopt`.";
}

/// Each namespace's controllers and pods, oldest first.
fn uids(sections: &Sections) -> BTreeMap<String, Vec<String>> {
    let kinds = Kind::CONTROLLERS.into_iter().chain([Kind::POD]);
    let objects = kinds
        .flat_map(|kind| sections.objects(&kind))
        .flatten()
        .map(|object| (object.created_at(), object.namespace().to_owned(), object.uid().to_owned()));
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for (_, namespace, uid) in BTreeSet::from_iter(objects) {
        by_namespace.entry(namespace).or_default().push(uid);
    }
    by_namespace
}

impl Identity {
    fn of(kube_system: Option<String>, uids: BTreeMap<String, Vec<String>>) -> Self {
        let oldest = |(name, all): (_, Vec<_>)| (name, all.into_iter().take(ANCHORS_PER_NAMESPACE).collect());
        Self { kube_system, anchors: uids.into_iter().map(oldest).collect() }
    }

    /// Whether namespaces that it has anchors in hold objects now, and none of them is an anchor.
    fn is_adrift(&self, uids: &BTreeMap<String, Vec<String>>) -> bool {
        let mut shared = uids.iter().filter_map(|(name, all)| Some((self.anchors.get(name)?, all))).peekable();
        shared.peek().is_some() && shared.all(|(anchors, all)| !all.iter().any(|uid| anchors.contains(uid)))
    }
}

impl Instance {
    /// `None` where the account may not read it.
    async fn kube_system_uid(&self) -> Result<Option<String>> {
        let Source::Live { watches, .. } = &self.source else { bail!("no cluster was found: pass --kubeconfig") };
        let address = Address { kind: Kind::NAMESPACE, namespace: String::new(), name: "kube-system".into() };
        match watches.cluster(true, self.leadership.clone()).get(&address).await {
            Ok(namespace) => Ok(namespace.map(|object| object.uid().to_owned())),
            Err(ClusterError::Refused(_)) => Ok(None),
            Err(error) => Err(error).context("the namespace kube-system cannot be read, so the cluster is not known"),
        }
    }

    /// Fails with [`OtherCluster`] unless the stored data is this cluster's. With `may_pin`, data that names no
    /// cluster yet becomes this one's.
    pub async fn confirm_identity(&self, sections: &Sections, may_pin: bool) -> Result<()> {
        let mut confirmed = self.confirmed_at.lock().await;
        let is_fresh = confirmed.is_some_and(|at| at.elapsed() < CONFIRM_EVERY);
        if is_fresh || !self.is_live() || self.store.is_scratch() || sections.objects(&Kind::POD).is_none() {
            return Ok(());
        }
        let kube_system = match self.kube_system_uid().await {
            // While the API server is down, the cache still holds the cluster that was confirmed.
            Err(_) if confirmed.is_some() => {
                *confirmed = Some(Instant::now());
                return Ok(());
            }
            read => read?,
        };
        let stored: Identity = self.store.get_or_rebuild("").await?.unwrap_or_default();
        // Objects come and go, so anchors tell only after a time in which nobody watched them.
        let is_by_anchors = stored.kube_system.is_none() || kube_system.is_none();
        let needs_uids = is_by_anchors || confirmed.is_none();
        let uids = if needs_uids { tokio::task::block_in_place(|| uids(sections)) } else { BTreeMap::new() };
        let is_other = if is_by_anchors {
            confirmed.is_none() && stored.is_adrift(&uids)
        } else {
            stored.kube_system != kube_system
        };
        if is_other {
            *confirmed = None;
            bail!(OtherCluster(self.cluster.clone()));
        }
        let mut current = Identity::of(kube_system.or(stored.kube_system.clone()), uids);
        current.anchors = stored.anchors.clone().into_iter().chain(current.anchors).collect();
        if may_pin && current != stored {
            self.store.commit(Batch::default().put(&current)).await?;
        }
        *confirmed = Some(Instant::now());
        Ok(())
    }

    /// Makes the stored data this cluster's.
    pub async fn adopt(&self, caller: &Caller) -> Result<()> {
        let kube_system = self.kube_system_uid().await?;
        let sections = self.cache.settled().await;
        if let Some(reason) = plimsoll_cluster::unavailable(&sections) {
            bail!(reason);
        }
        let stored: Identity = self.store.get_or_rebuild("").await?.unwrap_or_default();
        let entry = AuditEntry {
            before: stored.kube_system.unwrap_or_default(),
            after: kube_system.clone().unwrap_or_default(),
            ..audit::entry(&self.clock, caller, "history.adopted", format!("Cluster {}", self.cluster))
        };
        self.store
            .commit(Batch::default().put(&Identity::of(kube_system, uids(&sections))).audit(entry))
            .await
            .map(drop)
    }
}
