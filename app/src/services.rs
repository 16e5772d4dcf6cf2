//! What server functions need from the server, which they cannot name: one trait for each feature.

use std::sync::Arc;

use async_trait::async_trait;
use plimsoll_model::{
    Basis, Check, NamespaceList, Overview, Prices, Status, WorkloadDetail, WorkloadId, WorkloadList, WorkloadQuery,
};

use crate::AppResult;

#[derive(Clone)]
pub struct Services {
    pub recommendations: Arc<dyn Recommendations>,
    pub health: Arc<dyn Health>,
    pub pricing: Arc<dyn Pricing>,
}

#[async_trait]
pub trait Recommendations: Send + Sync {
    fn overview(&self, basis: Basis) -> AppResult<Overview>;
    fn workloads(&self, query: &WorkloadQuery) -> AppResult<WorkloadList>;
    fn namespaces(&self, query: &WorkloadQuery) -> AppResult<NamespaceList>;
    async fn workload(&self, id: &WorkloadId, basis: Basis) -> AppResult<WorkloadDetail>;
}

pub trait Health: Send + Sync {
    fn status(&self) -> Status;
    fn checks(&self) -> Vec<Check>;
}

#[async_trait]
pub trait Pricing: Send + Sync {
    fn prices(&self) -> Prices;
    async fn save(&self, core_hour: &str, gib_hour: &str, currency: &str) -> AppResult<()>;
}
