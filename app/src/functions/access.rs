use std::collections::BTreeMap;

use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{Account, AppError, Token, Viewer};

use crate::forms::GrantForm;
use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::asking,
    plimsoll_model::{AccountEdit, Expected, PasswordChange, Policy},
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
    version: Option<String>,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.access.set_policy(&caller, Policy { self_approval, public_reports }, Expected::unchanged(version)).await?;
    Ok(Done::saying("Policy saved."))
}

#[server(prefix = "/fn", endpoint = "accounts/list", input = GetUrl)]
pub async fn list_accounts() -> Result<Vec<Account>, AppError> {
    let (services, caller) = asking()?;
    services.access.accounts(&caller).await
}

/// Without a `version` it adds an account, and with one it edits the account that had it.
#[server(prefix = "/fn", endpoint = "accounts/save")]
pub async fn save_account(
    name: String,
    #[server(default)] grants: BTreeMap<String, GrantForm>,
    password: String,
    version: Option<String>,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;

    let mut edit = AccountEdit { grants: Vec::new(), password: Some(password).filter(|password| !password.is_empty()) };
    for (line, form) in grants {
        let in_line = |error: AppError| {
            AppError::invalid(format!("{line}/{}", error.field().unwrap_or_default()), error.to_string())
        };
        edit.grants.extend(form.grant().map_err(in_line)?);
    }
    let saved = services.access.save_account(&caller, &name, edit, Expected::absent_or_unchanged(version)).await?;
    Ok(Done::saying(format!("Account {} saved.", saved.name)).then_open("/settings"))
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
