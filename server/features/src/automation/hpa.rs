//! Experiments that follow the advice for their HPA: a step at a time, as changes, with the undo made for them.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use plimsoll_changes::{ChangeService, is_open};
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_common::supervisor::{Controller, Supervisor};
use plimsoll_engine::hpa::Scaled;
use plimsoll_engine::steering::Rule;
use plimsoll_engine::time::slot_start;
use plimsoll_model::{AutomationPause, ChangeAction, ChangeState, Controlled, Experiment, ItemState, Term};
use plimsoll_store::{Batch, Document};
use plimsoll_usage::{Instance, Results};
use serde::{Deserialize, Serialize};

use super::recommender::AutomationOptions;
use super::standing::{FRESH_SECONDS, StandingApproval};
use crate::sizing::{HpaWatch, ResizeService};

/// After a step that was undone or rejected.
const HOLD_SECONDS: i64 = 7 * DAY_SECONDS;

/// By workload, so that making its experiment again does not end a cool-down or a hold.
#[derive(Default, Serialize, Deserialize)]
struct LastStep {
    workload: String,
    /// While it is watched.
    change: Option<u64>,
    next_at: i64,
}

impl Document for LastStep {
    const COLLECTION: &str = "hpa-steps";

    fn name(&self) -> String {
        self.workload.clone()
    }
}

pub struct HpaFollower {
    instance: Arc<Instance>,
    changes: Arc<ChangeService>,
    resizing: Arc<ResizeService>,
    options: AutomationOptions,
}

impl HpaFollower {
    pub fn new(
        instance: Arc<Instance>,
        changes: Arc<ChangeService>,
        resizing: Arc<ResizeService>,
        options: AutomationOptions,
    ) -> Self {
        Self { instance, changes, resizing, options }
    }

    pub fn keep_following(self: &Arc<Self>, supervisor: &mut Supervisor) {
        let controller = Controller::new("hpas", "changed HPAs are not watched or followed", self.options.pause());
        supervisor.repeat(controller, self.clone(), |follower| follower.pass().boxed());
    }

    /// Watches every HPA that a change has set, whoever made it. One workload at a time takes a step.
    pub async fn pass(&self) -> Result<()> {
        let instance = &self.instance;
        HpaWatch::judge_all(instance).await?;
        let Some(results) = instance.results().ok().filter(|_| instance.is_inventory_current()) else { return Ok(()) };
        let mut is_busy = false;
        let mut due = Vec::new();
        for experiment in super::automated_experiments(&instance.store).await? {
            if !experiment.settings.hpa || experiment.settings.resources == Controlled::Memory {
                continue;
            }
            let workload = experiment.subject.key();
            let mut last = instance.store.get(&workload).await?.unwrap_or(LastStep { workload, ..LastStep::default() });
            match self.watch(&experiment, &mut last).await {
                Ok(Some(ChangeState::Approved | ChangeState::Applying)) => is_busy = true,
                Ok(state) if !state.is_some_and(is_open) && instance.clock.now() >= last.next_at => {
                    due.push((experiment, last))
                }
                Ok(_) => {}
                Err(error) => tracing::warn!("the HPA of {} is not watched: {error:#}", experiment.subject),
            }
        }
        let is_paused =
            instance.store.get::<AutomationPause>("").await?.unwrap_or_default().is_on(&instance.clock.moment());
        for (experiment, last) in due.into_iter().filter(|_| !is_busy && !is_paused) {
            match self.step(&results, &experiment, last).await {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) => tracing::warn!("the HPA of {} is not followed: {error:#}", experiment.subject),
            }
        }
        Ok(())
    }

    /// Undoes a step that did harm. Returns the state of the last step's change.
    async fn watch(&self, experiment: &Experiment, last: &mut LastStep) -> Result<Option<ChangeState>> {
        let approval = StandingApproval::of(experiment, &self.changes);
        let Some(id) = last.change else { return Ok(None) };
        let Some(change) = approval.change(id).await? else { return Ok(None) };
        let watch = self.instance.store.get::<HpaWatch>(&last.workload).await?;
        let item = &change.items.items[0].item;
        let stuck = matches!(item.state, ItemState::Stuck | ItemState::Failed).then(|| item.note.clone());
        let harm = watch.filter(|watch| watch.change == id).and_then(|watch| watch.harm).or(stuck);
        let is_refused = change.summary.undone_by.is_some() || change.summary.state == ChangeState::Rejected;
        if let Some(harm) = harm.clone().filter(|_| change.actions.contains(&ChangeAction::Undo)) {
            approval.undo(&change, harm).await?;
        }
        if harm.is_some() || is_refused {
            last.change = None;
            last.next_at = self.instance.clock.now() + HOLD_SECONDS;
            self.instance.store.commit(Batch::default().put(last)).await?;
        }
        Ok(Some(change.summary.state))
    }

    /// Returns whether it proposed one.
    async fn step(&self, results: &Results, experiment: &Experiment, mut last: LastStep) -> Result<bool> {
        let Experiment { subject: id, settings, .. } = experiment;
        let assessment = results.assessment(id);
        let advice = assessment.as_ref().and_then(|assessment| assessment.hpa_advice(settings.profile));
        let Some((goal, today)) = advice.and_then(|advice| advice.recommended.as_ref().zip(advice.today)) else {
            return Ok(false);
        };
        let workload = &results.inventory.workloads[id];
        let horizon = results.horizon(&id.namespace);
        let window = horizon.window(Term::Long);
        if workload.opted_out || self.instance.now() - slot_start(window.end) > FRESH_SECONDS {
            return Ok(false);
        }
        let usage = self.instance.store.usage(id, &window).await?;
        let evidence =
            Scaled::of(&results.inventory, workload, &usage, &horizon).and_then(|scaled| scaled.evidence().ok());
        let Some(scenario) = evidence.map(|evidence| evidence.scenario) else { return Ok(false) };
        let floor = Rule::of(settings, workload).min.cpu.unwrap_or(0.0);
        let pace = self.options.pace();
        let plan = scenario.step_towards(goal, pace.step, |name| if settings.covers(name) { floor } else { f64::MAX });
        if plan.settings == scenario.settings && plan.cpu_requests == scenario.requests {
            return Ok(false);
        }
        let title = format!("Tune the HPA of {id}, for experiment {}", experiment.name);
        let change = self.resizing.propose_plan(workload, &plan, &today, title).await?;
        last.change = Some(change);
        last.next_at = self.instance.clock.now() + pace.cool_down_seconds;
        self.instance.store.commit(Batch::default().put(&last)).await?;
        StandingApproval::of(experiment, &self.changes).approve_if_clear(change).await?;
        Ok(true)
    }
}
