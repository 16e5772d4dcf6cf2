//! Leads each request to its cluster's routes, here or on another replica.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::HeaderValue;
use axum::http::header::ACCEPT;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use plimsoll_app::door::Door;
use plimsoll_features::access::identity::values;
use plimsoll_model::services::Clusters;
use plimsoll_model::{AppError, AppResult, Caller};
use tower::ServiceExt;

use super::asking::{ASK_PATH, answer_peer};
use super::sharing::{KEY_HEADER, Replica};
use super::{Holder, Install};
use crate::http::{self, callers};

/// The address that a passed-on request came from.
const PEER_HEADER: &str = "plimsoll-replica-client";

impl Install {
    pub fn router(self: &Arc<Self>) -> Router {
        let base = &self.access.base;
        let mut routes = Router::new();
        if self.access.options.is_fleet {
            // No cluster bears on these, and they are about this replica.
            let probes = Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(async || "ok\n"));
            let metrics = Router::new().route("/metrics", get(metrics)).with_state(self.clone());
            let [metrics, probes] =
                [metrics, probes].map(|own| if base.is_empty() { own } else { own.clone().nest(base, own) });
            routes = probes.merge(http::install_router(metrics, &self.access, &self.http));
        }
        let fleet = format!("{base}/fleet");
        let own = Router::new().route(ASK_PATH, post(answer_peer)).fallback(dispatch).with_state(self.clone());
        routes.route(&format!("{base}/clusters"), get(async move || Redirect::temporary(&fleet))).merge(own)
    }

    /// Each cluster that this replica holds.
    fn dashboards(&self) -> Vec<Arc<crate::dashboard::Dashboard>> {
        self.members().held.values().map(|runtime| runtime.dashboard.clone()).collect()
    }

    /// Whether another replica has passed it on. Its client's address then takes the replica's place.
    fn accept_from_peer(&self, request: &mut Request) -> bool {
        let [key, client] = [KEY_HEADER, PEER_HEADER].map(|name| request.headers_mut().remove(name));
        let is_from_peer =
            self.sharing.as_ref().zip(key).is_some_and(|(sharing, key)| sharing.is_own_key(key.as_bytes()));
        let client = client.and_then(|client| client.to_str().ok()?.parse::<IpAddr>().ok()).filter(|_| is_from_peer);
        client.map(|client| request.extensions_mut().insert(ConnectInfo(SocketAddr::new(client, 0)))).is_some()
    }

    pub(super) async fn pass_on(&self, peer: &Replica, mut request: Request) -> AppResult<Response> {
        let gone =
            || AppError::Loading("The replica that holds this cluster does not answer. Try again in a moment.".into());
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("{}{path}", peer.url).parse().map_err(|_| gone())?;
        let client = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|from| from.ip().to_string());
        for (name, value) in [(KEY_HEADER, peer.key.clone()), (PEER_HEADER, client.unwrap_or_default())] {
            request.headers_mut().insert(name, HeaderValue::try_from(value).map_err(|_| gone())?);
        }
        let response = self.sharing.as_ref().ok_or_else(gone)?.client.request(request).await;
        Ok(response.map_err(|_| gone())?.into_response())
    }

    async fn route(self: &Arc<Self>, mut request: Request) -> AppResult<Response> {
        let is_from_peer = self.accept_from_peer(&mut request);
        let below =
            request.uri().path().strip_prefix(&self.access.base).and_then(|rest| rest.strip_prefix("/clusters/"));
        let named = below.map(|rest| rest.split('/').next().unwrap_or_default().to_owned());
        match self.holder_of(named.as_ref().unwrap_or(&self.access.cluster().name))? {
            Holder::Here(runtime) => {
                request.extensions_mut().insert::<Arc<dyn Clusters>>(self.clone());
                let routes = runtime.unprefixed.filter(|_| named.is_none()).unwrap_or(runtime.routes);
                Ok(routes.oneshot(request).await.into_response())
            }
            Holder::Peer(_) if is_from_peer => Err(AppError::Loading("This cluster is moving. Try again.".into())),
            Holder::Peer(peer) => self.pass_on(&peer, request).await,
        }
    }
}

async fn dispatch(State(install): State<Arc<Install>>, request: Request) -> Response {
    let wants_page = values(request.headers(), ACCEPT).any(|accepted| accepted.contains("text/html"));
    let path = request.uri().path().to_owned();
    let base = &install.access.base;
    match install.route(request).await {
        Ok(response) => response,
        Err(error) if wants_page => http::door(base, Door::Failure("This cluster cannot be shown"), Some(error)),
        Err(error) => callers::refuse_call(base, &path, error),
    }
}

async fn metrics(State(install): State<Arc<Install>>, caller: Option<Extension<Caller>>) -> Response {
    http::metrics::of_clusters(&install.dashboards(), caller.as_deref()).await
}
