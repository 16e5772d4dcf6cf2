//! A proxy in front of a real metrics store, which tests script to play Thanos, Mimir or an authenticating gateway.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::extract::RawForm;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::routing::any;

use crate::process::Background;

#[derive(Debug, Clone)]
pub struct Call {
    pub method: String,
    pub path: String,
    /// The URL's query string.
    pub search: String,
    /// The parameters as they were sent: the body, or for GET the query string.
    pub form: String,
    headers: HeaderMap,
    parameters: BTreeMap<String, String>,
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    /// The start and end of a range query, or of a listing of series.
    pub fn range(&self) -> Option<(i64, i64)> {
        self.parameter("start").parse().ok().zip(self.parameter("end").parse().ok())
    }
}

pub enum Reply {
    /// Ask the store at this URL.
    Forward(String),
    Answer(u16, String),
}

#[derive(Default)]
struct Record {
    calls: Vec<Call>,
    in_flight: usize,
    most_in_flight: usize,
}

pub struct Gateway {
    pub url: String,
    record: Arc<Mutex<Record>>,
    _running: Background,
}

impl Gateway {
    pub fn start(script: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        let record = Arc::new(Mutex::new(Record::default()));
        let script = Arc::new(script);
        let shared = record.clone();
        let client = reqwest::Client::new();
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, RawForm(form): RawForm| {
            let form = String::from_utf8(form.to_vec()).unwrap();
            let parameters = serde_urlencoded::from_str(&form).unwrap();
            let path = uri.path().to_owned();
            let search = uri.query().unwrap_or_default().to_owned();
            let call = Call { method: method.to_string(), path, search, form, headers, parameters };
            {
                let mut record = shared.lock().unwrap();
                record.calls.push(call.clone());
                record.in_flight += 1;
                record.most_in_flight = record.most_in_flight.max(record.in_flight);
            }
            let script = script.clone();
            let asked = call.clone();
            // A script may block, to play a slow store.
            let (status, body) = match tokio::task::spawn_blocking(move || script(&asked)).await.unwrap() {
                Reply::Answer(status, body) => (status, body),
                Reply::Forward(store) => {
                    let endpoint = call.path.rsplit('/').next().unwrap_or_default();
                    let response =
                        client.post(format!("{store}/api/v1/{endpoint}")).form(&call.parameters).send().await.unwrap();
                    (response.status().as_u16(), response.text().await.unwrap())
                }
            };
            shared.lock().unwrap().in_flight -= 1;
            (StatusCode::from_u16(status).unwrap(), body)
        };
        // Like Thanos Query, it has no remote read.
        let routes = axum::Router::new().route("/api/v1/read", any(StatusCode::NOT_FOUND)).fallback(handle);
        let (url, running) = Background::serve(routes);
        Self { url, record, _running: running }
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.record.lock().unwrap().calls)
    }

    pub fn most_in_flight(&self) -> usize {
        self.record.lock().unwrap().most_in_flight
    }
}
