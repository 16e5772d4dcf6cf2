use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, ScalerList};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::{asking, proposed},
    crate::urls::parse_query,
    plimsoll_model::Conversion,
};

#[server(prefix = "/fn", endpoint = "scalers/list", input = GetUrl)]
pub async fn list_scalers(search: String) -> Result<ScalerList, AppError> {
    let (services, caller) = asking()?;
    let query = parse_query(&search)?;
    Ok(services.scalers.list(&services.teams.narrow(&caller, &query.team), query.page))
}

/// `hpa` is `namespace/name`.
#[server(prefix = "/fn", endpoint = "scalers/convert")]
pub async fn convert_hpa(hpa: String, hooks: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let (namespace, hpa) = hpa.split_once('/').unwrap_or_default();
    services
        .scalers
        .convert(&caller, Conversion { namespace: namespace.into(), hpa: hpa.into(), hooks: hooks.into() })
        .await
        .map(proposed)
}
