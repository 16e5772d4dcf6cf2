//! Kruize's REST API, as an adapter over Plimsoll's experiments, jobs and usage. docs/kruize.md lists the differences.

pub mod bulk;
mod document;
mod experiments;
pub mod import;
mod java;
mod metadata;
pub mod profiles;
mod recommendations;
mod registration;
pub mod results;
pub mod tools;
pub mod wire;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post, put};
use axum::{Extension, Router};
use plimsoll_changes::ChangeService;
use plimsoll_engine::kruize::Model;
use plimsoll_model::{Caller, Grant, Role};
use plimsoll_usage::Instance;
use profiles::ProfileKind;
pub use recommendations::KruizeRecords;
pub use registration::Registration;
use wire::{Reply, Status, refuse};

use crate::automation::experiments::ExperimentService;
use crate::refusals::plain_refusal;

/// A hundred records, indented, take about one MiB for each two containers.
const MAX_BODY_BYTES: usize = 32 << 20;

pub struct KruizeApi {
    instance: Arc<Instance>,
    experiments: Arc<ExperimentService>,
    changes: Arc<ChangeService>,
    records: KruizeRecords,
    options: KruizeOptions,
}

impl KruizeApi {
    pub fn new(
        instance: Arc<Instance>,
        experiments: Arc<ExperimentService>,
        changes: Arc<ChangeService>,
        options: KruizeOptions,
    ) -> Self {
        let records = KruizeRecords::new(instance.clone(), options.clone());
        Self { instance, experiments, changes, records, options }
    }

    /// Where its routes are open to anyone, if they are.
    pub fn open_address(&self) -> Option<SocketAddr> {
        self.options.kruize_listen
    }
}

type Api = State<Arc<KruizeApi>>;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Kruize's API")]
pub struct KruizeOptions {
    /// The model that Kruize's routes answer with. What is applied to a cluster always comes from Plimsoll's
    #[arg(
        long, env = "PLIMSOLL_KRUIZE_MODEL", value_name = "MODEL", default_value = "kruize",
        value_parser = ["kruize", "plimsoll"], ignore_case = true
    )]
    kruize_model: String,
    /// Also serve Kruize's routes here, to anyone, with no token and in monitor mode only
    #[arg(
        long, env = "PLIMSOLL_KRUIZE_LISTEN", value_name = "ADDR", value_parser = plimsoll_common::input::listen_address
    )]
    kruize_listen: Option<SocketAddr>,
    /// The names that clients may give as their datasource. All mean Plimsoll's own collection
    #[arg(
        long,
        env = "PLIMSOLL_KRUIZE_DATASOURCE",
        value_name = "NAME",
        value_delimiter = ',',
        default_value = "prometheus-1"
    )]
    kruize_datasource: Vec<String>,
}

impl KruizeOptions {
    fn model(&self) -> Model {
        if self.kruize_model.eq_ignore_ascii_case("plimsoll") { Model::Plimsoll } else { Model::Kruize }
    }

    pub fn datasource(&self) -> &str {
        self.kruize_datasource.first().map_or("", String::as_str)
    }

    fn require_datasource(&self, name: &str) -> Reply<()> {
        match self.kruize_datasource.iter().any(|known| known == name) {
            true => Ok(()),
            false => refuse(format!("The datasource {name:?} does not exist. Add it with --kruize-datasource.")),
        }
    }
}

/// Which listener a request came through.
#[derive(Clone, Copy)]
pub enum Listener {
    Main,
    Open,
}

pub fn router(api: Arc<KruizeApi>, listener: Listener) -> Router {
    let create = |profile_kind| post(move |api, caller, body| profiles::create(profile_kind, api, caller, body));
    let update = |profile_kind| {
        put(move |api, caller, parameters, body| profiles::update(profile_kind, api, caller, parameters, body))
    };
    let remove =
        |profile_kind| delete(move |api, caller, parameters| profiles::delete(profile_kind, api, caller, parameters));
    let list = |profile_kind| get(move |api, parameters| profiles::list(profile_kind, api, parameters));
    Router::new()
        .route("/createExperiment", post(experiments::create).delete(experiments::delete))
        .route("/listExperiments", get(experiments::list))
        .route("/updateResults", post(results::update))
        .route("/updateRecommendations", post(recommendations::update))
        .route("/generateRecommendations", post(recommendations::generate))
        .route("/listRecommendations", get(recommendations::list))
        .route("/bulk", post(bulk::start).get(bulk::status))
        .route("/datasources", get(metadata::datasources))
        .route("/dsmetadata", post(metadata::import).get(metadata::list).delete(metadata::delete))
        .route("/createPerformanceProfile", create(ProfileKind::Performance))
        .route("/listPerformanceProfiles", list(ProfileKind::Performance))
        .route("/updatePerformanceProfile", update(ProfileKind::Performance))
        .route("/deletePerformanceProfile", remove(ProfileKind::Performance))
        .route("/createMetricProfile", create(ProfileKind::Metric))
        .route("/listMetricProfiles", list(ProfileKind::Metric))
        .route("/deleteMetricProfile", remove(ProfileKind::Metric))
        .route("/createMetadataProfile", create(ProfileKind::Metadata))
        .route("/listMetadataProfiles", list(ProfileKind::Metadata))
        .route("/updateMetadataProfile", update(ProfileKind::Metadata))
        .route("/deleteMetadataProfile", remove(ProfileKind::Metadata))
        .route("/createLayer", create(ProfileKind::Layer))
        .route("/listLayers", list(ProfileKind::Layer))
        .route_layer(middleware::from_fn(admit))
        .route("/health", get(health))
        .layer((Extension(listener), DefaultBodyLimit::max(MAX_BODY_BYTES), middleware::map_response(in_kruizes_shape)))
        .with_state(api)
}

async fn admit(Extension(listener): Extension<Listener>, mut request: Request, next: Next) -> Reply {
    match listener {
        Listener::Open => drop(
            request
                .extensions_mut()
                .insert(Caller { grants: vec![Grant::everywhere(Role::Proposer)], ..Caller::admin("kruize client") }),
        ),
        Listener::Main if request.extensions().get::<Caller>().is_none() => {
            return Err(Status(401, "Send an API token as a bearer.".into()));
        }
        Listener::Main => {}
    }
    Ok(next.run(request).await)
}

async fn in_kruizes_shape(response: Response) -> Response {
    plain_refusal(response, |status, message| Status(status.as_u16(), message).into_response()).await
}

async fn health(State(api): Api) -> impl IntoResponse {
    match api.instance.store.pushed_until(0).await {
        Ok(_) => (axum::http::StatusCode::OK, "UP"),
        Err(_) => (axum::http::StatusCode::INTERNAL_SERVER_ERROR, "DOWN"),
    }
}
