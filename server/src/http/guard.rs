//! Keeps other web sites from using a visitor's browser against the dashboard.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;
use plimsoll_model::AppError;

use super::ApiError;

pub struct Origins {
    /// The host names that are answered, or `None` for any: with sign-in, a rebound name gets no cookie.
    pub hosts: Option<Vec<String>>,
    /// Plimsoll's origin as browsers see it, where a proxy rewrites the Host header.
    pub public: String,
}

pub async fn same_site(
    State(origins): State<Arc<Origins>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let host = text(request.headers(), "host").unwrap_or_default();
    if origins.hosts.as_ref().is_some_and(|allowed| !is_known_host(host, allowed)) {
        let message =
            format!("Plimsoll does not answer to {host:?}. If that name is yours, pass it with --allow-host.");
        return Err(AppError::Forbidden(message).into());
    }
    if !request.method().is_safe() && is_cross_site(request.headers(), host, &origins.public) {
        return Err(AppError::Forbidden("This request came from another site.".into()).into());
    }
    Ok(next.run(request).await)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Anyone can point a name of theirs at this address (DNS rebinding), but not localhost or the address itself.
fn is_known_host(host: &str, allowed: &[String]) -> bool {
    let name_of =
        |host: &str| host.trim().parse::<Authority>().ok().map(|authority| authority.host().to_ascii_lowercase());
    name_of(host).is_some_and(|name| {
        name == "localhost"
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || allowed.iter().any(|allowed| name_of(allowed).as_ref() == Some(&name))
    })
}

/// Browsers send one of these headers with every write; scripts send neither.
fn is_cross_site(headers: &HeaderMap, host: &str, public: &str) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin != public
                && !origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
        }
        (None, None) => false,
    }
}

/// Where TLS ends at a load balancer and no `--public-url` says so. Whoever forges the header only hardens their own
/// cookie.
pub async fn secure_cookies(request: Request, next: Next) -> Response {
    let is_https = text(request.headers(), "x-forwarded-proto").is_some_and(|schemes| schemes.starts_with("https"));
    let mut response = next.run(request).await;
    for (_, cookie) in response.headers_mut().iter_mut().filter(|(name, _)| is_https && *name == header::SET_COOKIE) {
        if let Some(plain) = cookie.to_str().ok().filter(|cookie| !cookie.contains("; Secure")) {
            *cookie = HeaderValue::from_str(&format!("{plain}; Secure")).expect("it was a header's value");
        }
    }
    response
}

/// Pages and assets set their own policy and caching.
pub async fn safe_headers(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
