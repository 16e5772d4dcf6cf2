//! Each fault ends with nothing lost, and no write to the cluster made twice.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use plimsoll_common::clock::Clock;
use plimsoll_end2end::shop::{DAY, HOUR};
use plimsoll_end2end::{
    ApiProxy, Fault, Gateway, History, MetricsStore, Postgres, Reply, definition, eventually, staging, witnesses,
};
use plimsoll_engine::usage::Subject;
use plimsoll_model::{Moment, Report, WorkloadId};
use plimsoll_store::Batch;
use serde_json::{Value, json};

use crate::support::*;
use crate::team::{Team, ready};
use crate::yard::Yard;

const BANNER: &str = "banner warning";

pub fn resize(name: &str, millicores: u32) -> Value {
    json!({"workloads": [Team("default").edit(name, json!({"requests.cpu": format!("{millicores}m")}))]})
}

pub fn approved(server: &Server, path: &str, proposal: Value) -> String {
    let made = server.anonymous().ok("POST", path, proposal);
    let change = format!("/changes/{}", made.get("proposed").unwrap_or(&made["id"]));
    server.anonymous().act(&change, "approve");
    change
}

fn serve_through(proxy: &ApiProxy, flags: &str) -> Server {
    ready(Server::start(&format!("serve --kubeconfig={} --settle-seconds=0 {flags}", proxy.kubeconfig.display())))
}

fn usage() -> String {
    static STORE: LazyLock<MetricsStore> = LazyLock::new(|| {
        let mut history = History::default();
        witnesses::add_history(&mut history, *ANCHOR);
        MetricsStore::prometheus(&history)
    });
    format!("--prometheus-url={}", STORE.url)
}

fn yard_with_web() -> Yard {
    let yard = Yard::with_nodes(2);
    yard.deploy("web", 2, 100, json!({}));
    yard.0.wait_for_pods("default", 2);
    witnesses::create(&yard.0);
    yard
}

