//! A node's repartitioning, stage by stage. The tests play its mig-manager.

use std::sync::Arc;

use plimsoll_cluster::{Json, Kind};
use plimsoll_engine::mig::{CONFIG, PRODUCT};
use plimsoll_model::{ChangeAction, ChangeState, ItemState, NodeLayout, RepartitionStage};
use serde_json::{Value, json};

use super::items::repartition_item;
use super::mig_config::STATE;
use crate::cordon::is_unschedulable;
use crate::rig::{InertCluster, NODES, Rig, approver, author};

const NODE: &str = NODES[2];
const CARD: &str = "NVIDIA-A100-SXM4-40GB";

fn layout(config: &str, resource: &str, profiles: &[&str]) -> NodeLayout {
    NodeLayout {
        config: config.into(),
        cards: Vec::from_iter((!profiles.is_empty()).then(|| profiles.iter().map(ToString::to_string).collect())),
        offers: [(resource.into(), profiles.len().max(1) as u32)].into(),
        product: CARD.into(),
    }
}

fn whole() -> NodeLayout {
    layout("all-disabled", "nvidia.com/gpu", &[])
}

fn halves() -> NodeLayout {
    layout("plimsoll-halves", "nvidia.com/mig-3g.20gb", &["3g.20gb", "3g.20gb"])
}

struct Case {
    rig: Rig,
    cluster: Arc<InertCluster>,
    id: u64,
}

impl Case {
    async fn approved() -> Self {
        let (rig, cluster) = Rig::inert().await;
        let policy = json!({"migManager": {"config": {"name": "layouts"}}});
        cluster.put(json!({
            "apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "gpus"}, "spec": policy
        }));
        let in_operator =
            |name| json!({"name": name, "namespace": "gpu-operator", "labels": {"app": "nvidia-mig-manager"}});
        let entries = json!({"config.yaml": "mig-configs: {all-disabled: [{devices: all, mig-enabled: false}]}"});
        cluster
            .put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": in_operator("layouts"), "data": entries}));
        let spec = json!({"nodeName": NODE, "volumes": [{"name": "config", "configMap": {"name": "layouts"}}]});
        let running = json!({"phase": "Running"});
        cluster.put(json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": in_operator("manager"), "spec": spec, "status": running
        }));
        cluster.edit(Kind::NODE, NODE, |node| node["metadata"]["labels"][CONFIG] = whole().config.into());

        let mut case = Self { rig, cluster, id: 0 };
        case.reach(&whole());
        let item = repartition_item(&case.node(), whole(), halves());
        case.id = case.rig.changes.propose_items(&author(), "Repartition".into(), vec![item], 1).await.unwrap();
        case.rig.approve(case.id).await;
        case
    }

    async fn relabelled() -> Self {
        let case = Self::approved().await;
        case.settle().await;
        case.rig.instance.clock.advance(120);
        assert_eq!(case.settle().await, (ItemState::Rolling, Some(RepartitionStage::Repartitioning)));
        case
    }

    fn node(&self) -> Value {
        self.cluster.named(Kind::NODE, NODE).unwrap()
    }

    fn reach(&self, layout: &NodeLayout) {
        self.cluster.edit(Kind::NODE, NODE, |node| {
            node["metadata"]["labels"][STATE] = "success".into();
            node["metadata"]["labels"][PRODUCT] = CARD.into();
            node["status"]["allocatable"] = json!({"cpu": "8", "memory": "16Gi", "pods": "110"});
            for (resource, count) in &layout.offers {
                node["status"]["allocatable"][resource] = count.to_string().into();
            }
        });
    }

    async fn settle(&self) -> (ItemState, Option<RepartitionStage>) {
        self.rig.settle(self.id).await;
        let item = self.rig.change(self.id).await.unwrap().items.items.remove(0).item;
        (item.state, item.trail.stage)
    }

    /// Its label, and whether it is cordoned or guarded.
    fn assert_node(&self, layout: NodeLayout, is_held: bool) {
        let node = self.node();
        assert_eq!(node.label(CONFIG), Some(layout.config.as_str()));
        assert_eq!([is_unschedulable(&node), super::unguarding(&node).is_some()], [is_held; 2]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_is_held_until_it_advertises_the_layout_and_an_old_success_does_not_count() {
    let case = Case::relabelled().await;
    case.assert_node(halves(), true);
    case.reach(&whole());
    assert_eq!(case.settle().await.0, ItemState::Rolling);

    case.reach(&halves());
    assert_eq!(case.settle().await, (ItemState::Verified, None));
    case.assert_node(halves(), false);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_before_the_layout_has_reached_the_manager_opens_the_node_as_it_was() {
    let case = Case::approved().await;
    assert_eq!(case.settle().await, (ItemState::Rolling, Some(RepartitionStage::Waiting)));
    case.assert_node(whole(), true);
    case.rig.act(&approver(), case.id, ChangeAction::Stop).await.unwrap();
    assert_eq!(case.settle().await, (ItemState::Skipped, None));
    case.assert_node(whole(), false);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_manager_that_fails_gets_the_earlier_layout_back() {
    let case = Case::relabelled().await;
    case.cluster.edit(Kind::NODE, NODE, |node| node["metadata"]["labels"][STATE] = "failed".into());
    assert_eq!(case.settle().await, (ItemState::Rolling, Some(RepartitionStage::Restoring)));
    case.assert_node(whole(), true);

    case.reach(&whole());
    assert_eq!(case.settle().await, (ItemState::Failed, None));
    assert_eq!(case.rig.settle(case.id).await, ChangeState::Stopped);
    case.assert_node(whole(), false);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_whose_manager_never_answers_stays_cordoned() {
    let case = Case::relabelled().await;
    for expected in [ItemState::Rolling, ItemState::Stuck] {
        case.rig.instance.clock.advance(901);
        assert_eq!(case.settle().await.0, expected);
    }
    assert!(is_unschedulable(&case.node()));
}
