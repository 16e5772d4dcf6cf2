//! Advice and plans that would have caused an outage, from real objects and series.

use std::sync::LazyLock;

use plimsoll_cluster::Json;
use plimsoll_end2end::shop::DAY;
use plimsoll_end2end::{Cluster, History, MetricsStore, PodHistory, custom_kind};
use serde_json::{Value, json};

use crate::support::*;
use crate::yard::Yard;

const RUNS: [&str; 3] = ["render-1001", "render-1002", "render-1003"];

fn guaranteed(mut container: Value) -> Value {
    let size = json!({"cpu": "500m", "memory": "4Gi"});
    json_patch::merge(&mut container, &json!({"name": "app", "image": "app", "resources": {"limits": size}}));
    json!({"spec": {"containers": [container]}})
}

/// Eight days of one pod of the Deployment `name`.
fn record(history: &mut History, namespace: &str, name: &str, series: impl Fn(&mut PodHistory)) {
    let pod = format!("{name}-1-a");
    let set = format!("ReplicaSet/{name}-1");
    let deployment = format!("Deployment/{name}");
    let times = *ANCHOR - 8 * DAY + 30..*ANCHOR + DAY;
    series(&mut history.pod(namespace, &pod, &[&set, &deployment], "node-0", times));
}

fn add_runtimes(yard: &Yard, history: &mut History) {
    let variable = |name: &str, value: &str| json!({"env": [{"name": name, "value": value}]});
    for (name, container) in [
        ("plain", json!({})),
        ("go", variable("GOMEMLIMIT", "3600MiB")),
        ("script", variable("NODE_OPTIONS", "--max-old-space-size=3072")),
        ("hidden", json!({"envFrom": [{"configMapRef": {"name": "options"}}]})),
        ("flagless", json!({"command": ["java", "-jar", "app.jar"]})),
    ] {
        yard.deploy(name, 1, 0, guaranteed(container));
        record(history, "default", name, |pod| _ = pod.container("app", |_| 0.1, |_| 300.0));
    }
}

fn add_misleading_memory(yard: &Yard, history: &mut History) {
    for name in ["killed", "cached", "absurd", "beyond"] {
        yard.deploy(name, 1, 0, guaranteed(json!({})));
    }
    let app = ("container", "app");
    let exits = |time: i64| (1..=6).map(|days| *ANCHOR - days * DAY).filter(move |&exit| exit <= time);
    record(history, "default", "killed", |pod| {
        let since_an_exit = |value: f64| move |time: i64| exits(time).next().map(|_| value);
        pod.container("app", |_| 0.1, |_| 300.0)
            .state("kube_pod_container_status_restarts_total", &[app], |time| Some(exits(time).count() as f64))
            .state("kube_pod_container_status_last_terminated_reason", &[app, ("reason", "Error")], since_an_exit(1.0))
            .state("kube_pod_container_status_last_terminated_exitcode", &[app], since_an_exit(137.0));
    });
    record(history, "default", "cached", |pod| {
        pod.container("app", |_| 0.1, |_| 4000.0).resident("app", 400.0);
        pod.state("kube_pod_container_resource_limits", &[app, ("resource", "memory")], |_| Some(4_294_967_296.0));
    });
    for (name, mib) in [("absurd", 1e294), ("beyond", 1e6)] {
        let glitch = |time: i64| if time == *ANCHOR - DAY + 150 { mib } else { 300.0 };
        record(history, "default", name, |pod| _ = pod.container("app", |_| 0.1, glitch));
    }
}

fn add_paused_scaled_object(yard: &Yard, history: &mut History) {
    yard.deploy("paused", 1, 1000, json!({}));
    let trigger = json!({"type": "cpu", "metricType": "Utilization", "metadata": {"value": "60"}});
    let object = json!({
        "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject",
        "metadata": {"name": "paused", "annotations": {"autoscaling.keda.sh/paused": "true"}},
        "spec": {"scaleTargetRef": {"name": "paused"}, "triggers": [trigger]},
    });
    yard.0.apply(&custom_kind("keda.sh/v1alpha1", "ScaledObject").to_string());
    yard.0.apply(&object.to_string());
    record(history, "default", "paused", |pod| _ = pod.container("app", |_| 0.2, |_| 100.0));
}

fn add_pod_minimum(yard: &Yard, history: &mut History) {
    yard.0.kubectl("create namespace bounded");
    let metadata = json!({"name": "pair", "namespace": "bounded"});
    let spec = json!({"limits": [{"type": "Pod", "min": {"memory": "1Gi"}}]});
    yard.0.apply(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": spec}).to_string());
    let mut pair = crate::team::Team("bounded").deployment("pair");
    let container = |name: &str| json!({"name": name, "image": name, "resources": {"requests": {"memory": "1Gi"}}});
    pair["spec"]["template"]["spec"]["containers"] = json!([container("left"), container("right")]);
    yard.0.apply(&pair.to_string());
    record(history, "bounded", "pair", |pod| {
        pod.container("left", |_| 0.1, |_| 100.0).container("right", |_| 0.1, |_| 100.0);
    });
}

fn add_queue(yard: &Yard, history: &mut History) {
    for (name, days) in RUNS.into_iter().zip(1_i64..) {
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app"}]}});
        let metadata = json!({"name": name, "labels": {"app": "render"}});
        let job =
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}});
        yard.0.apply(&job.to_string());
        let pod = format!("{name}-a");
        let owner = format!("Job/{name}");
        let start = *ANCHOR - days * DAY + 30;
        history.pod("default", &pod, &[&owner], "node-0", start..start + 1200).container(
            "app",
            |_| 0.8,
            |_| 100.0 * days as f64,
        );
    }
}

