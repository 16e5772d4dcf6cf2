use std::collections::BTreeMap;

use leptos::prelude::*;
use leptos::server_fn::codec::GetUrl;
use plimsoll_model::{AppError, IdleList};

use crate::kit::Done;
#[cfg(feature = "ssr")]
use {
    super::{asking, proposed, whole_number},
    crate::urls::parse,
    plimsoll_model::{Expected, IdleQuery, IdleSettings, Role, ShutdownProposal, WorkloadId},
};

#[server(prefix = "/fn", endpoint = "idle/list", input = GetUrl)]
pub async fn list_idle(search: String) -> Result<IdleList, AppError> {
    let (services, caller) = asking()?;
    services.idle.list(&caller, &parse(&search)?).await
}

/// `all` takes everything that `search` matches.
#[server(prefix = "/fn", endpoint = "idle/shut-down")]
pub async fn propose_shutdown(
    #[server(default)] search: String,
    #[server(default)] selected: BTreeMap<String, String>,
    #[server(default)] all: bool,
    #[server(default)] suspend_cron_jobs: bool,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let IdleQuery { team, namespace, min_days, .. } = parse(&search)?;
    let workloads = (!all).then(|| selected.values().map(|key| WorkloadId::from_key(key)).collect());
    services
        .idle
        .propose_shutdown(&caller, ShutdownProposal { team, namespace, min_days, workloads, suspend_cron_jobs })
        .await
        .map(proposed)
}

#[server(prefix = "/fn", endpoint = "idle/wake")]
pub async fn wake(workload: String) -> Result<Done, AppError> {
    let (services, caller) = asking()?;
    let id = WorkloadId::from_key(&workload);
    let done = proposed(services.idle.wake(&caller, &id).await?);
    Ok(if caller.can(Role::Approver, &id.namespace) { done.reworded("It is waking.") } else { done })
}

#[server(prefix = "/fn", endpoint = "idle/settings")]
pub async fn save_idle_settings(
    millicores: String,
    bytes: String,
    gpu: String,
    days: String,
    protected: String,
    version: Option<String>,
) -> Result<Done, AppError> {
    let (services, caller) = asking()?;

    let number = |what, text: &str| Ok::<_, AppError>(whole_number::<u32>(what, text)?.unwrap_or(0));
    let settings = IdleSettings {
        cpu_cores: f64::from(number("millicores", millicores.trim().trim_end_matches('m'))?) / 1000.0,
        network_bytes_per_second: number("bytes", &bytes)?.into(),
        gpu_percent: number("gpu", gpu.trim().trim_end_matches('%'))?.into(),
        notify_days: number("days", &days)?,
        protected_namespaces: vec![protected],
    };
    services.idle.save_settings(&caller, settings, Expected::unchanged(version)).await.map(|_| Done::saying("Saved."))
}
