//! GPUs: their slices, the profile that each container needs, and layouts. docs/gpus.md has the rules.

mod board;
mod following;
mod groups;
pub mod mig_config;
mod mig_entries;
mod proposing;
pub mod replacement;
pub mod slicers;
pub mod subjects;
mod survey;
mod views;

use std::sync::Arc;

use plimsoll_app::AppResult;
use plimsoll_engine::mig::sizing::DEFAULT_MARGIN_PERCENT;
use plimsoll_model::Basis;
use survey::Survey;
use tokio::sync::Mutex;

use crate::changes::ChangeDesk;
use crate::fleet::Surveyor;
use crate::instance::Instance;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "GPUs")]
pub struct GpuOptions {
    /// What a slice's memory must have to spare above the peak
    #[arg(long, env = "PLIMSOLL_GPU_MEMORY_MARGIN_PERCENT", value_name = "PERCENT", default_value_t = DEFAULT_MARGIN_PERCENT, value_parser = clap::value_parser!(u8).range(0..=100))]
    gpu_memory_margin_percent: u8,
}

/// Reads GPUs, and writes nothing to the cluster.
pub struct GpuSurveyor {
    instance: Arc<Instance>,
    options: GpuOptions,
    kept: Mutex<Vec<Arc<Survey>>>,
}

impl GpuSurveyor {
    pub fn new(instance: Arc<Instance>, options: GpuOptions) -> Self {
        Self { instance, options, kept: Mutex::default() }
    }

    pub async fn survey(&self, basis: Basis) -> AppResult<Arc<Survey>> {
        let mut kept = self.kept.lock().await;
        let results = self.instance.results()?;
        kept.retain(|own| own.results.generation == results.generation);
        if let Some(own) = kept.iter().find(|own| own.basis == basis) {
            return Ok(own.clone());
        }
        let survey =
            Arc::new(Survey::new(&self.instance, results, basis, &self.options).await.map_err(crate::internal)?);
        kept.push(survey.clone());
        Ok(survey)
    }
}

pub struct GpuDesk {
    pub surveyor: GpuSurveyor,
    pub fleet: Arc<Surveyor>,
    pub changes: Arc<ChangeDesk>,
}
