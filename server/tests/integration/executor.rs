//! A change takes effect once, whatever happens to the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use clap::Parser;
use plimsoll::dashboard::{Dashboard, ServiceOptions, cluster_of};
use plimsoll_cluster::{Address, Cluster, ClusterResult, Kind, Write};
use plimsoll_common::clock::Clock;
use plimsoll_end2end::eventually;
use plimsoll_model::{AuditQuery, Caller, ChangeAction, ChangeDetail, ChangeState, Decision};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::client::column;
use crate::store::on_both_databases;
use crate::support::*;
use crate::team::*;

/// The real cluster, which stops its caller dead just before or just after a chosen request.
struct Fuse {
    cluster: Arc<dyn Cluster>,
    steps_left: AtomicUsize,
    blown: Notify,
    writes: AtomicUsize,
}

impl Fuse {
    async fn around<T>(&self, request: impl Future<Output = T>) -> T {
        self.step().await;
        let answer = request.await;
        self.step().await;
        answer
    }

    async fn step(&self) {
        if self.steps_left.fetch_sub(1, Ordering::SeqCst) == 0 {
            self.blown.notify_one();
            std::future::pending().await
        }
    }
}

#[async_trait]
impl Cluster for Fuse {
    fn is_read_only(&self) -> bool {
        false
    }

    async fn get(&self, address: &Address) -> ClusterResult<Option<Value>> {
        self.around(self.cluster.get(address)).await
    }

    async fn patch(&self, address: &Address, patch: json_patch::Patch, write: Write) -> ClusterResult<Value> {
        let counted = async {
            let patched = self.cluster.patch(address, patch, write).await;
            self.writes.fetch_add(usize::from(patched.is_ok() && write == Write::Real), Ordering::SeqCst);
            patched
        };
        self.around(counted).await
    }

    async fn create(&self, object: Value, write: Write) -> ClusterResult<Value> {
        self.around(self.cluster.create(object, write)).await
    }

    async fn delete(&self, object: &Value) -> ClusterResult<()> {
        self.around(self.cluster.delete(object)).await
    }

    async fn evict(&self, pod: &Address, node: &str) -> ClusterResult<()> {
        self.cluster.evict(pod, node).await
    }

    async fn list(&self, kind: &Kind, namespace: Option<&str>) -> ClusterResult<Vec<Value>> {
        self.cluster.list(kind, namespace).await
    }
}

/// A dashboard in the test's process, whose executor runs only when it is told to.
struct Rig {
    dashboard: Dashboard,
    fuse: Arc<Fuse>,
    clock: Clock,
    admin: Caller,
}

impl Rig {
    fn new(team: &Team) -> Self {
        let clock = Clock::default();
        let instance = Arc::new(instance(&team.source(), &clock));
        RUNTIME.block_on(instance.recompute()).unwrap();
        let steps_left = AtomicUsize::new(usize::MAX);
        let blown = Notify::new();
        let writes = AtomicUsize::new(0);
        let fuse = Arc::new(Fuse { cluster: cluster_of(&instance, false), steps_left, blown, writes });
        let options = ServiceOptions::parse_from(["plimsoll", "--settle-seconds=0"]);
        let dashboard = RUNTIME.block_on(Dashboard::open(instance, fuse.clone(), options)).unwrap();
        Self { dashboard, fuse, clock, admin: Caller::admin("tester") }
    }

    fn approve(&self, proposal: Value, decision: Decision) -> u64 {
        let services = &self.dashboard.services;
        let proposal = serde_json::from_value(proposal).unwrap();
        let id = RUNTIME.block_on(services.resizing.propose(&self.admin, proposal)).unwrap();
        RUNTIME.block_on(services.changes.act(&self.admin, id, ChangeAction::Approve, decision)).unwrap()
    }

    /// One pass, dropped after `steps`. True if it was dropped.
    fn run(&self, steps: usize) -> bool {
        self.fuse.steps_left.store(steps, Ordering::SeqCst);
        let was_killed = RUNTIME.block_on(async {
            self.dashboard.instance.recompute().await.unwrap();
            tokio::select! {
                _ = self.dashboard.changes.execute() => false,
                () = self.fuse.blown.notified() => true,
            }
        });
        self.fuse.steps_left.store(usize::MAX, Ordering::SeqCst);
        was_killed
    }

    fn change(&self, id: u64) -> ChangeDetail {
        RUNTIME.block_on(self.dashboard.services.changes.get(&self.admin, id, None)).unwrap()
    }

    #[track_caller]
    fn run_until(&self, id: u64, state: ChangeState) -> ChangeDetail {
        eventually(&format!("change {id} is {state:?}"), || {
            self.run(usize::MAX);
            Some(self.change(id)).filter(|change| change.summary.state == state)
        })
    }

    fn writes(&self) -> usize {
        self.fuse.writes.load(Ordering::SeqCst)
    }
}

