//! Making a change of requests and limits, and editing it as a draft.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_changes::proposing::{leave_out, no_edits};
use plimsoll_changes::{Action, Change, ChangeService, Item};
use plimsoll_cluster::Cluster;
use plimsoll_common::{SYSTEM_NAME, input, internal};
use plimsoll_model::services::{Changes, Pricing, Resizing};
use plimsoll_model::{
    AppError, AppResult, Basis, Caller, ChangeState, ContainerEdit, DraftEdit, Field, ItemDetail, ItemUsage, LeftOut,
    Proposal, Role, Typed, WorkloadEdit, WorkloadId, WorkloadQuery, format, require_version,
};
use plimsoll_store::{Batch, Stored};
use plimsoll_usage::{Instance, Results};

use super::{View, change_usage, drafting};

pub struct ResizeService {
    pub(super) instance: Arc<Instance>,
    pub(super) cluster: Arc<dyn Cluster>,
    pub(super) changes: Arc<ChangeService>,
    pricing: Arc<dyn Pricing>,
}

/// Where the values come from that a proposal does not give.
#[derive(PartialEq)]
enum Start {
    Recommendation,
    Template,
}

#[async_trait]
impl Resizing for ResizeService {
    async fn propose(&self, caller: &Caller, proposal: Proposal) -> AppResult<u64> {
        self.create(caller, proposal).await
    }

    async fn edit(&self, caller: &Caller, id: u64, edits: DraftEdit) -> AppResult<()> {
        let Stored { value: mut change, revision } = self.changes.load_draft(caller, id).await?;
        require_version(edits.version.as_deref(), &change.version(), "This draft")?;
        self.edit_draft(&mut change, edits).await?;
        self.changes.commit(&mut change, Batch::default(), revision).await
    }

    async fn preview(&self, caller: &Caller, id: u64, edits: DraftEdit) -> AppResult<Vec<ItemDetail>> {
        let mut change = self.changes.load_draft(caller, id).await?.value;
        let named: BTreeSet<_> = edits.workloads.iter().map(|edit| edit.workload.clone()).collect();
        self.edit_draft(&mut change, edits).await?;
        let items = change.items.into_iter().filter(|item| named.contains(&item.workload));
        Ok(items.map(|item| self.changes.show(item)).collect())
    }

    async fn copy(&self, caller: &Caller, id: u64) -> AppResult<u64> {
        self.draft_like(caller, proposal_like(&self.changes.load(caller, id).await?.value)?).await
    }

    async fn draft_like(&self, caller: &Caller, mut proposal: Proposal) -> AppResult<u64> {
        let results = self.instance.results()?;
        proposal.workloads.retain_mut(|edit| {
            let Some(workload) = results.inventory.workloads.get(&edit.workload) else { return false };
            edit.values.retain(|name, _| workload.containers().any(|container| container.name == *name));
            true
        });
        self.create_from(caller, Proposal { draft: true, ..proposal }, Start::Template).await
    }

    async fn usage(&self, caller: &Caller, id: u64, page: Option<usize>) -> AppResult<Vec<ItemUsage>> {
        let change = self.changes.get(caller, id, page).await?;
        let mut all = Vec::new();
        for ItemDetail { item, .. } in &change.items.items {
            all.extend(change_usage::of(&self.instance, item, change.basis.term).await?);
        }
        Ok(all)
    }
}

impl ResizeService {
    pub fn new(
        instance: Arc<Instance>,
        cluster: Arc<dyn Cluster>,
        changes: Arc<ChangeService>,
        pricing: Arc<dyn Pricing>,
    ) -> Self {
        Self { instance, cluster, changes, pricing }
    }

    pub(super) async fn create(&self, caller: &Caller, proposal: Proposal) -> AppResult<u64> {
        self.create_from(caller, proposal, Start::Recommendation).await
    }

