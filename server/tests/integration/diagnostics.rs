//! Missing permissions and an unreachable API server, under real RBAC.

use plimsoll_end2end::{User, free_port};
use serde_json::json;

use crate::support::*;

/// A user who may read `resources` in the `backoffice` namespace, and nothing else.
fn reader_of(name: &str, resources: &str) -> String {
    CLUSTER.kubectl(&format!("create role {name} -n backoffice --verb=get,list,watch --resource={resources}"));
    CLUSTER.kubectl(&format!("create rolebinding {name} -n backoffice --role={name} --user={name}"));
    format!("{} --prometheus-url={}", kubeconfig(User::Named(name)), PROMETHEUS.url)
}

#[test]
fn a_healthy_set_up_passes_every_check() {
    let doctor = plimsoll(&format!("doctor -o json {}", source(&PROMETHEUS.url))).ok();
    let checks = doctor.json()["checks"].take();
    let not_ok: Vec<_> = checks
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["verdict"] != "ok")
        .map(|check| &check["name"])
        .collect();
    assert_eq!(not_ok, ["kube_job_owner"], "no Job is in the last minutes of the history");
    assert_eq!(doctor.check("rollouts.argoproj.io")["finding"], "1 object read.");
}

#[test]
fn each_missing_permission_is_named_with_its_effect_and_fix() {
    let flags = reader_of("narrow", "pods,replicasets,deployments,hpa") + " --namespace backoffice";
    let doctor = plimsoll(&format!("doctor {flags}")).ok().stdout;
    assert_contains(&doctor, "Degraded  nodes: Plimsoll may not list and watch nodes.");
    assert_contains(&doctor, "Effect: Recommendations may fall outside a LimitRange.");
    assert_contains(&doctor, "Fix: Grant its account get, list and watch on rollouts.argoproj.io.");

    let canary = scan(&flags).ok().container("canary", "app");
    assert_eq!((&canary["kind"], &canary["recommended"]), (&json!("Rollout"), &resources(0.12, None, 240, None)));
    assert_notice(&canary, "owner-unreadable", "may not list and watch rollouts.argoproj.io");
}

#[test]
fn without_pods_the_pages_say_forbidden_until_the_right_is_granted() {
    let flags = reader_of("blind", "deployments");
    scan(&flags).fails_with("Plimsoll may not list pods");
    let server = Server::start(&format!("serve {flags} --namespace backoffice"));
    server.wait_for("/", r#"data-state="forbidden""#);
    assert_eq!(server.get("/readyz").0, 503);

    reader_of("blind-mended", "pods");
    CLUSTER.kubectl("create rolebinding blind-pods -n backoffice --role=blind-mended --user=blind");
    server.wait_for("/workloads", "toolbox");
    assert_eq!(server.get("/readyz").0, 200);
}

#[test]
fn an_unreachable_api_server_is_a_failure_and_not_an_empty_cluster() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let config = json!({
        "current-context": "down", "contexts": [{"name": "down", "context": {"cluster": "down"}}],
        "clusters": [{"name": "down", "cluster": {"server": format!("http://127.0.0.1:{}", free_port())}}],
    });
    std::fs::write(&file, config.to_string()).unwrap();
    let flags = format!("--kubeconfig {}", file.path().display());
    scan(&flags).fails_with("The API server cannot be read");
    Server::start(&format!("serve {flags}")).wait_for("/workloads", r#"data-state="failed""#);
}
