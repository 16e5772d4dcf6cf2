//! The routes: pages, server functions, the API, embedded files and probes.

mod api;
mod assets;
mod guard;
mod probes;

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Redirect;
use axum::routing::{any, get};
use axum::{Router, middleware};
use leptos::prelude::provide_context;
use plimsoll_app::services::{Pricing, Services};
use plimsoll_app::shell::{self, Site};
use tower_http::compression::{CompressionLayer, CompressionLevel};
use tower_http::limit::RequestBodyLimitLayer;

use crate::instance::Instance;
use crate::recommendations::Advisor;

const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, clap::Args)]
pub struct HttpOptions {
    /// Serve everything under this path, as in /plimsoll
    #[arg(long, env = "PLIMSOLL_BASE_PATH", value_name = "PATH", default_value = "/", value_parser = base_path)]
    pub base_path: String,
    /// Answer to this host name too. Without sign-in, only localhost and IP addresses are answered
    #[arg(long, env = "PLIMSOLL_ALLOW_HOST", value_name = "HOST", value_delimiter = ',')]
    allow_host: Vec<String>,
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

pub fn router(instance: Arc<Instance>, pricing: Arc<dyn Pricing>, options: HttpOptions) -> Router {
    // It fails only if an executor is set already.
    _ = any_spawner::Executor::init_tokio();
    let base = options.base_path;
    let advisor = Arc::new(Advisor { instance: instance.clone(), pricing: pricing.clone() });
    let services = Services { recommendations: advisor.clone(), health: instance.clone(), pricing };
    let context = move || provide_context(services.clone());
    let site = Site { base: base.clone(), assets: format!("{base}{}", assets::PREFIX), has_wasm: assets::has_wasm() };

    let pages = get(leptos_axum::render_app_async_with_context(context.clone(), move || shell::document(site.clone())));
    let functions = any(move |request: Request| leptos_axum::handle_server_fns_with_context(context.clone(), request));
    let inner =
        Router::new().route("/fn/{*name}", functions).nest("/api/v1", api::router(advisor)).merge(assets::router());
    // Leptos matches the whole path, so pages are not nested.
    let routes = Router::new().route(&format!("{base}/"), pages.clone()).route(&format!("{base}/{{*page}}"), pages);
    let probes = probes::router(instance);
    let (routes, probes) = match base.as_str() {
        "" => (routes.merge(inner), probes),
        _ => {
            let home = format!("{base}/");
            let to_home = get(async move || Redirect::temporary(&home));
            (
                routes.nest(&base, inner).route("/", to_home.clone()).route(&base, to_home),
                probes.clone().nest(&base, probes),
            )
        }
    };
    routes
        .layer(middleware::from_fn_with_state(Arc::new(options.allow_host), guard::same_site))
        .merge(probes)
        .layer(middleware::map_response(guard::safe_headers))
        .layer(RequestBodyLimitLayer::new(MAX_BODY_BYTES))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
}
