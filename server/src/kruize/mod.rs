//! Kruize's REST API, as an adapter over Plimsoll's experiments, jobs and usage. docs/kruize.md lists the differences.

pub mod bulk;
mod document;
mod experiments;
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
use plimsoll_engine::kruize::Model;
use plimsoll_model::{Caller, Grant, Role};
use profiles::Shelf;
pub use registration::Registration;
use wire::{Reply, Status, refuse};

use crate::experiments::Laboratory;
use crate::http::plain_refusal;

/// A hundred records, indented, take about one MiB for each two containers.
const MAX_BODY_BYTES: usize = 32 << 20;

type Lab = State<Arc<Laboratory>>;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Kruize's API")]
pub struct KruizeOptions {
    /// The model that Kruize's routes answer with. What is applied to a cluster always comes from Plimsoll's
    #[arg(long, env = "PLIMSOLL_KRUIZE_MODEL", value_name = "MODEL", default_value = "kruize", value_parser = ["kruize", "plimsoll"], ignore_case = true)]
    kruize_model: String,
    /// Also serve Kruize's routes here, to anyone, with no token and in monitor mode only
    #[arg(long, env = "PLIMSOLL_KRUIZE_LISTEN", value_name = "ADDR", value_parser = crate::cli::address)]
    pub kruize_listen: Option<SocketAddr>,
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
pub enum Door {
    Main,
    Open,
}

pub fn router(laboratory: Arc<Laboratory>, door: Door) -> Router {
    let create = |shelf| post(move |lab, caller, body| profiles::create(shelf, lab, caller, body));
    let update =
        |shelf| put(move |lab, caller, parameters, body| profiles::update(shelf, lab, caller, parameters, body));
    let remove = |shelf| delete(move |lab, caller, parameters| profiles::delete(shelf, lab, caller, parameters));
    let list = |shelf| get(move |lab, parameters| profiles::list(shelf, lab, parameters));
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
        .route("/createPerformanceProfile", create(Shelf::Performance))
        .route("/listPerformanceProfiles", list(Shelf::Performance))
        .route("/updatePerformanceProfile", update(Shelf::Performance))
        .route("/deletePerformanceProfile", remove(Shelf::Performance))
        .route("/createMetricProfile", create(Shelf::Metric))
        .route("/listMetricProfiles", list(Shelf::Metric))
        .route("/deleteMetricProfile", remove(Shelf::Metric))
        .route("/createMetadataProfile", create(Shelf::Metadata))
        .route("/listMetadataProfiles", list(Shelf::Metadata))
        .route("/updateMetadataProfile", update(Shelf::Metadata))
        .route("/deleteMetadataProfile", remove(Shelf::Metadata))
        .route("/createLayer", create(Shelf::Layer))
        .route("/listLayers", list(Shelf::Layer))
        .route_layer(middleware::from_fn(admit))
        .route("/health", get(health))
        .layer((Extension(door), DefaultBodyLimit::max(MAX_BODY_BYTES), middleware::map_response(in_kruizes_shape)))
        .with_state(laboratory)
}

async fn admit(Extension(door): Extension<Door>, mut request: Request, next: Next) -> Reply {
    match door {
        Door::Open => drop(
            request
                .extensions_mut()
                .insert(Caller { grants: vec![Grant::everywhere(Role::Proposer)], ..Caller::admin("kruize client") }),
        ),
        Door::Main if request.extensions().get::<Caller>().is_none() => {
            return Err(Status(401, "Send an API token as a bearer.".into()));
        }
        Door::Main => {}
    }
    Ok(next.run(request).await)
}

async fn in_kruizes_shape(response: Response) -> Response {
    plain_refusal(response, |status, message| Status(status.as_u16(), message).into_response()).await
}

async fn health(State(lab): Lab) -> impl IntoResponse {
    match lab.instance.store.pushed_until(0).await {
        Ok(_) => (axum::http::StatusCode::OK, "UP"),
        Err(_) => (axum::http::StatusCode::INTERNAL_SERVER_ERROR, "DOWN"),
    }
}
