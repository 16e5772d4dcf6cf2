//! What collection asks for, and when.

use plimsoll_common::clock::Clock;
use plimsoll_end2end::shop::{DAY, HOUR};
use plimsoll_end2end::{Gateway, History, MetricsStore, Reply, User};
use plimsoll_engine::time::slot_at;
use plimsoll_engine::usage::Column;
use plimsoll_model::{Advice, Basis, NoticeCode, Verdict, WorkloadId};
use plimsoll_usage::Instance;
use serde_json::json;

use crate::support::*;

fn advice(instance: &Instance, id: &WorkloadId) -> Advice {
    let results = RUNTIME.block_on(instance.recompute()).unwrap();
    results
        .assessment(id)
        .unwrap()
        .on(Basis::default())
        .find(|(container, _)| container.name == "app")
        .unwrap()
        .1
        .clone()
}

#[test]
fn usage_is_read_in_bulk_once_and_after_a_restart_only_the_last_hours_are() {
    let gateway = Gateway::start(|_| Reply::Forward(PROMETHEUS.url.clone()));
    let folder = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let flags = format!(
        "{} --prometheus-concurrency 2 --database sqlite://{}/usage.db",
        source(&gateway.url),
        folder.path().display()
    );
    RUNTIME.block_on(instance(&flags, &clock).collect());
    let calls = gateway.take_calls();
    let cpu = calls.iter().filter(|call| call.parameter("query").contains("(rate(container_cpu_usage"));
    assert!((15..=16).contains(&cpu.count()), "one query a day, for every container");
    assert_eq!(gateway.most_in_flight(), 2);

    let before = clock.now();
    clock.advance(HOUR);
    let restarted = instance(&flags, &clock);
    RUNTIME.block_on(restarted.collect());
    let earliest = gateway.take_calls().iter().filter_map(|call| call.range()).map(|(start, _)| start).min().unwrap();
    assert!(earliest > before - 3 * HOUR, "it went back {} s", before - earliest);
    let web = advice(&restarted, &WorkloadId::new("shop", "Deployment", "web"));
    assert_eq!((json!(web.recommended), web.coverage.observed_seconds), (web_answer(), 15 * DAY));
}

#[test]
fn the_throttled_share_is_stored_whether_no_pod_is_throttled_or_one_or_very_many() {
    let mut history = History::default();
    let days = [(0, 0), (1, 1), (2, 101), (3, 100)];
    let hour = |day: i64| *ANCHOR - day * 3 * DAY - HOUR..*ANCHOR - day * 3 * DAY + HOUR;
    for (day, throttled) in days {
        for number in 0..=throttled {
            let name = format!("web-1-{day}-{number:045}");
            let mut pod = history.pod("shop", &name, &["ReplicaSet/web-1", "Deployment/web"], "small-1", hour(day));
            pod.container("app", |_| 0.1, |_| 100.0).throttled("app", if number == 0 { 0.0 } else { 0.25 });
        }
    }
    let store = MetricsStore::prometheus(&history.named_after(&CLUSTER));
    let (gateway, _) = switchable(&store);
    for (how, url) in [("auto", &store.url), ("range", &gateway.url)] {
        let instance = instance(&format!("{} --prometheus-read {how}", source(url)), &Clock::default());
        RUNTIME.block_on(instance.collect());
        let shares = days.map(|(day, _)| {
            let slot = slot_at(hour(day).start + HOUR / 2);
            let web = WorkloadId::new("shop", "Deployment", "web");
            let slots = slot..slot + 1;
            RUNTIME.block_on(instance.store.usage(&web, &slots)).unwrap()["app"].at(Column::Throttled, slot)
        });
        assert_eq!(shares, [Some(0.0), Some(0.25), Some(0.25), Some(0.25)], "{how}");
    }
    let longest = gateway.take_calls().iter().map(|call| call.parameter("query").len()).max().unwrap();
    assert!(longest <= 16 << 10, "VictoriaMetrics would refuse a query of {longest} bytes");
}

#[test]
fn advice_freezes_while_prometheus_is_down() {
    let gateway = Gateway::start(|_| Reply::Forward(PROMETHEUS.url.clone()));
    let clock = Clock::default();
    let instance = instance(&source(&gateway.url), &clock);
    RUNTIME.block_on(instance.collect());
    drop(gateway);
    clock.advance(3 * HOUR);
    RUNTIME.block_on(instance.collect());

    let web = advice(&instance, &WorkloadId::new("shop", "Deployment", "web"));
    assert_eq!(json!(web.recommended), web_answer());
    assert_eq!(web.notices.iter().map(|notice| notice.code).collect::<Vec<_>>(), [NoticeCode::StaleData]);
    assert!(
        instance
            .checks()
            .iter()
            .any(|check| check.verdict == Verdict::Failed && check.finding.contains("did not answer"))
    );
}

#[test]
fn pages_never_query_prometheus() {
    let gateway = Gateway::start(|_| Reply::Forward(PROMETHEUS.url.clone()));
    let server = Server::start(&format!("serve {}", source(&gateway.url)));
    server.wait_for("/workloads/shop/Deployment/web", "832Mi");
    gateway.take_calls();
    for page in
        ["/", "/workloads", "/workloads/shop/Deployment/web?term=short", "/diagnostics", "/api/v1/recommendations.json"]
    {
        assert_eq!(server.get(page).0, 200);
    }
    // A refresh may fall due meanwhile, but it reads only the last hours.
    assert!(gateway.take_calls().iter().filter_map(|call| call.range()).all(|(start, end)| end - start < 3 * HOUR));
}

/// metrics-server needs real kubelets, so a CRD of the same name and shape stands in for it.
#[test]
fn without_prometheus_the_metrics_api_is_sampled() {
    CLUSTER.kubectl("create namespace sampled");
    let flags = format!("{} --namespace sampled", kubeconfig(User::Admin));
    scan(&flags).fails_with("metrics.k8s.io cannot be read: it is not installed");

    let mut kind = plimsoll_end2end::custom_kind("metrics.k8s.io/v1beta1", "PodMetrics");
    kind["metadata"]["name"] = "pods.metrics.k8s.io".into();
    kind["spec"]["names"]["plural"] = "pods".into();
    CLUSTER.apply(&kind.to_string());

    CLUSTER.kubectl("run app --image=app -n sampled");
    let report = |memory: &str| {
        let containers = json!([{"name": "app", "usage": {"cpu": "250000000n", "memory": memory}}]);
        let metadata = json!({"name": "app", "namespace": "sampled"});
        CLUSTER.apply(
            &json!({
                "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": metadata,
                "containers": containers
            })
            .to_string(),
        );
    };
    report("409600Ki");
    assert_contains(scan(&flags).ok().stderr, "Peaks between samples, throttling, restarts");

    let clock = Clock::default();
    let instance = instance(&flags, &clock);
    for slot in 0..250 {
        RUNTIME.block_on(instance.collect());
        if slot == 100 {
            report("500Mi");
            RUNTIME.block_on(instance.collect());
            report("400Mi");
        }
        clock.advance(300);
    }
    let advice = advice(&instance, &WorkloadId::new("sampled", "Pod", "app"));
    // 500 MiB plus the usual margins, and 15% for sampling.
    assert_eq!(json!(advice.recommended), resources(0.31, None, 688, None));
    assert!(advice.notices.iter().any(|notice| notice.code == NoticeCode::SampledUsage));
}
