//! `/api/v1`: thin callers of the services, and the OpenAPI description that is generated from them.

mod access;
mod audit;
mod buffers;
mod changes;
mod check;
mod clusters;
mod costs;
mod experiments;
mod gpus;
mod history;
mod idle;
mod nodes;
mod notifications;
mod quotas;
mod reports;
mod scalers;
mod sleep;
mod snoozes;
mod workloads;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{any, get};
use axum::{Extension, Json, Router};
use plimsoll_model::{AppError, Caller, ChangeDetail};
use serde::Deserialize;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Components, Content, OpenApi as Description, Ref, RefOr, ResponseBuilder, Schema};
use utoipa::{IntoParams, OpenApi, ToSchema};
use utoipa_axum::router::OpenApiRouter;

use super::ApiError;
use crate::dashboard::Dashboard;

type Served = State<std::sync::Arc<Dashboard>>;
type Routes = OpenApiRouter<std::sync::Arc<Dashboard>>;
type Asking = Extension<Caller>;
type Answer<T> = Result<T, ApiError>;

type Proposed = Answer<(StatusCode, Json<ChangeDetail>)>;

async fn proposed(dashboard: &Dashboard, caller: &Caller, id: u64) -> Proposed {
    Ok((StatusCode::CREATED, Json(dashboard.services.changes.get(caller, id, None).await?)))
}

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Plimsoll", description = "Right-size Kubernetes workloads, after review.", license(name = "Apache-2.0")
    ),
    components(schemas(Failure, plimsoll_model::FleetList, plimsoll_model::CostGroup)),
    security(("token" = []))
)]
struct Root;

/// Every error.
#[derive(ToSchema, serde::Serialize)]
pub struct Failure {
    error: Cause,
}

#[derive(ToSchema, serde::Serialize)]
struct Cause {
    /// `invalid`, `unauthenticated`, `forbidden`, `not-found`, `conflict`, `too-many`, `loading` or `failed`.
    code: String,
    message: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// Counted from 1, with 25 items to a page.
    page: Option<usize>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
struct TeamPage {
    /// Only this team's.
    team: String,
    /// Counted from 1, with 25 items to a page.
    page: Option<usize>,
}

pub fn router(dashboard: std::sync::Arc<Dashboard>, base: &str) -> Router {
    let routes = OpenApiRouter::with_openapi(Root::openapi())
        .merge(clusters::routes())
        .merge(workloads::routes())
        .merge(snoozes::routes())
        .merge(check::routes())
        .merge(changes::routes())
        .merge(experiments::routes())
        .merge(quotas::routes())
        .merge(nodes::routes())
        .merge(buffers::routes())
        .merge(scalers::routes())
        .merge(gpus::routes())
        .merge(notifications::routes())
        .merge(idle::routes())
        .merge(sleep::routes())
        .merge(costs::routes())
        .merge(history::routes())
        .merge(audit::routes())
        .merge(reports::routes())
        .merge(access::routes());
    let (router, description) = routes.split_for_parts();
    let description = complete(description, base);
    router
        .route("/openapi.json", get(async move || Json(description)))
        .route("/{*unknown}", any(async || ApiError(AppError::NotFound("There is no such route.".into()))))
        .with_state(dashboard)
}

/// Adds what is the same for every operation.
fn complete(mut description: Description, base: &str) -> Description {
    description.servers = Some(vec![utoipa::openapi::Server::new(format!("{base}/api/v1"))]);
    let components = description.components.get_or_insert_default();
    components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    open_flattened(components);
    let content = Content::new(Some(Ref::from_schema_name("Failure")));
    let failure = ResponseBuilder::new().description("An error").content("application/json", content).build();
    for path in description.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.put, &mut path.post, &mut path.patch, &mut path.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".into(), failure.clone().into());
        }
    }
    description
}

/// A struct that refuses unknown fields on its own must allow those of a struct that it is flattened into.
fn open_flattened(components: &mut Components) {
    let named = components.schemas.clone();
    for schema in components.schemas.values_mut() {
        let RefOr::T(Schema::AllOf(whole)) = schema else { continue };
        for part in &mut whole.items {
            if let RefOr::Ref(reference) = part
                && let Some((_, name)) = reference.ref_location.rsplit_once('/')
                && let Some(RefOr::T(Schema::Object(closed))) = named.get(name)
                && closed.additional_properties.is_some()
            {
                let mut open = closed.clone();
                open.additional_properties = None;
                *part = open.into();
            }
        }
    }
}
