//! What has happened to a request on the forge.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_changes::Change;
use plimsoll_git::forge::RequestState;
use plimsoll_model::{ItemState, RequestLink, RequestStage};
use plimsoll_store::{Batch, Stored};

use super::Courier;
use super::record::{Content, Request, Stage};
use super::waiting::Events;

impl Courier<'_> {
    pub(super) async fn save(&self, request: &mut Stored<Request>, mut batch: Batch) -> Result<()> {
        self.store().commit(batch.swap(&request.value, request.revision)).await?;
        request.revision += 1;
        Ok(())
    }

    pub(super) async fn forget(&self, request: &Stored<Request>) -> Result<()> {
        self.store().commit(Batch::default().delete_at::<Request>(&request.value.branch, request.revision)).await
    }

    /// Returns it while it is still to be merged.
    pub(super) async fn follow(&self, mut stored: Stored<Request>) -> Result<Option<Stored<Request>>> {
        let forge = &self.repository.forge;
        let known = stored.value.clone();
        let request = &mut stored.value;
        if let (Stage::Merged, Some(number)) = (request.stage, request.number) {
            return self.report(stored, number).await.map(|()| None);
        }
        // The branch is read first: a commit counts as part of the request only if that is still open afterwards.
        let head = forge.branches.head(&request.branch).await?;
        if request.number.is_none() {
            request.number = forge.branches.request_from(&request.branch, &request.group.base).await?;
        }
        let mut state = match request.number {
            Some(number) => forge.requests.state(number).await?,
            None => RequestState::Open,
        };
        let made =
            request.intent.clone().zip(head.as_ref()).filter(|(intent, head)| head.message.contains(&intent.token));
        if let Some((intent, head)) = made {
            request.head.clone_from(&head.sha);
            request.intent = None;
            if state == RequestState::Open {
                request.content = intent.content;
            } else {
                request.content.items.retain(|key| intent.content.items.contains(key));
            }
        }
        let is_own = head.as_ref().is_some_and(|head| head.sha == request.head);
        let is_unborn = head.is_none() && request.content == Content::default();
        match (request.number, request.stage) {
            _ if state != RequestState::Open => {}
            (Some(_), _) if !is_own => request.stage = Stage::TakenOver,
            (Some(number), Stage::Closing) => {
                forge.requests.close(number).await?;
                state = forge.requests.state(number).await?;
            }
            (None, stage) if stage == Stage::Closing || !(is_own || is_unborn) => {
                request.stage = Stage::Closing;
                state = RequestState::Closed;
            }
            _ => {}
        }

        let has_ended = state != RequestState::Open;
        match &state {
            RequestState::Merged(by) => self.note_merge(request, by).await?,
            RequestState::Closed if request.stage != Stage::Closing => {
                for key in &request.content.items {
                    self.take_out(key, "Its pull request was closed.", Batch::default()).await?;
                }
            }
            _ => {}
        }
        // A branch that stays behind does no harm.
        if has_ended
            && is_own
            && let Err(error) = forge.branches.delete_branch(&request.branch).await
        {
            tracing::warn!("branch {} is not deleted: {error:#}", request.branch);
        }
        if state == RequestState::Closed {
            self.forget(&stored).await?;
        } else if stored.value != known {
            self.save(&mut stored, Batch::default()).await?;
        }
        Ok((!has_ended).then_some(stored))
    }

    async fn note_merge(&self, request: &mut Request, by: &str) -> Result<()> {
        let url = self.repository.forge.requests.link(request.number.unwrap_or_default());
        let link = RequestLink { stage: RequestStage::Merged, url: url.clone() };
        // No account's name has a space, so this is nobody here.
        let merger = format!("{} (on the forge)", if by.is_empty() { "someone" } else { by });
        let mut by_change = BTreeMap::<_, BTreeSet<_>>::new();
        for key in &request.content.items {
            by_change.entry(key.change).or_default().insert(&key.workload);
        }
        for (id, workloads) in by_change {
            let amendment = |change: &mut Change| {
                let is_whole = change.items.iter().all(|item| workloads.contains(&item.workload));
                let is_approval = is_whole && self.awaits_only_a_merge(change);
                for item in change.items.iter_mut().filter(|item| workloads.contains(&item.workload)) {
                    item.request = Some(link.clone());
                    if matches!(item.state, ItemState::Pending | ItemState::AwaitingGit) {
                        item.note = "It is merged, and has yet to reach the cluster.".into();
                    }
                }
                let mut events: Events = vec![("merged", format!("By {merger}: {url}"))];
                if is_approval {
                    change.summary.approver = Some(merger.clone());
                    events.push(("approved", "The merge is the approval.".into()));
                }
                events
            };
            self.amend(id, Batch::default(), amendment).await?;
        }
        request.stage = Stage::Merged;
        request.merged_at = Some(self.clock().now());
        Ok(())
    }
}
