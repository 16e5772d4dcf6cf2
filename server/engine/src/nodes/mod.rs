//! Nodes as things that cost money: how idle they are, and what other nodes would do the same work.

pub mod catalogue;
pub mod cloud;
pub mod idle;
mod karpenter;
pub mod mix;
pub mod node_pool;
mod offers;
#[cfg(test)]
mod tests;
pub mod what_if;