#[test]
fn kills_at_random_points_in_every_kind_of_change() {
    let yard = yard_with_web();
    let mut history = History::default();
    let mut random = fastrand::Rng::with_seed(9);
    staging::add_history(&mut history, *ANCHOR);
    witnesses::add_history(&mut history, *ANCHOR);
    for manifests in [
        staging::manifests(),
        plimsoll("crds").ok().stdout,
        definition("capacitybuffers.yaml", "autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "Namespaced"),
        definition("karpenter-nodepools.yaml", "karpenter.sh/v1", "NodePool", "Cluster"),
        definition("vpa.yaml", "autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "Namespaced"),
    ] {
        yard.0.apply(&manifests);
    }
    yard.0.kubectl("autoscale deployment silent -n staging --cpu=80% --min=2 --max=4");
    yard.0.wait_for_pods("staging", 10);
    let prometheus = MetricsStore::prometheus(&history);
    let proxy = ApiProxy::before(&yard.0);
    let database = Database::new();
    let flags = format!("--prometheus-url {} --database {} --lease-seconds=6", prometheus.url, database.url);
    let mut server = serve_through(&proxy, &flags);
    server.wait_for("/api/v1/idle", "abandoned");
    proxy.play(Fault::DelayAnswers);

    let in_staging = |name| json!({"namespace": "staging", "kind": "Deployment", "name": name});
    let experiment =
        json!({"name": "web", "namespace": "default", "kind": "Deployment", "workload": "web", "mode": "recreate"});
    for (path, proposal, written) in [
        ("/changes", resize("web", 50), &["/deployments/web"][..]),
        ("/shutdowns", json!({"workloads": [in_staging("abandoned")]}), &["/deployments/abandoned"]),
        ("/quotas/default", json!({}), &["/resourcequotas"]),
        (
            "/buffers",
            json!({"namespace": "default", "name": "web", "workload": "Deployment/web", "replicas": "1"}),
            &["/capacitybuffers"],
        ),
        (
            "/scalers",
            json!({"namespace": "staging", "hpa": "silent"}),
            &["/scalers", "/horizontalpodautoscalers/silent"],
        ),
        ("/node-pools/main", json!({"generated": {}}), &["/nodepools"]),
        ("/drains", json!({"nodes": ["node-1"]}), &["/nodes/node-1"]),
        ("/experiments", experiment, &["/verticalpodautoscalers"]),
    ] {
        let change = approved(&server, path, proposal);
        // Just after a write that has not been answered, or else at a random time.
        for _ in 0..3 {
            let before = proxy.writes().len();
            let deadline = Instant::now() + Duration::from_millis(random.u64(..2500));
            while proxy.writes().len() == before && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
            drop(server);
            server = serve_through(&proxy, &flags);
        }
        server.anonymous().wait_until(
            &change,
            if ["/node-pools/main", "/experiments"].contains(&path) { "applied" } else { "verified" },
        );
        let counts = || written.iter().map(|end| proxy.writes().iter().filter(|write| write.ends_with(end)).count());
        eventually(&format!("{path} is written"), || counts().all(|count| count > 0).then_some(()));
        assert!(counts().all(|count| count == 1), "{path}: {:?}", proxy.writes());
    }
    let mut evictions: Vec<_> = proxy.writes().into_iter().filter(|write| write.ends_with("/eviction")).collect();
    evictions.sort();
    assert!(!evictions.is_empty() && evictions.windows(2).all(|pair| pair[0] != pair[1]), "{evictions:?}");
}

fn sample(number: i64) -> Value {
    let at = |quarter: i64| plimsoll_common::clock::rfc3339(*ANCHOR - 20 * DAY + quarter * 900);
    json!({"container": "app", "start": at(number), "end": at(number + 1), "cpu_cores": 0.5, "memory_bytes": 1e8})
}

fn add_pushed_experiment(server: &Server) {
    let new =
        json!({"name": "pushed", "namespace": "shop", "kind": "Deployment", "workload": "web", "source": "pushed"});
    server.anonymous().ok("POST", "/experiments", new);
}

fn push(server: &Server, numbers: std::ops::Range<i64>) -> Option<Value> {
    let request =
        server.request("POST", "/api/v1/experiments/pushed/usage").json(&numbers.map(sample).collect::<Value>());
    request.send().ok()?.error_for_status().ok()?.json().ok()
}

#[track_caller]
fn assert_stored(server: &Server, count: i64) {
    assert_eq!(push(server, 0..count), Some(json!({"stored": 0, "duplicates": count})));
}

#[test]
fn kills_at_random_points_in_ingest() {
    let database = Database::new();
    let mut random = fastrand::Rng::with_seed(3);
    let mut acknowledged = 0;
    let arguments = format!("serve {} --database {} --leader-election=false", source(&PROMETHEUS.url), database.url);
    add_pushed_experiment(&Server::start(&arguments));
    for _ in 0..8 {
        let server = Server::start(&arguments);
        let pause = Duration::from_millis(random.u64(50..900));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(pause);
                server.process.stop("KILL")
            });
            while acknowledged < 1800 && push(&server, acknowledged..acknowledged + 3).is_some() {
                acknowledged += 3;
            }
        });
    }
    let server = Server::start(&arguments);
    assert!(acknowledged > 0);
    assert_stored(&server, acknowledged);
    let web = eventually("all is collected", || {
        let (status, mut export) = server.anonymous().call("GET", "/recommendations.json?q=web", Value::Null);
        (status == 200)
            .then(|| find(&export["containers"].take(), json!({"container": "app"})))
            .filter(|container| !container["recommended"].is_null())
    });
    assert_eq!((&web["recommended"], &web["coverage"]["observed_seconds"]), (&web_answer(), &json!(15 * DAY)));
}

