use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, GpuDetail, GpuOverview, GpuPlan};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::{asking, proposed},
    crate::urls::{parse, parse_query},
    plimsoll_model::{GpuProposal, WorkloadId},
};

#[server(prefix = "/fn", endpoint = "gpus/list", input = GetUrl)]
pub async fn list_gpus(search: String) -> Result<GpuOverview, AppError> {
    let (services, caller) = asking()?;
    services.gpus.overview(&caller, &parse(&search)?).await
}

/// `workload` is its key.
#[server(prefix = "/fn", endpoint = "gpus/get", input = GetUrl)]
pub async fn get_gpu_workload(workload: String, search: String) -> Result<Vec<GpuDetail>, AppError> {
    let (services, caller) = asking()?;
    services.gpus.workload(&caller, &WorkloadId::from_key(&workload), &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "gpus/plan", input = GetUrl)]
pub async fn get_gpu_plan(search: String) -> Result<GpuPlan, AppError> {
    let (services, caller) = asking()?;
    services.gpus.plan(&caller, &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "gpus/propose")]
pub async fn propose_gpus(
    workload: Option<String>,
    group: Option<String>,
    node_pool_from: Option<String>,
    #[server(default)] search: String,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let query = parse_query(&search)?;
    let workload = workload.as_deref().map(WorkloadId::from_key);
    let proposal = GpuProposal { workload, group, node_pool_from, term: query.term, profile: query.profile };
    services.gpus.propose(&caller, proposal).await.map(proposed)
}
