//! `./dev bench [CONTAINERS]`: the size of the store and the time to recompute, for 15 days of noisy usage.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use plimsoll::clock::Clock;
use plimsoll::cluster::{Kind, ObjectCache, SectionKey, Trimmed};
use plimsoll::instance::{Instance, Source};
use plimsoll::store::{Span, Store};
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::{Day, slot_start, slots_of};
use plimsoll_engine::usage::{ContainerId, PodReadings, Reading, Usage};
use plimsoll_model::{Basis, DataOrigin, GIB, WorkloadId};
use serde_json::json;

const DAYS: std::ops::Range<Day> = 20_000..20_015;
const CONTAINERS_PER_NAMESPACE: usize = 100;

/// Three pods whose CPU, memory and throttling all jump at random, which compresses worse than real usage.
fn noisy_day(day: Day, random: &mut fastrand::Rng) -> Usage {
    let pod = |index| {
        let readings = slots_of(day).map(|slot| {
            let (cpu, memory) = (Some(random.f64()), Some((1.0 + random.f64() / 4.0) * GIB));
            (slot, Reading { cpu, memory, throttled: Some(random.f64() / 20.0), ..Reading::default() })
        });
        PodReadings {
            pod: format!("app-6d4b75cb6d-{index:05}"),
            node: Some(format!("node-{index}")),
            readings: readings.collect(),
        }
    };
    Usage::from_pods(slots_of(day), &(0..3).map(pod).collect::<Vec<_>>())
}

#[tokio::main]
async fn main() -> Result<()> {
    let containers = std::env::args().nth(1).map_or(Ok(10_000), |count| count.parse::<usize>())?;
    let workload =
        |index| WorkloadId::new(&format!("team-{}", index / CONTAINERS_PER_NAMESPACE), "Pod", &format!("app-{index}"));
    let workloads: Vec<_> = (0..containers).map(workload).collect();
    let folder = tempfile::tempdir()?;
    let store = Store::open(&format!("sqlite://{}/bench.db", folder.path().display()), "bench").await?;

    let (mut random, started) = (fastrand::Rng::with_seed(1), Instant::now());
    for day in DAYS {
        for batch in workloads.chunks(CONTAINERS_PER_NAMESPACE) {
            let usage = batch
                .iter()
                .map(|id| (ContainerId { workload: id.clone(), container: "app".into() }, noisy_day(day, &mut random)));
            let span = Span {
                slots: slots_of(DAYS.start).start..slots_of(day).end,
                source: "bench".into(),
                fidelity: Fidelity::Full,
            };
            store.record(&BTreeMap::from_iter(usage), &[batch[0].namespace.clone()], &span).await?;
        }
    }
    let bytes: u64 = std::fs::read_dir(&folder)?.map(|file| Ok(file?.metadata()?.len())).sum::<Result<_>>()?;
    println!(
        "{containers} containers for 15 days: {} MB on disk, generated and stored in {:.0?}",
        bytes / 1_000_000,
        started.elapsed()
    );

    let pod = |id: &WorkloadId| {
        let spec = json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "2", "memory": "4Gi"}}}]});
        Trimmed::new(&Kind::POD, &json!({"metadata": {"namespace": id.namespace, "name": id.name}, "spec": spec}))
    };
    let cache = ObjectCache::default();
    cache.replace(&SectionKey { kind: Kind::POD, namespace: None }, workloads.iter().map(pod).collect());
    cache.replace(&SectionKey { kind: Kind::HPA, namespace: None }, Vec::new());
    let source = Source::Frozen { origin: DataOrigin::Demo, at: slot_start(slots_of(DAYS.end).start) };
    let (instance, started) =
        (Instance::new("bench".into(), source, Clock::default(), 15, cache, store), Instant::now());
    let results = instance.recompute().await?;
    let advised =
        results.assessments.values().filter(|workload| workload.rows[&Basis::default()].declined.is_none()).count();
    println!("{advised} containers advised on every term and profile in {:.1?}", started.elapsed());
    Ok(())
}
