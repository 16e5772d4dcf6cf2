//! The names that GPU usage and traffic are stored under.

use plimsoll_engine::usage::{Column, ContainerId};
use plimsoll_model::WorkloadId;
use serde::{Deserialize, Serialize};

/// A device's free memory.
pub const FREE: Column = Column::MemoryMin;

pub fn of_workload(id: &WorkloadId) -> WorkloadId {
    WorkloadId { kind: format!("GPU of {}", id.kind), ..id.clone() }
}

pub fn of_container(id: &WorkloadId, container: &str) -> ContainerId {
    ContainerId { workload: of_workload(id), container: container.into() }
}

pub fn of_node(name: &str) -> WorkloadId {
    WorkloadId::new("", "GPU of Node", name)
}

/// A card or an instance, while one pod or none holds it.
#[derive(Serialize, Deserialize)]
pub struct DeviceKey {
    pub card: u8,
    /// These two are empty for a whole card.
    pub profile: String,
    pub instance: String,
    /// As `namespace/pod`.
    pub holder: Option<String>,
}

impl DeviceKey {
    pub fn on(&self, node: &str) -> ContainerId {
        ContainerId { workload: of_node(node), container: serde_json::to_string(self).expect("it is plain data") }
    }
}

pub fn traffic_of(id: &WorkloadId) -> WorkloadId {
    WorkloadId { kind: format!("Traffic of {}", id.kind), ..id.clone() }
}
