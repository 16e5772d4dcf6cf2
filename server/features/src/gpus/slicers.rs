//! InstaSlice and DAS, which cut a slice for each pod themselves.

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
    match nodes.first() {
        _ if sections.count(&Kind::ACCELERATOR) + sections.count(&Kind::SLICE_CLAIM) > 0 => Some("DAS"),
        Some(value) if value["spec"].get("MigGPUUUID").or(value["spec"].get("migplacement")).is_some() => {
            Some("InstaSlice (2024)")
        }
        other => other.map(|_| "InstaSlice"),
    }
}

/// A kind whose objects cannot be read, so that one of them may be installed unseen.
pub fn unread(sections: &Sections) -> Option<Kind> {
    Kind::slicers().find(|kind| !matches!(sections.state(kind), Some(SectionState::Synced | SectionState::Absent)))
}

pub fn allocations(sections: &Sections) -> Vec<Allocation> {
    let nodes = [all(sections, &Kind::INSTASLICES[0]), all(sections, &Kind::ACCELERATOR)].concat();
    let allocation = |request: &Value, result: &Value| {
        let node = result["nodename"].text();
        let cards =
            nodes.iter().find(|other_node| other_node.name() == node)?["status"]["nodeResources"]["nodeGpus"].items();
        Some(Allocation {
            node: node.into(),
            card: cards.iter().position(|card| card["gpuUuid"] == result["gpuUUID"])?.try_into().ok()?,
            profile: request["profile"].text().into(),
            start: result["migPlacement"]["start"].count().unwrap_or(0).try_into().ok()?,
            holder: format!("{}/{}", request["podRef"]["namespace"].text(), request["podRef"]["name"].text()),
        })
    };
    let of_instaslice = nodes.iter().flat_map(|node| {
        let results = node["status"]["podAllocationResults"].as_object().into_iter().flatten();
        let present =
            results.filter(|(_, result)| result["allocationStatus"]["allocationStatusDaemonset"] != "deleted");
        present.filter_map(|(pod, result)| allocation(&node["spec"]["podAllocationRequests"][pod], result))
    });
    // A staged claim is only one of the scheduler's candidates.
    let claims = all(sections, &Kind::SLICE_CLAIM)
        .into_iter()
        .filter(|value| !matches!(value["status"]["state"].text(), "staged" | ""));
    of_instaslice.chain(claims.filter_map(|value| allocation(&value["spec"], &value["spec"]))).collect()
}
