//! One cluster's usage: collecting it, and the results that are computed from it.

pub mod collector;
pub mod instance;
mod memory_cluster;
pub mod results;
pub mod series;
pub mod snapshot;
pub mod snoozes;
pub mod teams;

pub use instance::{Instance, Source};
pub use memory_cluster::MemoryCluster;
pub use results::Results;
