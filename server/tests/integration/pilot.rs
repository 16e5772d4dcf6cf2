//! A dashboard in the test's process, with usage that the test dictates and a clock that it moves.

use std::sync::{Arc, LazyLock};

use clap::Parser;
use plimsoll::dashboard::{Dashboard, ServiceOptions, cluster_of};
use plimsoll_common::clock::Clock;
use plimsoll_end2end::{User, Vpa, eventually};
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::{SLOTS_PER_DAY, slot_at};
use plimsoll_engine::usage::{PodReadings, Reading, Subject, Usage};
use plimsoll_model::{Caller, ChangeAction, Decision, EditedExperiment, ExperimentDetail, MIB, Standing, WorkloadId};
use plimsoll_store::Span;
use serde_json::{Value, json};

use crate::support::*;
use crate::team::Team;

pub static VPA: LazyLock<Vpa> = LazyLock::new(|| Vpa::install(&CLUSTER));
pub const HOUR: i64 = 3600;

pub struct Pilot {
    pub team: Team,
    pub dashboard: Dashboard,
    pub clock: Clock,
    pub admin: Caller,
    database: Database,
}

fn open(source: &str, recommender: &str, database: &Database, clock: &Clock) -> Dashboard {
    let instance = Arc::new(instance(&format!("{} --database {}", source, database.url), clock));
    RUNTIME.block_on(instance.recompute()).unwrap();
    RUNTIME
        .block_on(Dashboard::open(
            instance.clone(),
            cluster_of(&instance, false),
            ServiceOptions::parse_from(["plimsoll", "--leader-election=false", "--recommender-name", recommender]),
        ))
        .unwrap()
}

impl Pilot {
    /// One Deployment, `web`, of two pods that request 100m and 200 MiB with a limit of 400 MiB.
    pub fn new(namespace: &'static str) -> Self {
        LazyLock::force(&VPA);
        let team = Team::with(namespace, &[]);
        let database = Database::new();
        let clock = Clock::default();
        let mut web = team.deployment("web");
        web["spec"]["template"]["spec"]["containers"][0]["resources"] =
            json!({"requests": {"cpu": "100m", "memory": "200Mi"}, "limits": {"memory": "400Mi"}});
        CLUSTER.apply(&web.to_string());
        CLUSTER.wait_for_pods(namespace, 2);
        Self {
            dashboard: open(&team.source(), "plimsoll", &database, &clock),
            team,
            clock,
            admin: Caller::admin("tester"),
            database,
        }
    }

