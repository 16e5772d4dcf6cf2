//! Measures one `plimsoll serve` on a large cluster with 15 days stored: `scale_bench BINARY CONTAINERS...`.

use std::time::{Duration, Instant};

use clap::Parser;
use plimsoll::cli::SourceOptions;
use plimsoll_common::clock::Clock;
use plimsoll_end2end::{Cluster, History, MetricsStore, Process, User, eventually, free_port};
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::{Day, days_before, days_touched, slot_at, slots_of};
use plimsoll_engine::usage::{PodReadings, Reading, Subject, Usage};
use plimsoll_model::{Basis, GIB, WorkloadId};
use plimsoll_store::{Span, Store, StoredBlock};
use serde_json::{Value, json};

// The binary's own, since recomputing is timed in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CONTAINERS: [&str; 2] = ["app", "proxy"];
const WORKLOADS_A_NAMESPACE: usize = 50;
const WORKLOADS_A_NODE: usize = 5;
const READERS: usize = 20;
const READS_EACH: usize = 10;
const PAGES: &str = "/ /workloads /workloads?q=app-1&sort=name /workloads/team-{n}/ReplicaSet/app-{n}00 /namespaces \
    /namespaces/team-{n} /nodes /nodes/named/node-{n} /nodes/plan /experiments /changes /buffers /scalers /gpus /idle \
    /notifications /reports /diagnostics";

fn workload(index: usize) -> WorkloadId {
    let team = index / WORKLOADS_A_NAMESPACE;
    WorkloadId::new(&format!("team-{team}"), "ReplicaSet", &format!("app-{team}{:02}", index % WORKLOADS_A_NAMESPACE))
}

/// Three pods whose CPU, memory and throttling all jump at random, which compresses worse than real usage.
fn noisy_day(day: Day, random: &mut fastrand::Rng) -> Vec<u8> {
    let pod = |index| {
        let readings = slots_of(day).map(|slot| {
            let cpu = Some(random.f64());
            let memory = Some((1.0 + random.f64() / 4.0) * GIB);
            (slot, Reading { cpu, memory, throttled: Some(random.f64() / 20.0), ..Reading::default() })
        });
        let pod = format!("app-6d4b75cb6d-{index:05}");
        let node = Some(format!("node-{index}"));
        PodReadings { pod, node, readings: readings.collect() }
    };
    Usage::from_pods(slots_of(day), &(0..3).map(pod).collect::<Vec<_>>()).encode(day)
}

async fn seed(database: &str, prometheus: &str, workloads: &[WorkloadId]) -> anyhow::Result<()> {
    let store = Store::open(database, "sandbox").await?;
    let mut random = fastrand::Rng::with_seed(1);
    let slots = days_before(slot_at(Clock::default().now()), 15);
    for day in days_touched(&slots) {
        let kinds: Vec<_> = (0..61).map(|_| noisy_day(day, &mut random)).collect();
        let ids = workloads.iter().flat_map(|id| CONTAINERS.map(|name| Subject::Workload(id.clone()).series(name)));
        let blocks = ids.map(|id| StoredBlock { id, day, bytes: kinds[random.usize(..kinds.len())].clone() });
        store.put_blocks(&blocks.collect::<Vec<_>>()).await?;
    }
    let namespaces: Vec<_> = workloads.iter().step_by(WORKLOADS_A_NAMESPACE).map(|id| id.namespace.clone()).collect();
    let source = format!("{prometheus}/{{}} by namespace, pod, container");
    let span = Span::new(slots.start - 12..slots.end - 1, source, Fidelity::Full);
    store.record(&Default::default(), &namespaces, &span).await
}

fn autoscaler(id: &WorkloadId) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 60});
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": id.name, "namespace": id.namespace},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": id.kind, "name": id.name}, "maxReplicas": 10,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]
        }
    })
}

fn budget(id: &WorkloadId) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
        "metadata": {"name": id.name, "namespace": id.namespace},
        "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": id.name}}}
    })
}

/// The median of five times from a new rule on one workload to a page that follows it.
fn time_edits(cluster: &Cluster, get: impl Fn(&str) -> String) -> Duration {
    let mut times = [1, 2, 3, 4, 5].map(|index| {
        let WorkloadId { namespace, name, .. } = workload(index);
        std::thread::sleep(Duration::from_secs(2));
        cluster.kubectl(&format!("annotate replicaset {name} -n {namespace} plimsoll.io/misspelt=true"));
        let started = Instant::now();
        while !get(&format!("/workloads/{namespace}/ReplicaSet/{name}")).contains("misspelt") {
            assert!(started.elapsed().as_secs() < 300, "the edit is not followed");
            std::thread::sleep(Duration::from_millis(20));
        }
        started.elapsed()
    });
    times.sort();
    times[2]
}

