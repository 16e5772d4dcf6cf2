//! Reports, changes and jobs name their author. A new account must not be taken for an earlier one of the same name.

use plimsoll_app::{AppError, AppResult};
use plimsoll_model::{Job, Report};

use super::Gatekeeper;
use crate::store::{Batch, Stored};
use crate::{changes, internal};

const ATTEMPTS: usize = 5;

/// The name under which an earlier account's work stands.
pub fn former(name: &str) -> String {
    format!("{name} (former)")
}

impl Gatekeeper {
    /// Call before an account of this name is created.
    pub(super) async fn disown(&self, name: &str) -> AppResult<()> {
        for _ in 0..ATTEMPTS {
            let batch = self.disowning(name).await.map_err(internal)?;
            if self.store.commit(&batch).await.map_err(internal)? {
                return Ok(());
            }
        }
        Err(AppError::Conflict(format!("Work of an earlier {name} is under way. Try again in a moment.")))
    }

    async fn disowning(&self, name: &str) -> anyhow::Result<Batch> {
        let mut batch = Batch::default();
        for Stored { value: report, revision } in self.store.all_stored::<Report>().await? {
            if report.author == name {
                batch.swap(&Report { author: former(name), ..report }, revision);
            }
        }
        for Stored { value: job, revision } in self.store.all_stored::<Job>().await? {
            if job.author == name {
                batch.swap(&Job { author: former(name), ..job }, revision);
            }
        }
        changes::rename_author(&self.store, name, &former(name), &mut batch).await?;
        Ok(batch)
    }
}
