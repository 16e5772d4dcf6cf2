use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use plimsoll_model::{ChangeDetail, SleepList, SleepPreview, SleepSchedule, SleepWaking};
use utoipa_axum::routes;

use super::{Answer, Asking, Proposed, Routes, Served, TeamPage, proposed};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_schedules, propose_schedule))
        .routes(routes!(preview_schedule))
        .routes(routes!(end_schedule))
        .routes(routes!(keep_awake))
}

/// The approved sleep schedules.
#[utoipa::path(get, path = "/sleep-schedules", params(TeamPage), responses((status = OK, body = SleepList)))]
async fn list_schedules(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(TeamPage { team, page }): Query<TeamPage>,
) -> Answer<Json<SleepList>> {
    Ok(Json(dashboard.services.sleep.list(&caller, &team, page).await?))
}

/// Proposes a schedule. It is approved once.
#[utoipa::path(
    post, path = "/sleep-schedules", request_body = SleepSchedule, responses((status = CREATED, body = ChangeDetail))
)]
async fn propose_schedule(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(schedule): Json<SleepSchedule>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.sleep.propose(&caller, schedule).await?).await
}

/// What a schedule would put to sleep, and save.
#[utoipa::path(
    post, path = "/sleep-previews", request_body = SleepSchedule, responses((status = OK, body = SleepPreview))
)]
async fn preview_schedule(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(schedule): Json<SleepSchedule>,
) -> Answer<Json<SleepPreview>> {
    Ok(Json(dashboard.services.sleep.preview(&caller, schedule).await?))
}

/// Wakes a schedule's workloads now, or keeps them awake for some hours.
#[utoipa::path(
    post, path = "/sleep-schedules/{name}/wake", params(("name" = String, Path)), request_body = SleepWaking,
    responses((status = NO_CONTENT))
)]
async fn keep_awake(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(name): Path<String>,
    Json(waking): Json<SleepWaking>,
) -> Answer<StatusCode> {
    Ok(dashboard.services.sleep.wake(&caller, &name, waking).await.map(|()| StatusCode::NO_CONTENT)?)
}

/// Wakes a schedule's workloads for good.
#[utoipa::path(
    delete, path = "/sleep-schedules/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT))
)]
async fn end_schedule(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(name): Path<String>,
) -> Answer<StatusCode> {
    Ok(dashboard.services.sleep.end(&caller, &name).await.map(|()| StatusCode::NO_CONTENT)?)
}
