//! The cluster's objects: watched, trimmed, cached, and turned into the engine's inventory.

mod cache;
mod checks;
mod heap;
mod inventory;
mod json;
mod kinds;
mod namespaces;
mod pods;
mod policies;
mod trim;
mod watch;

pub use cache::{ObjectCache, SectionKey, SectionState, Sections, Trimmed};
pub use checks::{checks, unavailable};
pub use inventory::build_inventory;
pub use json::Json;
pub use kinds::Kind;
pub use namespaces::NamespaceFilter;
pub use watch::Watches;
