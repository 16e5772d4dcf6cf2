//! Takes pod templates' environments and Scalers' hooks out of the changes, reports and audit entries of 0.1.0.

use anyhow::{Context, Result};
use plimsoll_changes::concealing::conceal_object;
use plimsoll_model::AuditEntry;
use plimsoll_store::{Batch, Document, Store};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::reports;

#[derive(Serialize, Deserialize)]
struct Redacted;

impl Document for Redacted {
    const COLLECTION: &str = "redacted";

    fn name(&self) -> String {
        String::new()
    }
}

pub async fn redact_once(store: &Store) -> Result<()> {
    if store.get_or_rebuild::<Redacted>("").await?.is_none() {
        redact(store).await.context("secrets that an older release stored cannot be removed")?;
        store.commit(Batch::default().put(&Redacted)).await?;
    }
    Ok(())
}

pub async fn redact(store: &Store) -> Result<()> {
    let mut has_changed = store.redact_audit("scaler ", redact_entry).await?;
    for kind in ["PodTemplate", "Scaler"] {
        has_changed |= plimsoll_changes::redact_stored(store, kind).await?;
        has_changed |= reports::redact_stored(store, kind).await?;
    }
    if has_changed && let Err(error) = store.compact().await {
        tracing::warn!("removed secrets may stay in the database's free space until it is vacuumed: {error:#}");
    }
    Ok(())
}

/// The entry of a written Scaler holds its spec.
fn redact_entry(entry: &mut AuditEntry) {
    for side in [&mut entry.before, &mut entry.after] {
        if let Some(spec) = serde_json::from_str::<Value>(side).ok().filter(|spec| spec.get("hooks").is_some()) {
            let mut scaler = json!({"kind": "Scaler", "spec": spec});
            conceal_object(&mut scaler);
            *side = scaler["spec"].to_string();
        }
    }
}
