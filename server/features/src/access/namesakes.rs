//! Reports, changes and jobs name their author. A new account must not be taken for an earlier one of the same name.

use plimsoll_changes::former;
use plimsoll_common::internal;
use plimsoll_model::{AppError, AppResult, Job, Report};
use plimsoll_store::{Batch, Stored};

use super::AccessService;

const ATTEMPTS: usize = 5;

impl AccessService {
    /// Call before an account of this name is created.
    pub(super) async fn disown(&self, name: &str) -> AppResult<()> {
        for _ in 0..ATTEMPTS {
            let batch = self.disowning(name).await.map_err(internal)?;
            match self.store.commit(&batch).await.map_err(internal) {
                Err(AppError::Conflict(_)) => {}
                outcome => return outcome,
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
        plimsoll_changes::rename_author(&self.store, name, &former(name), &mut batch).await?;
        Ok(batch)
    }
}
