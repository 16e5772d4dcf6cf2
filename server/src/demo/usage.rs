//! The demo's usage, pod by pod, folded into blocks by the code that folds real usage.

use std::f64::consts::TAU;
use std::ops::Range;

use fastrand::Rng;
use plimsoll_engine::time::{Day, SLOTS_PER_DAY, SLOTS_PER_HOUR, Slot, day_of, days_touched, overlap, slots_of};
use plimsoll_engine::usage::{Column, PodReadings, Reading, Subject, Usage};
use plimsoll_model::{MIB, Runtime};
use plimsoll_usage::snapshot::Record;

use super::catalogue::{Heap, Part, Pattern, Service};
use super::objects::{Placement, suffix};
use super::scaled;

/// One pod's life.
struct Life {
    pod: String,
    node: Option<String>,
    slots: Range<Slot>,
    /// How this pod compares with its siblings.
    scale: f64,
}

pub fn blocks(service: &Service, pods: &[Placement], window: &Range<Slot>, random: &mut Rng) -> Vec<Record> {
    let lives = lives(service, pods, window, random);
    let scaled = service.hpa.map(|hpa| scaled::usage(service, &hpa, pods, window, random));
    let mut blocks = Vec::new();
    for (index, part) in service.parts.iter().enumerate() {
        for day in days_touched(window) {
            let bytes = match &scaled {
                Some(parts) => parts[index].encode(day),
                None => day_of_part(part, &lives, day, window, random).encode(day),
            };
            blocks.push(Record::Block {
                id: Subject::Workload(service.id.clone()).series(part.name.clone()),
                day,
                bytes,
            });
        }
    }
    let mut traffic = Usage::unknown(window.clone());
    let is_idle = service.parts[0].pattern == Pattern::Idle;
    let last_visit = window.end - (service.id.name.len() as Slot * 5 % 16) * SLOTS_PER_DAY;
    traffic.raise(Column::Traffic, window, 400.0);
    traffic.raise(Column::Traffic, &(window.start..if is_idle { last_visit } else { window.end }), 80_000.0);
    let id = Subject::Traffic(service.id.clone()).series("");
    blocks.extend(days_touched(window).map(|day| Record::Block { id: id.clone(), day, bytes: traffic.encode(day) }));
    blocks
}

fn day_of_part(part: &Part, lives: &[Life], day: Day, window: &Range<Slot>, random: &mut Rng) -> Usage {
    let is_alive =
        |life: &&Life| slots_of(day).contains(&life.slots.start) || !overlap(&life.slots, &slots_of(day)).is_empty();
    let pods = lives.iter().filter(is_alive).map(|life| {
        let slots = overlap(&overlap(&life.slots, &slots_of(day)), window);
        let readings = slots.map(|slot| (slot, reading(part, life, slot, window.end, random))).collect();
        PodReadings { pod: life.pod.clone(), node: life.node.clone(), readings }
    });
    let mut usage = Usage::from_pods(slots_of(day), &pods.collect::<Vec<_>>());
    if let Some(heap) = part.heap {
        add_heap(&mut usage, heap);
    }
    usage
}

fn add_heap(usage: &mut Usage, Heap { runtime, size, live }: Heap) {
    for (slot, working_set) in Vec::from_iter(usage.points(Column::MemoryMax)) {
        let busy = traffic(slot);
        let reported = if runtime == Runtime::NodeJs { f64::NAN } else { f64::from(size) * MIB };
        let figures = [
            (Column::live_heap(runtime), f64::from(live) * MIB * (0.7 + 0.3 * busy)),
            (Column::HeapUsed, working_set * 0.93),
            (Column::HeapMax, reported),
            (Column::GcTime, 0.004 * busy),
        ];
        for (column, figure) in figures {
            usage.raise(column, &(slot..slot + 1), figure);
        }
    }
}

