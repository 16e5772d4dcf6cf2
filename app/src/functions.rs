//! Server functions. Those that read use GET and take the page's query string as it stands.

use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{Check, NamespaceList, Overview, Prices, Status, WorkloadDetail, WorkloadId, WorkloadList};

use crate::AppError;
use crate::kit::Done;
#[cfg(feature = "ssr")]
use crate::urls::parse_query;

#[cfg(feature = "ssr")]
fn services() -> crate::services::Services {
    expect_context()
}

#[server(prefix = "/fn", endpoint = "status", input = GetUrl)]
pub async fn get_status() -> Result<Status, AppError> {
    Ok(services().health.status())
}

#[server(prefix = "/fn", endpoint = "diagnostics", input = GetUrl)]
pub async fn get_checks() -> Result<Vec<Check>, AppError> {
    Ok(services().health.checks())
}

#[server(prefix = "/fn", endpoint = "overview", input = GetUrl)]
pub async fn get_overview(search: String) -> Result<Overview, AppError> {
    services().recommendations.overview(parse_query(&search)?.basis())
}

#[server(prefix = "/fn", endpoint = "namespaces", input = GetUrl)]
pub async fn list_namespaces(search: String) -> Result<NamespaceList, AppError> {
    services().recommendations.namespaces(&parse_query(&search)?)
}

#[server(prefix = "/fn", endpoint = "workloads/list", input = GetUrl)]
pub async fn list_workloads(search: String) -> Result<WorkloadList, AppError> {
    services().recommendations.workloads(&parse_query(&search)?)
}

#[server(prefix = "/fn", endpoint = "workloads/get", input = GetUrl)]
pub async fn get_workload(id: WorkloadId, search: String) -> Result<WorkloadDetail, AppError> {
    services().recommendations.workload(&id, parse_query(&search)?.basis()).await
}

#[server(prefix = "/fn", endpoint = "prices/get", input = GetUrl)]
pub async fn get_prices() -> Result<Prices, AppError> {
    Ok(services().pricing.prices())
}

#[server(prefix = "/fn", endpoint = "prices/save")]
pub async fn save_prices(core_hour: String, gib_hour: String, currency: String) -> Result<Done, AppError> {
    services().pricing.save(&core_hour, &gib_hour, &currency).await?;
    Ok(Done::saying("Prices saved."))
}
