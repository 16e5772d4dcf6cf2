//! One pass over one repository. It keeps nothing in memory, so a kill is only a longer pause.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_common::WriteConflict;
use plimsoll_common::clock::Clock;
use plimsoll_store::Store;
use plimsoll_usage::Instance;

use super::PullRequestService;
use super::options::Repository;
use super::record::{Request, Stage};
use super::waiting::{Waiting, held_items};

pub struct Courier<'a> {
    pub(super) service: &'a PullRequestService,
    pub(super) repository: &'a Repository,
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

    /// One team's request that fails holds up no other's.
    pub(super) async fn pass(&self, with_advice: bool) -> Result<()> {
        let mut outcome = Ok(());
        let mut failures = BTreeMap::new();
        let mut open = Vec::new();
        let stored = self.store().all_stored::<Request>().await?;
        for request in stored.into_iter().filter(|request| self.repository.url.is(&request.value.repository)) {
            let group = (request.value.stage != Stage::Merged).then(|| request.value.group.clone());
            match (self.follow(request).await, group) {
                (Ok(request), _) => open.extend(request),
                (Err(error), Some(group)) => drop(failures.insert(group, error)),
                (Err(error), None) => outcome = Err(error),
            }
        }

        // A request that could not be read may have been merged, so nothing is taken out of it.
        let held = held_items(&open);
        let mut known = self.waiting().await?;
        if with_advice && failures.is_empty() {
            outcome = outcome.and(self.follow_advice(&known, &held).await).and(self.keep_open(&known, &held).await);
            known = self.waiting().await?;
        }
        known.retain(|one| !failures.contains_key(&one.group));
        self.drop_unwanted(&known, &held).await?;

        let waiting = self.waiting().await?;
        let mut open: BTreeMap<_, _> = open.into_iter().map(|request| (request.value.group.clone(), request)).collect();
        let groups: BTreeSet<_> =
            waiting.iter().map(|one| &one.group).chain(open.keys()).chain(failures.keys()).cloned().collect();
        for group in groups {
            let own: Vec<&Waiting> = waiting.iter().filter(|one| one.group == group).collect();
            let delivered = match failures.remove(&group) {
                Some(error) => Err(error),
                None => self.deliver(&group, &own, open.remove(&group)).await,
            };
            if let Err(error) = &delivered
                && !error.is::<WriteConflict>()
            {
                for one in own.iter().filter(|one| one.is_due) {
                    self.note(one, &format!("Its pull request waits: {error:#}.")).await?;
                }
            }
            outcome = outcome.and(delivered);
        }
        outcome
    }
}
