//! One pass over one repository. All that matters is stored, so a kill is only a longer pause.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Error, Result};
use plimsoll_common::WriteConflict;
use plimsoll_common::clock::Clock;
use plimsoll_store::{Store, Stored};
use plimsoll_usage::Instance;

use super::PullRequestService;
use super::options::Repository;
use super::record::{Group, Request, Stage};
use super::setbacks::Setbacks;
use super::waiting::{Waiting, held_items};

pub struct Courier<'a> {
    pub(super) service: &'a PullRequestService,
    pub(super) repository: &'a Repository,
    /// Empty until the forge has answered.
    pub(super) default_branch: &'a str,
}

impl Courier<'_> {
    pub(super) fn instance(&self) -> &Instance {
        &self.service.repositories.instance
    }

    pub(super) fn store(&self) -> &Store {
        &self.instance().store
    }

    pub(super) fn clock(&self) -> &Clock {
        &self.instance().clock
    }

    pub(super) async fn note_failure<'w>(
        &self,
        waiting: impl IntoIterator<Item = &'w Waiting>,
        error: &Error,
    ) -> Result<()> {
        let due: Vec<_> = waiting.into_iter().filter(|one| one.is_due && !error.is::<WriteConflict>()).collect();
        for one in due {
            self.note(one, &format!("Its pull request waits: {error:#}.")).await?;
        }
        Ok(())
    }

    /// One team's request that fails holds up no other's.
    pub(super) async fn pass(&self, with_advice: bool, setbacks: &mut Setbacks) -> Result<()> {
        let mut outcome = Ok(());
        let mut unread = BTreeMap::new();
        let mut open = Vec::new();
        let mut stored = self.store().all_stored::<Request>().await?;
        stored.retain(|request| self.repository.url.is(&request.value.repository));
        for request in stored {
            let group = (request.value.stage != Stage::Merged).then(|| request.value.group.clone());
            match (self.follow(request).await, group) {
                (Ok(request), _) => open.extend(request),
                (Err(error), Some(group)) => drop(unread.insert(group, error)),
                (Err(error), None) => outcome = Err(error),
            }
        }

        // A request that could not be read may have been merged, so nothing is taken out of it.
        let held = held_items(&open);
        let mut known = self.waiting().await?;
        if with_advice && unread.is_empty() {
            outcome = outcome.and(self.follow_advice(&known, &held).await).and(self.keep_open(&known, &held).await);
            known = self.waiting().await?;
        }
        known.retain(|one| !unread.contains_key(&one.group));
        self.drop_unwanted(&known, &held).await?;
        outcome.and(self.deliver_all(open, unread, setbacks).await)
    }

    async fn deliver_all(
        &self,
        open: Vec<Stored<Request>>,
        mut unread: BTreeMap<Group, Error>,
        setbacks: &mut Setbacks,
    ) -> Result<()> {
        let waiting = self.waiting().await?;
        let mut open: BTreeMap<_, _> = open.into_iter().map(|request| (request.value.group.clone(), request)).collect();
        let groups: BTreeSet<_> =
            waiting.iter().map(|one| &one.group).chain(open.keys()).chain(unread.keys()).cloned().collect();
        setbacks.keep_only(&groups);
        let mut outcome = Ok(());
        for group in groups {
            let own: Vec<&Waiting> = waiting.iter().filter(|one| one.group == group).collect();
            let delivered = match unread.remove(&group) {
                Some(error) => Err(error),
                None => self.deliver(&group, &own, open.remove(&group), setbacks).await,
            };
            if let Err(error) = &delivered {
                self.note_failure(own, error).await?;
            }
            outcome = outcome.and(delivered);
        }
        outcome
    }
}
