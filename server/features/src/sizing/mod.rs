//! Precomputed advice for every workload, and the views of it.

mod change_usage;
mod charts;
mod checking;
pub mod detail;
mod drafting;
pub mod export;
pub mod gate;
mod hpa_detail;
mod hpa_watch;
mod hpa_writes;
mod kind;
mod listing;
pub mod managers;
mod past;
mod proposing;
mod snoozing;
#[cfg(test)]
mod tests;
mod together;
pub mod trace;
mod verifying;
pub mod wishes;
mod writing;

use std::sync::Arc;

use async_trait::async_trait;
pub use charts::timeline;
pub use hpa_watch::HpaWatch;
pub use kind::ResizeKind;
pub use listing::View;
use plimsoll_model::services::{Pricing, Recommendations};
use plimsoll_model::{
    AppResult, Backtest, Basis, Caller, NamespaceList, Overview, Role, TimeRange, WorkloadDetail, WorkloadId,
    WorkloadList, WorkloadQuery,
};
use plimsoll_usage::Instance;
pub use proposing::{ResizeService, limits_title, proposal_like, why_exempt};

pub struct SizingService {
    instance: Arc<Instance>,
    pricing: Arc<dyn Pricing>,
}

impl SizingService {
    pub fn new(instance: Arc<Instance>, pricing: Arc<dyn Pricing>) -> Self {
        Self { instance, pricing }
    }

    fn view<T>(&self, caller: &Caller, show: impl FnOnce(View) -> T) -> AppResult<T> {
        Ok(show(View { results: &*self.instance.results()?, prices: self.pricing.prices(), caller }))
    }

    /// Every container of every workload that `query` matches, on all pages.
    pub fn export(&self, caller: &Caller, query: &WorkloadQuery) -> AppResult<export::Export> {
        self.view(caller, |view| export::Export::new(&self.instance, &view, &view.matching(query), query.basis()))
    }

    /// The same for one page of workloads.
    pub fn export_page(&self, caller: &Caller, query: &WorkloadQuery) -> AppResult<serde_json::Value> {
        self.view(caller, |view| {
            let rows = view.page(query);
            let mut value = serde_json::json!(export::Export::new(&self.instance, &view, &rows.items, query.basis()));
            value["page"] = rows.page.into();
            value["pages"] = rows.pages.into();
            value["total"] = rows.total.into();
            value
        })
    }
}

#[async_trait]
impl Recommendations for SizingService {
    fn overview(&self, caller: &Caller, basis: Basis) -> AppResult<Overview> {
        self.view(caller, |view| view.overview(basis))
    }

    fn workloads(&self, caller: &Caller, query: &WorkloadQuery) -> AppResult<WorkloadList> {
        self.view(caller, |view| view.workloads(query))
    }

    fn namespaces(&self, caller: &Caller, query: &WorkloadQuery) -> AppResult<NamespaceList> {
        self.view(caller, |view| view.namespaces(query))
    }

    async fn workload(
        &self,
        caller: &Caller,
        id: &WorkloadId,
        basis: Basis,
        range: &TimeRange,
    ) -> AppResult<WorkloadDetail> {
        plimsoll_common::input::require(caller, Role::Viewer, &id.namespace)?;
        detail::of(&self.instance, &*self.instance.results()?, id, basis, range, self.pricing.prices()).await
    }

    async fn backtest(&self, caller: &Caller, id: &WorkloadId, basis: Basis) -> AppResult<Vec<Backtest>> {
        plimsoll_common::input::require(caller, Role::Viewer, &id.namespace)?;
        detail::backtest(&self.instance.store, &*self.instance.results()?, id, basis).await
    }
}
