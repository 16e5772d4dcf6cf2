//! Turns the answers for one range of time into usage by workload and container.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{SLOTS_PER_HOUR, Slot};
use plimsoll_engine::usage::{Column, PodReadings, Reading, STARTUP_SLOTS, SeriesKey, Subject, Usage};

use super::client::{QueryError, Resolution};
use super::kills::Signals;
use super::ownership::Ownership;
use super::promql::Matcher;
use super::queries::{PodContainer, Points, Queries, Table, pod_names};

/// Slots read before the range, to tell what began in it from what was already so.
const LEAD_IN: Slot = 3;

/// RSS is read where the working set passes this share of the limit.
const RSS_FROM: f64 = 0.8;

type Readings = BTreeMap<PodContainer, BTreeMap<Slot, Reading>>;

/// The usage, and the slots for which the source has no series at all.
pub async fn read(
    queries: &Queries<'_>,
    inventory: &Inventory,
) -> Result<(BTreeMap<SeriesKey, Usage>, SlotSet), QueryError> {
    let slots = &queries.slots;
    let raw = Queries { slots: slots.start - LEAD_IN..slots.end, ..queries.clone() };
    let memory = raw.memory().await?;
    let mut covered: BTreeSet<Slot> = memory.values().flat_map(Points::keys).copied().collect();
    let mut usage = read_with(&raw, slots, memory, inventory).await?;

    // Where raw samples have expired, Thanos still has the peaks, and a peak left out would lower memory.
    let gaps: Vec<_> = slots.clone().filter(|slot| !covered.contains(slot)).collect();
    if let Some((first, last)) = gaps.first().zip(gaps.last()) {
        let end = (last + 1 + SLOTS_PER_HOUR).min(slots.end);
        let coarse = Queries { slots: first - LEAD_IN..end, resolution: Resolution::Downsampled, ..queries.clone() };
        let memory = coarse.memory().await?;
        if memory.values().flat_map(Points::keys).any(|slot| !covered.contains(slot)) {
            covered.extend(memory.values().flat_map(Points::keys));
            for (id, older) in read_with(&coarse, slots, memory, inventory).await? {
                usage.entry(id).and_modify(|known| known.absorb(&older)).or_insert(older);
            }
        }
    }
    let empty: SlotSet = slots.clone().filter(|slot| !covered.contains(slot)).collect();
    let mut missing = queries.presence().confirm(&empty).await;
    // The source may have come back between the two questions. What it has only now was not read.
    if let Some(slots) = empty.without(&missing).hull() {
        let memory = Queries { slots, ..queries.clone() }.memory().await?;
        missing = missing.union(&empty.intersection(&memory.values().flat_map(Points::keys).copied().collect()));
    }
    Ok((usage, missing))
}

async fn read_with(
    queries: &Queries<'_>,
    slots: &Range<Slot>,
    memory: Table,
    inventory: &Inventory,
) -> Result<BTreeMap<SeriesKey, Usage>, QueryError> {
    let (cpu, throttled, restarts, ownership) = futures::try_join!(
        queries.cpu(),
        queries.throttled(),
        queries.restarts(),
        Ownership::read(queries, &memory, inventory)
    )?;
    let mut readings = Readings::new();
    fill(&mut readings, &memory, |reading, bytes| reading.memory = Some(bytes));
    fill(&mut readings, &cpu, |reading, cores| reading.cpu = Some(cores));
    fill(&mut readings, &throttled, |reading, share| reading.throttled = Some(share));
    fill(&mut readings, &restarts, |reading, count| reading.restarts = count as u32);
    fill(&mut readings, &oom_kills(queries, &restarts, &memory).await?, |reading, count| {
        reading.oom_kills = count as u32
    });
    add_sigkills(queries, &restarts, &mut readings).await?;
    add_limits(queries, &mut readings).await?;
    let is_near_limit = |(pod_container, points): &(&PodContainer, &Points)| {
        let workload = ownership.workload(&(pod_container.namespace.clone(), pod_container.pod.clone()), inventory);
        let containers =
            workload.and_then(|id| inventory.workloads.get(&id)).into_iter().flat_map(|workload| workload.containers());
        let mut limits =
            containers.filter(|one| one.name == pod_container.container).filter_map(|one| one.resources.memory_limit());
        limits.any(|limit| points.values().any(|&bytes| bytes >= limit * RSS_FROM))
    };
    let near_limit = pod_names(memory.iter().filter(is_near_limit).map(|(container, _)| container));
    fill(&mut readings, &queries.rss(&near_limit).await?, |reading, bytes| reading.rss = Some(bytes));
    if queries.resolution == Resolution::Raw {
        add_startups(queries, &mut readings).await?;
    }
    let mut usage = group(readings, &ownership, slots, inventory);
    if queries.resolution == Resolution::Raw {
        let queries = &Queries { slots: slots.clone(), ..queries.clone() };
        super::demand::add(queries, &ownership, &memory, inventory, &mut usage).await?;
        super::runtimes::add(queries, &ownership, inventory, &mut usage).await?;
    }
    for (PodContainer { namespace, pod, .. }, points) in queries.traffic().await? {
        let Some(id) = ownership.workload(&(namespace, pod), inventory) else { continue };
        let traffic =
            usage.entry(Subject::Traffic(id.clone()).series("")).or_insert_with(|| Usage::unknown(slots.clone()));
        for (slot, bytes) in points {
            traffic.raise(Column::Traffic, &(slot..slot + 1), bytes);
        }
    }
    usage.extend(super::gpus::read(queries, &ownership, slots, inventory).await?);
    Ok(usage)
}

