//! Brings one team's request in line with the items that are due.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use plimsoll_changes::Item;
use plimsoll_common::WriteConflict;
use plimsoll_common::random::{digest, token};
use plimsoll_git::checkout::Checkout;
use plimsoll_git::forge::FileChange;
use plimsoll_model::{ChangeState, Delivery, RequestLink, RequestStage};
use plimsoll_store::{Batch, Stored};

use super::editing::Trial;
use super::record::{Content, Group, Intent, ItemKey, Offer, Request, Sizes, Stage};
use super::setbacks::Setbacks;
use super::waiting::{Events, Waiting};
use super::{Courier, text};

/// After so many, a request that holds an edit which nobody wants is closed.
const MOST_FAILURES: u32 = 3;

fn keys(items: &[&Waiting]) -> BTreeSet<ItemKey> {
    items.iter().map(|waiting| waiting.key.clone()).collect()
}

impl Courier<'_> {
    /// `waiting` are the group's items, and `request` is its open one.
    pub(super) async fn deliver(
        &self,
        group: &Group,
        waiting: &[&Waiting],
        mut request: Option<Stored<Request>>,
        setbacks: &mut Setbacks,
    ) -> Result<()> {
        let due: Vec<_> = waiting.iter().copied().filter(|waiting| waiting.is_due).collect();
        let wanted = keys(&due);
        let held = request.as_ref().map(|request| request.value.content.items.clone()).unwrap_or_default();
        let mut outcome = Ok(());
        if request.as_ref().is_some_and(|request| request.value.stage != Stage::Open) {
            for behind in due.iter().filter(|waiting| !held.contains(&waiting.key)) {
                self.note(behind, "It waits for the team's open request, to which someone else has committed.").await?;
            }
        } else if due.is_empty() {
            request = self.close(request).await?;
        } else if wanted == held {
            setbacks.clear(group);
        } else if let Some(cause) = setbacks.skip(group, &wanted) {
            outcome = Err(anyhow!(cause));
        } else {
            let branch = request.as_ref().map(|request| request.value.branch.clone());
            match self.rebuild(group, due, request).await {
                Ok(rebuilt) => request = rebuilt,
                Err(error) if error.is::<WriteConflict>() => return Err(error),
                Err(error) => {
                    let has_unwanted = !held.is_subset(&wanted);
                    let failures = setbacks.add(group, wanted, format!("{error:#}"));
                    request = self.store().stored(&branch.unwrap_or_default()).await?;
                    if has_unwanted && failures >= MOST_FAILURES {
                        request = self.close(request).await?;
                    }
                    outcome = Err(error);
                }
            }
        }
        // After a failure too, since the text warns of edits that are no longer wanted.
        match request.filter(|request| !request.value.content.items.is_empty()) {
            Some(request) => {
                let published = self.publish(request, waiting, outcome.is_ok()).await;
                outcome.and(published)
            }
            None => outcome,
        }
    }

    async fn close(&self, request: Option<Stored<Request>>) -> Result<Option<Stored<Request>>> {
        let Some(mut request) = request else { return Ok(None) };
        request.value.stage = Stage::Closing;
        self.save(&mut request, Batch::default()).await?;
        self.follow(request).await
    }

    async fn trial(&self, commit: &str, items: &[&Waiting]) -> Result<Trial> {
        let items: Vec<_> = items.iter().map(|waiting| &waiting.item).collect();
        self.service.repositories.try_edits(self.repository, commit, &items).await
    }

    /// Every edit is proved on the newest commit, and made on the one that the branch began at.
    async fn rebuild(
        &self,
        group: &Group,
        due: Vec<&Waiting>,
        request: Option<Stored<Request>>,
    ) -> Result<Option<Stored<Request>>> {
        let Some(newest) = self.repository.forge.branches.head(&group.base).await?.map(|head| head.sha) else {
            let reason =
                format!("The repository has no branch {}, and a tag or a commit takes no request.", group.base);
            for waiting in due {
                self.set_aside(waiting, Some(&reason)).await?;
            }
            return self.close(request).await;
        };
        let mut trial = self.trial(&newest, &due).await?;
        // A base that is broken for a while is no reason to take back what is under review.
        let mut held = request.iter().flat_map(|request| &request.value.content.items);
        let is_missed =
            |key: &&ItemKey| trial.unrendered.contains(&key.workload) && due.iter().any(|one| one.key == **key);
        if let Some(key) = held.find(is_missed) {
            bail!("the files of branch {} do not render {}", group.base, key.workload);
        }
        let mut edited = Vec::new();
        for (waiting, edit) in due.into_iter().zip(&trial.edits) {
            if edit.files.is_empty() {
                self.set_aside(waiting, edit.declined.as_deref()).await?;
            } else {
                edited.push(waiting);
            }
        }
        let mut request = match request {
            _ if edited.is_empty() => return self.close(request).await,
            Some(request) if request.value.content.items == keys(&edited) => return Ok(Some(request)),
            Some(request) => request,
            None => Stored { value: self.new_request(group, &newest), revision: 0 },
        };
        if request.value.base_commit != newest {
            let older = self.trial(&request.value.base_commit, &edited).await?;
            let proved = trial.edits.iter().filter(|edit| !edit.files.is_empty());
            if !older.edits.iter().eq(proved) {
                // The branch is too old for these edits. The next pass opens a request in its place.
                return self.close(Some(request)).await;
            }
            trial = older;
        }
        self.push(&mut request, &trial.checkout, &edited).await?;
        self.follow(request).await
    }

    fn new_request(&self, group: &Group, commit: &str) -> Request {
        let team = group.team.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Request {
            branch: format!("plimsoll/{team}-{:.8}", token()),
            repository: self.repository.url.to_string(),
            group: group.clone(),
            base_commit: commit.into(),
            head: commit.into(),
            content: Content::default(),
            intent: None,
            number: None,
            stage: Stage::Open,
            said: String::new(),
            merged_at: None,
        }
    }

    /// For an item that has no edit. An approved one is still verified if its values arrive.
    async fn set_aside(&self, waiting: &Waiting, declined: Option<&str>) -> Result<()> {
        let reason = declined.unwrap_or("The branch has these values already.");
        if waiting.change.state == ChangeState::Proposed {
            let mut batch = Batch::default();
            batch.put(&Offer::failed(&waiting.item, self.clock().now()));
            return self.take_out(&waiting.key, reason, batch).await;
        }
        let amendment = |item: &mut Item| {
            if declined.is_none() {
                item.request = Some(RequestLink { stage: RequestStage::NotNeeded, url: String::new() });
                item.note = reason.into();
                return Events::new();
            }
            item.delivery = Delivery::Export;
            item.request = None;
            item.note = format!("{reason} Commit the export instead.");
            vec![("request-declined", format!("{}: {reason}", item.workload))]
        };
        self.amend_item(&waiting.key, amendment).await
    }

    /// One commit on top of the branch, after which it differs from its start by the checkout's edits alone.
    async fn push(&self, stored: &mut Stored<Request>, checkout: &Checkout, items: &[&Waiting]) -> Result<()> {
        let branches = &self.repository.forge.branches;
        let request = &mut stored.value;
        let mut content = Content { items: keys(items), ..Content::default() };
        let mut files = Vec::new();
        for path in BTreeSet::from_iter(checkout.originals().keys().chain(request.content.files.keys())) {
            let file = checkout.file(path)?;
            let wanted = file.as_ref().map(|file| digest(&file.text));
            let original = checkout.originals().get(path);
            content.files.extend(original.and(wanted.clone()).map(|digest| (path.clone(), digest)));
            let pushed = request.content.files.get(path).cloned();
            let expected = pushed.or_else(|| original?.as_deref().map(digest));
            if wanted == expected {
                continue;
            }
            // Git's attributes can make an archive's file differ from the commit's.
            let present = branches.file(&request.head, path).await?;
            let found = present.as_ref().map(|file| digest(&String::from_utf8_lossy(&file.bytes)));
            ensure!(found == expected, "{path} on the forge is not as the forge's archive has it");
            files.push(FileChange {
                path: path.clone(),
                version: present.map(|file| file.version),
                is_executable: file.as_ref().is_some_and(|file| file.is_executable),
                text: file.map(|file| file.text),
            });
        }
        let mut batch = Batch::default();
        for Waiting { item, key, group, .. } in items.iter().filter(|one| !request.content.items.contains(&one.key)) {
            // What an undo takes back is what must not be offered again.
            let sizes = if group.undoes.is_some() { Sizes::before(item) } else { Sizes::after(item) };
            batch.put(&Offer { sizes, ..Offer::of(item, key.change) });
        }
        if files.is_empty() {
            request.content = content;
            return self.save(stored, batch).await;
        }
        let token = format!("{:.20}", digest(&format!("{} {content:?}", request.head)));
        let message = format!("{}\n\nPlimsoll-Commit: {token}\n", text::title(&request.group, &content.items));
        request.intent = Some(Intent { token, content });
        self.save(stored, batch).await?;

        let Request { branch, head, .. } = &stored.value;
        match branches.head(branch).await? {
            None => branches.create_branch(branch, head).await?,
            Some(newest) if newest.sha != *head => return Ok(()),
            Some(_) => {}
        }
        branches.commit(branch, head, &message, &files).await
    }

    /// Opens the request or updates its text, and links its items to it. `is_well` clears their notes.
    async fn publish(&self, mut stored: Stored<Request>, waiting: &[&Waiting], is_well: bool) -> Result<()> {
        let requests = &self.repository.forge.requests;
        let request = &mut stored.value;
        let page = text::Page { base_url: &self.service.base_url, prices: self.service.pricing.prices() };
        let text = page.request(request, waiting);
        let said = digest(&format!("{} {}", text.title, text.body));
        let number = match request.number {
            None => requests.open(&request.branch, &request.group.base, &text).await?,
            Some(number) if request.said != said => requests.describe(number, &text).await.map(|()| number)?,
            Some(number) => number,
        };
        if (request.number, &request.said) != (Some(number), &said) {
            request.number = Some(number);
            request.said = said;
            self.save(&mut stored, Batch::default()).await?;
        }
        let link = Some(RequestLink { stage: RequestStage::Open, url: requests.link(number) });
        let is_unlinked = |one: &&&Waiting| one.item.request != link || (is_well && !one.item.note.is_empty());
        for one in waiting.iter().filter(|one| stored.value.content.items.contains(&one.key)).filter(is_unlinked) {
            let amendment = |item: &mut Item| {
                let is_new = std::mem::replace(&mut item.request, link.clone()) != link;
                item.note.clear();
                Events::from_iter(
                    is_new.then(|| ("requested", format!("{}: {}", item.workload, requests.link(number)))),
                )
            };
            self.amend_item(&one.key, amendment).await?;
        }
        Ok(())
    }
}
