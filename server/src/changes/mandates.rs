//! Changes that turn automation on, and those that automation proposes.

use std::collections::BTreeMap;

use futures::future::join_all;
use plimsoll_app::AppResult;
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{
    Basis, BulkRequest, Caller, ChangeState, ChangeSummary, CheckKind, Disruption, Experiment, Field, Item, ItemState,
    Job, LeftOut, Mandate, Mode, Outcome, Review, Settings, Target, WorkloadId, format,
};

use super::record::Change;
use super::{ChangeDesk, IN_FLIGHT, managers, manifest, proposing, unreachable};
use crate::autoscaling::Vpa;
use crate::cluster::ClusterError;
use crate::store::{Batch, Stored};
use crate::{SYSTEM_NAME, internal};

fn mandate_item(workload: WorkloadId, mandate: Mandate) -> Item {
    Item {
        mandate: Some(mandate),
        ..Item::new(workload.clone(), Target { id: workload, ..Target::default() }, Vec::new())
    }
}

pub fn for_experiment(experiment: &Experiment, mode: Mode, settings: Settings) -> Item {
    let Experiment { name, id, version, subject, .. } = experiment.clone();
    mandate_item(subject, Mandate::Experiment { name, id, version, mode, settings })
}

/// One item for each of the namespaces that the policy reaches, so that the approver needs them all.
pub fn for_policy(job: &Job) -> impl Iterator<Item = Item> {
    job.namespaces.iter().map(|namespace| Item {
        manifest: manifest::yaml(&BulkRequest { webhook: None, ..job.request.clone() }),
        disruption: Disruption {
            summary: format!("New workloads get this mode with no further review: {}.", job.request.describe()),
            ..Disruption::default()
        },
        ..mandate_item(
            WorkloadId::new(namespace, "Policy", "standing policy"),
            Mandate::Policy { job: job.id.clone(), mode: job.request.mode },
        )
    })
}

fn limits_title(workload: &WorkloadId) -> String {
    format!("Raise the resources of {workload}, which VPA cannot")
}

impl ChangeDesk {
    /// Adds to `batch` the end of what waits on behalf of an experiment that is being deleted. A change of several
    /// experiments goes on for the others.
    pub async fn withdraw_for(&self, caller: &Caller, experiment: &Experiment, batch: &mut Batch) -> AppResult<()> {
        const WHY: &str = "The experiment was deleted.";
        let is_its =
            |item: &Item| matches!(&item.mandate, Some(Mandate::Experiment { id, .. }) if *id == experiment.id);
        let waits = |own: &ChangeSummary| {
            matches!(own.state, ChangeState::Proposed | ChangeState::Approved)
                && own.namespaces.contains(&experiment.subject.namespace)
        };
        let store = &self.instance.store;
        let mut waiting = store.all::<ChangeSummary>().await.map_err(internal)?;
        waiting.retain(waits);
        for summary in waiting {
            let stored = store.stored::<Change>(&summary.id.to_string()).await.map_err(internal)?;
            let Some(Stored { value: mut change, revision }) = stored.filter(|own| waits(&own.value.summary)) else {
                continue;
            };
            let is_proposed = change.summary.state == ChangeState::Proposed;
            let raises_its_limits = experiment.mode != Mode::Monitor
                && summary.author == SYSTEM_NAME
                && summary.title == limits_title(&experiment.subject);
            if change.items.iter().all(is_its) || (is_proposed && raises_its_limits) {
                change.summary.state = ChangeState::Withdrawn;
                change.log(batch, self.clock(), caller, "withdrawn", WHY);
            } else if is_proposed && change.items.iter().any(is_its) {
                proposing::leave_out(&mut change, |item| is_its(item).then(|| WHY.into()))?;
            } else {
                continue;
            }
            change.save(batch, self.clock(), revision);
        }
        Ok(())
    }

    /// Adds a proposed change to `batch`. With `drop_blocked`, there is none if every item is blocked.
    pub async fn stage_mandates(
        &self,
        caller: &Caller,
        title: String,
        items: Vec<Item>,
        drop_blocked: bool,
        batch: &mut Batch,
    ) -> AppResult<(Option<u64>, Vec<LeftOut>)> {
        let mut change = self.blank(caller, Basis::default(), items, Vec::new());
        self.review_mandates(&mut change.items, &self.instance.inventory()).await?;
        if drop_blocked
            && proposing::leave_out(&mut change, |item| item.blocker().map(|review| review.message.clone())).is_err()
        {
            return Ok((None, change.left_out));
        }
        change.wave_size = change.items.len();
        change.summary.title = title.chars().take(200).collect();
        Ok((Some(self.stage(caller, &mut change, batch).await?), change.left_out))
    }

    pub(super) async fn stage(&self, caller: &Caller, change: &mut Change, batch: &mut Batch) -> AppResult<u64> {
        change.summary.id = self.instance.store.next_number::<Change>().await.map_err(internal)?;
        change.summary.state = ChangeState::Proposed;
        change.log(batch, self.clock(), caller, "proposed", "");
        change.save(batch, self.clock(), 0);
        Ok(change.summary.id)
    }

