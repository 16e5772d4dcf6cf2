//! Refuses a client that asks too often, before its request costs anything.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::RETRY_AFTER;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use plimsoll_features::access::AccessService;
use plimsoll_model::AppError;

use super::ApiError;

pub struct Meter {
    access: Arc<AccessService>,
    most: u32,
    /// When this second began, and each address's requests in it.
    second: Mutex<(Instant, HashMap<IpAddr, u32>)>,
}

impl Meter {
    pub fn new(access: Arc<AccessService>, most: u32) -> Arc<Self> {
        Arc::new(Self { access, most, second: Mutex::new((Instant::now(), HashMap::new())) })
    }

    fn admits(&self, client: IpAddr) -> bool {
        let mut second = self.second.lock().expect("counting does not panic");
        if second.0.elapsed() >= Duration::from_secs(1) {
            *second = (Instant::now(), HashMap::new());
        }
        let count = second.1.entry(client).or_default();
        *count += 1;
        *count <= self.most
    }
}

pub async fn limit(
    State(meter): State<Arc<Meter>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    if meter.admits(meter.access.client_address(peer.ip(), request.headers())) {
        return next.run(request).await;
    }
    let refusal = AppError::TooMany(format!("One address may make {} requests a second.", meter.most));
    ([(RETRY_AFTER, "1")], ApiError(refusal)).into_response()
}
