use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use plimsoll_model::{
    ChangeDetail, Destination, DestinationRow, IdleList, IdleQuery, IdleSettings, Notification, NotificationQuery,
    Paged, ShutdownProposal, Strict, WorkloadId,
};
use utoipa_axum::routes;

use super::fleet::{Proposed, proposed};
use super::{Answer, Asking, Routes, Served};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_idle))
        .routes(routes!(save_idle_settings))
        .routes(routes!(propose_shutdown))
        .routes(routes!(wake))
        .routes(routes!(list_notifications))
        .routes(routes!(list_destinations, save_destination))
        .routes(routes!(delete_destination))
}

/// Idle workloads, the dearest first, and those that are shut down.
#[utoipa::path(get, path = "/idle", params(IdleQuery), responses((status = OK, body = IdleList)))]
async fn list_idle(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<IdleQuery>,
) -> Answer<Json<IdleList>> {
    Ok(Json(dashboard.services.idleness.list(&caller, &query).await?))
}

/// Replaces the thresholds and the protected namespaces. Needs an admin.
#[utoipa::path(put, path = "/idle-settings", request_body = IdleSettings, responses((status = OK, body = IdleSettings)))]
async fn save_idle_settings(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(settings): Json<IdleSettings>,
) -> Answer<Json<IdleSettings>> {
    Ok(Json(dashboard.services.idleness.save_settings(&caller, settings).await?))
}

/// Proposes to scale idle workloads to zero.
#[utoipa::path(post, path = "/shutdowns", request_body = ShutdownProposal, responses((status = CREATED, body = ChangeDetail)))]
async fn propose_shutdown(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(proposal): Json<ShutdownProposal>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.idleness.propose_shutdown(&caller, proposal).await?).await
}

/// Brings back a workload that was shut down: at once for an approver, and otherwise after review.
#[utoipa::path(post, path = "/wakings", request_body = WorkloadId, responses((status = CREATED, body = ChangeDetail)))]
async fn wake(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(Strict(id)): Json<Strict<WorkloadId>>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.idleness.wake(&caller, &id).await?).await
}

/// The notifications in the caller's namespaces, the open and gravest first.
#[utoipa::path(get, path = "/notifications", params(NotificationQuery), responses((status = OK, body = Paged<Notification>)))]
async fn list_notifications(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<NotificationQuery>,
) -> Answer<Json<Paged<Notification>>> {
    Ok(Json(dashboard.services.notifications.list(&caller, &query).await?))
}

/// Where notifications go. This and the next two need an admin.
#[utoipa::path(get, path = "/destinations", responses((status = OK, body = Vec<DestinationRow>)))]
async fn list_destinations(State(dashboard): Served, Extension(caller): Asking) -> Answer<Json<Vec<DestinationRow>>> {
    Ok(Json(dashboard.services.notifications.destinations(&caller).await?))
}

/// Adds a destination, or replaces the one of that name.
#[utoipa::path(post, path = "/destinations", request_body = Destination, responses((status = OK, body = Destination)))]
async fn save_destination(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(destination): Json<Destination>,
) -> Answer<Json<Destination>> {
    Ok(Json(dashboard.services.notifications.save_destination(&caller, destination).await?))
}

/// Deletes a destination, and what waits for it.
#[utoipa::path(delete, path = "/destinations/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_destination(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(name): Path<String>,
) -> Answer<StatusCode> {
    dashboard.services.notifications.delete_destination(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
