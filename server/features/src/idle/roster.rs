//! The activity of every standing workload, in memory, and which of them are quiet.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use plimsoll_engine::idle::{Quiet, Record};
use plimsoll_engine::inventory::Workload;
use plimsoll_engine::time::{SLOTS_PER_HOUR, Slot, slot_at};
use plimsoll_model::{IdleSettings, Term, WorkloadId};
use plimsoll_store::{Batch, Store};
use plimsoll_usage::Results;

use super::activity::{Entry, days, is_measured, is_standing, quiet};

const READ_AT_ONCE: usize = 4;
const WRITTEN_AT_ONCE: usize = 200;

#[derive(Default)]
pub struct Roster {
    state: Mutex<State>,
    /// The generation that all records were last brought up to. Whoever holds it may update them.
    turn: tokio::sync::Mutex<Option<u64>>,
}

#[derive(Default)]
struct State {
    records: BTreeMap<WorkloadId, Record>,
    is_whole: bool,
    /// With what it was made for.
    census: Option<((u64, Slot, IdleSettings), Arc<Census>)>,
}

#[derive(Default)]
pub struct Census {
    /// Those that have been quiet for a day or more.
    pub quiet: Vec<(WorkloadId, Quiet)>,
    /// By namespace, how many standing workloads cannot be told.
    pub unmeasured: Vec<(String, usize)>,
    /// Those that are not standing.
    pub resting: Vec<WorkloadId>,
}

fn advised<'a>(results: &'a Results, namespace: &str) -> impl Iterator<Item = &'a Workload> + use<'a> {
    let ids = results.namespaces.get(namespace).into_iter().flat_map(|namespace| namespace.ids());
    ids.filter_map(|id| results.inventory.workloads.get(id))
}

impl Roster {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether every workload's history has been read since the start.
    pub fn is_whole(&self) -> bool {
        self.state().is_whole
    }

    /// Brings up to date at `most` so many of the records that are an hour behind. True if more are.
    pub async fn refresh(&self, store: &Store, results: &Arc<Results>, now: i64, most: usize) -> Result<bool> {
        let mut done_for = self.turn.lock().await;
        if *done_for == Some(results.generation) {
            return Ok(false);
        }
        let due = self.due(results, most);
        let read = |id: WorkloadId| {
            let (store, results) = (store.clone(), results.clone());
            tokio::spawn(async move { Entry::current(&store, &results, &id).await })
        };
        for ids in due.chunks(WRITTEN_AT_ONCE) {
            let entries = futures::stream::iter(ids.to_vec()).map(read).buffer_unordered(READ_AT_ONCE);
            let mut batch = Batch::default();
            let mut records = Vec::new();
            for outcome in entries.try_collect::<Vec<_>>().await? {
                let (mut entry, has_moved) = outcome?;
                if has_moved {
                    entry.saved_at = now;
                    batch.put(&entry);
                }
                records.push((entry.id, entry.latest));
            }
            store.commit(&batch).await?;
            let mut state = self.state();
            state.records.extend(records);
            state.census = None;
        }
        let has_more = due.len() == most;
        if !has_more {
            let mut state = self.state();
            state.records.retain(|id, _| results.has(id));
            state.is_whole = true;
            *done_for = Some(results.generation);
        }
        Ok(has_more)
    }

    fn due(&self, results: &Results, most: usize) -> Vec<WorkloadId> {
        let state = self.state();
        let of_namespace = |name| {
            let horizon = results.horizon(name);
            let window = horizon.window(Term::Long);
            // History is read backwards, so until the window is whole there is nothing to take in.
            let is_whole = horizon.collected.is_some_and(|slots| slots.start <= window.start);
            let is_behind = move |record: &Record| is_whole && window.end - record.until >= SLOTS_PER_HOUR;
            let records = &state.records;
            advised(results, name).filter(move |one| records.get(&one.id).is_none_or(is_behind) && is_standing(one))
        };
        results.namespaces.names().flat_map(of_namespace).take(most).map(|workload| workload.id.clone()).collect()
    }

    pub fn census(&self, results: &Results, settings: &IdleSettings, now: i64) -> Arc<Census> {
        let mut state = self.state();
        let made_for = (results.generation, slot_at(now), settings.clone());
        if let Some((_, census)) = state.census.as_ref().filter(|(other, _)| *other == made_for) {
            return census.clone();
        }
        let mut census = Census::default();
        for name in results.namespaces.names() {
            let mut unmeasured = 0;
            for workload in results.inventory.workloads.in_namespace(name) {
                let id = &workload.id;
                match state.records.get(id) {
                    _ if !is_standing(workload) => census.resting.push(id.clone()),
                    Some(record) if is_measured(record, now) => {
                        let quiet = quiet(record, settings, now).filter(|quiet| days(quiet) >= 1.0);
                        census.quiet.extend(quiet.map(|quiet| (id.clone(), quiet)));
                    }
                    Some(_) => unmeasured += 1,
                    None => unmeasured += usize::from(results.has(id)),
                }
            }
            census.unmeasured.push((name.to_owned(), unmeasured));
        }
        state.census.insert((made_for, Arc::new(census))).1.clone()
    }
}
