//! Pods with fixed names that never run and never go. They tie a history to a cluster whose other pods a test replaces.

use serde_json::{Value, json};

use crate::shop::{DAY, HOUR};
use crate::{Cluster, History};

const NAMESPACE: &str = "witnesses";

fn names() -> impl Iterator<Item = String> {
    (0..6).map(|number| format!("witness-{number}"))
}

pub fn create(cluster: &Cluster) {
    let spec =
        json!({"schedulingGates": [{"name": "example.com/never"}], "containers": [{"name": "app", "image": "app"}]});
    let pod = |name: String| {
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec
        })
    };
    cluster.kubectl(&format!("create namespace {NAMESPACE}"));
    cluster
        .apply(&json!({"apiVersion": "v1", "kind": "List", "items": names().map(pod).collect::<Value>()}).to_string());
}

pub fn add_history(history: &mut History, anchor: i64) {
    for name in names() {
        history.pod(NAMESPACE, &name, &[], "", anchor - 4 * HOUR + 30..anchor + DAY).container(
            "app",
            |_| 0.1,
            |_| 10.0,
        );
    }
}
