use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, Channel, DestinationRow, Notification, Paged, Severity};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::asking,
    crate::urls::parse,
    plimsoll_model::{Destination, Role},
};

#[server(prefix = "/fn", endpoint = "notifications/list", input = GetUrl)]
pub async fn list_notifications(search: String) -> Result<Paged<Notification>, AppError> {
    let (services, caller) = asking()?;
    services.notifications.list(&caller, &parse(&search)?).await
}

/// `None` for anyone but an admin.
#[server(prefix = "/fn", endpoint = "destinations/list", input = GetUrl)]
pub async fn list_destinations() -> Result<Option<Vec<DestinationRow>>, AppError> {
    let (services, caller) = asking()?;
    Ok(if caller.can_everywhere(Role::Admin) {
        Some(services.notifications.destinations(&caller).await?)
    } else {
        None
    })
}

#[server(prefix = "/fn", endpoint = "destinations/save")]
pub async fn save_destination(
    name: String,
    channel: Channel,
    url: String,
    secret: String,
    namespaces: String,
    severity: Severity,
    #[server(default)] weekly_digest: bool,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let destination = Destination {
        name,
        channel,
        url,
        secret,
        namespaces: vec![namespaces],
        severity: Some(severity),
        weekly_digest,
    };
    services.notifications.save_destination(&caller, destination).await.map(|_| Done::saying("Destination saved."))
}

#[server(prefix = "/fn", endpoint = "destinations/delete")]
pub async fn delete_destination(name: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.notifications.delete_destination(&caller, &name).await.map(|()| Done::saying("Destination deleted."))
}
