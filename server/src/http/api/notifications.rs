use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use plimsoll_model::{
    Destination, DestinationRow, Expected, Mute, MuteRequest, Notification, NotificationQuery, Paged,
};
use utoipa_axum::routes;

use super::{Answer, Asking, Routes, Served};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_notifications))
        .routes(routes!(list_destinations, save_destination))
        .routes(routes!(delete_destination))
        .routes(routes!(test_destination))
        .routes(routes!(list_mutes, mute))
        .routes(routes!(unmute))
}

/// The notifications in the caller's namespaces, the open and gravest first.
#[utoipa::path(
    get, path = "/notifications", params(NotificationQuery), responses((status = OK, body = Paged<Notification>))
)]
async fn list_notifications(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<NotificationQuery>,
) -> Answer<Json<Paged<Notification>>> {
    Ok(Json(dashboard.services.notifications.list(&caller, &query).await?))
}

/// Where notifications go. Every route about destinations needs an admin.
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
    Ok(Json(dashboard.services.notifications.save_destination(&caller, destination, Expected::Anything).await?))
}

/// Sends a test message now. It answers 503, with the reason, if the destination does not take it.
#[utoipa::path(
    post, path = "/destinations/{name}/test", params(("name" = String, Path)), responses((status = NO_CONTENT))
)]
async fn test_destination(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(name): Path<String>,
) -> Answer<StatusCode> {
    dashboard.services.notifications.test_destination(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// What is muted now.
#[utoipa::path(get, path = "/mutes", responses((status = OK, body = Vec<Mute>)))]
async fn list_mutes(State(dashboard): Served, Extension(caller): Asking) -> Answer<Json<Vec<Mute>>> {
    Ok(Json(dashboard.services.notifications.mutes(&caller).await?))
}

/// Mutes a topic, a subject or both for a time. It needs an approver of the subject, or without one of everything.
#[utoipa::path(post, path = "/mutes", request_body = MuteRequest, responses((status = CREATED, body = Mute)))]
async fn mute(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(request): Json<MuteRequest>,
) -> Answer<(StatusCode, Json<Mute>)> {
    Ok((StatusCode::CREATED, Json(dashboard.services.notifications.mute(&caller, request).await?)))
}

/// Ends a mute early.
#[utoipa::path(delete, path = "/mutes/{id}", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn unmute(State(dashboard): Served, Extension(caller): Asking, Path(id): Path<String>) -> Answer<StatusCode> {
    dashboard.services.notifications.unmute(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Deletes a destination, and what waits for it.
#[utoipa::path(
    delete, path = "/destinations/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT))
)]
async fn delete_destination(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(name): Path<String>,
) -> Answer<StatusCode> {
    dashboard.services.notifications.delete_destination(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
