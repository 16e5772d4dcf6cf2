//! Proposing, reviewing, applying and undoing changes. docs/changes.md describes the path.

mod checking;
pub mod concealing;
mod deciding;
mod drafting;
mod drains;
mod executor;
pub mod export;
mod fields;
mod kustomize;
mod managers;
pub mod mandates;
mod manifest;
pub mod objects;
mod operations;
mod proposing;
mod record;
pub mod slicing;
mod switching;

use std::sync::Arc;

use async_trait::async_trait;
pub use executor::{ExecutorOptions, unguarding};
pub use managers::reconciler;
pub use manifest::yaml;
pub use operations::item_for;
use plimsoll_app::services::{Changes, Pricing};
use plimsoll_app::{AppError, AppResult};
use plimsoll_model::{
    Caller, ChangeAction, ChangeDetail, ChangeList, ChangeQuery, ChangeState, ChangeSummary, Decision, DraftEdit,
    ExportFormat, GitExport, Item, ItemDetail, ItemState, Paged, Proposal, Role,
};
use record::Change;
pub use record::{redact_stored, rename_author, stop_restored};

use crate::access::Gatekeeper;
use crate::clock::Clock;
use crate::cluster::{Cluster, ClusterError};
use crate::instance::Instance;
use crate::internal;
use crate::store::{Batch, Stored};

/// Requests to the API server at once.
const IN_FLIGHT: usize = 8;

pub struct ChangeDesk {
    pub instance: Arc<Instance>,
    pub cluster: Arc<dyn Cluster>,
    pub gatekeeper: Arc<Gatekeeper>,
    pub pricing: Arc<dyn Pricing>,
    pub options: ExecutorOptions,
    pub vpa: Arc<crate::autoscaling::VpaSite>,
    pub scalers: crate::scalers::ScalerOptions,
    /// Held during a pass over the changes that are under way.
    pub executing: tokio::sync::Mutex<()>,
    /// Wakes the recommender.
    pub automation_edited: tokio::sync::Notify,
}

fn unreachable(error: ClusterError) -> AppError {
    AppError::Failed(format!("The cluster could not be asked, and nothing was changed: {error}."))
}

fn is_open(state: ChangeState) -> bool {
    state <= ChangeState::AwaitingGit
}

/// Someone who cannot see one of a change's namespaces is not told that it exists.
fn not_found(id: u64) -> AppError {
    AppError::NotFound(format!("There is no change {id} in your namespaces."))
}

impl ChangeDesk {
    fn clock(&self) -> &Clock {
        &self.instance.clock
    }

    async fn load(&self, caller: &Caller, id: u64) -> AppResult<Stored<Change>> {
        let stored = self.instance.store.stored::<Change>(&id.to_string()).await.map_err(internal)?;
        stored
            .filter(|stored| caller.can_in_all(Role::Viewer, &stored.value.summary.namespaces))
            .ok_or_else(|| not_found(id))
    }

    async fn commit(&self, change: &mut Change, mut batch: Batch, revision: i64) -> AppResult<()> {
        change.save(&mut batch, self.clock(), revision);
        match self.instance.store.commit(&batch).await.map_err(internal)? {
            true => Ok(()),
            false => Err(AppError::Conflict("The change was updated at the same moment. Look at it again.".into())),
        }
    }

    /// Hooks that are yet to be written are there for their author and for whoever approves them.
    async fn load_to_show(&self, caller: &Caller, id: u64) -> AppResult<Stored<Change>> {
        let mut stored = self.load(caller, id).await?;
        let summary = &stored.value.summary;
        let role = if summary.author == caller.name { Role::Proposer } else { Role::Approver };
        if !caller.can_in_all(role, &summary.namespaces) {
            stored.value.items.iter_mut().for_each(concealing::conceal_item);
        }
        Ok(stored)
    }

