//! Runs a resize's checks: some ask the API server, and the rest are the engine's arithmetic.

use futures::{StreamExt, TryStreamExt, stream};
use plimsoll_changes::{Change, ChangeContext, IN_FLIGHT, IsDue, Item, fields, unreachable};
use plimsoll_cluster::{Address, ClusterError, ClusterResult, Write};
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::review::{Headroom, Resize, Room};
use plimsoll_model::{AppResult, CheckKind, Delivery, ItemState, Outcome, Review};
use plimsoll_usage::Results;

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
    let address = Address::from(&item.target);
    for attempt in 1.. {
        let object = context.cluster.get(&address).await.map_err(unreachable)?;
        let staleness = fields::staleness(object.as_ref(), item);
        let (Some(object), None) = (object, &staleness) else {
            item.state = ItemState::Stale;
            item.note = staleness.unwrap_or_default();
            set(item, Review::new(CheckKind::DryRun, Outcome::Block, item.note.clone()));
            break;
        };
        item.state = ItemState::Pending;
        item.note = String::new();
        let (outcome, message) =
            match context.cluster.patch(&address, fields::patch(&object, item), Write::DryRun).await {
                Ok(mutated) => match fields::shortfall(Some(&mutated), item) {
                    Some(how) => (Outcome::Block, format!("An admission webhook changes the values. {how}")),
                    None => (Outcome::Pass, "The API server accepts the write.".into()),
                },
                Err(ClusterError::Conflict) if attempt < DRY_RUN_ATTEMPTS => continue,
                // Git's controller writes an export, with rights of its own.
                Err(ClusterError::Refused(cause))
                    if item.delivery == Delivery::Export && cause.contains("cannot patch resource") =>
                {
                    (Outcome::NotRun, "Plimsoll may not patch this object.".into())
                }
                Err(ClusterError::Refused(cause) | ClusterError::Missing(cause)) => {
                    (Outcome::Block, format!("The API server refuses it: {cause}"))
                }
                Err(ClusterError::ReadOnly) if item.delivery == Delivery::Apply => {
                    (Outcome::Block, "Plimsoll runs with --read-only. Export the change instead.".into())
                }
                Err(error @ (ClusterError::ReadOnly | ClusterError::Simulated)) => {
                    (Outcome::NotRun, format!("Skipped, as {error}."))
                }
                Err(error) => return Err(unreachable(error)),
            };
        set(item, Review::new(CheckKind::DryRun, outcome, message));
        set(item, managers::review(&object, inventory.workloads.get(&item.workload), vpas, item));
        break;
    }
    Ok(())
}

/// What the checks of an item need to know of its change.
pub struct Circumstances {
    wave_size: usize,
    term: plimsoll_model::Term,
    is_undo: bool,
}

impl Circumstances {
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
        for review in resize.checks(&room, &mut headroom) {
            set(item, Review { outcome: review.outcome.min(gravest), ..review });
        }
        item.disruption = resize.disruption();
        item.freed = resize.freed_per_pod()
            * results.assessments.get(&item.workload).map_or(0.0, |assessment| assessment.weights[&term]);
    }
}

fn set(item: &mut Item, review: Review) {
    item.checks.retain(|old| old.check != review.check);
    item.checks.push(review);
    item.checks.sort_by_key(|review| review.check);
}
