//! A Helm release: rendering it, and finding the values that give what is wanted.

mod declared;
mod finding;
mod values_paths;

use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
pub use finding::releases;
use plimsoll_model::WorkloadId;
use serde_json::Value;

use crate::objects::{Goal, Noise, Objects};
use crate::place::{self, Place};
use crate::work_tree::WorkTree;
use crate::{programs, yaml};

/// A release is rendered into this where its namespace is unknown.
const ANY_NAMESPACE: &str = "plimsoll-any-namespace";

pub struct Chart {
    pub name: String,
    /// In the work tree, or absolute where the user has named it.
    pub path: PathBuf,
    /// Those in the work tree.
    files: Vec<PathBuf>,
    /// The keys that its values have at the top, and its subcharts' names.
    sections: Vec<String>,
    defaults: Value,
}

/// Where a release's own values are written.
#[derive(Clone)]
pub enum Home {
    File(PathBuf),
    /// Inside a HelmRelease or an Application, which the manifests with this index render.
    Object {
        manifests: usize,
        id: WorkloadId,
        place: Place,
    },
    /// With the reason.
    Nowhere(String),
}

#[derive(Clone)]
pub struct Release {
    pub chart: Rc<Chart>,
    pub name: String,
    /// Empty where it is unknown.
    pub namespace: String,
    /// The lowest first.
    pub files: Vec<PathBuf>,
    /// These lie above the files.
    pub inline: Value,
    /// `name=value`, above everything.
    pub parameters: Vec<String>,
    pub home: Home,
    /// Whether an object declares it. Otherwise it is a guess that a release in the cluster was made from these files.
    pub is_declared: bool,
    pub objects: Rc<Objects>,
}

impl Release {
    pub fn describe(&self) -> String {
        match &self.home {
            Home::File(file) => file.display().to_string(),
            Home::Object { id, .. } => format!("{} {}", id.kind, id.name),
            Home::Nowhere(_) => format!("chart {}", self.chart.name),
        }
    }

    pub fn render(&self, tree: &mut WorkTree) -> Result<Objects> {
        self.render_with(tree, None).with_context(|| format!("chart {} is not rendered", self.chart.name))
    }

    /// `own` stands in for the values at its home.
    fn render_with(&self, tree: &mut WorkTree, own: Option<&Value>) -> Result<Objects> {
        let copy = tree.stage(&[&self.chart.files[..], &self.files].concat())?;
        let scratch = tempfile::tempdir()?;
        let mut layers: Vec<_> = self.files.iter().map(|file| copy.join(file)).collect();
        // The file that is a home is the last one.
        if own.is_some() && matches!(&self.home, Home::File(home) if self.files.last() == Some(home)) {
            layers.pop();
        }
        for (index, values) in [own, Some(&self.inline)].into_iter().flatten().enumerate() {
            layers.push(scratch.path().join(format!("{index}.json")));
            let values = own.filter(|_| matches!(self.home, Home::Object { .. })).unwrap_or(values);
            std::fs::write(&layers[layers.len() - 1], values.to_string())?;
        }
        let namespace = if self.namespace.is_empty() { ANY_NAMESPACE } else { &self.namespace };
        // A schema can name others by URL, which Helm would fetch.
        let mut arguments: Vec<OsString> =
            ["template", "--skip-tests", "--skip-schema-validation"].map(Into::into).into();
        arguments.push(format!("--namespace={namespace}").into());
        arguments.extend(layers.iter().map(|file| format!("--values=\"{}\"", file.display()).into()));
        arguments.extend(self.parameters.iter().map(|parameter| format!("--set={parameter}").into()));
        arguments.extend(["--".into(), self.name.clone().into(), copy.join(&self.chart.path).into()]);
        let text = programs::helm(copy, &arguments)?;
        Objects::parse(&text.replace(ANY_NAMESPACE, ""), &self.namespace)
    }

    /// What differs when nothing was edited.
    pub fn noise(&self, tree: &mut WorkTree) -> Result<Noise> {
        Ok(self.objects.differences(&self.render(tree)?))
    }

    /// The values to set at its home, each found by rendering with it.
    pub fn values_for(&self, tree: &mut WorkTree, id: &WorkloadId, goals: &[Goal], noise: &Noise) -> Result<Vec<Goal>> {
        let mut own = match &self.home {
            Home::File(file) => yaml::mapping(&tree.read(file)?)?,
            Home::Object { .. } => self.inline.clone(),
            Home::Nowhere(why) => bail!("{why}"),
        };
        let mut merged = self.chart.defaults.clone();
        for file in &self.files {
            json_patch::merge(&mut merged, &yaml::mapping(&tree.read(file)?)?);
        }
        json_patch::merge(&mut merged, &self.inline);

        let object = self.objects.get(id).context("it is there twice")?;
        let mut reached = self.objects.clone();
        let mut chosen = Vec::new();
        for goal in goals {
            if reached.has(id, goal) {
                continue;
            }
            let attempt = |writes: Vec<Goal>| {
                let mut values = own.clone();
                writes.iter().try_for_each(|(place, value)| place::put(&mut values, place, value))?;
                let after = self.render_with(tree, Some(&values)).ok()?;
                let is_proved = after.has(id, goal) && reached.leads_only_to(&after, id, goals, noise);
                is_proved.then_some((writes, values, after))
            };
            let found = values_paths::candidates(&merged, object, goal, goals).into_iter().find_map(attempt);
            let (writes, values, after) = found.with_context(|| {
                format!("no value of chart {} sets {} and nothing else", self.chart.name, place::describe(&goal.0))
            })?;
            chosen.extend(writes);
            own = values;
            reached = Rc::new(after);
        }
        Ok(chosen)
    }
}
