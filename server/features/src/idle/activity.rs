//! One workload's record of activity, as it is stored and brought up to date.

use std::collections::BTreeMap;

use anyhow::Result;
use plimsoll_common::clock::{self, DAY_SECONDS};
use plimsoll_engine::idle::{Quiet, Record};
use plimsoll_engine::inventory::Workload;
use plimsoll_engine::mig::sizing::COMPUTE;
use plimsoll_engine::sizing::Horizon;
use plimsoll_engine::time::{SLOTS_PER_DAY, SLOTS_PER_WEEK, Slot, slot_at, slot_start};
use plimsoll_engine::usage::{Column, Subject, Usage};
use plimsoll_model::{IdleSettings, Term, WorkloadId, format};
use plimsoll_store::{Document, Store};
use plimsoll_usage::Results;
use serde::{Deserialize, Serialize};

/// That of a workload that is gone is kept this long.
const KEPT_SECONDS: i64 = 90 * DAY_SECONDS;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub(super) id: WorkloadId,
    /// Only as far as usage can no longer change, since a record takes in each slot once.
    record: Record,
    /// The same, with the rest of what has been collected.
    #[serde(skip)]
    pub(super) latest: Record,
    pub(super) saved_at: i64,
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

/// Why the week before `time` is not known to have been quiet. A shorter time would let a weekend pass for idleness.
pub fn why_too_soon(quiet: &Quiet, horizon: &Horizon, time: i64) -> Option<String> {
    let since = slot_at(time) - SLOTS_PER_WEEK;
    if quiet.slots.start > since {
        let start = clock::describe(slot_start(quiet.slots.start));
        return Some(format!(
            "A shutdown needs 7 days of idleness before it is proposed, and it is idle since {start}."
        ));
    }
    let hole = horizon.holes.iter().find(|hole| hole.end > since)?;
    Some(format!(
        "History has a hole from {}, in which it may have been used.",
        clock::describe(slot_start(hole.start))
    ))
}

impl Entry {
    /// The stored entry with what has been collected since, and whether there is more of it to store.
    pub async fn current(store: &Store, results: &Results, id: &WorkloadId) -> Result<(Self, bool)> {
        let mut entry = store.get_or_rebuild(&id.key()).await?.unwrap_or(Self { id: id.clone(), ..Self::default() });
        let stored = entry.record.clone();
        entry.latest = stored.clone();
        entry.advance(store, results).await?;
        let has_moved = entry.record != stored;
        Ok((entry, has_moved))
    }

    /// History is read backwards, so it waits until the window is whole, and until what is damaged is read again.
    async fn advance(&mut self, store: &Store, results: &Results) -> Result<()> {
        let horizon = results.horizon(&self.id.namespace);
        let window = horizon.window(Term::Long);
        if horizon.collected.as_ref().is_none_or(|range| range.start > window.start) {
            return Ok(());
        }
        let from = |start: Slot| start.max(window.start).min(window.end - 1)..window.end;
        let slots = from(self.record.until);
        let traffic_slots = from(self.record.traffic_to_read(&window).start.min(slots.start));
        let entries = store.usage(&self.id, &slots).await?;
        let traffic = store.series(&Subject::Traffic(self.id.clone()), &traffic_slots).await?;
        let shape = results.inventory.workloads.get(&self.id).and_then(Workload::shape);
        let has_gpu = shape.is_some_and(|shape| !shape.gpus.is_empty());
        let gpu =
            if has_gpu { Some(store.series(&Subject::WorkloadGpus(self.id.clone()), &slots).await?) } else { None };
        if [&entries, &traffic].into_iter().chain(&gpu).flat_map(BTreeMap::values).any(|usage| usage.is_damaged) {
            return Ok(());
        }
        let mut visits = Usage::unknown(traffic_slots);
        for usage in traffic.values() {
            visits.absorb(usage);
        }
        let read = |slot: Slot| {
            let sum = |usage: &BTreeMap<String, Usage>, column| {
                usage.values().filter_map(|usage| usage.at(column, slot)).reduce(|a, b| a + b)
            };
            [
                sum(&entries, Column::CpuMax),
                sum(&traffic, Column::Traffic),
                gpu.as_ref().map_or(Some(0.0), |usage| sum(usage, COMPUTE)),
            ]
        };
        let take_in = |record: &mut Record, until: Slot| {
            record.notice_visits(&visits, until);
            record.advance(slots.start..until, read);
        };
        let holes = horizon.holes.iter().filter(|hole| hole.end > slots.start);
        take_in(&mut self.record, holes.map(|hole| hole.start).fold(horizon.settled.min(window.end), Slot::min));
        self.latest = self.record.clone();
        take_in(&mut self.latest, window.end);
        Ok(())
    }

    pub fn quiet(&self, settings: &IdleSettings, now: i64) -> Option<Quiet> {
        quiet(&self.latest, settings, now)
    }
}

pub(super) fn quiet(record: &Record, settings: &IdleSettings, now: i64) -> Option<Quiet> {
    record.quiet([settings.cpu_cores, settings.network_bytes_per_second, settings.gpu_percent / 100.0], slot_at(now))
}

pub(super) fn is_measured(record: &Record, now: i64) -> bool {
    record.quiet([f64::MAX; 3], slot_at(now)).is_some()
}

/// A Job has nothing to do between its runs, and that is not idleness.
pub fn is_standing(workload: &Workload) -> bool {
    !workload.runs_to_completion() && workload.replicas() > 0 && !workload.is_daemon()
}
