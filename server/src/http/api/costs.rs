use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use plimsoll_model::{Budget, CostQuery, CostReport, Discount, Expected, SavingsReport};
use utoipa_axum::routes;

use super::{Answer, Asking, Routes, Served};
use crate::http::download;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_costs))
        .routes(routes!(costs_csv))
        .routes(routes!(list_savings))
        .routes(routes!(set_budget))
        .routes(routes!(set_discount))
}

/// A period's cost, by team, namespace, workload, pool or day.
#[utoipa::path(get, path = "/costs", params(CostQuery), responses((status = OK, body = CostReport)))]
async fn list_costs(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<CostQuery>,
) -> Answer<Json<CostReport>> {
    Ok(Json(CostReport { chart: None, ..dashboard.services.costs.costs(&caller, &query).await? }))
}

/// The same with every row. By workload and for one team, it is that team's statement.
#[utoipa::path(
    get, path = "/costs.csv", params(CostQuery), responses((status = OK, body = String, content_type = "text/csv"))
)]
async fn costs_csv(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<CostQuery>,
) -> Answer<Response> {
    let report = dashboard.services.costs.all_costs(&caller, &query).await?;
    Ok(download("costs.csv", plimsoll_features::ledger::csv(&report)))
}

/// What could be saved, and what each verified change has saved.
#[utoipa::path(get, path = "/savings", params(CostQuery), responses((status = OK, body = SavingsReport)))]
async fn list_savings(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<CostQuery>,
) -> Answer<Json<SavingsReport>> {
    Ok(Json(SavingsReport { chart: None, ..dashboard.services.costs.savings(&caller, &query).await? }))
}

/// Sets or removes what a team may spend in a month. Needs an admin.
#[utoipa::path(
    put, path = "/budgets/{team}", params(("team" = String, Path)), request_body = Budget,
    responses((status = NO_CONTENT))
)]
async fn set_budget(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(team): Path<String>,
    Json(budget): Json<Budget>,
) -> Answer<StatusCode> {
    dashboard.services.costs.set_budget(&caller, &team, budget, Expected::Anything).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Sets what comes off every price in the catalogue. Needs an admin.
#[utoipa::path(put, path = "/discount", request_body = Discount, responses((status = NO_CONTENT)))]
async fn set_discount(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(discount): Json<Discount>,
) -> Answer<StatusCode> {
    dashboard.nodes.set_discount(&caller, discount, Expected::Anything).await?;
    Ok(StatusCode::NO_CONTENT)
}
