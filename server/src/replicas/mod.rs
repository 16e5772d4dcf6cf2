//! Several processes on one database. All watch, compute and serve; one leads. docs/production.md has the rules.

mod election;
mod tenure;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use election::{Election, ReplicaOptions};
use plimsoll_model::{Check, CheckArea, Verdict};
pub use tenure::{Reign, Tenure};

use crate::collector::Progress;
use crate::dashboard::Dashboard;
use crate::instance::store_failure;
use crate::store::{Batch, Document};

const LOOK_EVERY: Duration = Duration::from_secs(2);

impl Document for Progress {
    const COLLECTION: &str = "collection";

    fn name(&self) -> String {
        String::new()
    }
}

impl Dashboard {
    /// Runs the leader's work whenever this process leads, and drops it the moment that it does not.
    pub(crate) async fn keep_leading(self: Arc<Self>) {
        loop {
            self.instance.tenure.until(true).await;
            let mut work = self.leaders_work();
            tokio::select! {
                () = self.instance.tenure.until(false) => work.shutdown().await,
                Some(Err(fault)) = work.join_next() => std::panic::resume_unwind(fault.into_panic()),
            }
            tracing::info!("this replica has stopped collecting and writing");
        }
    }

    /// Follows what another replica, or a restore, has stored of the few things that are kept in memory.
    pub(crate) async fn keep_in_step(self: Arc<Self>) {
        loop {
            self.instance.report(match self.catch_up().await {
                Ok(()) => Check::new(CheckArea::Usage, "Database", Verdict::Ok, "It answers."),
                Err(error) => store_failure("The database cannot be used", &error),
            });
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn catch_up(&self) -> Result<()> {
        let instance = &self.instance;
        self.pricing.reload().await?;
        self.surveyor.catalogue.reload(&instance.store).await?;
        self.changes.vpa.reload(&instance.store).await?;
        if self.election.is_some() {
            let (stored, own) =
                (instance.store.get::<Progress>("").await?.unwrap_or_default(), instance.progress.borrow().clone());
            match instance.tenure.is_held() {
                _ if stored == own => {}
                true => _ = instance.store.commit(Batch::default().put(&own)).await?,
                false => _ = instance.progress.send_replace(stored),
            }
        }
        Ok(())
    }
}
