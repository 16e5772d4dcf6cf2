//! The items of a change to GPUs: repartitions, and the swaps that they may leave workloads waiting for.

use std::collections::BTreeSet;

use plimsoll_changes::action::{Repartition, RepartitionProgress};
use plimsoll_changes::{Action, Item, ObjectWrite, Operation, Pass, item_about};
use plimsoll_engine::mig::CONFIG;
use plimsoll_model::{FieldEdit, NodeLayout, RepartitionStage, WorkloadId};
use serde_json::Value;

pub fn repartition_item(node: &Value, before: NodeLayout, after: NodeLayout) -> Item {
    item_about(Action::Repartition(Repartition { before, after, progress: Default::default() }), node)
}

pub fn repartition(item: &Item) -> Option<&Repartition> {
    match &item.action {
        Action::Repartition(repartition) => Some(repartition),
        _ => None,
    }
}

pub fn stage(item: &Item) -> Option<RepartitionStage> {
    repartition(item)?.progress.stage
}

/// Of an item that is known to be a repartition.
pub fn progress<'a>(pass: &'a mut Pass<'_>, index: usize) -> &'a mut RepartitionProgress {
    match &mut pass.change.items[index].action {
        Action::Repartition(repartition) => &mut repartition.progress,
        other => unreachable!("{other:?} was taken for a repartition"),
    }
}

/// What a dry run and the check for staleness go by. For a repartition it is the new label.
pub fn writes_of(item: &Item) -> Vec<ObjectWrite> {
    let Some(Repartition { before, after, .. }) = repartition(item) else { return item.writes().to_vec() };
    let label = FieldEdit {
        path: ["metadata", "labels", CONFIG].map(String::from).into(),
        before: before.config.clone().into(),
        after: after.config.clone().into(),
    };
    vec![ObjectWrite { target: item.target.clone(), operation: Operation::Edit { fields: vec![label] } }]
}

/// The repartition leaves these without a device, so their swaps go ahead even after a halt.
pub fn owe_swaps(pass: &mut Pass<'_>, index: usize, waiting: &BTreeSet<WorkloadId>) {
    progress(pass, index).awaiting_swap.extend(waiting.iter().map(WorkloadId::key));
    mark_owed(&mut pass.change.items);
}

/// For a repartition that has left nothing to undo, and no swap to wait for.
pub fn forget_progress(pass: &mut Pass<'_>, index: usize) {
    *progress(pass, index) = RepartitionProgress::default();
    pass.change.items[index].written_at = None;
    mark_owed(&mut pass.change.items);
}

fn mark_owed(items: &mut [Item]) {
    let repartitions = items.iter().filter_map(repartition);
    let awaited: BTreeSet<_> = repartitions.flat_map(|layouts| layouts.progress.awaiting_swap.clone()).collect();
    for item in items {
        item.is_owed = awaited.contains(&item.workload.key());
    }
}
