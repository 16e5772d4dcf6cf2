//! What could be saved, beside what was, and what the nodes cost meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_common::clock::{self, DAY_SECONDS};
use plimsoll_common::internal;
use plimsoll_engine::ledger::savings::Credit;
use plimsoll_engine::ledger::{in_currency, split_line};
use plimsoll_model::{
    AppResult, Caller, CostQuery, HOURS_PER_MONTH, Paged, Role, SavingKind, SavingRow, SavingsReport,
};

use super::bridge::bridge;
use super::costs::{Lens, best_priced};
use super::period::Period;
use super::realising::{Mark, Savings};
use super::{Ledger, charts};

fn row(id: u64, mark: Option<&Mark>, credits: &[&Credit], caller: &Caller, now: i64) -> SavingRow {
    let kind = mark.map_or(SavingKind::Sleep, |mark| mark.kind);
    let since = mark.map(|mark| mark.at).or(credits.iter().map(|credit| credit.since).min()).unwrap_or(now);
    let until = credits.iter().map(|credit| credit.until).max();
    let mark = mark.filter(|mark| caller.can_in_all(Role::Viewer, &mark.namespaces));
    let is_drain = kind == SavingKind::Drain;
    let sum = |of: fn(&Credit) -> f64| credits.iter().fold(0.0, |sum, credit| sum + of(credit));
    SavingRow {
        change: mark.filter(|mark| mark.has_page).map(|_| id),
        title: mark.map_or(kind.label(), |mark| &mark.title).into(),
        kind,
        since: clock::moment(since),
        ended_at: until.filter(|_| credits.iter().all(|credit| credit.has_ended)).map(clock::moment),
        hours: (until.unwrap_or(now) - since).max(0) as f64 / 3600.0,
        workloads: credits.len(),
        freed: credits.iter().map(|credit| credit.freed).sum(),
        kept: credits.iter().map(|credit| credit.counted()).sum(),
        realised: (!is_drain).then(|| sum(|credit| credit.realised)),
        monthly: match kind {
            SavingKind::Drain => mark.map_or(0.0, |mark| mark.nodes_monthly),
            // A night's rate does not hold for a month.
            SavingKind::Sleep => 0.0,
            _ => sum(Credit::hourly) * HOURS_PER_MONTH,
        },
    }
}

impl Ledger {
    pub(super) async fn savings_report(
        &self,
        caller: &Caller,
        query: &CostQuery,
        page_of: impl FnOnce(Vec<SavingRow>) -> Paged<SavingRow>,
    ) -> AppResult<SavingsReport> {
        let (lens, now) = (Lens::new(caller, query), self.instance.now());
        let period =
            Period::parse(Some(query.period.trim()).filter(|text| !text.is_empty()).unwrap_or("3m"), self.today())?;
        let (currency, node_currency) = (self.pricing.prices().currency, self.currency());
        let savings: Savings = self.instance.store.get(&currency).await.map_err(internal)?.unwrap_or_default();

        let mut by_change = BTreeMap::<u64, Vec<&Credit>>::new();
        let (advice, advised) = self.open_advice(&lens);
        let mut namespaces = BTreeSet::from_iter(advised.iter().map(String::as_str));
        for (key, account) in &savings.accounts {
            let namespace = split_line(key).1;
            if lens.shows(namespace, &account.team) {
                namespaces.insert(namespace);
                account.credits.iter().for_each(|credit| by_change.entry(credit.change).or_default().push(credit));
            }
        }
        let drains = savings.changes.iter().filter(|(_, mark)| mark.kind == SavingKind::Drain && lens.is_whole());
        by_change.extend(drains.map(|(id, _)| (*id, Vec::new())));
        // A change's title may name any of its namespaces.
        let marks = by_change.keys().filter_map(|id| savings.changes.get(id));
        let titled = marks.filter(|mark| caller.can_in_all(Role::Viewer, &mark.namespaces));
        namespaces.extend(titled.flat_map(|mark| &mark.namespaces).map(String::as_str));
        let rows = by_change.iter().map(|(id, credits)| row(*id, savings.changes.get(id), credits, caller, now));
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by(|a, b| b.since.cmp(&a.since));
        let counted = || rows.iter().filter(|row| row.realised.is_some());

        let known = self.books.days(&node_currency, &period.days).await.map_err(internal)?;
        let days = best_priced(&known, &period.days);
        let daily = days.iter().map(|(day, summary)| {
            (*day, in_currency(lens.of_day(summary).total()) * DAY_SECONDS as f64 / summary.known_seconds() as f64)
        });
        let marked = rows.iter().map(|row| (clock::seconds(&row.since).div_euclid(DAY_SECONDS), row.kind));
        let subject = if lens.is_whole() { "Nodes" } else { "Share of the nodes" };
        Ok(SavingsReport {
            period: period.label,
            possible_monthly: advice.values().fold(0.0, |sum, advice| sum + advice.monthly),
            kept_monthly: counted().fold(0.0, |sum, row| sum + row.monthly),
            realised: counted().fold(0.0, |sum, row| sum + row.realised.unwrap_or_default()),
            namespaces: if lens.is_whole() {
                vec!["*".into()]
            } else {
                namespaces.into_iter().map(String::from).collect()
            },
            bridge: bridge(&days, &savings).filter(|_| lens.is_whole()),
            chart: charts::with_changes(subject, &daily.collect(), &marked.collect(), &node_currency),
            periods: Period::choices(self.today()),
            rows: page_of(rows),
            currency,
            node_currency,
        })
    }
}