#[test]
fn an_api_server_that_restarts_expires_watches_throttles_and_forbids() {
    let yard = yard_with_web();
    let proxy = ApiProxy::before(&yard.0);
    let server = serve_through(&proxy, &usage());
    let api = server.anonymous();
    let page = "/workloads/default/Deployment/web";

    proxy.expire_watches();
    yard.0.kubectl("scale deployment web --replicas=3");
    server.wait_for(page, "3 pods running");

    proxy.play(Fault::RefuseWrites(429));
    let change = approved(&server, "/changes", resize("web", 90));
    api.wait_until(&change, "applying");
    yard.0.api_server.stop("KILL");
    assert_contains(server.wait_for(page, "The API server cannot be read"), BANNER);
    proxy.play(Fault::LoseAnswers);
    yard.0.resume_api_server();
    api.wait_until(&change, "verified");
    assert_eq!(proxy.writes().len(), 1);

    proxy.play(Fault::RefuseWrites(403));
    let change = approved(&server, "/changes", resize("web", 80));
    assert_contains(&api.wait_until(&change, "stopped")["halted"], "played 403");
    proxy.play(Fault::Refuse(403));
    proxy.expire_watches();
    assert_contains(server.wait_for(page, "may not list and watch pods"), "pods running");
    proxy.play(Fault::None);
    eventually("the banner goes", || (!server.get(page).1.contains(BANNER)).then_some(()));
    assert_eq!(proxy.writes().len(), 1);
}

#[test]
fn a_prometheus_that_is_slow_garbled_or_behind_the_clock() {
    let script = Arc::new(Mutex::new(""));
    let clock = Clock::default();
    let told = script.clone();
    let held = Arc::new(AtomicUsize::new(0));
    let waiting = held.clone();
    let gateway = Gateway::start(move |call| {
        let playing = || *told.lock().unwrap();
        while playing() == "slow" {
            waiting.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(50));
        }
        let answer = |value: Value| {
            json!({"status": "success", "data": {"result": [{"metric": {}, "value": [0, value]}]}}).to_string()
        };
        match playing() {
            "garbled" => Reply::Answer(200, answer("a lot".into())),
            "behind" if call.parameter("query") == "vector(time())" => {
                Reply::Answer(200, answer((*ANCHOR - HOUR).to_string().into()))
            }
            _ => Reply::Forward(PROMETHEUS.url.clone()),
        }
    });
    let instance = Arc::new(instance(&source(&gateway.url), &clock));
    let web = || {
        let results = RUNTIME.block_on(instance.recompute()).unwrap();
        let assessment = results.assessment(&WorkloadId::new("shop", "Deployment", "web")).unwrap();
        let advice = assessment.on(Default::default());
        let advice =
            advice.filter(|(container, _)| container.name == "app").map(|entry| entry.1.clone()).next().unwrap();
        assert_eq!((json!(advice.recommended), advice.coverage.observed_seconds), (web_answer(), 15 * DAY));
        plimsoll_model::services::Health::status(&*instance, &plimsoll_model::Caller::admin("tester")).problem
    };
    RUNTIME.block_on(instance.collect());
    clock.advance(HOUR / 2);
    *script.lock().unwrap() = "slow";
    let collecting = RUNTIME.spawn({
        let instance = instance.clone();
        async move { instance.collect().await }
    });
    eventually("a query hangs", || (held.load(Ordering::Relaxed) > 0).then_some(()));
    assert_contains(web().unwrap(), "The newest usage is");
    collecting.abort();
    for (fault, words) in [("garbled", "no number"), ("behind", "ahead of Prometheus's")] {
        *script.lock().unwrap() = fault;
        RUNTIME.block_on(instance.collect());
        assert_contains(web().unwrap(), words);
    }
    *script.lock().unwrap() = "";
    RUNTIME.block_on(instance.collect());
    assert_eq!(web(), None);
}

#[test]
fn a_clock_that_jumps_deletes_nothing_and_leaves_no_hole() {
    let clock = Clock::default();
    let instance = instance(&source(&PROMETHEUS.url), &clock);
    let store = &instance.store;
    let web = WorkloadId::new("shop", "Deployment", "web");
    let report = json!({
        "id": "r", "url": "", "title": "", "author": "", "created_at": clock.moment(),
        "expires_at": clock.after(30 * DAY), "public": false, "namespaces": []
    });
    RUNTIME.block_on(async {
        store.commit(Batch::default().put(&serde_json::from_value::<Report>(report).unwrap())).await.unwrap();
        instance.collect().await;
        let oldest = store.blocks(&Subject::Workload(web.clone()), &(0..i64::MAX / 2)).await.unwrap().remove(0);
        for jump in [3 * HOUR, 400 * DAY, -3 * DAY] {
            clock.advance(jump);
            instance.collect().await;
            store.delete_expired(clock.cautious_now()).await.unwrap();
            clock.advance(-jump);
            instance.collect().await;
            let end = plimsoll_common::clock::moment(store.spans().await.unwrap()["shop"].slots.end * 300);
            let lately: std::ops::Range<Moment> = clock.after(-900)..clock.after(1);
            assert!(lately.contains(&end), "{jump}: {end}");
        }
        let kept = store.blocks(&Subject::Workload(web.clone()), &(0..i64::MAX / 2)).await.unwrap();
        assert!(kept.iter().any(|block| (&block.id, block.day) == (&oldest.id, oldest.day)));
        assert!(store.get::<Report>("r").await.unwrap().is_some());
    });
}

