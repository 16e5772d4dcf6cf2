use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{Account, AppError, Token, Viewer};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::asking,
    plimsoll_model::{AccountEdit, Grant, PasswordChange, Policy},
};

#[server(prefix = "/fn", endpoint = "viewer", input = GetUrl)]
pub async fn get_viewer() -> Result<Viewer, AppError> {
    let (services, caller) = asking()?;
    services.access.viewer(&caller).await
}

#[server(prefix = "/fn", endpoint = "policy/save")]
pub async fn save_policy(
    #[server(default)] self_approval: bool,
    #[server(default)] public_reports: bool,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.access.set_policy(&caller, Policy { self_approval, public_reports }).await?;
    Ok(Done::saying("Policy saved."))
}

#[server(prefix = "/fn", endpoint = "accounts/list", input = GetUrl)]
pub async fn list_accounts() -> Result<Vec<Account>, AppError> {
    let (services, caller) = asking()?;
    services.access.accounts(&caller).await
}

#[server(prefix = "/fn", endpoint = "accounts/save")]
pub async fn save_account(name: String, grants: String, password: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let grants = Grant::parse_list(&grants).map_err(AppError::Invalid)?;
    let edit = AccountEdit { grants, password: Some(password).filter(|password| !password.is_empty()) };
    Ok(Done::saying(format!("Account {} saved.", services.access.save_account(&caller, &name, edit).await?.name)))
}

#[server(prefix = "/fn", endpoint = "accounts/delete")]
pub async fn delete_account(name: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.access.delete_account(&caller, &name).await?;
    Ok(Done::saying("Account deleted."))
}

#[server(prefix = "/fn", endpoint = "password/change")]
pub async fn change_password(current: String, new: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.access.change_password(&caller, PasswordChange { current, new }).await?;
    Ok(Done::saying("Password changed. Sign in again."))
}

#[server(prefix = "/fn", endpoint = "tokens/list", input = GetUrl)]
pub async fn list_tokens() -> Result<Vec<Token>, AppError> {
    let (services, caller) = asking()?;
    services.access.tokens(&caller).await
}

#[server(prefix = "/fn", endpoint = "tokens/revoke")]
pub async fn revoke_token(id: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.access.revoke_token(&caller, &id).await?;
    Ok(Done::saying("Token revoked."))
}
