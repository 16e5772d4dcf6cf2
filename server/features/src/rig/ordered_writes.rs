//! An item of several writes: first `web`, and then `api`.

use std::sync::Arc;

use plimsoll_changes::{Action, Change, ObjectWrite, Operation, Writes, item_about};
use plimsoll_cluster::resources::Replicas;
use plimsoll_cluster::{Address, ClusterError, Json, Kind};
use plimsoll_model::services::Changes;
use plimsoll_model::{ChangeAction, ChangeState, ExportFormat, FieldEdit};

use super::{InertCluster, Rig, approver, author};

const ORDER: [&str; 2] = ["web", "api"];

async fn approved() -> (Rig, Arc<InertCluster>, u64) {
    let (rig, cluster) = Rig::inert().await;
    let deployments = ORDER.map(|name| cluster.named(Kind::DEPLOYMENT, name).unwrap());
    let edit = FieldEdit { path: vec!["spec".into(), "replicas".into()], before: 2.into(), after: 3.into() };
    let write = |object| ObjectWrite {
        target: Address::target_of(object),
        operation: Operation::Edit { fields: vec![edit.clone()] },
    };
    let item = item_about(Action::SetBuffer(Writes::new(deployments.iter().map(write).collect())), &deployments[0]);
    let id = rig.changes.propose_items(&author(), "Both".into(), vec![item], 1).await.unwrap();
    rig.approve(id).await;
    (rig, cluster, id)
}

fn replicas(cluster: &InertCluster) -> [u32; 2] {
    ORDER.map(|name| cluster.named(Kind::DEPLOYMENT, name).unwrap().spec::<Replicas>().replicas)
}

#[tokio::test(flavor = "multi_thread")]
async fn they_are_reviewed_and_exported_together_made_in_order_and_undone_in_reverse() {
    let (rig, cluster, id) = approved().await;
    assert_eq!(rig.change(id).await.unwrap().items.items[0].diff.matches("+  replicas: 3").count(), 2);
    assert_eq!(rig.changes.export(&author(), id, ExportFormat::Yaml).await.unwrap().files.len(), 2);
    assert_eq!(rig.settle(id).await, ChangeState::Verified);
    assert_eq!(cluster.take_written(), ["web", "api"]);

    let undo = rig.act(&approver(), id, ChangeAction::Undo).await.unwrap();
    assert_eq!(rig.settle(undo).await, ChangeState::Verified);
    assert_eq!(cluster.take_written(), ["api", "web"]);
    assert_eq!(replicas(&cluster), [2, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn none_is_made_if_the_last_ones_object_has_changed() {
    let (rig, cluster, id) = approved().await;
    cluster.edit(Kind::DEPLOYMENT, "api", |api| api["spec"]["replicas"] = 5.into());
    assert_eq!(rig.settle(id).await, ChangeState::Stale);
    assert_eq!(replicas(&cluster), [2, 5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_between_two_does_not_leave_the_item_half_done() {
    let (rig, cluster, id) = approved().await;
    cluster.fail_once("api", ClusterError::Unreachable);
    assert!(rig.changes.execute().await.is_err());
    assert_eq!(replicas(&cluster), [3, 2]);
    rig.act(&approver(), id, ChangeAction::Stop).await.unwrap();
    rig.settle(id).await;
    assert_eq!(cluster.take_written(), ["web", "api"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_refusal_the_undo_takes_back_what_was_made() {
    let (rig, cluster, id) = approved().await;
    cluster.fail_once("api", ClusterError::Refused);
    assert_eq!(rig.settle(id).await, ChangeState::Stopped);
    assert_eq!(replicas(&cluster), [3, 2]);

    let undo = rig.act(&approver(), id, ChangeAction::Undo).await.unwrap();
    assert_eq!(rig.settle(undo).await, ChangeState::Verified);
    assert_eq!(replicas(&cluster), [2, 2]);
    let stored = rig.instance.store.get::<Change>(&undo.to_string()).await.unwrap().unwrap();
    assert_eq!(stored.items[0].writes().len(), 1);
}
