//! All pods' CPU by the minute, for the workloads that an HPA scales on it.

use std::collections::BTreeMap;

use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::time::{Slot, slot_start};
use plimsoll_engine::usage::{Column, MOST_PLAUSIBLE, SeriesKey, Subject, Usage};

use super::client::{QueryError, When};
use super::ownership::Ownership;
use super::promql::{CPU, Matcher};
use super::queries::{PodContainer, Queries, Table, in_chunks, pod_names};

const MINUTES: usize = Column::MINUTES.len();

/// Adds to `usage`. The pods are those of `memory`.
pub async fn add(
    queries: &Queries<'_>,
    ownership: &Ownership,
    memory: &Table,
    inventory: &Inventory,
    usage: &mut BTreeMap<SeriesKey, Usage>,
) -> Result<(), QueryError> {
    let Some(seconds) = queries.schema.demand_seconds else { return Ok(()) };
    let scaled = |PodContainer { namespace, pod, container }: &PodContainer| {
        let id = ownership.workload(&(namespace.clone(), pod.clone()), inventory)?;
        inventory.cpu_scaler_of(inventory.workloads.get(&id)?)?;
        Some(Subject::Workload(id).series(container))
    };
    // For each minute of a slot, the cores and the pods.
    let mut totals = BTreeMap::<SeriesKey, BTreeMap<Slot, [(f64, f64); MINUTES]>>::new();
    for pods in in_chunks(&pod_names(memory.keys().filter(|container| scaled(container).is_some()))) {
        let only = [Matcher::one_of(&queries.schema.cadvisor.pod, pods)];
        // The rate between the last two samples, which is what metrics-server gives the HPA.
        let query = |part: &Queries| {
            let when = When::EveryMinute { start: slot_start(part.slots.start) + 60, end: slot_start(part.slots.end) };
            (part.without_incidental(&format!("irate({}[{seconds}s])", part.cadvisor(CPU, &only))), when)
        };
        let series = queries.joined(&query, |time| time.div_euclid(60) - 1).await?;
        for (container, minutes) in queries.merger().merge(series) {
            let Some(key) = scaled(&container) else { continue };
            let slots = totals.entry(key).or_default();
            for (minute, cores) in minutes.into_iter().filter(|&(_, cores)| cores <= MOST_PLAUSIBLE.cores) {
                let total = &mut slots.entry(minute / MINUTES as Slot).or_default()[minute as usize % MINUTES];
                *total = (total.0 + cores, total.1 + 1.0);
            }
        }
    }
    for (key, slots) in totals {
        let Some(usage) = usage.get_mut(&key) else { continue };
        for (slot, minutes) in slots {
            let measured = minutes.iter().filter(|(_, pods)| *pods > 0.0).count();
            let replicas = minutes.iter().map(|(_, pods)| pods).sum::<f64>() / measured as f64;
            usage.add_demand(slot, minutes.map(|(cores, pods)| if pods > 0.0 { cores } else { f64::NAN }), replicas);
        }
    }
    Ok(())
}
