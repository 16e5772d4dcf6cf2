//! Changes that turn automation on.

use std::collections::BTreeMap;

use futures::future::join_all;
use plimsoll_changes::{
    Action, Change, ChangeContext, ChangeService, IN_FLIGHT, Item, manifest, proposing, summaries, unreachable,
};
use plimsoll_cluster::ClusterError;
use plimsoll_common::{SYSTEM_NAME, internal};
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::{
    AppResult, AutomationGrant, Basis, BulkRequest, Caller, ChangeState, ChangeSummary, CheckKind, Disruption,
    Experiment, ItemState, Job, LeftOut, Mode, Outcome, Review, Settings, Target, WorkloadId, format,
};
use plimsoll_store::{Batch, Stored};
use plimsoll_usage::Instance;

use super::recommender::VpaSite;
use crate::sizing::{limits_title, managers};
use crate::vpa::Vpa;
use plimsoll_changes::action::Automate;

fn grant_item(workload: WorkloadId, grant: AutomationGrant, manifest: String) -> Item {
    let target = Target { id: workload.clone(), ..Target::default() };
    Item::new(Action::Automate(Automate { grant, manifest }), workload, target)
}

pub(super) fn grant_of(item: &Item) -> Option<&AutomationGrant> {
    match &item.action {
        Action::Automate(automate) => Some(&automate.grant),
        _ => None,
    }
}

pub fn for_experiment(experiment: &Experiment, mode: Mode, settings: Settings) -> Item {
    let Experiment { name, id, version, subject, .. } = experiment.clone();
    grant_item(subject, AutomationGrant::Experiment { name, id, version, mode, settings }, String::new())
}

/// One item for each of the namespaces that the policy reaches, so that the approver needs them all.
pub fn for_policy(job: &Job) -> impl Iterator<Item = Item> {
    job.namespaces.iter().map(|namespace| Item {
        disruption: Disruption {
            summary: format!("New workloads get this mode with no further review: {}.", job.request.describe()),
            ..Disruption::default()
        },
        ..grant_item(
            WorkloadId::new(namespace, "Policy", "standing policy"),
            AutomationGrant::Policy { job: job.id.clone(), mode: job.request.mode },
            manifest::yaml(&BulkRequest { webhook: None, ..job.request.clone() }),
        )
    })
}

/// Adds to `batch` the end of what waits on behalf of an experiment that is being deleted. A change of several
/// experiments goes on for the others.
pub async fn withdraw_for(
    instance: &Instance,
    caller: &Caller,
    experiment: &Experiment,
    batch: &mut Batch,
) -> AppResult<()> {
    const WHY: &str = "The experiment was deleted.";
    let is_its =
        |item: &Item| matches!(grant_of(item), Some(AutomationGrant::Experiment { id, .. }) if *id == experiment.id);
    let waits = |summary: &ChangeSummary| {
        matches!(summary.state, ChangeState::Proposed | ChangeState::Approved)
            && summary.namespaces.contains(&experiment.subject.namespace)
    };
    let store = &instance.store;
    let mut waiting = summaries(store, &plimsoll_changes::in_states(&[ChangeState::Proposed, ChangeState::Approved]))
        .await
        .map_err(internal)?;
    waiting.retain(waits);
    for summary in waiting {
        let stored = store.stored::<Change>(&summary.id.to_string()).await.map_err(internal)?;
        let Some(Stored { value: mut change, revision }) = stored.filter(|stored| waits(&stored.value.summary)) else {
            continue;
        };
        let is_proposed = change.summary.state == ChangeState::Proposed;
        let raises_its_limits = experiment.mode != Mode::Monitor
            && summary.author == SYSTEM_NAME
            && summary.title == limits_title(&experiment.subject);
        if change.items.iter().all(is_its) || (is_proposed && raises_its_limits) {
            change.summary.state = ChangeState::Withdrawn;
            change.log(batch, &instance.clock, caller, "withdrawn", WHY);
        } else if is_proposed && change.items.iter().any(is_its) {
            proposing::leave_out(&mut change, |item| is_its(item).then(|| WHY.into()))?;
        } else {
            continue;
        }
        change.save(batch, &instance.clock, revision);
    }
    Ok(())
}

