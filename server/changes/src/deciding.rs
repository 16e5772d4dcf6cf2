//! What people do to a change, and who may.

use plimsoll_cluster::Address;
use plimsoll_common::{clock, input, internal};
use plimsoll_model::{
    AppError, AppResult, Caller, ChangeAction, ChangeState, ChangeSummary, Decision, ItemState, LeftOut, Outcome,
    Reason, Role, Window, require_version,
};
use plimsoll_store::{Batch, Stored};

use crate::item::Item;
use crate::record::describe_window;
use crate::{Change, ChangeKind, ChangeService, proposing, unreachable};

const MOST_COMMENTS: usize = 1_000;

#[async_trait::async_trait]
pub trait ApprovalPolicy: Send + Sync {
    async fn allows_self_approval(&self) -> AppResult<bool>;
}

/// The name under which the work of an earlier account of this name stands.
pub fn former(name: &str) -> String {
    format!("{name} (former)")
}

/// A former account of the caller's name may be the same person, whose account was deleted and made again.
pub(crate) fn may_be_author(change: &ChangeSummary, caller: &Caller) -> bool {
    change.author == caller.name || change.author == former(&caller.name)
}

fn permit(
    kind: &dyn ChangeKind,
    change: &Change,
    caller: &Caller,
    action: ChangeAction,
    self_approval: bool,
) -> AppResult<()> {
    use ChangeAction::*;
    use ChangeState::{Applying, Approved, AwaitingGit, Draft, Proposed};
    let summary = &change.summary;
    let is_author = summary.author == caller.name;
    let needs_another = may_be_author(summary, caller) && !self_approval;
    let role = match action {
        Approve | Reject | Schedule => Role::Approver,
        Stop | Withdraw if !is_author => Role::Approver,
        Submit | Undo | Stop | Withdraw | Comment => Role::Proposer,
    };
    summary.namespaces.iter().try_for_each(|namespace| input::require(caller, role, namespace))?;
    if action == Approve && kind.rules().needs_cluster_approver {
        input::require_everywhere(caller, Role::Approver)?;
    }
    let is_timely = match action {
        Submit => summary.state == Draft,
        Approve | Reject => summary.state == Proposed,
        Schedule => summary.state == Approved,
        Withdraw => {
            matches!(summary.state, Draft | Proposed | Approved)
                || (summary.state == AwaitingGit && summary.written == 0 && !change.items.iter().any(Item::is_in_git))
        }
        Stop => {
            summary.state == Applying
                && summary.halted.is_none()
                && (change.any(&[ItemState::Pending, ItemState::Writing]) || kind.is_evicting(change))
        }
        Undo => !kind.is_evicting(change) && !kind.rules().has_no_undo && change.items.iter().any(is_in_force),
        Comment => change.activity.len() < MOST_COMMENTS,
    };
    match action {
        _ if !is_timely => Err(Reason::WrongState.refuses(format!(
            "{} is not possible now: the change is in the state \"{}\".",
            action.label(),
            summary.state.label()
        ))),
        Submit if !is_author => Err(Reason::NotAuthor.refuses("Only its author may edit or submit a draft.")),
        Approve if needs_another && !change.needs_no_second_review => {
            Err(Reason::OwnChange.refuses("You proposed this change, so someone else must approve it."))
        }
        Schedule if needs_another && summary.approver.as_ref() != Some(&caller.name) => {
            Err(Reason::OwnChange.refuses("The window is part of the approval, so someone else must move it."))
        }
        _ => Ok(()),
    }
}

fn is_in_force(item: &Item) -> bool {
    item.written_at.is_some() && !matches!(item.state, ItemState::Superseded | ItemState::Drifted)
}

impl ChangeService {
    pub(super) fn permit(
        &self,
        change: &Change,
        caller: &Caller,
        action: ChangeAction,
        self_approval: bool,
    ) -> AppResult<()> {
        permit(self.kind(change), change, caller, action, self_approval)
    }

