//! Credits each verified change with what it freed, and follows whether that stays free.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_changes::{Action, Change, Item, changes_of, in_states, summaries};
use plimsoll_cluster::{Kind, SectionState};
use plimsoll_common::clock::{self, DAY_SECONDS};
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::ledger::savings::{Account, Credit, Standing};
use plimsoll_model::{ChangeState, ItemState, SavingKind, WorkloadId};
use plimsoll_store::{Batch, Document};
use serde::{Deserialize, Serialize};

use super::Ledger;
use super::period::KEPT_DAYS;

/// Changes are read again for this long, in case one was saved while the last pass read.
const OVERLAP_SECONDS: i64 = 600;

/// A change as the ledger remembers it, since the change itself may be deleted sooner.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    pub title: String,
    pub kind: SavingKind,
    pub at: i64,
    pub namespaces: Vec<String>,
    /// The keys of the items that have been taken in.
    pub seen: BTreeSet<String>,
    /// For a drain, what its nodes cost a month.
    pub nodes_monthly: f64,
    pub is_undo: bool,
    pub has_page: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Savings {
    pub currency: String,
    pub read_until: i64,
    pub changes: BTreeMap<u64, Mark>,
    /// By the workload's key.
    pub accounts: BTreeMap<String, Account>,
}

impl Document for Savings {
    const COLLECTION: &str = "savings";

    fn name(&self) -> String {
        self.currency.clone()
    }
}

fn kind_of(item: &Item) -> Option<SavingKind> {
    match item.action {
        Action::Resize(_) => Some(SavingKind::Resize),
        Action::Automate(_) => Some(SavingKind::Automation),
        Action::ShutDown(_) => Some(SavingKind::ShutDown),
        Action::Drain(_) => Some(SavingKind::Drain),
        _ => None,
    }
}

/// An item that has shown its effect, and when it was written.
type Event<'a> = (i64, &'a Change, &'a Item, SavingKind);

fn events(change: &Change) -> impl Iterator<Item = Event<'_>> {
    let shown = change.items.iter().filter(|item| matches!(item.state, ItemState::Verified | ItemState::Superseded));
    shown.filter_map(move |item| Some((clock::seconds(item.written_at.as_ref()?), change, item, kind_of(item)?)))
}

impl Savings {
    fn take_in(&mut self, (at, change, item, kind): Event, inventory: &Inventory, prices: [f64; 2]) {
        let summary = &change.summary;
        // The undo of an undo frees what the first change did.
        let undone = summary.undoes.filter(|undone| self.changes.get(undone).is_none_or(|mark| !mark.is_undo));
        let mark = self.changes.entry(summary.id).or_insert_with(|| Mark {
            title: summary.title.clone(),
            kind,
            at,
            namespaces: summary.namespaces.clone(),
            seen: BTreeSet::new(),
            nodes_monthly: 0.0,
            is_undo: undone.is_some(),
            has_page: true,
        });
        if !mark.seen.insert(item.workload.key()) {
            return;
        }
        let of_all_nodes = summary.nodes_freed.as_ref().map_or(0.0, |freed| freed.cost.monthly);
        mark.nodes_monthly += of_all_nodes / change.items.len() as f64;
        let Some(workload) = inventory.workloads.get(&item.workload).filter(|_| kind != SavingKind::Drain) else {
            return;
        };
        let standing = Standing::of(inventory, workload);
        let account = self.accounts.entry(item.workload.key()).or_default();
        account.accrue(at, &standing);
        account.per_pod = standing.per_pod;
        // What VPA does is measured as it goes, and says nothing of the time before.
        let since = if kind == SavingKind::Automation { at.max(self.read_until) } else { at };
        let credit = Credit::new(summary.id, kind, since, item.freed, workload.waking_replicas(), prices);
        match undone {
            Some(undone) => account.undo(undone, credit),
            None => account.credit(credit),
        }
    }

    fn forget_before(&mut self, oldest: i64) {
        for account in self.accounts.values_mut() {
            account.credits.retain(|credit| credit.until >= oldest || !credit.has_ended);
        }
        self.accounts.retain(|_, account| !account.credits.is_empty());
        let credits = self.accounts.values().flat_map(|account| &account.credits);
        let credited: BTreeSet<_> = credits.map(|credit| credit.change).collect();
        self.changes.retain(|id, mark| mark.at >= oldest || credited.contains(id));
    }
}

