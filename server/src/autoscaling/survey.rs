//! What is installed of VPA, and what that means for an experiment.

use std::sync::Arc;

use anyhow::Result;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::steering::{forecast, rules_of};
use plimsoll_model::Outcome::{Block, NotRun, Pass, Warn};
use plimsoll_model::{CheckKind, Mode, Review, Settings};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;

use super::vpa::{self, EXPERIMENT, IN_PLACE, INSTALLATION};
use super::{AutomationOptions, Vpa};
use crate::access::secrets;
use crate::clock::Clock;
use crate::cluster::{Address, Cluster, ClusterError, ClusterResult, Json, Kind, Write};
use crate::store::{Batch, Document, Store};

/// The updater skips its round when the webhook's Lease is older than this.
const LEASE_SECONDS: i64 = 60;

#[derive(Serialize, Deserialize)]
struct Installation(String);

impl Document for Installation {
    const COLLECTION: &str = "installation";

    fn name(&self) -> String {
        String::new()
    }
}

pub struct VpaSite {
    pub cluster: Arc<dyn Cluster>,
    pub options: AutomationOptions,
    installation: watch::Sender<String>,
}

impl VpaSite {
    pub async fn open(store: &Store, cluster: Arc<dyn Cluster>, options: AutomationOptions) -> Result<Self> {
        store.commit(Batch::default().insert(&Installation(secrets::random()[..16].into()))).await?;
        let site = Self { cluster, options, installation: watch::Sender::default() };
        site.reload(store).await.map(|()| site)
    }

    /// A restore brings the backup's.
    pub async fn reload(&self, store: &Store) -> Result<()> {
        store.get::<Installation>("").await?.into_iter().for_each(|own| _ = self.installation.send_replace(own.0));
        Ok(())
    }

    pub fn installation(&self) -> String {
        self.installation.borrow().clone()
    }

    pub async fn list(&self) -> ClusterResult<Vec<Vpa>> {
        Ok(self.cluster.list(&Kind::VPA, None).await?.into_iter().map(Vpa).collect())
    }

    /// The experiment of this database that the VPA was made for.
    pub fn experiment_of(&self, vpa: &Vpa) -> Option<i64> {
        vpa.annotation(EXPERIMENT).filter(|_| vpa.annotation(INSTALLATION) == Some(&self.installation()))?.parse().ok()
    }

    /// Why an experiment may not have a VPA beside `others`, which are those on its target.
    pub fn rival<'a>(&self, id: i64, settings: &Settings, others: impl IntoIterator<Item = &'a Vpa>) -> Option<String> {
        let is_rival = |vpa: &&Vpa| {
            vpa.update_mode() != "Off" && self.experiment_of(vpa) != Some(id) && !(settings.adopt && vpa.is_kruizes())
        };
        others.into_iter().find(is_rival).map(|vpa| {
            let hint = match vpa.annotation(INSTALLATION) {
                _ if vpa.is_kruizes() => "It is Kruize's: stop Kruize, and set this experiment to adopt it.",
                Some(installation) if installation != self.installation() => {
                    "It belongs to a Plimsoll with another database."
                }
                _ => "Two on one target would compete.",
            };
            format!("VPA {} controls this workload already. {hint}", vpa.name())
        })
    }

    /// Creates the VPA, with `Auto` where the installed VPA does not take `InPlaceOrRecreate`.
    pub async fn create(&self, mut manifest: Value, write: Write) -> ClusterResult<Value> {
        match self.cluster.create(manifest.clone(), write).await {
            Err(ClusterError::Refused(cause)) if cause.contains(IN_PLACE) => {
                manifest["spec"]["updatePolicy"]["updateMode"] = "Auto".into();
                self.cluster.create(manifest, write).await
            }
            created => created,
        }
    }

    /// Whether the two programs that apply a recommendation are alive.
    pub async fn appliers(&self) -> Review {
        let namespace = &self.options.vpa_namespace;
        let lease =
            Address { kind: Kind::LEASE, namespace: namespace.clone(), name: "vpa-admission-controller".into() };
        let is_updater = |pod: &Value| {
            let is_ready =
                pod["status"]["conditions"].items().iter().any(|own| own["type"] == "Ready" && own["status"] == "True");
            let labels = pod.labels();
            is_ready
                && ["app", "app.kubernetes.io/component"]
                    .iter()
                    .any(|key| labels.get(*key).is_some_and(|value| value.ends_with("updater")))
        };
        let (outcome, message) = match (
            self.cluster.get(&lease).await,
            self.cluster.list(&Kind::POD, Some(namespace)).await,
        ) {
            (Ok(lease), _)
                if lease.as_ref().and_then(|own| own["spec"]["renewTime"].time())
                    < Some(Clock::default().now() - LEASE_SECONDS) =>
            {
                (
                    Warn,
                    format!(
                        "VPA's webhook is absent or dead: it holds no fresh Lease in {namespace}. Until it does, no pod is changed."
                    ),
                )
            }
            (Ok(_), Ok(pods)) if pods.iter().any(is_updater) => (Pass, "VPA's webhook and updater are running.".into()),
            (Ok(_), Ok(_)) => {
                (Warn, format!("No updater of VPA's is ready in {namespace}, so only new pods get the values."))
            }
            (Err(error), _) | (_, Err(error)) => {
                (NotRun, format!("Whether VPA's webhook and updater run is unknown: {error}."))
            }
        };
        Review::new(CheckKind::Vpa, outcome, message)
    }

    /// The VPA that the experiment would get, and the checks on it.
    pub async fn review(
        &self,
        inventory: &Inventory,
        workload: &Workload,
        (id, mode, settings): (i64, Mode, &Settings),
        vpas: &[Vpa],
    ) -> (Value, Vec<Review>) {
        let rules = rules_of(inventory, workload, settings);
        let mut manifest = vpa::manifest(
            workload,
            &rules,
            vpa::update_mode(mode, Some(workload), false),
            &self.options.recommender_name,
        );
        let mut trial = manifest.clone();
        // Under a name of its own, since the real one may exist.
        trial["metadata"]["name"] = format!("plimsoll-trial-{id}").into();
        let (outcome, message) = match self.create(trial, Write::DryRun).await {
            Ok(created) => {
                manifest["spec"]["updatePolicy"] = created["spec"]["updatePolicy"].clone();
                (Pass, format!("The API server accepts the VPA, with updateMode {}.", Vpa(created).update_mode()))
            }
            Err(ClusterError::Missing(_)) => {
                (Block, "VPA is not installed. Install its CRD, updater and webhook.".into())
            }
            Err(error @ ClusterError::Simulated) => (NotRun, format!("Skipped, as {error}.")),

            Err(refusal) => (Block, format!("The VPA cannot be created: {refusal}.")),
        };
        let on_target: Vec<_> = vpas.iter().filter(|vpa| vpa.competes_for(&workload.id)).collect();
        let (rivalry, rival) = match (
            self.rival(id, settings, on_target.iter().copied()),
            on_target.iter().find(|vpa| vpa.is_kruizes()),
        ) {
            (Some(rival), _) => (Block, rival),
            (None, Some(adopted)) => (
                Warn,
                format!(
                    "VPA {} is taken over from Kruize, which must be stopped first. Its numbers are dropped.",
                    adopted.name()
                ),
            ),
            (None, None) => (Pass, "No other VPA sets these pods.".into()),
        };
        let mut checks = forecast(inventory, workload, settings, mode);
        checks.extend([
            Review::new(CheckKind::DryRun, outcome, message),
            Review::new(CheckKind::Manager, rivalry, rival),
        ]);
        (manifest, checks)
    }
}
