//! The Scaler's steps, with Jobs for hooks.

use std::sync::Arc;

use plimsoll_cluster::resources::Replicas;
use plimsoll_cluster::{Address, Json, Kind};
use serde_json::json;

use super::resource::Phase;
use super::target::DELETION_COST;
use super::{ScalerOptions, ScalerService, Status};
use crate::ownership::Installation;
use crate::rig::{InertCluster, Rig};

struct Case {
    rig: Rig,
    cluster: Arc<InertCluster>,
    service: ScalerService,
}

impl Case {
    /// `web` has two pods, and its Scaler wishes for one.
    async fn scaling_down() -> Self {
        let (rig, cluster) = Rig::inert().await;
        let metadata = |name| {
            json!({
                "name": name, "namespace": "shop", "uid": name, "labels": {"plimsoll.io/scaler-hooks": "true"}
            })
        };
        let job = json!({"spec": {"template": {"spec": {"containers": [{"name": "drain"}]}}}});
        cluster.put(json!({
            "apiVersion": "batch/v1", "kind": "CronJob", "metadata": metadata("drain"), "spec": {"jobTemplate": job}
        }));
        let spec = json!({
            "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
            "replicas": 1,
            "hooks": {"preScaleDown": [{"name": "drain", "retries": 0, "job": {"cronJobName": "drain"}}]},
        });
        cluster.put(
            json!({"apiVersion": Kind::SCALER.api_version, "kind": "Scaler", "metadata": metadata("web"), "spec": spec})
        );
        let installation = Arc::new(Installation::open(&rig.instance.store).await.unwrap());
        let options = ScalerOptions { allow_hook_host: Vec::new() };
        let service =
            ScalerService::new(rig.instance.clone(), cluster.clone(), rig.changes.clone(), installation, options);
        Self { rig, cluster, service }
    }

    /// Takes more steps than any stage needs.
    async fn settle(&self) -> Status {
        let address = Address { kind: Kind::SCALER, namespace: "shop".into(), name: "web".into() };
        for _ in 0..8 {
            self.service.step(&address).await.unwrap();
        }
        self.cluster.named(Kind::SCALER, "web").unwrap().status()
    }

    fn replicas(&self) -> u32 {
        self.cluster.named(Kind::DEPLOYMENT, "web").unwrap().spec::<Replicas>().replicas
    }

    fn end_job(&self, condition: &str) {
        let job = self.cluster.all(Kind::JOB).remove(0);
        let status = json!({"conditions": [{"type": condition, "status": "True"}]});
        self.cluster.edit(Kind::JOB, job.name(), |job| job["status"] = status);
    }
}

fn phase(status: &Status) -> Option<Phase> {
    status.operation.as_ref().map(|operation| operation.phase)
}

fn failure(status: &Status) -> Option<&str> {
    status.failure.as_ref().map(|failure| failure.reason.as_str())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_count_falls_only_after_the_hook_and_the_drained_pod_is_marked_to_go() {
    let case = Case::scaling_down().await;
    let waiting = case.settle().await;
    assert_eq!((phase(&waiting), case.replicas()), (Some(Phase::PreScale), 2));
    assert_eq!(case.cluster.all(Kind::JOB).len(), 1);

    case.end_job("Complete");
    assert_eq!((phase(&case.settle().await), case.replicas()), (Some(Phase::Scaling), 1));
    let drained = &waiting.operation.unwrap().pods[0].name;
    assert_eq!(case.cluster.named(Kind::POD, drained).unwrap().annotation(DELETION_COST), Some("-2147483648"));

    case.cluster.remove(Kind::POD, drained);
    let finished = case.settle().await;
    assert_eq!((phase(&finished), failure(&finished)), (None, None));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hook_that_fails_or_runs_out_of_time_leaves_the_count() {
    let endings: [fn(&Case); 2] = [|case| case.end_job("Failed"), |case| case.rig.instance.clock.advance(301)];
    for end in endings {
        let case = Case::scaling_down().await;
        case.settle().await;
        end(&case);
        let status = case.settle().await;
        assert_eq!((phase(&status), failure(&status), case.replicas()), (None, Some("HookFailed"), 2));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wish_that_is_taken_back_ends_the_hook_and_scales_nothing() {
    let case = Case::scaling_down().await;
    case.settle().await;
    case.cluster.edit(Kind::SCALER, "web", |scaler| scaler["spec"]["replicas"] = 2.into());
    let status = case.settle().await;
    assert_eq!((phase(&status), failure(&status), case.replicas()), (None, None, 2));
    assert!(case.cluster.all(Kind::JOB).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drained_pod_that_restarts_is_not_scaled_away() {
    let case = Case::scaling_down().await;
    let drained = case.settle().await.operation.unwrap().pods.remove(0).name;
    let restarted = json!([{"name": "app", "restartCount": 1}]);
    case.cluster.edit(Kind::POD, &drained, |pod| pod["status"]["containerStatuses"] = restarted);
    case.end_job("Complete");
    assert_eq!((failure(&case.settle().await), case.replicas()), (Some("DrainLost"), 2));
}