    /// Returns the number of the change to look at next, which for an undo is a new one.
    pub(super) async fn decide(
        &self,
        caller: &Caller,
        id: u64,
        action: ChangeAction,
        decision: &Decision,
    ) -> AppResult<u64> {
        let Stored { value: mut change, revision } = self.load(caller, id).await?;
        self.permit(&change, caller, action, self.policy.allows_self_approval().await?)?;
        // Whatever has happened since, a stop, an undo and a comment are still what was meant.
        if !matches!(action, ChangeAction::Stop | ChangeAction::Undo | ChangeAction::Comment) {
            require_version(decision.version.as_deref(), &change.version(), "This change")?;
        }
        let mut comment = input::text("comment", &decision.comment, 4_000).map_err(|error| error.at("comment"))?;
        let mut batch = Batch::default();
        let mut next = id;
        let event = match action {
            ChangeAction::Submit => self.submit(&mut change).await.map(|()| "proposed")?,
            ChangeAction::Approve | ChangeAction::Schedule => {
                change.summary.window = self.window(decision)?;
                if let Some(window) = &change.summary.window {
                    comment = format!("{comment}\n{}", describe_window(window)).trim().to_owned();
                }
                if action == ChangeAction::Schedule {
                    "scheduled"
                } else {
                    self.confirm(caller, &mut change, revision).await?;
                    change.summary.approver = Some(caller.name.clone());
                    "approved"
                }
            }
            ChangeAction::Reject => {
                change.summary.state = ChangeState::Rejected;
                "rejected"
            }
            ChangeAction::Withdraw => {
                change.summary.state = ChangeState::Withdrawn;
                "withdrawn"
            }
            ChangeAction::Stop => {
                change.halt(format!("{} stopped it.", caller.name));
                "stopped"
            }
            ChangeAction::Undo => {
                next = self.undo(caller, &mut change, &mut batch).await?;
                comment = format!("{comment}\nSee change {next}.").trim().to_owned();
                "undo-requested"
            }
            ChangeAction::Comment if comment.is_empty() => {
                return Err(AppError::invalid("comment", "The comment is empty."));
            }
            ChangeAction::Comment => "commented",
        };
        change.log(&mut batch, self.clock(), caller, event, &comment);
        self.commit(&mut change, batch, revision).await?;
        Ok(next)
    }

    fn window(&self, decision: &Decision) -> AppResult<Option<Window>> {
        let [start, end] = [("window_start", &decision.window_start), ("window_end", &decision.window_end)]
            .map(|(field, text)| clock::parse(text).map_err(|why| AppError::invalid(field, why)));
        let now = self.clock().moment();
        match (start?, end?) {
            (None, None) => Ok(None),
            (start, Some(end)) if end <= now || start.as_ref() >= Some(&end) => {
                Err(AppError::invalid("window_end", "The window must end after it starts, and in the future."))
            }
            (Some(start), None) if start < self.clock().after(-60) => {
                Err(AppError::invalid("window_start", format!("{start} is in the past.")))
            }
            (start, end) => Ok(Some(Window { start: start.unwrap_or(now), end })),
        }
    }

    /// Checks again. Whatever stands in the way of approval is saved for the approver to see.
    async fn confirm(&self, caller: &Caller, change: &mut Change, revision: i64) -> AppResult<()> {
        let mut seen = change.items.clone();
        self.check(change, |_| true).await?;
        let kind = self.kind(change);
        let obstacle = |item: &Item| kind.why_left_out(item);
        if change.items.iter().any(|item| obstacle(item).is_none()) {
            let mut checked = change.items.iter();
            seen.retain(|_| checked.next().and_then(obstacle).is_none());
            proposing::leave_out(change, obstacle)?;
        }
        let is_new = |old: &Item, new: &Item| {
            let was_warned =
                |check| old.checks.iter().any(|review| review.check == check && review.outcome >= Outcome::Warn);
            new.checks.iter().any(|review| review.outcome == Outcome::Warn && !was_warned(review.check))
        };
        let mut batch = Batch::default();
        let refusal = if let Some(item) = change.items.iter().find(|item| item.state == ItemState::Stale) {
            let reason = format!("{}: {}", item.workload, item.note);
            change.halt(&reason);
            change.summary.state = ChangeState::Stale;
            change.log(&mut batch, self.clock(), caller, "stale", &reason);
            Reason::Stale.refuses(format!("The change is stale, and nothing was written. {reason}"))
        } else if let Some((item, review)) = change.items.iter().find_map(|item| Some((item, item.blocker()?))) {
            Reason::Blocked.refuses(format!("A check blocks {}. {}", item.workload, review.message))
        } else if let Some((_, item)) = seen.iter().zip(&change.items).find(|(old, new)| is_new(old, new)) {
            Reason::NewWarning.refuses(format!("{} has a new warning. Read it, and approve again.", item.workload))
        } else {
            return Ok(());
        };
        change.summary.window = None;
        self.commit(change, batch, revision).await?;
        Err(refusal)
    }

