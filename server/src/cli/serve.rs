use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures::FutureExt;
use futures::future::join_all;
use plimsoll_common::clock::Clock;
use plimsoll_common::telemetry::say;
use plimsoll_usage::Instance;
use tokio::net::TcpListener;
use tracing::Level;

use super::{SourceOptions, stop_signal};
use crate::dashboard::{Dashboard, ServiceOptions, cluster_of};
use crate::http;

/// How long requests that are under way may take after a signal to stop.
const LAST_REQUESTS: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct DashboardOptions {
    /// The address to listen on
    #[arg(
        long, env = "PLIMSOLL_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080",
        value_parser = plimsoll_common::input::listen_address
    )]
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

pub async fn demo(dashboard: DashboardOptions) -> Result<()> {
    let listener = bind(&dashboard.listen).await?;
    let instance = SourceOptions::try_parse_from(["plimsoll", "--demo"])?.open(None, Clock::default()).await?;
    serve(listener, instance, dashboard).await
}

pub async fn run(ServeOptions { mut dashboard, source }: ServeOptions) -> Result<()> {
    ensure!(
        dashboard.services.access.auth.is_some() || dashboard.listen.ip().is_loopback(),
        "{} can be reached from other machines: choose --auth, or say --auth none to admit everyone",
        dashboard.listen
    );
    let access = &mut dashboard.services.access;
    ensure!(
        access.auth.is_some() || access.public_url.is_none(),
        "--public-url means that others reach Plimsoll: choose --auth, or say --auth none to admit everyone"
    );
    // Every user and process of this machine reaches loopback, and would act with the operator's kubeconfig.
    access.needs_link = access.auth.is_none();
    let listener = bind(&dashboard.listen).await?;
    serve(listener, source.open(Some(super::DEFAULT_DATABASE), Clock::default()).await?, dashboard).await
}

async fn bind(address: &SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

async fn serve(listener: TcpListener, instance: Instance, options: DashboardOptions) -> Result<()> {
    let instance = Arc::new(instance);
    let local = format!("http://{}", listener.local_addr()?);
    if !instance.is_live() {
        instance.recompute().await?;
    }
    let cluster = cluster_of(&instance, options.services.executor.read_only);
    let dashboard = Arc::new(Dashboard::open(instance, cluster, options.services).await?);
    let mut background = dashboard.start();
    let stopping = stop_signal().shared();
    let serve = |listener, routes| http::serve(listener, routes, stopping.clone());
    let mut listeners = vec![serve(listener, http::router(dashboard.clone()))];
    if let Some(address) = &dashboard.kruize.open_address() {
        listeners.push(serve(bind(address).await?, http::open_router(&dashboard)));
        say(Level::INFO, &format!("Kruize's routes are open to anyone at http://{address}/"));
    }
    let origin = Some(dashboard.access.options.origin()).filter(|public| !public.is_empty()).unwrap_or(local);
    if let Some(path) = dashboard.access.setup_path() {
        say(Level::INFO, &format!("There is no account yet. Create the first admin at {origin}{path}"));
    }
    say(Level::INFO, &format!("Plimsoll is at {origin}{}", dashboard.access.home_path()));
    let out_of_time = stopping.clone().then(|()| tokio::time::sleep(LAST_REQUESTS));
    let outcome = tokio::select! {
        _ = join_all(listeners) => Ok(()),
        () = out_of_time => Ok(()),
        // Serving on with advice that is never updated would mislead.
        fault = background.first_panic() => Err(fault).context("a background task stopped"),
    };
    dashboard.stop(background).await;
    outcome
}