    async fn create_from(&self, caller: &Caller, proposal: Proposal, start: Start) -> AppResult<u64> {
        let Proposal { title, filter, workloads, term, profile, wave_size, drop_blocked, draft } = proposal;
        input::require_somewhere(caller, Role::Proposer)?;
        workloads.iter().try_for_each(|edit| input::require(caller, Role::Proposer, &edit.workload.namespace))?;
        let results = self.instance.results()?;
        let basis = Basis { term, profile };
        let view = View { results: &results, prices: self.pricing.prices(), caller };
        let matched = filter.into_iter().flat_map(|filter| view.matching(&WorkloadQuery { term, profile, ..filter }));
        let matched = matched.map(|row| &row.id).filter(|id| caller.can(Role::Proposer, &id.namespace));
        let ids: BTreeSet<_> = matched.chain(workloads.iter().map(|edit| &edit.workload)).cloned().collect();
        let title = match (input::title(title.as_deref())?, ids.first()) {
            (_, None) => {
                return Err(AppError::Invalid("No workload that you may change is selected or matched.".into()));
            }
            _ if ids.len() > MOST_WORKLOADS => {
                return Err(AppError::Invalid(format!(
                    "A change takes at most {MOST_WORKLOADS} workloads. Narrow the filter."
                )));
            }
            (title, _) => title,
        };

        // Naming a workload alone, or typing its values, is no bulk proposal.
        let is_meant = |id: &WorkloadId| {
            workloads.iter().any(|edit| edit.workload == *id && (workloads.len() == 1 || !edit.values.is_empty()))
        };
        let mut exempt = Vec::new();
        let mut ids = Vec::from_iter(ids);
        ids.retain(|id| {
            let reason = why_exempt(&results, id).filter(|_| !is_meant(id));
            reason.map(|reason| exempt.push(LeftOut { workload: id.clone(), reason })).is_none()
        });
        let (mut items, mut left_out) = self.draft_items(&results, ids, basis).await?;
        if start == Start::Template {
            items.iter_mut().for_each(reset_to_template);
        }
        left_out.extend(exempt);
        let mut change = self.changes.blank(caller, basis, items, left_out);
        let named: BTreeSet<_> = workloads.iter().map(|edit| edit.workload.clone()).collect();
        let is_left_out = |edit: &WorkloadEdit| change.left_out.iter().any(|left| left.workload == edit.workload);
        let workloads = workloads.into_iter().filter(|edit| !is_left_out(edit)).collect();
        edit(&mut change, DraftEdit { title, workloads, wave_size, ..DraftEdit::default() })?;
        // A workload that was picked by name stays in a draft, for values to be typed in.
        leave_out(&mut change, |item| no_edits(item).filter(|_| !(draft && named.contains(&item.workload))))?;
        self.changes.check(&mut change, |_| true).await?;
        if drop_blocked {
            self.drop_blocked(&mut change).await?;
        }
        if change.summary.title.is_empty() {
            change.summary.title = match &change.items[..] {
                [only] => format!("Right-size {}", only.workload),
                items => format!("Right-size {}", format::count(items.len(), "workload")),
            };
        }

        change.summary.id = self.instance.store.next_number::<Change>().await.map_err(internal)?;
        change.summary.state = if draft { ChangeState::Draft } else { ChangeState::Proposed };
        let mut batch = Batch::default();
        change.log(&mut batch, &self.instance.clock, caller, if draft { "drafted" } else { "proposed" }, "");
        self.changes.commit(&mut change, batch, 0).await?;
        Ok(change.summary.id)
    }

    pub(super) async fn edit_draft(&self, change: &mut Change, edits: DraftEdit) -> AppResult<()> {
        let named: BTreeSet<_> = edits.workloads.iter().map(|edit| edit.workload.clone()).collect();
        let drop_blocked = edits.drop_blocked;
        edit(change, edits)?;
        self.changes.check(change, |item| named.contains(&item.workload)).await?;
        if drop_blocked { self.drop_blocked(change).await } else { Ok(()) }
    }

    /// One workload's going can block another that counted on the quota that it freed.
    async fn drop_blocked(&self, change: &mut Change) -> AppResult<()> {
        while change.items.iter().any(|item| item.blocker().is_some()) {
            leave_out(change, |item| item.blocker().map(|review| review.message.clone()))?;
            self.changes.check(change, |_| false).await?;
        }
        Ok(())
    }

