//! What a feature supplies for its kind of change. Review, waves, windows, undo and the audit log are the same for all.

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_model::{Action, AppResult, Item};
use plimsoll_usage::Results;
use serde_json::Value;

use crate::context::ChangeContext;
use crate::executor::Pass;
use crate::objects;
use crate::record::Change;

/// Picks the items that have to be checked against the API server again.
pub type IsDue<'a> = &'a (dyn Fn(&Item) -> bool + Sync);

/// The one match from an action to its kind, which the binary makes.
pub trait KindOf: Send + Sync {
    fn kind_of(&self, action: Action) -> &dyn ChangeKind;
}

#[async_trait]
pub trait ChangeKind: Send + Sync {
    /// Fills in each item's checks, at the proposal and again at the approval.
    async fn check(&self, context: &ChangeContext, change: &mut Change, is_due: IsDue<'_>) -> AppResult<()>;

    /// Checks the next items once more, and marks them as being written. That is stored before `step` runs.
    async fn begin(&self, pass: &mut Pass<'_>, results: &Results) -> Result<()>;

    /// Writes. It runs on every pass, and must look before it writes, since an earlier pass may have been killed.
    async fn step(&self, pass: &mut Pass<'_>) -> Result<()>;

    /// Follows written items until they show their effect, and on from there.
    async fn verify(&self, pass: &mut Pass<'_>) -> Result<()>;

    /// The item that puts `live` back, or why there is none.
    fn reverse(&self, item: &Item, live: Option<&Value>, change: u64) -> Result<Item, String> {
        objects::reversed(item, live, change)
    }
}
