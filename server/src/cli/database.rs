//! `plimsoll backup` and `plimsoll restore`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use plimsoll_common::SYSTEM_NAME;
use plimsoll_common::clock::Clock;
use plimsoll_model::{Caller, format, is_cluster_name};
use plimsoll_store::{Store, audit, sqlite_path};

use crate::redaction;

#[derive(clap::Args)]
pub struct BackupOptions {
    /// The backup file
    #[arg(required_unless_present = "output", conflicts_with = "output")]
    file: Option<PathBuf>,
    /// The same, as a flag
    #[arg(short, long, visible_alias = "input", env = "PLIMSOLL_BACKUP_FILE", value_name = "FILE")]
    output: Option<PathBuf>,
    /// sqlite://PATH or postgres://…
    #[arg(
        long, env = "PLIMSOLL_DATABASE", hide_env_values = true, value_name = "URL",
        default_value = super::DEFAULT_DATABASE
    )]
    database: String,
}

#[derive(clap::Args)]
pub struct RestoreOptions {
    #[command(flatten)]
    backup: BackupOptions,
    /// Discard what the database holds, but for its audit log
    #[arg(long, env = "PLIMSOLL_REPLACE")]
    replace: bool,
    /// Add the backup's cluster to those in the database, under this name. Its accounts and tokens are left out
    #[arg(long, env = "PLIMSOLL_ADD_AS", value_name = "NAME", conflicts_with = "replace")]
    add_as: Option<String>,
    /// Which of the backup's clusters is added, where it has several
    #[arg(long, env = "PLIMSOLL_ADD_FROM", value_name = "NAME", requires = "add_as")]
    add_from: Option<String>,
}

pub async fn backup(BackupOptions { file, output, database }: BackupOptions) -> Result<()> {
    let path = file.or(output).expect("clap requires one");
    if let Some(text) = sqlite_path(&database) {
        let real = std::fs::canonicalize(text).with_context(|| format!("there is no database at {text}"))?;
        ensure!(path.canonicalize().ok() != Some(real), "the backup would overwrite the database");
    }
    let rows = Store::open_as_it_is(&database).await?.back_up(&path, Clock::default().moment().0).await?;
    eprintln!("Saved {} to {}", format::count(rows, "row"), path.display());
    Ok(())
}

pub async fn restore(
    RestoreOptions { backup: BackupOptions { file, output, database }, replace, add_as, add_from }: RestoreOptions,
) -> Result<()> {
    let path = file.or(output).expect("clap requires one");
    let entry = audit::entry(&Clock::default(), &Caller::admin(SYSTEM_NAME), "database.restored", "database");
    let store = Store::open(&database, "").await?;
    let revise = plimsoll_changes::stop_restored;
    let is_name = add_as.as_deref().is_none_or(is_cluster_name);
    ensure!(is_name, "a cluster's name has only a-z, 0-9 and - . _");
    let added = add_as.map(|name| store.for_cluster(&name));
    let rows = match &added {
        Some(added) => added.add_from(&path, add_from.as_deref(), revise, entry).await,
        None => store.restore(&path, replace, revise, entry).await,
    };
    let rows = rows.context("nothing was restored")?;
    if let Some(added) = added {
        plimsoll_features::access::disown_namesakes(&added).await?;
    }
    redaction::redact(&store).await?;
    eprintln!("Restored {}. Any change that was under way is stopped.", format::count(rows, "row"));
    Ok(())
}
