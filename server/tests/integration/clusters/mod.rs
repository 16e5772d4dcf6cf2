//! Several clusters in one install, on two real control planes whose workloads have the same names.

mod file;
mod replicas;
mod two_clusters;

use std::path::PathBuf;

use plimsoll_cluster::Json;
use plimsoll_end2end::{Cluster, User, eventually};
use serde_json::{Value, json};

use crate::client::Client;
use crate::team::Team;

/// The file that `--clusters` names.
struct File(tempfile::TempDir);

impl File {
    fn of(clusters: Value) -> Self {
        let file = Self(tempfile::tempdir().unwrap());
        file.write(&json!({"clusters": clusters}).to_string());
        file
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("clusters.yaml")
    }

    /// Whole or not at all, as a mounted Secret changes.
    fn write(&self, text: &str) {
        let new = self.0.path().join("new");
        std::fs::write(&new, text).unwrap();
        std::fs::rename(new, self.path()).unwrap();
    }

    fn serve(&self) -> String {
        format!("serve --clusters={} --settle-seconds=0", self.path().display())
    }
}

fn entry(name: &str, cluster: &Cluster) -> Value {
    json!({"name": name, "kubeconfig": cluster.kubeconfig(User::Admin)})
}

/// Deploys `ledger` in `payments`, with this request.
fn deploy(cluster: &Cluster, cpu: &str) {
    cluster.kubectl("create namespace payments");
    let mut ledger = Team("payments").deployment("ledger");
    ledger["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!(cpu);
    cluster.apply(&ledger.to_string());
    cluster.wait_for_pods("payments", 2);
}

fn cpu_in(cluster: &Cluster) -> Value {
    let mut ledger = cluster.get("deployment ledger -n payments");
    ledger["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"].take()
}

/// Waits until exactly these clusters have figures.
#[track_caller]
fn wait_for_figures(client: &Client, names: &[&str]) -> Value {
    eventually(&format!("{names:?} have figures"), || {
        let list = client.call("GET", "/clusters", Value::Null).1;
        let ready = list["clusters"].items().iter().filter(|row| row["figures"]["workloads"].as_u64() > Some(0));
        ready.map(|row| row["name"].text()).eq(names.iter().copied()).then_some(list)
    })
}
