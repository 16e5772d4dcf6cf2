use axum::extract::{RawQuery, State};
use axum::response::Response;
use axum::{Extension, Json};
use plimsoll_app::urls::parse_query;
use plimsoll_features::sizing::export::Export;
use plimsoll_model::{Caller, Check, WorkloadQuery};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Answer, Asking, Routes, Served};
use crate::dashboard::Dashboard;
use crate::http::download;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(recommendations_json))
        .routes(routes!(recommendations_csv))
        .routes(routes!(diagnostics))
}

fn export(dashboard: &Dashboard, caller: &Caller, search: Option<String>) -> Answer<Export> {
    Ok(dashboard.sizing.export(caller, &parse_query(&search.unwrap_or_default())?)?)
}

/// Every container that the parameters match, as `plimsoll scan --output json` prints them.
#[utoipa::path(get, path = "/recommendations.json", params(WorkloadQuery), responses((status = OK, body = Object)))]
async fn recommendations_json(
    State(dashboard): Served,
    Extension(caller): Asking,
    RawQuery(search): RawQuery,
) -> Answer<Response> {
    Ok(download("recommendations.json", export(&dashboard, &caller, search)?.json()))
}

/// The same, one container a row.
#[utoipa::path(
    get, path = "/recommendations.csv", params(WorkloadQuery),
    responses((status = OK, content_type = "text/csv", body = String))
)]
async fn recommendations_csv(
    State(dashboard): Served,
    Extension(caller): Asking,
    RawQuery(search): RawQuery,
) -> Answer<Response> {
    Ok(download("recommendations.csv", export(&dashboard, &caller, search)?.csv()))
}

#[derive(Serialize, ToSchema)]
struct Diagnostics {
    checks: Vec<Check>,
}

/// What can be read and what is missing. Needs the viewer role in all namespaces.
#[utoipa::path(get, path = "/diagnostics", responses((status = OK, body = Diagnostics)))]
async fn diagnostics(State(dashboard): Served, Extension(caller): Asking) -> Answer<Json<Diagnostics>> {
    Ok(Json(Diagnostics { checks: dashboard.services.health.checks(&caller)? }))
}
