//! Deleting finished changes, where `--change-retention-days` asks for it.

use anyhow::Result;
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_common::{SYSTEM_NAME, ignore_conflict};
use plimsoll_model::ChangeState::{self, Drifted, Rejected, Stale, Superseded, Verified, Withdrawn};
use plimsoll_model::{AuditEntry, Caller};
use plimsoll_store::{Batch, Stored, audit};

use crate::record::stored_summaries;
use crate::{Change, ChangeService, in_states};

/// A stopped change is not among them: it may have left something half done, which only its undo puts back.
const FINISHED: [ChangeState; 6] = [Verified, Stale, Drifted, Superseded, Rejected, Withdrawn];

impl ChangeService {
    /// Brings the index up to date, and deletes what is past its retention.
    pub async fn tidy(&self) -> Result<()> {
        let store = &self.context.instance.store;
        store.reindex::<Change>().await?;
        store.drop_summary_documents().await?;
        let Some(days) = self.context.options.change_retention_days else { return Ok(()) };
        let kept_from = self.clock().cautious_now() - i64::from(days) * DAY_SECONDS;
        let expired = stored_summaries(store, &in_states(&FINISHED).before(kept_from)).await?;
        for Stored { value: summary, revision } in expired {
            let mut batch = Batch::default();
            batch.delete_at::<Change>(&summary.id.to_string(), revision);
            let subject = format!("Change {}", summary.id);
            let entry = audit::entry(self.clock(), &Caller::admin(SYSTEM_NAME), "change.expired", subject);
            for namespace in summary.namespaces {
                batch.audit(AuditEntry { namespace, change: Some(summary.id), ..entry.clone() });
            }
            ignore_conflict(store.commit(&batch).await)?;
        }
        Ok(())
    }
}
