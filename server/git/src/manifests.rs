//! A plain file or a kustomization: rendering it, and editing it until it renders what is wanted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use plimsoll_model::WorkloadId;

use crate::objects::{Goal, Noise, Objects};
use crate::work_tree::{Edits, WorkTree};
use crate::{patching, place, programs};

const MOST_TRIES: usize = 12;

#[derive(Clone)]
pub struct Manifests {
    /// The file, or the kustomization's folder.
    pub path: PathBuf,
    /// The outermost first. Empty for a plain file.
    pub kustomizations: Vec<PathBuf>,
    pub files: Vec<PathBuf>,
    pub objects: Rc<Objects>,
}

impl Manifests {
    pub fn render(&self, tree: &mut WorkTree) -> Result<Objects> {
        let text = match self.kustomizations.is_empty() {
            true => tree.read(&self.path),
            false => tree.stage(&self.files).and_then(|copy| programs::kustomize(copy, &self.path)),
        };
        text.and_then(|text| Objects::parse(&text, "")).with_context(|| format!("{} is not rendered", self.name()))
    }

    pub fn name(&self) -> String {
        Path::new(".").join(&self.path).display().to_string()
    }

    /// A base is meant for every environment, even while it has one.
    fn is_of_base(&self, file: &Path) -> bool {
        let shared = self.path.components().zip(file.components()).take_while(|(a, b)| a == b).count();
        file.iter().skip(shared).any(|name| name == "base" || name == "bases")
    }

    /// `readers` says how many environments read each file. On an error the work tree may hold part of the edit.
    pub fn edit(
        &mut self,
        tree: &mut WorkTree,
        readers: &BTreeMap<PathBuf, usize>,
        id: &WorkloadId,
        goals: &[Goal],
    ) -> Result<()> {
        for goal in goals {
            if self.objects.has(id, goal) {
                continue;
            }
            let is_editable = |file: &&PathBuf| {
                file.starts_with(&tree.directory) && readers.get(*file) <= Some(&1) && !self.is_of_base(file)
            };
            let files: Vec<_> = self.files.iter().filter(is_editable).cloned().collect();
            if files.is_empty() {
                bail!("its files under the folder are a base, or are shared with another environment");
            }
            let object = self.objects.get(id).context("it is there twice")?;
            let mut tries = patching::in_place(tree, &files, object, goal, MOST_TRIES);
            tries.extend(patching::new_patches(tree, &self.kustomizations, &files, object, goal));
            if !self.take_first_proved(tree, tries, id, goal, goals)? {
                let field = place::describe(&goal.0);
                bail!("no edit changes {field} and nothing else, as where an anchor shares it");
            }
        }
        Ok(())
    }

    fn take_first_proved(
        &mut self,
        tree: &mut WorkTree,
        tries: Vec<Edits>,
        id: &WorkloadId,
        goal: &Goal,
        goals: &[Goal],
    ) -> Result<bool> {
        let kept = tree.edits().clone();
        for edits in tries {
            let mut edited = self.clone();
            edited.files.extend(edits.keys().filter(|file| !self.files.contains(file)).cloned());
            tree.set_edits(kept.clone().into_iter().chain(edits).collect())?;
            if let Ok(after) = edited.render(tree)
                && after.has(id, goal)
                && self.objects.leads_only_to(&after, id, goals, &Noise::new())
            {
                *self = Self { objects: Rc::new(after), ..edited };
                return Ok(true);
            }
        }
        Ok(false)
    }
}
