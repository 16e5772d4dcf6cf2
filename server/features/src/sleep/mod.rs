//! Schedules that take workloads to zero at night. docs/sleep.md has the rules.

mod evening;
mod hours;
mod keeping;
mod kind;
mod record;
pub mod switching;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use hours::{Hours, WEEK_HOURS};
pub use kind::SleepKind;
use plimsoll_changes::{Action, ChangeService, Item};
use plimsoll_cluster::Cluster;
use plimsoll_common::{clock, input, internal};
use plimsoll_engine::inventory::Inventory;
use plimsoll_model::services::{Pricing, Sleep};
use plimsoll_model::{
    Amount, AppError, AppResult, AuditEntry, Basis, Caller, LeftOut, Paged, Reason, Role, SleepList, SleepPreview,
    SleepRow, SleepSchedule, SleepWaking, Target, WorkloadId,
};
use plimsoll_store::{Batch, Stored, audit};
use plimsoll_usage::Instance;
use record::Approved;
use tokio::sync::Notify;

const MOST_NAMED: usize = 500;

pub struct SleepService {
    instance: Arc<Instance>,
    cluster: Arc<dyn Cluster>,
    changes: Arc<ChangeService>,
    pricing: Arc<dyn Pricing>,
    wake_loop: Arc<Notify>,
}

/// Waking only restores what was there, so it is for anyone whose role names these namespaces or their team. One who
/// may merely look at the whole cluster is not of the team.
fn may_wake(caller: &Caller, namespaces: &[String]) -> bool {
    let mut named = caller.clone();
    named.grants.iter_mut().for_each(|grant| grant.namespaces.retain(|pattern| pattern != "*"));
    namespaces.iter().all(|name| caller.can(Role::Proposer, name) || named.can(Role::Viewer, name))
}

impl SleepService {
    pub fn new(
        instance: Arc<Instance>,
        cluster: Arc<dyn Cluster>,
        changes: Arc<ChangeService>,
        pricing: Arc<dyn Pricing>,
    ) -> Self {
        Self { instance, cluster, changes, pricing, wake_loop: Arc::default() }
    }

    /// Each workload that should be awake and is not.
    pub async fn oversleeping(&self) -> anyhow::Result<Vec<LeftOut>> {
        let all = self.instance.store.all::<Approved>().await?.into_iter().flat_map(|approved| approved.not_awake);
        Ok(all.map(|(key, reason)| LeftOut { workload: WorkloadId::from_key(&key), reason }).collect())
    }

    fn checked(&self, caller: &Caller, mut schedule: SleepSchedule) -> AppResult<(SleepSchedule, Hours)> {
        input::require_somewhere(caller, Role::Proposer)?;
        schedule.name =
            input::line("name", &schedule.name, 63).map_err(|error| error.at("name"))?.to_lowercase().replace(' ', "-");
        if !schedule.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(AppError::invalid("name", "A schedule's name has only letters, digits and dashes."));
        }
        schedule.namespaces = input::patterns(&schedule.namespaces).map_err(|error| error.at("namespaces"))?;
        schedule.namespaces.sort();
        schedule.namespaces.dedup();
        schedule.workloads.sort();
        schedule.workloads.dedup();
        if !(1..=MOST_NAMED).contains(&(schedule.namespaces.len() + schedule.workloads.len())) {
            return Err(AppError::invalid(
                "namespaces",
                format!("Name from 1 to {MOST_NAMED} namespaces or workloads."),
            ));
        }
        schedule.scope().iter().try_for_each(|name| input::require(caller, Role::Proposer, name))?;
        let inventory = self.instance.inventory();
        let workloads = &inventory.workloads;
        if let Some(name) = schedule.namespaces.iter().find(|name| workloads.in_namespace(name).next().is_none()) {
            let hint =
                input::did_you_mean(name, workloads.namespaces().filter(|known| caller.can(Role::Viewer, known)));
            return Err(AppError::invalid("namespaces", format!("There is no workload in a namespace {name}.{hint}")));
        }
        if let Some(id) = schedule.workloads.iter().find(|id| !workloads.contains_key(id)) {
            return Err(AppError::invalid("workloads", format!("There is no {id}.")));
        }
        let hours = Hours::of(&schedule)?;
        Ok((hours.spelled(schedule), hours))
    }

    fn monthly_saving(&self, requested: Amount, hours: &Hours) -> f64 {
        self.pricing.prices().per_month(requested) * hours.asleep_a_week() / WEEK_HOURS
    }

    fn row(&self, caller: &Caller, approved: Approved, inventory: &Inventory) -> AppResult<SleepRow> {
        let now = self.instance.now();
        let (is_night, until) = approved.phase(now)?;
        let Approved { schedule, change, awake_until, has_ended, not_asleep, not_awake, .. } = approved;
        let workloads: Vec<_> =
            switching::covered(inventory, &schedule).filter(|one| !not_asleep.contains_key(&one.id.key())).collect();
        let requested = workloads.iter().map(|workload| kind::requested_awake(workload)).sum();
        let problems = not_awake.into_iter().chain(not_asleep);
        Ok(SleepRow {
            change,
            is_night,
            until: clock::moment(until),
            is_kept_awake: awake_until > now,
            has_ended,
            workloads: workloads.len(),
            asleep: workloads.iter().filter(|workload| workload.is_asleep()).count(),
            monthly_saving: self.monthly_saving(requested, &Hours::of(&schedule)?),
            problems: problems.map(|(key, reason)| LeftOut { workload: WorkloadId::from_key(&key), reason }).collect(),
            may_wake: may_wake(caller, &schedule.scope()),
            may_end: caller.can_in_all(Role::Proposer, &schedule.scope()),
            schedule: schedule.clone(),
        })
    }

    /// `edit` says what it did. The loop writes the same document, so a conflict is tried again.
    async fn amend(
        &self,
        caller: &Caller,
        (name, action): (&str, &str),
        edit: impl Fn(&mut Approved) -> AppResult<String>,
    ) -> AppResult<()> {
        let Instance { store, clock, .. } = &*self.instance;
        let mut outcome = Ok(());
        for _ in 0..3 {
            let stored = store.stored::<Approved>(&name.trim().to_lowercase()).await.map_err(internal)?;
            let Stored { value: mut approved, revision } = stored
                .filter(|stored| caller.can_in_all(Role::Viewer, &stored.value.schedule.scope()))
                .ok_or_else(|| AppError::NotFound(format!("There is no schedule {name} in your namespaces.")))?;
            let after = edit(&mut approved)?;
            let entry = audit::entry(clock, caller, action, format!("Schedule {}", approved.schedule.name));
            let mut batch = Batch::default();
            for namespace in approved.schedule.scope() {
                batch.audit(AuditEntry {
                    namespace,
                    after: after.clone(),
                    change: Some(approved.change),
                    ..entry.clone()
                });
            }
            outcome = store.commit(batch.swap(&approved, revision)).await.map_err(internal);
            if !outcome.as_ref().is_err_and(AppError::is_conflict) {
                break;
            }
        }
        self.wake_loop.notify_one();
        outcome
    }
}

