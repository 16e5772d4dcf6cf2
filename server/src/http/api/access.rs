use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use plimsoll_model::{
    Account, AccountEdit, Expected, IssuedToken, Paged, PasswordChange, Policy, Token, TokenRequest, Viewer,
};
use utoipa_axum::routes;

use super::{Answer, Asking, Page, Routes, Served};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_me))
        .routes(routes!(change_password))
        .routes(routes!(get_policy, set_policy))
        .routes(routes!(list_accounts))
        .routes(routes!(save_account, delete_account))
        .routes(routes!(list_tokens, issue_token))
        .routes(routes!(revoke_token))
}

/// Who the caller is, and what they may do.
#[utoipa::path(get, path = "/me", responses((status = OK, body = Viewer)))]
async fn get_me(State(dashboard): Served, Extension(caller): Asking) -> Answer<Json<Viewer>> {
    Ok(Json(dashboard.services.access.viewer(&caller).await?))
}

/// Changes the caller's own password, and ends their sessions. Needs a session.
#[utoipa::path(put, path = "/me/password", request_body = PasswordChange, responses((status = NO_CONTENT)))]
async fn change_password(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(change): Json<PasswordChange>,
) -> Answer<StatusCode> {
    dashboard.services.access.change_password(&caller, change).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The policy on approvals and reports.
#[utoipa::path(get, path = "/policy", responses((status = OK, body = Policy)))]
async fn get_policy(State(dashboard): Served, Extension(caller): Asking) -> Answer<Json<Policy>> {
    Ok(Json(dashboard.services.access.viewer(&caller).await?.policy))
}

/// Needs the admin role in all namespaces, as the account routes do.
#[utoipa::path(put, path = "/policy", request_body = Policy, responses((status = OK, body = Policy)))]
async fn set_policy(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(policy): Json<Policy>,
) -> Answer<Json<Policy>> {
    Ok(Json(dashboard.services.access.set_policy(&caller, policy, Expected::Anything).await?))
}

/// Local accounts, or the people whom a provider or a proxy has signed in.
#[utoipa::path(get, path = "/accounts", params(Page), responses((status = OK, body = Paged<Account>)))]
async fn list_accounts(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(Page { page }): Query<Page>,
) -> Answer<Json<Paged<Account>>> {
    Ok(Json(Paged::of(dashboard.services.access.accounts(&caller).await?.into_iter(), page)))
}

/// Creates or updates a local account.
#[utoipa::path(
    put, path = "/accounts/{name}", params(("name" = String, Path)), request_body = AccountEdit,
    responses((status = OK, body = Account))
)]
async fn save_account(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(name): Path<String>,
    Json(edit): Json<AccountEdit>,
) -> Answer<Json<Account>> {
    Ok(Json(dashboard.services.access.save_account(&caller, &name, edit, Expected::Anything).await?))
}

/// Deletes an account with its sessions and tokens.
#[utoipa::path(delete, path = "/accounts/{name}", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_account(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(name): Path<String>,
) -> Answer<StatusCode> {
    dashboard.services.access.delete_account(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The caller's tokens, or for an admin everyone's.
#[utoipa::path(get, path = "/tokens", params(Page), responses((status = OK, body = Paged<Token>)))]
async fn list_tokens(
    State(dashboard): Served,
    Extension(caller): Asking,
    Query(Page { page }): Query<Page>,
) -> Answer<Json<Paged<Token>>> {
    Ok(Json(Paged::of(dashboard.services.access.tokens(&caller).await?.into_iter(), page)))
}

/// Issues a token. Needs a session: a token cannot issue another.
#[utoipa::path(post, path = "/tokens", request_body = TokenRequest, responses((status = CREATED, body = IssuedToken)))]
async fn issue_token(
    State(dashboard): Served,
    Extension(caller): Asking,
    Json(request): Json<TokenRequest>,
) -> Answer<(StatusCode, Json<IssuedToken>)> {
    Ok((StatusCode::CREATED, Json(dashboard.services.access.issue_token(&caller, request).await?)))
}

/// Revokes a token.
#[utoipa::path(delete, path = "/tokens/{id}", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn revoke_token(
    State(dashboard): Served,
    Extension(caller): Asking,
    Path(id): Path<String>,
) -> Answer<StatusCode> {
    dashboard.services.access.revoke_token(&caller, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
