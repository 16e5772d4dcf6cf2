//! Brings usage into the store, from Prometheus or, failing that, from the metrics API.

mod metrics_api;
mod past;
pub mod prometheus;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use async_trait::async_trait;
pub use metrics_api::MetricsApi;
pub use past::{Hour, NodeHour, Past, PastNode, PastPod, PodHour};
use plimsoll_engine::inventory::Inventory;
use plimsoll_engine::time::Slot;
use plimsoll_model::Check;
use plimsoll_store::{Document, Store};
use tokio::sync::watch;

/// What collection has found and how far it has come.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Progress {
    pub checks: Vec<Check>,
    /// The share done, while more than the newest slots are being read.
    pub reading: Option<f64>,
    /// Rises with each write to the store.
    pub writes: u64,
}

/// One round of collection.
pub struct Pass<'a> {
    pub store: &'a Store,
    pub inventory: &'a Inventory,
    pub now: i64,
    /// The long term, ending at the newest slot that should be complete.
    pub window: Range<Slot>,
    pub progress: &'a watch::Sender<Progress>,
    /// Whether it is for a command that reads, on a database that may be a server's.
    pub is_reader: bool,
}

#[async_trait]
pub trait Collector: Send + Sync {
    /// Looks at the source without collecting.
    async fn diagnose(&self, pass: &Pass<'_>) -> Vec<Check>;

    /// Collects what is missing and returns the source's checks. An error is the store's; the source's are checks.
    async fn collect(&self, pass: &Pass<'_>) -> Result<Vec<Check>>;

    /// What OpenCost says an hour of each node costs. This and the next two need a source that keeps history.
    async fn node_prices(&self, _now: i64) -> Result<BTreeMap<String, f64>> {
        Ok(BTreeMap::new())
    }

    async fn hours_with_nodes(&self, _hours: &Range<Hour>) -> Result<BTreeSet<Hour>> {
        Ok(BTreeSet::new())
    }

    async fn past(&self, _hours: &Range<Hour>, _inventory: &Inventory) -> Result<Past> {
        Ok(Past::default())
    }
}

impl Document for Progress {
    const COLLECTION: &str = "collection";

    fn name(&self) -> String {
        String::new()
    }
}
