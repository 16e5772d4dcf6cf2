use axum::extract::State;
use axum::{Extension, Json};
use plimsoll_model::{ManifestCheck, ManifestFinding};
use utoipa_axum::routes;

use super::{Answer, Asking, Routes, Served};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(check_manifests))
}

/// Sets manifests beside their workloads' usage, as `plimsoll check` does. Each object gets a list of findings.
#[utoipa::path(
    post, path = "/check", request_body = ManifestCheck, responses((status = OK, body = Vec<Vec<ManifestFinding>>))
)]
async fn check_manifests(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(check): Json<ManifestCheck>,
) -> Answer<Json<Vec<Vec<ManifestFinding>>>> {
    Ok(Json(plimsoll_features::sizing::gate::check(&dashboard.instance, &caller, &check).await?))
}
