//! What has happened to a request on the forge, and from its merge to the result on the pods.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_changes::Change;
use plimsoll_common::random::digest;
use plimsoll_git::forge::RequestState;
use plimsoll_model::{ItemState, RequestLink, RequestStage};
use plimsoll_store::{Batch, Stored};

use super::record::{Content, Offer, Request, Stage};
use super::waiting::{Events, FOLLOWED_SECONDS};
use super::{Courier, text};

impl Courier<'_> {
    pub(super) async fn save(&self, request: &mut Stored<Request>, mut batch: Batch) -> Result<()> {
        self.store().commit(batch.swap(&request.value, request.revision)).await?;
        request.revision += 1;
        Ok(())
    }

    async fn forget(&self, request: &Stored<Request>, mut batch: Batch) -> Result<()> {
        self.store().commit(batch.delete_at::<Request>(&request.value.branch, request.revision)).await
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
            request.number = forge.branches.request_from(&request.branch, &request.base_branch).await?;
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
            self.forget(&stored, Batch::default()).await?;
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
        request.expires_at = self.clock().now() + FOLLOWED_SECONDS;
        Ok(())
    }

    /// Adds the result once no item is on its way, and at once if one is stuck.
    async fn report(&self, mut stored: Stored<Request>, number: u64) -> Result<()> {
        use ItemState::{AwaitingGit, Dormant, Pending, Rolling, Stuck, Verified};
        let request = &mut stored.value;
        let mut items = Vec::new();
        for id in BTreeSet::from_iter(request.content.items.iter().map(|key| key.change)) {
            let change = self.store().get::<Change>(&id.to_string()).await?.filter(Change::is_approved);
            let is_in_it =
                |workload: &_| request.content.items.iter().any(|key| (key.change, &key.workload) == (id, workload));
            let own = change.into_iter().flat_map(|change| change.items).filter(|item| is_in_it(&item.workload));
            items.extend(own.map(|item| (id, item)));
        }
        let any = |states: &[ItemState]| items.iter().any(|(_, item)| states.contains(&item.state));
        let is_on_its_way = any(&[Pending, AwaitingGit, Rolling, Dormant]);
        // A change of states among those on their way is no news.
        let troubled: Vec<_> =
            items.iter().filter(|(_, item)| item.state == Stuck).map(|(_, item)| &item.workload).collect();
        let news = digest(&format!("{troubled:?} {is_on_its_way}"));
        if !items.is_empty() && (!is_on_its_way || any(&[Stuck])) && request.said != news {
            let requests = &self.repository.forge.requests;
            let marker = format!("<!-- plimsoll-result {news:.16} -->");
            if !requests.comments(number).await?.iter().any(|comment| comment.contains(&marker)) {
                let result = text::result(&items, &self.service.base_url);
                requests.comment(number, &format!("{result}\n{marker}")).await?;
            }
            request.said = news;
            self.save(&mut stored, Batch::default()).await?;
        }
        if is_on_its_way || any(&[Stuck]) {
            return Ok(());
        }
        // What was taken is no reason to hold back the next advice. What was undone is.
        let mut batch = Batch::default();
        for (_, item) in items.iter().filter(|(_, item)| item.state == Verified && stored.value.group.undoes.is_none())
        {
            batch.delete::<Offer>(&item.workload.key());
        }
        self.forget(&stored, batch).await
    }
}