fn populate(cluster: &Cluster, workloads: &[WorkloadId]) {
    let create = |items: Value| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
        cluster.try_kubectl(&["create", "--validate=false", "-f", "-"], &list).unwrap();
    };
    let nodes = 0..workloads.len() / WORKLOADS_A_NODE;
    create(
        nodes.map(|index| Cluster::node(&format!("node-{index}"), &format!("pool-{}", index % 5), 32, 128)).collect(),
    );
    for team in workloads.chunks(WORKLOADS_A_NAMESPACE) {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team[0].namespace}});
        let replica_set = |id: &WorkloadId| {
            let resources = json!({"requests": {"cpu": "2", "memory": "4Gi"}});
            let containers = CONTAINERS.map(|name| json!({"name": name, "image": name, "resources": resources}));
            let template = json!({"metadata": {"labels": {"app": id.name}}, "spec": {"containers": containers}});
            let spec = json!({"selector": {"matchLabels": {"app": id.name}}, "template": template});
            json!({
                "apiVersion": "apps/v1", "kind": id.kind, "metadata": {"name": id.name, "namespace": id.namespace},
                "spec": spec
            })
        };
        let quota = json!({
            "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team", "namespace": team[0].namespace},
            "spec": {"hard": {"requests.cpu": "1000", "requests.memory": "2000Gi"}}
        });
        let of_workloads = team.iter().flat_map(|id| [replica_set(id), autoscaler(id), budget(id)]);
        create([namespace].into_iter().chain(of_workloads).chain([quota]).collect());
    }
    for id in workloads.iter().step_by(WORKLOADS_A_NAMESPACE) {
        cluster.wait_for_pods(&id.namespace, WORKLOADS_A_NAMESPACE);
    }
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let binary = arguments.next().expect("usage: scale_bench BINARY CONTAINERS...");
    for count in arguments {
        measure(&binary, count.parse().expect("a number of containers, in hundreds"));
    }
}

fn measure(binary: &str, containers: usize) {
    let workloads: Vec<_> = (0..containers / CONTAINERS.len()).map(workload).collect();
    let mut cluster = Cluster::start();
    let mut history = History::default();
    let now = Clock::default().now();
    populate(&cluster, &workloads);
    cluster.stand_still();
    history.pod("team-0", "app-000-probed", &[], "node-0", now - 4 * 3600..now + 86_400).container(
        "app",
        |_| 0.1,
        |_| 100.0,
    );
    let prometheus = MetricsStore::prometheus(&history.named_after(&cluster));
    let server = Process::prepare("plimsoll");
    let file = server.path("bench.db");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let database = format!("sqlite://{}", file.display());
    runtime.block_on(seed(&database, &prometheus.url, &workloads)).unwrap();
    println!("{containers} containers for 15 days: {} MB on disk", file.metadata().unwrap().len() / 1_000_000);

    let kubeconfig = cluster.kubeconfig(User::Admin).display().to_string();
    let flags = ["--database", &database, "--kubeconfig", &kubeconfig, "--prometheus-url", &prometheus.url];
    runtime.block_on(async {
        let options = SourceOptions::parse_from([&["plimsoll"], &flags[..]].concat());
        let instance = options.open(None, Clock::default()).await.unwrap();
        instance.collect().await;
        let started = Instant::now();
        let results = instance.recompute().await.unwrap();
        assert!(results.assessments.values().all(|assessment| assessment.rows[&Basis::default()].declined.is_none()));
        println!("  every term and profile recomputed in {:.2?}", started.elapsed());
    });
    drop(runtime);

    let address = format!("127.0.0.1:{}", free_port());
    let started = Instant::now();
    let server = server.start([&[binary, "serve", "--auth=none", "--listen", &address], &flags[..]].concat());
    let client = reqwest::blocking::Client::builder().timeout(None).build().unwrap();
    let get = |path: &str| client.get(format!("http://{address}{path}")).send()?.error_for_status()?.text();
    eventually("it shows advice", || get("/workloads").ok().filter(|page| page.contains("/ReplicaSet/app-")));
    println!("  ready, with advice, {:.1?} after a start", started.elapsed());
    for page in PAGES.split_whitespace() {
        let read = |number: usize| {
            let started = Instant::now();
            get(&page.replace("{n}", &(number % (workloads.len() / WORKLOADS_A_NAMESPACE)).to_string())).unwrap();
            started.elapsed()
        };
        let first = read(0);
        let mut times: Vec<Duration> = std::thread::scope(|scope| {
            let reader = |number| {
                scope.spawn(move || (0..READS_EACH).map(|turn| read(number * READS_EACH + turn)).collect::<Vec<_>>())
            };
            let readers: Vec<_> = (0..READERS).map(reader).collect();
            readers.into_iter().flat_map(|reader| reader.join().unwrap()).collect()
        });
        times.sort();
        println!("  {page}: first {first:.0?}, p95 of {READERS} readers {:.0?}", times[times.len() * 95 / 100]);
    }
    println!("  from an edit to its advice {:.1?}", time_edits(&cluster, |path| get(path).unwrap()));
    println!("  peak resident memory {} MiB", server.take_peak_mib());
    let assets =
        get("/").unwrap().split("/app.js").next().and_then(|head| head.rsplit('\'').next()).unwrap().to_owned();
    let bundle =
        client.get(format!("http://{address}{assets}/app_bg.wasm")).header("accept-encoding", "br").send().unwrap();
    println!("  the WASM bundle is sent as {} KB", bundle.error_for_status().unwrap().bytes().unwrap().len() / 1000);
}
