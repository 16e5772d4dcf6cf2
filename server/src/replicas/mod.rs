//! Several processes on one database. All watch, compute and serve; one leads. docs/production.md has the rules.

mod election;
mod tenure;
mod writer;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
pub use election::{Election, ReplicaOptions};
use plimsoll_model::{Check, CheckArea, Verdict};
pub use tenure::{Reign, Tenure};
pub use writer::defer_to_writer;

use crate::collector::Progress;
use crate::dashboard::Dashboard;
use crate::instance::store_failure;
use crate::store::{Batch, Document};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Only a write shows that the disk is full.
const WRITE_EVERY: Duration = Duration::from_secs(15);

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
        let mut written_at = None;
        loop {
            self.instance.report(match self.catch_up(&mut written_at).await {
                Ok(()) => Check::new(CheckArea::Usage, "Database", Verdict::Ok, "It answers."),
                Err(error) => store_failure("The database cannot be used", &error),
            });
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn catch_up(&self, written_at: &mut Option<Instant>) -> Result<()> {
        let instance = &self.instance;
        self.pricing.reload().await?;
        self.surveyor.catalogue.reload(&instance.store).await?;
        self.changes.vpa.installation.reload(&instance.store).await?;
        let is_read_only = self.changes.cluster.is_read_only();
        if is_read_only && self.election.is_none() && instance.is_live() {
            defer_to_writer(instance).await?;
        }
        let (stored, own) = (
            instance.store.get_or_rebuild::<Progress>("").await?.unwrap_or_default(),
            instance.progress.borrow().clone(),
        );
        match instance.tenure.is_held() {
            true if stored != own || written_at.is_none_or(|at| at.elapsed() > WRITE_EVERY) => {
                let mut batch = Batch::default();
                if !is_read_only {
                    writer::beat(instance, &mut batch);
                }
                instance.store.commit(batch.put(&own)).await?;
                *written_at = Some(Instant::now());
            }
            false if stored != own => _ = instance.progress.send_replace(stored),
            _ => {}
        }
        Ok(())
    }
}
