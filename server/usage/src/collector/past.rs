//! The nodes and pods of hours that have passed, as a source remembers them.

use std::collections::BTreeMap;

use plimsoll_engine::inventory::Labels;
use plimsoll_model::{Amount, WorkloadId};

/// Hours since the epoch.
pub type Hour = i64;

#[derive(Default)]
pub struct Past {
    pub nodes: BTreeMap<String, PastNode>,
    pub pods: Vec<PastPod>,
}

#[derive(Default)]
pub struct PastNode {
    /// Those that price it, where the source has them.
    pub labels: Labels,
    pub hours: BTreeMap<Hour, NodeHour>,
}

#[derive(Default)]
pub struct NodeHour {
    pub allocatable: Amount,
    pub gpus: f64,
    /// OpenCost's.
    pub measured_price: Option<f64>,
}

pub struct PastPod {
    pub workload: WorkloadId,
    pub node: String,
    pub hours: Vec<(Hour, PodHour)>,
}

#[derive(Default)]
pub struct PodHour {
    pub requested: Amount,
    pub gpus: f64,
    pub used_cores: Option<f64>,
    pub used_bytes: Option<f64>,
}