    pub(super) async fn check_mandates(&self, change: &mut Change, inventory: &Inventory) -> AppResult<()> {
        self.review_mandates(&mut change.items, inventory).await?;
        for item in &mut change.items {
            let Some(Mandate::Experiment { name, .. }) = &item.mandate else { continue };
            if !is_current(item, self.instance.store.get(name).await.map_err(internal)?.as_ref()) {
                (item.state, item.note) = (ItemState::Stale, EDITED.into());
            }
        }
        Ok(())
    }

    async fn review_mandates(&self, items: &mut [Item], inventory: &Inventory) -> AppResult<()> {
        let mut by_target = BTreeMap::<WorkloadId, Vec<Vpa>>::new();
        let mut unlisted = None;
        match self.vpa.list().await {
            Ok(vpas) => vpas.into_iter().for_each(|vpa| by_target.entry(vpa.target()).or_default().push(vpa)),
            Err(error @ ClusterError::Unreachable(_)) => return Err(unreachable(error)),
            Err(error) => unlisted = managers::unlisted(&error),
        }
        let (appliers, results) = (self.vpa.appliers().await.review(), self.instance.results()?);
        let (appliers, results, by_target, unlisted) = (&appliers, &results, &by_target, &unlisted);
        let review = async |item: &mut Item| {
            item.checks = vec![appliers.clone()];
            let Some(Mandate::Experiment { id, mode, settings, .. }) = &item.mandate else { return };
            let Some(workload) = inventory.workloads.get(&item.workload) else {
                item.checks.push(Review::new(CheckKind::Containers, Outcome::Block, "The workload does not exist."));
                return;
            };
            let others = by_target.get(&item.workload).map_or(&[][..], Vec::as_slice);
            let (vpa, checks) = self.vpa.review(inventory, workload, (*id, *mode, settings), others).await;
            item.checks.extend(checks);
            if let Some(why) = unlisted {
                item.checks.retain(|own| (own.check, own.outcome) != (CheckKind::Manager, Outcome::Pass));
                item.checks.push(Review::new(CheckKind::Manager, Outcome::NotRun, why.clone()));
            }
            item.manifest = format!("# {}\n{}", settings.describe().replace('\n', " "), manifest::yaml(&vpa));
            let assessment = results.assessments.get(&item.workload);
            item.freed = assessment.map(|own| own.rows[&settings.basis()].totals.freed()).unwrap_or_default();
            let count = if workload.runs_to_completion() || workload.replicas() < 2 { 0 } else { workload.replicas() };
            let summary = format!(
                "Each move of the recommendation may resize or evict {}. Reductions come in steps, so the saving does too.",
                format::count(count, "pod")
            );
            item.disruption = Disruption { summary, count, pods: Vec::new() };
        };
        for some in items.chunks_mut(IN_FLIGHT) {
            join_all(some.iter_mut().map(&review)).await;
        }
        Ok(())
    }

    /// Proposes higher limits in a workload's template, unless the `earlier` such change is still open.
    pub async fn propose_limits(
        &self,
        workload: &WorkloadId,
        raises: &[(String, Field, String)],
        earlier: Option<u64>,
    ) -> AppResult<Option<u64>> {
        if !self.still_open(earlier).await?.is_empty() {
            return Ok(None);
        }
        let (caller, results) = (Caller::admin(SYSTEM_NAME), self.instance.results()?);
        let (mut items, left_out) = self.draft_items(&results, vec![workload.clone()], Basis::default()).await?;
        for edit in items.iter_mut().flat_map(|item| &mut item.containers) {
            edit.after = edit.before.clone();
            edit.after.extend(
                raises
                    .iter()
                    .filter(|(name, ..)| *name == edit.container)
                    .map(|(_, field, value)| (*field, value.clone())),
            );
        }
        let mut change = self.blank(&caller, Basis::default(), items, left_out);
        proposing::leave_out(&mut change, proposing::no_edits)?;
        self.check(&mut change, |_| true).await?;
        change.summary.title = limits_title(workload);
        let mut batch = Batch::default();
        let id = self.stage(&caller, &mut change, &mut batch).await?;
        self.instance.store.commit(&batch).await.map_err(internal)?;
        Ok(Some(id))
    }

    /// Those of `ids` that await review or are under way.
    pub async fn still_open(&self, ids: impl IntoIterator<Item = u64>) -> AppResult<Vec<u64>> {
        let mut open = Vec::new();
        for id in ids {
            let summary = self.instance.store.get::<ChangeSummary>(&id.to_string()).await.map_err(internal)?;
            open.extend(summary.filter(|summary| super::is_open(summary.state)).map(|summary| summary.id));
        }
        Ok(open)
    }
}

pub const EDITED: &str = "The experiment was edited or deleted after this was proposed.";

/// Whether `experiment` is still the one that the item was proposed for.
pub fn is_current(item: &Item, experiment: Option<&Experiment>) -> bool {
    matches!((&item.mandate, experiment), (Some(Mandate::Experiment { id, version, .. }), Some(own)) if (own.id, own.version) == (*id, *version))
}
