//! GPUs, with dcgm-exporter's series in the real Prometheus and a stand-in mig-manager.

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
            series.labels.get("exported_pod").and_then(|text| text.split('-').next()).unwrap_or_default().to_owned();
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
                .filter(|value| value["metadata"]["labels"]["nvidia.com/mig.config"] != "all-disabled");
            let text = nodes.to_string();
            (cut.count() == sliced
                && ["unschedulable", "plimsoll.io/", "do-not-disrupt"]
                    .iter()
                    .all(|other_text| !text.contains(other_text)))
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

#[test]
fn every_label_variant_is_read_and_slicing_operators_keep_their_layouts() {
    let site = Site::new(MANIFESTS);
    site.cluster.kubectl("label node gpu-c nvidia.com/mig.config=all-1g.10gb --overwrite");
    for name in OTHERS[..3].iter() {
        site.add_model(name, 0, "nvidia.com/gpu");
    }
    let advice = || plimsoll(&format!("gpus --output json {}", site.source())).ok().json()["workloads"].take();
    let profile = |all: &Value, name: &str| {
        find(all, json!({"workload": name, "container": "server", "card": "NVIDIA H100 80GB HBM3"}))["profile"].take()
    };
    let first = advice();
    assert_eq!(
        json!(["embed", "honoured", "legacy", "chat"].map(|name| profile(&first, name))),
        json!(["1g.10gb", "1g.20gb", "3g.40gb", null])
    );
    assert_contains(&find(&first, json!({"workload": "chat"}))["reason"], "vLLM takes memory ahead of use");

    site.cluster.kubectl("annotate deployment chat -n ml plimsoll.io/gpu-weights=6Gi");
    site.add_model("sliced", 0, "nvidia.com/mig-3g.40gb");
    for (file, kind) in [("nodeaccelerators", "NodeAccelerator"), ("allocationclaims", "AllocationClaim")] {
        site.cluster.apply(&definition(
            &format!("../crds-gpu/das/{file}.yaml"),
            "inference.redhat.com/v1alpha1",
            kind,
            "Namespaced",
        ));
        site.cluster.kubectl(&format!("wait crd/{file}.inference.redhat.com --for=condition=Established"));
    }
    let create = |kind: &str, name: &str, spec: Value, status: Value| {
        site.cluster.apply(
            &json!({
                "apiVersion": "inference.redhat.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec
            })
            .to_string(),
        );
        site.cluster.kubectl(&format!(
            "patch {kind} {name} --subresource=status --type=merge -p {}",
            json!({"status": status})
        ));
    };
    create(
        "NodeAccelerator",
        "gpu-c",
        json!({}),
        json!({"nodeResources": {"nodeGpus": [{"gpuUuid": "first"}, {"gpuUuid": "second"}]}}),
    );
    for (state, start) in [("inUse", 4), ("staged", 0)] {
        let claim = json!({
            "profile": "3g.40gb", "gpuUUID": "second", "nodename": "gpu-c", "migPlacement": {"start": start, "size": 4}
        });
        create("AllocationClaim", &state.to_lowercase(), claim, json!({"state": state}));
    }
    let server = site.serve();
    let overview = server.anonymous().get("/gpus");
    let all = &overview["workloads"]["items"];
    let card = &find(&overview["fleet"]["nodes"]["items"], json!({"name": "gpu-c"}))["cards"][1];
    assert_eq!([profile(all, "chat"), profile(all, "sliced")], ["1g.20gb", "1g.10gb"]);
    assert_contains(&find(all, json!({"workload": "chat"}))["server_flag"], "--gpu-memory-utilization");
    assert_eq!(
        (&card[0]["state"], &card[1]["name"], &card[1]["start"]),
        (&json!("uncut"), &json!("3g.40gb"), &json!(4))
    );
    assert_contains(&server.anonymous().get("/gpu-plan")["notes"], "DAS cuts the slices here");
    let change = server.anonymous().ok(
        "POST",
        "/gpus",
        json!({"workload": {"namespace": "ml", "kind": "Deployment", "name": "honoured"}}),
    );
    assert_eq!(change["blocked"], 0, "{change}");
}

