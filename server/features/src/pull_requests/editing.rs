//! Trying items' edits on a copy of one commit.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_changes::Item;
use plimsoll_cluster::Address;
use plimsoll_engine::inventory::Workload;
use plimsoll_git::checkout::Checkout;
use plimsoll_git::{Edited, Outcome, Part, Wish};
use plimsoll_model::{EditPreview, GitSource, Target, WorkloadId};

use super::options::Repository;
use super::repositories::{Repositories, holder_of};
use crate::sizing::wishes::{live_release, parts};

pub struct Trial {
    pub checkout: Checkout,
    /// In the order of the items.
    pub edits: Vec<EditPreview>,
    /// Those that were not even rendered, which a passing fault can cause too.
    pub unrendered: BTreeSet<WorkloadId>,
}

/// A folder, and the values files that go with it.
fn place(source: &GitSource) -> (&str, &[String]) {
    (&source.path, &source.values)
}

impl Repositories {
    fn wish(&self, target: &Target, parts: Vec<Part>) -> Wish {
        let release = live_release(&self.instance.cache.read(), &Address::from(target));
        Wish { object: target.id.clone(), release, choices: vec![parts], refusal: None }
    }

    /// Others that the same files may render. They want no change, so an edit that would reach them is declined.
    async fn bystanders(&self, source: &GitSource, items: &[&Item]) -> Result<Vec<Wish>> {
        let results = self.instance.results()?;
        let workloads = &results.inventory.workloads;
        let chart_of = |workload: &Workload| workload.labels.get("helm.sh/chart").cloned();
        let own: BTreeSet<_> = items.iter().map(|item| &item.target.id).collect();
        let names: BTreeSet<_> = own.iter().map(|id| (&id.kind, &id.name)).collect();
        let charts: BTreeSet<_> = items.iter().filter_map(|item| chart_of(workloads.get(&item.workload)?)).collect();
        let mut wishes = Vec::new();
        for workload in workloads.values() {
            let Some(holder) = holder_of(workload).filter(|holder| !own.contains(&holder.id)) else { continue };
            let is_alike = names.contains(&(&holder.id.kind, &holder.id.name))
                || chart_of(workload).is_some_and(|chart| charts.contains(&chart));
            let is_there = |other: GitSource| other.repository == source.repository && place(&other) == place(source);
            if is_alike && self.source_of(workload).await.is_ok_and(is_there) {
                wishes.push(self.wish(&holder, vec![Part::Fields(holder.id.clone(), Vec::new())]));
            }
        }
        Ok(wishes)
    }

    pub(super) async fn try_edits(&self, repository: &Repository, commit: &str, items: &[&Item]) -> Result<Trial> {
        let mut by_place = BTreeMap::<_, (GitSource, Vec<&Item>)>::new();
        for (item, source) in items.iter().filter_map(|item| Some((*item, item.source.as_ref()?))) {
            by_place.entry(place(source)).or_insert_with(|| (source.clone(), Vec::new())).1.push(item);
        }
        let archive = repository.forge.branches.archive(commit).await?;
        let mut checkout = tokio::task::spawn_blocking(move || Checkout::unpack(archive)).await??;
        let mut edits = BTreeMap::new();
        let mut unrendered = BTreeSet::new();
        for (source, here) in by_place.into_values() {
            let mut wishes: Vec<_> = here.iter().map(|item| self.wish(&item.target, parts(item))).collect();
            wishes.extend(self.bystanders(&source, &here).await?);
            let charts = repository.charts.clone();
            let editing = tokio::task::spawn_blocking(move || {
                let edited = checkout.edit(&source.path, &source.values, &charts, &wishes);
                (checkout, edited)
            });
            let edited;
            (checkout, edited) = editing.await?;
            let reports = edited.as_ref().map_or(&[][..], |edited| &edited.reports);
            let missed = here.iter().filter(|item| reports.iter().all(|report| report.object != item.target.id));
            unrendered.extend(missed.map(|item| item.workload.clone()));
            edits.extend(here.iter().map(|item| (&item.workload, edit_of(item, &edited))));
        }
        let edits = items.iter().filter_map(|item| edits.get(&item.workload).cloned()).collect();
        Ok(Trial { checkout, edits, unrendered })
    }
}

fn edit_of(item: &Item, edited: &Result<Edited>) -> EditPreview {
    let files = edited.as_ref().map_err(|error| format!("{error:#}")).and_then(|edited| {
        match (edited.reports.iter().find(|report| report.object == item.target.id), edited.problems.first()) {
            (Some(report), _) if report.outcome == Outcome::Declined => Err(report.reason.clone()),
            (Some(report), _) => Ok(report.files.iter().map(|file| file.display().to_string()).collect()),
            (None, Some(problem)) => Err(format!("the files do not render it, and {problem}")),
            (None, None) => Err("the files do not render it".into()),
        }
    });
    let declined =
        files.as_ref().err().map(|why| format!("It cannot be edited in Git: {}.", why.trim_end_matches('.')));
    EditPreview { workload: item.workload.clone(), files: files.unwrap_or_default(), declined }
}

impl Trial {
    /// Without the lines around the edits, which whoever asks may have no right to read.
    pub fn diff(&self) -> Result<String> {
        let mut diff = String::new();
        for (path, original) in self.checkout.originals() {
            let text = self.checkout.file(path)?.map(|file| file.text).unwrap_or_default();
            let lines = similar::TextDiff::from_lines(original.as_deref().unwrap_or_default(), text.as_str());
            diff += &format!(" # {path}{}\n", if original.is_none() { " (new)" } else { "" });
            diff += &lines.unified_diff().context_radius(0).missing_newline_hint(false).to_string();
        }
        Ok(diff)
    }
}
