//! The shapes of answers that several routes share.

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::response::{Html, IntoResponse, Response};
use plimsoll_app::AppError;
use plimsoll_app::door::{self, Door};
use serde_json::json;

use super::assets;

pub struct ApiError(pub AppError);

impl From<AppError> for ApiError {
    fn from(error: AppError) -> Self {
        Self(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = matches!(self.0, AppError::Unauthenticated(_)).then_some([(WWW_AUTHENTICATE, "Bearer")]);
        (self.0.status(), challenge, Json(json!({ "error": self.0 }))).into_response()
    }
}

/// Gives axum's own refusals, of a body, a parameter or a method, the shape of every other error.
pub async fn one_error_shape(response: Response) -> Response {
    plain_refusal(response, |status, message| (status, ApiError(AppError::Invalid(message))).into_response()).await
}

/// Reshapes a refusal that is plain text, and passes any other response on.
pub async fn plain_refusal(response: Response, reshape: impl FnOnce(StatusCode, String) -> Response) -> Response {
    let status = response.status();
    let is_plain = response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !status.is_client_error() || !is_plain {
        return response;
    }
    let text = to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let message = if text.is_empty() { status.to_string() } else { String::from_utf8_lossy(&text).into_owned() };
    let status = if status == StatusCode::UNPROCESSABLE_ENTITY { StatusCode::BAD_REQUEST } else { status };
    reshape(status, message)
}

/// Leptos answers every error of a server function with 500.
pub async fn true_status(response: Response) -> Response {
    if response.status() != StatusCode::INTERNAL_SERVER_ERROR {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    head.status = serde_json::from_slice::<AppError>(&body).map_or(head.status, |error| error.status());
    head.headers.insert(CONTENT_TYPE, axum::http::HeaderValue::from_static("application/json"));
    Response::from_parts(head, body.into())
}

pub fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("csv") => "text/csv; charset=utf-8",
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("json") => "application/json",
        Some("md") => "text/markdown; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("tar") => "application/x-tar",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    }
}

/// `name` must be Plimsoll's own, never a user's text.
pub fn download(name: &str, content: impl Into<Body>) -> Response {
    let attachment = format!("attachment; filename=\"plimsoll-{name}\"");
    ([(CONTENT_TYPE, media_type(name)), (CONTENT_DISPOSITION, &attachment)], content.into()).into_response()
}

/// A page outside the dashboard, with the status of its error.
pub fn door(base: &str, page: Door, error: Option<AppError>) -> Response {
    let policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; form-action 'self'; \
                  base-uri 'none'; frame-ancestors 'none'";
    let status = error.as_ref().map_or(StatusCode::OK, AppError::status);
    (status, [(CONTENT_SECURITY_POLICY, policy)], Html(door::render(&assets::site(base), page, error))).into_response()
}