fn fill(readings: &mut Readings, table: &Table, set: fn(&mut Reading, f64)) {
    for (container, points) in table.iter().filter(|(_, points)| !points.is_empty()) {
        let slots = readings.entry(container.clone()).or_default();
        if slots.is_empty() {
            *slots = points.keys().map(|&slot| (slot, Reading::default())).collect();
        }
        // Nearly all slots are there already, and walking both in order is far cheaper than looking each up.
        let mut known = slots.iter_mut().peekable();
        let mut new = Vec::new();
        for (&slot, &value) in points {
            while known.next_if(|(value, _)| **value < slot).is_some() {}
            match known.next_if(|(value, _)| **value == slot) {
                Some((_, reading)) => set(reading, value),
                None => new.push((slot, value)),
            }
        }
        for (slot, value) in new {
            set(slots.entry(slot).or_default(), value);
        }
    }
}

async fn oom_kills(queries: &Queries<'_>, restarts: &Table, memory: &Table) -> Result<Table, QueryError> {
    const LAST_REASON: &str = "status_last_terminated_reason";
    let (oom, not_oom): ([Matcher; 1], [Matcher; 1]) =
        [true, false].map(|is_wanted| [Matcher::in_any_case("reason", "OOMKilled", is_wanted)]).into();
    let (last_oom, terminated) =
        futures::try_join!(queries.gauge(LAST_REASON, &oom), queries.gauge("status_terminated_reason", &oom))?;
    let pods = pod_names(last_oom.keys());
    let (last_other, times) = futures::try_join!(
        queries.gauge_of_pods(LAST_REASON, &not_oom, &pods),
        queries.gauge_of_pods("status_last_terminated_timestamp", &[], &pods),
    )?;

    let none = Points::new();
    let kills = last_oom.keys().chain(terminated.keys()).map(|container| {
        let [restarts, last_reason_oom, last_reason_other, last_terminated_at, terminated_oom, memory] =
            [restarts, &last_oom, &last_other, &times, &terminated, memory]
                .map(|table| table.get(container).unwrap_or(&none));
        let signals =
            Signals { restarts, last_reason_oom, last_reason_other, last_terminated_at, terminated_oom, memory };
        (container.clone(), signals.oom_kills().into_iter().map(|(slot, count)| (slot, count.into())).collect())
    });
    Ok(kills.collect())
}

/// Counts the restarts after exit code 137 that no OOM kill explains.
async fn add_sigkills(queries: &Queries<'_>, restarts: &Table, readings: &mut Readings) -> Result<(), QueryError> {
    let codes = queries.gauge_of_pods("status_last_terminated_exitcode", &[], &pod_names(restarts.keys())).await?;
    for (container, codes) in &codes {
        let Some(slots) = readings.get_mut(container) else { continue };
        for (&slot, &count) in restarts.get(container).into_iter().flatten() {
            // Back-off can put a kill and its restart in neighbouring slots.
            let is_explained = slots.range(slot - 1..=slot + 1).any(|(_, reading)| reading.oom_kills > 0);
            if codes.get(&slot) == Some(&137.0) && !is_explained {
                slots.entry(slot).or_default().sigkills = count as u32;
            }
        }
    }
    Ok(())
}

