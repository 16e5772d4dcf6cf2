//! What is installed of VPA, and what that means for an experiment.

use std::sync::Arc;
use std::time::Instant;

use plimsoll_cluster::{Cluster, ClusterError, ClusterResult, Write};
use plimsoll_engine::assessment::Assessment;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::steering::{Rules, forecast, rules_of, startup};
use plimsoll_model::Outcome::{Block, NotRun, Pass, Warn};
use plimsoll_model::{CheckKind, Mode, Review, Settings};
use serde_json::Value;
use tokio::sync::{Mutex, watch};

use super::{Appliers, AutomationOptions};
use crate::ownership::Installation;
use crate::vpa::{self, EXPERIMENT, IN_PLACE, INSTALLATION, Vpa};

pub struct VpaSite {
    pub(super) cluster: Arc<dyn Cluster>,
    pub(super) options: AutomationOptions,
    pub(super) installation: Arc<Installation>,
    /// As the recommender last found them, while any VPA depends on them.
    pub(super) last_appliers: watch::Sender<Option<Appliers>>,
    /// When it was last asked, and the answer.
    pub(super) takes_boosts: Mutex<Option<(Instant, bool)>>,
}

impl VpaSite {
    pub fn new(cluster: Arc<dyn Cluster>, options: AutomationOptions, installation: Arc<Installation>) -> Self {
        Self { cluster, options, installation, last_appliers: watch::Sender::default(), takes_boosts: Mutex::default() }
    }

    pub fn watch_appliers(&self) -> watch::Receiver<Option<Appliers>> {
        self.last_appliers.subscribe()
    }

    pub async fn list(&self) -> ClusterResult<Vec<Vpa>> {
        Vpa::list(&*self.cluster).await
    }

    /// The experiment of this database that the VPA was made for.
    pub fn experiment_of(&self, vpa: &Vpa) -> Option<i64> {
        vpa.annotation(EXPERIMENT)
            .filter(|_| vpa.annotation(INSTALLATION) == Some(&self.installation.id()))?
            .parse()
            .ok()
    }

    /// Why an experiment may not have a VPA beside `others`, which are those on its target.
    pub fn rival<'a>(&self, id: i64, settings: &Settings, others: impl IntoIterator<Item = &'a Vpa>) -> Option<String> {
        let is_rival = |vpa: &&Vpa| {
            vpa.update_mode() != "Off" && self.experiment_of(vpa) != Some(id) && !(settings.adopt && vpa.is_kruizes())
        };
        others.into_iter().find(is_rival).map(|vpa| {
            let hint = match vpa.annotation(INSTALLATION) {
                _ if vpa.is_kruizes() => "It is Kruize's: stop Kruize, and set this experiment to adopt it.",
                Some(installation) if installation != self.installation.id() => {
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
                vpa::set_update_mode(&mut manifest, "Auto");
                self.cluster.create(manifest, write).await
            }
            created => created,
        }
    }

    pub async fn appliers(&self) -> Appliers {
        Appliers::probe(&*self.cluster, &self.options.appliers.vpa_namespace).await
    }

    /// An experiment's VPA. One that is halted touches no running pod, and a boost would have to be taken back.
    pub(super) async fn manifest(
        &self,
        inventory: &Inventory,
        workload: &Workload,
        assessment: Option<&Assessment>,
        (mode, rules): (Mode, &Rules),
        is_halted: bool,
    ) -> ClusterResult<Value> {
        let mode = startup::fixed_heap(workload, assessment, rules).map_or(mode, |_| Mode::Recreate);
        let update_mode = vpa::update_mode(mode, Some(workload), is_halted);
        let mut manifest = vpa::manifest(workload, rules, update_mode, self.options.name());
        if let Some(assessment) = assessment.filter(|_| update_mode != "Initial") {
            self.boost(&mut manifest, &startup::boosts(inventory, workload, assessment, rules)).await?;
        }
        Ok(manifest)
    }

    /// The VPA that the experiment would get, and the checks on it.
    pub async fn review(
        &self,
        inventory: &Inventory,
        workload: &Workload,
        assessment: Option<&Assessment>,
        (id, mode, settings): (i64, Mode, &Settings),
        vpas: &[Vpa],
    ) -> (Value, Vec<Review>) {
        let rules = rules_of(inventory, workload, settings);
        let mut manifest = match self.manifest(inventory, workload, assessment, (mode, &rules), false).await {
            Ok(manifest) => manifest,
            Err(error) => {
                return (
                    Value::Null,
                    vec![Review::new(CheckKind::DryRun, Block, format!("The VPA cannot be tried: {error}."))],
                );
            }
        };
        let mut trial = manifest.clone();
        // Under a name of its own, since the real one may exist.
        trial["metadata"]["name"] = format!("plimsoll-trial-{id}").into();
        let (outcome, message) = match self.create(trial, Write::DryRun).await {
            Ok(created) => {
                let created = Vpa::new(created);
                vpa::set_update_mode(&mut manifest, created.update_mode());
                (Pass, format!("The API server accepts the VPA, with updateMode {}.", created.update_mode()))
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
        let fixed_heap = startup::fixed_heap(workload, assessment, &rules).filter(|_| mode == Mode::Auto);
        let mut checks = forecast(inventory, workload, settings, fixed_heap.map_or(mode, |_| Mode::Recreate));
        checks.extend(fixed_heap.map(|name| {
            Review::new(
                CheckKind::Runtime,
                Pass,
                format!("{name} sizes its heap when it starts, so it is not resized in place."),
            )
        }));
        checks.extend([
            Review::new(CheckKind::DryRun, outcome, message),
            Review::new(CheckKind::Manager, rivalry, rival),
        ]);
        (manifest, checks)
    }
}
