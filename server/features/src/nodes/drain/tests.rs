use plimsoll_cluster::Kind;
use plimsoll_model::{AppResult, ChangeAction, ChangeState, DrainProposal};

use super::proposing::propose_drain;
use crate::rig::{NODES, Rig, approver, author};

async fn propose(rig: &Rig, nodes: &[&str]) -> AppResult<u64> {
    let proposal = DrainProposal { nodes: nodes.iter().map(ToString::to_string).collect(), wave_size: None };
    let catalogue = plimsoll_engine::nodes::catalogue::Catalogue::new(String::new(), "USD".into(), Vec::new());
    propose_drain(&rig.instance, &rig.changes, &catalogue, &author(), proposal).await
}

fn is_cordoned(rig: &Rig, node: &str) -> bool {
    rig.object(Kind::NODE, node)["spec"]["unschedulable"] == true
}

fn pods_on(rig: &Rig, node: &str) -> usize {
    let pods = rig.instance.cache.read().objects(&Kind::POD).unwrap().collect::<Vec<_>>();
    pods.iter().filter(|pod| pod["spec"]["nodeName"] == node).count()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_cordons_and_empties_its_node_and_the_undo_uncordons_it() {
    let rig = Rig::new(&[]).await;
    let id = propose(&rig, &NODES[..1]).await.unwrap();
    rig.approve(id).await;
    assert_eq!(rig.settle(id).await, ChangeState::Verified);
    assert_eq!(NODES.map(|node| is_cordoned(&rig, node)), [true, false, false]);
    assert_eq!(pods_on(&rig, NODES[0]), 0);

    let undo = rig.act(&approver(), id, ChangeAction::Undo).await.unwrap();
    assert_eq!(rig.settle(undo).await, ChangeState::Verified);
    assert!(!is_cordoned(&rig, NODES[0]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_that_leaves_its_pods_no_room_cannot_be_approved() {
    let rig = Rig::new(&[]).await;
    let id = propose(&rig, &NODES).await.unwrap();
    assert!(rig.change(id).await.unwrap().summary.blocked > 0);
    assert!(rig.act(&approver(), id, ChangeAction::Approve).await.is_err());
    assert_eq!(rig.settle(id).await, ChangeState::Proposed);
    assert_eq!(NODES.map(|node| is_cordoned(&rig, node)), [false; 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn room_that_goes_after_the_approval_stops_the_drain_before_any_eviction() {
    let rig = Rig::new(&[]).await;
    let id = propose(&rig, &NODES[..1]).await.unwrap();
    rig.approve(id).await;
    for name in &NODES[1..] {
        let mut node = rig.object(Kind::NODE, name);
        node["spec"]["unschedulable"] = true.into();
        rig.instance.cache.overwrite(&node);
    }
    assert_eq!(rig.settle(id).await, ChangeState::Stopped);
    assert_eq!(pods_on(&rig, NODES[0]), 2);
    assert!(!is_cordoned(&rig, NODES[0]));
}
