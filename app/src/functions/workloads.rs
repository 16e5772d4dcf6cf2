use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{
    AppError, Backtest, Check, NamespaceList, Overview, Prices, Status, WorkloadDetail, WorkloadId, WorkloadList,
};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::asking,
    crate::urls::{parse, parse_query},
    plimsoll_model::Expected,
};

#[server(prefix = "/fn", endpoint = "status", input = GetUrl)]
pub async fn get_status() -> Result<Status, AppError> {
    let (services, caller) = asking()?;
    Ok(services.health.status(&caller))
}

#[server(prefix = "/fn", endpoint = "diagnostics", input = GetUrl)]
pub async fn get_checks() -> Result<Vec<Check>, AppError> {
    let (services, caller) = asking()?;
    services.health.checks(&caller)
}

#[server(prefix = "/fn", endpoint = "overview", input = GetUrl)]
pub async fn get_overview(search: String) -> Result<Overview, AppError> {
    let (services, caller) = asking()?;
    let basis = parse_query(&search)?.basis();
    Ok(Overview {
        bill: services.nodes.bill(&caller, basis).await,
        ..services.recommendations.overview(&caller, basis)?
    })
}

#[server(prefix = "/fn", endpoint = "namespaces", input = GetUrl)]
pub async fn list_namespaces(search: String) -> Result<NamespaceList, AppError> {
    let (services, caller) = asking()?;
    services.recommendations.namespaces(&caller, &parse_query(&search)?)
}

/// Those that have a workload and that the caller may see. There are none while the cluster is first read.
#[server(prefix = "/fn", endpoint = "namespaces/names", input = GetUrl)]
pub async fn list_namespace_names() -> Result<Vec<String>, AppError> {
    let (services, caller) = asking()?;
    Ok(services.recommendations.workloads(&caller, &Default::default()).map(|list| list.namespaces).unwrap_or_default())
}

#[server(prefix = "/fn", endpoint = "workloads/list", input = GetUrl)]
pub async fn list_workloads(search: String) -> Result<WorkloadList, AppError> {
    let (services, caller) = asking()?;
    services.recommendations.workloads(&caller, &parse_query(&search)?)
}

#[server(prefix = "/fn", endpoint = "workloads/get", input = GetUrl)]
pub async fn get_workload(id: WorkloadId, search: String) -> Result<WorkloadDetail, AppError> {
    let (services, caller) = asking()?;
    services.recommendations.workload(&caller, &id, parse_query(&search)?.basis(), &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "workloads/backtest", input = GetUrl)]
pub async fn get_backtest(id: WorkloadId, search: String) -> Result<Vec<Backtest>, AppError> {
    let (services, caller) = asking()?;
    services.recommendations.backtest(&caller, &id, parse_query(&search)?.basis()).await
}

#[server(prefix = "/fn", endpoint = "prices/get", input = GetUrl)]
pub async fn get_prices() -> Result<Prices, AppError> {
    let (services, caller) = asking()?;
    services.pricing.shown(&caller)
}

#[server(prefix = "/fn", endpoint = "prices/follow-nodes")]
pub async fn follow_nodes() -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.pricing.follow_nodes(&caller).await.map(|()| Done::saying("Prices follow the nodes again."))
}

#[server(prefix = "/fn", endpoint = "prices/save")]
pub async fn save_prices(
    core_hour: String,
    gib_hour: String,
    currency: String,
    version: Option<String>,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.pricing.save(&caller, &core_hour, &gib_hour, &currency, Expected::unchanged(version)).await?;
    Ok(Done::saying("Prices saved."))
}
