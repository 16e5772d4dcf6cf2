//! Runs a resize's checks: some ask the API server, and the rest are the engine's arithmetic.

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_changes::{Change, ChangeContext, IN_FLIGHT, IsDue, Item, fields, hpa, unreachable};
use plimsoll_cluster::{Address, ClusterError, ClusterResult, Write};
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::review::{Headroom, Resize, Room};
use plimsoll_model::{AppResult, CheckKind, Delivery, Disruption, HpaEdit, ItemState, Outcome, Review};
use plimsoll_usage::Results;

use serde_json::Value;

use super::managers;
use crate::vpa::Vpa;

/// A controller may update the object's status between the read and the dry run.
const DRY_RUN_ATTEMPTS: usize = 4;

/// Checks the items that `is_due` picks against the live objects, and all of them against the inventory.
pub(super) async fn check(context: &ChangeContext, change: &mut Change, is_due: IsDue<'_>) -> AppResult<()> {
    let results = context.instance.results()?;
    let inventory = context.instance.inventory();
    let vpas = Vpa::list(&*context.cluster).await;
    let asked: Vec<_> = change
        .items
        .iter_mut()
        .filter(|item| is_due(item))
        .map(|item| ask_cluster(context, &inventory, &vpas, item))
        .collect();
    stream::iter(asked).buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;
    let circumstances = Circumstances::of(change);
    work_out(&inventory, &results, change.items.iter_mut(), circumstances);
    Ok(())
}

async fn ask_cluster(
    context: &ChangeContext,
    inventory: &Inventory,
    vpas: &ClusterResult<Vec<Vpa>>,
    item: &mut Item,
) -> AppResult<()> {
    item.state = ItemState::Pending;
    item.note = String::new();
    let mut reviews = Vec::new();
    if !item.edits_only_hpa() {
        let write = Trial {
            address: Address::from(&item.target),
            staleness: &|object| fields::staleness(object, item),
            patch: &|object| fields::patch(object, item),
            shortfall: &|object| fields::shortfall(object, item),
        };
        let (dry_run, object) = write.run(context, item.delivery).await?;
        let managers =
            object.map(|object| managers::review(&object, inventory.workloads.get(&item.workload), vpas, item));
        reviews.push((dry_run, managers));
    }
    if let Some(edit) = item.hpa() {
        let (dry_run, object) = try_hpa(context, edit, item.delivery).await?;
        reviews.push((dry_run, object.map(|object| managers::review_autoscaler(&object, item))));
    }
    if let Some((stale, _)) = reviews.iter().find(|(_, managers)| managers.is_none()) {
        item.state = ItemState::Stale;
        item.note = stale.message.clone();
    }
    let (dry_runs, managers): (Vec<_>, Vec<_>) = reviews.into_iter().unzip();
    for reviews in [dry_runs, managers.into_iter().flatten().collect()] {
        // Of equals, the template's is shown.
        if let Some(gravest) = reviews.into_iter().rev().max_by_key(|review| review.outcome) {
            set(item, gravest);
        }
    }
    find_source(context, item).await;
    Ok(())
}

/// An export is told why it is no pull request, where there could be one.
async fn find_source(context: &ChangeContext, item: &mut Item) {
    item.source = None;
    item.checks.retain(|review| review.check != CheckKind::Source);
    let found = match (&context.locator, item.delivery) {
        (_, Delivery::Apply) | (None, Delivery::Export) => return,
        (None, Delivery::PullRequest) => Err("No repository is connected.".to_owned()),
        (Some(locator), _) => locator.locate(&item.workload).await,
    };
    let (outcome, message) = match (found, item.delivery) {
        (Ok(source), Delivery::Export) => (Outcome::NotRun, format!("It comes from {}.", source.describe())),
        (Err(why), Delivery::Export) => (Outcome::NotRun, format!("{why} So it cannot be a pull request.")),
        (Err(why), _) => (Outcome::Block, format!("{why} Choose {} instead.", Delivery::Export.label())),
        // The memory would be lowered under a heap that stays.
        _ if item.edits().any(|edit| !edit.flags.is_empty()) => {
            (Outcome::Block, "A pull request edits no runtime flag. Leave the flags as they are.".into())
        }
        (Ok(source), _) => {
            let message = format!("It comes from {}, says {}.", source.describe(), source.found_by);
            item.source = Some(source);
            (Outcome::Pass, message)
        }
    };
    set(item, Review::new(CheckKind::Source, outcome, message));
}

async fn try_hpa(context: &ChangeContext, edit: &HpaEdit, delivery: Delivery) -> AppResult<(Review, Option<Value>)> {
    let write = Trial {
        address: Address::from(&edit.target),
        staleness: &|object| hpa::staleness(object, edit),
        patch: &|object| hpa::patch(object, &edit.after),
        shortfall: &|object| hpa::difference(object, edit, &[&edit.after]),
    };
    write.run(context, delivery).await
}

