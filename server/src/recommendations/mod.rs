//! Precomputed advice for every workload, and the views of it.

mod charts;
mod detail;
pub mod export;
mod listing;
mod results;

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_app::AppResult;
use plimsoll_app::services::{Pricing, Recommendations};
use plimsoll_model::{Basis, NamespaceList, Overview, WorkloadDetail, WorkloadId, WorkloadList, WorkloadQuery};
pub use results::Results;

use crate::instance::Instance;

pub struct Advisor {
    pub instance: Arc<Instance>,
    pub pricing: Arc<dyn Pricing>,
}

impl Advisor {
    fn view<T>(&self, show: impl FnOnce(listing::View) -> T) -> AppResult<T> {
        Ok(show(listing::View { results: &*self.instance.results()?, prices: self.pricing.prices() }))
    }

    /// Every container of every workload that `query` matches, on all pages.
    pub fn export(&self, query: &WorkloadQuery) -> AppResult<export::Export> {
        self.view(|view| export::Export::new(&self.instance, &view, query))
    }
}

#[async_trait]
impl Recommendations for Advisor {
    fn overview(&self, basis: Basis) -> AppResult<Overview> {
        self.view(|view| view.overview(basis))
    }

    fn workloads(&self, query: &WorkloadQuery) -> AppResult<WorkloadList> {
        self.view(|view| view.workloads(query))
    }

    fn namespaces(&self, query: &WorkloadQuery) -> AppResult<NamespaceList> {
        self.view(|view| view.namespaces(query))
    }

    async fn workload(&self, id: &WorkloadId, basis: Basis) -> AppResult<WorkloadDetail> {
        detail::of(&self.instance.store, &*self.instance.results()?, id, basis, self.pricing.prices()).await
    }
}
