//! Beside the real Helm 4, which applies server-side.

use plimsoll_end2end::{History, MetricsStore, User, eventually, run, staging, witnesses};
use serde_json::{Value, json};

use crate::faults::approved;
use crate::support::*;
use crate::team::Team;
use crate::yard::Yard;

struct Chart {
    folder: tempfile::TempDir,
    flags: String,
}

impl Chart {
    fn of(manifests: &str, flags: String) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("templates")).unwrap();
        std::fs::write(folder.path().join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
        std::fs::write(folder.path().join("templates/all.yaml"), manifests).unwrap();
        Self { folder, flags }
    }

    #[track_caller]
    fn helm(&self, arguments: &str) {
        let command = format!("helm {arguments} {}", self.flags);
        run(self.folder.path(), &command.split(' ').collect::<Vec<_>>(), "").unwrap();
    }
}

#[test]
fn an_upgrade_and_a_rollback_work_after_a_change_and_bring_the_charts_values_back() {
    let team = Team::with("upgraded", &[]);
    let mut web = team.deployment("web");
    let charts = json!({"requests": {"cpu": "20m"}, "limits": {"cpu": "40m", "memory": "32Mi"}});
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = charts.clone();
    let chart = Chart::of(&serde_saphyr::to_string(&web).unwrap(), format!("-n upgraded {}", kubeconfig(User::Admin)));
    chart.helm("install shop .");
    CLUSTER.wait_for_pods(team.0, 2);
    let server = team.serve("");
    // The new request is above the chart's limit, so it must go when that comes back.
    let values = json!({"requests.cpu": "10m", "requests.memory": "48Mi", "limits.memory": "64Mi"});
    for command in ["upgrade shop .", "rollback shop 1"] {
        let change = approved(&server, "/changes", json!({"workloads": [team.edit("web", values.clone())]}));
        server.anonymous().wait_until(&change, "verified");
        chart.helm(command);
        assert_eq!(team.resources("web"), charts);
        server.anonymous().wait_until(&change, "drifted");
    }
}

#[test]
fn an_upgrade_works_after_a_shutdown() {
    let yard = Yard::with_nodes(2);
    let mut history = History::default();
    staging::add_history(&mut history, *ANCHOR);
    witnesses::add_history(&mut history, *ANCHOR);
    witnesses::create(&yard.0);
    yard.0.kubectl("create namespace staging");
    let all: Value = serde_json::from_str(&staging::manifests()).unwrap();
    let idle =
        all["items"].as_array().unwrap().iter().find(|object| object["metadata"]["name"] == "abandoned").unwrap();
    let chart = Chart::of(&serde_saphyr::to_string(idle).unwrap(), format!("-n staging {}", yard.source()));
    chart.helm("install shop .");
    let prometheus = MetricsStore::prometheus(&history);
    let server = yard.serve(&format!("--prometheus-url {}", prometheus.url));
    eventually("it is idle", || server.anonymous().get("/idle").to_string().contains("abandoned").then_some(()));
    let change = approved(&server, "/shutdowns", json!({"namespace": "staging", "min_days": 10}));
    server.anonymous().wait_until(&change, "verified");
    chart.helm("upgrade shop .");
    assert_eq!(yard.0.get("deployment abandoned -n staging")["spec"]["replicas"], idle["spec"]["replicas"]);
}
