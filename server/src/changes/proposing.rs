//! Making a change, editing it as a draft, and submitting it.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_app::{AppError, AppResult};
use plimsoll_model::{
    Basis, Caller, ChangeState, ChangeSummary, DraftEdit, Item, LeftOut, Proposal, Role, WorkloadEdit, WorkloadId,
    WorkloadQuery, format,
};

use super::record::Change;
use super::{ChangeDesk, drafting};
use crate::recommendations::View;
use crate::store::Batch;
use crate::{input, internal};

const MOST_WORKLOADS: usize = 5_000;
const DEFAULT_WAVE_SIZE: usize = 5;

impl ChangeDesk {
    pub(super) async fn create(&self, caller: &Caller, proposal: Proposal) -> AppResult<u64> {
        let Proposal { title, filter, workloads, term, profile, wave_size, drop_blocked, draft } = proposal;
        input::require_somewhere(caller, Role::Proposer)?;
        workloads.iter().try_for_each(|edit| input::require(caller, Role::Proposer, &edit.workload.namespace))?;
        let (results, basis) = (self.instance.results()?, Basis { term, profile });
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
        let (opted_out, ids): (Vec<_>, Vec<_>) = ids
            .into_iter()
            .partition(|id| results.inventory.workloads.get(id).is_some_and(|own| own.opted_out) && !is_meant(id));
        let (items, mut left_out) = self.draft_items(&results, ids, basis).await?;
        let reason = "It is annotated plimsoll.io/opt-out.";
        left_out.extend(opted_out.into_iter().map(|workload| LeftOut { workload, reason: reason.into() }));
        let mut change = self.blank(caller, basis, items, left_out);
        let named: BTreeSet<_> = workloads.iter().map(|edit| edit.workload.clone()).collect();
        let is_left_out = |edit: &WorkloadEdit| change.left_out.iter().any(|left| left.workload == edit.workload);
        let workloads = workloads.into_iter().filter(|edit| !is_left_out(edit)).collect();
        edit(&mut change, DraftEdit { title, workloads, wave_size, drop_blocked: false })?;
        // A workload that was picked by name stays in a draft, for values to be typed in.
        leave_out(&mut change, |item| no_edits(item).filter(|_| !(draft && named.contains(&item.workload))))?;
        self.check(&mut change, |_| true).await?;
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
        change.log(&mut batch, self.clock(), caller, if draft { "drafted" } else { "proposed" }, "");
        self.commit(&mut change, batch, 0).await?;
        Ok(change.summary.id)
    }

    /// A draft that is yet to get a number and a title.
    pub(super) fn blank(&self, author: &Caller, basis: Basis, items: Vec<Item>, left_out: Vec<LeftOut>) -> Change {
        let summary = ChangeSummary {
            id: 0,
            title: String::new(),
            state: ChangeState::Draft,
            author: author.name.clone(),
            approver: None,
            created_at: self.clock().moment(),
            updated_at: self.clock().moment(),
            namespaces: Vec::new(),
            workloads: 0,
            written: 0,
            blocked: 0,
            freed: Default::default(),
            restarts: 0,
            window: None,
            undoes: None,
            undone_by: None,
            halted: None,
        };
        Change {
            summary,
            basis,
            wave_size: DEFAULT_WAVE_SIZE,
            items,
            left_out,
            activity: Vec::new(),
            waived: Vec::new(),
            needs_no_second_review: false,
        }
    }

    pub(super) async fn edit_draft(&self, change: &mut Change, edits: DraftEdit) -> AppResult<()> {
        let named: BTreeSet<_> = edits.workloads.iter().map(|edit| edit.workload.clone()).collect();
        let drop_blocked = edits.drop_blocked;
        edit(change, edits)?;
        self.check(change, |item| named.contains(&item.workload)).await?;
        if drop_blocked { self.drop_blocked(change).await } else { Ok(()) }
    }

    pub(super) async fn submit(&self, change: &mut Change) -> AppResult<()> {
        leave_out(change, no_edits)?;
        self.check(change, |_| true).await?;
        change.summary.state = ChangeState::Proposed;
        Ok(())
    }

    /// One workload's going can block another that counted on the quota that it freed.
    async fn drop_blocked(&self, change: &mut Change) -> AppResult<()> {
        while change.items.iter().any(|item| item.blocker().is_some()) {
            leave_out(change, |item| item.blocker().map(|review| review.message.clone()))?;
            self.check(change, |_| false).await?;
        }
        Ok(())
    }
}

pub fn no_edits(item: &Item) -> Option<String> {
    let is_advised = item.containers.iter().any(|edit| edit.recommended.is_some());
    let reason = if is_advised { "No value would change." } else { "It has no recommendation yet." };
    item.edits().next().is_none().then(|| reason.into())
}

fn edit(change: &mut Change, edits: DraftEdit) -> AppResult<()> {
    if let Some(title) = input::title(edits.title.as_deref())? {
        change.summary.title = title;
    }
    change.wave_size = match edits.wave_size.unwrap_or(change.wave_size) {
        size @ 1..=100 => size,
        _ => return Err(AppError::Invalid("A wave has 1 to 100 workloads.".into())),
    };
    let mut items: BTreeMap<_, _> = change.items.iter_mut().map(|item| (item.workload.clone(), item)).collect();
    for edit in &edits.workloads {
        let missing = || AppError::Invalid(format!("{} is not in this change.", edit.workload));
        drafting::apply_edit(items.get_mut(&edit.workload).ok_or_else(missing)?, edit)?;
    }
    let removed: BTreeSet<_> = edits.workloads.iter().filter(|edit| edit.remove).map(|edit| &edit.workload).collect();
    leave_out(change, |item| removed.contains(&item.workload).then(|| "The author removed it.".into()))
}

/// Moves out the items that `why` gives a reason for. A change keeps at least one.
pub fn leave_out(change: &mut Change, why: impl Fn(&Item) -> Option<String>) -> AppResult<()> {
    change.items.retain(|item| {
        let left = why(item).map(|reason| LeftOut { workload: item.workload.clone(), reason });
        left.map(|left| change.left_out.push(left)).is_none()
    });
    match change.left_out.last().filter(|_| change.items.is_empty()) {
        Some(LeftOut { workload, reason }) => {
            Err(AppError::Invalid(format!("Nothing is left to change. {workload}: {reason}")))
        }
        None => Ok(()),
    }
}
