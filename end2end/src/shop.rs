//! The workloads of `manifests/`, and a history for them that is simple enough to work out by hand.

use serde_json::json;

use crate::{Cluster, History, custom_kind, eventually};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;

/// The hour's start. Histories are laid out around it, and run on into the next day so that they stay fresh.
pub fn anchor() -> i64 {
    jiff::Timestamp::now().as_second() / HOUR * HOUR
}

/// A cluster of two nodes that runs the shop.
pub fn cluster() -> Cluster {
    let cluster = Cluster::start();
    cluster.add_node("small-1", "small", 8, 16);
    cluster.add_node("large-1", "large", 32, 128);
    cluster.apply(&custom_kind("argoproj.io/v1alpha1", "Rollout").to_string());
    cluster.apply(&custom_kind("example.com/v1", "Broker").to_string());
    cluster.apply(include_str!("../manifests/platform.yaml"));
    eventually("the injector is active", || {
        cluster
            .kubectl("run probe --image=probe --labels=mesh=true --dry-run=server -o yaml")
            .contains("proxy")
            .then_some(())
    });
    cluster.wait_for_quota("shop", "compute");
    cluster.apply(include_str!("../manifests/shop.yaml"));

    // No Argo or operator runs here, so what they would create is created for them.
    for (owner, kind, name) in
        [("rollout/canary", "ReplicaSet", "canary-6f7d8"), ("broker/events", "Deployment", "events-broker")]
    {
        let owner = cluster.get(&format!("{owner} -n backoffice"));
        let reference = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"], "controller": true,
        });
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": name}]}});
        let metadata = json!({"name": name, "namespace": "backoffice", "ownerReferences": [reference]});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        cluster.apply(&json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}).to_string());
    }
    cluster.wait_for_pods("shop", 6);
    cluster.wait_for_pods("backoffice", 5);
    cluster
}

/// The hour of a day whose tenth begins at the anchor, counted so that an hour includes its last second.
fn hour(anchor: i64, time: i64) -> f64 {
    ((time - 1 - anchor + 10 * HOUR).rem_euclid(DAY) / HOUR) as f64
}

/// When `web`'s memory touched 700 MiB, for one sample in the middle of a five-minute interval.
pub fn web_spike(anchor: i64) -> i64 {
    anchor - 9 * DAY + 150
}

/// `web` was rolled out five days ago. Its busier pod uses 50m + 10m and 300 MiB + 2 MiB for each hour of the day.
pub fn web_history(anchor: i64) -> History {
    let mut history = History::default();
    // Half a minute off the hour, so that no sample lies on the edge of an interval.
    let start = anchor - 16 * DAY + 30;
    let rollout = anchor - 5 * DAY + 30;
    let end = anchor + DAY;
    for (replica_set, times) in [("web-5d4c3b2a1", start..rollout), ("web-7f6e5d4c3", rollout..end)] {
        for (suffix, node, share) in [("aaaaa", "large-1", 1.0), ("bbbbb", "small-1", 0.8)] {
            let name = format!("{replica_set}-{suffix}");
            let owner = format!("ReplicaSet/{replica_set}");
            let mib = |time| if time == web_spike(anchor) { 700.0 } else { 300.0 + 2.0 * hour(anchor, time) };
            let mut pod = history.pod("shop", &name, &[&owner, "Deployment/web"], node, times.clone());
            pod.container("app", |time| share * (0.05 + 0.01 * hour(anchor, time)), |time| share * mib(time));
        }
    }
    history
}

