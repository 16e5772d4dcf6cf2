//! A team's repository: `basket` in a Kustomize overlay and `mailer` in a Helm release, both far too large.

use std::path::Path;

use crate::shop::DAY;
use crate::{Cluster, History, run};

pub const OVERLAY: &str = "apps/prod";
pub const VALUES: &str = "releases/mailer.values.yaml";

fn deployment(name: &str, labels: &str, resources: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  labels: {labels}
spec:
  replicas: 1
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      containers:
        - name: app
          image: {name}
          resources: {resources}
"
    )
}

pub fn files(namespace: &str) -> Vec<(&'static str, String)> {
    let chart_labels = "{app.kubernetes.io/instance: '{{ .Release.Name }}', helm.sh/chart: mailer-1.0.0}";
    let values =
        "# Sized for the sale.\r\nserver:\r\n  resources:\r\n    requests:\r\n      cpu: \"400m\" # generous\r\n";
    vec![
        ("apps/base/kustomization.yaml", "resources: [basket.yaml]\n".into()),
        ("apps/base/basket.yaml", deployment("basket", "{}", "{requests: {cpu: 500m, memory: 96Mi}}")),
        ("apps/prod/kustomization.yaml", format!("namespace: {namespace}\nresources:\n  - ../base\n")),
        ("apps/test/kustomization.yaml", "namespace: elsewhere\nresources:\n  - ../base\n".into()),
        ("charts/mailer/Chart.yaml", "apiVersion: v2\nname: mailer\nversion: 1.0.0\n".into()),
        ("charts/mailer/values.yaml", "server:\n  resources:\n    requests: {cpu: 10m, memory: 96Mi}\n".into()),
        (
            "charts/mailer/templates/all.yaml",
            deployment("mailer", chart_labels, "{{ toJson .Values.server.resources }}"),
        ),
        (VALUES, values.into()),
    ]
}

/// What `--repositories` needs to find both workloads without Argo CD or Flux.
pub fn mapping(namespace: &str) -> serde_json::Value {
    serde_json::json!([
        {"namespace": namespace, "name": "mailer", "path": "releases", "values": [VALUES]},
        {"namespace": namespace, "name": "basket", "path": OVERLAY},
    ])
}

/// Applies a clone, as a deployer would.
pub fn sync(cluster: &Cluster, clone: &Path, namespace: &str) {
    let overlay = run(clone, &["kubectl", "kustomize", OVERLAY], "").unwrap();
    let release = run(clone, &["helm", "template", "mailer", "charts/mailer", "--values", VALUES], "").unwrap();
    cluster.try_kubectl(&["apply", "-n", namespace, "-f", "-"], &format!("{overlay}{release}")).unwrap();
}

/// Eight days at 40m and 20Mi.
pub fn add_history(history: &mut History, namespace: &str, anchor: i64) {
    for name in ["basket", "mailer"] {
        let owners = [format!("ReplicaSet/{name}-1"), format!("Deployment/{name}")];
        let times = anchor - 8 * DAY + 30..anchor + DAY / 8;
        let pod = format!("{name}-1-a");
        history.pod(namespace, &pod, &[&owners[0], &owners[1]], "large-1", times).container("app", |_| 0.04, |_| 20.0);
    }
}
