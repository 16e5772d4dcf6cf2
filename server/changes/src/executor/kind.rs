//! What a feature supplies for its kind of change. Review, waves, windows, undo and the audit log are the same for all.

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_model::AppResult;
use plimsoll_usage::Results;
use serde_json::Value;

use crate::action::Action;
use crate::context::ChangeContext;
use crate::executor::Pass;
use crate::item::Item;
use crate::record::Change;
use crate::{manifest, objects};

/// Picks the items that have to be checked against the API server again.
pub type IsDue<'a> = &'a (dyn Fn(&Item) -> bool + Sync);

/// The one match from an action to its kind, which the binary makes.
pub trait KindOf: Send + Sync {
    fn kind_of(&self, action: &Action) -> &dyn ChangeKind;
}

/// Where a kind departs from the usual path.
#[derive(Clone, Copy, Default)]
pub struct KindRules {
    /// A namespace's own approvers may not approve it.
    pub needs_cluster_approver: bool,
    /// Even as an approver's undo.
    pub always_needs_second_review: bool,
    pub has_no_undo: bool,
    /// No item builds on those before it, so an undo keeps their order.
    pub has_independent_items: bool,
    /// It counts on the nodes' free room, so only one such change runs at a time.
    pub takes_room: bool,
    /// The audit log and Events speak of a resized workload, and not of a changed object.
    pub resizes_workloads: bool,
}

#[async_trait]
pub trait ChangeKind: Send + Sync {
    fn rules(&self) -> KindRules {
        KindRules::default()
    }

    /// Fills in each item's checks, at the proposal and again at the approval.
    async fn check(&self, context: &ChangeContext, change: &mut Change, is_due: IsDue<'_>) -> AppResult<()>;

    /// Why an item is left out at the approval, where that need not stop the others.
    fn why_left_out(&self, _item: &Item) -> Option<String> {
        None
    }

    /// Checks the next items once more, and marks them as being written. That is stored before `step` runs.
    async fn begin(&self, pass: &mut Pass<'_>, results: &Results) -> Result<()>;

    /// Writes. It runs on every pass, and must look before it writes, since an earlier pass may have been killed.
    async fn step(&self, pass: &mut Pass<'_>) -> Result<()>;

    /// Whether it is in the middle of emptying a node. It can be stopped then, and not undone.
    fn is_evicting(&self, _change: &Change) -> bool {
        false
    }

    /// Follows written items until they show their effect, and on from there.
    async fn verify(&self, pass: &mut Pass<'_>) -> Result<()>;

    /// The item that puts things back, or why there is none. `live` has an object for each of the item's targets.
    fn reverse(&self, item: &Item, live: &[Option<Value>], _change: u64) -> Result<Item, String> {
        objects::reversed(item, live)
    }

    /// What the reviewer reads: every line, marked with a space, `-` or `+`.
    fn render(&self, item: &Item) -> String {
        manifest::diff_of_writes(item)
    }

    /// Before and after, on a line each, for the audit log and Events.
    fn describe(&self, item: &Item) -> [String; 2] {
        manifest::describe_writes(item.writes())
    }
}
