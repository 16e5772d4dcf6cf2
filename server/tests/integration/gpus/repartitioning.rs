//! Cutting cards, and moving workloads onto the slices.

use super::*;

#[test]
fn a_layout_survives_a_kill_keeps_other_entries_and_is_undone() {
    let site = Site::new(MANIFESTS);
    let mut pools = custom_kind("karpenter.sh/v1", "NodePool");
    pools["spec"]["scope"] = "Cluster".into();
    site.cluster.apply(&pools.to_string());
    site.cluster.kubectl("annotate nodes --all stand-in/fault=slow");
    let server = site.serve();
    let before = site.template();
    let (change, review) = propose_plan(&server);
    server.anonymous().act(&change, "approve");
    let node = format!("node {}", review["items"]["items"][0]["workload"]["name"].text());
    let cutting = eventually("it is being cut", || {
        Some(site.cluster.get(&node))
            .filter(|node| node["metadata"]["labels"]["nvidia.com/mig.config.state"] == "pending")
    });
    drop(server);
    assert_eq!(
        (&cutting["spec"]["unschedulable"], cutting["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"].text()),
        (&json!(true), "true")
    );

    let server = site.serve();
    server.anonymous().wait_until(&change, "verified");
    site.wait_until_tidy(1);
    assert_eq!(site.template()["containers"][0]["resources"]["limits"], json!({"nvidia.com/mig-1g.10gb": "1"}));
    assert_contains(site.cluster.get("configmap plimsoll-mig-parted-config -n gpu-operator"), "all-1g.10gb");
    site.cluster.apply(
        &json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "gpu"}, "spec": {}})
            .to_string(),
    );
    assert_contains(
        server.anonymous().ok("POST", "/gpus", json!({"node_pool_from": &node[5..]})),
        "This replaces every node",
    );

    let undo = format!("/changes/{}", server.anonymous().act(&change, "undo")["id"]);
    server.anonymous().wait_until(&undo, "verified");
    site.wait_until_tidy(0);
    assert_eq!(site.template(), before);
}

