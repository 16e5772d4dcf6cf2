//! Reports, changes and jobs name their author. A new account must not be taken for an earlier one of the same name.

use plimsoll_changes::former;
use plimsoll_common::internal;
use plimsoll_model::{AppError, AppResult, Job, Report};
use plimsoll_store::{Batch, Store, Stored};

use super::AccessService;
use super::accounts::StoredAccount;

const ATTEMPTS: usize = 5;

impl AccessService {
    /// Call before an account of this name is created. It covers every cluster that shares these accounts.
    pub(super) async fn disown(&self, name: &str) -> AppResult<()> {
        let stores = match self.options.is_fleet {
            true => self.store.clusters_with("").await.map_err(internal)?,
            false => vec![self.store.clone()],
        };
        for store in stores {
            disown_in(&store, name).await?;
        }
        Ok(())
    }
}

/// For a cluster that was brought from another install, whose people are not this one's.
pub async fn disown_namesakes(added: &Store) -> anyhow::Result<()> {
    for home in added.clusters_with("accounts").await? {
        for account in home.all::<StoredAccount>().await? {
            disown_in(added, &account.name).await?;
        }
    }
    Ok(())
}

async fn disown_in(store: &Store, name: &str) -> AppResult<()> {
    for _ in 0..ATTEMPTS {
        let batch = disowning(store, name).await.map_err(internal)?;
        match store.commit(&batch).await.map_err(internal) {
            Err(AppError::Conflict(_)) => {}
            outcome => return outcome,
        }
    }
    Err(AppError::Conflict(format!("Work of an earlier {name} is under way. Try again in a moment.")))
}

async fn disowning(store: &Store, name: &str) -> anyhow::Result<Batch> {
    let mut batch = Batch::default();
    for Stored { value: report, revision } in store.all_stored::<Report>().await? {
        if report.author == name {
            batch.swap(&Report { author: former(name), ..report }, revision);
        }
    }
    for Stored { value: job, revision } in store.all_stored::<Job>().await? {
        if job.author == name {
            batch.swap(&Job { author: former(name), ..job }, revision);
        }
    }
    plimsoll_changes::rename_author(store, name, &former(name), &mut batch).await?;
    Ok(batch)
}
