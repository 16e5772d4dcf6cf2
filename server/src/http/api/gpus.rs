use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use plimsoll_model::{ChangeDetail, GpuDetail, GpuOverview, GpuPlan, GpuProposal, NodeQuery, WorkloadId};
use utoipa_axum::routes;

use super::{Answer, Asking, Routes, Served};
use super::{Proposed, proposed};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_gpus, propose_gpus))
        .routes(routes!(get_gpu_workload))
        .routes(routes!(get_gpu_plan))
}

/// Each GPU container's advice, and each node's cards. `page` turns both lists.
#[utoipa::path(get, path = "/gpus", params(NodeQuery), responses((status = OK, body = GpuOverview)))]
async fn list_gpus(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<NodeQuery>,
) -> Answer<Json<GpuOverview>> {
    Ok(Json(dashboard.services.gpus.overview(&caller, &query).await?))
}

/// Proposes a workload's recommended profile, a group's plan, or a node's layout for its NodePool.
#[utoipa::path(post, path = "/gpus", request_body = GpuProposal, responses((status = CREATED, body = ChangeDetail)))]
async fn propose_gpus(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(proposal): Json<GpuProposal>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.gpus.propose(&caller, proposal).await?).await
}

/// A workload's GPU containers, with their charts.
#[utoipa::path(
    get, path = "/gpus/{namespace}/{kind}/{name}",
    params(("namespace" = String, Path), ("kind" = String, Path), ("name" = String, Path), NodeQuery),
    responses((status = OK, body = Vec<GpuDetail>))
)]
async fn get_gpu_workload(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<WorkloadId>,
    Query(query): Query<NodeQuery>,
) -> Answer<Json<Vec<GpuDetail>>> {
    Ok(Json(dashboard.services.gpus.workload(&caller, &id, &query).await?))
}

/// The layouts that need the fewest cards.
#[utoipa::path(get, path = "/gpu-plan", params(NodeQuery), responses((status = OK, body = GpuPlan)))]
async fn get_gpu_plan(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<NodeQuery>,
) -> Answer<Json<GpuPlan>> {
    Ok(Json(dashboard.services.gpus.plan(&caller, &query).await?))
}
