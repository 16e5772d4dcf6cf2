//! What each team may spend in a month, and where this month is heading.

use std::collections::BTreeMap;

use anyhow::Result;
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_common::{SYSTEM_NAME, input, internal};
use plimsoll_engine::ledger::in_currency;
use plimsoll_model::{
    AppError, AppResult, AuditEntry, Budget, BudgetStanding, Caller, CostGroup, CostQuery, Expected, Role,
};
use plimsoll_store::{Batch, Document, audit};
use serde::{Deserialize, Serialize};

use super::Ledger;
use super::costs::{Lens, Sums, best_priced};
use super::period::month_of;

const LEAST_FOR_PROJECTION: i64 = 2 * DAY_SECONDS;
const MOST_BUDGETS: usize = 2_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Budgets {
    pub currency: String,
    /// By the team's name in lower case.
    pub monthly: BTreeMap<String, f64>,
}

impl Document for Budgets {
    const COLLECTION: &str = "budgets";

    fn name(&self) -> String {
        self.currency.clone()
    }
}

pub(super) struct Course {
    pub team: String,
    pub namespaces: Vec<String>,
    pub spent: f64,
    pub standing: BudgetStanding,
}

impl Ledger {
    /// This month's, for each team with a budget.
    pub(super) async fn courses(&self) -> Result<Vec<Course>> {
        let (currency, month) = (self.currency(), month_of(self.today(), 0));
        let Some(budgets) = self.instance.store.get::<Budgets>(&currency).await? else { return Ok(Vec::new()) };
        let known = self.books.days(&currency, &month).await?;
        let (everyone, everything) = (Caller::admin(SYSTEM_NAME), CostQuery::default());
        let lens = Lens::new(&everyone, &everything);
        let (sums, priced) = (Sums::of(&known, &month, &lens), Sums::of_days(best_priced(&known, &month), &lens));
        let (teams, priced_teams) = (sums.by(CostGroup::Team), priced.by(CostGroup::Team));
        let month_seconds = (month.end - month.start) * DAY_SECONDS;
        let courses = budgets.monthly.into_iter().map(|(team, monthly)| {
            let own = || teams.iter().filter(|(name, _)| name.eq_ignore_ascii_case(&team));
            let spent = in_currency(own().map(|(_, parts)| parts.total()).sum());
            let while_priced = in_currency(own().filter_map(|(name, _)| Some(priced_teams.get(name)?.total())).sum());
            let projected = (priced.seconds >= LEAST_FOR_PROJECTION)
                .then(|| spent.max(while_priced * month_seconds as f64 / priced.seconds as f64));
            let namespaces = own().flat_map(|(name, _)| sums.namespaces_of(name)).collect();
            Course { team, namespaces, spent, standing: BudgetStanding { monthly, projected } }
        });
        Ok(courses.collect())
    }

    /// A budget is of a whole team, so it is for those who see all of that team.
    pub(super) async fn courses_for(&self, caller: &Caller) -> Result<Vec<Course>> {
        let sees = |course: &Course| match &course.namespaces[..] {
            [] => caller.can_everywhere(Role::Viewer),
            namespaces => caller.can_in_all(Role::Viewer, namespaces),
        };
        Ok(self.courses().await?.into_iter().filter(sees).collect())
    }

    pub(super) async fn save_budget(
        &self,
        caller: &Caller,
        team: &str,
        budget: Budget,
        expected: Expected,
    ) -> AppResult<()> {
        let team = input::line("team", team, 63)?.to_lowercase();
        if budget.monthly.is_some_and(|monthly| !(monthly > 0.0 && monthly <= 1e12)) {
            return Err(AppError::invalid("monthly", "A budget is an amount above 0."));
        }
        let (store, currency) = (&self.instance.store, self.currency());
        let stored = store.stored::<Budgets>(&currency).await.map_err(internal)?;
        let (mut monthly, revision) = stored.map(|stored| (stored.value.monthly, stored.revision)).unwrap_or_default();
        let old = monthly.remove(&team);
        expected.require(Some(&old), "The budget")?;
        let inventory = self.instance.inventory();
        if old.is_none() && !inventory.workloads.values().any(|workload| workload.is_of_team(&team)) {
            let teams = inventory.workloads.values().filter_map(|workload| workload.team.as_deref());
            return Err(AppError::NotFound(format!(
                "No workload is of team {team}.{}",
                input::did_you_mean(&team, teams)
            )));
        }
        monthly.extend(budget.monthly.map(|amount| (team.clone(), amount)));
        if monthly.len() > MOST_BUDGETS {
            return Err(AppError::Invalid(format!("There can be {MOST_BUDGETS} budgets.")));
        }
        let [before, after] =
            [old, budget.monthly].map(|side| side.map_or("none".into(), |sum| format!("{sum} {currency}")));
        let entry = AuditEntry { before, after, ..audit::entry(&self.instance.clock, caller, "budget.saved", team) };
        store
            .commit(Batch::default().swap(&Budgets { currency, monthly }, revision).audit(entry))
            .await
            .map_err(internal)
    }
}
