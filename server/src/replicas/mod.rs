//! Several processes on one database. All watch, compute and serve; one leads. docs/production.md has the rules.

mod election;
mod writer;

use std::time::{Duration, Instant};

use anyhow::Result;
pub use election::{Election, ReplicaOptions};
use plimsoll_store::Batch;
use plimsoll_usage::Instance;
use plimsoll_usage::collector::Progress;
pub use writer::defer_to_writer;

/// Only a write shows that the disk is full.
const WRITE_EVERY: Duration = Duration::from_secs(15);

/// The leader stores how collection stands, and the others read that.
pub async fn share_progress(instance: &Instance, is_read_only: bool, written_at: &mut Option<Instant>) -> Result<()> {
    let stored = instance.store.get_or_rebuild::<Progress>("").await?.unwrap_or_default();
    let known = instance.progress.borrow().clone();
    if !instance.leadership.is_held() {
        if stored != known {
            instance.progress.send_replace(stored);
        }
    } else if stored != known || written_at.is_none_or(|at| at.elapsed() > WRITE_EVERY) {
        let mut batch = Batch::default();
        if !is_read_only {
            writer::beat(instance, &mut batch);
        }
        instance.store.commit(batch.put(&known)).await?;
        *written_at = Some(Instant::now());
    }
    Ok(())
}
