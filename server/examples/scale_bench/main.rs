//! Measures one `plimsoll serve` on a large cluster: `scale_bench BINARY SIZE...`. A size is a number of containers,
//! or `10x10000` for one replica's share of a fleet on PostgreSQL.

mod api_server;
mod ledger;
mod objects;
mod reading;
mod usage;

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use api_server::ApiServer;
use objects::{CONTAINERS, WORKLOADS_A_NAMESPACE};
use plimsoll_end2end::{Postgres, Process, free_port};
use plimsoll_store::Store;
use reading::Reader;
use serde_json::json;
use tokio::runtime::Runtime;

/// Above this many containers a stand-in serves the objects, and no command is timed.
const MOST_REAL: usize = 10_000;
/// From this many on, steady CPU is measured.
const LEAST_FOR_STEADY: usize = 100_000;
const POD_REPLACED_EVERY: Duration = Duration::from_millis(500);
/// One round of collection.
const STEADY: Duration = Duration::from_secs(300);

fn main() {
    let mut arguments = std::env::args().skip(1);
    let binary = arguments.next().expect("usage: scale_bench BINARY SIZE...");
    for size in arguments {
        let (clusters, containers) = size.split_once('x').unwrap_or(("1", &size));
        let [clusters, containers] =
            [clusters, containers].map(|count| count.parse().expect("containers, in hundreds"));
        println!("{size} containers");
        measure(&binary, clusters, containers);
    }
}

fn populate(server: &ApiServer, workloads: usize) {
    let teams = workloads / WORKLOADS_A_NAMESPACE;
    std::thread::scope(|scope| {
        for first in 0..4 {
            let objects = (first..teams).step_by(4).flat_map(objects::of_team);
            scope.spawn(move || objects.for_each(|object| server.create(&object)));
        }
    });
}

/// Replaces one pod after another, with the events that a ReplicaSet, a kubelet and the quota controller would cause.
fn churn(servers: &[ApiServer], workloads: usize, is_over: &AtomicBool) {
    let mut lives = vec![vec![0; workloads]; servers.len()];
    let mut random = fastrand::Rng::with_seed(2);
    while !is_over.load(Ordering::Relaxed) {
        let (cluster, index) = (random.usize(..servers.len()), random.usize(..workloads));
        let (server, life, namespace) =
            (&servers[cluster], &mut lives[cluster][index], objects::workload(index).namespace);
        server.delete(&objects::pod(index, *life));
        server.update_status(&objects::quota(&namespace, WORKLOADS_A_NAMESPACE - 1));
        *life += 1;
        let mut starting = objects::pod(index, *life);
        starting["status"] = json!({"phase": "Pending"});
        server.create(&starting);
        server.update_status(&objects::quota(&namespace, WORKLOADS_A_NAMESPACE));
        std::thread::sleep(POD_REPLACED_EVERY);
        server.update_status(&objects::pod(index, *life));
    }
}

