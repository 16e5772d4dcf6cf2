use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use plimsoll_model::{BufferDetail, BufferForm, BufferList, BufferPreview, ChangeDetail, Strict};
use utoipa_axum::routes;

use super::{Answer, Asking, Proposed, Routes, Served, TeamPage, proposed};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_buffers, propose_buffer))
        .routes(routes!(preview_buffer))
        .routes(routes!(get_buffer, delete_buffer))
}

/// The CapacityBuffers in the caller's namespaces, and who provisions them.
#[utoipa::path(get, path = "/buffers", params(TeamPage), responses((status = OK, body = BufferList)))]
async fn list_buffers(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(TeamPage { team, page }): Query<TeamPage>,
) -> Json<BufferList> {
    Json(dashboard.services.buffers.list(&dashboard.services.teams.narrow(&caller, &team), page))
}

/// Proposes to create or edit a buffer.
#[utoipa::path(post, path = "/buffers", request_body = BufferForm, responses((status = CREATED, body = ChangeDetail)))]
async fn propose_buffer(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(Strict(form)): Json<Strict<BufferForm>>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.buffers.propose(&caller, &form).await?).await
}

/// What a buffer would count, cost and find room for.
#[utoipa::path(
    post, path = "/buffer-previews", request_body = BufferForm, responses((status = OK, body = BufferPreview))
)]
async fn preview_buffer(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(Strict(form)): Json<Strict<BufferForm>>,
) -> Answer<Json<BufferPreview>> {
    Ok(Json(dashboard.services.buffers.preview(&caller, &form).await?))
}

/// One buffer, with its recommended size.
#[utoipa::path(
    get, path = "/buffers/{namespace}/{name}", params(("namespace" = String, Path), ("name" = String, Path)),
    responses((status = OK, body = BufferDetail))
)]
async fn get_buffer(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path((namespace, name)): Path<(String, String)>,
) -> Answer<Json<BufferDetail>> {
    Ok(Json(dashboard.services.buffers.get(&caller, &namespace, &name).await?))
}

/// Proposes to delete it.
#[utoipa::path(
    delete, path = "/buffers/{namespace}/{name}", params(("namespace" = String, Path), ("name" = String, Path)),
    responses((status = CREATED, body = ChangeDetail))
)]
async fn delete_buffer(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path((namespace, name)): Path<(String, String)>,
) -> Proposed {
    proposed(&dashboard, &caller, dashboard.services.buffers.propose_deletion(&caller, &namespace, &name).await?).await
}
