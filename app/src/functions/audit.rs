use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, AuditEntry, Paged};
#[cfg(feature = "ssr")]
use {super::asking, crate::urls::parse};

#[server(prefix = "/fn", endpoint = "audit", input = GetUrl)]
pub async fn search_audit(search: String) -> Result<Paged<AuditEntry>, AppError> {
    let (services, caller) = asking()?;
    services.audit.search(&caller, &parse(&search)?).await
}
