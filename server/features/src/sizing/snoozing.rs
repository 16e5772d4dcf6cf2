//! Setting a workload's advice aside for a time.

use async_trait::async_trait;
use plimsoll_common::{input, internal};
use plimsoll_model::services::Snoozing;
use plimsoll_model::{AppError, AppResult, AuditEntry, Basis, Caller, Role, Snooze, SnoozeRequest, WorkloadId};
use plimsoll_store::{Batch, audit};
use plimsoll_usage::snoozes::{Snoozes, StoredSnooze};

use super::SizingService;

const MOST_SNOOZES: usize = 5_000;

#[async_trait]
impl Snoozing for SizingService {
    async fn list(&self, caller: &Caller) -> AppResult<Vec<Snooze>> {
        let (mut snoozes, _) = self.stored_snoozes().await?;
        snoozes.retain(|snooze| caller.can(Role::Viewer, &snooze.workload.namespace));
        Ok(snoozes)
    }

    async fn snooze(&self, caller: &Caller, request: SnoozeRequest) -> AppResult<Snooze> {
        let SnoozeRequest { workload, reason, days } = request;
        input::require(caller, Role::Proposer, &workload.namespace)?;
        let reason = input::line("reason", &reason, 200).map_err(|error| error.at("reason"))?;
        let clock = &self.instance.clock;
        let until = clock.after(input::lifetime(days)?);
        let results = self.instance.results()?;
        let row = results.row(&workload, Basis::default());
        let row = row.ok_or_else(|| AppError::NotFound(format!("There is no {workload}.")))?;
        if let Some(risk) = &row.risk {
            return Err(AppError::Conflict(format!("A workload at risk cannot be snoozed. {}", risk.message)));
        }
        let (mut snoozes, revision) = self.stored_snoozes().await?;
        snoozes.retain(|other| other.workload != workload);
        if snoozes.len() >= MOST_SNOOZES {
            return Err(AppError::Invalid(format!("There can be {MOST_SNOOZES} snoozes at a time.")));
        }
        let snooze = Snooze { workload, reason, author: caller.name.clone(), since: clock.moment(), until };
        snoozes.push(snooze.clone());
        let entry = self.entry(caller, "advice.snoozed", &snooze);
        self.save_snoozes(snoozes, revision, entry).await.map(|()| snooze)
    }

    async fn end(&self, caller: &Caller, id: &WorkloadId) -> AppResult<()> {
        input::require(caller, Role::Proposer, &id.namespace)?;
        let (mut snoozes, revision) = self.stored_snoozes().await?;
        let place = snoozes.iter().position(|snooze| snooze.workload == *id);
        let ended = snoozes.remove(place.ok_or_else(|| AppError::NotFound(format!("{id} is not snoozed.")))?);
        self.save_snoozes(snoozes, revision, self.entry(caller, "advice.snooze-ended", &ended)).await
    }
}

impl SizingService {
    async fn stored_snoozes(&self) -> AppResult<(Vec<Snooze>, i64)> {
        let store = &self.instance.store;
        let revision = store.revision::<Snoozes>("").await.map_err(internal)?;
        let snoozes = store.get_or_rebuild::<Snoozes>("").await.map_err(internal)?;
        Ok((snoozes.unwrap_or_default().current(self.instance.clock.now()), revision))
    }

    fn entry(&self, caller: &Caller, action: &str, snooze: &Snooze) -> AuditEntry {
        AuditEntry {
            namespace: snooze.workload.namespace.clone(),
            after: format!("until {}: {}", snooze.until, snooze.reason),
            ..audit::entry(&self.instance.clock, caller, action, snooze.workload.to_string())
        }
    }

    async fn save_snoozes(&self, snoozes: Vec<Snooze>, revision: i64, entry: AuditEntry) -> AppResult<()> {
        let stored = Snoozes(snoozes.into_iter().map(StoredSnooze).collect());
        self.instance.store.commit(Batch::default().swap(&stored, revision).audit(entry)).await.map_err(internal)?;
        self.instance.await_snoozes(revision + 1).await;
        Ok(())
    }
}