#[test]
fn a_failure_or_a_stale_success_restores_the_layout_and_moves_no_workload() {
    let site = Site::new(MANIFESTS);
    let server = site.serve();
    let before = site.template();
    for (fault, words) in [("fail", "Its mig-manager failed"), ("stale", "did not advertise the new layout")] {
        site.cluster.kubectl(&format!("annotate nodes --all --overwrite stand-in/fault={fault}"));
        server.wait_for("/api/v1/gpu-plan", r#""notes":[]}"#);
        let (change, _) = propose_plan(&server);
        server.anonymous().act(&change, "approve");
        let stopped = server.anonymous().wait_until(&change, "stopped");
        assert_contains(&stopped["halted"], words);
        assert_contains(&stopped["halted"], "has its earlier layout");
        site.wait_until_tidy(0);
        assert_eq!(site.template(), before);
    }
}

#[test]
fn under_single_a_busy_node_is_emptied_within_its_budget_and_the_selector_changes() {
    let site = Site::new(&one_node().replace("strategy: mixed", "strategy: single"));
    site.cluster.kubectl("create pdb embed -n ml --selector=app=embed --max-unavailable=0");
    site.add_model("legacy", 0, "nvidia.com/gpu");
    site.cluster.kubectl("annotate deployment legacy -n ml plimsoll.io/gpu-memory=70Gi");
    let server = site.serve();
    assert_contains(server.anonymous().get("/gpu-plan"), "cannot hold what is recommended");
    site.cluster.kubectl("delete deployment legacy -n ml");
    server.wait_for("/api/v1/gpu-plan", r#""cards_after":1"#);

    let (change, review) = propose_plan(&server);
    assert_contains(&review, "They are down until the new slices are there");
    server.anonymous().act(&change, "approve");
    server.wait_for(&format!("/api/v1{change}"), "would violate the pod's disruption budget");
    assert_eq!(site.cluster.running_pods("ml").len(), 2);
    site.cluster.kubectl("delete pdb embed -n ml");
    server.anonymous().wait_until(&change, "verified");
    site.wait_until_tidy(1);
    assert_eq!(site.template()["nodeSelector"], json!({"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb"}));
}

#[test]
fn an_experiment_follows_onto_slices_that_exist_and_reverts_after_a_crash() {
    let site = Site::new(MANIFESTS);
    site.cluster.add_node("system", "system", 4, 16);
    let vpa = Vpa::install(&site.cluster);
    let before = site.template();
    let server = site.serve();
    // The requests are held as they are: a pod that VPA evicted could land on the node that is about to be cut.
    let held = json!({"cpu": "110m", "memory": "128Mi"});
    let experiment = json!({
        "name": "embed", "namespace": "ml", "kind": "Deployment", "workload": "embed", "mode": "recreate",
        "settings": {"min": held, "max": held},
    });
    let mandate = format!("/changes/{}", server.anonymous().ok("POST", "/experiments", experiment)["proposed"]);
    server.anonymous().act(&mandate, "approve");
    let busy = site.cluster.running_pods("ml");
    let empty = ["gpu-a", "gpu-b", "gpu-c"]
        .into_iter()
        .find(|&name| busy.iter().all(|pod| pod["spec"]["nodeName"] != name))
        .unwrap();
    site.cluster.kubectl(&format!("label node {empty} nvidia.com/mig.config=all-1g.10gb --overwrite"));
    server.wait_for("/api/v1/changes?q=experiment+move&state=verified", "Move");

    let crash = json!([{
        "op": "add", "path": "/status/containerStatuses/0/lastState",
        "value": {"terminated": {"exitCode": 1, "finishedAt": jiff::Timestamp::now().strftime("%FT%TZ").to_string()}}
    }]);
    site.cluster.kubectl(&format!(
        "patch pod {} -n ml --subresource=status --type=json -p {crash}",
        site.cluster.wait_for_pods("ml", 2)[0].name()
    ));
    server.wait_for("/api/v1/changes?q=undo&state=verified", "Undo");
    assert_eq!((site.template(), vpa.disruptions("ml").evicted), (before, 0));
}

#[test]
fn a_stop_during_the_cut_still_moves_the_pods_that_it_left_without_a_card() {
    let site = Site::new(&one_node());
    site.cluster.kubectl("annotate nodes --all stand-in/fault=slow");
    site.add_model("honoured", 0, "nvidia.com/gpu");
    let server = site.serve();
    server.wait_for("/api/v1/gpus", r#""profile":"1g.20gb""#);
    let (change, _) = propose_plan(&server);
    server.anonymous().act(&change, "approve");
    server.wait_for(&format!("/api/v1{change}"), "is cutting the cards");
    server.anonymous().act(&change, "stop");
    server.anonymous().wait_until(&change, "stopped");
    assert_contains(site.template(), "mig-1g.10gb");
    site.cluster.wait_for_pods("ml", 2);
    assert_contains(site.cluster.get("deployment honoured -n ml")["spec"].take(), "nvidia.com/gpu\":\"1");
}

#[test]
fn no_pod_is_evicted_until_the_nodes_manager_mounts_the_new_config_map_and_no_secret_is_copied() {
    let site =
        Site::new(&one_node().replace("image: embed", &format!("image: embed\n              args: [{PLANTED}]")));
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}});
    site.cluster.kubectl(&format!("patch daemonset nvidia-mig-manager -n gpu-operator -p {on_delete}"));
    let server = site.serve();
    let before = site.cluster.running_pods("ml");
    let (change, _) = propose_plan(&server);
    server.anonymous().act(&change, "approve");
    server.wait_for(&format!("/api/v1{change}"), "No running mig-manager on the node mounts");
    // Longer than the delay that a manager with the ConfigMap is given.
    std::thread::sleep(std::time::Duration::from_secs(10));
    assert_eq!(site.cluster.running_pods("ml"), before);
    site.cluster.kubectl("delete pods --all -n gpu-operator");
    server.anonymous().wait_until(&change, "verified");
    assert_answers_are_clean(&server.anonymous(), 1);
    assert_backup_is_clean(&site.database.url);
}

