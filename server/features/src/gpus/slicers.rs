//! InstaSlice and DAS, which cut a slice for each pod themselves.

use std::collections::BTreeMap;

use plimsoll_cluster::resources::slicers::{
    AllocationClaimStatus, AllocationRequest, AllocationResult, SlicedNodeSpec, SlicedNodeStatus,
};
use plimsoll_cluster::{Json, Kind, SectionState, Sections};
use serde_json::Value;

pub struct Allocation {
    pub node: String,
    pub card: u8,
    pub profile: String,
    pub start: u8,
    /// As `namespace/pod`.
    pub holder: String,
}

fn all(sections: &Sections, kind: &Kind) -> Vec<Value> {
    sections.objects(kind).into_iter().flatten().collect()
}

/// The two forms of InstaSlice share a version, so only their fields tell them apart.
pub fn installed(sections: &Sections) -> Option<&'static str> {
    let nodes: Vec<_> = Kind::INSTASLICES.iter().flat_map(|kind| all(sections, kind)).collect();
    match nodes.first().map(Json::spec::<SlicedNodeSpec>) {
        _ if sections.count(&Kind::ACCELERATOR) + sections.count(&Kind::SLICE_CLAIM) > 0 => Some("DAS"),
        Some(spec) if spec.mig_gpu_uuid.is_some() || spec.migplacement.is_some() => Some("InstaSlice (2024)"),
        other => other.map(|_| "InstaSlice"),
    }
}

/// A kind whose objects cannot be read, so that one of them may be installed unseen.
pub fn unread(sections: &Sections) -> Option<Kind> {
    Kind::slicers().find(|kind| !matches!(sections.state(kind), Some(SectionState::Synced | SectionState::Absent)))
}

pub fn allocations(sections: &Sections) -> Vec<Allocation> {
    let nodes = [all(sections, &Kind::INSTASLICES[0]), all(sections, &Kind::ACCELERATOR)].concat();
    let statuses: BTreeMap<_, SlicedNodeStatus> = nodes.iter().rev().map(|node| (node.name(), node.status())).collect();
    let allocation = |request: &AllocationRequest, result: &AllocationResult| {
        let cards = &statuses.get(result.nodename.as_str())?.node_resources.node_gpus;
        Some(Allocation {
            node: result.nodename.clone(),
            card: cards.iter().position(|card| card.gpu_uuid == result.gpu_uuid)?.try_into().ok()?,
            profile: request.profile.clone(),
            start: result.mig_placement.start.try_into().ok()?,
            holder: format!("{}/{}", request.pod_ref.namespace, request.pod_ref.name),
        })
    };
    let mut allocations = Vec::new();
    for node in &nodes {
        let mut requests = node.spec::<SlicedNodeSpec>().pod_allocation_requests;
        for (pod, result) in node.status::<SlicedNodeStatus>().pod_allocation_results {
            if result.allocation_status.allocation_status_daemonset != "deleted" {
                allocations.extend(allocation(&requests.remove(&pod).unwrap_or_default(), &result));
            }
        }
    }
    for claim in all(sections, &Kind::SLICE_CLAIM) {
        // A staged claim is only one of the scheduler's candidates.
        if !matches!(claim.status::<AllocationClaimStatus>().state.as_str(), "staged" | "") {
            allocations.extend(allocation(&claim.spec(), &claim.spec()));
        }
    }
    allocations
}
