//! What every kind of change works with.

use std::sync::Arc;

use plimsoll_cluster::{Address, Cluster, ClusterError, Write};
use plimsoll_common::clock::Clock;
use plimsoll_model::Outcome::{Block, NotRun, Pass};
use plimsoll_model::{AppError, AppResult, CheckKind, Delivery, ItemState, Review, Target};
use plimsoll_usage::Instance;
use serde_json::Value;

use crate::action::Operation;
use crate::item::Item;
use crate::locator::Locator;
use crate::objects;

/// Requests to the API server at once.
pub const IN_FLIGHT: usize = 8;

pub fn unreachable(error: ClusterError) -> AppError {
    AppError::Failed(format!("The cluster could not be asked, and nothing was changed: {error}."))
}

#[derive(Debug, Clone, Copy, clap::Args)]
#[command(next_help_heading = "Changes")]
pub struct ExecutorOptions {
    /// Make no write to the cluster at all: no change, dry run or Event
    #[arg(long, env = "PLIMSOLL_READ_ONLY")]
    pub read_only: bool,
    /// How long a workload's new pods must all stay ready before it counts as verified
    #[arg(long, env = "PLIMSOLL_SETTLE_SECONDS", value_name = "SECONDS", default_value_t = 60)]
    pub settle_seconds: u32,
    /// How long a rollout may go without one more ready pod before it counts as stuck
    #[arg(long, env = "PLIMSOLL_ROLLOUT_DEADLINE_SECONDS", value_name = "SECONDS", default_value_t = 900)]
    pub rollout_deadline_seconds: u32,
    /// How long an edited ConfigMap is given to reach a mig-manager that had mounted it before
    #[arg(long, env = "PLIMSOLL_MIG_CONFIG_DELAY_SECONDS", value_name = "SECONDS", default_value_t = 120)]
    pub mig_config_delay_seconds: u32,
    /// Delete a finished change this long after its last update, which ends its undo. The audit log keeps its entries.
    /// Without it, changes are kept for good
    #[arg(
        long, env = "PLIMSOLL_CHANGE_RETENTION_DAYS", value_name = "DAYS",
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    pub change_retention_days: Option<u32>,
}

pub struct ChangeContext {
    pub instance: Arc<Instance>,
    pub cluster: Arc<dyn Cluster>,
    pub options: ExecutorOptions,
    /// `None` where no repository is connected.
    pub locator: Option<Arc<dyn Locator>>,
}

impl ChangeContext {
    pub fn clock(&self) -> &Clock {
        &self.instance.clock
    }

    /// `None` also where its kind is not installed, which the dry run then says.
    pub async fn live(&self, address: &Address) -> AppResult<Option<Value>> {
        match self.cluster.get(address).await {
            Err(ClusterError::Missing(_)) => Ok(None),
            read => read.map_err(unreachable),
        }
    }

    /// Reads the object and runs the write dry. An item that is stale is marked so.
    pub async fn try_out(&self, item: &mut Item, operation: &Operation) -> AppResult<(Option<Value>, Review)> {
        self.try_write(item, &item.target.clone(), operation).await
    }

    pub(crate) async fn try_write(
        &self,
        item: &mut Item,
        target: &Target,
        operation: &Operation,
    ) -> AppResult<(Option<Value>, Review)> {
        let mut attempts = 0..3;
        loop {
            let live = self.live(&Address::from(target)).await?;
            let staleness = objects::staleness(target, operation, live.as_ref());
            item.state = if staleness.is_some() { ItemState::Stale } else { ItemState::Pending };
            item.note = staleness.clone().unwrap_or_default();
            let (outcome, message) = match staleness {
                Some(how) => (Block, how),
                None if objects::writes_hidden(operation) => {
                    (Block, "It needs values that may be secret, which Plimsoll has not kept.".into())
                }
                None => match objects::write(
                    &*self.cluster,
                    operation,
                    live.as_ref().unwrap_or(&Value::Null),
                    Write::DryRun,
                )
                .await
                {
                    Ok(_) if matches!(operation, Operation::Delete { .. }) => {
                        (NotRun, "A deletion is not run dry.".into())
                    }
                    Ok(_) => (Pass, "The API server accepts the write.".into()),
                    Err(ClusterError::Conflict) if attempts.next().is_some() => continue,
                    Err(ClusterError::Missing(_)) => {
                        (Block, format!("This cluster does not serve the kind {}.", target.id.kind))
                    }
                    Err(ClusterError::Refused(cause)) => (Block, format!("The API server refuses it: {cause}")),
                    Err(error @ ClusterError::ReadOnly) if item.delivery == Delivery::Apply => {
                        (Block, format!("{error}."))
                    }
                    Err(error @ (ClusterError::ReadOnly | ClusterError::Simulated)) => {
                        (NotRun, format!("Skipped, as {error}."))
                    }
                    Err(error) => return Err(unreachable(error)),
                },
            };
            return Ok((live, Review::new(CheckKind::DryRun, outcome, message)));
        }
    }
}
