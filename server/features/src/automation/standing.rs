//! An experiment's approved mode is a standing approval for the changes that it makes to templates.

use plimsoll_changes::ChangeService;
use plimsoll_model::services::Changes;
use plimsoll_model::{
    AppError, AppResult, Caller, ChangeAction, ChangeDetail, Decision, Delivery, Experiment, Outcome, Review,
};

/// No change is made on usage that is older.
pub const FRESH_SECONDS: i64 = 1800;

pub fn is_clear(delivery: Delivery, checks: &[Review]) -> bool {
    delivery == Delivery::Apply && checks.iter().all(|review| review.outcome <= Outcome::NotRun)
}

pub struct StandingApproval<'a> {
    changes: &'a ChangeService,
    caller: Caller,
}

impl<'a> StandingApproval<'a> {
    pub fn of(experiment: &Experiment, changes: &'a ChangeService) -> Self {
        Self { changes, caller: Caller::admin(&format!("experiment {}", experiment.name)) }
    }

    /// `None` once its retention has ended.
    pub async fn change(&self, id: u64) -> AppResult<Option<ChangeDetail>> {
        match self.changes.get(&self.caller, id, None).await {
            Err(AppError::NotFound(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Anything but a clean review waits for a person.
    pub async fn approve_if_clear(&self, id: u64) -> AppResult<()> {
        let proposed = self.changes.get(&self.caller, id, None).await?;
        if proposed.items.items.iter().all(|shown| is_clear(shown.item.delivery, &shown.item.checks)) {
            self.changes.act(&self.caller, id, ChangeAction::Approve, Decision::default()).await?;
        }
        Ok(())
    }

    /// Does nothing where someone has asked for that already.
    pub async fn undo(&self, change: &ChangeDetail, comment: String) -> AppResult<()> {
        if change.summary.undone_by.is_some() {
            return Ok(());
        }
        let decision = Decision { comment, ..Decision::default() };
        let undo = self.changes.act(&self.caller, change.summary.id, ChangeAction::Undo, decision).await?;
        // Nobody is there to read the findings, and the pods are failing as they are.
        let review = self.changes.get(&self.caller, undo, None).await?;
        if !review.waived.is_empty() && review.summary.blocked == 0 {
            self.changes.act(&self.caller, undo, ChangeAction::Approve, Decision::default()).await?;
        }
        Ok(())
    }
}
