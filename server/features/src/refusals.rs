//! Giving axum's own refusals another shape.

use axum::body::to_bytes;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;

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
