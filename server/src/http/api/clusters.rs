use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use plimsoll_model::services::Clusters;
use plimsoll_model::{
    Across, Basis, ChangeDetail, ClusterList, ComparedContainer, FleetEntry, FleetQuery, Profile, Promotion, Term,
    WorkloadId,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Asking, Proposed, Routes, Served, proposed};

type All = Extension<Arc<dyn Clusters>>;

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
struct BasisQuery {
    term: Term,
    profile: Profile,
}

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_clusters))
        .routes(routes!(search_clusters))
        .routes(routes!(compare_workload))
        .routes(routes!(promote_change))
}

/// The clusters in which the caller has a role. Every route is also under `/clusters/NAME`, for that cluster.
#[utoipa::path(get, path = "/clusters", params(BasisQuery), responses((status = OK, body = ClusterList)))]
async fn list_clusters(
    Extension(clusters): All,
    Extension(caller): Asking,
    Query(BasisQuery { term, profile }): Query<BasisQuery>,
) -> Json<ClusterList> {
    Json(clusters.list(&caller, Basis { term, profile }).await)
}

/// One list, of all those clusters together.
#[utoipa::path(get, path = "/fleet", params(FleetQuery), responses((status = OK, body = Across<FleetEntry>)))]
async fn search_clusters(
    Extension(clusters): All,
    Extension(caller): Asking,
    Query(query): Query<FleetQuery>,
) -> Json<Across<FleetEntry>> {
    Json(clusters.entries(&caller, &query).await)
}

/// A workload's containers in each cluster that has it.
#[utoipa::path(
    get, path = "/fleet/workloads/{namespace}/{kind}/{name}",
    params(("namespace" = String, Path), ("kind" = String, Path), ("name" = String, Path), BasisQuery),
    responses((status = OK, body = Across<ComparedContainer>))
)]
async fn compare_workload(
    Extension(clusters): All,
    Extension(caller): Asking,
    Path(id): Path<WorkloadId>,
    Query(BasisQuery { term, profile }): Query<BasisQuery>,
) -> Json<Across<ComparedContainer>> {
    Json(clusters.compare(&caller, &id, Basis { term, profile }).await)
}

/// Makes a draft in this cluster with the values of a change that is verified in another.
#[utoipa::path(
    post, path = "/promotions", request_body = Promotion, responses((status = CREATED, body = ChangeDetail))
)]
async fn promote_change(
    State(dashboard): Served,
    Extension(clusters): All,
    Extension(caller): Asking,
    Json(promotion): Json<Promotion>,
) -> Proposed {
    let proposal = clusters.promotion(&caller, &promotion).await?;
    proposed(&dashboard, &caller, dashboard.services.resizing.draft_like(&caller, proposal).await?).await
}
