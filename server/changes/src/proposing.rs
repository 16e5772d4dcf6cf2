//! Making a change, and submitting it.

use plimsoll_common::internal;
use plimsoll_model::{AppError, AppResult, Basis, Caller, ChangeState, ChangeSummary, LeftOut, Reason};
use plimsoll_store::Batch;

use crate::item::Item;
use crate::{Change, ChangeService};

const DEFAULT_WAVE_SIZE: usize = 5;

impl ChangeService {
    /// Adds the change to `batch` as proposed, under a new number.
    pub async fn stage(&self, caller: &Caller, change: &mut Change, batch: &mut Batch) -> AppResult<u64> {
        change.summary.id = self.context.instance.store.next_number::<Change>().await.map_err(internal)?;
        change.summary.state = ChangeState::Proposed;
        change.log(batch, self.clock(), caller, "proposed", "");
        change.save(batch, self.clock(), 0);
        Ok(change.summary.id)
    }

    /// Those of `ids` that await review or are under way.
    pub async fn still_open(&self, ids: impl IntoIterator<Item = u64>) -> AppResult<Vec<u64>> {
        let mut open = Vec::new();
        for id in ids {
            let stored = crate::record::summary(&self.context.instance.store, id).await.map_err(internal)?;
            if stored.is_some_and(|stored| super::is_open(stored.value.state)) {
                open.push(id);
            }
        }
        Ok(open)
    }

    /// A draft that is yet to get a number and a title.
    pub fn blank(&self, author: &Caller, basis: Basis, items: Vec<Item>, left_out: Vec<LeftOut>) -> Change {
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
            nodes_freed: None,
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

    pub(super) async fn submit(&self, change: &mut Change) -> AppResult<()> {
        leave_out(change, no_edits)?;
        self.check(change, |_| true).await?;
        if let Some((item, review)) = change.items.iter().find_map(|item| Some((item, item.blocker()?))) {
            return Err(Reason::Blocked.refuses(format!(
                "A check blocks {}, so nobody could approve this. {} Edit the values, or leave the workload out.",
                item.workload, review.message
            )));
        }
        change.summary.state = ChangeState::Proposed;
        Ok(())
    }
}

pub fn no_edits(item: &Item) -> Option<String> {
    let is_advised = item.containers().iter().any(|edit| edit.recommended.is_some());
    let reason = if is_advised { "No value would change." } else { "It has no recommendation yet." };
    (item.edits().next().is_none() && item.hpa().is_none()).then(|| reason.into())
}

/// Moves out the items that `why` gives a reason for. A change keeps at least one.
pub fn leave_out(change: &mut Change, why: impl Fn(&Item) -> Option<String>) -> AppResult<()> {
    for item in std::mem::take(&mut change.items) {
        match why(&item) {
            Some(reason) => change.left_out.push(LeftOut { workload: item.workload, reason }),
            None => change.items.push(item),
        }
    }
    match change.left_out.last() {
        _ if !change.items.is_empty() => Ok(()),
        Some(LeftOut { workload, reason }) => {
            Err(AppError::Invalid(format!("Nothing is left to change. {workload}: {reason}")))
        }
        None => Err(AppError::Invalid("Nothing is left to change.".into())),
    }
}
