use std::collections::BTreeMap;

use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{
    AppError, Autoscalers, CataloguePage, NamespaceDetail, NodeDetail, NodeOverview, PlanPage, WhatIf,
};

use crate::kit::Done;

#[cfg(feature = "ssr")]
use {
    super::{asking, whole_number},
    crate::urls::{parse, parse_query},
    plimsoll_model::{DrainProposal, NodePoolProposal, QuotaProposal, format},
};

#[cfg(feature = "ssr")]
pub(super) fn proposed(change: u64) -> Done {
    Done::saying("Proposed. Nothing is written until it is approved.").then_open(format!("/changes/{change}"))
}

#[server(prefix = "/fn", endpoint = "nodes/list", input = GetUrl)]
pub async fn get_nodes(search: String) -> Result<NodeOverview, AppError> {
    let (services, caller) = asking()?;
    services.fleet.overview(&caller, &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "nodes/get", input = GetUrl)]
pub async fn get_node(name: String) -> Result<NodeDetail, AppError> {
    let (services, caller) = asking()?;
    services.fleet.node(&caller, &name).await
}

#[server(prefix = "/fn", endpoint = "nodes/plan", input = GetUrl)]
pub async fn get_plan(search: String) -> Result<PlanPage, AppError> {
    let (services, caller) = asking()?;
    services.fleet.plan_page(&caller, &parse(&search)?).await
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
    let proposal = DrainProposal { nodes, wave_size: whole_number("The number of nodes at a time", &wave_size)? };
    services.fleet.propose_drain(&caller, proposal).await.map(proposed)
}

#[server(prefix = "/fn", endpoint = "nodes/what-if", input = GetUrl)]
pub async fn get_what_if(search: String) -> Result<WhatIf, AppError> {
    let (services, caller) = asking()?;
    services.fleet.what_if(&caller, &parse(&search)?).await
}

#[server(prefix = "/fn", endpoint = "node-pools/generate")]
pub async fn propose_generated_pool(pool: String, search: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.fleet.propose_node_pool(&caller, &pool, NodePoolProposal::Generated(parse(&search)?)).await.map(proposed)
}

#[server(prefix = "/fn", endpoint = "node-pools/edit")]
pub async fn propose_pool_settings(pool: String, settings: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.fleet.propose_node_pool(&caller, &pool, services.fleet.read_settings(&settings)?).await.map(proposed)
}

#[server(prefix = "/fn", endpoint = "autoscalers", input = GetUrl)]
pub async fn get_autoscalers(search: String) -> Result<Autoscalers, AppError> {
    let (services, caller) = asking()?;
    services.fleet.autoscalers(&caller, parse_query(&search)?.page)
}

#[server(prefix = "/fn", endpoint = "catalogue/get", input = GetUrl)]
pub async fn get_catalogue(search: String) -> Result<CataloguePage, AppError> {
    Ok(asking()?.0.fleet.catalogue(&parse(&search)?))
}

#[server(prefix = "/fn", endpoint = "catalogue/import")]
pub async fn import_catalogue(
    #[server(default)] csv: String,
    #[server(default)] built_in: bool,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let rows = services.fleet.import_catalogue(&caller, (!built_in).then_some(&csv)).await?;
    Ok(Done::saying(format!("The catalogue has {}.", format::count(rows, "row"))))
}

#[server(prefix = "/fn", endpoint = "quotas/get", input = GetUrl)]
pub async fn get_namespace(name: String, search: String) -> Result<NamespaceDetail, AppError> {
    let (services, caller) = asking()?;
    services.quotas.namespace(&caller, &name, parse_query(&search)?.basis())
}

#[server(prefix = "/fn", endpoint = "quotas/propose")]
pub async fn propose_quota(
    namespace: String,
    search: String,
    #[server(default)] sized: bool,
    #[server(default)] limit_range: bool,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let query = parse_query(&search)?;
    let proposal = QuotaProposal { sized, limit_range, term: query.term, profile: query.profile };
    services.quotas.propose(&caller, &namespace, proposal).await.map(proposed)
}
