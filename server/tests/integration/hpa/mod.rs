//! Advice for HPAs: from Prometheus to the cluster and back.

mod applying;
mod controller;
mod following;

use std::f64::consts::TAU;
use std::sync::LazyLock;

use plimsoll_end2end::shop::DAY;
use plimsoll_end2end::{Cluster, History, MetricsStore, User};
use serde_json::{Value, json};

use crate::support::*;
use crate::team::Team;

/// One pod's cores, which peak at a fifth of its request.
fn cores(time: i64) -> f64 {
    0.015 + 0.005 * (time as f64 / DAY as f64 * TAU).sin()
}

static USAGE: LazyLock<MetricsStore> = LazyLock::new(|| {
    deploy(&CLUSTER, &["hpa-order", "hpa-git", "hpa-stop", "tree-edit", "tree-check", "team-rules", "team-snooze"])
});

/// Deploys `web` in each namespace, and returns eight days of its two pods.
fn deploy(cluster: &Cluster, namespaces: &[&'static str]) -> MetricsStore {
    let mut history = History::default();
    for &namespace in namespaces {
        cluster.kubectl(&format!("create namespace {namespace}"));
        cluster.apply(&deployment(&Team(namespace)).to_string());
        cluster.wait_for_pods(namespace, 2);
        for name in ["web-1-a", "web-1-b"] {
            let times = *ANCHOR - 8 * DAY + 30..*ANCHOR + DAY / 8;
            history.pod(namespace, name, &["ReplicaSet/web-1", "Deployment/web"], "large-1", times).container(
                "app",
                cores,
                |_| 20.0,
            );
        }
    }
    MetricsStore::prometheus(&history.named_after(cluster))
}

/// Its pods request 100m, and the memory that they are advised.
pub fn deployment(team: &Team) -> Value {
    let mut web = team.deployment("web");
    web["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "100m", "memory": "96Mi"}});
    web
}

/// For `web`: 2 to 4 replicas at 50%. The test cluster has no metrics for it, so it leaves the count alone.
pub fn hpa(namespace: &str) -> Value {
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}});
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web", "namespace": namespace},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "minReplicas": 2, "maxReplicas": 4, "metrics": [{"type": "Resource", "resource": cpu}],
        },
    })
}

/// The target, the minimum and the maximum.
fn settings(object: &Value) -> [u32; 3] {
    let settings = plimsoll_changes::hpa::live(object);
    [settings.cpu_targets["*"], settings.min_replicas, settings.max_replicas]
}

pub fn live(namespace: &str) -> [u32; 3] {
    settings(&CLUSTER.get(&format!("hpa web -n {namespace}")))
}

pub fn source(namespace: &str) -> String {
    format!("{} --namespace={namespace} --prometheus-url={}", kubeconfig(User::Admin), USAGE.url)
}

#[test]
fn a_trace_gives_advice_from_its_first_week_and_from_all_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let [trace, out] = ["trace.csv", "out.csv"].map(|name| folder.path().join(name).display().to_string());
    let start = 1_700_006_400;
    let rows = |name: &str, days: i64| -> String {
        (0..days * 1440)
            .map(|minute| format!("{name},{},{:.3}\n", start + minute * 60, cores(minute * 60) * 2000.0))
            .collect()
    };
    std::fs::write(
        &trace,
        format!("series,timestamp,cpu_cores\n{}{}{}", rows("long", 9), rows("short", 2), rows("week", 7)),
    )
    .unwrap();
    let command = format!("backtest {trace} --hpa request=1000m,Target=50%,min=3,max=200");
    let answer = plimsoll(&format!("{command} --decisions {out} -o json")).ok().json();
    let row = |name: &str, days: i64| format!("{name},{},1,82,3,200\n", start + days * DAY);
    let header = "series,timestamp,cpu_request_cores,target_percent,min_replicas,max_replicas\n".to_owned();
    assert_eq!(
        std::fs::read_to_string(&out).unwrap(),
        [header, row("long", 7), row("long", 9), row("week", 7)].concat()
    );
    assert_eq!(answer["unscored"], json!(["short", "week"]));
    let score = find(&answer["scores"], json!({"rule": "plimsoll", "series": 1, "more_points": 0.0}));
    assert!((score["cores_ratio"].as_f64().unwrap() - 50.0 / 82.0).abs() < 0.03, "{score}");

    plimsoll(&command.replace(",max=200", "")).fails_with("max is missing");
    plimsoll(&command.replace("max=200", "max=2")).fails_with("max is a whole number from 3");
    std::fs::write(&trace, "series,timestamp,cpu_cores\nweb,1000000000,1\nweb,4000000000,1").unwrap();
    plimsoll(&command).fails_with("spans more than");
}
