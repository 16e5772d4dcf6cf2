use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use tokio::net::TcpListener;

use super::{SourceOptions, stop_signal};
use crate::clock::Clock;
use crate::dashboard::{Dashboard, ServiceOptions, cluster_of};
use crate::http;
use crate::instance::Instance;

#[derive(clap::Args)]
pub struct DashboardOptions {
    /// The address to listen on
    #[arg(long, env = "PLIMSOLL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    services: ServiceOptions,
}

#[derive(clap::Args)]
pub struct ServeOptions {
    #[command(flatten)]
    dashboard: DashboardOptions,
    #[command(flatten)]
    source: SourceOptions,
}

/// Takes `127.0.0.1:8080`, `localhost:8080`, `8080` for loopback, and `:8080` for every interface.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let text = match text.trim() {
        port if port.parse::<u16>().is_ok() => format!("127.0.0.1:{port}"),
        port if port.starts_with(':') => format!("0.0.0.0{port}"),
        whole => whole.to_owned(),
    };
    let addresses = text.to_socket_addrs().map_err(|cause| format!("{cause}; write it as 127.0.0.1:8080"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "that name has no address".into())
}

pub async fn demo(dashboard: DashboardOptions) -> Result<()> {
    let listener = bind(&dashboard.listen).await?;
    let instance = SourceOptions::try_parse_from(["plimsoll", "--demo"])?.open(None, Clock::default()).await?;
    serve(listener, instance, dashboard).await
}

pub async fn run(ServeOptions { dashboard, source }: ServeOptions) -> Result<()> {
    ensure!(
        dashboard.services.access.auth.is_some() || dashboard.listen.ip().is_loopback(),
        "{} can be reached from other machines: choose --auth, or say --auth none to admit everyone",
        dashboard.listen
    );
    let listener = bind(&dashboard.listen).await?;
    serve(listener, source.open(Some(super::DEFAULT_DATABASE), Clock::default()).await?, dashboard).await
}

async fn bind(address: &SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

async fn serve(listener: TcpListener, instance: Instance, options: DashboardOptions) -> Result<()> {
    let instance = Arc::new(instance);
    if !instance.is_live() {
        instance.recompute().await?;
    }
    let cluster = cluster_of(&instance, options.services.executor.read_only);
    let dashboard = Arc::new(Dashboard::open(instance, cluster, options.services).await?);
    let mut background = dashboard.start();

    if let Some(address) = &dashboard.laboratory.kruize.kruize_listen {
        let served = axum::serve(bind(address).await?, http::open_router(&dashboard));
        eprintln!("Kruize's routes are open to anyone at http://{address}/");
        background.spawn(async { drop(served.await) });
    }
    let origin = match dashboard.gatekeeper.options.origin() {
        public if public.is_empty() => format!("http://{}", listener.local_addr()?),
        public => public,
    };
    if let Some(path) = dashboard.gatekeeper.setup_path() {
        eprintln!("There is no account yet. Create the first admin at {origin}{path}");
    }
    eprintln!("Plimsoll is at {origin}{}/", dashboard.gatekeeper.base);
    let routes = http::router(dashboard).into_make_service_with_connect_info::<SocketAddr>();
    let served = axum::serve(listener, routes).with_graceful_shutdown(stop_signal());
    tokio::select! {
        outcome = served => Ok(outcome?),
        // Serving on with advice that is never updated would mislead.
        Some(Err(fault)) = background.join_next() => Err(fault).context("a background task stopped"),
    }
}