    /// Proposes higher limits in a workload's template, unless the `earlier` such change is still open.
    pub async fn propose_limits(
        &self,
        workload: &WorkloadId,
        raises: &[(String, Field, String)],
        earlier: Option<u64>,
    ) -> AppResult<Option<u64>> {
        if !self.changes.still_open(earlier).await?.is_empty() {
            return Ok(None);
        }
        let caller = Caller::admin(SYSTEM_NAME);
        let results = self.instance.results()?;
        let (mut items, left_out) = self.draft_items(&results, vec![workload.clone()], Basis::default()).await?;
        items.iter_mut().for_each(reset_to_template);
        for edit in items.iter_mut().flat_map(Item::containers_mut) {
            edit.after.extend(
                raises
                    .iter()
                    .filter(|(name, ..)| *name == edit.container)
                    .map(|(_, field, value)| (*field, value.clone())),
            );
        }
        let mut change = self.changes.blank(&caller, Basis::default(), items, left_out);
        leave_out(&mut change, no_edits)?;
        self.changes.check(&mut change, |_| true).await?;
        change.summary.title = limits_title(workload);
        let mut batch = Batch::default();
        let id = self.changes.stage(&caller, &mut change, &mut batch).await?;
        self.instance.store.commit(&batch).await.map_err(internal)?;
        Ok(Some(id))
    }
}

const MOST_WORKLOADS: usize = 5_000;

/// Why a workload is left out of whatever is done to many.
pub fn why_exempt(results: &Results, id: &WorkloadId) -> Option<String> {
    if results.inventory.workloads.get(id)?.opted_out {
        return Some("It is annotated plimsoll.io/opt-out.".into());
    }
    Some(results.row(id, Basis::default())?.snoozed.as_ref()?.snooze.describe())
}

fn reset_to_template(item: &mut Item) {
    item.choose(true);
    for edit in item.containers_mut() {
        edit.after.clone_from(&edit.before);
    }
}

/// What would make the same change again.
pub fn proposal_like(change: &Change) -> AppResult<Proposal> {
    if !matches!(change.action(), Action::Resize(_)) {
        let why = "Only a change of requests and limits has a draft. Propose this one again from its own page.";
        return Err(AppError::Conflict(why.into()));
    }
    let edit = |item: &Item| {
        // What goes with the HPA or a flag holds only as the present advice has it.
        let is_together = item.hpa().is_some() || item.edits().any(|edit| !edit.flags.is_empty());
        let copied = item.containers().iter().filter(|_| !is_together);
        WorkloadEdit {
            workload: item.workload.clone(),
            values: copied.map(|edit| (edit.container.clone(), values_to_copy(edit))).collect(),
            delivery: Some(item.delivery),
            containers_only: Some(!is_together),
            remove: false,
        }
    };
    Ok(Proposal {
        title: Some(change.summary.title.clone()),
        workloads: change.items.iter().map(edit).collect(),
        term: change.basis.term,
        profile: change.basis.profile,
        wave_size: Some(change.wave_size),
        ..Proposal::default()
    })
}

/// The values that the old change set. Those that it left alone are left alone again, whatever they are now.
fn values_to_copy(edit: &ContainerEdit) -> BTreeMap<Field, Typed> {
    edit.touched().map(|field| (field, Typed::Text(edit.after.get(&field).cloned().unwrap_or_default()))).collect()
}

fn edit(change: &mut Change, edits: DraftEdit) -> AppResult<()> {
    if let Some(title) = input::title(edits.title.as_deref()).map_err(|error| error.at("title"))? {
        change.summary.title = title;
    }
    change.wave_size = match edits.wave_size.unwrap_or(change.wave_size) {
        size @ 1..=100 => size,
        _ => return Err(AppError::invalid("wave_size", "A wave has 1 to 100 workloads.")),
    };
    let mut items: BTreeMap<_, _> = change.items.iter_mut().map(|item| (item.workload.clone(), item)).collect();
    for edit in &edits.workloads {
        let missing = || AppError::Invalid(format!("{} is not in this change.", edit.workload));
        drafting::apply_edit(items.get_mut(&edit.workload).ok_or_else(missing)?, edit)?;
    }
    let removed: BTreeSet<_> = edits.workloads.iter().filter(|edit| edit.remove).map(|edit| &edit.workload).collect();
    leave_out(change, |item| removed.contains(&item.workload).then(|| "The author removed it.".into()))
}

pub fn limits_title(workload: &WorkloadId) -> String {
    format!("Raise the resources of {workload}, which VPA cannot")
}
