//! Delivers changes as pull requests. docs/pull-requests.md describes the path.

mod courier;
mod deployers;
mod editing;
mod following;
mod options;
mod policy;
mod pushing;
mod record;
mod repositories;
mod text;
mod waiting;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use courier::Courier;
use futures::FutureExt;
pub use options::PullRequestOptions;
use plimsoll_changes::proposing::no_edits;
use plimsoll_changes::{ChangeService, Item};
use plimsoll_common::supervisor::{Controller, Supervisor};
use plimsoll_common::{ignore_conflict, input};
use plimsoll_model::services::{Pricing, PullRequests};
use plimsoll_model::{AppError, AppResult, Caller, Check, CheckArea, RequestPreview, Role, Verdict};
pub use repositories::Repositories;
use tokio::sync::Semaphore;

use crate::sizing::ResizeService;

/// Of so many passes, one also looks at the advice.
const PASSES_PER_ADVICE: u64 = 10;
const PREVIEWS_AT_ONCE: usize = 2;

pub struct PullRequestService {
    repositories: Arc<Repositories>,
    changes: Arc<ChangeService>,
    resizing: Arc<ResizeService>,
    pricing: Arc<dyn Pricing>,
    base_url: String,
    previews: Semaphore,
}

impl PullRequestService {
    pub fn new(
        repositories: Arc<Repositories>,
        changes: Arc<ChangeService>,
        resizing: Arc<ResizeService>,
        pricing: Arc<dyn Pricing>,
        base_url: String,
    ) -> Self {
        Self { repositories, changes, resizing, pricing, base_url, previews: Semaphore::new(PREVIEWS_AT_ONCE) }
    }

    /// Each repository has a controller, so that a slow forge holds up nothing else.
    pub fn keep_requesting(self: &Arc<Self>, supervisor: &mut Supervisor) {
        for index in 0..self.repositories.all.len() {
            let controller = Controller::new("pull-requests", "a pull request waits", self.repositories.pause);
            let state = (self.clone(), index, 0);
            supervisor.repeat(controller.resting(1, Duration::ZERO), state, |(service, index, passes)| {
                service.pass(*index, passes).boxed()
            });
        }
    }

    async fn pass(&self, index: usize, passes: &mut u64) -> Result<()> {
        let instance = &self.repositories.instance;
        if instance.results().is_err() || !instance.is_inventory_current() {
            return Ok(());
        }
        let repository = &self.repositories.all[index];
        let with_advice = passes.is_multiple_of(PASSES_PER_ADVICE);
        *passes += 1;
        let mut outcome = ignore_conflict(Courier { service: self, repository }.pass(with_advice).await);
        if !with_advice && outcome.is_ok() {
            return outcome;
        }
        // A pass with nothing to do has asked the forge nothing.
        if outcome.is_ok() {
            outcome = repository.forge.branches.default_branch().await.map(drop);
        }
        let check = |verdict, finding| Check::new(CheckArea::Git, repository.url.to_string(), verdict, finding);
        instance.report(match &outcome {
            Ok(()) => check(Verdict::Ok, "It answers.".to_owned()),
            Err(error) => check(Verdict::Degraded, format!("The last try failed: {error:#}."))
                .with_remedy("Its pull requests wait.", "Check the forge, the address, and what the token may do."),
        });
        outcome
    }

    async fn try_preview(&self, preview: &mut RequestPreview, items: &[&Item]) -> Result<()> {
        let repository = self.repositories.named(&preview.repository).map_err(anyhow::Error::msg)?;
        let (branch, commit) = Courier { service: self, repository }.base(&preview.branch).await?;
        preview.branch = branch;
        let trial = self.repositories.try_edits(repository, &commit, items).await?;
        preview.diff = trial.diff()?;
        preview.workloads = trial.edits;
        Ok(())
    }
}

#[async_trait]
impl PullRequests for PullRequestService {
    async fn preview(&self, caller: &Caller, id: u64) -> AppResult<Vec<RequestPreview>> {
        let change = self.changes.load(caller, id).await?.value;
        change.summary.namespaces.iter().try_for_each(|namespace| input::require(caller, Role::Proposer, namespace))?;
        let busy = |_| AppError::TooMany("Other edits are being tried. Ask again in a moment.".into());
        let _turn = self.previews.try_acquire().map_err(busy)?;
        let mut by_branch = BTreeMap::<_, Vec<&Item>>::new();
        for item in change.items.iter().filter(|item| waiting::is_unmerged(item) && no_edits(item).is_none()) {
            let Some(source) = &item.source else { continue };
            by_branch.entry((source.repository.clone(), source.branch.clone())).or_default().push(item);
        }
        let mut previews = Vec::new();
        for ((repository, branch), items) in by_branch {
            let mut preview =
                RequestPreview { repository, branch, diff: String::new(), workloads: Vec::new(), failure: None };
            let tried = self.try_preview(&mut preview, &items).await;
            preview.failure = tried.err().map(|error| format!("The edits could not be tried: {error:#}."));
            previews.push(preview);
        }
        Ok(previews)
    }
}