    /// Adds the reverse change to `batch`. An approver's needs no review, since it restores what was there; the undo
    /// of an undo does. One that overrides a block waits until the approver has seen that.
    async fn undo(&self, caller: &Caller, change: &mut Change, batch: &mut Batch) -> AppResult<u64> {
        if let Some(earlier) = change.summary.undone_by {
            let Stored { value: earlier, .. } = self.load(caller, earlier).await?;
            if super::is_open(earlier.summary.state) {
                return Err(AppError::Conflict(format!("Change {} is undoing this one already.", earlier.summary.id)));
            }
        }
        if change.any(&[ItemState::Writing]) {
            return Err(AppError::Conflict("A wave is being written. Try again in a moment, or stop it first.".into()));
        }
        let mut items = Vec::new();
        let mut left_out = Vec::new();
        for item in change.items.iter().filter(|item| is_in_force(item)) {
            let mut objects = Vec::new();
            for target in item.targets() {
                objects.push(self.context.cluster.get(&Address::from(target)).await.map_err(unreachable)?);
            }
            match self.kind(change).reverse(item, &objects, change.summary.id) {
                Ok(reverse) => items.push(reverse),
                Err(reason) => left_out.push(LeftOut { workload: item.workload.clone(), reason }),
            }
        }
        let rules = self.kind(change).rules();
        if !rules.has_independent_items {
            items.reverse();
        }
        let mut undo = Change { wave_size: change.wave_size, ..self.blank(caller, change.basis, items, left_out) };
        proposing::leave_out(&mut undo, |_| None)?;
        let mut as_any_other = undo.clone();
        self.check(&mut as_any_other, |_| true).await?;
        undo.summary.undoes = Some(change.summary.id);
        undo.summary.namespaces.clone_from(&change.summary.namespaces);
        undo.summary.title = format!("Undo: {}", change.summary.title.chars().take(194).collect::<String>());
        self.check(&mut undo, |_| true).await?;
        undo.waived = waived(&as_any_other, &undo);
        undo.summary.id = self.context.instance.store.next_number::<Change>().await.map_err(internal)?;
        undo.summary.state = ChangeState::Proposed;
        undo.log(batch, self.clock(), caller, "proposed", "");
        let is_approver = self.permit(&undo, caller, ChangeAction::Approve, true).is_ok();
        let is_always_reviewed = self.kind(&undo).rules().always_needs_second_review;
        undo.needs_no_second_review = is_approver && !is_always_reviewed && change.summary.undoes.is_none();
        if undo.needs_no_second_review && undo.summary.blocked == 0 && undo.waived.is_empty() {
            undo.summary.approver = Some(caller.name.clone());
            undo.log(batch, self.clock(), caller, "approved", "An approver's undo needs no second review.");
        }
        undo.save(batch, self.clock(), 0);
        // A halted change still has the items that it owes, and the undo takes their place.
        let may_stop = self.permit(change, caller, ChangeAction::Stop, false).is_ok() || is_approver;
        if change.any(&[ItemState::Pending]) && may_stop {
            for item in &mut change.items {
                item.is_owed = false;
            }
            change.halt(format!("{} asked for it to be undone.", caller.name));
        }
        change.summary.undone_by = Some(undo.summary.id);
        Ok(undo.summary.id)
    }
}

/// The blocks of the strict check that the undo's own check let pass.
fn waived(strict: &Change, undo: &Change) -> Vec<String> {
    let mut findings = Vec::new();
    for (strict, item) in strict.items.iter().zip(&undo.items) {
        let blocks = strict.checks.iter().filter(|review| review.outcome == Outcome::Block);
        let passed = blocks.filter(|review| !item.checks.contains(review));
        findings.extend(passed.map(|review| format!("{}: {}", strict.workload, review.message)));
    }
    findings
}
