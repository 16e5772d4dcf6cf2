//! Proposing, reviewing, applying and undoing changes. docs/changes.md describes the path.

pub mod action;
pub mod concealing;
mod context;
mod deciding;
pub mod executor;
pub mod export;
pub mod fields;
pub mod hpa;
mod item;
mod kustomize;
mod locator;
pub mod manifest;
pub mod object_changes;
mod object_kind;
pub mod objects;
pub mod proposing;
pub mod record;
mod retention;
mod upgrade;
mod view;
mod waiting;

use std::sync::Arc;

pub use action::{Action, ObjectWrite, Operation, Writes};
use async_trait::async_trait;
pub use context::{ChangeContext, ExecutorOptions, IN_FLIGHT, unreachable};
pub use deciding::{ApprovalPolicy, former};
pub use executor::{ChangeKind, IsDue, KindOf, KindRules, Pass};
pub use item::Item;
pub use locator::Locator;
pub use manifest::yaml;
pub use object_changes::{MakeAction, item_about, item_for};
pub use object_kind::{NoRules, ObjectKind, ObjectRules, Reviewed, try_writes};
use plimsoll_cluster::Address;
use plimsoll_common::clock::Clock;
use plimsoll_common::internal;
use plimsoll_model::services::{Changes, Pricing};
use plimsoll_model::{
    AppError, AppResult, AuditEntry, Caller, ChangeAction, ChangeDetail, ChangeList, ChangeQuery, ChangeState,
    Decision, ExportFormat, GitExport, ItemDetail, ItemState, Paged, Reason, Role, Waiting, WorkloadId,
};
use plimsoll_store::{Batch, Stored, audit};
pub use record::{Change, in_states, is_open, redact_stored, rename_author, stop_restored, summaries};
use serde_json::Value;
pub use waiting::changes_of;

/// Someone who cannot see one of a change's namespaces is not told that it exists.
fn not_found(id: u64) -> AppError {
    AppError::NotFound(format!("There is no change {id} in your namespaces."))
}

pub struct ChangeService {
    context: ChangeContext,
    kinds: Box<dyn KindOf>,
    policy: Arc<dyn ApprovalPolicy>,
    pricing: Arc<dyn Pricing>,
    /// Held during a pass over the changes that are under way.
    executing: tokio::sync::Mutex<()>,
    last_drift_check: tokio::sync::Mutex<executor::DriftCheck>,
}

impl ChangeService {
    pub fn new(
        context: ChangeContext,
        kinds: Box<dyn KindOf>,
        policy: Arc<dyn ApprovalPolicy>,
        pricing: Arc<dyn Pricing>,
    ) -> Self {
        Self { context, kinds, policy, pricing, executing: Default::default(), last_drift_check: Default::default() }
    }

    fn clock(&self) -> &Clock {
        self.context.clock()
    }

    fn kind(&self, change: &Change) -> &dyn ChangeKind {
        self.kinds.kind_of(change.action())
    }

    pub async fn check(&self, change: &mut Change, is_due: impl Fn(&Item) -> bool + Sync) -> AppResult<()> {
        self.kind(change).check(&self.context, change, &is_due).await
    }

    /// The object as it is this moment.
    pub async fn live(&self, address: &Address) -> AppResult<Option<Value>> {
        self.context.live(address).await
    }

    pub async fn is_in_a_repository(&self, workload: &WorkloadId) -> bool {
        match &self.context.locator {
            Some(locator) => locator.locate(workload).await.is_ok(),
            None => false,
        }
    }

    /// A draft that the caller may edit.
    pub async fn load_draft(&self, caller: &Caller, id: u64) -> AppResult<Stored<Change>> {
        let stored = self.load(caller, id).await?;
        match self.permit(&stored.value, caller, ChangeAction::Submit, false) {
            Err(AppError::Refused(Reason::WrongState, _)) => {
                Err(Reason::WrongState.refuses("Only a draft can be edited: a review binds to what it saw."))
            }
            permitted => permitted.map(|()| stored),
        }
    }

    pub async fn load(&self, caller: &Caller, id: u64) -> AppResult<Stored<Change>> {
        let stored = self.context.instance.store.stored::<Change>(&id.to_string()).await.map_err(internal)?;
        stored
            .filter(|stored| caller.can_in_all(Role::Viewer, &stored.value.summary.namespaces))
            .ok_or_else(|| not_found(id))
    }