#[test]
fn a_kill_at_any_step_neither_loses_nor_repeats_a_write() {
    let team = Team::with("killed", &["web"]);
    let rig = Rig::new(&team);
    let mut changes = 0;
    for steps in 0.. {
        let cpu = format!("{}m", 21 + steps);
        let id =
            rig.approve(json!({"workloads": [team.edit("web", json!({"requests.cpu": cpu}))]}), Decision::default());
        let was_killed = rig.run(steps);
        rig.run_until(id, ChangeState::Verified);
        changes += 1;
        assert_eq!((rig.writes(), team.resources("web")["requests"]["cpu"].take()), (changes, json!(cpu)));
        if !was_killed {
            break;
        }
    }
    // Two reads, the write and its Event, each with a step before and after.
    assert!(changes > 8, "{changes}");
    let query = AuditQuery { q: "workload.written".into(), ..AuditQuery::default() };
    assert_eq!(RUNTIME.block_on(rig.dashboard.services.audit.search(&rig.admin, &query)).unwrap().total, changes);
    assert_eq!(team.events().iter().filter(|reason| *reason == "Resized").count(), changes);
}

#[test]
fn a_write_that_was_reverted_during_a_kill_is_not_made_again() {
    let team = Team::with("reverted", &["web"]);
    let rig = Rig::new(&team);
    let id = rig.approve(team.halving(&["web"]), Decision::default());
    // Past both reads and the write, before anything is recorded.
    assert!(rig.run(5) && rig.writes() == 1);
    CLUSTER.apply(&team.deployment("web").to_string());
    assert_contains(rig.run_until(id, ChangeState::Stopped).summary.halted.unwrap(), "put back on purpose");
    assert_eq!(rig.writes(), 1);
}

#[test]
fn writes_start_only_within_the_window_and_changes_take_turns() {
    let team = Team::with("windows", &["a", "b"]);
    let rig = Rig::new(&team);
    let window =
        Decision { window_start: rig.clock.after(3600).0, window_end: rig.clock.after(7200).0, ..Decision::default() };
    let both =
        rig.approve(json!({"wave_size": 1, "workloads": team.halving(&["a", "b"])["workloads"]}), window.clone());
    let second = rig.approve(
        json!({"workloads": [team.edit("b", json!({"requests.cpu": "15m"}))]}),
        Decision { window_end: String::new(), ..window },
    );
    rig.run(usize::MAX);
    assert_eq!((rig.writes(), rig.change(both).summary.state), (0, ChangeState::Approved));

    rig.clock.advance(3600);
    while rig.writes() == 0 {
        rig.run(usize::MAX);
    }
    assert_eq!((rig.writes(), rig.change(second).summary.state), (1, ChangeState::Approved));
    team.kubectl("rollout status deployment/a");
    eventually("the rollout is seen", || {
        let results = RUNTIME.block_on(rig.dashboard.instance.recompute()).unwrap();
        let mut pods = results.inventory.workloads.values().next()?.pods.iter();
        (pods.len() == 2 && pods.all(|pod| pod.ready && pod.shape.requests().cores == 0.01)).then_some(())
    });
    rig.clock.advance(3600);
    assert_contains(rig.run_until(both, ChangeState::Stopped).summary.halted.unwrap(), "The window closed");
    rig.run_until(second, ChangeState::Verified);
    assert_eq!(team.resources("b")["requests"]["cpu"], "15m");
}

#[test]
fn racing_approvals_and_real_kills_apply_a_change_once() {
    let names = ["a", "b", "c"];
    let team = Team::with("raced", &names);
    let round = AtomicUsize::new(1);
    on_both_databases(|url| {
        let round = round.fetch_add(1, Ordering::SeqCst) + 1;
        let serve = || team.serve(&format!("--database {url} --leader-election=false"));
        let mut server = serve();
        let edits = names.map(|name| team.edit(name, json!({"requests.cpu": format!("{round}m")})));
        let change = server.anonymous().propose(json!({"wave_size": 1, "workloads": edits}));
        let approve = || server.anonymous().call("POST", &format!("{change}/approve"), Value::Null).0;
        let mut statuses =
            std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(approve)).map(|click| click.join().unwrap()));
        statuses.sort();
        assert_eq!(statuses, [200, 409, 409, 409]);

        for pause in [0, 20, 60, 150, 400, 1050, 1100] {
            std::thread::sleep(Duration::from_millis(pause));
            // Dropping a server sends it SIGKILL.
            drop(server);
            server = serve();
        }
        let api = server.anonymous();
        api.wait_until(&change, "verified");
        assert_eq!(names.map(|name| team.generation(name)), [(); 3].map(|()| json!(round)));
        assert_eq!(column(&api.get("/audit?q=workload.written"), "subject").len(), 3);
    });
}