type Comparison<'a> = &'a (dyn Fn(Option<&Value>) -> Option<String> + Sync);

/// One write, to be run dry.
struct Trial<'a> {
    address: Address,
    staleness: Comparison<'a>,
    patch: &'a (dyn Fn(&Value) -> json_patch::Patch + Sync),
    shortfall: Comparison<'a>,
}

impl Trial<'_> {
    /// The object comes back too, unless it is stale.
    async fn run(&self, context: &ChangeContext, delivery: Delivery) -> AppResult<(Review, Option<Value>)> {
        let mut attempts = 1..DRY_RUN_ATTEMPTS;
        loop {
            let object = context.cluster.get(&self.address).await.map_err(unreachable)?;
            let staleness = (self.staleness)(object.as_ref());
            let (Some(object), None) = (object, &staleness) else {
                return Ok((Review::new(CheckKind::DryRun, Outcome::Block, staleness.unwrap_or_default()), None));
            };
            let (outcome, message) =
                match context.cluster.patch(&self.address, (self.patch)(&object), Write::DryRun).await {
                    Ok(mutated) => match (self.shortfall)(Some(&mutated)) {
                        Some(how) => (Outcome::Block, format!("An admission webhook changes the values. {how}")),
                        None => (Outcome::Pass, "The API server accepts the write.".into()),
                    },
                    Err(ClusterError::Conflict) if attempts.next().is_some() => continue,
                    // Git's controller writes an export, with rights of its own.
                    Err(ClusterError::Refused(cause))
                        if delivery != Delivery::Apply && cause.contains("cannot patch resource") =>
                    {
                        (Outcome::NotRun, "Plimsoll may not patch this object.".into())
                    }
                    Err(ClusterError::Refused(cause) | ClusterError::Missing(cause)) => {
                        (Outcome::Block, format!("The API server refuses it: {cause}"))
                    }
                    Err(ClusterError::ReadOnly) if delivery == Delivery::Apply => {
                        (Outcome::Block, "Plimsoll runs with --read-only. Export the change instead.".into())
                    }
                    Err(error @ (ClusterError::ReadOnly | ClusterError::Simulated)) => {
                        (Outcome::NotRun, format!("Skipped, as {error}."))
                    }
                    Err(error) => return Err(unreachable(error)),
                };
            return Ok((Review::new(CheckKind::DryRun, outcome, message), Some(object)));
        }
    }
}

/// What the checks of an item need to know of its change.
pub struct Circumstances {
    wave_size: usize,
    term: plimsoll_model::Term,
    is_undo: bool,
}

impl Circumstances {
    pub fn of_export(term: plimsoll_model::Term) -> Self {
        Self { wave_size: 1, term, is_undo: false }
    }

    pub fn of(change: &Change) -> Self {
        Self { wave_size: change.wave_size, term: change.basis.term, is_undo: change.summary.undoes.is_some() }
    }
}

/// The engine's checks, for items in the order that they are written. They warn of an undo but never block one.
pub fn work_out<'a>(
    inventory: &Inventory,
    results: &Results,
    items: impl Iterator<Item = &'a mut Item>,
    Circumstances { wave_size, term, is_undo }: Circumstances,
) {
    let room = Room::new(inventory);
    let mut headroom = Headroom::default();
    let mut written = 0;
    let gravest = if is_undo { Outcome::Warn } else { Outcome::Block };
    for item in items {
        if item.delivery == Delivery::Apply {
            if written % wave_size == 0 {
                headroom.end_wave();
            }
            written += 1;
        }
        let Some(workload) = inventory.workloads.get(&item.workload) else {
            set(item, Review::new(CheckKind::Values, gravest, "Plimsoll no longer sees this workload."));
            continue;
        };
        let edits = item.containers().to_vec();
        let mut resize = Resize::new(inventory, workload, &edits);
        resize.is_imminent = item.delivery == Delivery::Apply;
        let mut reviews = if item.edits_only_hpa() { Vec::new() } else { resize.checks(&room, &mut headroom) };
        // It replaces the check on the scale point.
        reviews.extend(item.hpa().map(|edit| resize.hpa_check(edit, &room)));
        reviews.extend(resize.flag_check());
        for review in reviews {
            set(item, Review { outcome: review.outcome.min(gravest), ..review });
        }
        item.disruption = match item.edits_only_hpa() {
            true => Disruption {
                summary: "No pod restarts. The HPA adds or removes pods by its new settings.".into(),
                ..Disruption::default()
            },
            false => resize.disruption(),
        };
        item.freed = resize.freed_per_pod(item.hpa().map_or(1.0, |edit| edit.pod_share))
            * results.assessment(&item.workload).map_or(0.0, |assessment| assessment.weights[&term]);
    }
}

fn set(item: &mut Item, review: Review) {
    item.checks.retain(|old| old.check != review.check);
    item.checks.push(review);
    item.checks.sort_by_key(|review| review.check);
}
