//! The items that are on their way into a repository, and what happens to their changes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_changes::proposing::leave_out;
use plimsoll_changes::{Change, Item, in_states};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_model::ChangeState::{Applying, Approved, AwaitingGit, Drifted, Proposed, Rejected, Stopped, Withdrawn};
use plimsoll_model::{Basis, Caller, ChangeSummary, Delivery, GitSource, ItemState};
use plimsoll_store::{Batch, Stored};

use super::Courier;
use super::record::{FOLLOWED_SECONDS, Group, ItemKey, Offer, Request, Stage};
use crate::sizing::why_exempt;

/// An item that is to be a pull request, and is not merged yet.
pub struct Waiting {
    pub key: ItemKey,
    pub item: Item,
    pub change: ChangeSummary,
    pub basis: Basis,
    pub group: Group,
    /// Whether it belongs in a request now, and waits for no approval or window.
    pub is_due: bool,
}

impl Waiting {
    pub fn is_by_policy(&self) -> bool {
        self.change.author == SYSTEM_NAME
    }
}

pub fn is_unmerged(item: &Item) -> bool {
    item.delivery == Delivery::PullRequest
        && !item.is_in_git()
        && matches!(item.state, ItemState::Pending | ItemState::AwaitingGit)
}

/// The items in the branches that someone has taken over.
pub fn held_items(requests: &[Stored<Request>]) -> BTreeSet<&ItemKey> {
    let taken_over = requests.iter().filter(|request| request.value.stage == Stage::TakenOver);
    taken_over.flat_map(|request| &request.value.content.items).collect()
}

