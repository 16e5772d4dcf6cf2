use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, NamespaceDetail};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::{asking, proposed},
    crate::urls::parse_query,
    plimsoll_model::QuotaProposal,
};

#[server(prefix = "/fn", endpoint = "quotas/get", input = GetUrl)]
pub async fn get_namespace(name: String, search: String) -> Result<NamespaceDetail, AppError> {
    let (services, caller) = asking()?;
    services.quotas.namespace(&caller, &name, parse_query(&search)?.basis())
}

#[server(prefix = "/fn", endpoint = "quotas/propose")]
pub async fn propose_quota(
    namespace: String,
    search: String,
    #[server(default)] sized: bool,
    #[server(default)] limit_range: bool,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let query = parse_query(&search)?;
    let proposal = QuotaProposal { sized, limit_range, term: query.term, profile: query.profile };
    services.quotas.propose(&caller, &namespace, proposal).await.map(proposed)
}