pub fn history(anchor: i64) -> History {
    let mut history = web_history(anchor);
    let start = anchor - 16 * DAY + 30;
    let end = anchor + DAY;
    let week = anchor - 8 * DAY + 30..end;

    let mut sidecars = history.pod(
        "shop",
        "web-0a0a0a0a0-ccccc",
        &["ReplicaSet/web-0a0a0a0a0", "Deployment/web"],
        "small-1",
        week.clone(),
    );
    sidecars.container("logs", |_| 0.02, |_| 40.0).container("proxy", |_| 0.03, |_| 60.0);
    // The pod's own cgroup and its sandbox, which must not be counted.
    sidecars.container("", |_| 9.0, |_| 9000.0).container("POD", |_| 9.0, |_| 9000.0);

    add_cache(&mut history, anchor);

    let mut api = history.pod("shop", "api-1-a", &["ReplicaSet/api-1", "Deployment/api"], "large-1", week.clone());
    api.container("api", |_| 0.4, |_| 200.0).throttled("api", 0.3);
    api.state("kube_pod_container_resource_limits", &[("container", "api"), ("resource", "cpu")], |_| Some(0.6));

    let started = week.start;
    let mut ledger =
        history.pod("shop", "ledger-1-a", &["ReplicaSet/ledger-1", "Deployment/ledger"], "large-1", week.clone());
    ledger.container("jvm", |time| if time == started + 60 { 1.75 } else { 0.1 }, |_| 700.0);

    let mut fresh = history.pod(
        "shop",
        "fresh-1-a",
        &["ReplicaSet/fresh-1", "Deployment/fresh"],
        "small-1",
        anchor - 2 * HOUR + 30..end,
    );
    fresh.container("app", |_| 0.1, |_| 100.0).resident("app", 80.0).traffic(|_| 50_000.0);

    for (pod, node, mib) in [("agent-s", "small-1", 100.0), ("agent-l", "large-1", 800.0)] {
        history.pod("backoffice", pod, &["DaemonSet/agent"], node, week.clone()).container("agent", |_| 0.005, |_| mib);
    }
    for (pod, owners, container) in [
        ("canary-1-a", &["ReplicaSet/canary-1", "Rollout/canary"][..], "app"),
        ("events-broker-1-a", &["ReplicaSet/events-broker-1", "Deployment/events-broker"], "app"),
        ("toolbox", &[], "shell"),
    ] {
        history.pod("backoffice", pod, owners, "small-1", week.clone()).container(container, |_| 0.08, |_| 150.0);
    }

    // `report` runs for 90 seconds a day, and `ping` ends before any scrape.
    for begins in (start + 12 * HOUR..anchor).step_by(DAY as usize) {
        let [report, ping] =
            ["report", "ping"].map(|name| (format!("{name}-{}-a", begins / 60), format!("Job/{name}-{}", begins / 60)));
        let mut run = history
            .pod("backoffice", &report.0, &[&report.1, "CronJob/report"], "large-1", begins..begins + 90)
            .scraped_every(15);
        run.container("report", |_| 0.8, |time| 100.0 + 4.0 * (time - begins) as f64);
        history.pod("backoffice", &ping.0, &[&ping.1, "CronJob/ping"], "large-1", begins..begins + 5);
    }
    history
}

/// `cache` was OOM-killed before the window, and twice within it. Each dead container's series lingers a while.
fn add_cache(history: &mut History, anchor: i64) {
    let start = anchor - 16 * DAY + 30;
    let end = anchor + DAY;
    let kills = [anchor - 20 * DAY, anchor - 3 * DAY + 90, anchor - 2 * DAY + 90];
    let mut cache = history.pod("shop", "cache-0", &["StatefulSet/cache"], "large-1", start..end);
    for times in [start..kills[1] + 180, kills[1]..kills[2] + 180, kills[2]..end] {
        cache.incarnation("cache", times, |_| 0.04, |_| 400.0);
    }
    let so_far = |time| kills.into_iter().filter(move |&kill| kill <= time);
    let container = ("container", "cache");
    cache
        .state("kube_pod_container_status_restarts_total", &[container], |time| Some(so_far(time).count() as f64))
        .state("kube_pod_container_status_last_terminated_reason", &[container, ("reason", "OOMKilled")], |_| Some(1.0))
        .state("kube_pod_container_status_last_terminated_exitcode", &[container], |_| Some(137.0))
        .state("kube_pod_container_status_last_terminated_timestamp", &[container], |time| {
            so_far(time).max().map(|kill| kill as f64)
        })
        .state("kube_pod_container_resource_limits", &[container, ("resource", "memory")], |_| {
            Some(512.0 * 1024.0 * 1024.0)
        });
}