    pub async fn commit(&self, change: &mut Change, mut batch: Batch, revision: i64) -> AppResult<()> {
        change.save(&mut batch, self.clock(), revision);
        self.context.instance.store.commit(&batch).await.map_err(internal)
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

    /// Every item, with what may be secret concealed, and nothing that could be done to it.
    pub async fn for_report(&self, caller: &Caller, id: u64) -> AppResult<ChangeDetail> {
        let whole = |mut items: Vec<Item>| {
            for item in &mut items {
                concealing::conceal_item(item);
            }
            Paged { page: 1, pages: 1, total: items.len(), items }
        };
        Ok(ChangeDetail { actions: Vec::new(), cannot_approve: None, ..self.detail(caller, id, whole).await? })
    }

    pub fn show(&self, item: Item) -> ItemDetail {
        ItemDetail { diff: self.kinds.kind_of(&item.action).render(&item), item: view::view(item) }
    }

    /// The change with the items that `page_of` picks.
    async fn detail(
        &self,
        caller: &Caller,
        id: u64,
        page_of: impl FnOnce(Vec<Item>) -> Paged<Item>,
    ) -> AppResult<ChangeDetail> {
        let Stored { value: change, revision } = self.load_to_show(caller, id).await?;
        let self_approval = self.policy.allows_self_approval().await?;

        let permit = |action| self.permit(&change, caller, action, self_approval);
        let actions = ChangeAction::ALL.iter().copied().filter(|&action| permit(action).is_ok()).collect();
        let cannot_approve =
            permit(ChangeAction::Approve).err().filter(|_| change.summary.state == ChangeState::Proposed);
        let version = change.version();
        let Change { summary, basis, wave_size, mut items, left_out, activity, waived, .. } = change;
        let is_troubled = |item: &Item| {
            item.blocker().is_some()
                || matches!(item.state, ItemState::Stuck | ItemState::Failed | ItemState::Stale | ItemState::Drifted)
        };
        items.sort_by_key(|item| !is_troubled(item));
        Ok(ChangeDetail {
            summary,
            revision,
            version,
            basis,
            wave_size,
            origin: self.context.instance.origin(),
            items: page_of(items).map(|item| self.show(item)),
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
impl Changes for ChangeService {
    async fn list(&self, caller: &Caller, query: &ChangeQuery) -> AppResult<ChangeList> {
        let wanted = match query.state.trim().to_lowercase().as_str() {
            "" => ChangeState::ALL.to_vec(),
            "open" => record::open_states(),
            state => vec![state.parse().map_err(AppError::Invalid)?],
        };
        let (search, team) = (query.q.to_lowercase(), self.context.instance.team_filter(&query.team));
        let mut changes = summaries(&self.context.instance.store, &in_states(&wanted)).await.map_err(internal)?;
        changes.retain(|change| {
            let words = format!("#{} {} {} {}", change.id, change.title, change.author, change.namespaces.join(" "))
                .to_lowercase();
            caller.can_in_all(Role::Viewer, &change.namespaces)
                && team.touches(&change.namespaces)
                && search.split_whitespace().all(|word| words.contains(word))
        });
        changes.sort_by_key(|change| std::cmp::Reverse(change.id));
        Ok(ChangeList { changes: Paged::of(changes.into_iter(), query.page), prices: self.pricing.prices() })
    }

    async fn get(&self, caller: &Caller, id: u64, page: Option<usize>) -> AppResult<ChangeDetail> {
        self.detail(caller, id, |items| Paged::of(items.into_iter(), page)).await
    }

    async fn waiting(&self, caller: &Caller) -> AppResult<Waiting> {
        self.waiting_for(caller).await
    }

    async fn revision(&self, caller: &Caller, id: u64) -> AppResult<i64> {
        let stored = record::summary(&self.context.instance.store, id).await.map_err(internal)?;
        let visible = stored.filter(|stored| caller.can_in_all(Role::Viewer, &stored.value.namespaces));
        visible.map(|stored| stored.revision).ok_or_else(|| not_found(id))
    }

    async fn act(&self, caller: &Caller, id: u64, action: ChangeAction, decision: Decision) -> AppResult<u64> {
        self.decide(caller, id, action, &decision).await
    }

    async fn export(&self, caller: &Caller, id: u64, format: ExportFormat) -> AppResult<GitExport> {
        let change = self.load_to_show(caller, id).await?.value;
        let mut batch = Batch::default();
        let entry = audit::entry(self.clock(), caller, "change.exported", format!("Change {id}"));
        for namespace in change.summary.namespaces {
            batch.audit(AuditEntry { namespace, change: Some(id), after: format.key().into(), ..entry.clone() });
        }
        self.context.instance.store.commit(&batch).await.map_err(internal)?;
        Ok(export::export(&change.items, format, &self.context.instance.cache.read()))
    }
}
