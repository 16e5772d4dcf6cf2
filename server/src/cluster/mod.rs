//! The cluster's objects: watched, trimmed, cached, and turned into the engine's inventory.

mod cache;
mod checks;
mod client;
mod conditions;
mod events;
mod gpu_server;
mod inventory;
mod json;
mod kinds;
mod managed_fields;
mod memory;
mod namespaces;
mod pods;
mod policies;
mod queues;
mod rollouts;
mod runtime;
mod scheduling;
mod trim;
mod watch;
mod writer;

pub use cache::{ObjectCache, SectionKey, SectionState, Sections, Trimmed};
pub use checks::{checks, unavailable, why_unread};
pub use client::connect;
pub use conditions::{Condition, conditional};
pub use events::Event;
pub use inventory::build_inventory;
pub use json::Json;
pub use kinds::Kind;
pub use managed_fields::release_fields;
pub use memory::MemoryCluster;
pub use namespaces::NamespaceFilter;
pub use pods::{counts, quantities, shape as pod_shape};
pub use policies::{scaled_objects, scaled_target};
pub use watch::Watches;
pub use writer::{Address, Cluster, ClusterError, ClusterResult, FIELD_MANAGER, LiveCluster, Write};
