//! A change as it is stored.

use plimsoll_common::clock::Clock;
use plimsoll_model::{
    Action, Activity, AuditEntry, Basis, Caller, ChangeState, ChangeSummary, ContainerEdit, Field, Item, ItemState,
    LeftOut, Operation,
};
use plimsoll_store::{Batch, Document, Store, Stored, audit};
use serde::{Deserialize, Serialize};

use crate::concealing::conceal_item;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Of this format. 0.1.0 wrote none.
    #[serde(default)]
    pub version: u32,
    pub summary: ChangeSummary,
    pub basis: Basis,
    pub wave_size: usize,
    /// What they write cannot be edited once the change has left the draft state.
    pub items: Vec<Item>,
    pub left_out: Vec<LeftOut>,
    pub activity: Vec<Activity>,
    /// For an undo, the findings that would block any other change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waived: Vec<String>,
    /// Whether it is an approver's undo, which its author may approve.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_no_second_review: bool,
}

impl Document for Change {
    const COLLECTION: &str = "changes";

    fn name(&self) -> String {
        self.summary.name()
    }

    fn upgrade(&mut self) {
        if self.version == 0 {
            for item in &mut self.items {
                item.action = crate::upgrade::action_of(item);
            }
            self.version = Self::VERSION;
        }
    }
}

/// The value that a change last meant one setting to have. It tells being superseded from drifting.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub setting: String,
    pub change: u64,
    pub value: Option<String>,
}

impl Claim {
    pub fn of(item: &Item, change: u64) -> impl Iterator<Item = Self> {
        item.edits().flat_map(move |edit| {
            edit.touched().map(move |field| Self {
                setting: Self::key(item, edit, field),
                change,
                value: edit.after.get(&field).cloned(),
            })
        })
    }

    pub fn key(item: &Item, edit: &ContainerEdit, field: Field) -> String {
        format!("{}/{}/{}", item.target.id.key(), edit.container, field.key())
    }
}

impl Document for Claim {
    const COLLECTION: &str = "claims";

    fn name(&self) -> String {
        self.setting.clone()
    }
}

pub fn is_open(state: ChangeState) -> bool {
    state <= ChangeState::AwaitingGit
}

/// The changes in one of `states` that were last updated within `times`, the oldest number first.
pub async fn summaries(
    store: &Store,
    states: &[ChangeState],
    times: std::ops::Range<i64>,
) -> anyhow::Result<Vec<ChangeSummary>> {
    let states: Vec<_> = states.iter().map(|state| state.key()).collect();
    let found = store.in_states::<ChangeSummary>(&states, times).await?;
    let mut summaries: Vec<_> = found.into_iter().map(|stored| stored.value).collect();
    summaries.sort_by_key(|summary| summary.id);
    Ok(summaries)
}

/// The cluster may have moved on since a backup, so what was under way then makes no further write.
pub fn stop_restored(collection: &str, body: &mut String) -> anyhow::Result<()> {
    // A damaged change is restored as it is. Nothing can be written for it.
    if collection == Change::COLLECTION
        && let Ok(mut change) = serde_json::from_str::<Change>(body)
        && matches!(change.summary.state, ChangeState::Approved | ChangeState::Applying)
    {
        change.halt("The database was restored from a backup while this was under way.");
        *body = serde_json::to_string(&change)?;
    }
    Ok(())
}

/// Of the changes that mention `kind`. Returns whether any changed.
pub async fn redact_stored(store: &Store, kind: &str) -> anyhow::Result<bool> {
    let mut has_changed = false;
    for (store, id) in store.find_everywhere::<Change>(kind).await? {
        let Ok(Some(Stored { value: old, revision })) = store.stored::<Change>(&id).await else { continue };
        let mut change = old.clone();
        change.conceal();
        if change != old {
            store.commit(Batch::default().swap(&change, revision)).await?;
            has_changed = true;
        }
    }
    Ok(has_changed)
}

/// Of the changes that their author can still edit, withdraw or stop.
pub async fn rename_author(store: &Store, old: &str, new: &str, batch: &mut Batch) -> anyhow::Result<()> {
    for summary in store.all::<ChangeSummary>().await? {
        if summary.author == old
            && is_open(summary.state)
            && let Ok(Some(Stored { value: mut change, revision })) = store.stored::<Change>(&summary.name()).await
        {
            change.summary.author = new.into();
            change.needs_no_second_review = false;
            batch.swap(&change, revision).put(&change.summary);
        }
    }
    Ok(())
}

