//! Sorts a work tree's YAML into what it is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use plimsoll_cluster::Json;
use serde_json::Value;

use crate::kustomization::{self, Inputs};
use crate::manifests::Manifests;
use crate::objects::Objects;
use crate::work_tree::{WorkTree, folder_of, joined};
use crate::yaml;

#[derive(Default)]
pub struct Survey {
    /// Each plain file, and each kustomization that is deployed as it is.
    pub manifests: Vec<Manifests>,
    /// How many environments read each of their files.
    pub readers: BTreeMap<PathBuf, usize>,
    /// Their folders. Subcharts are left out.
    pub charts: Vec<PathBuf>,
    /// Mappings that are no objects, and so may be a chart's values.
    pub values_files: BTreeMap<PathBuf, Value>,
    /// The objects of each file that has a HelmRelease or an Application.
    pub declarations: BTreeMap<PathBuf, Objects>,
    /// What under the directory could not be read or rendered.
    pub problems: BTreeSet<String>,
}

/// The folders that an object of Flux or Argo CD deploys, once for each environment.
fn deployed_by(object: &Value) -> Vec<PathBuf> {
    let (spec, environments) = match object.kind() {
        "Kustomization" | "Application" => (&object["spec"], 1),
        "ApplicationSet" => (&object["spec"]["template"]["spec"], 2),
        _ => return Vec::new(),
    };
    let sources = [spec, &spec["source"]].into_iter().chain(spec["sources"].items());
    let folders = sources.filter_map(|source| joined(Path::new(""), source["path"].as_str()?.trim_start_matches('/')));
    folders.flat_map(|folder| vec![folder; environments]).collect()
}

impl Survey {
    pub fn of(tree: &mut WorkTree) -> Result<Self> {
        let files = tree.files_under(Path::new(""));
        let is_named = |file: &Path, names: &[&str]| names.iter().any(|name| file.ends_with(name));
        let charts: Vec<_> =
            files.iter().filter(|file| is_named(file, &["Chart.yaml"])).map(|file| folder_of(file)).collect();
        let is_subchart = |folder: &Path| charts.iter().any(|chart| folder.starts_with(chart.join("charts")));
        let charts: Vec<_> =
            charts.iter().filter(|chart| !is_subchart(chart)).map(|chart| chart.to_path_buf()).collect();
        let chart_parts = ["templates", "charts", "crds", "ci", "tests", "Chart.yaml", "values.yaml"];
        let of_charts: BTreeSet<_> = charts.iter().flat_map(|chart| chart_parts.map(|part| chart.join(part))).collect();

        let mut survey = Self { charts, ..Self::default() };
        let mut overlays = Vec::new();
        let mut plain = Vec::new();
        let mut deployed = Vec::new();
        for file in files.iter().filter(|file| !file.ancestors().any(|part| of_charts.contains(part))) {
            if is_named(file, &kustomization::FILE_NAMES) {
                overlays.push(Inputs::of(tree, file));
            } else if file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml" || ending == "json") {
                match survey.sort(tree, file, &mut deployed) {
                    Ok(has_objects) => plain.extend(has_objects.then_some(file)),
                    Err(error) if file.starts_with(&tree.directory) => {
                        survey.problems.insert(format!("{} is not read: {error:#}", file.display()));
                    }
                    Err(_) => {}
                }
            }
            ensure!(!tree.is_too_large(), "the work tree has too much YAML to tell what is shared");
        }
        survey.add_manifests(tree, overlays, &plain, &deployed);
        Ok(survey)
    }

    /// Returns whether the file has objects.
    fn sort(&mut self, tree: &mut WorkTree, file: &Path, deployed: &mut Vec<PathBuf>) -> Result<bool> {
        let text = tree.read(file)?;
        let is_json = file.extension().is_some_and(|ending| ending == "json");
        if is_json && !text.contains("\"apiVersion\"") {
            return Ok(false);
        }
        let documents = yaml::values(&text)?;
        if !documents.iter().any(|document| document["apiVersion"].is_string()) {
            let values = yaml::mapping(&text)?;
            self.values_files.extend((documents.len() <= 1 && values.is_object()).then(|| (file.to_owned(), values)));
            return Ok(false);
        }
        deployed.extend(documents.iter().flat_map(deployed_by));
        if documents.iter().any(|document| ["HelmRelease", "Application"].contains(&document.kind())) {
            self.declarations.insert(file.to_owned(), Objects::parse(&text, "")?);
        }
        Ok(true)
    }

    fn add_manifests(&mut self, tree: &mut WorkTree, overlays: Vec<Inputs>, plain: &[&PathBuf], deployed: &[PathBuf]) {
        let members: BTreeSet<_> = overlays.iter().flat_map(|inputs| inputs.files[1..].to_vec()).collect();
        let mut all = Vec::new();
        for inputs in overlays {
            let file = &inputs.kustomizations[0];
            let deployers = deployed.iter().filter(|folder| *folder == folder_of(file)).count();
            let read = tree.read(file).and_then(|text| yaml::mapping(&text));
            let is_component = read.is_ok_and(|kustomization| kustomization.kind() == "Component");
            if deployers > 0 || !(members.contains(file) || is_component) {
                all.push((folder_of(file).to_owned(), inputs, deployers));
            }
        }
        // A file beside a kustomization that does not list it is not deployed.
        let is_loose = |file: &Path| !members.contains(file) && kustomization::file_in(tree, folder_of(file)).is_none();
        for &file in plain.iter().filter(|file| is_loose(file)) {
            let deployers = deployed.iter().filter(|folder| *folder == folder_of(file)).count();
            all.push((file.clone(), Inputs { files: vec![file.clone()], ..Inputs::default() }, deployers));
        }
        self.values_files.retain(|file, _| !members.contains(file));
        for (path, Inputs { kustomizations, files, refusal }, deployers) in all {
            for file in BTreeSet::from_iter(&files) {
                *self.readers.entry(file.clone()).or_default() += deployers.max(1);
            }
            if !files.iter().any(|file| file.starts_with(&tree.directory)) {
                continue;
            }
            let mut manifests = Manifests { path, kustomizations, files, objects: Rc::default() };
            match refusal.map_or_else(|| manifests.render(tree), |why| Err(anyhow::anyhow!(why))) {
                Ok(objects) => {
                    manifests.objects = Rc::new(objects);
                    self.manifests.push(manifests);
                }
                Err(error) => drop(self.problems.insert(format!("{error:#}"))),
            }
        }
    }
}
