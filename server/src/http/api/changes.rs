use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use plimsoll_changes::export::archive;
use plimsoll_model::{
    ChangeAction, ChangeDetail, ChangeList, ChangeQuery, Decision, DraftEdit, ExportFormat, GitExport, Proposal,
    RequestPreview,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{Answer, Asking, Page, Routes, Served};
use crate::http::download;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_changes, propose_change))
        .routes(routes!(get_change, edit_draft))
        .routes(routes!(copy_change))
        .routes(routes!(preview_requests))
        .routes(routes!(act_on_change))
        .routes(routes!(export_change))
        .routes(routes!(export_change_as_tar))
}

/// What the change's pull requests would edit, tried on a copy of each branch. It needs a proposer.
#[utoipa::path(
    get, path = "/changes/{id}/edits", params(("id" = u64, Path)), responses((status = OK, body = Vec<RequestPreview>))
)]
async fn preview_requests(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<u64>,
) -> Answer<Json<Vec<RequestPreview>>> {
    Ok(Json(dashboard.services.pull_requests.preview(&caller, id).await?))
}

/// The changes in the caller's namespaces, newest first.
#[utoipa::path(get, path = "/changes", params(ChangeQuery), responses((status = OK, body = ChangeList)))]
async fn list_changes(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(query): Query<ChangeQuery>,
) -> Answer<Json<ChangeList>> {
    Ok(Json(dashboard.services.changes.list(&caller, &query).await?))
}

/// Proposes a change and runs its checks. Nothing is written until it is approved.
#[utoipa::path(post, path = "/changes", request_body = Proposal, responses((status = CREATED, body = ChangeDetail)))]
async fn propose_change(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(proposal): Json<Proposal>,
) -> Answer<(StatusCode, Json<ChangeDetail>)> {
    let changes = &dashboard.services.changes;
    Ok((
        StatusCode::CREATED,
        Json(changes.get(&caller, dashboard.services.resizing.propose(&caller, proposal).await?, None).await?),
    ))
}

/// A change, with one page of its workloads. Those in trouble come first.
#[utoipa::path(
    get, path = "/changes/{id}", params(("id" = u64, Path), Page), responses((status = OK, body = ChangeDetail))
)]
async fn get_change(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<u64>,
    Query(Page { page }): Query<Page>,
) -> Answer<Json<ChangeDetail>> {
    Ok(Json(dashboard.services.changes.get(&caller, id, page).await?))
}

/// Edits a draft.
#[utoipa::path(
    patch, path = "/changes/{id}", params(("id" = u64, Path)), request_body = DraftEdit,
    responses((status = OK, body = ChangeDetail))
)]
async fn edit_draft(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<u64>,
    Json(edits): Json<DraftEdit>,
) -> Answer<Json<ChangeDetail>> {
    dashboard.services.resizing.edit(&caller, id, edits).await?;
    Ok(Json(dashboard.services.changes.get(&caller, id, None).await?))
}

/// Makes a new draft with the values of a change of requests and limits.
#[utoipa::path(
    post, path = "/changes/{id}/copy", params(("id" = u64, Path)), responses((status = CREATED, body = ChangeDetail))
)]
async fn copy_change(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<u64>,
) -> Answer<(StatusCode, Json<ChangeDetail>)> {
    let draft = dashboard.services.resizing.copy(&caller, id).await?;
    Ok((StatusCode::CREATED, Json(dashboard.services.changes.get(&caller, draft, None).await?)))
}

/// Acts on a change. `undo` answers with the new change that it makes.
#[utoipa::path(
    post,
    path = "/changes/{id}/{action}",
    params(("id" = u64, Path), ("action" = inline(ChangeAction), Path)),
    request_body = Option<Decision>,
    responses((status = OK, body = ChangeDetail))
)]
async fn act_on_change(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path((id, action)): Path<(u64, ChangeAction)>,
    body: axum::body::Bytes,
) -> Answer<Json<ChangeDetail>> {
    // Read whatever its content type says: a window that was ignored would apply the change now.
    let decision = if body.is_empty() { Ok(None) } else { serde_json::from_slice::<Option<Decision>>(&body) };
    let decision = decision
        .map_err(|cause| plimsoll_model::AppError::Invalid(format!("The body cannot be read: {cause}.")))?
        .unwrap_or_default();
    let changes = &dashboard.services.changes;
    Ok(Json(changes.get(&caller, changes.act(&caller, id, action, decision).await?, None).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Format {
    #[serde(default)]
    #[param(inline, required = false)]
    format: ExportFormat,
}

/// The change as files for Git.
#[utoipa::path(
    get, path = "/changes/{id}/export", params(("id" = u64, Path), Format), responses((status = OK, body = GitExport))
)]
async fn export_change(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<u64>,
    Query(Format { format }): Query<Format>,
) -> Answer<Json<GitExport>> {
    Ok(Json(dashboard.services.changes.export(&caller, id, format).await?))
}

/// The same files, in an archive.
#[utoipa::path(
    get, path = "/changes/{id}/export.tar", params(("id" = u64, Path), Format),
    responses((status = OK, content_type = "application/x-tar"))
)]
async fn export_change_as_tar(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<u64>,
    Query(Format { format }): Query<Format>,
) -> Answer<Response> {
    let export = dashboard.services.changes.export(&caller, id, format).await?;
    Ok(download(&format!("change-{id}-{}.tar", format.key()), archive(id, &export)))
}