#[test]
fn a_database_that_restarts_in_the_middle_of_a_change() {
    let yard = yard_with_web();
    let postgres = Postgres::start();
    let proxy = ApiProxy::before(&yard.0);
    let server = serve_through(&proxy, &format!("{} --database {}", usage(), postgres.url));
    add_pushed_experiment(&server);
    push(&server, 0..10).unwrap();
    proxy.play(Fault::DelayAnswers);
    let change = approved(&server, "/changes", resize("web", 50));
    eventually("it is written", || proxy.writes().pop());
    postgres.process.stop("QUIT");
    assert_contains(server.wait_for("/workloads", BANNER), "/Deployment/web");
    assert_eq!(push(&server, 10..11), None);
    postgres.process.resume();
    eventually("it is back", || (server.anonymous().call("GET", &change, Value::Null).0 == 200).then_some(()));
    server.anonymous().wait_until(&change, "verified");
    assert_stored(&server, 10);
    assert_eq!(proxy.writes().len(), 1);
}

#[test]
fn a_disk_that_fills_up() {
    let yard = yard_with_web();
    let proxy = ApiProxy::before(&yard.0);
    let small_disk = r#"mkdir disk && mount -t tmpfs -o size=64m tmpfs disk && exec "$@""#;
    let wrapper = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", small_disk, "sh"];
    let arguments = format!(
        "serve --kubeconfig={} --settle-seconds=0 --database sqlite://disk/db {}",
        proxy.kubeconfig.display(),
        usage()
    );
    let server = ready(Server::start_within(&wrapper, &arguments));
    add_pushed_experiment(&server);
    proxy.play(Fault::RefuseWrites(429));
    let change = approved(&server, "/changes", resize("web", 50));
    server.anonymous().wait_until(&change, "applying");

    let ballast = server.process.proc_file("cwd/disk/ballast");
    std::fs::write(&ballast, vec![1; 64 << 20]).unwrap_err();
    let acknowledged = (0..1000).take_while(|&number| push(&server, number..number + 1).is_some()).count() as i64;
    proxy.play(Fault::None);
    eventually("it is written", || proxy.writes().pop());
    assert_contains(server.wait_for("/workloads", BANNER), "full");

    std::fs::remove_file(ballast).unwrap();
    server.anonymous().wait_until(&change, "verified");
    push(&server, acknowledged..acknowledged + 1).unwrap();
    assert_stored(&server, acknowledged + 1);
    assert_eq!(proxy.writes().len(), 1);
}

#[test]
fn sigterm_lets_a_request_finish() {
    use std::io::{Read, Write};
    let database = Database::new();
    let body = json!([sample(0)]).to_string();
    let arguments = format!("serve --database {}", database.url);
    let server = Server::start(&arguments);
    add_pushed_experiment(&server);
    let address = server.url.trim_start_matches("http://");
    let mut connection = std::net::TcpStream::connect(address).unwrap();
    let mut answer = String::new();
    let head = "POST /api/v1/experiments/pushed/usage HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json";
    write!(connection, "{head}\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n", body.len()).unwrap();
    connection.read_exact(&mut [0; 12]).unwrap();
    std::thread::scope(|scope| {
        let stopped = scope.spawn(|| server.process.stop("TERM"));
        eventually("it takes no new connection", || std::net::TcpStream::connect(address).err());
        connection.write_all(body.as_bytes()).and_then(|()| connection.read_to_string(&mut answer)).unwrap();
        assert_eq!(stopped.join().unwrap(), 0);
    });
    assert_contains(answer, r#""stored":1"#);
    assert_stored(&Server::start(&arguments), 1);
}
