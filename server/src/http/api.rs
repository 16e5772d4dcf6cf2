//! `/api/v1`.

use std::sync::Arc;

use axum::extract::{RawQuery, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use plimsoll_app::AppError;
use plimsoll_app::urls::parse_query;
use serde_json::json;

use crate::recommendations::Advisor;
use crate::recommendations::export::Export;

pub struct ApiError(AppError);

impl From<AppError> for ApiError {
    fn from(error: AppError) -> Self {
        Self(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0.status(), Json(json!({ "error": self.0 }))).into_response()
    }
}

pub fn router(advisor: Arc<Advisor>) -> Router {
    let download = |media_type: &'static str, extension: &'static str, write: fn(&Export) -> String| {
        get(async move |State(advisor): State<Arc<Advisor>>, RawQuery(search): RawQuery| {
            let export = advisor.export(&parse_query(&search.unwrap_or_default())?)?;
            let attachment = format!("attachment; filename=\"plimsoll-recommendations.{extension}\"");
            Ok::<_, ApiError>((
                [(CONTENT_TYPE, media_type.to_owned()), (CONTENT_DISPOSITION, attachment)],
                write(&export),
            ))
        })
    };
    let diagnostics = async |State(advisor): State<Arc<Advisor>>| Json(json!({ "checks": advisor.instance.checks() }));
    Router::new()
        .route("/recommendations.json", download("application/json", "json", Export::json))
        .route("/recommendations.csv", download("text/csv; charset=utf-8", "csv", Export::csv))
        .route("/diagnostics", get(diagnostics))
        .route(
            "/{*unknown}",
            axum::routing::any(async || ApiError(AppError::NotFound("There is no such route.".into()))),
        )
        .with_state(advisor)
}
