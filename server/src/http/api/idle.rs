use axum::extract::{Query, State};
use axum::{Extension, Json};
use plimsoll_model::{ChangeDetail, Expected, IdleList, IdleQuery, IdleSettings, ShutdownProposal, Strict, WorkloadId};
use utoipa_axum::routes;

use super::{Answer, Asking, Proposed, Routes, Served, proposed};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_idle))
        .routes(routes!(save_idle_settings))
        .routes(routes!(propose_shutdown))
        .routes(routes!(wake))
}

/// Idle workloads, the dearest first, and those that are shut down.
#[utoipa::path(get, path = "/idle", params(IdleQuery), responses((status = OK, body = IdleList)))]
async fn list_idle(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<IdleQuery>,
) -> Answer<Json<IdleList>> {
    Ok(Json(dashboard.services.idle.list(&caller, &query).await?))
}

/// Replaces the thresholds and the protected namespaces. Needs an admin.
#[utoipa::path(
    put, path = "/idle-settings", request_body = IdleSettings, responses((status = OK, body = IdleSettings))
)]
async fn save_idle_settings(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(settings): Json<IdleSettings>,
) -> Answer<Json<IdleSettings>> {
    Ok(Json(dashboard.services.idle.save_settings(&caller, settings, Expected::Anything).await?))
}

/// Proposes to scale idle workloads to zero.
#[utoipa::path(
    post, path = "/shutdowns", request_body = ShutdownProposal, responses((status = CREATED, body = ChangeDetail))
)]
async fn propose_shutdown(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(proposal): Json<ShutdownProposal>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.idle.propose_shutdown(&caller, proposal).await?).await
}

/// Brings back a workload that was shut down: at once for an approver, and otherwise after review.
#[utoipa::path(post, path = "/wakings", request_body = WorkloadId, responses((status = CREATED, body = ChangeDetail)))]
async fn wake(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(Strict(id)): Json<Strict<WorkloadId>>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.idle.wake(&caller, &id).await?).await
}