#[test]
fn models_that_ran_and_are_deleted_keep_their_room_in_the_quota() {
    let site = Site::new(MANIFESTS);
    site.cluster.kubectl("create quota team -n ml --hard=pods=90");
    site.cluster.wait_for_quota("ml", "team");
    let advice = || {
        let printed = plimsoll(&format!("quotas --output json {}", site.source())).ok().json();
        find(&printed["namespaces"], json!({"namespace": "ml"})).take()
    };
    let held = advice();
    let pods = &held["quotas"][0]["today"][0];
    assert_eq!((&pods["parts"]["deleted-workloads"], &pods["quantity"]), (&json!(4.0), &json!("90")));
    assert_contains(&held["warnings"], "Deployment chat, Deployment honoured, Deployment legacy and 1 more");

    for name in OTHERS.iter() {
        site.add_model(name, 0, "nvidia.com/gpu");
    }
    let lowered = advice();
    let pods = &lowered["quotas"][0]["today"][0];
    assert_eq!((&pods["parts"]["deleted-workloads"], &pods["parts"]["past-replicas"]), (&json!(0.0), &json!(4.0)));
    assert!(pods["hard"].as_f64().unwrap() < 20.0, "{pods}");
}

#[test]
fn bare_pods_that_are_gone_keep_their_room_in_the_quota() {
    let site = Site::new(MANIFESTS);
    site.cluster.kubectl("create namespace ci");
    site.cluster.kubectl("create deployment runner -n ci --image=runner");
    site.cluster.kubectl("create quota team -n ci --hard=pods=90");
    site.cluster.wait_for_quota("ci", "team");
    let printed = plimsoll(&format!("quotas --output json {}", site.source())).ok().json();
    let advice = find(&printed["namespaces"], json!({"namespace": "ci"}));
    let pods = &advice["quotas"][0]["today"][0];
    assert_eq!((&pods["parts"]["deleted-workloads"], &pods["quantity"]), (&json!(3.0), &json!("90")));
    assert_contains(&advice["warnings"], "Pods without a workload");
}

#[test]
fn instaslice_shows_its_allocations_and_its_2024_form_is_told_apart() {
    const VERSION: &str = "inference.redhat.com/v1alpha1";
    let site = Site::new(MANIFESTS);
    site.cluster.kubectl("label node gpu-c nvidia.com/mig.config=all-1g.10gb --overwrite");
    let install = |form: &str, spec: Value| {
        site.cluster.apply(&definition(
            &format!("../crds-gpu/{form}/instaslices.yaml"),
            VERSION,
            "Instaslice",
            "Namespaced",
        ));
        site.cluster.kubectl("wait crd/instaslices.inference.redhat.com --for=condition=Established");
        let node = json!({"apiVersion": VERSION, "kind": "Instaslice", "metadata": {"name": "gpu-c"}, "spec": spec});
        site.cluster.apply(&node.to_string());
    };
    let request = json!({"profile": "3g.40gb", "podRef": {"namespace": "ml", "name": "tenant"}});
    install("instaslice", json!({"podAllocationRequests": {"held": request, "gone": request}}));
    let result = |start: u8, state: &str| {
        json!({
            "gpuUUID": "second", "nodename": "gpu-c", "migPlacement": {"start": start, "size": 4},
            "allocationStatus": {"allocationStatusDaemonset": state}, "configMapResourceIdentifier": state,
        })
    };
    let cards = ["first", "second"].map(|uuid| json!({"gpuUuid": uuid, "gpuName": "H100", "gpuMemory": "80Gi"}));
    let status = json!({"status": {
        "nodeResources": {"bootId": "boot", "migPlacement": {}, "nodeGpus": cards},
        "podAllocationResults": {"held": result(4, "created"), "gone": result(0, "deleted")},
    }});
    site.cluster.kubectl(&format!("patch instaslice gpu-c --subresource=status --type=merge -p {status}"));

    let server = site.serve();
    let overview = server.anonymous().get("/gpus");
    let card = &find(&overview["fleet"]["nodes"]["items"], json!({"name": "gpu-c"}))["cards"][1];
    assert_eq!(json!([card[0]["state"], card[1]["name"], card[1]["start"]]), json!(["uncut", "3g.40gb", 4]));
    assert_contains(&server.anonymous().get("/gpu-plan")["notes"], "InstaSlice cuts the slices here");
    let workload = json!({"workload": {"namespace": "ml", "kind": "Deployment", "name": "embed"}});
    let change = server.anonymous().ok("POST", "/gpus", workload);
    assert_eq!(change["blocked"], 1, "{change}");
    assert_contains(change, "instaslice.redhat.com/managed=true");
    drop(server);

    site.cluster.kubectl("delete crd instaslices.inference.redhat.com");
    install("instaslice-2024", json!({"MigGPUUUID": {"first": "H100"}}));
    assert_contains(&site.serve().anonymous().get("/gpu-plan")["notes"], "InstaSlice (2024) cuts the slices here");
}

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
            .filter(|value| value["metadata"]["labels"]["nvidia.com/mig.config.state"] == "pending")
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
