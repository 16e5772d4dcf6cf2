//! Measures Kruize's routes on one `plimsoll serve` process with SQLite: `kruize_bench BINARY EXPERIMENTS...`.
//! Each experiment has two containers and 15 days of the published samples, with one recommendation for 24 results.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use plimsoll_end2end::kruize_samples::{self as samples, request};
use plimsoll_end2end::{eventually, free_port};
use serde_json::{Value, json};

const BATCH: usize = 100;
const NAME: &str = "NAME-OF-THE-EXPERIMENT";

fn main() {
    let mut arguments = std::env::args().skip(1);
    let binary = arguments.next().expect("usage: kruize_bench BINARY EXPERIMENTS...");
    let [first, second] = ["advisor-backend-api", "cert-manager-openshift-routes-gpu"]
        .map(|name| samples::rows(&format!("container/recommendations/{name}.csv.gz")));
    let object = |index: usize| {
        let containers = [("a", &first[index]), ("b", &second[index])]
            .map(|(name, row)| json!({"container_name": name, "metrics": samples::metrics(row)}));
        json!({"type": "deployment", "name": "web", "namespace": "shop", "containers": containers})
    };
    let ends: Vec<_> = first.iter().map(|row| row["timezone"].clone()).collect();
    let records: Vec<_> =
        ends.iter().enumerate().map(|(index, end)| samples::record(NAME, end, object(index)).to_string()).collect();

    println!(
        "experiments | batches of | results | results/s | bytes a result | updateRecommendations p95 | peak memory"
    );
    for count in arguments.map(|count| count.parse().expect("a number of experiments")) {
        for is_mixed in [false, true] {
            measure(&binary, count, is_mixed, &object(0), &records, &ends);
        }
    }
}

/// A batch holds one experiment's next hundred results or, if `is_mixed`, the next result of a hundred experiments.
fn measure(binary: &str, count: usize, is_mixed: bool, object: &Value, records: &[String], ends: &[String]) {
    let folder = tempfile::tempdir().unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = Command::new(binary);
    command
        .args(["serve", "--auth=none", "--listen", &address])
        .env_clear()
        .env("HOME", folder.path())
        .current_dir(&folder)
        .stderr(Stdio::null());
    let mut server = command.spawn().unwrap();
    let client = reqwest::blocking::Client::builder().no_gzip().build().unwrap();
    eventually("it serves", || client.get(format!("http://{address}/health")).send().ok());
    let post = |path: &str, body: String| {
        let started = Instant::now();
        let response = client.post(format!("http://{address}/{path}")).body(body).send().unwrap();
        let status = response.status();
        let text = response.text().unwrap();
        assert_eq!(status, 201, "{text}");
        started.elapsed()
    };
    post("createPerformanceProfile", request("profiles/resource_optimization_openshift.json").to_string());
    for value in 0..count {
        post("createExperiment", samples::experiment(&format!("e{value}"), object).to_string());
    }

    let total = count * records.len();
    let order: Vec<_> = (0..total)
        .map(|n| if is_mixed { (n % count, n / count) } else { (n / records.len(), n % records.len()) })
        .collect();
    let batch = |pairs: &[(usize, usize)]| {
        pairs
            .iter()
            .map(|&(value, index)| records[index].replace(NAME, &format!("e{value}")))
            .collect::<Vec<_>>()
            .join(",")
    };
    let pushing: Duration = order.chunks(BATCH).map(|pairs| post("updateResults", format!("[{}]", batch(pairs)))).sum();
    let asked = (0..count).flat_map(|experiment| {
        ends.iter()
            .rev()
            .step_by(24)
            .map(move |end| format!("updateRecommendations?experiment_name=e{experiment}&interval_end_time={end}"))
    });
    let mut latencies: Vec<_> = asked.map(|path| post(&path, String::new())).collect();
    latencies.sort();

    let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    let peak_kib: usize =
        status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next()?.parse().ok()).unwrap();
    server.kill().and(server.wait()).unwrap();
    // The write-ahead log is reused, so it does not grow with the results.
    let bytes = tokio::runtime::Runtime::new().unwrap().block_on(async {
        sqlx::any::install_default_drivers();
        let pool = sqlx::AnyPool::connect(&format!("sqlite://{}/plimsoll.db", folder.path().display())).await.unwrap();
        sqlx::query_scalar::<_, i64>("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            .fetch_one(&pool)
            .await
            .unwrap()
    });
    println!(
        "{count} | {} | {total} | {:.0} | {} | {:.1} ms | {} MiB",
        if is_mixed { "many experiments" } else { "one experiment" },
        total as f64 / pushing.as_secs_f64(),
        bytes as usize / total,
        latencies[latencies.len() * 95 / 100].as_secs_f64() * 1000.0,
        peak_kib / 1024,
    );
}
