use plimsoll_cluster::sleep_mark::ASLEEP;
use plimsoll_cluster::{ClusterError, Json, Kind};
use plimsoll_model::AutomationPause;
use serde_json::json;

use super::hours::tests::schedule;
use super::*;
use crate::rig::{InertCluster, Rig, WORKLOADS, author};

/// With a schedule that is approved, and whose night has begun.
async fn at_night() -> (SleepService, Arc<InertCluster>) {
    let (rig, cluster) = Rig::inert().await;
    let sleep = SleepService::new(rig.instance.clone(), cluster.clone(), rig.changes.clone(), rig.pricing.clone());
    let [wake_at, sleep_at] = [3, 4].map(|hours| clock::rfc3339(rig.instance.now() + hours * 3600)[11..16].to_owned());
    let id = sleep.propose(&author(), schedule("UTC", "daily", &wake_at, &sleep_at)).await.unwrap();
    sleep.keep().await.unwrap();
    assert!(cluster.take_written().is_empty(), "nothing sleeps before the approval");
    rig.approve(id).await;
    rig.changes.execute().await.unwrap();
    (sleep, cluster)
}

async fn counts_after_a_pass(sleep: &SleepService, cluster: &InertCluster) -> [u32; 2] {
    sleep.keep().await.unwrap();
    WORKLOADS.map(|name| cluster.named(Kind::DEPLOYMENT, name).unwrap()["spec"]["replicas"].count().unwrap())
}

fn person(grant: &str) -> Caller {
    Caller { grants: vec![grant.parse().unwrap()], ..author() }
}

#[tokio::test(flavor = "multi_thread")]
async fn waking_restores_the_counts_and_leaves_alone_what_someone_scaled() {
    let (sleep, cluster) = at_night().await;
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [0, 0]);
    cluster.edit(Kind::DEPLOYMENT, "web", |web| web["spec"]["replicas"] = 5.into());
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [0, 5]);

    let refusal = sleep.wake(&person("viewer"), "nights", SleepWaking::default()).await.unwrap_err();
    assert!(refusal.to_string().contains("names its namespaces"), "{refusal}");
    sleep.wake(&person("viewer:shop"), "nights", SleepWaking::default()).await.unwrap();
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [2, 5]);
    assert!(cluster.all(Kind::DEPLOYMENT).iter().all(|object| object.annotation(ASLEEP).is_none()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rollback_that_takes_the_mark_away_does_not_lose_the_count() {
    let (sleep, cluster) = at_night().await;
    sleep.keep().await.unwrap();
    cluster.edit(Kind::DEPLOYMENT, "web", |web| web["metadata"]["annotations"] = json!({}));
    sleep.end(&author(), "nights").await.unwrap();
    sleep.keep().await.unwrap();
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [2, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_someone_scaled_stays_awake_when_the_night_goes_on() {
    let (sleep, cluster) = at_night().await;
    sleep.keep().await.unwrap();
    cluster.edit(Kind::DEPLOYMENT, "web", |web| web["spec"]["replicas"] = 5.into());
    sleep.wake(&author(), "nights", SleepWaking { hours: Some(1) }).await.unwrap();
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [2, 5]);
    let mut approved: Approved = sleep.instance.store.get("nights").await.unwrap().unwrap();
    approved.awake_until = 0;
    sleep.instance.store.commit(Batch::default().put(&approved)).await.unwrap();
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [0, 5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_workload_that_is_replaced_at_night_is_not_put_to_sleep_again() {
    let (sleep, cluster) = at_night().await;
    let as_deployed = cluster.named(Kind::DEPLOYMENT, "web").unwrap();
    sleep.keep().await.unwrap();
    cluster.put(as_deployed);
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [0, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_deployer_has_come_to_own_stays_awake_and_says_what_to_change() {
    let (sleep, cluster) = at_night().await;
    let owned = json!([{"manager": "argocd-controller", "fieldsV1": {"f:spec": {"f:replicas": {}}}}]);
    cluster.edit(Kind::DEPLOYMENT, "web", |web| web["metadata"]["managedFields"] = owned);
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [0, 2]);
    let row = sleep.list(&author(), "", None).await.unwrap().rows.items.remove(0);
    assert_eq!((row.is_night, row.asleep, &*row.problems[0].workload.name), (true, 1, "web"));
    assert!(row.problems[0].reason.starts_with("Argo CD owns spec.replicas"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_waking_is_reported_and_tried_again_and_an_ended_schedule_waits_for_it() {
    let (sleep, cluster) = at_night().await;
    sleep.keep().await.unwrap();
    sleep.end(&author(), "nights").await.unwrap();
    cluster.fail_once("api", ClusterError::Refused);
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [0, 2]);
    assert_eq!(sleep.oversleeping().await.unwrap()[0].workload.name, "api");
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [2, 2]);
    sleep.keep().await.unwrap();
    assert_eq!(sleep.list(&author(), "", None).await.unwrap().rows.total, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pause_stops_sleeping_and_another_installs_sleeper_is_woken_only_in_its_time() {
    let (sleep, cluster) = at_night().await;
    let pause = AutomationPause { paused: true, freezes: Vec::new() };
    sleep.instance.store.commit(Batch::default().put(&pause)).await.unwrap();
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [2, 2]);
    for (name, seconds) in [("api", -60), ("web", 60)] {
        let mark =
            json!({"schedule": "nights-other", "replicas": 3, "until": clock::moment(sleep.instance.now() + seconds)});
        cluster.edit(Kind::DEPLOYMENT, name, |object| {
            object["spec"]["replicas"] = 0.into();
            object["metadata"]["annotations"] = json!({ASLEEP: mark.to_string()});
        });
    }
    assert_eq!(counts_after_a_pass(&sleep, &cluster).await, [3, 0]);
}

#[test]
fn a_scaler_that_may_not_follow_its_count_is_left_out() {
    let why = |spec, conditions| {
        switching::why_not_ours(&json!({"kind": "Scaler", "spec": spec, "status": {"conditions": conditions}}))
    };
    let conflict = |status| json!([{"type": "Conflict", "status": status}]);
    assert_eq!(why(json!({"hooks": {"preScaleDown": [{}]}}), conflict("False")), None);
    assert!(why(json!({"hooks": {"preScaleUp": [{}]}}), json!([])).unwrap().contains("preScaleUp"));
    assert!(why(json!({}), conflict("True")).unwrap().contains("conflict"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clash_does_not_name_a_schedule_of_other_namespaces() {
    let (sleep, _) = at_night().await;
    let mut wider: Approved = sleep.instance.store.get("nights").await.unwrap().unwrap();
    wider.schedule.namespaces.push("secret".into());
    sleep.instance.store.commit(Batch::default().put(&wider)).await.unwrap();
    let second = SleepSchedule { name: "other".into(), ..schedule("UTC", "Mon", "7", "19") };
    let refusal = sleep.propose(&author(), second).await.unwrap_err().to_string();
    assert!(refusal.contains("covers other namespaces") && !refusal.contains("nights"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_schedule_for_the_same_workloads_is_declined() {
    let (sleep, _) = at_night().await;
    let second = SleepSchedule { name: "other".into(), ..schedule("UTC", "Mon", "7", "19") };
    assert!(sleep.propose(&author(), second).await.unwrap_err().to_string().contains("Schedule nights has some"));
}
