//! Experiments, and Plimsoll as VPA's recommender for them. docs/autoscaling.md has the rules.

mod applying;
pub mod experiments;
pub mod hpa;
mod proposing;
pub mod recommender;
pub mod standing;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use plimsoll_changes::{Action, Item, KindRules};
use plimsoll_changes::{Change, ChangeContext, ChangeKind, IsDue, Pass};
use plimsoll_model::{AppResult, AutomationGrant, ItemState};
use plimsoll_model::{Experiment, Mode};
use plimsoll_store::{Filter, Store};
use plimsoll_usage::Results;
use recommender::VpaSite;
use tokio::sync::Notify;

/// The experiments that are not in monitor mode.
pub async fn automated_experiments(store: &Store) -> Result<Vec<Experiment>> {
    let modes = Mode::ALL.iter().filter(|&&mode| mode != Mode::Monitor).map(|mode| mode.key());
    Ok(store.select::<Experiment>(&Filter::states(modes)).await?.into_iter().map(|stored| stored.value).collect())
}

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
    fn rules(&self) -> KindRules {
        // It is undone by going back to monitor, which waits for nobody.
        KindRules { has_no_undo: true, ..KindRules::default() }
    }

    /// Experiments are independent of each other, so one that cannot go on stops no other.
    fn why_left_out(&self, item: &Item) -> Option<String> {
        match proposing::grant_of(item)? {
            AutomationGrant::Experiment { .. } if item.state == ItemState::Stale => Some(item.note.clone()),
            AutomationGrant::Experiment { .. } => item.blocker().map(|review| review.message.clone()),
            AutomationGrant::Policy { .. } => None,
        }
    }

    fn render(&self, item: &Item) -> String {
        let Action::Automate(automate) = &item.action else { return String::new() };
        automate.manifest.lines().map(|line| format!("+{line}\n")).collect()
    }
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
