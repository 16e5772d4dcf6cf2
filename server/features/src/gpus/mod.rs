//! GPUs: their slices, the profile that each container needs, and layouts. docs/gpus.md has the rules.

mod board;
mod checking;
mod fencing;
mod following;
mod groups;
mod in_memory;
mod items;
mod kind;
pub mod mig_config;
mod mig_entries;
mod proposing;
mod rechecking;
mod repartitioning;
pub mod replacement;
pub mod slicers;
mod survey;
#[cfg(test)]
mod tests;
mod views;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use kind::GpuKind;
use plimsoll_changes::ChangeService;
use plimsoll_cluster::Cluster;
use plimsoll_engine::mig::sizing::DEFAULT_MARGIN_PERCENT;
use plimsoll_model::{AppResult, Basis};
use plimsoll_usage::Instance;
pub use repartitioning::unguarding;
use survey::Survey;
use tokio::sync::Mutex;

use crate::automation::recommender::AutomationOptions;
use crate::nodes::NodePlanner;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "GPUs")]
pub struct GpuOptions {
    /// What a slice's memory must have to spare above the peak
    #[arg(
        long, env = "PLIMSOLL_GPU_MEMORY_MARGIN_PERCENT", value_name = "PERCENT",
        default_value_t = DEFAULT_MARGIN_PERCENT, value_parser = clap::value_parser!(u8).range(0..=100)
    )]
    gpu_memory_margin_percent: u8,
}

/// With more workloads than this there is a new generation at any moment, and a survey walks them all.
const LARGE_CLUSTER: usize = 2000;
const KEPT_IF_LARGE: Duration = Duration::from_secs(10);

/// Reads GPUs, and writes nothing to the cluster.
pub struct GpuSurveyor {
    instance: Arc<Instance>,
    options: GpuOptions,
    /// Each with the time until which it counts as current, though the cluster has moved on.
    kept: Mutex<Vec<(Arc<Survey>, Instant)>>,
}

impl GpuSurveyor {
    pub fn new(instance: Arc<Instance>, options: GpuOptions) -> Self {
        Self { instance, options, kept: Mutex::default() }
    }

    /// A survey holds on to the whole generation that it was made from.
    pub(super) async fn forget_old(&self) {
        self.kept.lock().await.retain(|(_, until)| *until > Instant::now());
    }

    pub async fn survey(&self, basis: Basis) -> AppResult<Arc<Survey>> {
        let mut kept = self.kept.lock().await;
        let results = self.instance.results()?;
        let started = Instant::now();
        kept.retain(|(survey, until)| survey.results.generation == results.generation || *until > started);
        if let Some((survey, _)) = kept.iter().find(|(survey, _)| survey.basis == basis) {
            return Ok(survey.clone());
        }
        let survey = Arc::new(
            Survey::new(&self.instance, results, basis, &self.options).await.map_err(plimsoll_common::internal)?,
        );
        let is_large = survey.results.inventory.workloads.len() > LARGE_CLUSTER;
        kept.push((survey.clone(), if is_large { started + KEPT_IF_LARGE } else { started }));
        Ok(survey)
    }
}

pub struct GpuService {
    instance: Arc<Instance>,
    cluster: Arc<dyn Cluster>,
    changes: Arc<ChangeService>,
    planner: GpuSurveyor,
    nodes: Arc<NodePlanner>,
    automation: AutomationOptions,
}

impl GpuService {
    pub fn new(
        instance: Arc<Instance>,
        cluster: Arc<dyn Cluster>,
        changes: Arc<ChangeService>,
        planner: GpuSurveyor,
        nodes: Arc<NodePlanner>,
        automation: AutomationOptions,
    ) -> Self {
        Self { instance, cluster, changes, planner, nodes, automation }
    }
}
