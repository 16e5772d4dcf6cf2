//! Telling a client that its job has ended: at least once, with the job's id as the idempotency key.

use std::time::Duration;

use plimsoll_app::{AppError, AppResult};
use plimsoll_model::{Callback, Caller, Job, Role};
use url::{Host, Url};

use super::Laboratory;
use crate::kruize;
use crate::store::{Batch, Stored};

const GIVE_UP_SECONDS: i64 = 600;

/// A webhook makes Plimsoll call into its own network, so it is for admins and for the hosts that they name.
pub fn permit(address: &str, caller: &Caller, hosts: &[String]) -> AppResult<()> {
    let url = Url::parse(address.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| AppError::Invalid("The webhook must be an http or https address.".into()))?;
    let is_listed = hosts.iter().any(|host| url.host_str().is_some_and(|own| own.eq_ignore_ascii_case(host.trim())));
    match url.host() {
        Some(Host::Ipv4(ip)) if ip.is_link_local() => {
            Err(AppError::Invalid("A link-local address is no webhook.".into()))
        }
        _ if is_listed || caller.can_everywhere(Role::Admin) => Ok(()),
        _ => Err(AppError::Forbidden("Only an admin may name a webhook, unless its host is in --webhook-host.".into())),
    }
}

pub async fn deliver(laboratory: &Laboratory, Stored { value: mut job, revision }: Stored<Job>) -> AppResult<()> {
    let (Some(Callback::Pending), Some(url), Some(ended)) = (job.webhook, job.request.webhook.clone(), &job.ended_at)
    else {
        return Ok(());
    };
    let is_late = laboratory.instance.clock.since(ended) > GIVE_UP_SECONDS;
    let body = kruize::bulk::webhook_body(laboratory, &job).await?.unwrap_or_else(|| serde_json::json!(job));
    let client =
        reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(5)).build();
    let sent =
        client.map_err(crate::internal)?.post(url.trim()).header("idempotency-key", &job.id).json(&body).send().await;
    job.webhook = Some(match sent {
        Ok(response) if response.status().is_success() => Callback::Delivered,
        Ok(response) if !response.status().is_server_error() && response.status() != 429 => Callback::Failed,
        _ if is_late => Callback::Failed,
        _ => return Ok(()),
    });
    laboratory.commit(Batch::default().swap(&job, revision)).await
}