static SCAN: LazyLock<Output> = LazyLock::new(|| {
    let yard = Yard::with_nodes(4);
    let mut history = History::default();
    for add in [add_runtimes, add_misleading_memory, add_paused_scaled_object, add_pod_minimum, add_queue] {
        add(&yard, &mut history);
    }
    yard.0.wait_for_pods("default", 10);
    yard.0.wait_for_pods("bounded", 2);
    let store = MetricsStore::prometheus(&history.named_after(&yard.0));
    scan(&format!("{} --prometheus-url {}", yard.source(), store.url)).ok()
});

fn advised_mib(workload: &str, container: &str, field: &str) -> u64 {
    let row = SCAN.container(workload, container);
    row["recommended"][field].as_u64().unwrap_or_else(|| panic!("{row}")) >> 20
}

fn limit(workload: &str) -> u64 {
    advised_mib(workload, "app", "memory_limit_bytes")
}

#[test]
fn what_a_process_was_told_about_memory_bounds_a_guaranteed_limit() {
    // 300 MiB plus 82% and 64 MiB; GOMEMLIMIT and a tenth; the heap and a quarter; and twice what it has.
    assert_eq!(["plain", "go", "script", "hidden", "flagless"].map(limit), [624, 3968, 3840, 4096, 4096]);
}

#[test]
fn exit_code_137_lowers_no_limit_page_cache_raises_none_and_an_absurd_value_gives_no_advice() {
    assert_eq!(["killed", "cached"].map(limit), [4096; 2]);
    assert_notice(&SCAN.container("killed", "app"), "exit-137", "code 137 6 times");
    assert_notice(&SCAN.container("cached", "app"), "page-cache", "400 MiB");
    // A sample that no machine could give is dropped. One that only this cluster's nodes could not is refused.
    assert_eq!(limit("absurd"), limit("plain"));
    let beyond = SCAN.container("beyond", "app");
    assert_eq!(beyond["recommended"], Value::Null);
    assert_notice(&beyond, "implausible-usage", "no node has more");
}

#[test]
fn a_paused_scaled_object_and_a_pod_minimum_hold_requests() {
    let paused = SCAN.container("paused", "app");
    assert_eq!(paused["recommended"]["cpu_request_cores"], 1.0);
    assert_notice(&paused, "hpa-scale-point", "60%");
    let total: u64 = ["left", "right"].map(|name| advised_mib("pair", name, "memory_request_bytes")).iter().sum();
    assert!((1024..1100).contains(&total), "{total}");
}

#[test]
fn the_jobs_of_a_queue_are_sized_together() {
    assert_eq!(SCAN.container("render", "app")["coverage"]["runs"], RUNS.len());
    assert_eq!(advised_mib("render", "app", "memory_request_bytes"), 400);
}

#[test]
fn a_plan_keeps_attach_limits_and_puts_nothing_on_a_virtual_node() {
    const DRIVER: &str = "disk.example.com";
    let yard = Yard::with_nodes(2);
    let create = |version: &str, kind: &str, name: &str, spec: Value| {
        yard.0
            .apply(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string());
    };
    for (index, (app, closed)) in [("left", "node-1"), ("right", "node-0")].into_iter().enumerate() {
        let volumes = ["a", "b"].map(|letter| {
            let name = format!("{app}-{letter}");
            let size = json!({"storage": "1Gi"});
            let modes = ["ReadWriteOnce"];
            let csi = json!({"driver": DRIVER, "volumeHandle": name});
            create("v1", "PersistentVolume", &name, json!({"capacity": size, "accessModes": modes, "csi": csi}));
            let claim = json!({"volumeName": name, "accessModes": modes, "resources": {"requests": size}});
            create("v1", "PersistentVolumeClaim", &name, claim);
            json!({"name": name, "persistentVolumeClaim": {"claimName": name}})
        });
        // The scheduler can miss a binding that comes while it turns the pod down.
        yard.0.kubectl("wait pvc --all --for=jsonpath={.status.phase}=Bound --timeout=60s");
        yard.0.kubectl(&format!("cordon {closed}"));
        yard.deploy(app, 1, 100, json!({"spec": {"volumes": volumes}}));
        yard.0.wait_for_pods("default", index + 1);
        yard.0.kubectl(&format!("uncordon {closed}"));
    }
    assert_eq!(yard.plan()["removable"].items().len(), 1);

    for node in ["node-0", "node-1"] {
        let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": 3}});
        create("storage.k8s.io/v1", "CSINode", node, json!({"drivers": [driver]}));
    }
    let mut boundless = Cluster::node("boundless", "main", 10_000, 10_000);
    boundless["metadata"]["labels"]["type"] = "virtual-kubelet".into();
    yard.0.apply(&boundless.to_string());
    let plan = yard.plan();
    assert_eq!((&plan["removable"], plan["blocked"].items().len()), (&json!([]), 2), "{plan:#}");
}
