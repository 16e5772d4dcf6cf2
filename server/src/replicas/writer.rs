//! How a read-only process learns that another one, which may write, works from the same database.

use anyhow::Result;
use plimsoll_cluster::LeaseState;
use plimsoll_store::{Batch, Document};
use plimsoll_usage::Instance;
use serde::{Deserialize, Serialize};

/// Longer than a restart takes.
const PATIENCE_SECONDS: i64 = 120;

#[derive(Serialize, Deserialize)]
struct Heartbeat {
    at: i64,
}

impl Document for Heartbeat {
    const COLLECTION: &str = "lease";

    fn name(&self) -> String {
        "writer".into()
    }
}

pub(super) fn beat(instance: &Instance, batch: &mut Batch) {
    batch.put(&Heartbeat { at: instance.clock.now() });
}

/// Leaves collecting, notifying and all other leader's work to a writer while there is one.
pub async fn defer_to_writer(instance: &Instance) -> Result<()> {
    let heartbeat = instance.store.get_or_rebuild::<Heartbeat>("writer").await?;
    let has_writer = heartbeat.is_some_and(|heartbeat| instance.clock.now() - heartbeat.at < PATIENCE_SECONDS);
    instance.leadership.set(if has_writer { LeaseState::Following } else { LeaseState::Sole });
    Ok(())
}