    /// Replaces the pods with ones that tell the stand-ins how to treat them.
    pub fn annotate_pods(&self, key: &str, value: &str) {
        let patch = json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}});
        self.team.kubectl(&format!("patch deployment web -p {patch}"));
        self.team.kubectl("rollout status deployment/web");
        eventually("only the new pods are seen", || {
            let inventory = self.dashboard.instance.inventory();
            let pods = &inventory.workloads[&WorkloadId::new(self.team.0, "Deployment", "web")].pods;
            (pods.len() == 2 && pods.iter().all(|pod| pod.ready && !pod.terminating)).then_some(())
        });
    }

    /// Everything but the database is lost.
    pub fn restart(&mut self) {
        self.dashboard = open(&self.team.source(), "plimsoll", &self.database, &self.clock);
    }

    /// Under a name of its own, so that it serves no other test's VPAs.
    pub fn watch_every_namespace(&mut self) {
        self.dashboard = open(&kubeconfig(User::Admin), self.team.0, &self.database, &self.clock);
    }

    /// Records that `web` has used this much for the last `hours`.
    pub fn used(&self, hours: i64, millicores: f64, mib: f64) {
        let end = slot_at(self.clock.now());
        let slots = end - hours * 12..end;
        let reading = Reading { cpu: Some(millicores / 1000.0), memory: Some(mib * MIB), ..Reading::default() };
        let pod = PodReadings {
            pod: "web-1".into(),
            node: None,
            readings: slots.clone().map(|slot| (slot, reading)).collect(),
        };
        let id = Subject::Workload(WorkloadId::new(self.team.0, "Deployment", "web")).series("app");
        let span = Span::new(end - 30 * SLOTS_PER_DAY..end, "test".into(), Fidelity::Full);
        let usage = [(id, Usage::from_pods(slots, &[pod]))].into();
        RUNTIME.block_on(self.dashboard.instance.store.record(&usage, &[self.team.0.into()], &span)).unwrap();
    }

    /// Moves the clock on, with that usage meanwhile.
    pub fn later(&self, hours: i64, millicores: f64, mib: f64) {
        self.clock.advance(hours * HOUR);
        self.used(hours, millicores, mib);
    }

    pub fn pass(&self) {
        RUNTIME.block_on(async {
            self.dashboard.instance.recompute().await.unwrap();
            while self.dashboard.experiment_service.run_jobs().await {}
            _ = self.dashboard.changes.execute().await;
            self.dashboard.recommender.pass().await.unwrap();
            _ = self.dashboard.changes.watch_finished().await;
        });
    }

    pub fn create(&self, name: &str, mode: &str, settings: Value) -> EditedExperiment {
        let new = json!({
            "name": name, "namespace": self.team.0, "kind": "deployment", "workload": "web", "mode": mode,
            "settings": settings
        });
        RUNTIME
            .block_on(self.dashboard.services.experiments.create(&self.admin, serde_json::from_value(new).unwrap()))
            .unwrap()
    }

    pub fn edit(&self, edit: Value) -> EditedExperiment {
        RUNTIME
            .block_on(self.dashboard.services.experiments.edit(
                &self.admin,
                "web",
                serde_json::from_value(edit).unwrap(),
            ))
            .unwrap()
    }

    pub fn try_to_approve(&self, change: Option<u64>) -> Result<u64, String> {
        let approval = self.dashboard.services.changes.act(
            &self.admin,
            change.unwrap(),
            ChangeAction::Approve,
            Decision::default(),
        );
        RUNTIME.block_on(approval).map_err(|refusal| refusal.to_string())
    }

    pub fn approve(&self, edited: EditedExperiment) {
        self.try_to_approve(edited.proposed).unwrap();
        self.pass();
    }

    pub fn change(&self, id: Option<u64>) -> Value {
        json!(RUNTIME.block_on(self.dashboard.services.changes.get(&self.admin, id.unwrap(), None)).unwrap())
    }

    pub fn detail(&self, name: &str) -> ExperimentDetail {
        RUNTIME.block_on(self.dashboard.services.experiments.get(&self.admin, name)).unwrap()
    }

    /// Only a pass that saw both pods at rest counts: the clock may jump next, and make a moment last for days.
    #[track_caller]
    pub fn until(&self, standing: Standing) -> ExperimentDetail {
        let pods = || {
            let inventory = self.dashboard.instance.inventory();
            let pods = inventory.workloads[&WorkloadId::new(self.team.0, "Deployment", "web")].active_pods();
            let at_rest = pods.filter(|pod| pod.ready && !pod.terminating);
            at_rest.map(|pod| (pod.name.clone(), pod.shape.requests())).collect::<Vec<_>>()
        };
        eventually(&format!("the experiment is {standing:?}"), || {
            let before = pods();
            self.pass();
            let was_at_rest = before.len() == 2 && pods() == before;
            Some(self.detail("web")).filter(|detail| was_at_rest && detail.row.situation.standing == standing)
        })
    }

    pub fn vpas(&self) -> Vec<Value> {
        CLUSTER.get(&format!("verticalpodautoscalers -n {}", self.team.0))["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn vpa(&self) -> Value {
        let [only] = <[Value; 1]>::try_from(self.vpas()).unwrap();
        only
    }

    #[track_caller]
    pub fn target(&self) -> Value {
        self.vpa()["status"]["recommendation"]["containerRecommendations"][0]["target"].take()
    }

    /// A VPA on `web` that someone else wrote.
    pub fn apply_vpa(&self, name: &str, mut spec: Value) {
        spec["targetRef"] = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let metadata = json!({"name": name, "namespace": self.team.0});
        CLUSTER.apply(
            &json!({
                "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": metadata,
                "spec": spec
            })
            .to_string(),
        );
    }

    /// Waits for the updater to have been round twice more.
    pub fn let_the_updater_run(&self) {
        for _ in 0..3 {
            let renewed = || CLUSTER.get("lease vpa-admission-controller -n kube-system")["spec"].take();
            let before = renewed();
            eventually("the updater goes round", || (renewed() != before).then_some(()));
            self.pass();
        }
    }
}
