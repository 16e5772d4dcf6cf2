//! Each workload's record of activity, kept current and stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use plimsoll_engine::idleness::{Quiet, Record, TRAFFIC};
use plimsoll_engine::inventory::Workload;
use plimsoll_engine::mig::sizing::COMPUTE;
use plimsoll_engine::time::{SLOTS_PER_DAY, SLOTS_PER_HOUR, slot_at, slot_start};
use plimsoll_engine::usage::Column;
use plimsoll_model::{IdleSettings, Term, WorkloadId, format};
use serde::{Deserialize, Serialize};

use crate::clock::{self, DAY_SECONDS};
use crate::gpus::subjects;
use crate::recommendations::Results;
use crate::store::{Batch, Document, Store};

/// That of a workload that is gone is kept this long.
const KEPT_SECONDS: i64 = 90 * DAY_SECONDS;
const READ_AT_ONCE: usize = 4;
const WRITTEN_AT_ONCE: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    id: WorkloadId,
    record: Record,
    saved_at: i64,
}

impl Document for Entry {
    const COLLECTION: &str = "activity";

    fn name(&self) -> String {
        self.id.key()
    }

    fn expires_at(&self) -> i64 {
        self.saved_at + KEPT_SECONDS
    }
}

impl Document for IdleSettings {
    const COLLECTION: &str = "idle-settings";

    fn name(&self) -> String {
        String::new()
    }
}

pub fn traffic_of(id: &WorkloadId) -> WorkloadId {
    WorkloadId { kind: format!("Traffic of {}", id.kind), ..id.clone() }
}

pub fn days(quiet: &Quiet) -> f64 {
    (quiet.slots.end - quiet.slots.start) as f64 / SLOTS_PER_DAY as f64
}

pub fn evidence(quiet: &Quiet) -> String {
    let [cores, bytes, gpu] = quiet.peaks;
    let gpu = if gpu > 0.0 { format!(", {} of a GPU", format::percent(gpu)) } else { String::new() };
    format!(
        "Since {} its busiest pod used at most {} CPU{gpu} and {bytes:.0} bytes a second of network.",
        clock::describe(slot_start(quiet.slots.start)),
        format::cores(cores)
    )
}

impl Entry {
    /// The stored entry with what has been collected since, and whether there was any.
    pub async fn current(store: &Store, results: &Results, id: &WorkloadId) -> Result<(Self, bool)> {
        let mut entry = store.get(&id.key()).await?.unwrap_or(Self { id: id.clone(), ..Self::default() });
        let until = entry.record.until;
        entry.advance(store, results).await?;
        let has_moved = entry.record.until != until;
        Ok((entry, has_moved))
    }

    /// History is read backwards, so it waits until the window is whole.
    async fn advance(&mut self, store: &Store, results: &Results) -> Result<()> {
        let horizon = results.horizon(&self.id.namespace);
        let window = horizon.window(Term::Long);
        let slots = window.start.max(self.record.until)..window.end;
        if slots.is_empty() || horizon.collected.is_none_or(|own| own.start > window.start) {
            return Ok(());
        }
        let (own, traffic) = (store.usage(&self.id, &slots).await?, store.usage(&traffic_of(&self.id), &slots).await?);
        let shape = results.inventory.workloads.get(&self.id).and_then(Workload::shape);
        let has_gpu = shape.is_some_and(|shape| !shape.gpus.is_empty());
        let gpu = if has_gpu { Some(store.usage(&subjects::of_workload(&self.id), &slots).await?) } else { None };
        self.record.advance(slots, |slot| {
            let sum = |usage: &BTreeMap<_, plimsoll_engine::usage::Usage>, column| {
                usage.values().filter_map(|own| own.at(column, slot)).reduce(|a, b| a + b)
            };
            [
                sum(&own, Column::CpuMax),
                sum(&traffic, TRAFFIC),
                gpu.as_ref().map_or(Some(0.0), |usage| sum(usage, COMPUTE)),
            ]
        });
        Ok(())
    }

    pub fn quiet(&self, settings: &IdleSettings, now: i64) -> Option<Quiet> {
        self.record
            .quiet([settings.cpu_cores, settings.network_bytes_per_second, settings.gpu_percent / 100.0], slot_at(now))
    }

    pub fn is_measured(&self, now: i64) -> bool {
        self.record.quiet([f64::MAX; 3], slot_at(now)).is_some()
    }
}

/// A Job has nothing to do between its runs, and that is not idleness.
pub fn is_standing(workload: &Workload) -> bool {
    !workload.runs_to_completion() && workload.replicas() > 0 && !workload.is_daemon()
}

/// The entries of the standing workloads of one generation of results.
#[derive(Default)]
pub struct Ledger {
    generation: Option<u64>,
    pub entries: BTreeMap<WorkloadId, Entry>,
}

impl Ledger {
    /// Brings the entries that are an hour behind up to date.
    pub async fn refresh(&mut self, store: &Store, results: &Arc<Results>, now: i64) -> Result<()> {
        if self.generation == Some(results.generation) {
            return Ok(());
        }
        let standing = |id: &WorkloadId| {
            results.inventory.workloads.get(id).filter(|own| is_standing(own) && results.assessments.contains_key(id))
        };
        self.entries.retain(|id, _| standing(id).is_some());
        let is_due = |own: &&Workload| {
            let end = results.horizon(&own.id.namespace).window(Term::Long).end;
            self.entries.get(&own.id).is_none_or(|entry| end - entry.record.until >= SLOTS_PER_HOUR)
        };
        let due: Vec<_> =
            results.assessments.keys().filter_map(standing).filter(is_due).map(|own| own.id.clone()).collect();
        let read = |id: WorkloadId| {
            let (store, results) = (store.clone(), results.clone());
            tokio::spawn(async move { Entry::current(&store, &results, &id).await })
        };
        for ids in due.chunks(WRITTEN_AT_ONCE) {
            let mut batch = Batch::default();
            let mut entries = futures::stream::iter(ids.to_vec()).map(read).buffer_unordered(READ_AT_ONCE);
            while let Some(outcome) = entries.next().await {
                let (mut entry, has_moved) = outcome??;
                if has_moved {
                    entry.saved_at = now;
                    batch.put(&entry);
                }
                self.entries.insert(entry.id.clone(), entry);
            }
            store.commit(&batch).await?;
        }
        self.generation = Some(results.generation);
        Ok(())
    }
}
