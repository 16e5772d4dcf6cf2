use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, SleepList, SleepPreview};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::{asking, proposed, whole_number},
    crate::forms::SleepForm,
    crate::urls::{parse, parse_query},
    plimsoll_model::SleepWaking,
};

#[server(prefix = "/fn", endpoint = "sleep/list", input = GetUrl)]
pub async fn list_schedules(search: String) -> Result<SleepList, AppError> {
    let (services, caller) = asking()?;
    let query = parse_query(&search)?;
    services.sleep.list(&caller, &query.team, query.page).await
}

/// Nothing until the form has been sent.
#[server(prefix = "/fn", endpoint = "sleep/preview", input = GetUrl)]
pub async fn preview_schedule(search: String) -> Result<Option<SleepPreview>, AppError> {
    let (services, caller) = asking()?;
    let form: SleepForm = parse(&search)?;
    if form.name.is_empty() {
        return Ok(None);
    }
    services.sleep.preview(&caller, form.schedule()?).await.map(Some)
}

/// The one that `search` previews.
#[server(prefix = "/fn", endpoint = "sleep/propose")]
pub async fn propose_schedule(search: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.sleep.propose(&caller, parse::<SleepForm>(&search)?.schedule()?).await.map(proposed)
}

#[server(prefix = "/fn", endpoint = "sleep/wake")]
pub async fn keep_awake(name: String, #[server(default)] hours: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let waking = SleepWaking { hours: whole_number("hours", hours.trim().trim_end_matches('h'))? };
    services.sleep.wake(&caller, &name, waking).await.map(|()| Done::saying("It is being kept awake."))
}

#[server(prefix = "/fn", endpoint = "sleep/end")]
pub async fn end_schedule(name: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    services.sleep.end(&caller, &name).await.map(|()| Done::saying("The schedule has ended, and everything wakes."))
}
