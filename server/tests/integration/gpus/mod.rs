//! GPUs, with dcgm-exporter's series in the real Prometheus and a stand-in mig-manager.

mod advice;
mod repartitioning;

use std::sync::LazyLock;

use plimsoll_cluster::Json;
use plimsoll_end2end::mig::{MANIFESTS, MigManager, add_history};
use plimsoll_end2end::{
    Cluster, History, MetricsStore, Series, User, Vpa, custom_kind, definition, eventually, witnesses,
};
use serde_json::{Value, json};

use crate::secrets::{PLANTED, assert_answers_are_clean, assert_backup_is_clean};
use crate::support::*;
use crate::team::ready;

const OTHERS: [&str; 4] = ["honoured", "legacy", "chat", "sliced"];

static USAGE: LazyLock<MetricsStore> = LazyLock::new(|| {
    let mut history = History::default();
    witnesses::add_history(&mut history, *ANCHOR);
    for (name, gib) in ["embed"].into_iter().chain(OTHERS).zip([6.0, 12.0, 25.0, 72.0, 6.0]) {
        add_history(&mut history, name, gib, *ANCHOR);
    }
    for name in ["build-1", "build-2", "build-3"] {
        let times = *ANCHOR - 7200 + 30..*ANCHOR - 3600 + 30;
        history.pod("ci", name, &[], "gpu-a", times).container("build", |_| 2.0, |_| 500.0);
    }
    let renamed = |series: Series, names: [&str; 3]| {
        let pairs = ["exported_namespace", "exported_pod", "exported_container"].into_iter().zip(names);
        pairs.fold(series, |series, (old, new)| series.renaming(old, new))
    };
    MetricsStore::prometheus(&history.map(|series| {
        let name =
            series.labels.get("exported_pod").and_then(|pod| pod.split('-').next()).unwrap_or_default().to_owned();
        match &*name {
            "honoured" => vec![renamed(series, ["namespace", "pod", "container"]).renaming("Hostname", "hostname")],
            "legacy" => vec![renamed(series, ["pod_namespace", "pod_name", "container_name"])],
            "sliced" => vec![series.with("GPU_I_PROFILE", "3g.40gb").with("GPU_I_ID", "1")],
            "chat" if series.metric.ends_with("ACTIVE") => {
                let cache = Series { metric: "vllm:kv_cache_usage_perc".into(), ..series.clone() };
                vec![renamed(cache, ["namespace", "pod", "container"]), series]
            }
            _ => vec![series],
        }
    }))
});

struct Site {
    _manager: MigManager,
    cluster: Cluster,
    database: Database,
}

impl Site {
    fn new(manifests: &str) -> Self {
        let cluster = Cluster::start();
        let _manager = MigManager::install(&cluster);
        cluster.apply(manifests);
        witnesses::create(&cluster);
        cluster.wait_for_pods("ml", 2);
        Self { _manager, cluster, database: Database::new() }
    }

    fn source(&self) -> String {
        format!("--kubeconfig={} --prometheus-url {}", self.cluster.kubeconfig(User::Admin).display(), USAGE.url)
    }

    fn serve(&self) -> Server {
        let flags =
            "--settle-seconds 1 --mig-config-delay-seconds 7 --rollout-deadline-seconds 40 --automation-seconds 1";
        let server = ready(Server::start(&format!("serve {} {flags} --database {}", self.source(), self.database.url)));
        server.wait_for("/api/v1/gpus", r#""profile":"1g.10gb""#);
        server
    }

    fn add_model(&self, name: &str, replicas: usize, resource: &str) {
        let mut spec = self.cluster.get("deployment embed -n ml")["spec"].take();
        spec["replicas"] = replicas.into();
        spec["selector"]["matchLabels"]["app"] = name.into();
        spec["template"]["metadata"]["labels"]["app"] = name.into();
        spec["template"]["spec"]["containers"][0] =
            json!({"name": "server", "image": name.replace("chat", "vllm"), "resources": {"limits": {resource: 1}}});
        self.cluster.apply(
            &json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "ml"},
                "spec": spec
            })
            .to_string(),
        );
    }

    fn template(&self) -> Value {
        self.cluster.get("deployment embed -n ml")["spec"]["template"]["spec"].take()
    }

    /// No cordon or guard is left, and the sliced nodes are these many.
    fn wait_until_tidy(&self, sliced: usize) {
        eventually("the nodes are tidy", || {
            let nodes = self.cluster.get("nodes")["items"].take();
            let cut = nodes
                .items()
                .iter()
                .filter(|node| node["metadata"]["labels"]["nvidia.com/mig.config"] != "all-disabled");
            let text = nodes.to_string();
            (cut.count() == sliced
                && ["unschedulable", "plimsoll.io/", "do-not-disrupt"].iter().all(|trace| !text.contains(trace)))
            .then_some(())
        });
    }
}

fn one_node() -> String {
    MANIFESTS.lines().filter(|line| !line.contains("labels: *labels")).collect::<Vec<_>>().join("\n")
}

fn propose_plan(server: &Server) -> (String, Value) {
    let group = server.anonymous().get("/gpu-plan")["groups"][0]["name"].take();
    let change = server.anonymous().ok("POST", "/gpus", json!({"group": group}));
    (format!("/changes/{}", change["id"]), change)
}
