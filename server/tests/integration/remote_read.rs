//! Streamed remote read stores what range queries do.

use plimsoll_common::clock::Clock;
use plimsoll_end2end::shop::{DAY, HOUR};
use plimsoll_end2end::{History, MetricsStore, Series};
use plimsoll_engine::time::{days_before, slot_at};
use plimsoll_engine::usage::Column::*;

use crate::support::*;

/// The shop, and a pod whose series are as awkward as they come.
fn awkward_history() -> History {
    let mut history = shop_history();
    let start = *ANCHOR - 2 * DAY;
    let noise = |time: i64| fastrand::Rng::with_seed(time as u64).f64();
    let owners = ["ReplicaSet/fresh-1", "Deployment/fresh"];
    // Its scrapes lie on the edges of slots.
    let mut pod = history.pod("shop", "fresh-1-odd", &owners, "small-1", start..*ANCHOR + DAY).scraped_every(30);
    pod.container("app", noise, |time| 100.0 + 900.0 * noise(time))
        .throttled("app", 0.05)
        .traffic(|time| 1e4 * noise(time));
    history.map(|series| {
        if series.labels.get("pod").is_none_or(|pod| pod != "fresh-1-odd") || !series.is_cadvisor() {
            return vec![series];
        }
        let mut reset =
            series.clone().during(|time| noise(time + 1) > 0.1 && !(5 * HOUR..6 * HOUR).contains(&(time - start)));
        for hours in reset.samples.chunks_mut(333).filter(|_| series.metric.ends_with("_total")) {
            let first = hours[0].1;
            for sample in hours.iter_mut() {
                sample.1 -= first;
            }
        }
        let jittered = series.samples.iter().map(|&(time, value)| (time + (noise(time) * 20.0) as i64, value));
        let replica = Series { samples: jittered.filter(|entry| entry.0 > start + DAY).collect(), ..series };
        vec![reset, replica.with("prometheus_replica", "b")]
    })
}

#[track_caller]
fn assert_paths_agree(store: &MetricsStore, clock: &Clock) {
    let [streamed, ranged] =
        ["auto", "range"].map(|how| instance(&format!("{} --prometheus-read {how}", source(&store.url)), clock));
    let window = days_before(slot_at(clock.now()) - 1, 14);
    RUNTIME.block_on(async {
        futures::join!(streamed.collect(), ranged.collect());
        assert_contains(format!("{:?}", streamed.checks()), "streamed by remote read");
        let subjects = ranged.store.subjects().await.unwrap();
        assert_eq!(streamed.store.subjects().await.unwrap(), subjects);
        for id in subjects {
            let [ours, theirs] =
                [streamed.store.series(&id, &window).await.unwrap(), ranged.store.series(&id, &window).await.unwrap()];
            assert!(ours.keys().eq(theirs.keys()), "{id:?}");
            for (name, ours) in &ours {
                for column in [
                    Pods,
                    CpuMean,
                    CpuMax,
                    CpuStartup,
                    Throttled,
                    MemoryMin,
                    MemoryMax,
                    Restarts,
                    OomKills,
                    CpuLimit,
                    MemoryLimit,
                ] {
                    for slot in window.clone() {
                        let values = [ours, &theirs[name]].map(|usage| usage.at(column, slot).unwrap_or(-1.0));
                        assert!(
                            (values[0] - values[1]).abs() < 1.1e-5,
                            "{id:?} {name} {column:?} in slot {slot}: {values:?}"
                        );
                    }
                }
            }
        }
    });
}

#[test]
fn over_resets_gaps_replicas_overlapping_blocks_and_split_frames() {
    let history = awkward_history();
    let overlap =
        history.map(|series| [series.during(|time| (*ANCHOR - DAY..*ANCHOR - HOUR).contains(&time) && time % 7 > 0)]);
    let store = MetricsStore::prometheus_of(
        &[&history, &overlap],
        &["--storage.remote.read-max-bytes-in-frame=2000"],
        "global: {}",
    );
    assert_paths_agree(&store, &Clock::default());
}

/// Only a real scrape that loses a series writes a staleness marker.
#[test]
fn over_staleness_markers() {
    let scrapes = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let counted = scrapes.clone();
    let exporter = plimsoll_end2end::Gateway::start(move |_| {
        let scrape = counted.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let labels = r#"{namespace="backoffice",pod="toolbox",container="shell",id="live"}"#;
        let text = format!(
            "container_cpu_usage_seconds_total{labels} {}\ncontainer_memory_working_set_bytes{labels} 9e8\n",
            scrape * 400
        );
        plimsoll_end2end::Reply::Answer(200, if scrape % 4 < 2 { text } else { String::new() })
    });
    let job = format!(
        "{{job_name: live, scrape_interval: 200ms, static_configs: [{{targets: ['{}']}}]}}",
        exporter.url.replace("http://", "")
    );
    let past = shop_history().map(|series| [series.during(|time| (*ANCHOR - DAY..*ANCHOR - 3 * HOUR).contains(&time))]);
    let store = MetricsStore::prometheus_of(&[&past], &[], &format!("scrape_configs: [{job}]"));
    plimsoll_end2end::eventually("it has come and gone", || {
        (scrapes.load(std::sync::atomic::Ordering::Relaxed) > 12).then_some(())
    });
    drop(exporter);
    let clock = Clock::default();
    clock.advance(700);
    assert_paths_agree(&store, &clock);
}

#[test]
fn a_remote_read_that_finds_other_series_is_not_used() {
    let labelled = web_history().map(|series| [series.with("cluster", "prod")]);
    let store = MetricsStore::prometheus_of(&[&labelled], &[], "global: {external_labels: {cluster: prod}}");
    let flags = format!("{} --prometheus-matcher cluster=prod", source(&store.url));
    assert_contains(&plimsoll(&format!("doctor -o json {flags}")).ok().check("Reading")["finding"], "finds 0 series");
    assert_eq!(scan(&flags).ok().web(), web_answer());
}
