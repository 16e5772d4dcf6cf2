//! What is read, and what is advised.

use super::*;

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
