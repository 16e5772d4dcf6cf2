//! In an `auto` or `recreate` experiment, the profile follows usage onto slices that exist.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use plimsoll_common::SYSTEM_NAME;
use plimsoll_common::supervisor::{Controller, Supervisor};
use plimsoll_engine::inventory::Workload;
use plimsoll_engine::time::slot_start;
use plimsoll_model::{AutomationPause, Caller, ChangeAction, Experiment, ItemState, Term};
use plimsoll_store::{Batch, Document};
use serde::{Deserialize, Serialize};

use super::GpuService;
use super::checking::rehearse;

use crate::automation::standing::{FRESH_SECONDS, StandingApproval, is_clear};

/// An experiment's last move.
#[derive(Default, Serialize, Deserialize)]
struct LastMove {
    experiment: i64,
    at: i64,
    /// The change, while it is watched for crashes, and its profile.
    watched: Option<(u64, String)>,
    /// The profiles that it crashed on, which are not tried again.
    refused: Vec<String>,
}

impl Document for LastMove {
    const COLLECTION: &str = "gpu-courses";

    fn name(&self) -> String {
        self.experiment.to_string()
    }
}

impl GpuService {
    pub fn keep_following(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let controller = Controller::new("gpus", "GPU profiles are not following usage", self.automation.pause());
        supervisor.repeat(controller, self.clone(), |gpus| gpus.follow().boxed());
    }

    async fn follow(&self) -> Result<()> {
        self.planner.forget_old().await;
        let instance = &self.instance;
        let Some(results) = instance.results().ok().filter(|_| instance.is_inventory_current()) else { return Ok(()) };
        let has_gpu = |workload: &&Workload| workload.shape().is_some_and(|shape| !shape.gpus.is_empty());
        if !results.inventory.workloads.values().any(|workload| has_gpu(&workload)) {
            return Ok(());
        }
        for experiment in &crate::automation::automated_experiments(&instance.store).await? {
            let Some(workload) = results.inventory.workloads.get(&experiment.subject).filter(has_gpu) else { continue };
            let mut last_move = instance
                .store
                .get(&experiment.id.to_string())
                .await?
                .unwrap_or(LastMove { experiment: experiment.id, ..LastMove::default() });
            let is_cooling = instance.clock.now() - last_move.at < self.automation.pace().cool_down_seconds;
            let outcome = match self.watch(experiment, workload, &mut last_move, is_cooling).await {
                Ok(()) if !is_cooling => self.steer(experiment, last_move).await,
                watched => watched,
            };
            outcome.unwrap_or_else(|error| tracing::warn!("the GPU of {} is not steered: {error:#}", workload.id));
        }
        Ok(())
    }

    /// A CronJob's first run may come after the cool-down, and then leaves the change stuck.
    async fn watch(
        &self,
        experiment: &Experiment,
        workload: &Workload,
        last_move: &mut LastMove,
        is_cooling: bool,
    ) -> Result<()> {
        let Some((id, profile)) = last_move.watched.clone() else { return Ok(()) };
        let approval = StandingApproval::of(experiment, &self.changes);
        let Some(change) = approval.change(id).await? else { return Ok(()) };
        let device = workload.template.as_ref().map(|template| template.shape.devices());
        let has_crashed = workload
            .pods
            .iter()
            .any(|pod| Some(pod.shape.devices()) == device && is_cooling && pod.has_crashed_since(last_move.at));
        if (has_crashed || change.items.items[0].item.state == ItemState::Stuck)
            && change.actions.contains(&ChangeAction::Undo)
        {
            approval.undo(&change, format!("Its pods crashed or did not start on {profile}.")).await?;
            last_move.refused.push(profile);
            last_move.watched = None;
            self.instance.store.commit(Batch::default().put(last_move)).await?;
        }
        Ok(())
    }

    async fn steer(&self, experiment: &Experiment, mut last_move: LastMove) -> Result<()> {
        let instance = &self.instance;
        let survey = self.planner.survey(experiment.settings.basis()).await?;
        let Ok(sized) = survey.changing(&experiment.subject) else { return Ok(()) };
        let profile = sized.row.profile.clone().unwrap_or_default();
        let age = instance.now() - slot_start(survey.results.horizon(&sized.row.namespace).window(Term::Long).end);
        let is_paused =
            instance.store.get::<AutomationPause>("").await?.unwrap_or_default().is_on(&instance.clock.moment());
        if is_paused
            || age > FRESH_SECONDS
            || last_move.refused.contains(&profile)
            || !experiment.settings.covers(&sized.row.container)
        {
            return Ok(());
        }
        let item = self.swap(&survey, sized).await?;
        let mut tried = [item.clone()];
        let inventory = instance.inventory();
        tokio::task::block_in_place(|| rehearse(instance, &inventory, &mut tried, false));
        if !is_clear(tried[0].delivery, &tried[0].checks) {
            return Ok(());
        }
        let title = format!("Move {} to {profile}, for experiment {}", experiment.subject, experiment.name);
        let id = self.changes.propose_items(&Caller::admin(SYSTEM_NAME), title, vec![item], 1).await?;
        last_move.at = instance.clock.now();
        last_move.watched = Some((id, profile));
        instance.store.commit(Batch::default().put(&last_move)).await?;
        Ok(StandingApproval::of(experiment, &self.changes).approve_if_clear(id).await?)
    }
}
