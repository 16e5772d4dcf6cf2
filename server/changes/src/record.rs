//! A change as it is stored.

use plimsoll_common::clock::Clock;
use plimsoll_model::{
    Activity, AuditEntry, Basis, Caller, ChangeState, ChangeSummary, ContainerEdit, HpaEdit, ItemState, LeftOut,
    Outcome, Window, version_of,
};
use plimsoll_store::{Batch, Document, Store, Stored, audit};
use serde::{Deserialize, Serialize};

use crate::action::{Action, Operation};
use crate::concealing::conceal_write;
use crate::item::Item;
use crate::upgrade::{self, ItemV0};
use plimsoll_common::clock;
use plimsoll_store::records::ChangeSummaryRecord;
use plimsoll_store::{Columns, Filter, ItemColumns, NEVER, Table};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Change<I = Item> {
    #[serde(with = "ChangeSummaryRecord")]
    pub summary: ChangeSummary,
    pub basis: Basis,
    pub wave_size: usize,
    /// At least one, and all of one kind. What they write cannot be edited once the change has left the draft state.
    pub items: Vec<I>,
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

    const FORMAT: i64 = 1;
    const TABLE: Option<Table> = Some(Table::Changes);

    fn name(&self) -> String {
        self.summary.id.to_string()
    }

    fn columns(&self) -> Option<Columns> {
        let summary = &self.summary;
        let item = |item: &Item| ItemColumns { state: item.state.key(), workload: item.workload.clone() };
        Some(Columns {
            next_run_at: self.next_run_at(),
            summary: ChangeSummaryRecord::serialize(summary, serde_json::value::Serializer).ok()?.to_string(),
            items: self.items.iter().map(item).collect(),
            ..Columns::new(summary.state.key(), &summary.namespaces, clock::seconds(&summary.updated_at))
        })
    }

    fn decode(format: i64, body: &str) -> serde_json::Result<Self> {
        let change: Self = if format == 0 {
            let old: Change<ItemV0> = serde_json::from_str(body)?;
            let Change { summary, basis, wave_size, items, left_out, activity, waived, needs_no_second_review } = old;
            let items = upgrade::items(items);
            Self { summary, basis, wave_size, items, left_out, activity, waived, needs_no_second_review }
        } else {
            serde_json::from_str(body)?
        };
        if change.items.is_empty() { Err(serde::de::Error::custom("it has no items")) } else { Ok(change) }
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
        let of_containers = item.edits().flat_map(move |edit| {
            let settings = edit.touched().map(|field| (field.key(), edit.after.get(&field).cloned()));
            let flags = edit.flags.iter().map(|flag| (flag.flag.key(), Some(flag.after.clone())));
            settings.chain(flags).map(move |(name, value)| (Self::key(item, edit, name), value))
        });
        let of_hpa = item.hpa().into_iter().flat_map(|edit| {
            let values = [edit.widened(), edit.after.clone()].map(|settings| Some(settings.describe()));
            Self::hpa_keys(edit).into_iter().zip(values)
        });
        of_containers.chain(of_hpa).map(move |(setting, value)| Self { setting, change, value })
    }

    /// `name` is the key of a field or a flag.
    pub fn key(item: &Item, edit: &ContainerEdit, name: &str) -> String {
        format!("{}/{}/{name}", item.target.id.key(), edit.container)
    }

    /// For its settings during the rollout, and afterwards.
    pub fn hpa_keys(edit: &HpaEdit) -> [String; 2] {
        ["widened", "settings"].map(|stage| format!("{}/{stage}", edit.target.id.key()))
    }
}

impl Document for Claim {
    const COLLECTION: &str = "claims";

    fn name(&self) -> String {
        self.setting.clone()
    }
}

pub(crate) fn describe_window(Window { start, end }: &Window) -> String {
    format!("Window: from {start}{}.", end.as_ref().map(|end| format!(" to {end}")).unwrap_or_default())
}

pub fn is_open(state: ChangeState) -> bool {
    state <= ChangeState::AwaitingGit
}

pub(crate) fn open_states() -> Vec<ChangeState> {
    ChangeState::ALL.iter().copied().filter(|&state| is_open(state)).collect()
}

pub fn in_states(states: &[ChangeState]) -> Filter {
    Filter::states(states.iter().map(|state| state.key()))
}

fn decode_summary(text: String) -> Option<ChangeSummary> {
    ChangeSummaryRecord::deserialize(&mut serde_json::Deserializer::from_str(&text)).ok()
}

pub(crate) async fn summary(store: &Store, id: u64) -> anyhow::Result<Option<Stored<ChangeSummary>>> {
    store.summary::<Change, _>(&id.to_string(), decode_summary).await
}

pub(crate) async fn stored_summaries(store: &Store, filter: &Filter) -> anyhow::Result<Vec<Stored<ChangeSummary>>> {
    store.summaries::<Change, _>(filter, decode_summary).await
}

/// The lowest number first. A change's time is that of its last update.
pub async fn summaries(store: &Store, filter: &Filter) -> anyhow::Result<Vec<ChangeSummary>> {
    let mut summaries: Vec<_> = stored_summaries(store, filter).await?.into_iter().map(|stored| stored.value).collect();
    summaries.sort_by_key(|summary| summary.id);
    Ok(summaries)
}

