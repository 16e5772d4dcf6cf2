//! Repartitioning nodes and swapping workloads' devices, as a kind of change.

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::{Change, ChangeContext, ChangeKind, IsDue, Pass};
use plimsoll_model::AppResult;
use plimsoll_usage::Results;

use super::{checking, rechecking, repartitioning};

pub struct GpuKind;

#[async_trait]
impl ChangeKind for GpuKind {
    async fn check(&self, context: &ChangeContext, change: &mut Change, _: IsDue<'_>) -> AppResult<()> {
        checking::check_slicing(context, change, &context.instance.inventory()).await
    }

    async fn begin(&self, pass: &mut Pass<'_>, _: &Results) -> Result<()> {
        rechecking::begin_gpu_step(pass).await
    }

    async fn step(&self, pass: &mut Pass<'_>) -> Result<()> {
        repartitioning::take_gpu_step(pass).await
    }

    async fn verify(&self, pass: &mut Pass<'_>) -> Result<()> {
        for (index, _) in pass.follow_objects().await? {
            pass.follow_pods(index).await;
        }
        Ok(())
    }
}