/// Adds the limits that were in force, for the pods that one of them harmed.
async fn add_limits(queries: &Queries<'_>, readings: &mut Readings) -> Result<(), QueryError> {
    let limits = async |resource: &str, harmed: fn(&Reading) -> bool| {
        let pods =
            pod_names(readings.iter().filter(|(_, slots)| slots.values().any(harmed)).map(|(container, _)| container));
        queries.gauge_of_pods("resource_limits", &[Matcher::is("resource", resource)], &pods).await
    };
    let cpu = limits("cpu", |reading| reading.throttled >= Some(plimsoll_engine::sizing::THROTTLED_PERIODS)).await?;
    let memory = limits("memory", |reading| reading.oom_kills > 0).await?;
    fill(readings, &cpu, |reading, cores| reading.cpu_limit = Some(cores));
    fill(readings, &memory, |reading, bytes| reading.memory_limit = Some(bytes));
    Ok(())
}

async fn add_startups(queries: &Queries<'_>, readings: &mut Readings) -> Result<(), QueryError> {
    let starting = |slots: &BTreeMap<Slot, Reading>| -> BTreeSet<Slot> {
        let ran = |range: Range<Slot>| slots.range(range).any(|(_, reading)| reading.memory.is_some());
        let starts = slots.iter().filter(|&(&slot, reading)| {
            reading.restarts > 0
                || (slot > queries.slots.start && reading.memory.is_some() && !ran(slot - LEAD_IN..slot))
        });
        starts.flat_map(|(&slot, _)| slot..slot + STARTUP_SLOTS).collect()
    };
    let starts: BTreeMap<_, _> = readings
        .iter()
        .map(|(container, slots)| (container, starting(slots)))
        .filter(|(_, slots)| !slots.is_empty())
        .collect();
    let Some((&first, &last)) = starts.values().flatten().min().zip(starts.values().flatten().max()) else {
        return Ok(());
    };

    let around_starts = Queries { slots: first..(last + 1).min(queries.slots.end), ..queries.clone() };
    let mut bursts = around_starts.bursts(&pod_names(starts.keys().copied())).await?;
    for (container, points) in &mut bursts {
        points.retain(|slot, _| starts.get(container).is_some_and(|slots| slots.contains(slot)));
    }
    fill(readings, &bursts, |reading, cores| reading.startup_cpu = Some(cores));
    Ok(())
}

fn group(
    mut readings: Readings,
    ownership: &Ownership,
    slots: &Range<Slot>,
    inventory: &Inventory,
) -> BTreeMap<SeriesKey, Usage> {
    // A run that no scrape caught still counts as a run.
    for name in ownership.pods.keys() {
        let workload = ownership.workload(name, inventory).and_then(|id| inventory.workloads.get(&id));
        for container in
            workload.iter().filter(|workload| workload.runs_to_completion()).flat_map(|job| job.containers())
        {
            let (namespace, pod) = name.clone();
            readings.entry(PodContainer { namespace, pod, container: container.name.clone() }).or_default();
        }
    }
    let mut containers: BTreeMap<SeriesKey, Vec<PodReadings>> = BTreeMap::new();
    for (PodContainer { namespace, pod, container }, readings) in readings {
        let name = (namespace, pod);
        let passing = || ownership.pods.contains_key(&name).then(|| super::ownership::passing_pods(&name.0));
        let Some(workload) = ownership.workload(&name, inventory).or_else(passing) else { continue };
        // The sandbox, from a store that lowers the case of `POD`.
        let has_container =
            |workload: &plimsoll_engine::inventory::Workload| workload.containers().any(|one| one.name == container);
        if container == "pod" && !inventory.workloads.get(&workload).is_some_and(has_container) {
            continue;
        }
        let live_node = || inventory.workloads.get(&workload)?.pods.iter().find(|pod| pod.name == name.1)?.node.clone();
        let node = ownership.pods.get(&name).cloned().flatten().or_else(live_node);
        containers.entry(Subject::Workload(workload).series(container)).or_default().push(PodReadings {
            pod: name.1,
            node,
            readings,
        });
    }
    containers.into_iter().map(|(id, pods)| (id, Usage::from_pods(slots.clone(), &pods))).collect()
}
