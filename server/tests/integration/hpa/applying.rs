use plimsoll_end2end::{ApiProxy, custom_kind, eventually, run};
use serde_json::{Value, json};

use super::*;
use crate::client::Client;
use crate::team::{assert_check, ready};
use crate::yard::Yard;

/// 20m at a target of 82% rounds up to 25m, which is also a quarter, so the maximum is four times as high.
const ADVISED: [u32; 3] = [82, 2, 16];
const WIDENED: [u32; 3] = [50, 2, 16];
const BEFORE: [u32; 3] = [50, 2, 4];

fn serve(flags: &str) -> Server {
    let server = ready(Server::start(&format!("serve {flags}")));
    server.wait_for("/api/v1/recommendations.json", "\"together\"");
    server
}

fn propose(api: &Client, namespace: &str, more: Value) -> String {
    let mut edit = json!({"workload": {"namespace": namespace, "kind": "Deployment", "name": "web"}});
    json_patch::merge(&mut edit, &more);
    api.propose(json!({"workloads": [edit]}))
}

fn request(team: &Team) -> Value {
    team.resources("web")["requests"]["cpu"].take()
}

#[test]
fn the_hpa_is_widened_then_the_pods_shrink_then_it_narrows_and_the_undo_does_the_same() {
    let team = Team("hpa-order");
    let url = &USAGE.url;
    CLUSTER.apply(&hpa(team.0).to_string());
    let scanned = scan(&source(team.0)).ok().container("web", "app");
    let plan = &scanned["hpa"]["recommended"];
    assert_eq!(
        json!([plan["cpu_targets"]["*"], plan["min_replicas"], plan["max_replicas"]]),
        json!(ADVISED),
        "{scanned}"
    );
    assert!((scanned["hpa"]["today"]["cores"].as_f64().unwrap() - 0.2).abs() < 1e-9);
    assert_eq!([&scanned["recommended"]["cpu_request_cores"], &scanned["together"]["cpu_request_cores"]], [0.1, 0.025]);

    let proxy = ApiProxy::before(&CLUSTER);
    let server = serve(&format!(
        "--kubeconfig={} -n {} --prometheus-url={url} --settle-seconds=0",
        proxy.kubeconfig.display(),
        team.0
    ));
    let api = server.anonymous();
    let values = json!({"app": {"requests.cpu": "60m"}});
    let typed = api.get(&propose(&api, team.0, json!({"values": values})));
    assert_eq!(typed["items"]["items"][0]["hpa"], Value::Null);
    api.is_blocked(&propose(&api, team.0, json!({"values": values, "containers_only": false})), "hpa");

    let change = propose(&api, team.0, json!({}));
    let freed = &api.get("/recommendations.json")["summary"]["totals"];
    let freed = freed["requested"]["cores"].as_f64().unwrap() - freed["recommended"]["cores"].as_f64().unwrap();
    assert!((api.act(&change, "approve")["freed"]["cores"].as_f64().unwrap() - freed).abs() < 1e-9);
    api.wait_until(&change, "verified");
    assert_eq!((live(team.0), request(&team)), (ADVISED, json!("25m")));

    let undo = format!("/changes/{}", api.act(&change, "undo")["id"]);
    api.wait_until(&undo, "verified");
    api.wait_until(&change, "superseded");
    assert_eq!((live(team.0), request(&team)), (BEFORE, json!("100m")));
    let written: Vec<_> = proxy.writes().iter().map(|write| write.rsplit('/').nth(1).unwrap().to_owned()).collect();
    assert_eq!(written, ["horizontalpodautoscalers", "deployments", "horizontalpodautoscalers"].repeat(2));
}

#[test]
fn an_edited_hpa_stops_the_change_and_pods_that_never_settle_leave_it_wide_until_the_undo() {
    let team = Team("hpa-stop");
    let flags = source(team.0);
    CLUSTER.apply(&hpa(team.0).to_string());
    let server = serve(&format!("{flags} --settle-seconds=3600"));
    let api = server.anonymous();
    let set_maximum =
        |count: u32| team.kubectl(&format!("patch hpa web -p {}", json!({"spec": {"maxReplicas": count}})));
    let [stale, change] = [(); 2].map(|()| propose(&api, team.0, json!({})));
    set_maximum(5);
    api.is_refused("POST", &format!("{stale}/approve"), Value::Null, "stale");
    assert_eq!(request(&team), "100m");

    set_maximum(4);
    api.act(&change, "approve");
    server.wait_for(&format!("/api/v1{change}"), "seconds for them to stay ready");
    assert_eq!((live(team.0), request(&team)), (WIDENED, json!("25m")));
    let undo = api.act(&change, "undo");
    assert_eq!(undo["items"]["items"][0]["hpa"]["after"]["max_replicas"], 4);
    eventually("the pods are put back", || (request(&team) == "100m").then_some(()));
    assert_eq!(live(team.0), WIDENED);
}