impl Ledger {
    async fn written_since(&self, time: i64) -> Result<Vec<Change>> {
        let store = &self.instance.store;
        let mut changes = Vec::new();
        for summary in summaries(store, &in_states(ChangeState::ALL).since(time)).await? {
            if summary.written > 0 {
                // A damaged one is reported in Diagnostics.
                changes.extend(store.get::<Change>(&summary.id.to_string()).await.ok().flatten());
            }
        }
        Ok(changes)
    }

    /// While a kind cannot be listed, its workloads only seem to be gone.
    fn unread_kinds(&self) -> BTreeSet<String> {
        let sections = self.instance.cache.read();
        let is_read = |kind: &Kind| matches!(sections.state(kind), Some(SectionState::Synced | SectionState::Absent));
        sections.kinds().into_iter().filter(|kind| !is_read(kind)).map(|kind| kind.kind.to_string()).collect()
    }

    /// Those of `ids` that a change has written to, which has its turn once it is verified.
    async fn awaiting_credit(
        &self,
        ids: &[WorkloadId],
        marks: &BTreeMap<u64, Mark>,
        oldest: i64,
    ) -> Result<BTreeSet<WorkloadId>> {
        let mut awaiting = BTreeSet::new();
        for change in changes_of(&self.instance.store, ids, &in_states(ChangeState::ALL).since(oldest)).await? {
            let mark = marks.get(&change.summary.id);
            let awaits = |item: &Item| match item.state {
                ItemState::Writing | ItemState::Rolling | ItemState::Dormant | ItemState::Stuck => true,
                ItemState::Verified => {
                    item.written_at.as_ref().is_some_and(|at| clock::seconds(at) >= oldest)
                        && mark.is_none_or(|mark| !mark.seen.contains(&item.workload.key()))
                }
                _ => false,
            };
            let resizes = change.items.into_iter().filter(|item| matches!(item.action, Action::Resize(_)));
            awaiting.extend(resizes.filter(awaits).map(|item| item.workload));
        }
        Ok(awaiting)
    }

    pub(super) async fn realise(&self) -> Result<()> {
        let (store, now) = (&self.instance.store, self.instance.now());
        let prices = self.pricing.prices();
        let unit_prices = [prices.core_hour, prices.gib_hour];
        let stored = store.stored::<Savings>(&prices.currency).await?;
        let (mut savings, revision) = stored.map(|stored| (stored.value, stored.revision)).unwrap_or_default();
        let read_at = self.instance.clock.now();
        let changes = self.written_since(savings.read_until - OVERLAP_SECONDS).await?;
        let (unread, inventory) = (self.unread_kinds(), self.instance.inventory());
        let oldest = now - KEPT_DAYS * DAY_SECONDS;

        let mut events: Vec<_> = changes.iter().flat_map(events).filter(|(at, ..)| *at >= oldest).collect();
        events.sort_by_key(|(at, change, ..)| (*at, change.summary.id));
        if revision == 0 {
            savings.read_until = read_at;
        }
        let (put_off, events): (Vec<_>, _) =
            events.into_iter().partition(|(_, _, item, _)| unread.contains(&item.workload.kind));
        let read_until = if put_off.is_empty() { read_at } else { savings.read_until };
        for (at, change, item, kind) in events {
            savings.take_in((at.min(now), change, item, kind), &inventory, unit_prices);
        }
        for workload in inventory.workloads.values().filter(|workload| workload.is_asleep()) {
            let account = savings.accounts.entry(workload.id.key()).or_default();
            if !account.has_open(SavingKind::Sleep) {
                account.credit(Credit::new(0, SavingKind::Sleep, now, workload.sleeping_requests(), 0, unit_prices));
            }
        }

        let mut edited = BTreeMap::new();
        for (key, account) in &mut savings.accounts {
            let id = WorkloadId::from_key(key);
            if unread.contains(&id.kind) {
                continue;
            }
            let Some(workload) = inventory.workloads.get(&id).filter(|workload| workload.unreadable.is_none()) else {
                account.end(|_| true);
                continue;
            };
            let standing = Standing::of(&inventory, workload);
            account.team = workload.team.clone().unwrap_or_default();
            account.accrue(now, &standing);
            if account.is_edited(&standing) {
                edited.insert(id, (account, standing));
            }
        }
        let ids: Vec<_> = edited.keys().cloned().collect();
        let awaiting = self.awaiting_credit(&ids, &savings.changes, oldest).await?;
        for (_, (account, standing)) in edited.into_iter().filter(|(id, _)| !awaiting.contains(id)) {
            account.follow_edit(&standing);
        }
        savings.forget_before(oldest);
        let savings = Savings { currency: prices.currency, read_until, ..savings };
        store.commit(Batch::default().swap(&savings, revision)).await
    }
}
