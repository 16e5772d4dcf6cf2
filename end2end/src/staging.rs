//! A namespace of workloads that fell idle at different times.

use serde_json::{Value, json};

use crate::History;
use crate::shop::DAY;

/// Each with the days since its last CPU work and since its last traffic. `silent` has no metrics at all.
const WORKLOADS: [(&str, i64, i64); 4] =
    [("abandoned", 12, 12), ("forgotten", 14, 11), ("weekend", 3, 3), ("proxy", 14, 0)];

pub fn manifests() -> String {
    let deployment = |name: &str| {
        let container =
            json!({"name": "app", "image": name, "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}});
        let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
        let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "staging"},
            "spec": spec
        })
    };
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "staging"}});
    let items: Value = [namespace]
        .into_iter()
        .chain(WORKLOADS.map(|(name, ..)| name).into_iter().chain(["silent"]).map(deployment))
        .collect();
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

pub fn add_history(history: &mut History, anchor: i64) {
    for (name, cpu_days, traffic_days) in WORKLOADS {
        let pod = format!("{name}-0a0a0a0a0-aaaaa");
        let owners = [format!("ReplicaSet/{name}-0a0a0a0a0"), format!("Deployment/{name}")];
        // What is left is health probes.
        let level = |days: i64, busy: f64, probes: f64| {
            move |time: i64| if days == 0 || time < anchor - days * DAY { busy } else { probes }
        };
        history
            .pod("staging", &pod, &[&owners[0], &owners[1]], "large-1", anchor - 16 * DAY + 30..anchor + DAY)
            .container("app", level(cpu_days, 0.08, 0.003), |_| 40.0)
            .traffic(level(traffic_days, 50_000.0, 300.0));
    }
}