/// The cluster may have moved on since a backup, so what was under way then makes no further write.
pub fn stop_restored(collection: &str, format: i64, body: &str) -> anyhow::Result<Option<(i64, String)>> {
    // A damaged change is restored as it is. Nothing can be written for it.
    if collection == Change::COLLECTION
        && let Ok(mut change) = Change::decode(format, body)
        && matches!(change.summary.state, ChangeState::Approved | ChangeState::Applying)
    {
        change.halt("The database was restored from a backup while this was under way.");
        return Ok(Some((Change::FORMAT, change.encode()?)));
    }
    Ok(None)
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
    for Stored { value: mut change, revision } in store.select::<Change>(&in_states(&open_states())).await? {
        if change.summary.author == old {
            change.summary.author = new.into();
            change.needs_no_second_review = false;
            batch.swap(&change, revision);
        }
    }
    Ok(())
}

impl Change {
    /// When the executor has to look at it, whatever happens in the cluster.
    fn next_run_at(&self) -> i64 {
        let summary = &self.summary;
        match summary.state {
            ChangeState::Approved if summary.halted.is_none() => {
                summary.window.as_ref().map_or(0, |window| clock::seconds(&window.start))
            }
            ChangeState::Approved | ChangeState::Applying => 0,
            _ if self.is_approved() && self.items.iter().any(Item::needs_polling) => 0,
            _ => NEVER,
        }
    }
    /// A digest of what a decision or an edit rests on.
    pub fn version(&self) -> String {
        let mut items = Vec::new();
        for item in &self.items {
            let findings = item.checks.iter().filter(|review| review.outcome >= Outcome::Warn);
            let findings: Vec<_> = findings.map(|review| (review.check, review.outcome)).collect();
            let values: Vec<_> = item.containers().iter().map(|edit| (&edit.after, &edit.flags)).collect();
            items.push((&item.workload, item.delivery, values, item.hpa().map(|edit| &edit.after), findings));
        }
        let ChangeSummary { state, title, window, .. } = &self.summary;
        version_of(&(state, title, window, self.wave_size, items))
    }

    /// Only an object that is still to be created keeps its values.
    fn conceal(&mut self) {
        let is_open = is_open(self.summary.state);
        for item in &mut self.items {
            let is_unwritten = matches!(item.state, ItemState::Pending | ItemState::Writing | ItemState::AwaitingGit);
            for write in item.action.writes_mut().into_iter().flat_map(|writes| &mut writes.list) {
                let is_to_be_created = is_open && is_unwritten && matches!(write.operation, Operation::Create { .. });
                if !is_to_be_created {
                    conceal_write(write);
                }
            }
        }
    }

    pub fn any(&self, states: &[ItemState]) -> bool {
        self.items.iter().any(|item| states.contains(&item.state))
    }

    /// Its first item's. All the items' actions belong to one kind of change.
    pub fn action(&self) -> &Action {
        &self.items.first().expect("a change has an item").action
    }

    /// Whether the executor looks after it.
    pub fn is_approved(&self) -> bool {
        self.summary.approver.is_some() && self.summary.state != ChangeState::Withdrawn
    }

    /// Stops further writes. What has been written stays, and is still followed.
    pub fn halt(&mut self, reason: impl Into<String>) {
        self.summary.halted.get_or_insert(reason.into());
        for item in self.items.iter_mut().filter(|item| item.state == ItemState::Pending && !item.is_owed) {
            // A merge cannot be stopped.
            item.state = if item.is_in_git() { ItemState::AwaitingGit } else { ItemState::Skipped };
        }
    }

    /// Records an event on the change, and in the audit log of each of its namespaces.
    pub fn log(&mut self, batch: &mut Batch, clock: &Clock, caller: &Caller, event: &str, comment: &str) {
        self.sum_up();
        let entry = audit::entry(clock, caller, &format!("change.{event}"), format!("Change {}", self.summary.id));
        let entry = AuditEntry { change: Some(self.summary.id), ..entry };
        if let [only] = &self.summary.namespaces[..] {
            batch.audit(AuditEntry { namespace: only.clone(), after: comment.into(), ..entry.clone() });
        } else {
            // A comment may name the change's other namespaces, so it is only for those who see them all.
            let window = self.summary.window.as_ref().filter(|_| matches!(event, "approved" | "scheduled"));
            let window = window.map(describe_window).unwrap_or_default();
            for namespace in self.summary.namespaces.iter().filter(|namespace| *namespace != "*") {
                batch.audit(AuditEntry { namespace: namespace.clone(), after: window.clone(), ..entry.clone() });
            }
            if comment != window || self.summary.namespaces.iter().any(|namespace| namespace == "*") {
                batch.audit(AuditEntry { namespace: "*".into(), after: comment.into(), ..entry.clone() });
            }
        }
        self.activity.push(Activity { at: entry.at, actor: entry.actor, event: event.into(), comment: comment.into() });
    }

    /// Adds the change to `batch`, which then commits only if the stored one is still at `revision`.
    pub fn save(&mut self, batch: &mut Batch, clock: &Clock, revision: i64) {
        self.sum_up();
        self.conceal();
        self.summary.updated_at = clock.moment();
        batch.swap(self, revision);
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
        summary.written = items.iter().filter(|item| item.written_at.is_some()).count();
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
