//! Capacity buffers, against the real scheduler.

use plimsoll_cluster::Json;
use plimsoll_end2end::{custom_kind, definition, eventually};
use serde_json::{Value, json};

use crate::support::*;
use crate::yard::Yard;

const HOME: &str = "plimsoll-buffers";

fn yard_with(file: &str, version: &str) -> Yard {
    let yard = Yard::with_nodes(2);
    yard.0.apply(&definition(file, &format!("autoscaling.x-k8s.io/{version}"), "CapacityBuffer", "Namespaced"));
    yard.0.kubectl("wait crd/capacitybuffers.autoscaling.x-k8s.io --for=condition=Established");
    yard.deploy("web", 2, 1000, json!({}));
    yard.0.wait_for_pods("default", 2);
    yard
}

#[track_caller]
fn wait_for_row(server: &Server, name: &str, words: &str) -> Value {
    let row = || server.anonymous().call("GET", &format!("/buffers/default/{name}"), Value::Null).1["row"].take();
    eventually(&format!("buffer {name} says {words}"), || Some(row()).filter(|row| row.to_string().contains(words)))
}

fn apply(server: &Server, method: &str, path: &str, body: Value) {
    let change = format!("/changes/{}", server.anonymous().ok(method, path, body)["id"]);
    server.anonymous().act(&change, "approve");
    server.anonymous().wait_until(&change, "verified");
}

