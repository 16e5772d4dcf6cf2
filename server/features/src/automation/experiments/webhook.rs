//! Telling a client that its job has ended: at least once, with the job's id as the idempotency key.

use std::time::Duration;

use plimsoll_model::{AppResult, Callback, Job};
use plimsoll_store::{Batch, Stored};

use super::ExperimentService;

const GIVE_UP_SECONDS: i64 = 600;

pub async fn deliver(
    experiment_service: &ExperimentService,
    Stored { value: mut job, revision }: Stored<Job>,
) -> AppResult<()> {
    let (Some(Callback::Pending), Some(url), Some(ended)) = (job.webhook, job.request.webhook.clone(), &job.ended_at)
    else {
        return Ok(());
    };
    let is_late = experiment_service.instance.clock.since(ended) > GIVE_UP_SECONDS;
    let body = experiment_service
        .adapter
        .webhook_body(&job, &experiment_service.job_items(&job).await?)
        .await?
        .unwrap_or_else(|| serde_json::json!(job));
    let client =
        reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(5)).build();
    let sent = client
        .map_err(plimsoll_common::internal)?
        .post(url.trim())
        .header("idempotency-key", &job.id)
        .json(&body)
        .send()
        .await;
    job.webhook = Some(match sent {
        Ok(response) if response.status().is_success() => Callback::Delivered,
        Ok(response) if !response.status().is_server_error() && response.status() != 429 => Callback::Failed,
        _ if is_late => Callback::Failed,
        _ => return Ok(()),
    });
    experiment_service.commit(Batch::default().swap(&job, revision)).await
}
