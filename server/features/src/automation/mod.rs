//! Experiments, and Plimsoll as VPA's recommender for them. docs/autoscaling.md has the rules.

mod applying;
pub mod experiments;
mod proposing;
pub mod recommender;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::{Change, ChangeContext, ChangeKind, IsDue, Pass};
use plimsoll_model::AppResult;
use plimsoll_usage::Results;
use recommender::VpaSite;
use tokio::sync::Notify;

/// Turning automation on, as a kind of change.
pub struct AutomationKind {
    site: Arc<VpaSite>,
    wake_recommender: Arc<Notify>,
}

impl AutomationKind {
    pub fn new(site: Arc<VpaSite>, wake_recommender: Arc<Notify>) -> Self {
        Self { site, wake_recommender }
    }
}

#[async_trait]
impl ChangeKind for AutomationKind {
    async fn check(&self, context: &ChangeContext, change: &mut Change, _: IsDue<'_>) -> AppResult<()> {
        proposing::check_grants(context, &self.site, change).await
    }

    async fn begin(&self, pass: &mut Pass<'_>, _: &Results) -> Result<()> {
        applying::enact_grants(pass, &self.wake_recommender).await
    }

    async fn step(&self, _: &mut Pass<'_>) -> Result<()> {
        // It writes to the database alone, which `begin` has done.
        Ok(())
    }

    async fn verify(&self, pass: &mut Pass<'_>) -> Result<()> {
        applying::follow_grants(pass).await
    }
}
