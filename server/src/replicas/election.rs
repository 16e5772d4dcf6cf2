//! The Lease. Only time that has passed in this process counts, so no clock's jump or skew makes two leaders.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use plimsoll_cluster::{
    Address, Cluster, ClusterError, ClusterResult, Json, Kind, Leadership, LeaseState, LiveCluster, Write, conditional,
};
use plimsoll_common::{ignore_conflict, random};
use plimsoll_model::{Check, CheckArea, Verdict};
use plimsoll_store::{Batch, Document};
use plimsoll_usage::{Instance, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Replicas")]
pub struct ReplicaOptions {
    /// Whether a Lease decides who collects and writes [default: true on PostgreSQL, unless --read-only]
    #[arg(
        long, env = "PLIMSOLL_LEADER_ELECTION", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true"
    )]
    pub leader_election: Option<bool>,
    /// Where the Lease is kept [default: where the database's last leader had it, or else the pod's or the context's
    /// namespace]
    #[arg(long, env = "PLIMSOLL_LEASE_NAMESPACE", value_name = "NAME")]
    lease_namespace: Option<String>,
    /// The Lease's name [default: one that is kept in the database]
    #[arg(long, env = "PLIMSOLL_LEASE_NAME", value_name = "NAME")]
    lease_name: Option<String>,
    /// How long the others wait for a silent leader. It stops working after two thirds of that
    #[arg(
        long, env = "PLIMSOLL_LEASE_SECONDS", value_name = "SECONDS", default_value_t = 15,
        value_parser = clap::value_parser!(u32).range(3..=600)
    )]
    lease_seconds: u32,
}

/// Whoever shares the database shares the Lease, and nobody else does.
#[derive(Serialize, Deserialize)]
struct LeaseName(String);

impl Document for LeaseName {
    const COLLECTION: &str = "lease";

    fn name(&self) -> String {
        String::new()
    }
}

/// The Lease that was last taken. A process that names none stands for this one, and not for one of its own.
#[derive(Serialize, Deserialize)]
struct LastLease {
    namespace: String,
    name: String,
}

impl Document for LastLease {
    const COLLECTION: &str = "lease";

    fn name(&self) -> String {
        "last".into()
    }
}

pub struct Election {
    cluster: LiveCluster,
    lease: Address,
    identity: String,
    seconds: u32,
}

impl Election {
    /// `None` where this process works alone.
    pub async fn open(instance: &Instance, options: ReplicaOptions, read_only: bool) -> Result<Option<Self>> {
        let is_wanted = options.leader_election.unwrap_or(instance.store.is_shared() && !read_only);
        let (Source::Live { watches, .. }, true) = (&instance.source, is_wanted) else { return Ok(None) };
        instance.leadership.set(LeaseState::Following);
        let first_name = LeaseName(format!("plimsoll-{}", &random::token()[..10]));
        ignore_conflict(instance.store.commit(Batch::default().insert(&first_name)).await)?;
        let last = instance.store.get_or_rebuild::<LastLease>("last").await?;
        let last = last.filter(|_| options.lease_name.is_none());
        let (last_namespace, last_name) = last.map(|last| (last.namespace, last.name)).unzip();
        let generated = instance.store.get::<LeaseName>("").await?.map(|name| name.0);
        let name = options.lease_name.or(last_name).or(generated).unwrap_or_default();
        let namespace = options.lease_namespace.or(last_namespace).unwrap_or(watches.home().into());
        Ok(Some(Self {
            cluster: watches.cluster(false, Leadership::default()),
            lease: Address { kind: Kind::LEASE, namespace, name },
            identity: format!("{}_{}", std::env::var("HOSTNAME").unwrap_or("plimsoll".into()), &random::token()[..10]),
            seconds: options.lease_seconds,
        }))
    }

