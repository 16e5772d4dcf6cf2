//! `/r/{id}` and its downloads. They decide for themselves who may see them.

use std::sync::Arc;

use axum::extract::{OriginalUri, Path, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, HeaderName, REFERRER_POLICY};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use plimsoll_app::door::Door;
use plimsoll_app::report::{Embedded, document};
use plimsoll_common::random;
use plimsoll_model::{AppError, Caller};
use serde::Deserialize;

use crate::http::{door, download};
use crate::reports::ReportService;

#[derive(Deserialize)]
struct Wanted {
    id: String,
    #[serde(default)]
    file: String,
}

pub fn router(reports: Arc<ReportService>) -> Router {
    Router::new().route("/r/{id}", get(show)).route("/r/{id}/{file}", get(show)).with_state(reports)
}

async fn show(
    State(reports): State<Arc<ReportService>>,
    caller: Option<Extension<Caller>>,
    OriginalUri(uri): OriginalUri,
    Path(Wanted { id, file }): Path<Wanted>,
) -> Response {
    let base = reports.base_path();
    let failure = |error| door(base, Door::Failure("This report cannot be opened"), Some(error));
    let (report, files) = match reports.open(caller.as_deref(), &id).await {
        Ok(found) => found,
        Err(AppError::Unauthenticated(_)) => return crate::http::callers::to_sign_in(base, uri.path()),
        Err(error) => return failure(error),
    };
    let nonce = random::token();
    let page = |downloads| {
        let scripts = ["echarts.js", "chart.js"].map(plimsoll_assets::text);
        let scripts = scripts.each_ref().map(String::as_str);
        document(&report.title, Embedded { css: &files.css, body: &files.body, scripts, nonce: &nonce, downloads })
    };
    match file.as_str() {
        "" => {
            let policy = format!(
                "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; \
                 base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
            );
            let robots = HeaderName::from_static("x-robots-tag");
            let headers = [(CONTENT_SECURITY_POLICY, &*policy), (REFERRER_POLICY, "no-referrer"), (robots, "noindex")];
            (headers, Html(page(Some(uri.path().to_owned())))).into_response()
        }
        "report.html" => download(&file, page(None)),
        "report.csv" => download(&file, files.csv),
        "report.json" => download(&file, files.json),
        _ => failure(crate::reports::gone()),
    }
}