#[test]
fn under_keda_the_scaled_object_is_written_and_no_pod_shrinks_before_its_hpa_follows() {
    let team = Team("hpa-keda");
    // Its own cluster, since with KEDA's kind installed every reader needs rights for that.
    let yard = Yard::with_nodes(1);
    let cluster = &yard.0;
    let usage = deploy(cluster, &[team.0]);
    let flags = format!("{} -n {} --prometheus-url={}", yard.source(), team.0, usage.url);
    let get = |kind: &str| cluster.get(&format!("{kind} web -n {}", team.0));
    let request =
        || get("deployment")["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"].take();
    cluster.apply(&custom_kind("keda.sh/v1alpha1", "ScaledObject").to_string());
    let triggers = json!([
        {"type": "rabbitmq", "metadata": {"host": "amqp://user:SECRET@queue"}},
        {"type": "cpu", "metricType": "Utilization", "metadata": {"value": "50"}},
    ]);
    let spec =
        json!({"scaleTargetRef": {"name": "web"}, "minReplicaCount": 2, "maxReplicaCount": 4, "triggers": triggers});
    let metadata = json!({"name": "web", "namespace": team.0});
    cluster.apply(
        &json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": metadata, "spec": spec})
            .to_string(),
    );
    // KEDA's part: it makes its HPA from the ScaledObject.
    let pass_on = |expected: [u32; 3]| {
        let owner = eventually("the ScaledObject is written", || {
            Some(get("scaledobject")).filter(|object| settings(object) == expected)
        });
        let mut made = hpa(team.0);
        made["metadata"]["ownerReferences"] = json!([{
            "apiVersion": owner["apiVersion"], "kind": "ScaledObject", "name": "web", "uid": owner["metadata"]["uid"],
            "controller": true
        }]);
        made["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"] = expected[0].into();
        made["spec"]["maxReplicas"] = expected[2].into();
        cluster.apply(&made.to_string());
    };
    pass_on(BEFORE);

    let server = serve(&format!("{flags} --settle-seconds=0"));
    let api = server.anonymous();
    let change = propose(&api, team.0, json!({}));
    api.act(&change, "approve");
    server.wait_for(&format!("/api/v1{change}"), "does not show its settings yet");
    assert_eq!((settings(&get("hpa")), request()), (BEFORE, json!("100m")));
    pass_on(WIDENED);
    pass_on(ADVISED);
    let verified = api.wait_until(&change, "verified");
    assert_eq!((request(), &get("scaledobject")["spec"]["triggers"][0]), (json!("25m"), &triggers[0]));
    assert!(!format!("{verified}{}", api.get(&format!("{change}/export?format=kustomize"))).contains("SECRET"));

    cluster.kubectl(&format!(
        "-n hpa-keda patch scaledobject web --type=merge -p {}",
        json!({"spec": {"maxReplicaCount": 9}})
    ));
    pass_on([82, 2, 9]);
    api.wait_until(&change, "drifted");
}

#[test]
fn an_hpa_from_git_takes_the_whole_change_there() {
    let team = Team("hpa-git");
    let flags = source(team.0);
    let mut managed = hpa(team.0);
    managed["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
    CLUSTER.apply(&managed.to_string());
    let server = serve(&format!("{flags} --settle-seconds=0"));
    let api = server.anonymous();
    let change = propose(&api, team.0, json!({}));
    assert_check(&api.act(&change, "approve"), "hpa", "pass", "2 to 16 replicas at 82%");
    api.wait_until(&change, "awaiting-git");
    assert_eq!(live(team.0), BEFORE);

    // With no path for the HPA's values, the request must not go alone.
    team.kubectl("annotate deployment web plimsoll.io/helm-values-path=resources meta.helm.sh/release-name=shop");
    let helm = format!("/api/v1{change}/export?format=helm");
    assert_contains(server.wait_for(&helm, "HPA web has no annotation"), "\"files\":{}");
    team.kubectl("annotate hpa web plimsoll.io/helm-values-path=autoscaling meta.helm.sh/release-name=shop");
    assert_contains(server.wait_for(&helm, "targetCPUUtilizationPercentage: 82"), "cpu: 25m");

    let folder = tempfile::tempdir().unwrap();
    let transformers = api.get(&format!("{change}/export?format=kustomize"))["files"]["transformers.yaml"].take();
    let kustomization = json!({"resources": ["web.json", "hpa.json"], "transformers": ["transformers.yaml"]});
    for (name, content) in [
        ("web.json", deployment(&team).to_string()),
        ("hpa.json", managed.to_string()),
        ("transformers.yaml", transformers.as_str().unwrap().into()),
        ("kustomization.yaml", kustomization.to_string()),
    ] {
        std::fs::write(folder.path().join(name), content).unwrap();
    }
    CLUSTER.apply(&run(folder.path(), &["kubectl", "kustomize"], "").unwrap());
    api.wait_until(&change, "verified");
    assert_eq!((live(team.0), request(&team)), (ADVISED, json!("25m")));
}
