//! The ways in which real scrape configurations label, duplicate and drop series.

use plimsoll_end2end::shop::DAY;
use plimsoll_end2end::{History, MetricsStore, Series};
use serde_json::Value;

use crate::support::*;

/// `scan` and `doctor` on `web`'s history, changed series by series.
fn observe<I: IntoIterator<Item = Series>>(flags: &str, change: impl Fn(Series) -> I) -> (Output, Output) {
    observe_history(flags, &web_history().map(change))
}

fn observe_history(flags: &str, history: &History) -> (Output, Output) {
    let store = MetricsStore::prometheus(history);
    let flags = format!("{} {flags}", source(&store.url));
    (scan(&flags), plimsoll(&format!("doctor -o json {flags}")))
}

fn cadvisor_only(change: impl Fn(Series) -> Series) -> impl Fn(Series) -> [Series; 1] {
    move |series| [if series.is_cadvisor() { change(series) } else { series }]
}

#[test]
fn the_old_label_names_are_detected_and_shown() {
    let (scan, doctor) =
        observe("", cadvisor_only(|series| series.renaming("pod", "pod_name").renaming("container", "container_name")));
    assert_eq!(scan.ok().web(), web_answer());
    assert_contains(doctor.check("Labels"), "cAdvisor: namespace, pod_name, container_name");
}

#[test]
fn other_label_names_can_be_given() {
    let (scan, _) = observe(
        "--prometheus-labels namespace,k8s_pod,container",
        cadvisor_only(|series| series.renaming("pod", "k8s_pod")),
    );
    assert_eq!(scan.ok().web(), web_answer());
}

#[test]
fn exported_labels_win_over_the_scrapers_own() {
    let (scan, doctor) = observe("", |series| {
        let exported = ["namespace", "pod", "container"].into_iter().fold(series, |series, label| {
            series.renaming(label, &format!("exported_{label}")).with(label, "monitoring")
        });
        [exported]
    });
    assert_eq!(scan.ok().web(), web_answer());
    assert_contains(doctor.check("Labels"), "kube-state-metrics: exported_namespace, exported_pod");
}

#[test]
fn usage_that_names_no_container_is_reported_and_not_read_as_zero() {
    let (scan, doctor) = observe("", |series| [series.with("container", "")]);
    assert_eq!(scan.fails_with("only 0 of 2 pods have series that name a container").web(), Value::Null);
    assert_eq!(doctor.fails_with("1 check failed").check("Labels")["verdict"], "failed");
}

#[test]
fn no_job_name_is_assumed_and_copies_from_other_jobs_and_exporters_count_once() {
    let (scan, doctor) = observe("", |series| {
        let copy = series.clone().with("job", "cost-exporter").with("uid", "").with("id", "");
        [
            series.with("job", "integrations/kubernetes/cadvisor").with("node", "").with("address", "10.0.0.7:10250"),
            copy,
        ]
    });
    assert_eq!(scan.web(), web_answer());
    let used = |output: &Output| output.json()["summary"]["totals"]["used"]["bytes"].as_f64().unwrap();
    // Two pods, at 100% and 80% of a mean of 323 MiB.
    assert!((used(&scan) / f64::from(1 << 20) - 1.8 * 323.0).abs() < 1.0, "{}", used(&scan));
    assert_contains(doctor.check("Duplicate series"), "about 2 series");
}

#[test]
fn several_clusters_are_never_merged() {
    let history = web_history().map(|series| {
        let mut other = series.clone().with("cluster", "staging");
        for sample in other.samples.iter_mut() {
            sample.1 *= 3.0;
        }
        [series.with("cluster", "prod"), other]
    });
    let store = MetricsStore::prometheus(&history);
    assert_eq!(scan(&source(&store.url)).fails_with("--prometheus-matcher cluster=prod").web(), Value::Null);
    assert_eq!(scan(&format!("{} --prometheus-matcher cluster=prod", source(&store.url))).ok().web(), web_answer());
    scan(&format!("{} --prometheus-matcher cluster=prd", source(&store.url))).fails_with("Check --prometheus-matcher");
}

#[test]
fn without_owner_metrics_live_pods_are_sized_and_the_loss_is_named() {
    let mut history = History::default();
    history.pod("shop", "cache-0", &[], "large-1", *ANCHOR - 3 * DAY..*ANCHOR + DAY).container(
        "cache",
        |_| 0.04,
        |_| 400.0,
    );
    let (scan, doctor) = observe_history("", &history.map(|series| series.is_cadvisor().then_some(series)));

    let cache = scan.container("cache", "cache");
    assert_eq!(cache["recommended"], resources(0.07, None, 496, Some(512)));
    for name in [
        "container_memory_rss",
        "container_network_receive_bytes_total",
        "kube_pod_container_status_last_terminated_reason",
        "kube_pod_container_status_last_terminated_exitcode",
        "History",
    ] {
        assert_eq!(doctor.check(name)["verdict"], "degraded", "{name}");
    }
    assert_notice(&cache, "past-pods-missing", "kube_pod_owner");
    assert_contains(scan.ok().stderr, "warning: Prometheus has no kube_pod_owner. Past pods are missing");
    assert_contains(
        &doctor.ok().check("container_cpu_cfs_throttled_periods_total")["effect"],
        "Throttling goes unseen",
    );
}

#[test]
fn without_replica_set_owners_past_rollouts_are_found_by_name() {
    let (scan, _) = observe("", |series| (series.metric != "kube_replicaset_owner").then_some(series));
    assert_eq!(scan.ok().web(), web_answer());
}

#[test]
fn five_minute_scrapes_still_give_cpu() {
    let (scan, _) = observe("", cadvisor_only(|series| series.during(|time| time % 300 == 150)));
    assert_eq!(scan.ok().web(), web_answer());
}

#[test]
fn series_that_differ_in_a_label_are_copies_or_parts_or_else_declined() {
    let pairs = [
        ("cluster", ["", "edge"]),
        ("tenant_id", ["a", "b"]),
        ("region", ["", "eu"]),
        ("env", ["prod", "test"]),
        ("rack", ["a", "b"]),
    ];
    // One store holds every case, and the label `case` picks one.
    let store = MetricsStore::prometheus(&web_history().map(|series| {
        let series = series.during(|time| time > *ANCHOR - 2 * DAY);
        let mut all = Vec::new();
        for (label, values) in pairs {
            all.extend(values.map(|value| series.clone().with("case", label).with(label, value)));
        }
        let mut part = series.with("case", "cpu");
        if part.metric == "container_cpu_usage_seconds_total" {
            for sample in part.samples.iter_mut() {
                sample.1 /= 2.0;
            }
            all.extend(["cpu00", "cpu01"].map(|core| part.clone().with("cpu", core)));
        } else {
            all.push(part);
        }
        all.retain(|series| !series.samples.is_empty());
        all
    }));
    let case = |flags: &str| scan(&format!("{} --prometheus-matcher case={flags}", source(&store.url)));
    for (label, _) in pairs {
        let declined = case(label).fails_with("--prometheus-matcher");
        assert_contains(&declined.stderr, label);
        assert_eq!(declined.web(), Value::Null, "{label}");
    }
    for flags in ["cpu", "rack --prometheus-copy-label rack", "env --prometheus-matcher env=prod"] {
        // The spike is older than these two days, whose peak is 346 MiB.
        assert_eq!(case(flags).ok().web(), resources(0.34, None, 448, Some(2048)), "{flags}");
    }
}
