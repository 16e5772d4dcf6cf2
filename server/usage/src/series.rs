//! The series of a node's GPUs.

use plimsoll_engine::usage::{Column, SeriesKey, Subject};
use serde::{Deserialize, Serialize};

/// A device's free memory.
pub const FREE: Column = Column::MemoryMin;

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
    pub fn on(&self, node: &str) -> SeriesKey {
        Subject::NodeGpus(node.into()).series(serde_json::to_string(self).expect("it is plain data"))
    }
}
