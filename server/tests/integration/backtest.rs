//! `plimsoll backtest`, and the same comparison on a workload's page.

use serde_json::json;

use crate::support::*;
use crate::team::ready;

#[test]
fn a_trace_gives_decisions_and_scores_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let [trace, out] = ["trace.csv", "out.csv"].map(|name| folder.path().join(name).display().to_string());
    let rows = |separator: &str, half: &str| -> String {
        let row = |slot: i64| {
            format!("{}\r\n", ["web", &(1_700_006_400 + slot * 300).to_string(), half, "1073741824"].join(separator))
        };
        (0..6 * 288).rev().map(row).collect()
    };
    for text in [
        format!("series,timestamp,cpu_cores,memory_bytes\n{}", rows(",", "0.5")),
        format!("\u{feff}Usage;;;\r\nSeries;Timestamp;CPU cores;Memory bytes\r\n;;;\r\n{}", rows(";", "0,5")),
    ] {
        std::fs::write(&trace, text).unwrap();
        let scores = plimsoll(&format!("backtest {trace} --model VPA --decisions {out} -o json")).ok().json();
        assert_eq!(
            std::fs::read_to_string(&out).unwrap(),
            "series,timestamp,cpu_request_cores,memory_request_bytes,memory_limit_bytes\n\
            web,1700092800,0.587,1238659775,1238659775\n"
        );
        let vpa = find(
            &scores["scores"],
            json!({"model": "vpa", "cpu_overrun": 0.0, "memory_limit_slack_bytes": 164_917_951.0}),
        );
        assert!((vpa["cpu_slack_cores"].as_f64().unwrap() - 0.087).abs() < 1e-9);
    }
    plimsoll(&format!("backtest {trace} --decisions {trace}")).fails_with("overwrite the trace");
    plimsoll(&format!("backtest {trace} --model vpa,krr --decisions {out}")).fails_with("one --model");
    std::fs::write(&trace, "series,timestamp,cpu_cores,memory_bytes\nweb,1700000000,much,1").unwrap();
    plimsoll(&format!("backtest {trace}")).fails_with("line 2, column cpu_cores");
}

#[test]
fn a_snapshot_and_the_page_score_a_workload_alike() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().display();
    plimsoll(&format!("snapshot {path} {}", source(&PROMETHEUS.url))).ok();
    let scores = plimsoll(&format!("backtest --snapshot {path} -n backoffice -o json")).ok().json()["scores"].take();
    // The DaemonSet's 5m is raised to KRR's 10m, and the other three use their 95th percentile all the time.
    let krr = find(&scores, json!({"model": "krr", "series": 4}));
    assert!((krr["cpu_slack_cores"].as_f64().unwrap() - 0.005).abs() < 1e-4, "{krr}");

    let server = ready(Server::start(&format!("serve --snapshot {path}")));
    let page = server.get("/workloads/backoffice/DaemonSet/agent/backtest").1;
    assert_contains(page.split(">KRR<").nth(1).unwrap().split("<td").nth(1).unwrap(), ">5m<");
    assert_contains(server.get("/workloads/backoffice/CronJob/report/backtest").1, "Nothing to score");
}
