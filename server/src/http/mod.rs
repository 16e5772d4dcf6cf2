//! The routes: pages, server functions, the API, embedded files and probes.

mod api;
mod assets;
mod connections;
mod guard;
mod metrics;
mod probes;
mod rate;
mod responses;
mod unread;

use std::sync::Arc;

pub use assets::asset_text;
use axum::extract::Request;
use axum::response::Redirect;
use axum::routing::{any, get};
use axum::{Router, middleware};
pub use connections::serve;
use leptos::prelude::provide_context;
use plimsoll_app::shell;
use plimsoll_app::urls::BasePath;
use plimsoll_model::AuthMode;
pub use responses::{ApiError, door, download, plain_refusal};
use tower_http::compression::{CompressionLayer, CompressionLevel};
use tower_http::limit::RequestBodyLimitLayer;

use crate::access::{self, identity};
use crate::dashboard::Dashboard;
use crate::kruize::{self, Door};
use crate::reports;

const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpOptions {
    /// Serve everything under this path, as in /plimsoll
    #[arg(long, env = "PLIMSOLL_BASE_PATH", value_name = "PATH", default_value = "/", value_parser = base_path)]
    pub base_path: String,
    /// Answer to this host name too. Without sign-in, only localhost and IP addresses are answered
    #[arg(long, env = "PLIMSOLL_ALLOW_HOST", value_name = "HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// The most requests a second from one address
    #[arg(long, env = "PLIMSOLL_RATE_LIMIT", value_name = "COUNT", default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    rate_limit: u32,
}

fn base_path(text: &str) -> Result<String, String> {
    let segments = || text.trim().split('/').filter(|segment| !segment.is_empty());
    let is_plain = |segment: &str| {
        !segment.starts_with('.') && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~".contains(c))
    };
    match segments().all(is_plain) {
        true => Ok(segments().map(|segment| format!("/{segment}")).collect()),
        false => Err("use letters, digits, - _ . ~ and /, as in /tools/plimsoll".into()),
    }
}

pub fn router(dashboard: Arc<Dashboard>) -> Router {
    // It fails only if an executor is set already.
    _ = any_spawner::Executor::init_tokio();
    let (base, gatekeeper) = (&dashboard.http.base_path, &dashboard.gatekeeper);
    let under_base = |router: Router| if base.is_empty() { router } else { Router::new().nest(base, router) };
    let (services, site) = (dashboard.services.clone(), assets::site(base));
    let base_path = BasePath(base.clone());
    let context = move || {
        provide_context(services.clone());
        provide_context(base_path.clone());
    };

    let pages = get(leptos_axum::render_app_async_with_context(context.clone(), move || shell::document(site.clone())));
    let functions = any(move |request: Request| leptos_axum::handle_server_fns_with_context(context.clone(), request));
    let calls = Router::new()
        .route("/fn/{*name}", functions.layer(middleware::map_response(responses::true_status)))
        .nest("/api/v1", api::router(dashboard.clone()))
        .merge(crate::mcp::router(dashboard.clone()))
        .merge(access::routes::signed_in(gatekeeper.clone()));
    let private = Router::new()
        // Leptos matches the whole path, so pages are not nested.
        .route(&format!("{base}/"), pages.clone())
        .route(&format!("{base}/{{*page}}"), pages)
        .merge(under_base(calls))
        .route_layer(middleware::from_fn_with_state(gatekeeper.clone(), identity::require_caller));
    let public = access::routes::public(gatekeeper.clone()).merge(reports::routes::router(dashboard.reports.clone()));

    let is_open = gatekeeper.options.mode() == AuthMode::None;
    let hosts = is_open.then(|| known_hosts(&dashboard));
    let origins = Arc::new(guard::Origins { hosts, public: gatekeeper.options.origin() });
    let probes = probes::router(dashboard.instance.clone());
    let metrics = metrics_router(&dashboard);
    let metrics = if base.is_empty() { metrics } else { metrics.clone().nest(base, metrics) };
    let kruize = kruize::router(dashboard.laboratory.clone(), Door::Main);
    // Kruize's clients know no base path.
    let kruize = if base.is_empty() { kruize } else { kruize.clone().nest(base, kruize) };
    let mut routes = private
        .merge(under_base(public))
        .layer(RequestBodyLimitLayer::new(MAX_BODY_BYTES))
        .merge(kruize)
        .merge(metrics)
        .layer(middleware::from_fn_with_state(gatekeeper.clone(), identity::identify))
        .layer(gatekeeper.session_layer())
        .layer(middleware::from_fn_with_state(gatekeeper.clone(), access::link::require_link))
        .layer(middleware::from_fn(guard::secure_cookies))
        .layer(middleware::from_fn_with_state(meter(&dashboard), rate::limit))
        .merge(under_base(assets::router()))
        .layer(middleware::from_fn_with_state(origins, guard::same_site))
        .merge(under_base(probes.clone()));
    if !base.is_empty() {
        let home = format!("{base}/");
        let to_home = get(async move || Redirect::temporary(&home));
        routes = routes.route("/", to_home.clone()).route(base, to_home).merge(probes);
    }
    finished(routes)
}

/// Kruize's routes alone, for clients that cannot send a token.
pub fn open_router(dashboard: &Arc<Dashboard>) -> Router {
    let origins = Arc::new(guard::Origins { hosts: Some(known_hosts(dashboard)), public: String::new() });
    let routes = kruize::router(dashboard.laboratory.clone(), Door::Open)
        .merge(metrics_router(dashboard))
        .layer(middleware::from_fn_with_state(meter(dashboard), rate::limit))
        .layer(middleware::from_fn_with_state(origins, guard::same_site))
        .merge(probes::router(dashboard.instance.clone()));
    finished(routes)
}

fn known_hosts(dashboard: &Dashboard) -> Vec<String> {
    let public = dashboard.gatekeeper.options.public_url.as_ref().and_then(|url| url.host_str()).map(str::to_owned);
    dashboard.http.allow_host.iter().cloned().chain(public).collect()
}

fn meter(dashboard: &Dashboard) -> Arc<rate::Meter> {
    rate::Meter::new(dashboard.gatekeeper.clone(), dashboard.http.rate_limit)
}

fn metrics_router(dashboard: &Arc<Dashboard>) -> Router {
    Router::new().route("/metrics", get(metrics::metrics)).with_state(dashboard.clone())
}

fn finished(routes: Router) -> Router {
    routes
        .layer(middleware::map_response(responses::one_error_shape))
        .layer(middleware::map_response(guard::safe_headers))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(middleware::from_fn(unread::discard_the_rest))
}
