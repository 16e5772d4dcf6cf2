//! `plimsoll cleanup`, which takes out of the cluster what would do harm once Plimsoll is gone.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use plimsoll_changes::{Operation, objects};
use plimsoll_cluster::resources::ScaleStatus;
use plimsoll_cluster::{Address, Cluster, ClusterError, ClusterResult, Json, Kind, PodFields, Write, conditional};
use plimsoll_features::automation::recommender::RecommenderName;
use plimsoll_features::buffers::is_placeholder;
use plimsoll_features::cordon::{cordoned_by, uncordoning};
use plimsoll_features::gpus::unguarding;
use plimsoll_features::scalers;
use plimsoll_features::vpa::{INSTALLATION, Vpa};
use plimsoll_model::format;
use plimsoll_usage::Source;
use serde_json::{Value, json};

use super::{SourceOptions, print};

const STOP_SECONDS: usize = 120;

#[derive(clap::Args)]
pub struct CleanupOptions {
    /// What to clean up
    #[arg(
        long,
        env = "PLIMSOLL_ONLY",
        value_enum,
        value_delimiter = ',',
        ignore_case = true,
        default_value = "vpas,scalers,buffers,nodes"
    )]
    only: Vec<Leftover>,
    /// First scale Plimsoll's own Deployment to zero, and wait for its pods to end
    #[arg(long, env = "PLIMSOLL_STOP", value_name = "NAMESPACE/NAME")]
    stop: Option<String>,
    #[command(flatten)]
    recommender: RecommenderName,
    /// Where its placeholder pods run
    #[arg(long, env = "PLIMSOLL_BUFFER_NAMESPACE", value_name = "NAME", default_value = "plimsoll-buffers")]
    buffer_namespace: String,
    #[command(flatten)]
    source: SourceOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Leftover {
    Vpas,
    Scalers,
    Buffers,
    Nodes,
}

/// One object that fails stops no other, and fails the command at its end.
pub async fn run(options: CleanupOptions) -> Result<()> {
    let instance = options.source.open_to_read(None).await?;
    let Source::Live { watches, .. } = &instance.source else { bail!("no cluster was found: pass --kubeconfig") };
    let cluster = watches.cluster(false, instance.leadership.clone());
    let mut failures = 0;

    if let Some(deployment) = &options.stop {
        stop(&cluster, deployment)
            .await
            .with_context(|| format!("{deployment} was not stopped, so nothing was cleaned up"))?;
    }
    for leftover in &options.only {
        let listed = match leftover {
            Leftover::Vpas => cluster.list(&Kind::VPA, None).await,
            Leftover::Scalers => cluster.list(&Kind::SCALER, None).await,
            Leftover::Buffers => cluster.list(&Kind::DEPLOYMENT, Some(&options.buffer_namespace)).await,
            Leftover::Nodes => cluster.list(&Kind::NODE, Some("")).await,
        };
        let objects = listed.unwrap_or_else(|error| {
            if !matches!(error, ClusterError::Missing(_)) {
                failures += 1;
                eprintln!("error: {error}");
            }
            Vec::new()
        });
        for object in objects {
            let id = Address::target_of(&object).id;
            match clear(&cluster, *leftover, object, &options.recommender.recommender_name).await {
                Ok(None) | Err(ClusterError::Missing(_)) => {}
                Ok(Some(done)) => print(&format!("{id}: {done}\n"))?,
                Err(error) => {
                    failures += 1;
                    eprintln!("error: {id}: {error}");
                }
            }
        }
    }
    ensure!(failures == 0, "{} failed; it is safe to run this again", format::count(failures, "step"));
    Ok(())
}

/// Says what it did, if the object was Plimsoll's.
async fn clear(
    cluster: &dyn Cluster,
    leftover: Leftover,
    object: Value,
    recommender: &str,
) -> ClusterResult<Option<&'static str>> {
    let vpa = Vpa::new(object.clone());
    let done = match leftover {
        Leftover::Vpas if vpa.recommender() != recommender => return Ok(None),
        Leftover::Vpas if vpa.annotation(INSTALLATION).is_some() => cluster.delete(&object).await.map(|()| "deleted"),
        Leftover::Vpas => {
            let emptied = conditional(&object, [("/status", json!({}))]);
            cluster.patch(&Address::of(&object), emptied, Write::Status).await.map(|_| "its recommendation is removed")
        }
        Leftover::Scalers if scalers::owner(&object).is_none() => return Ok(None),
        Leftover::Scalers => {
            let released =
                cluster.patch(&Address::of(&object), scalers::owned_by(&object, None), Write::Status).await?;
            scalers::set_finalizer(cluster, &released, false).await.map(|_| "released")
        }
        Leftover::Buffers if is_placeholder(&object) => cluster.delete(&object).await.map(|()| "deleted"),
        Leftover::Buffers => return Ok(None),
        Leftover::Nodes => {
            let mut fields = unguarding(&object).map(|(_, fields)| fields).unwrap_or_default();
            if let Some(Operation::Edit { fields: opening }) =
                cordoned_by(&object).and_then(|change| uncordoning(Some(&object), change))
            {
                fields.extend(opening);
            }
            if fields.is_empty() {
                return Ok(None);
            }
            objects::write(cluster, &Operation::Edit { fields }, &object, Write::Real).await.map(|_| "released")
        }
    };
    done.map(Some)
}

/// A running Plimsoll would put everything back.
async fn stop(cluster: &dyn Cluster, deployment: &str) -> Result<()> {
    let (namespace, name) = deployment.split_once('/').context("write it as NAMESPACE/NAME")?;
    let address = Address { kind: Kind::DEPLOYMENT, namespace: namespace.into(), name: name.into() };
    let scale = match cluster.scale(&address).await {
        Err(ClusterError::Missing(_)) => return Ok(()),
        read => read?,
    };
    cluster.patch(&address, conditional(&Value::Null, [("/spec", json!({"replicas": 0}))]), Write::Scale).await?;
    for _ in 0..STOP_SECONDS {
        let pods = cluster.pods(namespace, &scale.status::<ScaleStatus>().selector).await?;
        if pods.iter().all(|pod| pod.read::<k8s_openapi::api::core::v1::Pod>().has_finished()) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    bail!("its pods still run after two minutes")
}
