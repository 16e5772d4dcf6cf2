//! A statement of costs, and the savings, as reports.

use plimsoll_model::services::Costs;
use plimsoll_model::{AppResult, Caller, CostQuery, CostReport, CostRow, SavingKind, SavingsReport, format};
use serde_json::json;

use super::content::{Frozen, fact};
use super::subjects::{frozen, table};

fn whose(query: &CostQuery) -> String {
    let parts = [("team", query.team.trim()), ("namespace", query.namespace.trim())];
    parts.into_iter().filter(|(_, name)| !name.is_empty()).map(|(what, name)| format!(" of {what} {name}")).collect()
}

pub async fn statement(costs: &dyn Costs, caller: &Caller, query: &CostQuery) -> AppResult<Frozen> {
    let report = CostReport { periods: Vec::new(), ..costs.all_costs(caller, query).await? };
    let cells = |row: &CostRow| {
        let money = |sum: f64| format::money(sum, &report.currency);
        let [used, unused, unmeasured, gpus, buffer, idle] = row.parts.named().map(|(.., sum)| money(sum));
        [row.name.clone(), money(row.total), used, unused, unmeasured, gpus, buffer, idle]
    };
    let headings =
        [report.by.label(), "#Cost", "#Used", "#Requested, unused", "#Use unknown", "#GPUs", "#Buffer", "#Idle"];
    let rows = table("Costs", headings, [&report.total].into_iter().chain(&report.rows.items).map(cells));
    let budget = report.total.budget.map(|budget| fact("Budget", format::money(budget.monthly, &report.currency)));
    let notes = report.notes.iter().map(|note| fact("Note", note));
    Ok(Frozen {
        namespaces: report.namespaces.clone(),
        facts: [fact("Period", &report.period)].into_iter().chain(budget).chain(notes).collect(),
        csv: plimsoll_features::ledger::csv(&report),
        ..frozen(&format!("Statement{}, {}", whose(query), report.period), vec![rows], json!(report))
    })
}

pub async fn savings(costs: &dyn Costs, caller: &Caller, query: &CostQuery) -> AppResult<Frozen> {
    let report = SavingsReport { chart: None, periods: Vec::new(), ..costs.all_savings(caller, query).await? };
    let money = |sum: f64| format::money(sum, &report.currency);
    let changes = report.rows.items.iter().map(|row| {
        let [ended, realised] =
            [row.ended_at.as_ref().map(ToString::to_string), row.realised.map(money)].map(Option::unwrap_or_default);
        let monthly = match row.kind {
            SavingKind::Drain => format!("nodes worth {}", format::money(row.monthly, &report.node_currency)),
            SavingKind::Sleep => String::new(),
            _ => money(row.monthly),
        };
        [row.title.clone(), row.kind.label().into(), row.since.to_string(), ended, monthly, realised]
    });
    let causes = report.bridge.iter().flat_map(|bridge| bridge.named());
    let tables = vec![
        table("Verified changes", ["Change", "Kind", "Since", "Taken back", "#A month", "#Realised"], changes),
        table(
            "Why the nodes' cost moved",
            ["Cause", "#For a month"],
            causes.map(|(name, sum)| [name.into(), format::money(sum, &report.node_currency)]),
        ),
    ];
    let facts = vec![
        fact("Period", &report.period),
        fact("Still possible", format!("{} a month", money(report.possible_monthly))),
        fact("Being saved", format!("{} a month", money(report.kept_monthly))),
        fact("Realised so far", money(report.realised)),
    ];
    Ok(Frozen {
        namespaces: report.namespaces.clone(),
        facts,
        ..frozen(&format!("Savings{}", whose(query)), tables, json!(report))
    })
}
