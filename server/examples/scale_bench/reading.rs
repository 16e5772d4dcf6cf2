//! Times the server as its readers see it.

use std::time::{Duration, Instant};

use plimsoll_end2end::Process;
use serde_json::json;

use crate::api_server::ApiServer;
use crate::objects;

const READERS: usize = 20;
const READS_EACH: usize = 10;
const READS_ALONE: usize = 40;
const PATIENCE: Duration = Duration::from_secs(600);
const PAGES: &str = "/ /workloads /workloads?q=app-1&sort=name /workloads/team-{n}/ReplicaSet/app-{n}00 /namespaces \
    /namespaces/team-{n} /nodes /nodes/named/node-{n} /nodes/plan /experiments /changes /buffers /scalers /gpus /idle \
    /notifications /reports /diagnostics /sleep /teams /teams?period=12m /teams?by=workload&period=12m \
    /savings?period=12m";

pub struct Reader<'a> {
    client: reqwest::blocking::Client,
    address: &'a str,
    server: &'a Process,
    teams: usize,
    started: Instant,
}

fn p95(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() * 95 / 100]
}

impl<'a> Reader<'a> {
    pub fn new(address: &'a str, server: &'a Process, teams: usize) -> Self {
        let client = reqwest::blocking::Client::builder().timeout(None).build().unwrap();
        Self { client, address, server, teams, started: Instant::now() }
    }

    fn get(&self, path: &str) -> reqwest::Result<String> {
        self.client.get(format!("http://{}{path}", self.address)).send()?.text()
    }

    fn time(&self, page: &str, number: usize) -> Duration {
        let started = Instant::now();
        let url = format!("http://{}{}", self.address, page.replace("{n}", &(number % self.teams).to_string()));
        let answer = self.client.get(url).send().unwrap();
        assert!(answer.status().is_success() || answer.status() == 503, "{page}: {}", answer.status());
        answer.bytes().unwrap();
        started.elapsed()
    }

    /// Returns the slowest answer.
    fn wait_until(&self, path: &str, pause: Duration, is_there: impl Fn(&str) -> bool) -> Duration {
        let (started, mut slowest) = (Instant::now(), Duration::ZERO);
        loop {
            let asked = Instant::now();
            if self.get(path).is_ok_and(|page| is_there(&page)) {
                return slowest;
            }
            slowest = slowest.max(asked.elapsed());
            assert!(started.elapsed() < PATIENCE, "{path} does not get there");
            std::thread::sleep(pause);
        }
    }

    pub fn time_start(&self, clusters: &[&str]) {
        let has_advice = |page: &str| page.contains("/ReplicaSet/app-");
        let wait = |name| {
            let path = format!("/clusters/{name}/workloads?namespace=team-0&show=savings");
            self.wait_until(&path, Duration::from_millis(200), has_advice)
        };
        let slowest = clusters.iter().map(wait).max().unwrap_or_default();
        println!(
            "  advice {:.1?} after a start; the slowest page meanwhile took {slowest:.0?}",
            self.started.elapsed()
        );
    }

    pub fn time_pages(&self) {
        let started = Instant::now();
        let first_views: Vec<_> = PAGES.split_whitespace().map(|page| (page, self.time(page, 0))).collect();
        self.wait_until("/nodes/plan", Duration::from_millis(200), |page| page.contains("/nodes/named/"));
        println!("  the node plan is there {:.1?} after the first view", started.elapsed());
        for (page, first) in first_views {
            let alone = p95((0..READS_ALONE).map(|number| self.time(page, number)).collect());
            let cpu_before = self.server.cpu_seconds();
            let crowded = p95(std::thread::scope(|scope| {
                let reads = |reader| (0..READS_EACH).map(|turn| self.time(page, reader * READS_EACH + turn)).collect();
                let readers: Vec<_> = (0..READERS).map(|reader| scope.spawn(move || reads(reader))).collect();
                readers.into_iter().flat_map(|reader| -> Vec<_> { reader.join().unwrap() }).collect()
            }));
            let cpu = (self.server.cpu_seconds() - cpu_before) * 1000.0 / (READERS * READS_EACH) as f64;
            println!(
                "  {page}: first {first:.0?}, p95 {alone:.0?} alone and {crowded:.0?} among {READERS}, CPU {cpu:.1} ms"
            );
        }
    }

    /// From a new rule on one workload to a page that follows it.
    pub fn time_edits(&self, api_server: &ApiServer) {
        let mut times = [1, 2, 3, 4, 5, 6, 7, 8, 9].map(|index| {
            std::thread::sleep(Duration::from_millis(1100));
            let mut edited = objects::replica_set(index);
            edited["metadata"]["annotations"] = json!({"plimsoll.io/misspelt": "true"});
            let started = Instant::now();
            api_server.annotate(&edited);
            let path = format!("/workloads/{}", objects::workload(index).key());
            self.wait_until(&path, Duration::from_millis(20), |page| page.contains("misspelt"));
            started.elapsed()
        });
        times.sort();
        println!("  from an edit to its advice {:.0?}, and at most {:.0?}", times[4], times[8]);
    }

    /// A new database has each workload's history read once, which is no part of steady running.
    pub fn wait_for_idle_list(&self) {
        self.wait_until("/api/v1/idle", Duration::from_secs(5), |list| list.contains(r#""unmeasured":0"#));
        println!("  the list of idle workloads is whole {:.0?} after the start", self.started.elapsed());
    }

    pub fn weigh_answers(&self) {
        let metrics = self.get("/metrics").unwrap();
        println!("  /metrics has {} lines and {} KB", metrics.lines().count(), metrics.len() / 1000);
        let lag = metrics.lines().filter(|line| line.starts_with("plimsoll_collection_lag_seconds"));
        let lag = lag.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).fold(0.0, f64::max);
        assert!((1.0..900.0).contains(&lag), "collection does not keep up: it is {lag} s behind");
        let page = self.get("/").unwrap();
        let assets = page.split_once("/app.js").and_then(|(head, _)| head.rsplit('\'').next());
        let Some(assets) = assets else { return };
        let bundle = self.client.get(format!("http://{}{assets}/app_bg.wasm", self.address));
        let bundle = bundle.header("accept-encoding", "br").send().unwrap().error_for_status().unwrap();
        println!("  the WASM bundle is sent as {} KB", bundle.bytes().unwrap().len() / 1000);
    }
}
