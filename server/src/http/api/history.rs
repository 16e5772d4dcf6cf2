//! Holes in stored usage, and throwing usage away.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use plimsoll_model::{Forgetting, Hole, HoleAcceptance};
use utoipa_axum::routes;

use super::{Answer, Asking, Routes, Served};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_holes)).routes(routes!(accept_hole)).routes(routes!(forget_history))
}

/// The times for which the source of usage has nothing, and because of which nothing is lowered.
#[utoipa::path(get, path = "/history/holes", responses((status = OK, body = Vec<Hole>)))]
async fn list_holes(State(dashboard): Served, Extension(caller): Asking) -> Answer<Json<Vec<Hole>>> {
    Ok(Json(dashboard.services.history.holes(&caller).await?))
}

/// Accepts a hole as permanent, so that advice may lower values again.
#[utoipa::path(post, path = "/history/acceptances", request_body = HoleAcceptance, responses((status = NO_CONTENT)))]
async fn accept_hole(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(hole): Json<HoleAcceptance>,
) -> Answer<StatusCode> {
    dashboard.services.history.accept(&caller, &hole).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Deletes stored usage, which is then read again. What the source no longer holds is lost.
#[utoipa::path(post, path = "/history/forgettings", request_body = Forgetting, responses((status = NO_CONTENT)))]
async fn forget_history(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(what): Json<Forgetting>,
) -> Answer<StatusCode> {
    dashboard.services.history.forget(&caller, &what).await?;
    Ok(StatusCode::NO_CONTENT)
}
