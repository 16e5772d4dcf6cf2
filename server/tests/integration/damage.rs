//! What goes wrong for one block, row or namespace stays there, and commands that read delete nothing.

use plimsoll_common::clock::Clock;
use plimsoll_end2end::shop::{self, DAY};
use plimsoll_end2end::{Gateway, Reply, eventually};
use plimsoll_engine::time::slots_of;
use plimsoll_engine::usage::{PodReadings, Reading, Subject, Usage};
use plimsoll_model::{Basis, NoticeCode, WorkloadId};
use plimsoll_store::{Store, StoredBlock};
use serde_json::json;

use crate::backends::too_large;
use crate::support::*;
use crate::team::Team;

fn web() -> WorkloadId {
    WorkloadId::new("shop", "Deployment", "web")
}

fn put_block(store: &Store, day: i64, bytes: Vec<u8>) {
    let id = Subject::Workload(web()).series("app");
    RUNTIME.block_on(store.put_blocks(&[StoredBlock { id, day, bytes }])).unwrap();
}

#[test]
fn a_damaged_block_declines_only_its_container_and_is_read_again() {
    let database = Database::new();
    let flags = format!("{} --database {}", source(&PROMETHEUS.url), database.url);
    scan(&flags).ok();
    let instance = instance(&flags, &Clock::default());
    put_block(&instance.store, shop::web_spike(*ANCHOR) / DAY, vec![1, 2, 3]);

    let results = RUNTIME.block_on(instance.recompute()).unwrap();
    for (container, advice) in results.assessment(&web()).unwrap().on(Basis::default()) {
        let is_damaged = advice.notices.iter().any(|notice| notice.code == NoticeCode::HistoryDamaged);
        assert_eq!(is_damaged, container.name == "app");
        assert_eq!(advice.recommended.is_some(), ["logs", "proxy"].contains(&&*container.name));
    }
    assert_eq!(scan(&flags).ok().web(), web_answer());
}

#[test]
fn a_damaged_change_is_reported_and_another_can_still_be_withdrawn() {
    let team = Team::with("damaged", &["first", "second"]);
    let database = Database::new();
    let flags = format!("--database {} --leader-election=false", database.url);
    let server = team.serve(&flags);
    let [_, second] = ["first", "second"].map(|name| {
        let change = server.anonymous().propose(team.halving(&[name]));
        server.anonymous().ok("POST", &format!("{change}/approve"), json!({"window_start": "2100-01-01"}));
        change
    });
    drop(server);
    RUNTIME.block_on(async {
        sqlx::any::install_default_drivers();
        let pool = sqlx::AnyPool::connect(&database.url).await.unwrap();
        // The second change loses only its summary, which can be made again.
        let documents = "UPDATE documents SET body = '{' WHERE collection = 'changes' AND name = '1'";
        for damage in [documents, "UPDATE changes SET summary = '{'"] {
            assert!(sqlx::query(damage).execute(&pool).await.unwrap().rows_affected() > 0);
        }
    });

    let server = team.serve(&flags);
    assert_eq!(server.anonymous().get("/changes")["total"], 1);
    server.wait_for("/diagnostics", "Damaged rows");
    server.anonymous().act(&second, "withdraw");
    server.anonymous().wait_until(&second, "withdrawn");
}

#[test]
fn readers_prune_nothing_and_a_server_does_although_one_namespace_is_refused() {
    let database = Database::new();
    let day = *ANCHOR / DAY - 60;
    let store = RUNTIME.block_on(Store::open(&database.url, "sandbox")).unwrap();
    let readings = slots_of(day).map(|slot| (slot, Reading { memory: Some(1e8), ..Reading::default() })).collect();
    let usage = Usage::from_pods(slots_of(day), &[PodReadings { pod: "web-1".into(), node: None, readings }]);
    put_block(&store, day, usage.encode(day));
    let is_kept = || !RUNTIME.block_on(store.blocks(&Subject::Workload(web()), &slots_of(day))).unwrap().is_empty();
    let flags = |url: &str| format!("{} --database {}", source(url), database.url);
    for command in ["scan", "backtest", "quotas"] {
        plimsoll(&format!("{command} {}", flags(&PROMETHEUS.url))).ok();
        assert!(is_kept(), "{command}");
    }

    let refusing = Gateway::start(|call| match call.range() {
        Some(_) if call.parameter("query").contains("backoffice") => too_large(),
        _ => Reply::Forward(PROMETHEUS.url.clone()),
    });
    let server = Server::start(&format!("serve {}", flags(&refusing.url)));
    server.wait_for("/workloads/shop/Deployment/web", "memory: 832Mi");
    eventually("the old day is pruned", || (!is_kept()).then_some(()));
}
