//! History that is missing, late or wrong.

use std::sync::LazyLock;

use plimsoll_cluster::Json;
use plimsoll_common::clock::Clock;
use plimsoll_end2end::MetricsStore;
use plimsoll_end2end::shop::{self, HOUR};
use serde_json::{Value, json};

use crate::client::column;
use crate::support::*;

const WEB: &str = "/workloads/shop/Deployment/web";

/// It has nothing for the six hours around `web`'s spike.
static HOLED: LazyLock<MetricsStore> = LazyLock::new(|| {
    let spike = shop::web_spike(*ANCHOR);
    MetricsStore::prometheus(&web_history().map(|series| [series.during(|time| (time - spike).abs() > 3 * HOUR)]))
});

#[track_caller]
fn assert_nothing_is_lowered(flags: &str) {
    let web = scan(flags).container("web", "app");
    assert_eq!(web["recommended"], web["current"]);
    assert_notice(&web, "history-hole", "nothing is lowered");
}

#[test]
fn a_hole_lowers_nothing_until_the_next_scan_finds_it_filled() {
    let (gateway, switch_to) = switchable(&HOLED);
    let database = Database::new();
    let flags = format!("{} --database {}", source(&gateway.url), database.url);
    assert_nothing_is_lowered(&flags);
    switch_to(&PROMETHEUS);
    assert_eq!(scan(&flags).ok().web(), web_answer());
}

#[test]
fn a_server_asks_again_by_itself() {
    let (gateway, switch_to) = switchable(&HOLED);
    let server = Server::start(&format!("serve {}", source(&gateway.url)));
    server.wait_for(WEB, "History has a hole");
    assert_contains(&server.anonymous().get("/history/holes")[0]["namespaces"], "shop");
    switch_to(&PROMETHEUS);
    server.wait_for(WEB, "memory: 832Mi");
    assert_eq!(server.anonymous().get("/history/holes"), json!([]));
}

#[test]
fn a_permanent_hole_can_be_accepted() {
    let database = Database::new();
    let flags = format!("{} --database {}", source(&HOLED.url), database.url);
    let holes = || plimsoll(&format!("history holes -o json {flags}")).ok().json();
    assert_nothing_is_lowered(&flags);
    plimsoll(&format!("history accept 2020-01-01T00:00:00Z {flags}")).fails_with("No open hole");
    plimsoll(&format!("history accept {} {flags}", holes()[0]["start"].text())).ok();
    assert_eq!(holes(), json!([]));
    // Without the spike the peak is 346 MiB.
    assert_eq!(scan(&flags).ok().web(), resources(0.34, None, 448, Some(2048)));
}

#[test]
fn a_late_peak_is_read_and_stays_until_it_is_forgotten_on_the_record() {
    let at = Clock::default().now() - HOUR;
    let late = MetricsStore::prometheus(&web_history().map(|mut series| {
        if series.metric == "container_memory_working_set_bytes" {
            let peak = series.samples.iter_mut().filter(|sample| (sample.0 - at).abs() < 100);
            for sample in peak {
                sample.1 = f64::from(1000 << 20);
            }
        }
        [series]
    }));
    let (gateway, switch_to) = switchable(&PROMETHEUS);
    let database = Database::new();
    let flags = format!("{} --database {}", source(&gateway.url), database.url);
    let request = || scan(&flags).ok().web()["memory_request_bytes"].as_u64().unwrap() >> 20;
    assert_eq!(request(), 832);
    for store in [&late, &*PROMETHEUS] {
        switch_to(store);
        assert_eq!(request(), 1152);
    }
    plimsoll(&format!("history forget shop {flags}")).ok();
    assert_eq!(request(), 832);

    let server = Server::start(&format!("serve {flags}"));
    let api = server.anonymous();
    server.wait_for(WEB, "memory: 832Mi");
    assert_eq!(api.call("POST", "/history/forgettings", json!({"namespace": "*"})), (204, Value::from("")));
    assert_eq!(column(&api.get("/audit?q=history.forgotten"), "action"), ["history.forgotten"; 2]);
}
