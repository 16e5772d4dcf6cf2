//! Delivers changes as pull requests. docs/pull-requests.md describes the path.

mod courier;
mod deployers;
mod editing;
mod following;
mod options;
mod policy;
mod pushing;
mod record;
mod reporting;
mod repositories;
mod setbacks;
mod text;
mod waiting;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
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
use setbacks::Setbacks;
use tokio::sync::Semaphore;

use crate::sizing::ResizeService;

/// Of so many passes, one also looks at the advice.
const PASSES_PER_ADVICE: u64 = 10;
const PREVIEWS_AT_ONCE: usize = 2;

/// What a repository's controller keeps from pass to pass.
#[derive(Default)]
struct Memory {
    passes: u64,
    default_branch: String,
    setbacks: Setbacks,
}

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
            let state = (self.clone(), index, Memory::default());
            supervisor.repeat(controller.resting(1, Duration::ZERO), state, |(service, index, memory)| {
                service.pass(*index, memory).boxed()
            });
        }
    }

    async fn pass(&self, index: usize, memory: &mut Memory) -> Result<()> {
        let instance = &self.repositories.instance;
        if instance.results().is_err() || !instance.is_inventory_current() {
            return Ok(());
        }
        let repository = &self.repositories.all[index];
        let with_advice = memory.passes.is_multiple_of(PASSES_PER_ADVICE);
        let mut outcome = Ok(());
        if with_advice {
            outcome = repository.forge.branches.default_branch().await.map(|name| memory.default_branch = name);
        }
        let courier = Courier { service: self, repository, default_branch: &memory.default_branch };
        match &outcome {
            Err(error) => courier.note_failure(&courier.waiting().await?, error).await?,
            Ok(()) => {
                memory.passes += 1;
                outcome = ignore_conflict(courier.pass(with_advice, &mut memory.setbacks).await);
            }
        }
        // A pass with nothing to do has asked the forge nothing.
        if !with_advice && outcome.is_ok() {
            return outcome;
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
        let branches = &repository.forge.branches;
        if preview.branch.is_empty() {
            preview.branch = branches.default_branch().await?;
        }
        let head = branches.head(&preview.branch).await?.context("the repository has no such branch")?;
        let trial = self.repositories.try_edits(repository, &head.sha, items).await?;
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
