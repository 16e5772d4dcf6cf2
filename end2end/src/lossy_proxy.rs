//! A proxy that passes every call on, and loses the answer to the first of each kind of write. To its client that is
//! as a kill between the write and its record.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};

use crate::process::Background;

pub struct LossyProxy {
    pub url: String,
    lost: Arc<Mutex<BTreeSet<String>>>,
    _running: Background,
}

impl LossyProxy {
    pub fn start(server: &str) -> Self {
        let lost = Arc::new(Mutex::new(BTreeSet::new()));
        let (shared, server, client) = (lost.clone(), server.to_owned(), reqwest::Client::new());
        let handle = async move |method: Method, uri: Uri, mut headers: HeaderMap, body: Bytes| {
            headers.remove("accept-encoding");
            let kind = format!("{method} {}", uri.path().rsplit('/').next().unwrap_or_default());
            let is_lost = method == Method::POST && shared.lock().unwrap().insert(kind);
            let response = client.request(method, format!("{server}{uri}")).headers(headers).body(body).send().await;
            match response.ok().filter(|_| !is_lost) {
                Some(response) => (response.status(), response.bytes().await.unwrap_or_default()),
                None => (StatusCode::BAD_GATEWAY, Bytes::new()),
            }
        };
        let (url, running) = Background::serve(axum::Router::new().fallback(handle));
        Self { url, lost, _running: running }
    }

    /// Each as its method and the end of its path.
    pub fn lost(&self) -> Vec<String> {
        self.lost.lock().unwrap().iter().cloned().collect()
    }
}
