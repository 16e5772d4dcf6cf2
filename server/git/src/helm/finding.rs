//! Which releases a work tree describes, and where each keeps values that are its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use plimsoll_cluster::Json;
use serde_json::{Value, json};

use super::declared::{self, Declared};
use super::{Chart, Home, Release};
use crate::survey::Survey;
use crate::wish::LiveRelease;
use crate::work_tree::{WorkTree, folder_of, joined};
use crate::{programs, yaml};

/// Each takes a rendering.
const MOST_GUESSES: usize = 2_000;
/// A values file whose name has one of these is for every environment.
const COMMON_WORDS: [&str; 6] = ["common", "base", "default", "defaults", "global", "shared"];

/// Any other mapping may be some program's configuration, whose keys a chart happens to have too.
fn is_named_as_values(file: &Path) -> bool {
    let is_for_environments = |name| ["env", "envs", "environments", "clusters"].iter().any(|usual| name == *usual);
    file.to_string_lossy().contains("values") || folder_of(file).iter().any(is_for_environments)
}

impl Chart {
    fn new(path: PathBuf, files: Vec<PathBuf>, description: &Value, defaults: Value) -> Self {
        let subcharts = description["dependencies"].items().iter();
        let subcharts =
            subcharts.map(|subchart| subchart["alias"].as_str().unwrap_or(subchart["name"].text()).to_owned());
        let keys = defaults.as_object().into_iter().flatten().map(|(key, _)| key.clone());
        Self {
            name: description["name"].text().into(),
            path,
            files,
            sections: keys.chain(subcharts).collect(),
            defaults,
        }
    }

    fn in_tree(tree: &mut WorkTree, folder: &Path) -> Result<Self> {
        let values = folder.join("values.yaml");
        let defaults = if tree.has(&values) { yaml::mapping(&tree.read(&values)?)? } else { json!({}) };
        let description = yaml::mapping(&tree.read(&folder.join("Chart.yaml"))?)?;
        Ok(Self::new(folder.to_owned(), tree.files_under(folder), &description, defaults))
    }

    /// A folder or an archive.
    fn named_by_user(path: &Path) -> Result<Self> {
        let path = path.canonicalize()?;
        let show =
            |part: &str| yaml::mapping(&programs::helm(&path, &["show".into(), part.into(), path.clone().into()])?);
        Ok(Self::new(path.clone(), Vec::new(), &show("chart")?, show("values")?))
    }

    fn may_take(&self, file: &Path, values: &Value) -> bool {
        let keys = Vec::from_iter(values.as_object().into_iter().flatten().map(|(key, _)| key));
        let known = keys.iter().filter(|key| self.sections.contains(key)).count();
        let is_hidden = file.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        !is_hidden && known * 2 >= keys.len() && (known > 0 || is_named_as_values(file))
    }
}

struct Finder<'a> {
    tree: &'a mut WorkTree,
    survey: &'a mut Survey,
    charts: Vec<Rc<Chart>>,
}

/// `charts` and `values` are those that the user has named.
pub fn releases(
    tree: &mut WorkTree,
    survey: &mut Survey,
    live: &BTreeSet<&LiveRelease>,
    charts: &[PathBuf],
    values: &[PathBuf],
) -> Result<Vec<Release>> {
    let named = |path: &PathBuf| Chart::named_by_user(path).with_context(|| format!("cannot read {}", path.display()));
    let mut all: Vec<_> = charts.iter().map(named).collect::<Result<_>>()?;
    for folder in survey.charts.iter() {
        match Chart::in_tree(tree, folder) {
            Ok(chart) if all.iter().any(|named| named.path.is_absolute() && named.name == chart.name) => {}
            Ok(chart) => all.push(chart),
            Err(error) => drop(survey.problems.insert(format!("{} is not read: {error:#}", folder.display()))),
        }
    }
    let values: Vec<_> = values.iter().map(|file| tree.relative(file)).collect::<Result<_>>()?;
    let mut finder = Finder { tree, survey, charts: all.into_iter().map(Rc::new).collect() };
    let mut releases = finder.declared();
    releases.extend(finder.guessed(&releases, live, &values)?);
    Ok(finder.rendered(releases))
}

