use axum::extract::{Query, State};
use axum::{Extension, Json};
use plimsoll_model::{ChangeDetail, Conversion, ScalerList};
use utoipa_axum::routes;

use super::{Asking, Proposed, Routes, Served, TeamPage, proposed};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_scalers, convert_hpa))
}

/// The Scalers in the caller's namespaces, and the HPAs that have none.
#[utoipa::path(get, path = "/scalers", params(TeamPage), responses((status = OK, body = ScalerList)))]
async fn list_scalers(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(TeamPage { team, page }): Query<TeamPage>,
) -> Json<ScalerList> {
    Json(dashboard.services.scalers.list(&dashboard.services.teams.narrow(&caller, &team), page))
}

/// Proposes to put a new Scaler between an HPA and its workload.
#[utoipa::path(post, path = "/scalers", request_body = Conversion, responses((status = CREATED, body = ChangeDetail)))]
async fn convert_hpa(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(conversion): Json<Conversion>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.scalers.convert(&caller, conversion).await?).await
}
