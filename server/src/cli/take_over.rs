//! `plimsoll take-over`, the only way in which a Scaler or a served VPA passes from one install to another.

use anyhow::{Result, bail, ensure};
use plimsoll_cluster::{Address, Cluster, ClusterError, ClusterResult, Json, Kind, Write};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_features::automation::recommender::RecommenderName;
use plimsoll_features::ownership::{Installation, Owner};
use plimsoll_features::scalers;
use plimsoll_features::vpa::Vpa;
use plimsoll_model::{AuditEntry, Caller, format};
use plimsoll_store::{Batch, audit};
use plimsoll_usage::Source;
use serde_json::Value;

use super::{SourceOptions, open_existing, print};

const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct TakeOverOptions {
    #[command(flatten)]
    recommender: RecommenderName,
    #[command(flatten)]
    source: SourceOptions,
}

pub async fn run(options: TakeOverOptions) -> Result<()> {
    let instance = open_existing(&options.source).await?;
    let Source::Live { watches, .. } = &instance.source else { bail!("no cluster was found: pass --kubeconfig") };
    // A mistyped --cluster-name would make up an install that nobody runs.
    ensure!(
        Installation::exists(&instance.store).await?,
        "`plimsoll serve` has not run {:?} on this database",
        instance.cluster
    );
    instance.confirm_identity(&instance.cache.settled().await, false).await?;
    let cluster = watches.cluster(false, instance.leadership.clone());
    let installation = Installation::open(&instance.store).await?;
    let mut objects = listed(&cluster, &Kind::SCALER).await?;
    let vpas = listed(&cluster, &Kind::VPA).await?.into_iter().map(Vpa::new);
    objects.extend(vpas.filter(|vpa| vpa.is_served_by(&options.recommender.recommender_name)).map(|vpa| vpa.object));
    objects.retain(|object| !owner_of(object).is_some_and(|owner| installation.is(&owner)));
    for object in &objects {
        let id = Address::target_of(object).id;
        let before = owner_of(object).map_or("nobody".into(), |owner| owner.installation);
        take(&cluster, object.clone(), &installation.as_owner())
            .await
            .map_err(|cause| anyhow::anyhow!("{id}: {cause}"))?;
        print(&format!("{id}: taken over from {before}\n"))?;
        let entry = audit::entry(&instance.clock, &Caller::admin(SYSTEM_NAME), "object.taken-over", id.to_string());
        let entry = AuditEntry { namespace: object.namespace().into(), before, after: installation.id(), ..entry };
        instance.store.commit(Batch::default().audit(entry)).await?;
    }
    print(&format!("Install {} took over {}.\n", installation.id(), format::count(objects.len(), "object")))
}

async fn listed(cluster: &dyn Cluster, kind: &Kind) -> ClusterResult<Vec<Value>> {
    match cluster.list(kind, None).await {
        Err(ClusterError::Missing(_)) => Ok(Vec::new()),
        listed => listed,
    }
}

fn owner_of(object: &Value) -> Option<Owner> {
    if Kind::of(object) == Kind::SCALER { scalers::owner(object) } else { Vpa::new(object.clone()).owner() }
}

/// The present owner may be writing the status at the same moment.
async fn take(cluster: &dyn Cluster, mut object: Value, owner: &Owner) -> ClusterResult<()> {
    let address = Address::of(&object);
    for _ in 0..ATTEMPTS {
        let patch = if address.kind == Kind::SCALER {
            scalers::owned_by(&object, Some(owner))
        } else {
            Vpa::new(object).owned_by(owner)
        };
        match cluster.patch(&address, patch, Write::Status).await {
            Err(ClusterError::Conflict) => {}
            written => return written.map(drop),
        }
        let Some(newer) = cluster.get(&address).await? else { return Ok(()) };
        object = newer;
    }
    Err(ClusterError::Conflict)
}
