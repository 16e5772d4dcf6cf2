use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use plimsoll_model::{Snooze, SnoozeRequest, WorkloadId};
use utoipa_axum::routes;

use super::{Answer, Asking, Routes, Served};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_snoozes, snooze)).routes(routes!(end_snooze))
}

/// The snoozes that have not ended. One does not hold while its workload is at risk.
#[utoipa::path(get, path = "/snoozes", responses((status = OK, body = Vec<Snooze>)))]
async fn list_snoozes(State(dashboard): Served, Extension(caller): Asking) -> Answer<Json<Vec<Snooze>>> {
    Ok(Json(dashboard.services.snoozing.list(&caller).await?))
}

/// Sets a workload's advice aside, in place of any earlier snooze. It needs a proposer.
#[utoipa::path(post, path = "/snoozes", request_body = SnoozeRequest, responses((status = CREATED, body = Snooze)))]
async fn snooze(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(request): Json<SnoozeRequest>,
) -> Answer<(StatusCode, Json<Snooze>)> {
    Ok((StatusCode::CREATED, Json(dashboard.services.snoozing.snooze(&caller, request).await?)))
}

/// Ends a snooze early.
#[utoipa::path(
    delete, path = "/snoozes/{namespace}/{kind}/{name}",
    params(("namespace" = String, Path), ("kind" = String, Path), ("name" = String, Path)),
    responses((status = NO_CONTENT))
)]
async fn end_snooze(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<WorkloadId>,
) -> Answer<StatusCode> {
    dashboard.services.snoozing.end(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
