//! What a process was told about memory, which its container's limit has to leave room for.

use plimsoll_model::{MIB, RuntimeFlag, format};
use serde::{Deserialize, Serialize};

/// A runtime's flag that a container spells out exactly once. Snapshots store these names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Literal {
    pub flag: RuntimeFlag,
    pub value: String,
    /// In bytes. Other flags keep the heap at least this large.
    pub least_heap: u64,
}

/// Snapshots store these names.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MemorySetting {
    #[serde(rename = "bytes")]
    JvmHeap(u64),
    #[serde(rename = "percent")]
    JvmPercent(f64),
    JvmDefault,
    GoLimit(u64),
    NodeHeap(u64),
    NodeDefault,
    DotnetHeap(u64),
    DotnetDefault,
    /// The runtime is handed the limit itself, as by `resourceFieldRef`.
    FromLimit,
    /// A ConfigMap or Secret may hold any of the others.
    EnvFrom,
    /// A variable or flag is about memory, and its value cannot be told.
    Unreadable,
}

impl MemorySetting {
    pub fn is_jvm(self) -> bool {
        matches!(self, Self::JvmHeap(_) | Self::JvmPercent(_) | Self::JvmDefault)
    }

    /// Whether the process sizes its heap once, so that only a restart moves it.
    pub fn is_fixed_at_start(self) -> bool {
        !matches!(self, Self::GoLimit(_) | Self::EnvFrom | Self::Unreadable)
    }

    /// The bytes that the runtime believes it may take, whatever the limit is.
    pub fn fixed_bytes(self) -> Option<f64> {
        match self {
            Self::JvmHeap(bytes) | Self::GoLimit(bytes) | Self::NodeHeap(bytes) | Self::DotnetHeap(bytes) => {
                Some(bytes as f64)
            }
            _ => None,
        }
    }

    /// The lowest limit that holds a fixed setting, and what the process uses outside it.
    pub fn least_limit(self) -> Option<f64> {
        let bytes = self.fixed_bytes()?;
        // Go counts nearly all of its memory against its setting; the others count only the heap.
        let outside = if matches!(self, Self::GoLimit(_)) { bytes / 10.0 } else { (bytes / 4.0).max(256.0 * MIB) };
        Some(bytes + outside)
    }

    /// A clause, without a full stop.
    pub fn describe(self) -> String {
        let size = format::bytes(self.fixed_bytes().unwrap_or_default());
        match self {
            Self::JvmHeap(_) => format!("the JVM's heap is fixed at {size}"),
            Self::JvmPercent(percent) => {
                format!("the JVM's heap is {} of the memory limit", format::percent(percent / 100.0))
            }
            Self::JvmDefault => "the JVM shows no heap flag, so its heap may be a share of the memory limit".into(),
            Self::GoLimit(_) => format!("GOMEMLIMIT is {size}"),
            Self::NodeHeap(_) => format!("Node.js's heap is fixed at {size}"),
            Self::NodeDefault => "Node.js shows no heap flag, so its heap may be a share of the memory limit".into(),
            Self::DotnetHeap(_) => format!(".NET's heap is fixed at {size}"),
            Self::DotnetDefault => ".NET's heap is a share of the memory limit".into(),
            Self::FromLimit => "the process is handed its memory limit, and may size itself by it".into(),
            Self::EnvFrom => "envFrom may give it a heap size, and Plimsoll reads no ConfigMap or Secret".into(),
            Self::Unreadable => "it has a memory setting whose value Plimsoll cannot tell".into(),
        }
    }
}