#[async_trait]
impl Sleep for SleepService {
    async fn list(&self, caller: &Caller, team: &str, page: Option<usize>) -> AppResult<SleepList> {
        let (team, inventory) = (self.instance.team_filter(team), self.instance.inventory());
        let mut all = self.instance.store.all::<Approved>().await.map_err(internal)?;
        all.retain(|one| caller.can_in_all(Role::Viewer, &one.schedule.scope()) && team.touches(&one.schedule.scope()));
        let Paged { items, page, pages, total } = Paged::of(all.into_iter(), page);
        let items =
            items.into_iter().map(|approved| self.row(caller, approved, &inventory)).collect::<AppResult<_>>()?;
        Ok(SleepList { rows: Paged { items, page, pages, total }, prices: self.pricing.prices() })
    }

    async fn preview(&self, caller: &Caller, schedule: SleepSchedule) -> AppResult<SleepPreview> {
        let (schedule, hours) = self.checked(caller, schedule)?;
        let kind::Reach { workloads, left_out, requested, .. } =
            kind::reach(&self.instance, &*self.cluster, &schedule).await?;
        Ok(SleepPreview {
            schedule,
            hours_a_week: hours.asleep_a_week(),
            workloads,
            left_out,
            requested,
            monthly_saving: self.monthly_saving(requested, &hours),
            currency: self.pricing.prices().currency,
        })
    }

    async fn propose(&self, caller: &Caller, schedule: SleepSchedule) -> AppResult<u64> {
        let (schedule, _) = self.checked(caller, schedule)?;
        let (scope, title) = (schedule.scope(), format!("Sleep schedule {}", schedule.name));
        let id = WorkloadId::new(&scope[0], "Schedule", &schedule.name);
        let item = Item::new(Action::Sleep(schedule), id.clone(), Target { id, ..Target::default() });
        let mut change = self.changes.blank(caller, Basis::default(), vec![item], Vec::new());
        (change.summary.title, change.summary.namespaces) = (title, scope);
        self.changes.check(&mut change, |_| true).await?;
        if let Some(review) = change.items[0].blocker() {
            return Err(Reason::Blocked.refuses(review.message.clone()));
        }
        let mut batch = Batch::default();
        let id = self.changes.stage(caller, &mut change, &mut batch).await?;
        self.instance.store.commit(&batch).await.map(|()| id).map_err(internal)
    }

    async fn wake(&self, caller: &Caller, name: &str, SleepWaking { hours }: SleepWaking) -> AppResult<()> {
        let now = self.instance.now();
        self.amend(caller, (name, "schedule.kept-awake"), |approved| {
            if !may_wake(caller, &approved.schedule.scope()) {
                return Err(Reason::RoleMissing.refuses("This needs a role that names its namespaces or their team."));
            }
            let wanted = match hours {
                Some(hours @ 1..=168) => now + i64::from(hours) * 3600,
                Some(_) => return Err(AppError::invalid("hours", "It can be kept awake for 1 to 168 hours.")),
                None => Hours::of(&approved.schedule)?.next_awake(now).start,
            };
            // Never sooner than a colleague has asked for.
            approved.awake_until = approved.awake_until.max(wanted);
            Ok(format!("Awake until {}", clock::moment(approved.phase(now)?.1)))
        })
        .await
    }

    async fn end(&self, caller: &Caller, name: &str) -> AppResult<()> {
        self.amend(caller, (name, "schedule.ended"), |approved| {
            approved.schedule.scope().iter().try_for_each(|name| input::require(caller, Role::Proposer, name))?;
            approved.has_ended = true;
            Ok("Everything wakes, and stays awake.".into())
        })
        .await
    }
}
