//! From a change to a pull request in a real Gitea, and on to the pods.

mod finding;
mod flow;
mod forges;
mod policy;

use std::sync::LazyLock;

use plimsoll_cluster::Json;
use plimsoll_end2end::{Gitea, History, MetricsStore, eventually, gitops};
use serde_json::{Value, json};

use crate::support::*;
use crate::team::{Team, ready};

static GITEA: LazyLock<Gitea> = LazyLock::new(Gitea::start);

/// A namespace that runs from a repository of the same name.
struct GitTeam {
    team: Team,
    url: String,
    folder: tempfile::TempDir,
}

impl GitTeam {
    fn new(namespace: &'static str) -> Self {
        CLUSTER.kubectl(&format!("create namespace {namespace}"));
        let url = GITEA.create(namespace, &gitops::files(namespace));
        let team = Self { team: Team(namespace), url, folder: tempfile::tempdir().unwrap() };
        std::fs::write(team.folder.path().join("token"), &GITEA.token).unwrap();
        team.sync();
        CLUSTER.wait_for_pods(namespace, 2);
        team
    }

    fn sync(&self) {
        gitops::sync(&CLUSTER, GITEA.clone_of(self.team.0).path(), self.team.0);
    }

    fn usage(&self) -> MetricsStore {
        let mut history = History::default();
        gitops::add_history(&mut history, self.team.0, *ANCHOR);
        MetricsStore::prometheus(&history.named_after(&CLUSTER))
    }

    /// The repository as it is connected, with `more` merged in.
    fn connection(&self, more: Value) -> Value {
        let paths = gitops::mapping(self.team.0);
        let mut connection = json!({"url": self.url, "forge": "gitea", "tokenFile": "token", "paths": paths});
        json_patch::merge(&mut connection, &more);
        connection
    }

    /// It may not write to the cluster, and finds Helm and Kustomize.
    fn serve(&self, settings: Value, flags: &str) -> Server {
        let file = self.folder.path().join("repositories.yaml");
        std::fs::write(&file, settings.to_string()).unwrap();
        let path = format!("PATH={}", std::env::var("PATH").unwrap());
        let own = "--read-only --settle-seconds=0 --pull-request-seconds=1";
        let arguments = format!("serve {} {own} --repositories={} {flags}", self.team.source(), file.display());
        ready(Server::start_within(&["env", &path], &arguments))
    }

    fn to_cpu(&self, cpu: &str, names: &[&str]) -> Value {
        let edits = names.iter().map(|name| self.team.edit(name, json!({"requests.cpu": cpu})));
        json!({"workloads": Value::from_iter(edits)})
    }

    fn cpu(&self, name: &str) -> Value {
        self.team.resources(name)["requests"]["cpu"].take()
    }

    fn pulls(&self) -> Vec<Value> {
        GITEA.get(&format!("{}/pulls?state=all", self.team.0)).items().to_vec()
    }

    /// Waits for the request's `field` to have these words.
    #[track_caller]
    fn pull_with(&self, number: u64, field: &str, words: &str) -> Value {
        eventually(&format!("the {field} of request {number} has {words:?}"), || {
            self.pulls().into_iter().find(|pull| pull["number"] == number && pull[field].text().contains(words))
        })
    }

    /// The lines that the request adds and removes, once `words` are among them.
    #[track_caller]
    fn diff_with(&self, number: u64, words: &str) -> Vec<String> {
        eventually(&format!("request {number} edits {words:?}"), || {
            let diff = GITEA.get(&format!("{}/pulls/{number}.diff", self.team.0));
            let lines = diff.text().split('\n').filter(|line| line.starts_with(['+', '-']) && !line.starts_with("---"));
            Some(lines.map(str::to_owned).collect()).filter(|_| diff.text().contains(words))
        })
    }

    fn close(&self, number: u64) {
        GITEA.call("PATCH", &format!("{}/pulls/{number}", self.team.0), json!({"state": "closed"}));
    }

    fn comments(&self, number: u64) -> Vec<Value> {
        GITEA.get(&format!("{}/issues/{number}/comments", self.team.0)).items().to_vec()
    }
}
