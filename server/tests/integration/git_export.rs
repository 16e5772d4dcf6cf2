//! Exports, put through the real `kubectl kustomize` and `helm template`.

use std::path::Path;

use plimsoll_end2end::{eventually, run};
use serde_json::{Value, json};

use crate::client::{Client, column};
use crate::support::*;
use crate::team::*;

fn write(folder: &Path, path: &str, content: impl ToString) {
    std::fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
    std::fs::write(folder.join(path), content.to_string()).unwrap();
}

/// Returns the name of the folder that it makes.
fn unpack(api: &Client, change: &str, format: &str, folder: &Path) -> String {
    let download =
        || api.request("GET", &format!("/api/v1{change}/export.tar?format={format}")).send().unwrap().bytes().unwrap();
    assert_eq!(download(), download());
    tar::Archive::new(&download()[..]).unpack(folder).unwrap();
    format!("plimsoll-change-{}", change.trim_start_matches("/changes/"))
}

fn pod_spec(rendered: &str, name: &str) -> Value {
    let objects: Vec<Value> = serde_saphyr::from_multiple(rendered).unwrap();
    objects.into_iter().find(|object| object["metadata"]["name"] == name).unwrap()["spec"]["template"]["spec"].take()
}

#[test]
fn managed_objects_default_to_kustomize_patches_and_are_verified_on_arrival() {
    let team = Team::with("gitops", &[]);
    let mut argo = team.deployment("no");
    let mut flux = team.deployment("flux");
    let mut rollout = team.deployment("canary");
    argo["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "storefront:apps/Deployment:gitops/no"});
    flux["metadata"]["labels"] = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
    flux["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = json!({"cpu": "1", "memory": "1Gi"});
    rollout["apiVersion"] = json!("argoproj.io/v1alpha1");
    rollout["kind"] = json!("Rollout");
    let containers = rollout["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers.insert(0, json!({"name": "first", "image": "first"}));
    let folder = tempfile::tempdir().unwrap();
    for (name, object) in [("argo", &argo), ("flux", &flux), ("rollout", &rollout)] {
        write(folder.path(), &format!("{name}.json"), object);
        CLUSTER.apply(&object.to_string());
    }
    let mut replicas = team.deployment("canary-1");
    let uid = CLUSTER.get("rollout canary -n gitops")["metadata"]["uid"].take();
    let owner = json!({
        "apiVersion": rollout["apiVersion"], "kind": "Rollout", "name": "canary", "uid": uid, "controller": true
    });
    replicas["kind"] = json!("ReplicaSet");
    replicas["metadata"]["ownerReferences"] = json!([owner]);
    CLUSTER.apply(&replicas.to_string());
    CLUSTER.wait_for_pods("gitops", 6);
    let server = team.serve("");
    let api = server.anonymous();

    let edits = [
        team.edit("no", json!({"requests.cpu": "10m"})),
        team.edit("flux", json!({"limits.cpu": "", "requests.cpu": "1"})),
    ];
    let change = api.propose(json!({"workloads": edits}));
    let approved = api.act(&change, "approve");
    assert_eq!(column(&approved["items"], "delivery"), ["export", "export"]);
    assert_check(&approved, "manager", "pass", "Flux Kustomization apps");
    api.wait_until(&change, "awaiting-git");
    assert_eq!(team.generation("no"), 1);

    let render = |change: &str, format: &str, inner: &str| {
        let component = format!("{}/{inner}", unpack(&api, change, format, folder.path()));
        let kustomization = json!({"resources": ["argo.json", "flux.json", "rollout.json"], "components": [component]});
        write(folder.path(), "kustomization.yaml", kustomization);
        run(folder.path(), &["kubectl", "kustomize"], "").unwrap()
    };
    let rendered = render(&change, "kustomize", "");
    assert_eq!(render(&change, "kustomize-by-namespace", "gitops"), rendered);
    let resources = json!({"requests": {"cpu": "1"}, "limits": {"memory": "1Gi"}});
    assert_eq!(
        pod_spec(&rendered, "flux")["containers"],
        json!([{"name": "app", "image": "flux", "resources": resources}])
    );
    let plain = api.get(&format!("{change}/export?format=yaml"))["files"]["gitops/deployment-flux.yaml"].take();
    assert_eq!(
        pod_spec(plain.as_str().unwrap(), "flux")["containers"],
        json!([{"name": "app", "resources": resources}])
    );
    CLUSTER.apply(&rendered);
    api.wait_until(&change, "verified");

    let mut edit = team.edit("canary", json!({"requests.cpu": "10m"}));
    edit["workload"]["kind"] = json!("Rollout");
    let custom = eventually("the Rollout is read", || {
        api.call("POST", "/changes", json!({"workloads": [edit]})).1["id"].as_u64()
    });
    let containers = pod_spec(&render(&format!("/changes/{custom}"), "kustomize", ""), "canary")["containers"].take();
    assert_eq!(
        containers,
        json!([
            {"name": "first", "image": "first"},
            {"name": "app", "image": "canary", "resources": {"requests": {"cpu": "10m"}}}
        ])
    );
}

#[test]
fn helm_values_follow_the_path_annotation() {
    let team = Team::with("helm", &["bare"]);
    let mut template = team.deployment("web");
    template["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "shop", "plimsoll.io/helm-values-path": "web.resources"});
    template["spec"]["template"]["spec"]["containers"][0]["resources"] = json!("RESOURCES");
    let folder = tempfile::tempdir().unwrap();
    let chart = serde_saphyr::to_string(&template).unwrap().replace("RESOURCES", "{{ toJson .Values.web.resources }}");
    write(folder.path(), "chart/templates/web.yaml", chart);
    write(folder.path(), "chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
    write(
        folder.path(),
        "chart/values.yaml",
        "web: {resources: {requests: {cpu: 20m, memory: 8Mi}, limits: {cpu: 1}}}",
    );
    let helm =
        |values: &[&str]| run(folder.path(), &[&["helm", "template", "shop", "chart"], values].concat(), "").unwrap();
    CLUSTER.apply(&helm(&[]));
    CLUSTER.wait_for_pods("helm", 4);
    let server = team.serve("");
    let api = server.anonymous();

    let edits = [
        team.edit("web", json!({"requests.cpu": "10m", "limits.cpu": "none"})),
        team.edit("bare", json!({"requests.cpu": "10m"})),
    ];
    let change = api.propose(json!({"workloads": edits}));
    assert_contains(&api.get(&change)["items"]["items"][1]["checks"], "next upgrade of Helm release shop");
    unpack(&api, &change, "helm", folder.path());
    let resources =
        pod_spec(&helm(&["-f", "plimsoll-change-1/helm/shop.values.yaml"]), "web")["containers"][0]["resources"].take();
    assert_eq!(resources, json!({"requests": {"cpu": "10m", "memory": "8Mi"}, "limits": {}}));
    let note = std::fs::read_to_string(folder.path().join("plimsoll-change-1/LEFT-OUT.txt")).unwrap();
    assert_contains(note, "Deployment helm/bare: Its annotation plimsoll.io/helm-values-path gives no path");
}

#[test]
fn the_export_wins_over_an_overlays_own_patch_prefix_and_namespace_or_fails_the_build() {
    let team = Team::with("overlaid", &[]);
    let folder = tempfile::tempdir().unwrap();
    let mut base = team.deployment("web");
    base["metadata"] = json!({"name": "web"});
    write(folder.path(), "base/web.json", &base);
    write(
        folder.path(),
        "base/quota.yaml",
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: all}, spec: {hard: {pods: 90}}}",
    );
    write(folder.path(), "base/kustomization.yaml", "resources: [web.json, quota.yaml]");
    let overlay_patch =
        json!([{"op": "add", "path": "/spec/template/spec/containers/0/resources/requests/cpu", "value": "30m"}]);
    let patches = json!([{"target": {"kind": "Deployment"}, "patch": overlay_patch.to_string()}]);
    let overlay = json!({"resources": ["../base"], "namespace": team.0, "namePrefix": "prod-", "patches": patches});
    let render = |name: &str, kustomization: &Value, more: Value| {
        let mut kustomization = kustomization.clone();
        json_patch::merge(&mut kustomization, &more);
        write(folder.path(), &format!("{name}/kustomization.yaml"), kustomization);
        run(folder.path(), &["kubectl", "kustomize", name], "")
    };
    let cpu = |rendered: Result<String, String>| {
        pod_spec(&rendered.unwrap(), "prod-web")["containers"][0]["resources"]["requests"]["cpu"].take()
    };
    CLUSTER.apply(&render("prod", &overlay, json!({})).unwrap());
    CLUSTER.wait_for_pods(team.0, 2);
    let server = team.serve("--read-only");
    let api = server.anonymous();
    let change = api.propose(team.halving(&["prod-web"]));

    let made = unpack(&api, &change, "kustomize", &folder.path().join("prod"));
    assert_eq!(std::fs::read_to_string(folder.path().join("prod/kustomization.yaml")).unwrap(), overlay.to_string());
    assert_eq!(cpu(render("prod", &overlay, json!({"transformers": [format!("{made}/transformers.yaml")]}))), "10m");
    assert_contains(render("prod", &overlay, json!({"components": [made]})).unwrap_err(), "nothing selected");
    render("prod", &overlay, json!({})).unwrap();
    let wrapper = json!({"resources": ["../prod"], "components": [format!("../prod/{made}")]});
    assert_eq!(cpu(render("wrapper", &wrapper, json!({}))), "10m");

    // An edit of a whole object is a patch too.
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "prod-all"}});
    let change =
        eventually("the quota is advised on", || api.call("POST", "/quotas/overlaid", json!({})).1["id"].as_u64());
    let made = unpack(&api, &format!("/changes/{change}"), "kustomize", &folder.path().join("prod"));
    let rendered = render("prod", &overlay, json!({"transformers": [format!("{made}/transformers.yaml")]})).unwrap();
    let after = &api.get(&format!("/changes/{change}"))["items"]["items"][0]["operation"]["fields"][0];
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    let patched = find(&json!(objects), json!({"kind": quota["kind"]}));
    let path: Vec<String> = serde_json::from_value(after["path"].clone()).unwrap();
    assert_eq!(path.iter().fold(&patched, |value, name| &value[name]), &after["after"]);
}