fn measure(binary: &str, clusters: usize, containers: usize) {
    let workloads = containers / CONTAINERS.len();
    let is_large = clusters * containers > MOST_REAL;
    let runtime = Runtime::new().unwrap();
    let start_one = |_| if is_large { ApiServer::stand_in(&runtime) } else { ApiServer::real() };
    let api_servers: Vec<_> = (0..clusters).map(start_one).collect();
    let server = Process::prepare("plimsoll");
    let postgres = (clusters > 1).then(Postgres::start);
    let file = server.path("bench.db");
    let database = postgres.as_ref().map_or(format!("sqlite://{}", file.display()), |postgres| postgres.url.clone());
    let store = runtime.block_on(Store::open(&database, "")).unwrap();
    let stores: Vec<_> = (0..clusters).map(|number| store.for_cluster(&format!("cluster-{number}"))).collect();
    let prometheus = std::thread::scope(|scope| {
        for store in &stores {
            scope.spawn(|| runtime.block_on(usage::store_blocks(store, workloads)).unwrap());
        }
        stores.iter().for_each(|store| runtime.block_on(ledger::store_a_year(store, workloads)).unwrap());
        api_servers.iter().for_each(|api_server| populate(api_server, workloads));
        usage::prometheus(workloads, 25)
    });
    for store in &stores {
        runtime.block_on(usage::store_spans(store, workloads, &prometheus.url)).unwrap();
    }

    let kubeconfig = api_servers[0].kubeconfig().display().to_string();
    let source = ["--kubeconfig", &kubeconfig, "--prometheus-url", &prometheus.url, "--cluster-name=cluster-0"];
    let member = |(store, api_server): (&Store, &ApiServer)| {
        let kubeconfig = api_server.kubeconfig();
        json!({"name": store.cluster(), "kubeconfig": kubeconfig, "prometheus": {"url": prometheus.url}})
    };
    let fleet = json!({"clusters": Vec::from_iter(stores.iter().zip(&api_servers).map(member))});
    let fleet = format!("--clusters={}", server.write("clusters.yaml", &fleet.to_string()).display());
    let flags = if clusters > 1 { vec![&fleet, "--leader-election=false"] } else { source.into() };
    let address = format!("127.0.0.1:{}", free_port());
    let serve = [binary, "serve", "--auth=none", "--listen", &address, "--database", &database];
    let server = server.start([&serve[..], &flags].concat());
    let reader = Reader::new(&address, &server, workloads / WORKLOADS_A_NAMESPACE);

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| churn(&api_servers, workloads, &is_over));
        let measured = scope.spawn(|| {
            reader.time_start(&Vec::from_iter(stores.iter().map(Store::cluster)));
            reader.time_pages();
            reader.time_edits(&api_servers[0]);
            if clusters * containers >= LEAST_FOR_STEADY {
                reader.wait_for_idle_list();
                time_steady(&server, postgres.as_ref(), &runtime);
            }
            reader.weigh_answers();
        });
        let outcome = measured.join();
        is_over.store(true, Ordering::Relaxed);
        assert!(outcome.is_ok(), "{}", server.log());
    });
    println!("  peak resident memory {} MiB", server.take_peak_mib());
    server.stop("TERM");
    if postgres.is_none() {
        println!("  the database has {} MB", file.metadata().unwrap().len() / 1_000_000);
        for command in ["nodes", "scan", "quotas", "gpus"].into_iter().filter(|_| !is_large) {
            time_command(binary, &[&[command, "--database", &database], &source[..]].concat());
        }
    }
}

fn time_steady(server: &Process, postgres: Option<&Postgres>, runtime: &Runtime) {
    let load = || {
        let sql = "SELECT (xact_commit + xact_rollback)::bigint, (tup_inserted + tup_updated)::bigint,
                       pg_current_wal_lsn()::pg_lsn - '0/0'::pg_lsn, pg_database_size(datname)
                   FROM pg_stat_database WHERE datname = 'postgres'";
        let sql = format!("SELECT a, b, c::bigint, d FROM ({sql}) AS load (a, b, c, d)");
        postgres.map(|postgres| {
            runtime.block_on(async {
                let pool = sqlx::AnyPool::connect(&postgres.url).await.unwrap();
                sqlx::query_as::<_, (i64, i64, i64, i64)>(sqlx::AssertSqlSafe(sql)).fetch_one(&pool).await.unwrap()
            })
        })
    };
    let (cpu_before, load_before) = (server.cpu_seconds(), load());
    std::thread::sleep(STEADY);
    println!("  steady CPU {:.2} cores", (server.cpu_seconds() - cpu_before) / STEADY.as_secs_f64());
    if let Some((before, after)) = load_before.zip(load()) {
        let seconds = STEADY.as_secs() as i64;
        println!(
            "  PostgreSQL has {} MB, and each second {} transactions, {} rows written and {} KB of WAL",
            after.3 / 1_000_000,
            (after.0 - before.0) / seconds,
            (after.1 - before.1) / seconds,
            (after.2 - before.2) / seconds / 1000,
        );
    }
}

fn time_command(binary: &str, arguments: &[&str]) {
    let children_seconds = || {
        let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
        stat.split(' ').skip(15).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum::<f64>()
    };
    let (before, started) = (children_seconds(), Instant::now());
    assert!(Command::new(binary).args(arguments).stdout(Stdio::null()).output().unwrap().status.success());
    println!("  plimsoll {}: {:.1} s of CPU in {:.1?}", arguments[0], children_seconds() - before, started.elapsed());
}
