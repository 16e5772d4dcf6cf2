//! Something for a webhook to call.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::process::Background;

pub struct Receiver {
    pub url: String,
    calls: Arc<Mutex<Vec<(String, Value)>>>,
    _running: Background,
}

impl Receiver {
    /// Answers with each of `statuses` in turn, and then with 200.
    pub fn start(statuses: &'static [u16]) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let shared = calls.clone();
        let handle = async move |headers: HeaderMap, Json(body): Json<Value>| {
            let mut calls = shared.lock().unwrap();
            calls.push((headers["idempotency-key"].to_str().unwrap().to_owned(), body));
            StatusCode::from_u16(*statuses.get(calls.len() - 1).unwrap_or(&200)).unwrap()
        };
        let (url, running) = Background::serve(axum::Router::new().fallback(handle));
        Self { url, calls, _running: running }
    }

    /// Each call's idempotency key and body.
    pub fn calls(&self) -> Vec<(String, Value)> {
        self.calls.lock().unwrap().clone()
    }
}
