use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, Channel, DestinationRow, Mute, Notification, Paged, Severity};

use crate::forms::PickedNamespaces;
use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::asking,
    crate::urls::parse,
    plimsoll_model::{Destination, Expected, MuteRequest, Role},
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

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct DestinationForm {
    name: String,
    channel: Channel,
    url: String,
    secret: String,
    #[serde(default)]
    namespaces: PickedNamespaces,
    #[serde(default)]
    team: String,
    severity: Severity,
    #[serde(default)]
    weekly_digest: bool,
}

/// Without a `version` it adds a destination, and with one it edits the destination that had it.
#[server(prefix = "/fn", endpoint = "destinations/save")]
pub async fn save_destination(form: DestinationForm, version: Option<String>) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let DestinationForm { name, channel, url, secret, namespaces, team, severity, weekly_digest } = form;

    let namespaces = namespaces.patterns()?.into_iter().filter(|pattern| pattern != "*").collect();
    let destination =
        Destination { name, channel, url, secret, namespaces, team, severity: Some(severity), weekly_digest };
    services.notifications.save_destination(&caller, destination, Expected::absent_or_unchanged(version)).await?;
    Ok(Done::saying("Destination saved.").then_open("/notifications"))
}

#[server(prefix = "/fn", endpoint = "destinations/test")]
pub async fn test_destination(name: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.notifications.test_destination(&caller, &name).await?;
    Ok(Done::saying(format!("{name} took the test.")))
}

#[server(prefix = "/fn", endpoint = "mutes/list", input = GetUrl)]
pub async fn list_mutes() -> Result<Vec<Mute>, AppError> {
    let (services, caller) = asking()?;
    services.notifications.mutes(&caller).await
}

/// An empty `topic` is every topic.
#[server(prefix = "/fn", endpoint = "mutes/add")]
pub async fn add_mute(topic: String, subject: String, hours: u32) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let topic = (!topic.is_empty()).then(|| topic.parse()).transpose().map_err(AppError::Invalid)?;
    services.notifications.mute(&caller, MuteRequest { topic, subject, hours }).await?;
    Ok(Done::saying("Muted."))
}

#[server(prefix = "/fn", endpoint = "mutes/end")]
pub async fn end_mute(id: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.notifications.unmute(&caller, &id).await.map(|()| Done::saying("The mute has ended."))
}

#[server(prefix = "/fn", endpoint = "destinations/delete")]
pub async fn delete_destination(name: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.notifications.delete_destination(&caller, &name).await.map(|()| Done::saying("Destination deleted."))
}