    /// The change with the items that `page_of` picks.
    pub async fn detail(
        &self,
        caller: &Caller,
        id: u64,
        page_of: impl FnOnce(Vec<Item>) -> Paged<Item>,
    ) -> AppResult<ChangeDetail> {
        let Stored { value: change, revision } = self.load_to_show(caller, id).await?;
        let self_approval = self.gatekeeper.policy().await?.self_approval;
        let permit = |action| deciding::permit(&change, caller, action, self_approval);
        let actions = ChangeAction::ALL.iter().copied().filter(|&action| permit(action).is_ok()).collect();
        let cannot_approve =
            permit(ChangeAction::Approve).err().filter(|_| change.summary.state == ChangeState::Proposed);
        let Change { summary, basis, wave_size, mut items, left_out, activity, waived, .. } = change;
        let is_troubled = |item: &Item| {
            item.blocker().is_some()
                || matches!(item.state, ItemState::Stuck | ItemState::Failed | ItemState::Stale | ItemState::Drifted)
        };
        items.sort_by_key(|item| !is_troubled(item));
        Ok(ChangeDetail {
            summary,
            revision,
            basis,
            wave_size,
            origin: self.instance.origin(),
            items: page_of(items).map(|item| ItemDetail { diff: manifest::diff(&item), item }),
            left_out,
            activity,
            waived,
            actions,
            cannot_approve: cannot_approve.map(|refusal| refusal.to_string()),
            prices: self.pricing.prices(),
        })
    }
}

#[async_trait]
impl Changes for ChangeDesk {
    async fn list(&self, caller: &Caller, query: &ChangeQuery) -> AppResult<ChangeList> {
        let wanted = match query.state.trim().to_lowercase().as_str() {
            "" => ChangeState::ALL.to_vec(),
            "open" => ChangeState::ALL.iter().copied().filter(|&state| is_open(state)).collect(),
            state => vec![state.parse().map_err(AppError::Invalid)?],
        };
        let search = query.q.to_lowercase();
        let mut changes = self.instance.store.all::<ChangeSummary>().await.map_err(internal)?;
        changes.retain(|change| {
            let words = format!("#{} {} {} {}", change.id, change.title, change.author, change.namespaces.join(" "))
                .to_lowercase();
            caller.can_in_all(Role::Viewer, &change.namespaces)
                && wanted.contains(&change.state)
                && search.split_whitespace().all(|word| words.contains(word))
        });
        changes.sort_by_key(|change| std::cmp::Reverse(change.id));
        Ok(ChangeList { changes: Paged::of(changes.into_iter(), query.page), prices: self.pricing.prices() })
    }

    async fn get(&self, caller: &Caller, id: u64, page: Option<usize>) -> AppResult<ChangeDetail> {
        self.detail(caller, id, |items| Paged::of(items.into_iter(), page)).await
    }

    async fn revision(&self, caller: &Caller, id: u64) -> AppResult<i64> {
        let stored = self.instance.store.stored::<ChangeSummary>(&id.to_string()).await.map_err(internal)?;
        let visible = stored.filter(|stored| caller.can_in_all(Role::Viewer, &stored.value.namespaces));
        visible.map(|stored| stored.revision).ok_or_else(|| not_found(id))
    }

    async fn propose(&self, caller: &Caller, proposal: Proposal) -> AppResult<u64> {
        self.create(caller, proposal).await
    }

    async fn edit(&self, caller: &Caller, id: u64, edits: DraftEdit) -> AppResult<()> {
        let Stored { value: mut change, revision } = self.load(caller, id).await?;
        deciding::permit(&change, caller, ChangeAction::Submit, false).map_err(|refusal| match refusal {
            AppError::Conflict(_) => {
                AppError::Conflict("Only a draft can be edited: a review binds to what it saw.".into())
            }
            other => other,
        })?;
        self.edit_draft(&mut change, edits).await?;
        self.commit(&mut change, Batch::default(), revision).await
    }

    async fn act(&self, caller: &Caller, id: u64, action: ChangeAction, decision: Decision) -> AppResult<u64> {
        self.decide(caller, id, action, &decision).await
    }

    async fn export(&self, caller: &Caller, id: u64, format: ExportFormat) -> AppResult<GitExport> {
        let change = self.load_to_show(caller, id).await?.value;
        Ok(export::export(&change.items, format, &self.instance.cache.read()))
    }
}