fn lives(service: &Service, pods: &[Placement], window: &Range<Slot>, random: &mut Rng) -> Vec<Life> {
    let pattern = service.parts[0].pattern;
    if let Pattern::Cron { every_hours, slots } = pattern {
        let starts = window.clone().filter(|slot| slot % (every_hours * SLOTS_PER_HOUR) == 0);
        let run = |start: Slot| Life {
            pod: format!("{}-{}-{}", service.id.name, start * 5, suffix(random, 5)),
            node: Some(format!("compute-{:02}", random.u8(1..=6))),
            slots: start..start + slots,
            scale: 0.75 + 0.25 * random.f64(),
        };
        return starts.map(run).collect();
    }
    let deployed = match pattern {
        Pattern::New => window.end - 6 * SLOTS_PER_HOUR,
        Pattern::Leak => window.end - 8 * SLOTS_PER_DAY,
        _ if service.id.kind == "Deployment" && pattern != Pattern::Idle => {
            window.end - random.i64(SLOTS_PER_DAY..12 * SLOTS_PER_DAY)
        }
        _ => window.start - SLOTS_PER_DAY,
    };
    let earlier_hash = suffix(random, 9);
    let mut lives = Vec::new();
    for pod in pods {
        let by_node = match pod.node.split('-').next() {
            _ if pattern != Pattern::ByNodeSize => 1.0,
            Some("memory") => 0.25,
            _ => f64::from(pod.node_cores) / 16.0,
        };
        let node = Some(pod.node.clone());
        let scale = by_node * (0.88 + 0.12 * random.f64());
        if deployed > window.start && pattern != Pattern::New {
            let name = format!("{}-{earlier_hash}-{}", service.id.name, suffix(random, 5));
            lives.push(Life { pod: name, node: node.clone(), slots: window.start - SLOTS_PER_DAY..deployed, scale });
        }
        lives.push(Life { pod: pod.pod.clone(), node, slots: deployed..window.end, scale });
    }
    lives
}

/// From about 0.25 at night to 1 on a weekday afternoon.
pub fn traffic(slot: Slot) -> f64 {
    let hour = slot.rem_euclid(SLOTS_PER_DAY) as f64 / SLOTS_PER_HOUR as f64;
    let is_weekend = matches!(day_of(slot) % 7, 2 | 3);
    let daylight = 0.5 + 0.5 * ((hour - 15.0) / 24.0 * TAU).cos();
    0.25 + daylight * if is_weekend { 0.5 } else { 0.75 }
}

fn reading(part: &Part, life: &Life, slot: Slot, end: Slot, random: &mut Rng) -> Reading {
    let cores = f64::from(part.request.0) / 1000.0 * part.load.0 * life.scale;
    let bytes = f64::from(part.request.1) * MIB * part.load.1 * life.scale;
    let noise = 0.85 + 0.3 * random.f64();
    let age = slot - life.slots.start;
    let busy = traffic(slot);
    let (cpu, memory) = match part.pattern {
        Pattern::Steady | Pattern::Batches | Pattern::ByNodeSize => (0.7 + 0.3 * busy, 0.95 + 0.05 * busy),
        Pattern::Bursty if random.f64() < 0.012 => (1.4, 0.85 + 0.15 * random.f64()),
        Pattern::Bursty => (0.6 * busy, 0.55 + 0.15 * busy),
        Pattern::Idle => (0.02, 0.4),
        Pattern::Leak => (busy, 0.25 + 0.75 * age as f64 / (8 * SLOTS_PER_DAY) as f64),
        Pattern::Jvm => (busy, (0.7 + age as f64 / 600.0).min(1.0)),
        Pattern::Cron { .. } => (1.0, (age + 1) as f64 / (life.slots.end - life.slots.start) as f64),
        Pattern::Daily | Pattern::OomLoop | Pattern::Throttled | Pattern::New => (busy, 0.75 + 0.25 * busy),
    };
    let cpu = cores * cpu * noise;
    let memory = bytes * memory * (0.98 + 0.02 * random.f64());
    let mut reading = Reading {
        cpu: Some(cpu),
        memory: Some(memory),
        startup_cpu: (age == 0).then_some(if part.pattern == Pattern::Jvm { 2.4 * life.scale } else { cpu * 1.2 }),
        cpu_limit: part.limit.0.map(|millicores| f64::from(millicores) / 1000.0),
        memory_limit: part.limit.1.map(|mib| f64::from(mib) * MIB),
        ..Reading::default()
    };
    if let Some(limit) = reading.cpu_limit {
        reading.throttled = Some(((cpu / limit - 0.7) * 1.5).clamp(0.0, 0.8));
        reading.cpu = Some(cpu.min(limit * 0.97));
    }
    if part.pattern == Pattern::OomLoop && end - slot < 2 * SLOTS_PER_DAY && random.f64() < 0.03 * busy {
        reading =
            Reading { memory: reading.memory_limit.map(|limit| limit * 0.98), oom_kills: 1, restarts: 1, ..reading };
    }
    reading
}
