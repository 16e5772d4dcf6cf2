//! The files that a kustomization reads. Kustomize fetches whatever it is pointed at, so each reference is checked.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use plimsoll_cluster::Json;
use serde_json::Value;

use crate::place::{Step, walk};
use crate::work_tree::{WorkTree, folder_of, joined};
use crate::yaml;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// These may name other kustomizations.
const MEMBERS: [&str; 3] = ["resources", "bases", "components"];
/// These hold, or name, the configurations of built-in plugins.
const PLUGINS: [&str; 3] = ["transformers", "generators", "validators"];
/// At any depth, these name files.
const REFERENCES: [&str; 9] =
    ["path", "paths", "files", "env", "envs", "crds", "configurations", "patchesstrategicmerge", "targetfilepath"];
/// Under these, the same words name fields or labels.
const NOT_FILES: [&str; 8] =
    ["fieldspecs", "fields", "metadata", "pairs", "labels", "annotations", "commonlabels", "commonannotations"];

pub fn file_in(tree: &WorkTree, folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| tree.has(file))
}

#[derive(Default)]
pub struct Inputs {
    /// The outermost first.
    pub kustomizations: Vec<PathBuf>,
    /// All of them, kustomizations included.
    pub files: Vec<PathBuf>,
    /// Why it is not rendered. The files that could be found are listed all the same, since they are shared with it.
    pub refusal: Option<String>,
}

impl Inputs {
    pub fn of(tree: &mut WorkTree, kustomization: &Path) -> Self {
        let mut inputs = Self::default();
        let mut waiting = VecDeque::from([kustomization.to_owned()]);
        while let Some(file) = waiting.pop_front() {
            if inputs.kustomizations.contains(&file) {
                continue;
            }
            inputs.kustomizations.push(file.clone());
            inputs.files.push(file.clone());
            let outcome = inputs.add(tree, &file, &mut waiting);
            inputs.note(outcome.with_context(|| format!("{} is not rendered", file.display())));
        }
        inputs
    }

    fn note(&mut self, outcome: Result<()>) {
        self.refusal = self.refusal.take().or(outcome.err().map(|error| format!("{error:#}")));
    }

    fn add(&mut self, tree: &mut WorkTree, file: &Path, waiting: &mut VecDeque<PathBuf>) -> Result<()> {
        let folder = folder_of(file);
        let mut documents = yaml::values(&tree.read(file)?)?;
        ensure!(documents.len() <= 1, "it has several documents");
        let kustomization = documents.pop().unwrap_or_default();
        let mut outcome = Ok(());
        for member in listed(&kustomization, &MEMBERS) {
            match joined(folder, member).and_then(|path| file_in(tree, &path)) {
                Some(inner) if !is_remote(member) => waiting.push_back(inner),
                _ => outcome = outcome.and(self.add_file(tree, folder, member).map(drop)),
            }
        }
        outcome?;
        self.add_references(tree, folder, &kustomization)?;
        for plugin in listed(&kustomization, &PLUGINS) {
            let text = match plugin.contains('\n') {
                true => plugin.to_owned(),
                false => self.add_file(tree, folder, plugin).and_then(|file| tree.read(&file))?,
            };
            for configuration in yaml::values(&text)? {
                let is_built_in = configuration["apiVersion"] == "builtin" && !configuration.kind().contains("Helm");
                ensure!(is_built_in, "it needs the plugin {}", configuration.kind());
                self.add_references(tree, folder, &configuration)?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, tree: &WorkTree, folder: &Path, reference: &str) -> Result<PathBuf> {
        let file = joined(folder, reference).filter(|file| tree.has(file) && !is_remote(reference));
        // A URL may hold a credential.
        let shown = reference.rsplit('@').next().unwrap_or_default();
        let file = file.with_context(|| format!("{shown} is remote, a link, or not in the work tree"))?;
        self.files.push(file.clone());
        Ok(file)
    }

    fn add_references(&mut self, tree: &WorkTree, folder: &Path, document: &Value) -> Result<()> {
        let mut references = Vec::new();
        walk(document, &mut Vec::new(), &mut |place, value| {
            let keys: Vec<_> = place.iter().filter_map(folded_key).collect();
            let names_file = keys.last().is_some_and(|key| REFERENCES.contains(&key.as_str()))
                && !keys.iter().any(|key| NOT_FILES.contains(&key.as_str()));
            // Some of these take a patch itself in place of its file.
            let is_inline = |text: &str| text.contains('\n') || text.starts_with('{');
            let reference = value.as_str().filter(|text| names_file && !is_inline(text));
            // A generator's file may be written `key=path`.
            references.extend(
                reference.map(|text| text.split_once('=').filter(|_| !is_remote(text)).map_or(text, |it| it.1)),
            );
        });
        references.into_iter().try_for_each(|reference| self.add_file(tree, folder, reference).map(drop))
    }
}

/// Kustomize takes its fields in any case, by Unicode's folding.
fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

fn folded_key(step: &Step) -> Option<String> {
    match step {
        Step::Key(key) => Some(folded(key)),
        _ => None,
    }
}

fn listed<'a>(kustomization: &'a Value, fields: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let entries = kustomization.as_object().into_iter().flatten();
    let lists = entries.filter(|(key, _)| fields.contains(&folded(key).as_str()));
    lists.flat_map(|(_, list)| list.items()).map(Json::text)
}

/// Even where a folder of that name is there.
fn is_remote(reference: &str) -> bool {
    reference.contains([':', '@']) || reference.to_lowercase().starts_with("github.com")
}
