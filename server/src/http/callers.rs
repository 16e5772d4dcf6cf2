//! Finds the caller of each request, and turns away those from nobody.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, OriginalUri, Request, State};
use axum::http::header::ACCEPT;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use plimsoll_app::door::Door;
use plimsoll_features::access::AccessService;
use plimsoll_features::access::identity::values;
use plimsoll_model::{AppError, Caller};
use tower_sessions::Session;

use super::{ApiError, door};

/// Adds the `Caller` to the request, if there is one.
pub async fn identify(
    State(access): State<Arc<AccessService>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    session: Session,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if let Some(caller) = access.caller(peer.ip(), request.headers(), &session).await? {
        request.extensions_mut().insert(caller);
    }
    Ok(next.run(request).await)
}

/// Stands before every route that is not meant to be public.
pub async fn require_caller(
    State(access): State<Arc<AccessService>>,
    OriginalUri(uri): OriginalUri,
    request: Request,
    next: Next,
) -> Response {
    if request.extensions().get::<Caller>().is_some() {
        return next.run(request).await;
    }
    let wants_page = values(request.headers(), "accept").any(|accepted| accepted.contains("text/html"));
    let refusal = AppError::Unauthenticated("Sign in, or send an API token as a bearer.".into());
    if wants_page {
        to_sign_in(&access.base, &if request.method().is_safe() { uri.to_string() } else { String::new() })
    } else {
        refuse_call(&access.base, uri.path(), refusal)
    }
}

pub fn refuse_call(base: &str, path: &str, refusal: AppError) -> Response {
    let path = path.strip_prefix(base).unwrap_or(path);
    let in_cluster = path.strip_prefix("/clusters/").and_then(|rest| Some(&rest[rest.find('/')?..]));
    if in_cluster.unwrap_or(path).starts_with("/fn/") {
        // A server function's client reads the bare error.
        (refusal.status(), axum::Json(refusal)).into_response()
    } else {
        ApiError(refusal).into_response()
    }
}

pub fn to_sign_in(base: &str, next: &str) -> Response {
    let query = url::form_urlencoded::Serializer::new(String::new()).append_pair("next", next).finish();
    Redirect::to(&format!("{base}/sign-in?{query}")).into_response()
}

/// Stands before everything but the probes and the embedded files.
pub async fn require_link(State(access): State<Arc<AccessService>>, request: Request, next: Next) -> Response {
    let Some(link) = access.link() else { return next.run(request).await };
    if let Some(onward) = link.follow(&access, &request) {
        return onward;
    }
    if link.admits(&request) {
        return next.run(request).await;
    }
    let refusal = AppError::Unauthenticated(
        "Open the link that Plimsoll printed when it last started, or send its token as a bearer.".into(),
    );
    if values(request.headers(), ACCEPT).any(|accepted| accepted.contains("text/html")) {
        door(&access.base, Door::Link, Some(refusal))
    } else {
        refuse_call(&access.base, request.uri().path(), refusal)
    }
}
