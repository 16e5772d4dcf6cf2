//! Edits of small repositories, rendered by the real Kustomize and Helm.

mod charts;
mod overlays;

use std::fs;

use plimsoll_model::{ContainerEdit, Field, Quantities, Target, WorkloadId};
use tempfile::TempDir;

use crate::{EditOptions, Edited, LiveRelease, Outcome, Part, Wish, edit};

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: app
        image: web
        resources:
          requests:
            cpu: 2  # measured once
            memory: 1Gi
";

struct Repository(TempDir);

impl Repository {
    fn with(files: &[(&str, &str)]) -> Self {
        let repository = Self(TempDir::new().unwrap());
        for (file, text) in files.iter().chain(&[(".git/HEAD", "")]) {
            repository.write(file, text);
        }
        repository
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.0.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    fn edit(&self, folder: &str, wishes: &[Wish]) -> Edited {
        edit(&self.0.path().join(folder), &EditOptions::default(), wishes).unwrap()
    }

    /// Saves the edit, which must be of these files alone, and which a second run must find made.
    #[track_caller]
    fn edits(&self, folder: &str, wishes: &[Wish], files: &[&str]) {
        let edited = self.edit(folder, wishes);
        let changed: Vec<_> = edited.reports.iter().flat_map(|report| &report.files).collect();
        assert_eq!(changed, files, "{:?} {:?}", edited.reports, edited.problems);
        edited.save().unwrap();
        assert_eq!(self.edit(folder, wishes).reports[0].outcome, Outcome::Unchanged);
    }

    #[track_caller]
    fn declines(&self, folder: &str, wishes: &[Wish], words: &str) {
        let edited = self.edit(folder, wishes);
        let said = format!("{:?} {:?}", edited.reports, edited.problems);
        assert!(edited.diff().is_empty() && said.contains(words), "{said}\n{}", edited.diff());
    }
}

/// From 2 cores and 1Gi to 250m and 1Gi.
fn wish(namespace: &str, name: &str) -> Wish {
    let requests =
        |cpu: &str| Quantities::from([(Field::CpuRequest, cpu.into()), (Field::MemoryRequest, "1Gi".into())]);
    let object = WorkloadId::new(namespace, "Deployment", name);
    let path = ["spec", "template", "spec"].map(String::from).into();
    let target = Target { id: object.clone(), path, ..Target::default() };
    let edit =
        ContainerEdit { container: "app".into(), before: requests("2"), after: requests("250m"), ..Default::default() };
    Wish { object, release: None, choices: vec![vec![Part::resources(&target, &[edit])]], refusal: None }
}

fn of_release(namespace: &str, release: &str) -> Wish {
    let live = LiveRelease { name: release.into(), namespace: namespace.into(), chart: Some("web-1.0.0".into()) };
    Wish { release: Some(live), ..wish(namespace, &format!("{release}-web")) }
}

#[test]
fn a_plain_file_keeps_everything_but_the_value() {
    let other = WEB.replace("name: web", "name: web-worker");
    let text = format!("\u{feff}# Größe\n{other}---\n---\n{WEB}").replace('\n', "\r\n");
    let repository = Repository::with(&[("web.yaml", &text)]);
    repository.edits("", &[wish("shop", "web")], &["web.yaml"]);
    let (before, after) = text.rsplit_once("cpu: 2").unwrap();
    assert_eq!(repository.read("web.yaml"), format!("{before}cpu: 250m{after}"));
}

#[test]
fn files_that_may_be_another_environments_are_declined() {
    let repository = Repository::with(&[("east/web.yaml", WEB), ("west/web.yaml", WEB)]);
    repository.declines("", &[wish("shop", "web")], "./east/web.yaml or ./west/web.yaml");
    repository.declines("east", &[wish("shop", "web"), wish("blog", "web")], "name a --namespace");
    repository.write("west/web.yaml", &WEB.replace("1Gi", "2Gi"));
    repository.declines("west", &[wish("shop", "web")], "requests.memory of app is 2Gi there, and 1Gi in the cluster");
    repository.edits("", &[wish("shop", "web")], &["east/web.yaml"]);
}

#[test]
fn an_anchor_that_another_container_shares_is_declined() {
    let shared = WEB.replace("resources:", "resources: &same") + "      - {name: logs, resources: *same}\n";
    Repository::with(&[("web.yaml", &shared)]).declines("", &[wish("shop", "web")], "anchor");
}

#[test]
fn a_file_that_changes_meanwhile_is_not_overwritten() {
    let repository = Repository::with(&[("web.yaml", WEB)]);
    let edited = repository.edit("", &[wish("shop", "web")]);
    repository.write("web.yaml", "# mine");
    assert!(edited.save().is_err());
    assert_eq!(repository.read("web.yaml"), "# mine");
}

/// `wish`, turned into one that takes the CPU request away.
fn removing(mut wish: Wish) -> Wish {
    let Part::Fields(_, settings) = &mut wish.choices[0][0] else { unreachable!() };
    settings[0].after = serde_json::Value::Null;
    wish
}

#[test]
fn a_value_that_is_removed_takes_its_line_or_its_entry_with_it() {
    let block = "requests:\n            cpu: 2  # measured once\n            memory: 1Gi";
    for (before, after) in [
        (block, "requests:\n            memory: 1Gi"),
        ("requests: {cpu: 2, memory: 1Gi}", "requests: {memory: 1Gi}"),
        ("requests: {memory: 1Gi, cpu: '2'}", "requests: {memory: 1Gi}"),
    ] {
        let repository = Repository::with(&[("web.yaml", &WEB.replace(block, before))]);
        repository.edits("", &[removing(wish("shop", "web"))], &["web.yaml"]);
        assert_eq!(repository.read("web.yaml"), WEB.replace(block, after));
    }
    let place = crate::place::keys(["resources", "limits", "cpu"]);
    let text = "a: 1\r\nresources:\r\n  limits:\r\n    cpu: 1\r\nb: 2\r\n";
    assert_eq!(crate::yaml::remove(text, 0, &place).unwrap(), "a: 1\r\nb: 2\r\n");
}
