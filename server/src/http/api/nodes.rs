use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use plimsoll_model::{
    Autoscalers, CataloguePage, ChangeDetail, DrainProposal, Expected, NodeDetail, NodeOverview, NodePoolProposal,
    NodeQuery, NodeReport, WhatIf, WhatIfQuery,
};
use utoipa_axum::routes;

use super::{Answer, Asking, Page, Proposed, Routes, Served, proposed};
use crate::http::download;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_nodes))
        .routes(routes!(get_node))
        .routes(routes!(get_node_plan))
        .routes(routes!(get_what_if))
        .routes(routes!(get_migration))
        .routes(routes!(get_autoscalers))
        .routes(routes!(get_catalogue, import_catalogue, reset_catalogue))
        .routes(routes!(propose_drain))
        .routes(routes!(propose_node_pool))
}

/// Idle ratios and costs of the cluster, its pools, its teams and one page of nodes. Like all that is about nodes, it
/// needs the viewer role in all namespaces.
#[utoipa::path(get, path = "/nodes", params(NodeQuery), responses((status = OK, body = NodeOverview)))]
async fn list_nodes(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<NodeQuery>,
) -> Answer<Json<NodeOverview>> {
    Ok(Json(dashboard.nodes.overview(&caller, &query).await?))
}

/// One node, with its pods.
#[utoipa::path(
    get, path = "/nodes/{name}", params(("name" = String, Path)), responses((status = OK, body = NodeDetail))
)]
async fn get_node(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(name): Path<String>,
) -> Answer<Json<NodeDetail>> {
    Ok(Json(dashboard.nodes.node(&caller, &name).await?))
}

/// Which nodes can go, as `plimsoll nodes --output json` prints it.
#[utoipa::path(get, path = "/node-plan", params(NodeQuery), responses((status = OK, body = NodeReport)))]
async fn get_node_plan(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<NodeQuery>,
) -> Answer<Json<NodeReport>> {
    Ok(Json(dashboard.nodes.plan(&caller, &query).await?))
}

/// The cheapest mix of instance types for each pool.
#[utoipa::path(get, path = "/what-if", params(WhatIfQuery), responses((status = OK, body = WhatIf)))]
async fn get_what_if(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<WhatIfQuery>,
) -> Answer<Json<WhatIf>> {
    Ok(Json(dashboard.nodes.what_if(&caller, &query).await?))
}

/// The checklist for moving from Cluster Autoscaler to Karpenter, with the what-if's NodePools.
#[utoipa::path(
    get, path = "/what-if/migration.md", params(WhatIfQuery),
    responses((status = OK, content_type = "text/markdown", body = String))
)]
async fn get_migration(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<WhatIfQuery>,
) -> Answer<Response> {
    Ok(download("karpenter-migration.md", dashboard.nodes.migration(&caller, &query).await?))
}

/// Karpenter's NodePools, one page of its NodeClaims and its events, and Cluster Autoscaler's status.
#[utoipa::path(get, path = "/autoscalers", params(Page), responses((status = OK, body = Autoscalers)))]
async fn get_autoscalers(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(Page { page }): Query<Page>,
) -> Answer<Json<Autoscalers>> {
    Ok(Json(dashboard.nodes.autoscalers(&caller, page)?))
}

/// One page of the instance types and their prices.
#[utoipa::path(get, path = "/catalogue", params(NodeQuery), responses((status = OK, body = CataloguePage)))]
async fn get_catalogue(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<NodeQuery>,
) -> Answer<Json<CataloguePage>> {
    Ok(Json(dashboard.nodes.catalogue(&caller, &query)?))
}

/// Replaces the catalogue. Needs the admin role in all namespaces.
#[utoipa::path(
    put, path = "/catalogue", request_body(content = String, content_type = "text/csv"),
    responses((status = OK, body = CataloguePage))
)]
async fn import_catalogue(
    State(dashboard): Served,
    Extension(caller): Asking,
    body: axum::body::Bytes,
) -> Answer<Json<CataloguePage>> {
    dashboard
        .services
        .nodes
        .import_catalogue(&caller, Some(&encoding_rs::UTF_8.decode(&body).0), Expected::Anything)
        .await?;
    Ok(Json(dashboard.nodes.catalogue(&caller, &NodeQuery::default())?))
}

/// Goes back to the built-in catalogue.
#[utoipa::path(delete, path = "/catalogue", responses((status = NO_CONTENT)))]
async fn reset_catalogue(State(dashboard): Served, Extension(caller): Asking) -> Answer<StatusCode> {
    Ok(dashboard
        .services
        .nodes
        .import_catalogue(&caller, None, Expected::Anything)
        .await
        .map(|_| StatusCode::NO_CONTENT)?)
}

/// Proposes to cordon and drain nodes.
#[utoipa::path(
    post, path = "/drains", request_body = DrainProposal, responses((status = CREATED, body = ChangeDetail))
)]
async fn propose_drain(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(proposal): Json<DrainProposal>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.nodes.propose_drain(&caller, proposal).await?).await
}

/// Proposes new settings for a NodePool, or the NodePool that a what-if generates for a pool.
#[utoipa::path(
    post, path = "/node-pools/{name}", params(("name" = String, Path)), request_body = NodePoolProposal,
    responses((status = CREATED, body = ChangeDetail))
)]
async fn propose_node_pool(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(name): Path<String>,
    Json(proposal): Json<NodePoolProposal>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.nodes.propose_node_pool(&caller, &name, proposal).await?).await
}
