//! Keeps requests up with the advice, and opens new ones by a repository's standing policy.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_changes::proposing::no_edits;
use plimsoll_changes::{Change, Item, fields};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_model::services::Resizing;
use plimsoll_model::{AppError, Basis, Caller, ChangeState, Delivery, Proposal, WorkloadEdit, WorkloadId};
use plimsoll_store::Batch;

use super::Courier;
use super::record::{Group, ItemKey, Offer, Sizes};
use super::waiting::Waiting;
use crate::sizing::why_exempt;

/// How far a setting must move for an open request to follow it.
const WORTH_UPDATING: f64 = 0.1;
/// And for advice that a team has turned down to be offered again.
const WORTH_ASKING_AGAIN: f64 = 0.25;
/// In the install's currency.
const LEAST_MONTHLY_SAVING: f64 = 5.0;
/// So that a request can be read.
const MOST_WORKLOADS: usize = 20;

fn follows_advice(item: &Item) -> bool {
    item.edits().all(|edit| {
        let advised = edit.recommended.as_ref();
        advised.is_some_and(|advised| {
            edit.touched().all(|field| fields::same(advised.get(&field), edit.after.get(&field)))
        })
    })
}

impl Courier<'_> {
    /// `None` where the workload is gone, or cannot be changed.
    async fn draft(&self, id: &WorkloadId, basis: Basis) -> Result<Option<Item>> {
        let results = self.instance().results()?;
        if !results.has(id) {
            return Ok(None);
        }
        Ok(self.service.resizing.draft_items(&results, vec![id.clone()], basis).await?.0.pop())
    }

    async fn is_new_to_its_team(&self, item: &Item, share: f64) -> Result<bool> {
        let offer = self.store().get_or_rebuild::<Offer>(&item.workload.key()).await?;
        let Some(offer) = offer.filter(|offer| !offer.sizes.is_far_from(&Sizes::after(item), share)) else {
            return Ok(true);
        };
        let Some(id) = offer.change else { return Ok(false) };
        Ok(self
            .store()
            .get_or_rebuild::<Change>(&id.to_string())
            .await?
            .is_some_and(|change| offer.has_lapsed(&change)))
    }

    /// What a check blocks is left out, and tried again in a day.
    async fn propose(&self, items: &[Item], Basis { term, profile }: Basis) -> Result<()> {
        let edit = |item: &Item| WorkloadEdit {
            workload: item.workload.clone(),
            delivery: Some(Delivery::PullRequest),
            containers_only: Some(item.hpa().is_none()),
            ..WorkloadEdit::default()
        };
        let workloads = items.iter().map(edit).collect();
        let proposal = Proposal { workloads, term, profile, drop_blocked: true, ..Proposal::default() };
        let system = Caller::admin(SYSTEM_NAME);
        let proposed = match self.service.resizing.propose(&system, proposal).await {
            Ok(id) => Some(self.service.changes.load(&system, id).await?.value),
            Err(AppError::Invalid(_)) => None,
            Err(error) => return Err(error.into()),
        };
        let mut batch = Batch::default();
        for item in items {
            let has_it = |change: &&Change| change.items.iter().any(|other| other.workload == item.workload);
            batch.put(&match proposed.as_ref().filter(has_it) {
                Some(change) => Offer::of(item, change.summary.id),
                None => Offer::failed(item, self.clock().now()),
            });
        }
        self.store().commit(&batch).await
    }

    /// New values are a new change, which has to be approved as the old one was before it takes its place.
    pub(super) async fn follow_advice(&self, waiting: &[Waiting], held: &BTreeSet<&ItemKey>) -> Result<()> {
        let results = self.instance().results()?;
        for same_workload in waiting.chunk_by(|a, b| a.key.workload == b.key.workload) {
            let Some(newest) = same_workload.last() else { continue };
            let is_followed = (newest.is_due || newest.is_by_policy())
                && newest.group.undoes.is_none()
                && why_exempt(&results, &newest.key.workload).is_none();
            if !is_followed || !follows_advice(&newest.item) || same_workload.iter().any(|one| held.contains(&one.key))
            {
                continue;
            }
            let mut draft = self.draft(&newest.key.workload, newest.basis).await?;
            draft.iter_mut().for_each(|draft| draft.choose(newest.item.hpa().is_none()));
            let is_as_it_was = |draft: &Item| !Sizes::before(&newest.item).is_far_from(&Sizes::before(draft), 0.0);
            let reason = match draft.filter(is_as_it_was) {
                // The executor follows an approved one, whose values may just have arrived.
                None if newest.change.state != ChangeState::Proposed => continue,
                None => "The workload has changed since it was proposed.",
                Some(draft) if draft.containers().iter().all(|edit| edit.recommended.is_none()) => continue,
                Some(draft) if no_edits(&draft).is_some() => "The advice is now to leave it as it is.",
                Some(draft) => {
                    let has_moved = Sizes::after(&newest.item).is_far_from(&Sizes::after(&draft), WORTH_UPDATING);
                    if has_moved && self.is_new_to_its_team(&draft, WORTH_UPDATING).await? {
                        self.propose(&[draft], newest.basis).await?;
                    }
                    continue;
                }
            };
            let mut batch = Batch::default();
            batch.delete::<Offer>(&newest.key.workload.key());
            self.take_out(&newest.key, reason, batch).await?;
        }
        Ok(())
    }

    /// Those at risk, and then the largest savings.
    async fn candidates(&self) -> Result<Vec<WorkloadId>> {
        let results = self.instance().results()?;
        let prices = self.service.pricing.prices();
        let mut ranked = Vec::new();
        for row in results.rows(Basis::default()) {
            let id = &row.id;
            let worth = if row.risk.is_some() { f64::MAX } else { prices.per_month(row.totals.freed()) };
            if worth >= LEAST_MONTHLY_SAVING && why_exempt(&results, id).is_none() {
                ranked.push((worth, id.clone()));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut ids: Vec<_> = ranked.into_iter().map(|(_, id)| id).collect();
        let busy = self.service.changes.open_items(&ids, |_| true).await?;
        ids.retain(|id| !busy.contains_key(id));
        Ok(ids)
    }

    /// A team counts against the bound from the proposal until its request ends.
    pub(super) async fn keep_open(&self, waiting: &[Waiting], held: &BTreeSet<&ItemKey>) -> Result<()> {
        if self.repository.keep_open == 0 {
            return Ok(());
        }
        let mut room = BTreeMap::new();
        for one in waiting.iter().filter(|one| one.group.undoes.is_none()) {
            let left = room.entry(one.group.clone()).or_insert(MOST_WORKLOADS);
            *left = if held.contains(&one.key) { 0 } else { left.saturating_sub(1) };
        }
        let results = self.instance().results()?;
        let mut offers = BTreeMap::<Group, Vec<Item>>::new();
        for id in self.candidates().await? {
            let Some(workload) = results.inventory.workloads.get(&id) else { continue };
            let Ok(source) = self.service.repositories.source_of(workload).await else { continue };
            let Some(group) = self.group_at(&source, None) else { continue };
            let has_room = room.get(&group).map_or(room.len() < self.repository.keep_open, |left| *left > 0);
            if !has_room {
                continue;
            }
            let Some(item) = self.draft(&id, Basis::default()).await? else { continue };
            if no_edits(&item).is_none() && self.is_new_to_its_team(&item, WORTH_ASKING_AGAIN).await? {
                *room.entry(group.clone()).or_insert(MOST_WORKLOADS) -= 1;
                offers.entry(group).or_default().push(item);
            }
        }
        for items in offers.values() {
            self.propose(items, Basis::default()).await?;
        }
        Ok(())
    }
}
