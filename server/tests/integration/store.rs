//! The same store tests on SQLite and on PostgreSQL.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_common::WriteConflict;
use plimsoll_end2end::Postgres;
use plimsoll_engine::pushed::{Aggregate, Interval, Metric, Series};
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::Slot;
use plimsoll_engine::usage::{Column, PodReadings, Reading, Subject, Usage};
use plimsoll_model::{AuditEntry, Experiment, MIB, Prices, WorkloadId};
use plimsoll_store::{AuditFilter, Batch, Filter, NewerSchema, Span, Store, StoredBlock};

use crate::support::*;

/// Runs `test` with the URL of an empty database of each kind.
pub fn on_both_databases(test: impl Fn(&str)) {
    let folder = tempfile::tempdir().unwrap();
    test(&format!("sqlite://{}/store.db", folder.path().display()));
    test(&Postgres::start().url);
}

fn web() -> WorkloadId {
    WorkloadId::new("shop", "Deployment", "web'; DROP TABLE usage_blocks; --")
}

async fn record(store: &Store, slots: Range<Slot>, mib: f64) -> anyhow::Result<()> {
    let readings =
        slots.clone().map(|slot| (slot, Reading { memory: Some(mib * MIB), ..Reading::default() })).collect();
    let usage = Usage::from_pods(slots.clone(), &[PodReadings { pod: "web-1".into(), node: None, readings }]);
    let span = Span::new(0..slots.end, "test".into(), Fidelity::Sampled);
    let containers = ["app", "sidecar"].map(|name| (Subject::Workload(web()).series(name), usage.clone()));
    store.record(&BTreeMap::from(containers), &["shop".into()], &span).await
}

async fn peaks(store: &Store, slots: &[Slot]) -> Vec<Option<f64>> {
    let usage = StoredBlock::join(&store.blocks(&Subject::Workload(web()), &(0..1000)).await.unwrap(), &(0..1000));
    slots.iter().map(|&slot| Some(usage.get("app")?.at(Column::MemoryMax, slot)? / MIB)).collect()
}

#[test]
fn usage_merges_over_days_and_reopens_and_no_reread_lowers_a_peak() {
    on_both_databases(|url| {
        RUNTIME.block_on(async {
            let store = Store::open(url, "prod").await.unwrap();
            record(&store, 280..300, 500.0).await.unwrap();
            record(&store, 298..310, 100.0).await.unwrap();
            let reopened = Store::open(url, "prod").await.unwrap();
            assert_eq!(
                peaks(&reopened, &[279, 280, 299, 300, 310]).await,
                [None, Some(500.0), Some(500.0), Some(100.0), None]
            );
            let span = Span::new(0..310, "test".into(), Fidelity::Sampled);
            assert_eq!(reopened.spans().await.unwrap(), [("shop".into(), span)].into());
        });
    });
}

#[test]
fn lone_intervals_are_joined_whole_stay_unique_and_expire() {
    let interval = |end: i64| {
        let measure = (Series::new("app", Metric::CpuUsage, "cores"), Aggregate::uniform(end as f64 / 8.0, 2.0));
        Interval { start: end - 1, end, measures: vec![measure] }
    };
    on_both_databases(|url| {
        RUNTIME.block_on(async {
            let store = Store::open(url, "prod").await.unwrap();
            let push = async |end| store.push(vec![(1, vec![interval(end)])], 50).await.unwrap().concat();
            for end in 1..=130 {
                assert_eq!(push(end).await, [true]);
            }
            assert_eq!([push(70).await, push(130).await], [[false]; 2]);
            assert_eq!(store.intervals(1, 0..=200).await.unwrap(), Vec::from_iter((65..=130).map(interval)));

            let pool = sqlx::AnyPool::connect(url).await.unwrap();
            let sizes = sqlx::query_scalar::<_, i64>("SELECT intervals FROM pushed_chunks ORDER BY last_end");
            assert_eq!(sizes.fetch_all(&pool).await.unwrap(), [64, 1, 1]);
        });
    });
}

#[test]
fn clusters_are_kept_apart_and_pruning_moves_the_span() {
    on_both_databases(|url| {
        RUNTIME.block_on(async {
            let prod = Store::open(url, "prod").await.unwrap();
            let staging = Store::open(url, "staging").await.unwrap();
            record(&prod, 0..700, 500.0).await.unwrap();
            record(&staging, 0..700, 7.0).await.unwrap();
            let euros = Prices { currency: "EUR".into(), ..Prices::default() };
            prod.commit(Batch::default().put(&Prices::default()).put(&euros)).await.unwrap();
            prod.prune(300, &BTreeMap::new()).await.unwrap();
            staging.prune(300, &[("shop".into(), 0)].into()).await.unwrap();

            assert_eq!(peaks(&prod, &[287, 288]).await, [None, Some(500.0)]);
            assert_eq!(peaks(&staging, &[287, 288]).await, [Some(7.0), Some(7.0)]);
            assert_eq!(prod.spans().await.unwrap()["shop"].slots, 288..700);
            assert_eq!(prod.get("").await.unwrap(), Some(euros));
            assert_eq!(staging.get::<Prices>("").await.unwrap(), None);
        });
    });
}

