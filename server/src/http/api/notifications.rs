use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use plimsoll_model::{Destination, DestinationRow, Notification, NotificationQuery, Paged};
use utoipa_axum::routes;

use super::{Answer, Asking, Routes, Served};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_notifications))
        .routes(routes!(list_destinations, save_destination))
        .routes(routes!(delete_destination))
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
