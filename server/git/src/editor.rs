//! Finds where each wish's object comes from, and edits it there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use plimsoll_model::WorkloadId;
use serde::Serialize;

use crate::helm::{self, Home, Release};
use crate::manifests::Manifests;
use crate::objects::{Goal, Objects};
use crate::survey::Survey;
use crate::wish::{Part, Wish};
use crate::work_tree::WorkTree;
use crate::{place, yaml};

const LONGEST_EDITING: Duration = Duration::from_secs(900);

#[derive(Clone, Default)]
pub struct EditOptions {
    /// Folders or archives, for charts that are not in the work tree.
    pub charts: Vec<PathBuf>,
    /// The values files that a chart is installed with, the lowest first.
    pub values: Vec<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Edited,
    /// The files have the values already.
    Unchanged,
    Declined,
}

#[derive(Debug, Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub object: WorkloadId,
    pub outcome: Outcome,
    pub files: Vec<PathBuf>,
    /// Why it was declined, or why a lesser choice was made.
    pub reason: String,
}

/// Nothing is written until it is saved.
pub struct Edited {
    /// For each wish whose object the files have.
    pub reports: Vec<Report>,
    /// What could not be read or rendered.
    pub problems: BTreeSet<String>,
    tree: WorkTree,
}

impl Edited {
    pub fn diff(&self) -> String {
        self.tree.diff()
    }

    /// Each edited file, with its bytes from before, if it had any, and its new text.
    pub fn files(&self) -> impl Iterator<Item = (&Path, Option<&[u8]>, &str)> {
        self.tree.edits().iter().map(|(file, text)| (file.as_path(), self.tree.as_read(file), text.as_str()))
    }

    pub fn save(&self) -> Result<()> {
        self.tree.save()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Manifests(usize),
    Release(usize),
}

#[derive(Clone)]
struct Sources {
    manifests: Vec<Manifests>,
    releases: Vec<Release>,
}

struct Editor {
    tree: WorkTree,
    readers: BTreeMap<PathBuf, usize>,
    sources: Sources,
    /// For files that do not say where they are installed: what in the cluster each could be the source of.
    claims: BTreeMap<String, BTreeSet<String>>,
}

pub fn edit(directory: &Path, options: &EditOptions, wishes: &[Wish]) -> Result<Edited> {
    let mut tree = WorkTree::open(directory)?;
    let mut survey = Survey::of(&mut tree)?;
    let live = wishes.iter().filter_map(|wish| wish.release.as_ref()).collect();
    let releases = helm::releases(&mut tree, &mut survey, &live, &options.charts, &options.values)?;
    let Survey { manifests, readers, problems, .. } = survey;
    let mut editor = Editor { tree, readers, sources: Sources { manifests, releases }, claims: BTreeMap::new() };
    for wish in wishes {
        editor.claim(wish);
    }
    let deadline = Instant::now() + LONGEST_EDITING;
    let mut reports = Vec::new();
    for wish in wishes {
        if editor.sources.having(&wish.object).next().is_some() {
            reports.push(editor.grant(wish, deadline)?);
        }
    }
    Ok(Edited { reports, problems, tree: editor.tree })
}

impl Sources {
    fn objects(&self, origin: Origin) -> &Objects {
        match origin {
            Origin::Manifests(index) => &self.manifests[index].objects,
            Origin::Release(index) => &self.releases[index].objects,
        }
    }

    fn describe(&self, origin: Origin) -> String {
        match origin {
            Origin::Manifests(index) => self.manifests[index].name(),
            Origin::Release(index) => self.releases[index].describe(),
        }
    }

    /// Each source that renders the object, with the id that it has there.
    fn having(&self, live: &WorkloadId) -> impl Iterator<Item = (Origin, WorkloadId)> {
        let origins =
            (0..self.manifests.len()).map(Origin::Manifests).chain((0..self.releases.len()).map(Origin::Release));
        origins.filter_map(|origin| Some((origin, self.objects(origin).find(live)?)))
    }

    fn goals(&self, origin: Origin, id: &WorkloadId, part: &Part) -> Result<Vec<Goal>> {
        let object = self.objects(origin).get(id).ok_or_else(|| "it is there twice".to_owned());
        object.and_then(|object| part.goals(object)).map_err(|why| anyhow!("{} differs: {why}", self.describe(origin)))
    }

    /// What could have several claimants, and this one's name. `None` where the source says where it is installed.
    fn claim_on(&self, origin: Origin, id: &WorkloadId, live: &WorkloadId) -> Option<(String, String)> {
        let source = self.describe(origin);
        match origin {
            Origin::Release(index) if !self.releases[index].is_declared => {
                Some((source, format!("release {}/{}", live.namespace, self.releases[index].name)))
            }
            _ => id.namespace.is_empty().then(|| (format!("{source} {id}"), live.to_string())),
        }
    }