/// What an amendment adds to the change's activity.
pub type Events = Vec<(&'static str, String)>;

impl Courier<'_> {
    /// `None` for another repository.
    pub(super) fn group_at(&self, source: &GitSource, undoes: Option<u64>) -> Option<Group> {
        let base = if source.branch.is_empty() { self.default_branch } else { &source.branch };
        let group = Group { base: base.into(), team: source.team.clone(), undoes };
        self.repository.url.is(&source.repository).then_some(group)
    }

    fn group_of(&self, change: &Change, item: &Item) -> Option<Group> {
        self.group_at(item.source.as_ref()?, change.summary.undoes)
    }

    /// A merge can stand for the approval only of a change that lies wholly in one request.
    pub(super) fn awaits_only_a_merge(&self, change: &Change) -> bool {
        let groups: BTreeSet<_> = change.items.iter().map(|item| self.group_of(change, item)).collect();
        self.repository.merge_approves
            && change.summary.state == Proposed
            && change.summary.blocked == 0
            && change.waived.is_empty()
            && groups.len() == 1
            && change.items.iter().all(|item| item.delivery == Delivery::PullRequest && item.source.is_some())
    }

    /// By workload, and then the oldest change first.
    pub(super) async fn waiting(&self) -> Result<Vec<Waiting>> {
        let mut changes =
            self.store().select::<Change>(&in_states(&[Proposed, Approved, Applying, AwaitingGit])).await?;
        let troubled = in_states(&[Stopped, Drifted]).since(self.clock().now() - FOLLOWED_SECONDS);
        changes.extend(self.store().select::<Change>(&troubled).await?);
        let mut waiting = BTreeMap::new();
        for Stored { value: change, .. } in changes {
            let awaits_merge = self.awaits_only_a_merge(&change);
            for item in change.items.iter().filter(|item| is_unmerged(item)) {
                let Some(group) = self.group_of(&change, item) else { continue };
                let key = ItemKey { workload: item.workload.clone(), change: change.summary.id };
                // One that is approved here while its request is open stays in it.
                let stays = item.request.is_some() && change.is_approved();
                let is_due = awaits_merge || stays || item.state == ItemState::AwaitingGit;
                let (item, change, basis) = (item.clone(), change.summary.clone(), change.basis);
                waiting.insert(key.clone(), Waiting { key, item, change, basis, group, is_due });
            }
        }
        Ok(waiting.into_values().collect())
    }

    /// Saves the change with `batch`, if `amendment` alters it. It fails where someone else saves first.
    pub(super) async fn amend(
        &self,
        id: u64,
        mut batch: Batch,
        amendment: impl FnOnce(&mut Change) -> Events,
    ) -> Result<()> {
        let Some(Stored { value: old, revision }) = self.store().stored::<Change>(&id.to_string()).await? else {
            return Ok(());
        };
        let mut change = old.clone();
        let events = amendment(&mut change);
        if change == old {
            return Ok(());
        }
        for (event, comment) in events {
            change.log(&mut batch, self.clock(), &Caller::admin(SYSTEM_NAME), event, &comment);
        }
        change.save(&mut batch, self.clock(), revision);
        self.store().commit(&batch).await
    }

    /// Only while it is unmerged.
    pub(super) async fn amend_item(&self, key: &ItemKey, amendment: impl FnOnce(&mut Item) -> Events) -> Result<()> {
        let of_change = |change: &mut Change| {
            let item = change.items.iter_mut().find(|item| item.workload == key.workload && is_unmerged(item));
            item.map(amendment).unwrap_or_default()
        };
        self.amend(key.change, Batch::default(), of_change).await
    }

    pub(super) async fn note(&self, waiting: &Waiting, note: &str) -> Result<()> {
        if waiting.item.note == note {
            return Ok(());
        }
        let set = |item: &mut Item| {
            item.note = note.into();
            Events::new()
        };
        self.amend_item(&waiting.key, set).await
    }

    /// Leaves an unmerged item out of its change, or withdraws the change if it has no other.
    pub(super) async fn take_out(&self, key: &ItemKey, reason: &str, batch: Batch) -> Result<()> {
        let is_meant = |item: &Item| item.workload == key.workload && is_unmerged(item);
        let amendment = |change: &mut Change| {
            let has_ended = matches!(change.summary.state, Withdrawn | Rejected);
            if has_ended || !change.items.iter().any(is_meant) {
                return Events::new();
            }
            if let [only] = &mut change.items[..] {
                only.state = ItemState::Skipped;
                only.note = reason.into();
                change.summary.state = Withdrawn;
                return vec![("withdrawn", reason.into())];
            }
            leave_out(change, |item| is_meant(item).then(|| reason.into())).expect("another item stays");
            vec![("left-out", format!("{}: {reason}", key.workload))]
        };
        self.amend(key.change, batch, amendment).await
    }

    /// Takes out what is snoozed, opted out, replaced or stopped.
    pub(super) async fn drop_unwanted(&self, waiting: &[Waiting], held: &BTreeSet<&ItemKey>) -> Result<()> {
        let results = self.instance().results()?;
        for same_workload in waiting.chunk_by(|a, b| a.key.workload == b.key.workload) {
            for (place, one) in same_workload.iter().enumerate().filter(|(_, one)| !held.contains(&one.key)) {
                let row = results.row(&one.key.workload, Basis::default());
                let snooze = row.and_then(|row| row.snoozed.as_ref()).map(|snoozed| &snoozed.snooze);
                let snooze =
                    snooze.filter(|snooze| one.group.undoes.is_none() && snooze.since >= one.change.created_at);
                let replaces = |later: &&Waiting| if one.is_due { later.is_due } else { one.is_by_policy() };
                let mut batch = Batch::default();
                let reason = if let Some(snooze) = snooze {
                    batch.delete::<Offer>(&one.key.workload.key());
                    snooze.describe()
                } else if let Some(why) = why_exempt(&results, &one.key.workload).filter(|_| one.is_by_policy()) {
                    batch.delete::<Offer>(&one.key.workload.key());
                    why
                } else if let Some(later) = same_workload[place + 1..].iter().find(replaces) {
                    format!("Change {} replaces it.", later.key.change)
                } else if one.change.halted.is_some() {
                    "The change stopped before it was merged.".into()
                } else {
                    continue;
                };
                self.take_out(&one.key, &reason, batch).await?;
            }
        }
        Ok(())
    }
}
