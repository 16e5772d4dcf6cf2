//! The ledger: what each day cost and who it was for, and what changes have saved. docs/costs.md has the rules.

mod alerts;
mod books;
mod bridge;
mod budgets;
mod charts;
mod costs;
mod demo;
mod filling;
mod period;
mod realising;
mod recording;
mod savings;

use std::sync::Arc;

use async_trait::async_trait;
pub use books::Books;
pub use costs::csv;
use plimsoll_common::{input, internal};
use plimsoll_model::services::{Costs, Pricing};
use plimsoll_model::{
    AppResult, Budget, Caller, CostQuery, CostReport, DataOrigin, Expected, Paged, Role, SavingsReport,
};
use plimsoll_usage::Instance;
use tokio::sync::{Mutex, OnceCell};

use crate::costs::CatalogueSource;

pub struct Ledger {
    instance: Arc<Instance>,
    catalogue: Arc<CatalogueSource>,
    pricing: Arc<dyn Pricing>,
    books: Books,
    alerts: Mutex<alerts::Kept>,
    demo_history: OnceCell<()>,
}

fn everything<T>(items: Vec<T>) -> Paged<T> {
    Paged { page: 1, pages: 1, total: items.len(), items }
}

impl Ledger {
    pub fn new(instance: Arc<Instance>, catalogue: Arc<CatalogueSource>, pricing: Arc<dyn Pricing>) -> Self {
        let books = Books::new(instance.store.clone());
        Self { instance, catalogue, pricing, books, alerts: Mutex::default(), demo_history: OnceCell::new() }
    }

    /// Each currency has a ledger of its own, so that two are never added up.
    fn currency(&self) -> String {
        self.catalogue.currency()
    }

    async fn admit(&self, caller: &Caller) -> AppResult<()> {
        input::require_somewhere(caller, Role::Viewer)?;
        if self.instance.origin() == DataOrigin::Demo {
            let results = self.instance.results()?;
            self.demo_history.get_or_try_init(|| self.make_demo_history(&results)).await.map_err(internal)?;
        }
        Ok(())
    }
}

#[async_trait]
impl Costs for Ledger {
    async fn costs(&self, caller: &Caller, query: &CostQuery) -> AppResult<CostReport> {
        self.admit(caller).await?;
        self.report(caller, query, false).await
    }

    async fn all_costs(&self, caller: &Caller, query: &CostQuery) -> AppResult<CostReport> {
        self.admit(caller).await?;
        self.report(caller, query, true).await
    }

    async fn savings(&self, caller: &Caller, query: &CostQuery) -> AppResult<SavingsReport> {
        self.admit(caller).await?;
        self.savings_report(caller, query, |rows| Paged::of(rows.into_iter(), query.page)).await
    }

    async fn all_savings(&self, caller: &Caller, query: &CostQuery) -> AppResult<SavingsReport> {
        self.admit(caller).await?;
        self.savings_report(caller, query, everything).await
    }

    async fn set_budget(&self, caller: &Caller, team: &str, budget: Budget, expected: Expected) -> AppResult<()> {
        input::require_everywhere(caller, Role::Admin)?;
        self.admit(caller).await?;
        self.save_budget(caller, team, budget, expected).await
    }
}
