//! From a merge to the result on the pods, which is added to the request.

use anyhow::Result;
use plimsoll_changes::{Change, Item};
use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_common::random::digest;
use plimsoll_model::ItemState::{self, AwaitingGit, Dormant, Pending, Rolling, Stale, Stuck};
use plimsoll_store::{Batch, Stored};

use super::record::{ItemKey, Request};
use super::{Courier, text};

/// After this long, what there is to say is said, though some of it is still on its way.
const OVERDUE_SECONDS: i64 = DAY_SECONDS;
/// A reviewer may have dropped an edit, or reverted it before it was deployed.
const ARRIVAL_DAYS: i64 = 14;

impl Courier<'_> {
    /// Each item, or `None` where no approved change has it any more.
    async fn merged_items(&self, request: &Request) -> Result<Vec<(ItemKey, Option<Item>)>> {
        let names: Vec<_> = request.content.items.iter().map(|key| key.change.to_string()).collect();
        let changes = self.store().some::<Change>(&Vec::from_iter(names.iter().map(String::as_str))).await?;
        let item_of = |key: &ItemKey| {
            let change = changes.get(&key.change.to_string()).filter(|change| change.is_approved())?;
            change.items.iter().find(|item| item.workload == key.workload).cloned()
        };
        Ok(request.content.items.iter().map(|key| (key.clone(), item_of(key))).collect())
    }

    async fn stop_waiting(&self, key: &ItemKey) -> Result<()> {
        let amendment = |change: &mut Change| {
            let is_meant = |item: &&mut Item| item.workload == key.workload && item.state == AwaitingGit;
            let Some(item) = change.items.iter_mut().find(is_meant) else { return Vec::new() };
            item.state = Stale;
            item.note = format!("Its values did not reach the cluster within {ARRIVAL_DAYS} days of the merge.");
            vec![("stale", format!("{}: {}", item.workload, item.note))]
        };
        self.amend(key.change, Batch::default(), amendment).await
    }

    /// Adds the result once no item is on its way, and at once if one is stuck.
    pub(super) async fn report(&self, mut stored: Stored<Request>, number: u64) -> Result<()> {
        let age = stored.value.merged_at.map_or(0, |at| self.clock().now() - at);
        if age > ARRIVAL_DAYS * DAY_SECONDS {
            for key in &stored.value.content.items {
                self.stop_waiting(key).await?;
            }
        }
        let items = self.merged_items(&stored.value).await?;
        let those_in = |states: &[ItemState]| -> Vec<_> {
            let found = items.iter().filter(|(_, item)| item.as_ref().is_some_and(|item| states.contains(&item.state)));
            found.map(|(key, _)| key).collect()
        };
        let is_on_its_way = !those_in(&[Pending, AwaitingGit, Rolling, Dormant]).is_empty();
        let stuck = those_in(&[Stuck]);
        let news = digest(&format!("{stuck:?} {is_on_its_way}"));
        if (!is_on_its_way || !stuck.is_empty() || age > OVERDUE_SECONDS) && stored.value.said != news {
            let requests = &self.repository.forge.requests;
            let marker = format!("<!-- plimsoll-result {news:.16} -->");
            if !requests.comments(number).await?.iter().any(|comment| comment.contains(&marker)) {
                let result = text::result(&items, &self.service.base_url);
                requests.comment(number, &format!("{result}\n{marker}")).await?;
            }
            stored.value.said = news;
            self.save(&mut stored, Batch::default()).await?;
        }
        if is_on_its_way || !stuck.is_empty() { Ok(()) } else { self.forget(&stored).await }
    }
}
