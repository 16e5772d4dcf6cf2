//! Idle ratios, prices, and the node autoscalers' objects.

use plimsoll_cluster::Json;
use plimsoll_end2end::{definition, eventually};
use serde_json::{Value, json};

use crate::support::*;
use crate::team::{assert_check, ready};
use crate::yard::Yard;

#[test]
fn idle_ratios_add_up_reach_grafana_within_scope_and_outlive_a_snapshot() {
    let server = ready(Server::with_accounts("demo"));
    let admin = server.sign_in("admin");
    let nodes = eventually("the history is there", || {
        Some(admin.get("/nodes")).filter(|overview| !overview["history"].is_null())
    });
    let cluster = &nodes["cluster"];
    let cores = |amount: &Value| amount["cores"].as_f64().unwrap();
    let idle = cluster["idle"]["cpu"].as_f64().unwrap();
    let taken = cores(&cluster["used"]) + cores(&cluster["split"]["buffer"]);
    assert!((idle - (1.0 - taken / cores(&cluster["allocatable"]))).abs() < 1e-9);
    assert!(
        (cluster["split"].as_object().unwrap().values().map(cores).sum::<f64>() - cores(&cluster["allocatable"])).abs()
            < 1e-6
    );
    let by_team: f64 = nodes["teams"].items().iter().map(|team| team["monthly"].as_f64().unwrap()).sum();
    assert!((by_team - (26.0 * 0.384 + 8.0 * 0.504 + 6.0 * 0.68 + 2.0 * 21.957642) * 730.0).abs() < 1e-6, "{by_team}");
    assert!(nodes["bill"]["after_sizing"]["monthly"].as_f64() > nodes["bill"]["today"]["monthly"].as_f64());

    let metrics = admin.page("/metrics").1;
    let series = r#"plimsoll_cluster_idle_ratio{by="usage",resource="cpu"} "#;
    let exported: f64 = metrics.lines().find_map(|line| line.strip_prefix(series)).unwrap().parse().unwrap();
    assert!((exported - idle).abs() < 1e-12, "{exported} {idle}");
    assert_contains(
        &metrics,
        r#"plimsoll_recommended_cpu_request_cores{namespace="payments",kind="Deployment",workload="ledger""#,
    );
    let scoped = server.person("viewer", "viewer:payments").page("/metrics").1;
    assert!(
        scoped.contains("ledger") && !scoped.contains("idle_ratio") && !server.get("/metrics").1.contains("ledger")
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    plimsoll(&format!("snapshot --demo {}", file.path().display())).ok();
    let plan = plimsoll(&format!("nodes --output json --snapshot {}", file.path().display())).ok().json();
    eventually("both plans leave room for the buffer", || {
        (plan["removable"] == admin.get("/node-plan")["removable"]).then_some(())
    });
    let gpus = |source: &str| plimsoll(&format!("gpus --output json {source}")).ok().json();
    assert_eq!(gpus(&format!("--snapshot {}", file.path().display())), gpus("--demo"));
}

#[test]
fn an_imported_catalogue_is_kept_and_what_it_lacks_is_unknown() {
    let folder = tempfile::tempdir().unwrap();
    let start =
        || ready(Server::start(&format!("serve --demo --database sqlite://{}/plimsoll.db", folder.path().display())));
    let server = start();
    let import = |csv: &'static str| answer(server.request("PUT", "/api/v1/catalogue").body(csv));
    assert_contains(import("name,vcpu,memory_gib,on_demand\nm6i.2xlarge,8,32,free").1, "line 2");
    assert_eq!(
        import("name,vcpu,memory_gib,on_demand_eur_per_hour,spot_eur_per_hour\nm6i.2xlarge,8,32,0.5,0.2").0,
        200
    );
    drop(server);

    let server = start();
    let bill = server.anonymous().get("/nodes")["bill"].take();
    assert_eq!(
        (&bill["currency"], &bill["cost"]),
        (&json!("EUR"), &json!({"nodes": 42, "monthly": 26.0 * 365.0, "unpriced": 16, "estimated": 0}))
    );
    assert_contains(server.get("/").1, "over €9,490");
    let general = find(&server.anonymous().get("/what-if?spot=true")["pools"], json!({"pool": "general"}));
    let [spot, fallback] = ["cost", "on_demand"].map(|field| general["outlays"][2][field]["monthly"].as_f64().unwrap());
    assert!((spot / fallback - 0.4).abs() < 1e-9 && general["lower_bound"].as_f64().unwrap() <= spot);
    assert_contains(&general["node_pool"], "- spot");
}

#[test]
fn a_node_pool_is_generated_edited_with_a_warning_and_shown_with_the_autoscalers_state() {
    let yard = Yard::with_nodes(3);
    yard.deploy("web", 4, 500, json!({"spec": {"nodeSelector": {"eks.amazonaws.com/nodegroup": "main"}}}));
    yard.0.wait_for_pods("default", 4);
    let before = yard.serve("");
    assert_contains(&before.anonymous().get("/autoscalers")["karpenter_missing"], "not installed");
    assert_check(
        &before.anonymous().ok("POST", "/node-pools/main", json!({"generated": {}})),
        "dry-run",
        "block",
        "does not serve",
    );
    let checklist = before.get("/api/v1/what-if/migration.md").1;
    let steps = [
        "fixed group",
        "Install Karpenter",
        "Stop Cluster Autoscaler",
        "kind: NodePool",
        "node-0, node-1",
        "Delete the old groups",
    ];
    assert!(steps.map(|words| checklist.find(words).expect(words)).is_sorted(), "{checklist}");

    yard.0.apply(&definition("karpenter-nodepools.yaml", "karpenter.sh/v1", "NodePool", "Cluster"));
    yard.0.apply(&definition("karpenter-nodeclaims.yaml", "karpenter.sh/v1", "NodeClaim", "Cluster"));
    yard.0.apply(include_str!("autoscalers.yaml"));
    let server = yard.serve("");
    let api = server.anonymous();
    let propose = |body| api.ok("POST", "/node-pools/main-karpenter", body);
    let change = format!("/changes/{}", api.ok("POST", "/node-pools/main", json!({"generated": {}}))["id"]);
    api.act(&change, "approve");
    api.wait_until(&change, "applied");
    assert_eq!(
        yard.0.get("nodepool main-karpenter")["spec"]["template"]["metadata"]["labels"],
        json!({"eks.amazonaws.com/nodegroup": "main"})
    );
    // What Karpenter would write.
    let valid = json!({
        "type": "ValidationSucceeded", "status": "True", "reason": "Valid", "message": "", "observedGeneration": 1,
        "lastTransitionTime": "2026-01-01T00:00:00Z"
    });
    let status = json!({"status": {"resources": {"cpu": "12"}, "conditions": [valid]}});
    yard.0.kubectl(&format!("patch nodepool main-karpenter --subresource=status --type=merge -p {status}"));
    yard.0.kubectl("label nodes --all karpenter.sh/nodepool=main-karpenter");
    api.wait_until(&change, "verified");
    eventually("the nodes are the pool's", || (api.get("/nodes")["pools"][0]["platform"] == "Karpenter").then_some(()));

    let zones = json!([{"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-0"]}]);
    let spot = json!([{"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]}]);
    for (settings, outcome, words) in [
        (json!({"expireAfter": "24h"}), "warn", "replaces every node"),
        (json!({"requirements": spot}), "warn", "replaces every node"),
        (json!({"requirements": zones}), "warn", "replaces 1 of the pool's 3 nodes"),
        (json!({"limits": {"cpu": 8}}), "warn", "over the new cpu limit"),
        (json!({"disruption": {"consolidateAfter": "1h"}}), "pass", "No node is marked"),
    ] {
        assert_check(&propose(json!({"settings": settings})), "drift", outcome, words);
    }
    api.is_invalid("POST", "/node-pools/main-karpenter", json!({"settings": {"taints": []}}), "limits, requirements");
    let [first, second] = ["100", "200"]
        .map(|cores| format!("/changes/{}", propose(json!({"settings": {"limits": {"cpu": cores}}}))["id"]));
    api.act(&first, "approve");
    api.wait_until(&first, "applied");
    api.is_refused("POST", &format!("{second}/approve"), Value::Null, "stale");

    let shown = api.get("/autoscalers");
    assert_eq!(shown["node_pools"][0]["limits"][0]["text"], "12 cores of 100 cores");
    assert_eq!(
        (&shown["claims"]["items"][0][4], shown["events"].items().len(), &shown["events"][0][2]),
        (&json!("Not launched"), 1, &json!("DisruptionBlocked"))
    );
    assert_eq!(
        shown["node_groups"],
        json!([["eks-main", "Healthy", "3, from 1 to 9", "Backoff out of capacity", "NoCandidates"]])
    );
}
