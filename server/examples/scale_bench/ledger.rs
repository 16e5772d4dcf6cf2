//! A year of ledger, in which every workload ran on every day.

use plimsoll_common::clock::{Clock, DAY_SECONDS};
use plimsoll_engine::ledger::{Entry, Lines, PricedNode, Tenant};
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::slots_of;
use plimsoll_features::ledger::Books;
use plimsoll_model::{Amount, GIB};
use plimsoll_store::Store;

use crate::objects::{WORKLOADS_A_NAMESPACE, workload};

/// The workloads' lines are stored for one day in ten. A month's sum of them is as large as if they were for all.
pub async fn store_a_year(store: &Store, workloads: usize) -> anyhow::Result<()> {
    let ids: Vec<_> = (0..workloads).map(workload).collect();
    let (requested, used) = (Amount { cores: 1.0, bytes: 2.0 * GIB }, Some(Amount { cores: 0.37, bytes: 1.1 * GIB }));
    let nodes = ids.chunks(WORKLOADS_A_NAMESPACE).map(|ids| {
        let tenant =
            |workload| Tenant { workload, team: &ids[0].namespace, requested, gpus: 0.0, used, is_buffer: false };
        let (allocatable, tenants) = (requested * 64.0, ids.iter().map(tenant).collect());
        PricedNode { pool: "main", hourly: Some(3.07), is_estimate: false, allocatable, gpus: 0.0, tenants }
    });
    let any_day = Entry::of(&Vec::from_iter(nodes), Amount::default(), SlotSet::of(slots_of(0)));
    let today = Clock::default().now() / DAY_SECONDS;
    let entries = (today - 365..today).map(|day| {
        let workloads = if day % 10 == 0 { any_day.workloads.clone() } else { Lines::default() };
        let mut summary = any_day.summary.clone();
        summary.known = SlotSet::of(slots_of(day));
        (day, Entry { summary, workloads })
    });
    Books::new(store.clone()).add("USD", entries.collect(), 0).await
}