#[test]
fn placeholders_hold_the_room_give_way_to_real_pods_refill_and_stand_down() {
    let yard = yard_with("capacitybuffers.yaml", "v1beta1");
    let spec = json!({
        "scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}, "replicas": 6, "percentage": 20
    });
    yard.0.apply(
        &json!({
            "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": {"name": "web"},
            "spec": spec
        })
        .to_string(),
    );
    wait_for_row(&yard.serve(""), "web", r#""fitting":6"#);
    assert!(yard.0.try_kubectl(&["get", "namespace", HOME], "").is_err());

    let server = yard.serve("--buffers auto --buffer-max-cpu 7");
    let status = || yard.0.get("capacitybuffer web")["status"].take();
    yard.0.wait_for_pods(HOME, 6);
    eventually("the status says so", || status().to_string().contains("PlaceholdersRunning").then_some(()));
    eventually("the room is not idle", || {
        (server.anonymous().get("/nodes")["cluster"]["split"]["buffer"]["cores"] == 6.0).then_some(())
    });
    assert!(!server.get("/api/v1/recommendations.json").1.contains(HOME));

    yard.0.kubectl("scale deployment web --replicas=4");
    yard.0.wait_for_pods("default", 4);
    assert_contains(&wait_for_row(&server, "web", r#""fitting":4"#)["reasons"], "too little CPU on 2 nodes");
    // What a node autoscaler would do for the pending placeholders.
    yard.0.add_node("new", "main", 4, 16);
    yard.0.wait_for_pods(HOME, 6);
    yard.0.kubectl(r#"patch capacitybuffer web --type=merge -p {"spec":{"replicas":600}}"#);
    assert_eq!(wait_for_row(&server, "web", "--buffer-max-cpu")["count"], 7);
    yard.0.kubectl("create quota small --hard=requests.cpu=7");
    eventually("the quota caps it", || {
        (status()["replicas"] == 3 && status().to_string().contains("PlimsollCappedByQuota")).then_some(())
    });
    assert_eq!(server.anonymous().get("/buffers/default/web")["advice"]["curve"], json!([[0, 0.0], [2, 1.0]]));

    let native = json!({
        "type": "Provisioning", "status": "True", "reason": "FakePodsInjected", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z"
    });
    yard.0.kubectl(&format!(
        "patch capacitybuffer web --subresource=status --type=merge -p {}",
        json!({"status": {"conditions": [native]}})
    ));
    yard.0.wait_for_pods(HOME, 0);
    assert_eq!(
        (server.anonymous().get("/buffers")["provider"].take(), status()["conditions"].items().len()),
        (json!("cluster-autoscaler"), 1)
    );
    // Released Cluster Autoscalers take 20% of 4, rounded down.
    wait_for_row(&server, "web", "counts this as 0");
    yard.0.kubectl(r#"patch capacitybuffer web --type=json -p [{"op":"remove","path":"/spec/percentage"}]"#);
    eventually("plans keep the native buffer's room", || {
        let nodes = server.anonymous().get("/nodes");
        (nodes["cluster"]["split"]["buffer"]["cores"] == 3.0 && nodes["bill"]["today"]["nodes"] == 1).then_some(())
    });
}

#[test]
fn buffers_are_created_kept_current_and_deleted_as_changes_on_v1alpha1() {
    let yard = yard_with("capacitybuffers-v1alpha1-only.yaml", "v1alpha1");
    let server = yard.serve("--buffers placeholder");
    eventually("Plimsoll is the controller", || {
        (server.anonymous().get("/buffers")["provider"] == "plimsoll").then_some(())
    });
    let web = json!({"namespace": "default", "name": "web", "workload": "deployment/web", "percentage": "30%"});
    let facts = server.anonymous().ok("POST", "/buffer-previews", web.clone())["facts"].take();
    assert_eq!([&facts[0]["value"], &facts[1]["value"]], ["1", "0"]);
    server.anonymous().is_invalid(
        "POST",
        "/buffers",
        json!({"namespace": "default", "name": "web", "workload": "web"}),
        "no size",
    );

    let mut plain = web;
    plain["plain"] = true.into();
    apply(&server, "POST", "/buffers", plain);
    yard.0.kubectl("scale deployment web --replicas=4");
    eventually("the count follows", || (yard.0.get("capacitybuffer web")["spec"]["replicas"] == 2).then_some(()));
    let ci = |chunks| {
        json!({
            "namespace": "default", "name": "ci", "cpu": "0,5", "memory": "1 GiB",
            "schedules": format!("daily 00:00-24:00 Asia/Tokyo {chunks}")
        })
    };
    apply(&server, "POST", "/buffers", ci(3));
    yard.0.wait_for_pods(HOME, 5);
    apply(&server, "POST", "/buffers", ci(1));
    yard.0.wait_for_pods(HOME, 3);

    // An edit opens with the template's node selector, keeps it, and removes it only when it is emptied.
    let mut form = server.anonymous().get("/buffers/default/ci")["form"].take();
    let selector = || yard.0.get("podtemplate ci")["template"]["spec"]["nodeSelector"].take();
    for typed in ["karpenter.sh/nodepool=main", ""] {
        form["node_selector"] = typed.into();
        apply(&server, "POST", "/buffers", form);
        form = server.anonymous().get("/buffers/default/ci")["form"].take();
        assert_eq!((&form["node_selector"], selector().is_null()), (&json!(typed), typed.is_empty()));
    }

    // A kind that only its scale subresource describes.
    let owned = yard.0.get("replicasets")["items"][0].name().to_owned();
    apply(
        &server,
        "POST",
        "/buffers",
        json!({"namespace": "default", "name": "set", "workload": format!("ReplicaSet/{owned}"), "percentage": "25"}),
    );
    wait_for_row(&server, "set", r#""count":1"#);
    yard.0
        .kubectl(r#"patch capacitybuffer set --type=merge -p {"spec":{"provisioningStrategy":"example.com/standby"}}"#);
    wait_for_row(&server, "set", "example.com/standby is unknown");

    yard.0.kubectl("create priorityclass patient --value=5 --preemption-policy=Never");
    let template = yard.0.get("capacitybuffer ci")["spec"]["podTemplateRef"]["name"].take();
    for (class, words) in [("absent", "would be refused"), ("patient", "cannot preempt")] {
        let patch = json!({"template": {"spec": {"priorityClassName": class}}});
        yard.0.kubectl(&format!("patch podtemplate {} -p {patch}", template.text()));
        wait_for_row(&server, "ci", words);
    }

    apply(&server, "DELETE", "/buffers/default/ci", Value::Null);
    yard.0.kubectl("delete capacitybuffers --all");
    eventually("nothing is left", || yard.0.kubectl(&format!("get all -n {HOME} -o name")).is_empty().then_some(()));
}

#[test]
fn placeholders_name_no_user_on_openshift() {
    let yard = yard_with("capacitybuffers.yaml", "v1beta1");
    let mut constraints = custom_kind("security.openshift.io/v1", "SecurityContextConstraints");
    constraints["spec"]["scope"] = "Cluster".into();
    yard.0.apply(&constraints.to_string());
    yard.0.kubectl("wait crd --all --for=condition=Established");
    let server = yard.serve("--buffers auto");
    apply(
        &server,
        "POST",
        "/buffers",
        json!({"namespace": "default", "name": "ci", "cpu": "1", "memory": "1Gi", "replicas": "1"}),
    );
    let security = yard.0.wait_for_pods(HOME, 1)[0]["spec"]["containers"][0]["securityContext"].take();
    assert_eq!((&security["runAsNonRoot"], security.get("runAsUser")), (&json!(true), None));
}