/// Adds a proposed change to `batch`. With `drop_blocked`, there is none if every item is blocked.
pub async fn stage_grants(
    changes: &ChangeService,
    caller: &Caller,
    title: String,
    items: Vec<Item>,
    drop_blocked: bool,
    batch: &mut Batch,
) -> AppResult<(Option<u64>, Vec<LeftOut>)> {
    let mut change = changes.blank(caller, Basis::default(), items, Vec::new());
    changes.check(&mut change, |_| true).await?;
    if drop_blocked
        && proposing::leave_out(&mut change, |item| item.blocker().map(|review| review.message.clone())).is_err()
    {
        return Ok((None, change.left_out));
    }
    change.wave_size = change.items.len();
    change.summary.title = title.chars().take(200).collect();
    Ok((Some(changes.stage(caller, &mut change, batch).await?), change.left_out))
}

pub(super) async fn check_grants(context: &ChangeContext, site: &VpaSite, change: &mut Change) -> AppResult<()> {
    review_grants(context, site, &mut change.items, &context.instance.inventory()).await?;
    for item in &mut change.items {
        let Some(AutomationGrant::Experiment { name, .. }) = grant_of(item) else { continue };
        // A new change commits along with its experiment.
        if change.summary.id != 0
            && !is_current(item, context.instance.store.get(name).await.map_err(internal)?.as_ref())
        {
            item.state = ItemState::Stale;
            item.note = EDITED.into();
        }
    }
    Ok(())
}

async fn review_grants(
    context: &ChangeContext,
    site: &VpaSite,
    items: &mut [Item],
    inventory: &Inventory,
) -> AppResult<()> {
    let mut by_target = BTreeMap::<WorkloadId, Vec<Vpa>>::new();
    let mut unlisted = None;
    match site.list().await {
        Ok(vpas) => vpas.into_iter().for_each(|vpa| by_target.entry(vpa.target()).or_default().push(vpa)),
        Err(error @ ClusterError::Unreachable(_)) => return Err(unreachable(error)),
        Err(error) => unlisted = managers::unlisted(&error),
    }
    let appliers = site.appliers().await.review();
    let results = context.instance.results()?;
    let appliers = &appliers;
    let results = &results;
    let by_target = &by_target;
    let unlisted = &unlisted;
    let review = async |item: &mut Item| {
        item.checks = vec![appliers.clone()];
        let Action::Automate(automate) = &mut item.action else { return };
        let AutomationGrant::Experiment { id, mode, settings, .. } = &automate.grant else { return };
        let Some(workload) = inventory.workloads.get(&item.workload) else {
            item.checks.push(Review::new(CheckKind::Containers, Outcome::Block, "The workload does not exist."));
            return;
        };
        let others = by_target.get(&item.workload).map_or(&[][..], Vec::as_slice);
        let assessment = results.assessment(&item.workload);
        let (vpa, checks) = site.review(inventory, workload, assessment.as_ref(), (*id, *mode, settings), others).await;
        item.checks.extend(checks);
        if let Some(why) = unlisted {
            item.checks.retain(|review| (review.check, review.outcome) != (CheckKind::Manager, Outcome::Pass));
            item.checks.push(Review::new(CheckKind::Manager, Outcome::NotRun, why.clone()));
        }
        automate.manifest = format!("# {}\n{}", settings.describe().replace('\n', " "), manifest::yaml(&vpa));
        if let Some(assessment) = &assessment {
            item.freed = plimsoll_engine::steering::totals_under(inventory, workload, assessment, settings).freed();
        }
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

pub const EDITED: &str = "The experiment was edited or deleted after this was proposed.";

/// Whether `experiment` is still the one that the item was proposed for.
pub fn is_current(item: &Item, experiment: Option<&Experiment>) -> bool {
    let Some(AutomationGrant::Experiment { id, version, .. }) = grant_of(item) else { return false };
    experiment.is_some_and(|stored| stored.id == *id && stored.version == *version)
}
