//! `plimsoll scan` on the test cluster. Expected values are worked out by hand from `end2end/src/shop.rs`.

use std::sync::LazyLock;

use plimsoll_engine::quantity;
use serde_json::{Value, json};

use crate::support::*;

pub static SCAN: LazyLock<Output> = LazyLock::new(|| scan(&source(&PROMETHEUS.url)).ok());

#[test]
fn history_follows_the_workload_across_a_rollout_and_keeps_a_one_sample_peak() {
    let web = SCAN.container("web", "app");
    assert_eq!((&web["namespace"], &web["kind"]), (&json!("shop"), &json!("Deployment")));
    assert_eq!(web["current"], resources(1.0, None, 2048, Some(2048)));
    assert_eq!(web["recommended"], web_answer());
    assert_eq!(web["coverage"]["observed_seconds"], 15 * 86_400);
    assert_eq!(web["replay"]["memory_over_limit_intervals"], 0);
    assert_eq!(web["notices"], json!([]));
}

#[test]
fn terms_and_profiles_can_be_chosen() {
    // The week's peak is 346 MiB; the 99th percentile is hour 23's 280m, and 20%, 53m and 10m more is 399m.
    let web = scan(&format!("{} --term Medium --profile performance", source(&PROMETHEUS.url))).ok().web();
    assert_eq!((&web["memory_request_bytes"], &web["memory_limit_bytes"]), (&json!(512 << 20), &json!(2048_u64 << 20)));
    assert_eq!(web["cpu_request_cores"], 0.4);
}

#[test]
fn memory_limits_are_sized_only_for_those_who_ask() {
    // 700 MiB plus 50%, 64 MiB, and one and a half times the 378 MiB or so from the median to the spike.
    let web = scan(&format!("{} --memory-limits size", source(&PROMETHEUS.url))).ok().web();
    assert_eq!(web, resources(0.34, None, 832, Some(1696)));
}

#[test]
fn every_kind_of_workload_is_listed_once() {
    let rows = SCAN.json()["containers"].take();
    let name = |row: &Value| ["kind", "workload", "container"].map(|part| row[part].as_str().unwrap()).join("/");
    let mut names: Vec<_> = rows.as_array().unwrap().iter().map(name).collect();
    names.sort();
    assert_eq!(
        names.join(" "),
        "CronJob/ping/ping CronJob/report/report DaemonSet/agent/agent Deployment/api/api Deployment/events-broker/app \
         Deployment/fresh/app Deployment/ledger/jvm Deployment/web/app Deployment/web/logs Deployment/web/migrate \
         Deployment/web/proxy Job/import/import Pod/toolbox/shell Rollout/canary/app StatefulSet/cache/cache"
    );
}

#[test]
fn sidecars_init_containers_and_overhead_add_up_as_the_quota_controller_adds_them() {
    let flags = format!("{} --exclude-namespace=back*", source(&PROMETHEUS.url));
    let requested = scan(&flags).ok().json()["summary"]["totals"]["requested"].take();
    let used = CLUSTER.get("quota compute -n shop")["status"]["used"].take();
    let quota = |name: &str| quantity::parse(used[name].as_str().unwrap()).unwrap();
    assert!((requested["cores"].as_f64().unwrap() - quota("requests.cpu")).abs() < 1e-9, "{requested} {used}");
    assert_eq!(requested["bytes"], quota("requests.memory"));

    assert_eq!(SCAN.container("web", "logs")["recommended"], resources(0.045, None, 112, None));
    assert_notice(&SCAN.container("web", "proxy"), "injected-sidecar", "left out of the YAML");
}

#[test]
fn oom_kills_count_once_and_only_inside_the_window_and_a_restart_doubles_no_peak() {
    let cache = SCAN.container("cache", "cache");
    assert_notice(&cache, "oom-killed", "2 times at a limit of 512 MiB");
    // Adding the dead container's 400 MiB to the new one's would have given 928 MiB.
    assert_eq!(cache["recommended"], resources(0.07, None, 624, Some(832)));
}

#[test]
fn an_hpa_holds_the_request_and_throttling_raises_the_limit() {
    let api = SCAN.container("api", "api");
    assert_eq!(api["recommended"], resources(0.5, Some(0.9), 288, None));
    assert_notice(&api, "hpa-scale-point", "which is 400m");
    assert_notice(&api, "cpu-throttled", "100% of the time");
}

#[test]
fn a_jvm_keeps_room_for_its_start_and_its_heap() {
    let ledger = SCAN.container("ledger", "jvm");
    // 700 MiB plus 50%, 32% for the six days of a fortnight that were not seen, and 64 MiB. The heap needs 1280 MiB.
    assert_eq!(ledger["recommended"], resources(1.75, Some(1.75), 1344, Some(1344)));
    assert_notice(&ledger, "startup-cpu", "1.75 cores, against 100m");
}

#[test]
fn cron_jobs_are_sized_by_their_runs_unless_those_are_too_short_to_see() {
    let report = SCAN.container("report", "report");
    assert_eq!(report["recommended"], resources(0.9, None, 496, None));
    assert_eq!(report["coverage"]["runs"], 15);
    let ping = SCAN.container("ping", "ping");
    assert_eq!(ping["recommended"], Value::Null);
    assert_notice(&ping, "runs-too-short", "15 of 15 runs");
    assert_eq!(ping["current"], resources(0.2, None, 256, None), "the LimitRange's defaults");
}

#[test]
fn custom_owners_are_followed() {
    assert_eq!(SCAN.container("canary", "app")["recommended"], resources(0.12, None, 240, None));
    assert_notice(&SCAN.container("events-broker", "app"), "managed-by-owner", "Broker events");
    assert_eq!(SCAN.container("toolbox", "shell")["recommended"], resources(0.12, None, 240, None));
}

#[test]
fn a_daemon_set_is_sized_for_its_largest_pod_within_the_limit_range() {
    let agent = SCAN.container("agent", "agent");
    assert_eq!(agent["recommended"], resources(0.025, None, 928, None));
    assert_notice(&agent, "uneven-pods", "800 MiB of memory and the smallest 100 MiB");
}

#[test]
fn a_new_workload_gets_no_number_but_a_time() {
    let fresh = SCAN.container("fresh", "app");
    assert_eq!(fresh["recommended"], Value::Null);
    assert_notice(&fresh, "insufficient-data", "There will be a number in about 1");
}

#[test]
fn the_table_and_csv_carry_the_same_numbers() {
    let output = |format| {
        plimsoll(&format!(
            "scan -o {format} --cpu-price 0,05 --memory-price 0.01 --currency eur {}",
            source(&PROMETHEUS.url)
        ))
        .ok()
        .stdout
    };
    assert_contains(
        output("CSV"),
        "shop,Deployment,web,app,2,long,cost,1,,2147483648,2147483648,0.34,,872415232,2147483648,,,,,,,,,,\n",
    );
    let table = output("table").split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&table, "shop Deployment/web app 2 1 → 340m - 2Gi → 832Mi 2Gi");
    assert_contains(&table, "worth €");
}

#[test]
fn bad_flags_name_their_cause() {
    scan("").fails_with("no cluster was found");
    scan("--kubeconfig missing.yaml").fails_with("missing.yaml");
    scan("--demo --term weekly").fails_with("short, medium, long");
    scan("--demo --long-term-days 3").fails_with("from 7 to 93");
    scan("--long-term-days 35d --retention-days 20").fails_with("at least the long term");
    scan("--database mysql://db").fails_with("sqlite:// or postgres://");
    scan("--prometheus-matcher prod").fails_with("label=value");
}
