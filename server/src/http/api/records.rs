//! The audit log and reports.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use plimsoll_model::{AuditEntry, AuditQuery, Paged, Report, ReportRequest};
use utoipa_axum::routes;

use super::{Answer, Asking, Page, Routes, Served};
use crate::http::download;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(search_audit))
        .routes(routes!(audit_json))
        .routes(routes!(audit_csv))
        .routes(routes!(list_reports, create_report))
        .routes(routes!(revoke_report))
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
#[utoipa::path(get, path = "/audit.csv", params(AuditQuery), responses((status = OK, content_type = "text/csv", body = String)))]
async fn audit_csv(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<AuditQuery>,
) -> Answer<Response> {
    Ok(download("audit.csv", plimsoll_features::audit::csv(dashboard.services.audit.export(&caller, &query).await?)))
}

/// The reports that the caller made or administers.
#[utoipa::path(get, path = "/reports", params(Page), responses((status = OK, body = Paged<Report>)))]
async fn list_reports(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(Page { page }): Query<Page>,
) -> Answer<Json<Paged<Report>>> {
    Ok(Json(Paged::of(dashboard.services.reports.list(&caller).await?.into_iter(), page)))
}

/// Freezes a view. Add `/report.html`, `/report.csv` or `/report.json` to its `url` for a download.
#[utoipa::path(post, path = "/reports", request_body = ReportRequest, responses((status = CREATED, body = Report)))]
async fn create_report(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(request): Json<ReportRequest>,
) -> Answer<(StatusCode, Json<Report>)> {
    Ok((StatusCode::CREATED, Json(dashboard.services.reports.create(&caller, request).await?)))
}

/// Deletes a report, and so ends its link.
#[utoipa::path(delete, path = "/reports/{id}", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn revoke_report(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<String>,
) -> Answer<StatusCode> {
    dashboard.services.reports.revoke(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
