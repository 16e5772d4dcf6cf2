//! Emptying nodes, as a kind of change.

mod draining;
mod proposing;
#[cfg(test)]
mod tests;

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::{Change, ChangeContext, ChangeKind, IsDue, Pass};
use plimsoll_model::AppResult;
use plimsoll_usage::Results;
pub use proposing::propose_drain;

pub struct DrainKind;

#[async_trait]
impl ChangeKind for DrainKind {
    async fn check(&self, context: &ChangeContext, change: &mut Change, _: IsDue<'_>) -> AppResult<()> {
        proposing::check_drain(context, change, &context.instance.inventory()).await
    }

    async fn begin(&self, pass: &mut Pass<'_>, _: &Results) -> Result<()> {
        draining::begin_drain(pass).await
    }

    async fn step(&self, pass: &mut Pass<'_>) -> Result<()> {
        if pass.change.is_draining() { draining::drain(pass).await } else { Ok(()) }
    }

    async fn verify(&self, _: &mut Pass<'_>) -> Result<()> {
        // Each step looks at the pods itself.
        Ok(())
    }
}