#[test]
fn a_plan_is_refused_where_karpenter_is_left_helpless_or_an_undrained_node_would_be_cut() {
    let site = Site::new(MANIFESTS);
    for (api_version, kind) in [("karpenter.sh/v1", "NodePool"), ("karpenter.sh/v1alpha1", "NodeOverlay")] {
        let mut definition = custom_kind(api_version, kind);
        definition["spec"]["scope"] = "Cluster".into();
        site.cluster.apply(&definition.to_string());
    }
    site.cluster.apply("{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, spec: {}}");
    let server = site.serve();
    let outcome = |kind: &str, check: &str| {
        let steps = propose_plan(&server).1["items"]["items"].take();
        let step = steps.items().iter().find(|step| step["target"]["kind"] == kind).unwrap();
        let review = find(&step["checks"], json!({"check": check}));
        format!("{}: {}", review["outcome"].text(), review["message"].text())
    };
    assert_contains(
        outcome("Deployment", "drift"),
        "block: Karpenter could never replace the node of such a pod. Add a NodeOverlay",
    );
    let mut overlay = json!({
        "apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "slices"},
        "spec": {
            "requirements": [{"key": "karpenter.sh/nodepool", "operator": "In", "values": ["gpu"]}],
            "capacity": {"nvidia.com/mig-1g.10gb": "7"}
        },
    });
    site.cluster.apply(&overlay.to_string());
    assert_contains(outcome("Deployment", "drift"), "feature gate");
    overlay["status"] = json!({"conditions": [{"type": "ValidationSucceeded", "status": "True"}]});
    site.cluster.apply(&overlay.to_string());
    assert_contains(outcome("Deployment", "drift"), "warn: New nodes of NodePool gpu have no slices");

    // As the managers of two kinds of card generate them.
    for (node, profile) in [("gpu-a", "1g.5gb"), ("gpu-b", "1g.10gb")] {
        let entry = json!([{"devices": "all", "mig-enabled": true, "mig-devices": {profile: 2}}]);
        let file = json!({"version": "v1", "mig-configs": {"all-disabled": entry}});
        let metadata = json!({"name": format!("{node}-mig-config"), "namespace": "gpu-operator"});
        let map = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": file.to_string()}
        });
        site.cluster.apply(&map.to_string());
    }
    assert_contains(outcome("Node", "dry-run"), "means different layouts on gpu-a and gpu-b");
}

#[test]
fn a_workload_that_moves_lands_on_no_node_that_is_still_to_be_cut() {
    let site = Site::new(MANIFESTS);
    // Two nodes have the slices that `embed` needs, and one of them is to be cut for `honoured`.
    site.cluster.kubectl("scale deployment embed -n ml --replicas=0");
    site.cluster.wait_for_pods("ml", 0);
    site.cluster.kubectl("label nodes gpu-a gpu-b nvidia.com/mig.config=all-1g.10gb --overwrite");
    eventually("both are sliced", || {
        (site.cluster.get("nodes").to_string().matches(r#"mig-1g.10gb":"14""#).count() == 4).then_some(())
    });
    site.cluster.kubectl("scale deployment embed -n ml --replicas=2");
    site.cluster.wait_for_pods("ml", 2);
    site.add_model("honoured", 0, "nvidia.com/gpu");
    let server = site.serve();
    server.wait_for("/api/v1/gpus", r#""profile":"1g.20gb""#);
    let (change, review) = propose_plan(&server);
    let steps = &review["items"]["items"];
    assert_eq!([&steps[0]["workload"]["name"], &steps[1]["workload"]["kind"]], ["embed", "Node"]);
    site.cluster.kubectl("delete events --all -n ml");
    server.anonymous().act(&change, "approve");
    server.anonymous().wait_until(&change, "applied");
    let placements = site.cluster.kubectl("get events -n ml --field-selector=reason=Scheduled");
    assert!(!placements.contains(&format!("to {}", steps[1]["workload"]["name"].text())), "{placements}");
    site.wait_until_tidy(2);
}
