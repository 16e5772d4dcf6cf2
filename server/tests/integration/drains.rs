//! Node plans and drains, against the real scheduler and eviction API.

use plimsoll_cluster::Json;
use plimsoll_end2end::eventually;
use serde_json::{Value, json};

use crate::support::*;
use crate::team::assert_check;
use crate::yard::Yard;

fn on(node: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    json!({
        "affinity": {
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
        }
    })
}

/// 28 pods and a DaemonSet that ask for 17.3 of 48 cores, with every kind of rule. Returns how many pods that is.
fn fill(yard: &Yard) -> usize {
    let selector = |app| json!({"matchLabels": {"app": app}});
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": selector("db")}]);
    let spread = json!([{
        "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector("web")
    }]);
    let port = json!([{"name": "app", "image": "edge", "ports": [{"containerPort": 80, "hostPort": 80}]}]);
    yard.0.apply(include_str!("yard.yaml"));
    yard.deploy(
        "db",
        4,
        1000,
        json!({"spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}}),
    );
    yard.deploy("web", 8, 600, json!({"spec": {"topologySpreadConstraints": spread}}));
    yard.deploy("edge", 3, 0, json!({"spec": {"containers": port}}));
    yard.deploy("batch", 2, 1700, json!({}));
    yard.deploy("api", 10, 300, json!({}));
    yard.deploy(
        "store",
        1,
        900,
        json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}}),
    );
    yard.0.wait_for_pods("default", 28 + 12);
    yard.budget("web", 1);
    28 + 12
}

#[track_caller]
fn assert_drained(yard: &Yard, nodes: &[String], pods: usize) {
    let pending = || yard.0.get("pods --field-selector=status.phase=Pending")["items"].take();
    let is_refused = |pod: &Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
    // The scheduler tries a refused pod again within ten seconds.
    let is_settled = (0..30).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(500));
        !pending().items().iter().any(is_refused)
    });
    assert!(
        is_settled,
        "{}{}",
        yard.0.kubectl("get events --field-selector=reason=FailedScheduling"),
        yard.0.kubectl("get pods -o wide")
    );
    let running = yard.0.wait_for_pods("default", pods);
    let is_left =
        |pod: &&Value| nodes.contains(&pod["spec"]["nodeName"].text().to_owned()) && !pod.name().starts_with("agent");
    assert_eq!(running.iter().filter(is_left).count(), 0);
    assert_eq!(pending(), json!([]));
}

#[test]
fn kubectl_can_drain_every_node_that_the_plan_frees() {
    let yard = Yard::with_nodes(12);
    let pods = fill(&yard);
    let plan = yard.plan();
    let removable: Vec<String> = plan["removable"].read();
    assert!(removable.len() >= 6, "{plan:#}");
    assert_eq!(removable.len() + plan["blocked"].items().len(), 12);
    assert!(plan["moves"].items().iter().all(|step| !removable.contains(&step["to"].text().into())));
    assert!((plan["saving"]["monthly"].as_f64().unwrap() - removable.len() as f64 * 0.192 * 730.0).abs() < 1e-6);
    yard.0.kubectl(&format!("drain {} --ignore-daemonsets --timeout=120s", removable.join(" ")));
    assert_drained(&yard, &removable, pods);
}

#[test]
fn a_drain_survives_a_kill_leaves_no_pod_pending_and_is_undone() {
    let yard = Yard::with_nodes(12);
    let kept = Database::new();
    let pods = fill(&yard);
    let database = format!("--database {} --lease-seconds=6", kept.url);
    let server = yard.serve(&database);
    let mut nodes: Vec<String> = server.anonymous().get("/node-plan")["removable"].read();
    // The scheduler breaks ties at random, so a drain may rightly give up on the last node of a tight plan.
    nodes.pop();
    let proposed = server.anonymous().ok("POST", "/drains", json!({"nodes": nodes}));
    let change = format!("/changes/{}", proposed["id"]);
    nodes.sort();
    assert_eq!(yard.cordoned(), [""; 0]);
    server.anonymous().act(&change, "approve");
    eventually("a node is empty", || server.anonymous().get(&change).to_string().contains("It is empty").then_some(()));
    drop(server);

    let server = yard.serve(&database);
    server.anonymous().wait_until(&change, "verified");
    assert_eq!(yard.cordoned(), nodes);
    assert_drained(&yard, &nodes, pods);
    let undo = server.anonymous().act(&change, "undo");
    server.anonymous().wait_until(&format!("/changes/{}", undo["id"]), "verified");
    assert_eq!(yard.cordoned(), [""; 0]);
}

