//! Fifteen days in the database, and the minutes around now in Prometheus.

use plimsoll_common::clock::Clock;
use plimsoll_end2end::{History, MetricsStore};
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::{Day, Slot, days_before, days_touched, slot_at, slots_of};
use plimsoll_engine::usage::{Column, PodReadings, Reading, Subject, Usage};
use plimsoll_model::GIB;
use plimsoll_store::{Span, Store, StoredBlock};

use crate::objects::{CONTAINERS, WORKLOADS_A_NAMESPACE, node_of, pod_name, workload};

const VARIANTS: usize = 61;

fn is_idle(index: usize) -> bool {
    index % 50 == 49
}

/// Only these HPAs have their demand by the minute, and so are replayed.
fn is_replayed(index: usize) -> bool {
    index % 10 == 9 && !is_idle(index)
}

/// Three pods whose CPU, memory and throttling all jump at random, which compresses worse than real usage.
fn noisy_day(day: Day, most_cores: f64, random: &mut fastrand::Rng) -> Usage {
    let pod = |index| {
        let readings = slots_of(day).map(|slot| {
            let cpu = Some(random.f64() * most_cores);
            let memory = Some((1.0 + random.f64() / 4.0) * GIB);
            (slot, Reading { cpu, memory, throttled: Some(random.f64() / 20.0), ..Reading::default() })
        });
        let pod = format!("app-6d4b75cb6d-{index:05}");
        PodReadings { pod, node: Some(format!("node-{index}")), readings: readings.collect() }
    };
    Usage::from_pods(slots_of(day), &(0..3).map(pod).collect::<Vec<_>>())
}

fn traffic(day: Day, mut bytes: impl FnMut() -> f64) -> Vec<u8> {
    let mut usage = Usage::unknown(slots_of(day));
    for slot in slots_of(day) {
        usage.raise(Column::Traffic, &(slot..slot + 1), bytes());
    }
    usage.encode(day)
}

fn now() -> Slot {
    slot_at(Clock::default().now())
}

/// A day at a time, as collection lays them down.
pub async fn store_blocks(store: &Store, workloads: usize) -> anyhow::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    for day in days_touched(&days_before(now(), 15)) {
        let mut busy: Vec<_> = (0..VARIANTS).map(|_| noisy_day(day, 1.0, &mut random)).collect();
        let plain: Vec<_> = busy.iter().map(|usage| usage.encode(day)).collect();
        for (usage, slot) in slots_of(day).flat_map(|slot| (0..VARIANTS).map(move |variant| (variant, slot))) {
            busy[usage].add_demand(slot, [(); 5].map(|()| random.f64()), 1.0);
        }
        let replayed: Vec<_> = busy.iter().map(|usage| usage.encode(day)).collect();
        let (idle, probes) = (noisy_day(day, 0.002, &mut random).encode(day), traffic(day, || 400.0));
        let visits = traffic(day, || 1e5 * random.f64());
        for first in (0..workloads).step_by(1000) {
            let mut blocks = Vec::new();
            for index in first..workloads.min(first + 1000) {
                for name in CONTAINERS {
                    let variants = if is_replayed(index) { &replayed } else { &plain };
                    let bytes = if is_idle(index) { &idle } else { &variants[random.usize(..VARIANTS)] };
                    blocks.push(StoredBlock {
                        id: Subject::Workload(workload(index)).series(name),
                        day,
                        bytes: bytes.clone(),
                    });
                }
                let bytes = if is_idle(index) { &probes } else { &visits }.clone();
                blocks.push(StoredBlock { id: Subject::Traffic(workload(index)).series(""), day, bytes });
            }
            store.put_blocks(&blocks).await?;
        }
    }
    Ok(())
}

/// Says that all of it was read from `prometheus`, up to the slot before this one.
pub async fn store_spans(store: &Store, workloads: usize, prometheus: &str) -> anyhow::Result<()> {
    let namespaces: Vec<_> = (0..workloads).step_by(WORKLOADS_A_NAMESPACE).map(|at| workload(at).namespace).collect();
    let slots = days_before(now(), 15);
    let source = format!("{prometheus}/{{}} by namespace, pod, container");
    store
        .record(&Default::default(), &namespaces, &Span::new(slots.start - 12..slots.end - 1, source, Fidelity::Full))
        .await
}

/// With what collection will ask for during the next `minutes`.
pub fn prometheus(workloads: usize, minutes: i64) -> MetricsStore {
    let now = Clock::default().now();
    let mut history = History::default();
    for index in 0..workloads {
        let (id, name) = (workload(index), pod_name(index, 0));
        let owner = format!("ReplicaSet/{}", id.name);
        let owners = [owner.as_str()];
        let mut pod = history.pod(&id.namespace, &name, &owners, &node_of(index), now - 35 * 60..now + minutes * 60);
        let (cores, bytes) = if is_idle(index) { (0.001, 400.0) } else { (0.5, 5e4) };
        for container in CONTAINERS {
            pod.container(container, |_| cores, |_| 1100.0);
        }
        pod.traffic(|_| bytes);
    }
    MetricsStore::prometheus(&history)
}
