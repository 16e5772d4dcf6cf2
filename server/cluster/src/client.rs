//! A client whose certificate is renewed. kube runs an exec plugin again for an expired token, but not for a
//! certificate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::Request;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::Mutex;

const RENEW_AHEAD: SignedDuration = SignedDuration::from_secs(10);
/// A plugin may hand out its cached certificate until that has expired.
const LEAST_PAUSE: Duration = Duration::from_secs(1);

struct Renewing {
    config: Config,
    client: Client,
    renewed_at: Instant,
}

impl Renewing {
    async fn current(&mut self) -> kube::Result<Client> {
        let is_expiring = self.client.valid_until().is_some_and(|end| end - RENEW_AHEAD < Timestamp::now());
        if is_expiring && self.renewed_at.elapsed() >= LEAST_PAUSE {
            self.renewed_at = Instant::now();
            let config = self.config.clone();
            let renewed = tokio::task::spawn_blocking(|| Client::try_from(config)).await;
            self.client = renewed.map_err(|cause| kube::Error::Service(cause.into()))??;
        }
        Ok(self.client.clone())
    }
}

pub fn connect(config: Config) -> kube::Result<Client> {
    let client = Client::try_from(config.clone())?;
    if client.valid_until().is_none() {
        return Ok(client);
    }
    let namespace = config.default_namespace.clone();
    let renewing = Arc::new(Mutex::new(Renewing { config, client, renewed_at: Instant::now() }));
    let send = move |request: Request<Body>| {
        let renewing = renewing.clone();
        async move {
            let client = renewing.lock().await.current().await?;
            client.send(request).await
        }
    };
    Ok(Client::new(tower::service_fn(send), namespace))
}