#[test]
fn what_pins_a_node_is_named_and_blocks_its_drain() {
    let yard = Yard::with_nodes(5);
    let mut scratch = on("node-2");
    scratch["volumes"] = json!([{"name": "scratch", "emptyDir": {}}]);
    yard.deploy("frozen", 1, 100, json!({"spec": on("node-0")}));
    yard.deploy(
        "training",
        1,
        100,
        json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, "spec": on("node-1")}),
    );
    yard.deploy("cache", 1, 100, json!({"spec": scratch}));
    yard.deploy("tied", 1, 100, json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-3"}}}));
    yard.deploy("huge", 1, 9000, json!({}));
    yard.0.kubectl(r#"run shell --image=shell --overrides={"spec":{"nodeName":"node-4"}}"#);
    yard.0.wait_for_pods("default", 5);
    yard.budget("frozen", 0);

    let plan = yard.plan();
    for (index, words) in
        ["PodDisruptionBudget frozen", "do-not-disrupt", "volume scratch", "node selector", "bare pod"]
            .iter()
            .enumerate()
    {
        assert_contains(&find(&plan["blocked"], json!({"node": format!("node-{index}")}))["reason"], words);
    }
    let server = yard.serve("");
    let api = server.anonymous();
    assert_contains(&api.get("/nodes")["pending"][0]["value"], "too little CPU on 5 nodes");
    api.is_invalid("POST", "/drains", json!({}), "No node can go");
    let change = api.ok("POST", "/drains", json!({"nodes": ["node-4"]}));
    assert_check(&change, "eviction", "block", "bare pod");
    api.is_blocked(&format!("/changes/{}", change["id"]), "eviction");
    plimsoll(&format!("nodes {} --namespace default", yard.source())).fails_with("Only some namespaces are read");
}

#[test]
fn a_drain_that_is_stopped_or_stuck_opens_its_nodes_again() {
    let yard = Yard::with_nodes(3);
    yard.deploy("web", 1, 100, json!({}));
    yard.0.wait_for_pods("default", 1);
    yard.deploy("api", 3, 100, json!({"spec": on(&yard.node_of("web"))}));
    yard.0.wait_for_pods("default", 4);
    // From here on no pod is admitted, so an evicted one is never made up for.
    yard.0.kubectl("create quota none --hard=pods=0");
    yard.0.wait_for_quota("default", "none");
    let drain = |server: &Server, node: String| {
        let change = format!("/changes/{}", server.anonymous().ok("POST", "/drains", json!({"nodes": [node]}))["id"]);
        server.anonymous().act(&change, "approve");
        change
    };

    let server = yard.serve("");
    let change = drain(&server, yard.node_of("api"));
    eventually("it waits", || {
        server.anonymous().get(&change).to_string().contains("default/api to be ready").then_some(())
    });
    server.anonymous().act(&change, "stop");
    server.anonymous().wait_until(&change, "stopped");
    assert_eq!((yard.cordoned().len(), yard.0.get("pods -l app=api")["items"].items().len()), (0, 2));

    let server = yard.serve("--rollout-deadline-seconds=3");
    let stuck = server.anonymous().wait_until(&drain(&server, yard.node_of("api")), "stopped");
    assert_contains(&stuck["halted"], "Nothing has moved");
    assert_eq!(yard.cordoned(), [""; 0]);
}
