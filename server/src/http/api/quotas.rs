use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use plimsoll_model::{AppError, ChangeDetail, NodeQuery, QuotaAdvice, QuotaProposal};
use utoipa_axum::routes;

use super::{Answer, Asking, Proposed, Routes, Served, proposed};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_quota, propose_quota))
}

/// A namespace's suggested quota and LimitRange, itemised.
#[utoipa::path(
    get, path = "/quotas/{namespace}", params(("namespace" = String, Path), NodeQuery),
    responses((status = OK, body = QuotaAdvice))
)]
async fn get_quota(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(namespace): Path<String>,
    Query(query): Query<NodeQuery>,
) -> Answer<Json<QuotaAdvice>> {
    Ok(Json(dashboard.services.quotas.namespace(&caller, &namespace, query.basis())?.advice.map_err(AppError::Failed)?))
}

/// Proposes the suggestion.
#[utoipa::path(
    post, path = "/quotas/{namespace}", params(("namespace" = String, Path)), request_body = QuotaProposal,
    responses((status = CREATED, body = ChangeDetail))
)]
async fn propose_quota(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(namespace): Path<String>,
    Json(proposal): Json<QuotaProposal>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.quotas.propose(&caller, &namespace, proposal).await?).await
}
