//! A plain `serve` has no accounts, and admits whoever holds the link that it prints.

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, SET_COOKIE};
use axum::response::{IntoResponse, Response};
use plimsoll_common::random;

use super::identity::values;
use super::{AccessService, tokens};

/// Never stored, so the link and its cookies end with the process.
pub struct Link {
    pub token: String,
    cookie: String,
}

impl Link {
    pub fn random() -> Self {
        Self { token: format!("{}{}", tokens::PREFIX, random::token()), cookie: random::token() }
    }

    pub fn admits(&self, request: &Request) -> bool {
        let mut bearers = values(request.headers(), AUTHORIZATION).filter_map(|value| value.split_once(' '));
        let cookies = values(request.headers(), COOKIE).flat_map(|list| list.split(';'));
        bearers.any(|(scheme, secret)| scheme.eq_ignore_ascii_case("bearer") && is_same(secret, &self.token))
            || cookies.filter_map(|cookie| cookie.split_once('=')).any(|(_, value)| is_same(value, &self.cookie))
    }

    /// Trades the token for a cookie, and takes it out of the address bar.
    pub fn follow(&self, access: &AccessService, request: &Request) -> Option<Response> {
        let (given, rest): (Vec<&str>, Vec<&str>) =
            request.uri().query()?.split('&').partition(|pair| pair.starts_with("token="));
        if !request.method().is_safe() || !given.iter().any(|pair| is_same(&pair["token=".len()..], &self.token)) {
            return None;
        }
        let path = request.uri().path();
        let next = if rest.is_empty() { path.to_owned() } else { format!("{path}?{}", rest.join("&")) };
        // Browsers share cookies between ports, and one laptop may serve two clusters.
        let port = values(request.headers(), HOST).find_map(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
        let scope = if access.base.is_empty() { "/" } else { access.base.as_str() };
        let cookie = format!("plimsoll-{}={}; Path={scope}; HttpOnly; SameSite=Lax", port.unwrap_or(80), self.cookie);
        Some(([(SET_COOKIE, cookie)], access.onward(&next)).into_response())
    }
}

/// Compares digests, so that timing tells nothing about the secret.
fn is_same(given: &str, secret: &str) -> bool {
    random::digest(given.trim()) == random::digest(secret)
}
