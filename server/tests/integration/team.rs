//! A namespace of a test's own, with small Deployments to change.

use plimsoll_end2end::{User, eventually};
use serde_json::{Value, json};

use crate::support::*;

pub struct Team(pub &'static str);

impl Team {
    /// Each Deployment has two pods, whose container `app` requests 20m and has no other setting.
    pub fn with(namespace: &'static str, names: &[&str]) -> Self {
        CLUSTER.kubectl(&format!("create namespace {namespace}"));
        let team = Self(namespace);
        for name in names.iter() {
            CLUSTER.apply(&team.deployment(name).to_string());
        }
        CLUSTER.wait_for_pods(namespace, names.len() * 2);
        team
    }

    pub fn deployment(&self, name: &str) -> Value {
        let container = json!({"name": "app", "image": name, "resources": {"requests": {"cpu": "20m"}}});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
        let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": self.0}, "spec": spec
        })
    }

    pub fn source(&self) -> String {
        format!("{} --namespace={}", kubeconfig(User::Admin), self.0)
    }

    pub fn serve(&self, flags: &str) -> Server {
        ready(Server::start(&format!("serve {} --settle-seconds=0 {flags}", self.source())))
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        CLUSTER.kubectl(&format!("-n {} {arguments}", self.0))
    }

    pub fn live(&self, name: &str) -> Value {
        CLUSTER.get(&format!("deployment {name} -n {} --show-managed-fields", self.0))
    }

    pub fn resources(&self, name: &str) -> Value {
        self.live(name)["spec"]["template"]["spec"]["containers"][0]["resources"].take()
    }

    /// It rises with each write to the spec.
    pub fn generation(&self, name: &str) -> Value {
        self.live(name)["metadata"]["generation"].take()
    }

    pub fn edit(&self, name: &str, values: Value) -> Value {
        json!({"workload": {"namespace": self.0, "kind": "Deployment", "name": name}, "values": {"app": values}})
    }

    /// A proposal that takes each of `names` to 10m.
    pub fn halving(&self, names: &[&str]) -> Value {
        json!({
            "workloads": names.iter().map(|name| self.edit(name, json!({"requests.cpu": "10m"}))).collect::<Value>()
        })
    }

    /// The reasons of Plimsoll's Events, sorted.
    pub fn events(&self) -> Vec<String> {
        let events = CLUSTER.get(&format!("events -n {} --field-selector=source=plimsoll", self.0));
        let mut reasons = crate::client::column(&events, "reason");
        reasons.sort();
        reasons
    }
}

pub fn ready(server: Server) -> Server {
    eventually("the server is ready", || (server.get("/readyz").0 == 200).then_some(()));
    server
}

#[track_caller]
pub fn assert_check(change: &Value, check: &str, outcome: &str, words: &str) {
    let review = find(&change["items"]["items"][0]["checks"], json!({"check": check}));
    assert!(review["outcome"] == outcome && review["message"].as_str().unwrap().contains(words), "{review}");
}
