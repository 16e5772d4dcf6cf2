//! Finding the changes that bear on a person or on some workloads.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_common::internal;
use plimsoll_model::{AppResult, Caller, ChangeState, Role, Waiting, WorkloadId};
use plimsoll_store::{Filter, Store};

use crate::deciding::may_be_author;
use crate::record::open_states;
use crate::{Action, Change, ChangeService, in_states, summaries};

const STUCK_SECONDS: i64 = 7 * DAY_SECONDS;

/// The changes that `filter` admits and that have an item for one of `workloads`.
pub async fn changes_of(store: &Store, workloads: &[WorkloadId], filter: &Filter) -> anyhow::Result<Vec<Change>> {
    let wanted: BTreeSet<_> = workloads.iter().collect();
    let namespaces: BTreeSet<_> = workloads.iter().map(|id| id.namespace.as_str()).collect();
    let items = store.items_in::<Change>(&Vec::from_iter(namespaces), filter).await?;
    let names: BTreeSet<_> = items.into_iter().filter(|(_, id)| wanted.contains(id)).map(|(name, _)| name).collect();
    let mut changes = Vec::new();
    for name in names {
        // A damaged one is reported in Diagnostics.
        changes.extend(store.get::<Change>(&name).await.ok().flatten());
    }
    Ok(changes)
}

impl ChangeService {
    pub(crate) async fn waiting_for(&self, caller: &Caller) -> AppResult<Waiting> {
        let store = &self.context.instance.store;
        let may_approve_own = self.policy.allows_self_approval().await?;
        let mut reviews = summaries(store, &in_states(&[ChangeState::Proposed])).await.map_err(internal)?;
        reviews.retain(|change| {
            let is_own = may_be_author(change, caller);
            // The author of an undo may have to confirm it.
            let may_decide = !is_own || may_approve_own || change.undoes.is_some();
            may_decide && caller.can_in_all(Role::Approver, &change.namespaces)
        });
        let troubled = in_states(&[ChangeState::Stopped, ChangeState::Drifted]);
        let mut stuck =
            summaries(store, &troubled.since(self.clock().now() - STUCK_SECONDS)).await.map_err(internal)?;
        stuck.retain(|change| change.undone_by.is_none() && caller.can_in_all(Role::Proposer, &change.namespaces));
        reviews.reverse();
        stuck.reverse();
        Ok(Waiting { reviews, stuck })
    }

    /// The number of a change that is being written to it, or is rolling out.
    pub async fn under_way_for(&self, workload: &WorkloadId) -> anyhow::Result<Option<u64>> {
        let applying = in_states(&[ChangeState::Applying]);
        let changes = changes_of(&self.context.instance.store, std::slice::from_ref(workload), &applying).await?;
        Ok(changes.first().map(|change| change.summary.id))
    }

    /// Those of `workloads` that an open change has such an action for, each with that change's number.
    pub async fn open_items(
        &self,
        workloads: &[WorkloadId],
        is_meant: fn(&Action) -> bool,
    ) -> AppResult<BTreeMap<WorkloadId, u64>> {
        let changes = changes_of(&self.context.instance.store, workloads, &in_states(&open_states())).await;
        let mut open = BTreeMap::new();
        for Change { summary, items, .. } in changes.map_err(internal)? {
            open.extend(
                items.into_iter().filter(|item| is_meant(&item.action)).map(|item| (item.workload, summary.id)),
            );
        }
        Ok(open)
    }
}
