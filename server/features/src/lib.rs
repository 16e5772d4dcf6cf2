//! Plimsoll's features, a folder each, and the few modules that several of them share.

pub mod access;
pub mod audit;
pub mod automation;
pub mod buffers;
mod charting;
pub mod cordon;
pub mod costs;
pub mod gpus;
pub mod idle;
pub mod kruize;
pub mod ledger;
pub mod nodes;
pub mod notifications;
pub mod ownership;
pub mod pull_requests;
pub mod quotas;
pub mod refusals;
#[cfg(test)]
mod rig;
pub mod scalers;
pub mod sheet;
pub mod sizing;
pub mod sleep;
pub mod vpa;
