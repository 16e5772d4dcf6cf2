//! NVIDIA cards and their MIG slices: what a node has, what a container needs, and how cards are best cut.

mod cards;
pub mod config;
mod geometry;
mod hardware;
pub mod planning;
pub mod rehearsal;
pub mod sizing;
#[cfg(test)]
mod tests;

pub use cards::{CARDS, MigCard, MigProfile};
pub use config::CONFIG;
pub use geometry::{Instance, Shape, Tally, WHOLE, tally};
pub use hardware::{GPU, Hardware, PRODUCT, advertised, is_gpu_resource, resource_for};
