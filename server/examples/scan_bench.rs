//! Times a cold `plimsoll scan` beside two bare range queries, on a real Prometheus: `scan_bench BINARY`.

use std::time::Instant;

use clap::Parser;
use plimsoll::cli::SourceOptions;
use plimsoll_common::clock::Clock;
use plimsoll_end2end::shop::{DAY, HOUR};
use plimsoll_end2end::{Cluster, History, MetricsStore, User, run};
use serde_json::json;

const WORKLOADS: usize = 100;
const DAYS: i64 = 14;
const SCRAPE: usize = 30;
const RUNS: usize = 5;
const REFRESHES: usize = 10;

fn noise(seed: usize, time: i64) -> f64 {
    fastrand::Rng::with_seed((seed as u64) << 32 | time as u64).f64()
}

/// Every pod has a CPU limit. One workload in ten is throttled, and one in twenty is OOM-killed every third day.
fn history(now: i64, lifetime: i64) -> History {
    let mut history = History::default();
    for (number, index) in (0..WORKLOADS * 2).map(|number| (number, number / 2)) {
        for born in (now - DAYS * DAY..now).step_by(lifetime as usize) {
            let times = born + number as i64 % 29..if born + lifetime < now { born + lifetime } else { now + 3 * HOUR };
            let owners = [format!("ReplicaSet/app-{index}-{born}"), format!("Deployment/app-{index}")];
            let name = format!("app-{index}-{born}-{}", number % 2);
            let kills =
                |time: i64| if index % 20 == 0 { (time / DAY + 1) / 3 - (born / DAY + 1) / 3 } else { 0 } as f64;
            let mut pod =
                history.pod("bench", &name, &[&owners[0], &owners[1]], "node", times.clone()).scraped_every(SCRAPE);
            pod.container(
                "app",
                |time| 0.1 + noise(number, time) / 5.0,
                |time| (200.0 + noise(number, time) * 50.0).round(),
            );
            pod.throttled("app", if index % 10 == 0 { 0.2 } else { 0.0 });
            let labels = [("container", "app"), ("reason", "OOMKilled")];
            pod.state("kube_pod_container_status_last_terminated_reason", &labels, |time| {
                (kills(time) > 0.0).then_some(1.0)
            });
            for (resource, limit) in [("cpu", 1.0), ("memory", 268_435_456.0)] {
                pod.state("kube_pod_container_resource_limits", &[labels[0], ("resource", resource)], |_| Some(limit));
            }
            let labels = [("namespace", "bench"), ("pod", &name), labels[0]];
            history.add(
                "kube_pod_container_status_restarts_total",
                &labels,
                times.step_by(SCRAPE).map(|time| (time, kills(time))),
            );
        }
    }
    history
}

/// Prints the median of some runs, and returns its wall time and Prometheus's CPU.
fn measure(what: &str, store: &MetricsStore, against: Option<(f64, f64)>, work: impl Fn()) -> (f64, f64) {
    store.process.take_peak_mib();
    let mut runs = [(); RUNS].map(|()| {
        let started = Instant::now();
        let cpu = store.process.cpu_seconds();
        work();
        (started.elapsed().as_secs_f64(), store.process.cpu_seconds() - cpu)
    });
    runs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (wall, cpu) = runs[RUNS / 2];
    let peak = store.process.take_peak_mib();
    let (times, cpu_times) = against.map_or((1.0, 1.0), |bare| (wall / bare.0, cpu / bare.1));
    println!("  {what}: {wall:.2} s ({times:.2}x); Prometheus {cpu:.2} s of CPU ({cpu_times:.2}x), peak {peak} MiB");
    (wall, cpu)
}

fn bare_queries(url: &str, now: i64) {
    let ask = |query: &str| {
        let range = [("start", now - DAYS * DAY), ("end", now), ("step", 300)];
        let request = reqwest::blocking::Client::new().get(format!("{url}/api/v1/query_range")).query(&range);
        request.query(&[("query", query)]).send().unwrap().error_for_status().unwrap().bytes().unwrap()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| ask("rate(container_cpu_usage_seconds_total[5m])"));
        ask("max_over_time(container_memory_working_set_bytes[5m])");
    });
}

/// Prometheus's CPU for one refresh, five minutes after the one before.
async fn refresh(store: &MetricsStore, flags: &[&str]) -> f64 {
    let options = SourceOptions::parse_from([&["plimsoll"], flags].concat());
    let clock = Clock::default();
    let instance = options.open(None, clock.clone()).await.unwrap();
    instance.collect().await;
    let before = store.process.cpu_seconds();
    for _ in 0..REFRESHES {
        clock.advance(300);
        instance.collect().await;
    }
    (store.process.cpu_seconds() - before) / REFRESHES as f64
}

fn main() {
    let binary = std::env::args().nth(1).expect("usage: scan_bench BINARY");
    let mut cluster = Cluster::start();
    cluster.kubectl("create namespace bench");
    let room = json!({"status": {"allocatable": {"pods": "500"}}});
    cluster.add_node("node", "pool", 64, 256);
    cluster.kubectl(&format!("patch node node --subresource=status -p {room}"));
    for index in 0..WORKLOADS {
        _ = cluster.kubectl(&format!("create deployment app-{index} -n bench --image=app --replicas=2"))
    }
    cluster.wait_for_pods("bench", WORKLOADS * 2);
    cluster.stand_still();
    let kubeconfig = cluster.kubeconfig(User::Admin).display().to_string();
    let runtime = tokio::runtime::Runtime::new().unwrap();

    for (pods, lifetime) in [("that stay", DAYS * DAY), ("replaced daily", DAY)] {
        let now = Clock::default().now();
        let store = MetricsStore::prometheus(&history(now, lifetime).named_after(&cluster));
        println!("{WORKLOADS} workloads of 2 pods {pods}, {DAYS} days");
        let bare = measure("two bare range queries", &store, None, || bare_queries(&store.url, now));
        let mut cold_range_cpu = None;
        for how in ["range", "auto"] {
            let flags = ["--kubeconfig", &kubeconfig, "--prometheus-url", &store.url, "--prometheus-read", how];
            let (_, cpu) = measure(&format!("scan, {how}"), &store, Some(bare), || {
                let printed =
                    run(&store.process.path(""), &[&[&*binary, "scan", "--output=json"], &flags[..]].concat(), "")
                        .unwrap();
                assert!(printed.contains("oom-killed") && !printed.contains("insufficient-data"));
            });
            let share = runtime.block_on(refresh(&store, &flags)) / *cold_range_cpu.get_or_insert(cpu);
            println!("  a refresh, {how}: {:.2}% of a cold range-query scan's Prometheus CPU", share * 100.0);
        }
    }
}
