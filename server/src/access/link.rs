//! A plain `serve` has no accounts, and admits whoever holds the link that it prints.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, AUTHORIZATION, COOKIE, HOST, SET_COOKIE};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use plimsoll_app::AppError;
use plimsoll_app::door::Door;

use super::identity::{refuse_call, values};
use super::{Gatekeeper, secrets, tokens};
use crate::http::door;

/// Never stored, so the link and its cookies end with the process.
pub struct Link {
    pub token: String,
    cookie: String,
}

impl Link {
    pub fn random() -> Self {
        Self { token: format!("{}{}", tokens::PREFIX, secrets::random()), cookie: secrets::random() }
    }

    fn admits(&self, request: &Request) -> bool {
        let mut bearers = values(request.headers(), AUTHORIZATION).filter_map(|value| value.split_once(' '));
        let cookies = values(request.headers(), COOKIE).flat_map(|list| list.split(';'));
        bearers.any(|(scheme, secret)| scheme.eq_ignore_ascii_case("bearer") && is_same(secret, &self.token))
            || cookies.filter_map(|cookie| cookie.split_once('=')).any(|(_, value)| is_same(value, &self.cookie))
    }

    /// Trades the token for a cookie, and takes it out of the address bar.
    fn follow(&self, gatekeeper: &Gatekeeper, request: &Request) -> Option<Response> {
        let (given, rest): (Vec<&str>, Vec<&str>) =
            request.uri().query()?.split('&').partition(|pair| pair.starts_with("token="));
        if !request.method().is_safe() || !given.iter().any(|pair| is_same(&pair["token=".len()..], &self.token)) {
            return None;
        }
        let path = request.uri().path();
        let next = if rest.is_empty() { path.to_owned() } else { format!("{path}?{}", rest.join("&")) };
        // Browsers share cookies between ports, and one laptop may serve two clusters.
        let port = values(request.headers(), HOST).find_map(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
        let scope = if gatekeeper.base.is_empty() { "/" } else { gatekeeper.base.as_str() };
        let cookie = format!("plimsoll-{}={}; Path={scope}; HttpOnly; SameSite=Lax", port.unwrap_or(80), self.cookie);
        Some(([(SET_COOKIE, cookie)], gatekeeper.onward(&next)).into_response())
    }
}

/// Compares digests, so that timing tells nothing about the secret.
fn is_same(given: &str, secret: &str) -> bool {
    secrets::digest(given.trim()) == secrets::digest(secret)
}

/// Stands before everything but the probes and the embedded files.
pub async fn require_link(State(gatekeeper): State<Arc<Gatekeeper>>, request: Request, next: Next) -> Response {
    let Some(link) = &gatekeeper.link else { return next.run(request).await };
    if let Some(onward) = link.follow(&gatekeeper, &request) {
        return onward;
    }
    if link.admits(&request) {
        return next.run(request).await;
    }
    let refusal = AppError::Unauthenticated(
        "Open the link that Plimsoll printed when it last started, or send its token as a bearer.".into(),
    );
    if values(request.headers(), ACCEPT).any(|accepted| accepted.contains("text/html")) {
        door(&gatekeeper.base, Door::Link, Some(refusal))
    } else {
        refuse_call(&gatekeeper.base, request.uri().path(), refusal)
    }
}
