use axum::extract::{Query, State};
use axum::response::Response;
use axum::{Extension, Json};
use plimsoll_model::{AuditEntry, AuditQuery, Paged};
use utoipa_axum::routes;

use super::{Answer, Asking, Routes, Served};
use crate::http::download;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(search_audit)).routes(routes!(audit_json)).routes(routes!(audit_csv))
}

/// The audit log of the caller's namespaces, newest first.
#[utoipa::path(get, path = "/audit", params(AuditQuery), responses((status = OK, body = Paged<AuditEntry>)))]
async fn search_audit(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<AuditQuery>,
) -> Answer<Json<Paged<AuditEntry>>> {
    Ok(Json(dashboard.services.audit.search(&caller, &query).await?))
}

/// Every entry that matches.
#[utoipa::path(get, path = "/audit.json", params(AuditQuery), responses((status = OK, body = Vec<AuditEntry>)))]
async fn audit_json(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<AuditQuery>,
) -> Answer<Response> {
    let entries = dashboard.services.audit.export(&caller, &query).await?;
    Ok(download("audit.json", serde_json::to_vec(&entries).expect("entries are plain data")))
}

/// The same, one entry a row.
#[utoipa::path(
    get, path = "/audit.csv", params(AuditQuery), responses((status = OK, content_type = "text/csv", body = String))
)]
async fn audit_csv(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<AuditQuery>,
) -> Answer<Response> {
    Ok(download("audit.csv", plimsoll_features::audit::csv(dashboard.services.audit.export(&caller, &query).await?)))
}