impl Change {
    pub const VERSION: u32 = 1;
    /// Only an object that is still to be created keeps its values.
    fn conceal(&mut self) {
        let is_open = is_open(self.summary.state);
        for item in &mut self.items {
            let is_unwritten = matches!(item.state, ItemState::Pending | ItemState::Writing | ItemState::AwaitingGit);
            if !(is_open && is_unwritten && matches!(item.operation, Some(Operation::Create { .. }))) {
                conceal_item(item);
            }
        }
    }
    pub fn any(&self, states: &[ItemState]) -> bool {
        self.items.iter().any(|item| states.contains(&item.state))
    }

    /// Its first item's. All the items' actions belong to one kind of change.
    pub fn action(&self) -> Action {
        self.items.first().map(|item| item.action).unwrap_or_default()
    }

    /// Whether it is in the middle of emptying a node.
    pub fn is_draining(&self) -> bool {
        let mut busy = self.items.iter().filter(|item| matches!(item.state, ItemState::Writing | ItemState::Rolling));
        busy.any(|item| matches!(item.action, Action::Drain | Action::Repartition))
    }

    /// Whether the executor looks after it.
    pub fn is_approved(&self) -> bool {
        self.summary.approver.is_some() && self.summary.state != ChangeState::Withdrawn
    }

    /// Stops further writes. What has been written stays, and is still followed.
    pub fn halt(&mut self, reason: impl Into<String>) {
        self.summary.halted.get_or_insert(reason.into());
        for index in 0..self.items.len() {
            if self.items[index].state == ItemState::Pending && !self.is_owed(index) {
                self.items[index].state = ItemState::Skipped;
            }
        }
    }

    /// Whether it is the swap of a workload whose pods a cut has left without a device. That goes ahead after a halt.
    pub fn is_owed(&self, index: usize) -> bool {
        let item = &self.items[index];
        item.action == Action::SwapGpu
            && self.items.iter().any(|other_item| other_item.trail.evicted.contains_key(&item.workload.key()))
    }

    /// Records an event on the change, and in the audit log of each of its namespaces.
    pub fn log(&mut self, batch: &mut Batch, clock: &Clock, caller: &Caller, event: &str, comment: &str) {
        self.sum_up();
        let entry = audit::entry(clock, caller, &format!("change.{event}"), format!("Change {}", self.summary.id));
        for namespace in &self.summary.namespaces {
            // A title or a comment may name the change's other namespaces, which a reader of this one may not see.
            let after = if self.summary.namespaces.len() == 1 { comment } else { "" };
            let namespace = namespace.clone();
            let after = after.to_owned();
            batch.audit(AuditEntry { namespace, change: Some(self.summary.id), after, ..entry.clone() });
        }
        self.activity.push(Activity { at: entry.at, actor: entry.actor, event: event.into(), comment: comment.into() });
    }

    /// Adds the change to `batch`, which then commits only if the stored one is still at `revision`.
    pub fn save(&mut self, batch: &mut Batch, clock: &Clock, revision: i64) {
        self.sum_up();
        self.conceal();
        self.summary.updated_at = clock.moment();
        batch.swap(self, revision).put(&self.summary);
    }

    /// Brings the summary in line with the items.
    pub fn sum_up(&mut self) {
        if self.is_approved() {
            self.summary.state = self.progress();
        }
        let Self { summary, items, left_out, .. } = self;
        let workloads = items.iter().map(|item| &item.workload).chain(left_out.iter().map(|left| &left.workload));
        // They never shrink: the title and the comments may name a workload that was removed.
        summary.namespaces.extend(workloads.map(|id| id.namespace.clone()));
        summary.namespaces.sort();
        summary.namespaces.dedup();
        summary.workloads = items.len();
        summary.written = items.iter().filter(|item| item.trail.written_at.is_some()).count();
        summary.blocked = items.iter().filter(|item| item.blocker().is_some()).count();
        summary.freed = items.iter().map(|item| item.freed).sum();
        summary.restarts = items.iter().map(|item| item.disruption.count).sum();
    }

    fn progress(&self) -> ChangeState {
        use ItemState::*;
        let all = |states: &[ItemState]| self.items.iter().all(|item| states.contains(&item.state));
        match () {
            () if all(&[Pending]) => ChangeState::Approved,
            () if self.any(&[Pending, Writing, Rolling]) => ChangeState::Applying,
            () if self.any(&[Stale]) && all(&[Stale, Skipped]) => ChangeState::Stale,
            () if self.any(&[Stuck, Failed, Stale, Skipped]) => ChangeState::Stopped,
            () if self.any(&[Drifted]) => ChangeState::Drifted,
            () if self.any(&[AwaitingGit]) => ChangeState::AwaitingGit,
            () if self.any(&[Dormant]) => ChangeState::Applied,
            () if all(&[Superseded]) => ChangeState::Superseded,
            () => ChangeState::Verified,
        }
    }
}