    /// Of the sources whose values are the cluster's, those that say most surely that the object is theirs.
    fn likeliest(&self, part: &Part) -> Result<Vec<(Origin, WorkloadId)>> {
        let mut first_difference = None;
        let mut fitting = Vec::new();
        for (origin, id) in self.having(part.object()) {
            match self.goals(origin, &id, part) {
                Ok(_) => fitting.push((origin, id)),
                Err(difference) => first_difference = first_difference.or(Some(difference)),
            }
        }
        let doubt = |(origin, id): &(Origin, WorkloadId)| {
            (id.namespace.is_empty(), matches!(origin, Origin::Release(index) if !self.releases[*index].is_declared))
        };
        // One that names the namespace and differs is a change on its way, and no reason to edit another.
        let least = self.having(part.object()).map(|source| doubt(&source)).min();
        fitting.retain(|source| Some(doubt(source)) == least);
        if fitting.is_empty() {
            return Err(first_difference.unwrap_or_else(|| anyhow!("{} is not in these files", part.object())));
        }
        Ok(fitting)
    }
}

impl Editor {
    fn claim(&mut self, wish: &Wish) {
        let own_parts = wish.choices.iter().filter_map(|parts| parts.first());
        let fitting = own_parts.flat_map(|part| self.sources.likeliest(part).unwrap_or_default());
        // Every release of a chart reads its defaults, whatever it sets above them.
        let reads_defaults = |(origin, id): &(Origin, WorkloadId)| {
            !id.namespace.is_empty()
                && matches!(origin, Origin::Release(index) if self.sources.releases[*index].files.is_empty())
        };
        for (origin, id) in fitting.chain(self.sources.having(&wish.object).filter(reads_defaults)) {
            if let Some((source, claimant)) = self.sources.claim_on(origin, &id, &wish.object) {
                self.claims.entry(source).or_default().insert(claimant);
            }
        }
    }

    fn grant(&mut self, wish: &Wish, deadline: Instant) -> Result<Report> {
        let report = |outcome, files, reason| Report { object: wish.object.clone(), outcome, files, reason };
        let is_late = Instant::now() > deadline;
        let too_late = is_late.then(|| "the time for editing is up, so run it again".to_owned());
        if let Some(reason) = wish.refusal.clone().or(too_late) {
            return Ok(report(Outcome::Declined, Vec::new(), reason));
        }
        let mut reason = None;
        for parts in &wish.choices {
            let kept_edits = self.tree.edits().clone();
            let kept_sources = self.sources.clone();
            match parts.iter().try_for_each(|part| self.write(part)) {
                Ok(()) => {
                    let changed = self.tree.edits().iter().filter(|(file, text)| kept_edits.get(*file) != Some(text));
                    let files: Vec<_> = changed.map(|(file, _)| file.clone()).collect();
                    let outcome = if files.is_empty() { Outcome::Unchanged } else { Outcome::Edited };
                    let note = reason.map(|why| format!("its HPA is left as it is: {why}"));
                    return Ok(report(outcome, files, note.unwrap_or_default()));
                }
                Err(why) => reason = reason.or(Some(format!("{why:#}"))),
            }
            self.tree.set_edits(kept_edits)?;
            self.sources = kept_sources;
        }
        Ok(report(Outcome::Declined, Vec::new(), reason.unwrap_or_default()))
    }

    fn write(&mut self, part: &Part) -> Result<()> {
        let sources = &self.sources;
        let fitting = sources.likeliest(part)?;
        let (origin, id) = fitting[0].clone();
        let goals = sources.goals(origin, &id, part)?;
        let names: BTreeSet<_> = fitting.iter().map(|(origin, _)| sources.describe(*origin)).collect();
        let is_done =
            |(origin, id): &(Origin, WorkloadId)| sources.goals(*origin, id, part).is_ok_and(|goals| goals.is_empty());
        if fitting.iter().any(is_done) {
            return Ok(());
        }
        let is_one = names.len() == 1 && (fitting.len() == 1 || sources.claim_on(origin, &id, part.object()).is_some());
        ensure!(is_one, "it could come from {}: name one's folder, or its --values", listed(&names));
        let claimants = sources.claim_on(origin, &id, part.object()).and_then(|(source, _)| self.claims.get(&source));
        if let Some(claimants) = claimants.filter(|claimants| claimants.len() > 1) {
            bail!("{} could be the source of {}: name a --namespace", sources.describe(origin), listed(claimants));
        }
        match origin {
            Origin::Manifests(index) => self.sources.manifests[index].edit(&mut self.tree, &self.readers, &id, &goals),
            Origin::Release(index) => self.write_values(index, &id, &goals),
        }
    }

    fn write_values(&mut self, index: usize, id: &WorkloadId, goals: &[Goal]) -> Result<()> {
        let tree = &mut self.tree;
        let release = &mut self.sources.releases[index];
        let noise = release.noise(tree)?;
        let values = release.values_for(tree, id, goals, &noise)?;
        match &release.home {
            Home::File(file) => {
                let mut text = tree.read(file)?;
                for (place, value) in &values {
                    let cannot = || format!("an anchor shares {} in {}", place::describe(place), file.display());
                    let edited =
                        if value.is_null() { yaml::remove(&text, 0, place) } else { yaml::set(&text, 0, place, value) };
                    text = edited.with_context(cannot)?;
                }
                let mut edits = tree.edits().clone();
                edits.insert(file.clone(), text);
                tree.set_edits(edits)?;
            }
            Home::Object { manifests, id, place } => {
                let manifests = &mut self.sources.manifests[*manifests];
                // Of two for one place, the later holds.
                let mut inside: Vec<Goal> = Vec::new();
                for (below, value) in values {
                    let whole = [&place[..], &below].concat();
                    inside.retain(|(other, _)| *other != whole);
                    inside.push((whole, value));
                }
                manifests.edit(tree, &self.readers, id, &inside)?;
                let inline = manifests.objects.get(id).and_then(|object| place::get(object, place));
                release.inline = inline.cloned().unwrap_or(serde_json::json!({}));
            }
            Home::Nowhere(why) => bail!("{why}"),
        }
        let after = release.render(tree)?;
        let is_proved =
            goals.iter().all(|goal| after.has(id, goal)) && release.objects.leads_only_to(&after, id, goals, &noise);
        ensure!(is_proved, "with its values edited, chart {} renders something else", release.chart.name);
        release.objects = Rc::new(after);
        Ok(())
    }
}

fn listed(names: &BTreeSet<String>) -> String {
    Vec::from_iter(names.iter().take(5).cloned()).join(" or ")
}
