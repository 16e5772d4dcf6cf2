use std::collections::BTreeMap;

use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, Autoscalers, CataloguePage, NodeDetail, NodeOverview, PlanPage, WhatIf};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::{asking, proposed, whole_number},
    crate::urls::{parse, parse_query},
    plimsoll_model::{DrainProposal, Expected, NodePoolProposal, format, require_version, version_of},
};

#[server(prefix = "/fn", endpoint = "nodes/list", input = GetUrl)]
pub async fn get_nodes(search: String) -> Result<NodeOverview, AppError> {
    let (services, caller) = asking()?;
    services.nodes.overview(&caller, &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "nodes/get", input = GetUrl)]
pub async fn get_node(name: String) -> Result<NodeDetail, AppError> {
    let (services, caller) = asking()?;
    services.nodes.node(&caller, &name).await
}

#[server(prefix = "/fn", endpoint = "nodes/plan", input = GetUrl)]
pub async fn get_plan(search: String) -> Result<PlanPage, AppError> {
    let (services, caller) = asking()?;
    services.nodes.plan_page(&caller, &parse(&search)?).await
}

/// Drains the `selected` nodes, or with `all` every one that can go.
#[server(prefix = "/fn", endpoint = "nodes/drain")]
pub async fn propose_drain(
    wave_size: String,
    #[server(default)] selected: BTreeMap<String, String>,
    #[server(default)] all: bool,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    if selected.is_empty() && !all {
        return Err(AppError::Invalid("Select at least one node.".into()));
    }
    let nodes = selected.into_values().filter(|_| !all).collect();
    let proposal = DrainProposal { nodes, wave_size: whole_number("wave_size", &wave_size)? };
    services.nodes.propose_drain(&caller, proposal).await.map(proposed)
}

#[server(prefix = "/fn", endpoint = "nodes/what-if", input = GetUrl)]
pub async fn get_what_if(search: String) -> Result<WhatIf, AppError> {
    let (services, caller) = asking()?;
    services.nodes.what_if(&caller, &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "node-pools/generate")]
pub async fn propose_generated_pool(pool: String, search: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.nodes.propose_node_pool(&caller, &pool, NodePoolProposal::Generated(parse(&search)?)).await.map(proposed)
}

#[server(prefix = "/fn", endpoint = "node-pools/edit")]
pub async fn propose_pool_settings(pool: String, settings: String, version: Option<String>) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let pools = services.nodes.autoscalers(&caller, None)?.node_pools;
    if let Some(current) = pools.iter().find(|current| current.name == pool) {
        require_version(version.as_deref(), &version_of(&current.settings), "This NodePool")?;
    }
    let proposal = services.nodes.read_settings(&settings).map_err(|error| error.at("settings"))?;
    services.nodes.propose_node_pool(&caller, &pool, proposal).await.map(proposed)
}

#[server(prefix = "/fn", endpoint = "autoscalers", input = GetUrl)]
pub async fn get_autoscalers(search: String) -> Result<Autoscalers, AppError> {
    let (services, caller) = asking()?;
    services.nodes.autoscalers(&caller, parse_query(&search)?.page)
}

#[server(prefix = "/fn", endpoint = "catalogue/get", input = GetUrl)]
pub async fn get_catalogue(search: String) -> Result<CataloguePage, AppError> {
    let (services, caller) = asking()?;
    services.nodes.catalogue(&caller, &parse(&search)?)
}

#[server(prefix = "/fn", endpoint = "catalogue/discount")]
pub async fn save_discount(percent: String, version: Option<String>) -> Result<Done, AppError> {
    use plimsoll_model::Discount;

    let (services, caller) = asking()?;
    let percent = Discount::parse(&percent).map_err(|why| AppError::invalid("percent", why))?;
    services.nodes.set_discount(&caller, Discount { percent }, Expected::unchanged(version)).await?;
    Ok(Done::saying("Discount saved."))
}

#[server(prefix = "/fn", endpoint = "catalogue/import")]
pub async fn import_catalogue(
    #[server(default)] csv: String,
    #[server(default)] built_in: bool,
    version: Option<String>,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let imported = services.nodes.import_catalogue(&caller, (!built_in).then_some(&csv), Expected::unchanged(version));
    let rows = imported.await.map_err(|error| error.at("csv"))?;
    Ok(Done::saying(format!("The catalogue has {}.", format::count(rows, "row"))))
}
