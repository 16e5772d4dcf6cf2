//! Watching a workload after its HPA was changed, for what the replay did not promise.

use anyhow::Result;
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_common::ignore_conflict;
use plimsoll_engine::hpa::harm::harm;
use plimsoll_engine::time::{Slot, slot_at};
use plimsoll_model::{HpaPlan, Term, WorkloadId};
use plimsoll_store::{Batch, Document, Stored};
use plimsoll_usage::Instance;
use serde::{Deserialize, Serialize};

/// Every weekday gets its turn.
const WATCHED_SECONDS: i64 = 8 * DAY_SECONDS;

#[derive(Serialize, Deserialize)]
pub struct HpaWatch {
    pub workload: WorkloadId,
    pub change: u64,
    plan: HpaPlan,
    /// In Unix seconds.
    since: i64,
    judged_until: Slot,
    pub harm: Option<String>,
}

impl Document for HpaWatch {
    const COLLECTION: &str = "hpa-watches";

    fn name(&self) -> String {
        self.workload.key()
    }
}

impl HpaWatch {
    pub(super) fn new(workload: WorkloadId, change: u64, plan: HpaPlan, since: i64) -> Self {
        Self { workload, change, plan, since, judged_until: slot_at(since) + 1, harm: None }
    }

    /// Judges the usage that has come in. A watch ends with its time, or when the HPA gets other settings.
    pub async fn judge_all(instance: &Instance) -> Result<()> {
        let Some(results) = instance.results().ok().filter(|_| instance.is_inventory_current()) else { return Ok(()) };
        for Stored { value: mut watch, revision } in instance.store.all_stored::<Self>().await? {
            let inventory = instance.inventory();
            let autoscaler =
                inventory.workloads.get(&watch.workload).and_then(|workload| inventory.cpu_scaler_of(workload));
            let has_moved_on =
                inventory.autoscalers.is_some() && !autoscaler.is_some_and(|hpa| hpa.has(&watch.plan.settings));
            let slots = slot_at(watch.since) + 1..results.horizon(&watch.workload.namespace).window(Term::Long).end;
            let mut batch = Batch::default();
            if has_moved_on || instance.now() - watch.since > WATCHED_SECONDS {
                batch.delete_at::<Self>(&watch.name(), revision);
            } else if slots.end > watch.judged_until {
                let usage = instance.store.usage(&watch.workload, &slots).await?;
                watch.harm = harm(&watch.plan, &usage, &slots);
                watch.judged_until = slots.end;
                batch.swap(&watch, revision);
            } else {
                continue;
            }
            ignore_conflict(instance.store.commit(&batch).await)?;
        }
        Ok(())
    }
}
