//! A change to GPUs on the in-memory copy.

use anyhow::Result;
use k8s_openapi::api::core::v1::NodeStatus;
use plimsoll_changes::Pass;
use plimsoll_cluster::Json;
use plimsoll_engine::mig::{CONFIG, PRODUCT, is_gpu_resource};
use plimsoll_model::{ItemState, NodeLayout};
use serde_json::Value;

use super::repartitioning::{edit, edit_node, pod_address};

/// A snapshot has no mig-manager.
pub(super) async fn repartition_in_memory(
    pass: &mut Pass<'_>,
    index: usize,
    node: &Value,
    after: &NodeLayout,
) -> Result<()> {
    let allocatable = node.status::<NodeStatus>().allocatable.unwrap_or_default();
    let old = allocatable.keys().filter(|name| is_gpu_resource(name));
    let offers = old
        .map(|name| (name, Value::Null))
        .chain(after.offers.iter().map(|(name, count)| (name, count.to_string().into())));
    let labels = [(CONFIG, &after.config), (PRODUCT, &after.product)]
        .map(|(name, value)| edit(node, &["metadata", "labels", name], value.clone()));
    let fields =
        offers.map(|(name, value)| edit(node, &["status", "allocatable", name], value)).chain(labels).collect();
    edit_node(pass, node, fields).await?;
    reschedule_in_memory(pass).await?;
    pass.start_rolling(index, 0).await;
    pass.set(index, ItemState::Verified, "The node advertises the new layout.").await;
    Ok(())
}

/// Nor has it a scheduler, to move the pods whose node lacks their device.
pub(super) async fn reschedule_in_memory(pass: &Pass<'_>) -> Result<()> {
    if !pass.context.cluster.is_simulated() {
        return Ok(());
    }
    let inventory = pass.context.instance.inventory();
    let pods: Vec<_> = inventory
        .workloads
        .values()
        .flat_map(|workload| workload.active_pods().map(move |pod| (workload, pod)))
        .collect();
    for (workload, pod) in pods {
        let node = inventory.nodes.as_ref().zip(pod.node.as_ref()).and_then(|(all, name)| all.get(name));
        if pod.shape.gpus.iter().any(|claim| node.is_none_or(|node| !node.extended.contains_key(&claim.resource))) {
            pass.context.cluster.evict(&pod_address(workload, pod), "").await?;
        }
    }
    Ok(())
}
