use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, Hole};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::asking,
    plimsoll_model::{Forgetting, HoleAcceptance, Role},
};

/// With whether the caller is an admin of everything.
#[server(prefix = "/fn", endpoint = "history/holes", input = GetUrl)]
pub async fn list_holes() -> Result<(Vec<Hole>, bool), AppError> {
    let (services, caller) = asking()?;
    Ok((services.history.holes(&caller).await?, caller.can_everywhere(Role::Admin)))
}

#[server(prefix = "/fn", endpoint = "history/accept")]
pub async fn accept_hole(start: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.history.accept(&caller, &HoleAcceptance { start }).await.map(|()| Done::saying("The hole is accepted."))
}

#[server(prefix = "/fn", endpoint = "history/forget")]
pub async fn forget_history(namespace: String, #[server(default)] sure: bool) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    if !sure {
        return Err(AppError::Invalid("Confirm that the stored usage is to be deleted.".into()));
    }
    services
        .history
        .forget(&caller, &Forgetting { namespace: namespace.trim().into() })
        .await
        .map_err(|error| error.at("namespace"))?;
    Ok(Done::saying("The stored usage is deleted, and will be read again."))
}