#[test]
fn a_damaged_block_stays_with_its_container_and_stops_no_write() {
    on_both_databases(|url| {
        RUNTIME.block_on(async {
            let store = Store::open(url, "prod").await.unwrap();
            let id = Subject::Workload(web()).series("sidecar");
            store.put_blocks(&[StoredBlock { id, day: 0, bytes: vec![1, 2, 3] }]).await.unwrap();
            record(&store, 0..10, 1.0).await.unwrap();
            let usage = store.usage(&web(), &(0..10)).await.unwrap();
            assert_eq!((usage["app"].is_damaged, usage["sidecar"].is_damaged), (false, true));
            assert_eq!(peaks(&store, &[9]).await, [Some(1.0)]);
            assert_eq!(store.spans().await.unwrap()["shop"].slots, 0..10);
        });
    });
}

#[test]
fn scan_works_on_postgres() {
    let postgres = Postgres::start();
    assert_eq!(scan(&format!("{} --database {}", source(&PROMETHEUS.url), postgres.url)).ok().web(), web_answer());
}

#[test]
fn a_batch_that_loses_a_race_writes_nothing_and_the_audit_log_cannot_be_edited() {
    on_both_databases(|url| {
        RUNTIME.block_on(async {
            let store = Store::open(url, "prod").await.unwrap();
            let entry = |namespace: &str, after: &str| AuditEntry {
                namespace: namespace.into(),
                after: after.into(),
                ..AuditEntry::default()
            };
            let swap = async |revision, entry| {
                let outcome = store.commit(Batch::default().swap(&Prices::default(), revision).audit(entry)).await;
                outcome.inspect_err(|error| assert!(error.is::<WriteConflict>(), "{error}")).is_ok()
            };
            assert!(swap(0, entry("team-a", "100%")).await && !swap(0, entry("team-a", "lost")).await);
            assert!(swap(1, entry("shop", "1000 \0")).await && !swap(1, entry("shop", "lost")).await);
            assert!(swap(2, entry("", "a token")).await);
            assert_eq!(
                [store.next_number::<Prices>().await.unwrap(), store.next_number::<Prices>().await.unwrap()],
                [1, 2]
            );

            let found = async |scope: &str, word: &str| {
                let filter =
                    AuditFilter { scope: vec![scope.into()], words: vec![word.into()], ..AuditFilter::default() };
                store.audit(&filter, 0, 10).await.unwrap().into_iter().map(|entry| entry.namespace).collect::<Vec<_>>()
            };
            assert_eq!(found("*", "").await, ["shop", "team-a"]);
            assert_eq!([found("team-*", "").await, found("*", "100%").await], [["team-a"], ["team-a"]]);
            assert_eq!(found("*", "'; --").await, [""; 0]);

            let pool = sqlx::AnyPool::connect(url).await.unwrap();
            for sql in ["UPDATE audit_log SET body = ''", "DELETE FROM audit_log"] {
                assert_contains(sqlx::query(sql).execute(&pool).await.unwrap_err(), "append-only");
            }
        });
    });
}

#[test]
fn rows_that_an_older_release_writes_are_found_by_their_new_state_and_a_newer_schema_ends_writing() {
    let experiment = |id: i64, mode: &str| -> Experiment {
        let at = "2026-03-01T10:30:00Z";
        let experiment = serde_json::json!({
            "id": id, "name": id.to_string(), "subject": web(), "source": "collected", "mode": mode, "settings": {},
            "version": 1, "author": "", "created_at": at, "updated_at": at,
        });
        serde_json::from_value(experiment).unwrap()
    };
    on_both_databases(|url| {
        RUNTIME.block_on(async {
            let store = Store::open(url, "prod").await.unwrap();
            let pool = sqlx::AnyPool::connect(url).await.unwrap();
            let automated = async || {
                let found = store.select::<Experiment>(&Filter::states(["auto"])).await.unwrap();
                let counted = store.count_by_state::<Experiment>().await.unwrap()["auto"];
                assert_eq!(counted, found.len() as i64);
                found.iter().map(|stored| stored.value.id).collect::<Vec<_>>()
            };
            let mut batch = Batch::default();
            store.commit(batch.put(&experiment(1, "monitor")).put(&experiment(2, "auto"))).await.unwrap();
            assert_eq!(automated().await, [2]);

            for (name, moved) in [("1", experiment(1, "auto")), ("2", experiment(2, "recreate"))] {
                let update = sqlx::query("UPDATE documents SET revision = revision + 1, body = $1 WHERE name = $2");
                update.bind(serde_json::to_string(&moved).unwrap()).bind(name).execute(&pool).await.unwrap();
            }
            assert_eq!(automated().await, [1]);
            store.reindex::<Experiment>().await.unwrap();
            assert_eq!(automated().await, [1]);
            let not_indexed = sqlx::query("SELECT name FROM documents WHERE indexed_revision <> revision");
            assert!(not_indexed.fetch_all(&pool).await.unwrap().is_empty());

            // A document's row goes with it, whoever deletes it.
            sqlx::query("DELETE FROM documents WHERE name = '2'").execute(&pool).await.unwrap();
            assert_eq!(sqlx::query("SELECT name FROM experiments").fetch_all(&pool).await.unwrap().len(), 1);

            sqlx::query("UPDATE documents SET format = 1").execute(&pool).await.unwrap();
            assert!(store.get::<Experiment>("1").await.is_err());
            assert_eq!(store.damage.rows("experiments"), ["1"]);
            sqlx::query("UPDATE documents SET format = 0").execute(&pool).await.unwrap();

            sqlx::query(crate::backup::NEWER_SCHEMA).execute(&pool).await.unwrap();
            assert!(store.commit(&batch).await.unwrap_err().is::<NewerSchema>());
            assert_eq!(automated().await, [1]);
        });
    });
}
