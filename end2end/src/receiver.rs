//! Something for a webhook to call.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::process::Background;

pub struct Receiver {
    pub url: String,
    calls: Arc<Mutex<Vec<(HeaderMap, String)>>>,
    _running: Background,
}

impl Receiver {
    /// Answers with each of `statuses` in turn, and then with 200.
    pub fn start(statuses: &'static [u16]) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let shared = calls.clone();
        let handle = async move |headers: HeaderMap, body: String| {
            let mut calls = shared.lock().unwrap();
            calls.push((headers, body));
            StatusCode::from_u16(*statuses.get(calls.len() - 1).unwrap_or(&200)).unwrap()
        };
        let (url, running) = Background::serve(axum::Router::new().fallback(handle));
        Self { url, calls, _running: running }
    }

    /// Each call's idempotency key and body.
    pub fn calls(&self) -> Vec<(String, Value)> {
        let call = |(headers, body): &(HeaderMap, String)| {
            (headers["idempotency-key"].to_str().unwrap().into(), body.parse().unwrap())
        };
        self.calls.lock().unwrap().iter().map(call).collect()
    }

    /// The last call's signature, and its body as it was sent.
    pub fn last_signed(&self) -> (String, String) {
        let (headers, body) = self.calls.lock().unwrap().last().cloned().unwrap();
        (headers["plimsoll-signature"].to_str().unwrap().into(), body)
    }
}
