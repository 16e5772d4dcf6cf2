//! What is stored of a request until its result is reported, and of what a team has been offered.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_changes::{Change, Item};
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_engine::quantity;
use plimsoll_model::{ContainerEdit, Field, ItemState, Quantities, WorkloadId};
use plimsoll_store::Document;
use serde::{Deserialize, Serialize};

/// As long as the executor watches a change.
pub const FOLLOWED_SECONDS: i64 = 90 * DAY_SECONDS;

/// One item of one change.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ItemKey {
    pub workload: WorkloadId,
    pub change: u64,
}

/// What has one open request in a repository. An undo has its own, so that it waits for no other review.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    /// The branch that it goes into.
    pub base: String,
    pub team: String,
    pub undoes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Open,
    /// Someone else has committed to the branch, so Plimsoll no longer does.
    TakenOver,
    /// Plimsoll is closing it, which withdraws nothing.
    Closing,
    Merged,
}

/// What the branch holds beyond the commit that it began at.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub items: BTreeSet<ItemKey>,
    /// The digest of each edited file.
    pub files: BTreeMap<String, String>,
}

/// A commit that may or may not have been made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// It is in the commit's message.
    pub token: String,
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Stored before the branch exists, so that a request is found again after a kill.
    pub branch: String,
    pub repository: String,
    pub group: Group,
    pub base_commit: String,
    pub head: String,
    pub content: Content,
    pub intent: Option<Intent>,
    pub number: Option<u64>,
    pub stage: Stage,
    /// The digest of its text, or once it is merged of the result that was added.
    pub said: String,
    /// When the merge was seen.
    pub merged_at: Option<i64>,
}

impl Document for Request {
    const COLLECTION: &str = "pull-requests";

    fn name(&self) -> String {
        self.branch.clone()
    }

    fn expires_at(&self) -> i64 {
        self.merged_at.map_or(i64::MAX, |at| at + FOLLOWED_SECONDS)
    }
}

/// Each container's settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sizes(BTreeMap<String, Quantities>);

impl Sizes {
    fn of(item: &Item, side: fn(&ContainerEdit) -> &Quantities) -> Self {
        Self(item.containers().iter().map(|edit| (edit.container.clone(), side(edit).clone())).collect())
    }

    pub fn before(item: &Item) -> Self {
        Self::of(item, |edit| &edit.before)
    }

    pub fn after(item: &Item) -> Self {
        Self::of(item, |edit| &edit.after)
    }

    /// Whether a setting of a container that both have differs by more than `share` of this one's.
    pub fn is_far_from(&self, other: &Self, share: f64) -> bool {
        let amount = |settings: &Quantities, field| quantity::parse(settings.get(field)?).ok();
        let mut shared = self.0.iter().filter_map(|(name, old)| Some((old, other.0.get(name)?)));
        shared.any(|(old, new)| {
            Field::ALL.iter().any(|field| match (amount(old, field), amount(new, field)) {
                (Some(old), Some(new)) => (new - old).abs() > old * share,
                (old, new) => old.is_some() != new.is_some(),
            })
        })
    }
}

/// The sizes that were last put to a workload's team. The standing policy does not offer the like again.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub workload: WorkloadId,
    pub sizes: Sizes,
    /// The change that has them, if one does.
    pub change: Option<u64>,
    pub expires_at: i64,
}

impl Offer {
    pub fn of(item: &Item, change: u64) -> Self {
        Self { workload: item.workload.clone(), sizes: Sizes::after(item), change: Some(change), expires_at: i64::MAX }
    }

    /// For what could not be offered, and is tried again in a day.
    pub fn failed(item: &Item, now: i64) -> Self {
        Self { change: None, expires_at: now + DAY_SECONDS, ..Self::of(item, 0) }
    }

    /// Whether its change shows that nobody turned it down: it was taken, or stopped for another workload's sake.
    pub fn has_lapsed(&self, change: &Change) -> bool {
        let summary = &change.summary;
        let state = change.items.iter().find(|item| item.workload == self.workload).map(|item| item.state);
        match state {
            _ if summary.undoes.is_some() || summary.undone_by.is_some() => false,
            Some(ItemState::Verified) => true,
            None | Some(ItemState::Skipped) => summary.halted.is_some(),
            Some(_) => false,
        }
    }
}

impl Document for Offer {
    const COLLECTION: &str = "offers";

    fn name(&self) -> String {
        self.workload.key()
    }

    fn expires_at(&self) -> i64 {
        self.expires_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_far_apart_by_their_amounts_and_not_by_their_spelling() {
        let sizes = |field, amount: &str| Sizes([("app".into(), [(field, amount.to_owned())].into())].into());
        let offered = sizes(Field::CpuRequest, "1");
        for (amount, is_far) in [("1000m", false), ("1250m", false), ("1260m", true), ("740m", true)] {
            assert_eq!(offered.is_far_from(&sizes(Field::CpuRequest, amount), 0.25), is_far, "{amount}");
        }
        assert!(offered.is_far_from(&sizes(Field::CpuLimit, "1"), 0.25));
    }
}
