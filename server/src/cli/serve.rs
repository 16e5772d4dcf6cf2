use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures::FutureExt;
use futures::future::join_all;
use plimsoll_common::clock::Clock;
use plimsoll_common::telemetry::say;
use plimsoll_features::access::{AccessService, Seat};
use plimsoll_store::Store;
use plimsoll_usage::Instance;
use tokio::net::TcpListener;
use tracing::Level;

use super::clusters_file::ClustersFile;
use super::{DEFAULT_DATABASE, SourceOptions, stop_signal};
use crate::dashboard::{Dashboard, ServiceOptions, cluster_of};
use crate::http;
use crate::install::{Install, Keeper, Roster, Sharing, choose_default};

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
    pub(super) services: ServiceOptions,
}

#[derive(clap::Args)]
pub struct DemoOptions {
    #[command(flatten)]
    dashboard: DashboardOptions,
    #[command(flatten)]
    teams: super::source::TeamOptions,
}

#[derive(clap::Args)]
pub struct ServeOptions {
    /// YAML that lists several clusters, each with its kubeconfig and settings. It is read again when it changes
    #[arg(long, env = "PLIMSOLL_CLUSTERS", value_name = "FILE")]
    clusters: Option<PathBuf>,
    /// Share the clusters out among the replicas, which reach this one here, as in http://10.0.0.7:8080
    #[arg(long, env = "PLIMSOLL_ADVERTISE_URL", value_name = "URL", requires = "clusters", value_parser = own_origin)]
    pub(super) advertise_url: Option<String>,
    #[command(flatten)]
    pub(super) dashboard: DashboardOptions,
    #[command(flatten)]
    pub(super) source: SourceOptions,
}

/// A pod's IPv6 address comes without brackets.
fn own_origin(text: &str) -> Result<String, String> {
    let address = text.trim().trim_start_matches("http://").trim_end_matches('/');
    let (host, port) = address.rsplit_once(':').ok_or("write it as http://HOST:PORT")?;
    let host = if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.to_owned() };
    let url = url::Url::parse(&format!("http://{host}:{port}")).ok().filter(|url| url.path() == "/");
    url.map(|url| url.origin().ascii_serialization()).ok_or_else(|| "write it as http://HOST:PORT".into())
}

pub async fn demo(DemoOptions { dashboard, teams }: DemoOptions) -> Result<()> {
    let listener = bind(&dashboard.listen).await?;
    let source = SourceOptions::try_parse_from(["plimsoll", "--demo", &format!("--team-label={}", teams.team_label)])?;
    let instance = source.open(None, Clock::default()).await?;
    serve(listener, instance, dashboard).await
}

pub async fn run(ServeOptions { clusters, advertise_url, mut dashboard, source }: ServeOptions) -> Result<()> {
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
    match clusters {
        Some(file) => serve_clusters(listener, file, advertise_url, dashboard.services, source).await,
        None => serve(listener, source.open(Some(DEFAULT_DATABASE), Clock::default()).await?, dashboard).await,
    }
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
    let mut others = Vec::new();
    if let Some(address) = &dashboard.kruize.open_address() {
        others.push((bind(address).await?, http::open_router(&dashboard)));
        say(Level::INFO, &format!("Kruize's routes are open to anyone at http://{address}/"));
    }
    let install = Install::of_one(&dashboard);
    let outcome = tokio::select! {
        outcome = listen(&install, listener, others) => outcome,
        // Serving on with advice that is never updated would mislead.
        fault = background.first_panic() => Err(fault).context("a background task stopped"),
    };
    dashboard.stop(background).await;
    outcome
}

async fn serve_clusters(
    listener: TcpListener,
    path: PathBuf,
    advertise_url: Option<String>,
    mut options: ServiceOptions,
    source: SourceOptions,
) -> Result<()> {
    let file = ClustersFile::new(path.clone())?;
    let cannot_use = || format!("cannot use {}", path.display());
    let entries = file.read().with_context(cannot_use)?;
    let store = Store::open(source.database().unwrap_or(DEFAULT_DATABASE), "").await?;
    if advertise_url.is_some() {
        ensure!(store.is_shared(), "--advertise-url needs PostgreSQL");
        ensure!(!options.access.needs_link, "--advertise-url needs --auth: each replica would print its own link");
    }
    let default = choose_default(&store, &entries, source.cluster_name()).await.with_context(cannot_use)?;
    let read_only = options.executor.read_only;
    let seat = Seat { name: default.name.clone(), store: store.for_cluster(&default.stored_as), read_only };
    options.access.is_fleet = true;
    let access = AccessService::open(seat, Clock::default(), options.access, options.http.base_path.clone()).await?;
    let install = Install::new(access, options.http, advertise_url.map(|url| Sharing::new(url, store.clone())));
    let mut keeper = Keeper::new(install.clone(), Arc::new(file), store, default);
    keeper.pass().await?;
    install.settle().await;
    let outcome = tokio::select! {
        outcome = listen(&install, listener, Vec::new()) => outcome,
        () = keeper.keep() => Ok(()),
    };
    keeper.stop().await;
    outcome
}

/// Until a signal to stop, and the end of the requests that are under way.
async fn listen(install: &Arc<Install>, listener: TcpListener, others: Vec<(TcpListener, axum::Router)>) -> Result<()> {
    let stopping = stop_signal().shared();
    let access = &install.access;
    let local = format!("http://{}", listener.local_addr()?);
    let origin = Some(access.options.origin()).filter(|public| !public.is_empty()).unwrap_or(local);
    let all = [(listener, install.router())].into_iter().chain(others);
    let listeners: Vec<_> = all.map(|(listener, routes)| http::serve(listener, routes, stopping.clone())).collect();
    if let Some(path) = access.setup_path() {
        say(Level::INFO, &format!("There is no account yet. Create the first admin at {origin}{path}"));
    }
    say(Level::INFO, &format!("Plimsoll is at {origin}{}", access.home_path()));
    tokio::select! {
        _ = join_all(listeners) => {}
        () = stopping.then(|()| tokio::time::sleep(LAST_REQUESTS)) => {}
    }
    Ok(())
}