    pub async fn keep_standing(&self, instance: &Instance) {
        let whole = Duration::from_secs(self.seconds.into());
        let mut seen = (LeaseSpec::default(), Instant::now());
        loop {
            let asked_at = Instant::now();
            let silence = |_| Err(ClusterError::Unreachable("the API server did not answer".into()));
            let check = |verdict, finding| Check::new(CheckArea::Kubernetes, "Lease", verdict, finding);
            match tokio::time::timeout(whole / 3, self.stand(&mut seen)).await.unwrap_or_else(silence) {
                Ok(holder) if holder == self.identity => {
                    let is_new_leader = !instance.leadership.is_held();
                    instance.leadership.set(LeaseState::Until(asked_at + whole * 2 / 3));
                    if is_new_leader {
                        self.record_lease(instance);
                    }
                    instance.report(check(Verdict::Ok, "This replica holds it, and collects and writes.".into()));
                }
                Ok(holder) => {
                    instance.leadership.set(LeaseState::Following);
                    instance.report(check(Verdict::Ok, format!("{holder} holds it. This replica only serves.")));
                }
                Err(error) if matches!(error, ClusterError::Conflict) || instance.leadership.is_held() => {}
                Err(error) => instance.report(check(Verdict::Failed, format!("The Lease cannot be taken: \
                    {error}.")).with_remedy(
                    "Unless another replica has it, no usage is collected and no change is applied.",
                    format!(
                        "Allow get, create and patch on leases in {}, or run one replica with --leader-election=false.",
                        self.lease.namespace
                    ),
                )),
            }
            tokio::time::sleep(whole / 8).await;
        }
    }

    /// In a task of its own, so that a slow database delays no renewal.
    fn record_lease(&self, instance: &Instance) {
        let last = LastLease { namespace: self.lease.namespace.clone(), name: self.lease.name.clone() };
        let store = instance.store.clone();
        tokio::spawn(async move {
            if let Err(error) = store.commit(Batch::default().put(&last)).await {
                tracing::warn!("the Lease's place is not stored: {error:#}");
            }
        });
    }

    /// Takes or renews the Lease if it may, and says who holds it. `seen` is its last content, and when that appeared.
    async fn stand(&self, seen: &mut (LeaseSpec, Instant)) -> ClusterResult<String> {
        let now = format!("{:.6}", jiff::Timestamp::now());
        let spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": self.seconds, "renewTime": now});
        let lease = self.cluster.get(&self.lease).await?;
        // The holder of a Lease that was deleted may still be at work.
        if let Some(old) = lease.as_ref().map(Json::spec::<LeaseSpec>).filter(|old| *old != seen.0) {
            *seen = (old, Instant::now());
        }
        let holder = seen.0.holder_identity.as_deref().unwrap_or_default();
        let seconds = seen.0.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).unwrap_or(self.seconds);
        if !holder.is_empty() && holder != self.identity && seen.1.elapsed() < Duration::from_secs(seconds.into()) {
            return Ok(holder.into());
        }
        let metadata = json!({"name": self.lease.name, "namespace": self.lease.namespace});
        let new = json!({
            "apiVersion": self.lease.kind.api_version, "kind": self.lease.kind.kind, "metadata": metadata, "spec": spec
        });
        match lease {
            Some(lease) => self.cluster.patch(&self.lease, conditional(&lease, [("/spec", spec)]), Write::Real).await?,
            None => self.cluster.create(new, Write::Real).await?,
        };
        Ok(self.identity.clone())
    }

    /// Lets another replica take over at once. All work must have stopped.
    pub async fn resign(&self) -> ClusterResult<()> {
        let is_held = |lease: &Value| lease.spec::<LeaseSpec>().holder_identity.as_ref() == Some(&self.identity);
        if let Some(lease) = self.cluster.get(&self.lease).await?.filter(is_held) {
            self.cluster
                .patch(&self.lease, conditional(&lease, [("/spec/holderIdentity", "".into())]), Write::Real)
                .await?;
        }
        Ok(())
    }
}
