//! A team's rules and snoozes, from the cluster to each place that gives advice.

use plimsoll_cluster::Json;
use plimsoll_end2end::eventually;
use serde_json::{Value, json};

use crate::hpa::{deployment, source};
use crate::support::*;
use crate::team::{Team, ready};

#[test]
fn the_most_specific_rule_holds_in_scan_edit_and_check_and_a_misspelt_one_lowers_nothing() {
    let team = Team("team-rules");
    let flags = source(team.0);
    CLUSTER.apply(&plimsoll("crds").ok().stdout);
    let spec = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.0}}, "settings": {"min-cpu": 0.05},
    });
    let rule =
        json!({"apiVersion": "plimsoll.io/v1alpha1", "kind": "SizingRule", "metadata": {"name": team.0}, "spec": spec});
    CLUSTER.apply(&rule.to_string());
    let advises = |cores: f64, words: &str| {
        let web = scan(&flags).ok().container("web", "app");
        assert_eq!(web["recommended"]["cpu_request_cores"], cores, "{web}");
        assert_contains(web, words);
    };
    advises(0.05, "Rule: min-cpu 50m from SizingRule team-rules.");
    CLUSTER.kubectl("annotate namespace team-rules plimsoll.io/min-cpu=55m");
    advises(0.055, "from namespace team-rules.");
    team.kubectl("annotate deployment web plimsoll.io/min-cpu=0,06");
    advises(0.06, "from the workload.");

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("web.yaml");
    let mut web = deployment(&team);
    std::fs::write(&file, serde_saphyr::to_string(&web).unwrap()).unwrap();
    assert_contains(plimsoll(&format!("edit {} --diff {flags}", folder.path().display())).ok().stdout, "cpu: 60m");
    web["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("1");
    for (annotation, words) in [("plimsoll.io/min-cpu", "waste 0, unclear 0"), ("plimsoll.io/min-cpus", "unclear 1")] {
        web["metadata"]["annotations"] = json!({annotation: "1"});
        std::fs::write(&file, web.to_string()).unwrap();
        assert_contains(plimsoll(&format!("check --file {} {flags}", file.display())).stdout, words);
    }

    team.kubectl("annotate deployment web plimsoll.io/min-memroy=1Gi");
    advises(0.1, "Did you mean plimsoll.io/min-memory?");
}

#[test]
fn a_snooze_is_counted_apart_until_the_workload_is_at_risk_and_a_running_server_checks_manifests() {
    let team = Team("team-snooze");
    let server = ready(Server::with_accounts(&format!("serve {}", source(team.0))));
    let (developer, viewer) = (server.person("dev", "proposer:team-snooze"), server.person("boss", "viewer"));
    let snoozed = || viewer.get("/recommendations.json?show=snoozed")["summary"]["snoozed"] == 1;
    let advised = || viewer.get("/recommendations.json")["containers"][0]["recommended"].is_object();
    eventually("there is advice", || advised().then_some(()));

    let folder = tempfile::tempdir().unwrap();
    let mut web = deployment(&team);
    web["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("1");
    std::fs::write(folder.path().join("web.yaml"), web.to_string()).unwrap();
    let check = |grant: &str| {
        let token = server.sign_in("admin").ok("POST", "/tokens", json!({"name": "ci", "grant": grant, "days": 1}));
        std::fs::write(folder.path().join("token"), token["secret"].text()).unwrap();
        let files = format!("--file {0}/web.yaml --token-file {0}/token", folder.path().display());
        plimsoll(&format!("check {files} --url {} --fail-on waste", server.url))
    };
    let found = check("viewer:team-snooze");
    assert!(!found.success && found.stdout.contains("It requests 1 core of CPU"), "{found:?}");
    assert_contains(check("viewer:other").stdout, "The token has no role in namespace team-snooze.");

    let workload = json!({"namespace": team.0, "kind": "Deployment", "name": "web"});
    let snooze = |reason: &str, days: u32| json!({"workload": workload, "reason": reason, "days": days});
    viewer.is_refused("POST", "/snoozes", snooze("The sale", 7), "role-missing");
    developer.is_invalid("POST", "/snoozes", snooze(" ", 7), "reason");
    developer.is_invalid("POST", "/snoozes", snooze("The sale", 0), "1 to 366 days");
    assert!(!snoozed());
    developer.ok("POST", "/snoozes", snooze("The sale", 7));
    eventually("it is listed apart", || snoozed().then_some(()));
    assert_eq!(viewer.get("/snoozes")[0]["author"], "dev");
    developer.is_invalid("POST", "/changes", json!({"filter": {"show": "snoozed"}}), "dev snoozed its advice");
    check("viewer:team-snooze").ok();

    team.kubectl("set resources deployment web --requests=cpu=1m,memory=8Mi --limits=memory=8Mi");
    eventually("it is back", || (!snoozed()).then_some(()));
    developer.is_refused("POST", "/snoozes", snooze("The sale", 7), "conflict");
    developer.ok("DELETE", "/snoozes/team-snooze/Deployment/web", Value::Null);
    assert_eq!(viewer.get("/snoozes"), json!([]));
}