impl Finder<'_> {
    fn is_inside(&self, file: &Path) -> bool {
        file.starts_with(&self.tree.directory)
    }

    /// Of the whole work tree, since those outside the directory may share its files.
    fn declared(&mut self) -> Vec<Release> {
        let mut found = Vec::new();
        for (manifests, rendered) in self.survey.manifests.iter().enumerate() {
            for (id, object) in rendered.objects.iter() {
                let home =
                    |declared: &Declared| Home::Object { manifests, id: id.clone(), place: declared.place.clone() };
                found.extend(declared::by(object).into_iter().map(|declared| (home(&declared), declared)));
            }
        }
        let is_rendered = |file: &PathBuf| self.survey.manifests.iter().any(|manifests| manifests.files.contains(file));
        for (file, objects) in self.survey.declarations.iter().filter(|(file, _)| !is_rendered(file)) {
            let home = Home::Nowhere(format!("its values belong in {}, which is outside the folder", file.display()));
            found.extend(objects.iter().flat_map(|(_, object)| declared::by(object)).map(|one| (home.clone(), one)));
        }

        let mut releases = Vec::new();
        for (home, Declared { chart, name, namespace, files, inline, parameters, .. }) in found {
            let path = joined(Path::new(""), &chart);
            let by_path = self.charts.iter().find(|known| Some(&known.path) == path.as_ref());
            let Some(chart) = by_path.or(self.charts.iter().find(|known| known.name == chart)).cloned() else {
                if matches!(home, Home::Object { .. }) && !chart.starts_with("./") {
                    let problem = format!("release {name} needs chart {chart}: pull it, and name it with --chart");
                    self.survey.problems.insert(problem);
                }
                continue;
            };
            let objects = Rc::default();
            releases.push(Release {
                chart,
                name,
                namespace,
                files,
                inline,
                parameters,
                home,
                is_declared: true,
                objects,
            });
        }
        let homes: Vec<_> = releases.iter().map(|release| self.own_file(release, &releases)).collect();
        for (release, file) in releases.iter_mut().zip(homes) {
            release.home = file.map_or(release.home.clone(), Home::File);
        }
        releases
    }

    /// The file that a declared release's values are better written to than to its object.
    fn own_file(&self, release: &Release, all: &[Release]) -> Option<PathBuf> {
        let is_inline = matches!(release.home, Home::Object { .. });
        let has_values = release.inline != json!({});
        let defaults = release.chart.path.join("values.yaml");
        let (file, is_shared) = match release.files.last().filter(|file| **file != defaults) {
            _ if release.inline.to_string().contains("resources") => return None,
            Some(file) => (file.clone(), all.iter().filter(|other| other.files.contains(file)).count() > 1),
            None if is_inline && has_values => return None,
            None => {
                let users = all.iter().filter(|other| Rc::ptr_eq(&other.chart, &release.chart)).count();
                (defaults, users > 1 || !self.values_files_of(&release.chart).is_empty())
            }
        };
        // An object that several environments render is one release here.
        let is_declared_once = self.survey.declarations.iter().all(|(file, objects)| {
            let declares =
                objects.iter().flat_map(|(_, object)| declared::by(object)).any(|one| one.name == release.name);
            !declares || self.survey.readers.get(file) <= Some(&1)
        });
        (self.tree.has(&file) && self.is_inside(&file) && !is_shared && is_declared_once).then_some(file)
    }

    fn values_files_of(&self, chart: &Chart) -> Vec<&PathBuf> {
        let is_of_another = |file: &Path| {
            let others =
                self.survey.charts.iter().filter(|other| **other != chart.path && !other.as_os_str().is_empty());
            !file.starts_with(&chart.path) && others.into_iter().any(|other| file.starts_with(other))
        };
        let files = self.survey.values_files.iter();
        files
            .filter(|(file, values)| chart.may_take(file, values) && !is_of_another(file))
            .map(|(file, _)| file)
            .collect()
    }

    /// The stacks of values files that a chart may be installed with. Each file that others build on lies under those.
    fn stacks(&self, chart: &Chart, declared: &[Release]) -> Vec<Vec<PathBuf>> {
        let files = self.values_files_of(chart);
        let builds_on = |upper: &PathBuf, lower: &PathBuf| {
            let stem = lower.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_common = stem == "values" || stem.split(['-', '_', '.']).any(|word| COMMON_WORDS.contains(&word));
            let folder = folder_of(lower);
            let is_common_folder = COMMON_WORDS.iter().any(|word| folder.ends_with(word));
            let is_beside = is_common_folder && upper.starts_with(folder_of(folder)) && !upper.starts_with(folder);
            upper != lower && (is_beside || (is_common && upper.starts_with(folder)))
        };
        let is_own = |file: &&&PathBuf| {
            let is_declared = declared.iter().any(|release| release.files.contains(file));
            let is_values =
                is_named_as_values(file) || self.survey.values_files[**file].to_string().contains("requests");
            let mentions = |chart: &Chart| file.to_string_lossy().contains(&chart.name);
            let is_of_another = !mentions(chart) && self.charts.iter().any(|other| mentions(other));
            self.is_inside(file)
                && is_values
                && !is_of_another
                && !is_declared
                && !files.iter().any(|upper| builds_on(upper, file))
        };
        let stack = |top: &&PathBuf| {
            let mut below: Vec<_> = files.iter().filter(|lower| builds_on(top, lower)).collect();
            below.sort_by_key(|file| file.iter().count());
            below.into_iter().chain([top]).map(|&file| file.clone()).collect()
        };
        let stacks: Vec<_> = files.iter().filter(is_own).map(stack).collect();
        let is_unused = stacks.is_empty() && !declared.iter().any(|release| release.chart.path == chart.path);
        if is_unused && self.is_inside(&chart.path) && !chart.files.is_empty() { vec![Vec::new()] } else { stacks }
    }

    /// Each live release with each stack, for charts that no object declares so.
    fn guessed(&self, declared: &[Release], live: &BTreeSet<&LiveRelease>, named: &[PathBuf]) -> Result<Vec<Release>> {
        let mut releases = Vec::new();
        for chart in &self.charts {
            let stacks = if named.is_empty() { self.stacks(chart, declared) } else { vec![named.to_vec()] };
            // Manifests that were rendered and applied may not name their release.
            let unlabelled = LiveRelease { name: chart.name.to_lowercase(), namespace: String::new(), chart: None };
            let is_of_chart = |name: &String| {
                [&chart.name].into_iter().chain(&chart.sections).any(|known| name.starts_with(known.as_str()))
            };
            let mut installed: BTreeSet<_> = live
                .iter()
                .filter(|release| release.chart.as_ref().is_none_or(is_of_chart))
                .map(|release| (&release.name, &release.namespace))
                .collect();
            installed.insert((&unlabelled.name, &unlabelled.namespace));
            for (files, (name, namespace)) in
                stacks.iter().flat_map(|files| installed.iter().map(move |&one| (files, one)))
            {
                let file = files.last().cloned().unwrap_or(chart.path.join("values.yaml"));
                let other =
                    self.values_files_of(chart).first().filter(|_| files.is_empty()).map(|other| other.display());
                let home = match self.is_inside(&file) && self.tree.has(&file) {
                    _ if let Some(other) = &other => {
                        Home::Nowhere(format!("the chart's own values may be shared with {other}: name its --values"))
                    }
                    true => Home::File(file),
                    false => Home::Nowhere(format!("{} is not a file under the folder", file.display())),
                };
                releases.push(Release {
                    chart: chart.clone(),
                    name: name.clone(),
                    namespace: namespace.clone(),
                    files: files.clone(),
                    inline: json!({}),
                    parameters: Vec::new(),
                    home,
                    is_declared: false,
                    objects: Rc::default(),
                });
            }
            ensure!(
                releases.len() <= MOST_GUESSES,
                "values files and releases pair in over {MOST_GUESSES} ways: name a narrower folder or a --namespace"
            );
        }
        Ok(releases)
    }

    /// Those that have something under the directory.
    fn rendered(&mut self, releases: Vec<Release>) -> Vec<Release> {
        let mut kept = Vec::new();
        for mut release in releases {
            let has_file_inside = release.files.iter().chain([&release.chart.path]).any(|file| self.is_inside(file));
            if matches!(release.home, Home::Nowhere(_)) && !has_file_inside {
                continue;
            }
            match release.render(self.tree) {
                Ok(objects) => {
                    release.objects = Rc::new(objects);
                    kept.push(release);
                }
                Err(error) => drop(self.survey.problems.insert(format!("{error:#}"))),
            }
        }
        kept
    }
}
