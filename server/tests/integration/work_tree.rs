//! `plimsoll edit` and `plimsoll check`, from a repository to the cluster.

use std::fs;
use std::path::Path;
use std::process::Command;

use plimsoll_end2end::run;
use serde_json::{Value, json};

use crate::hpa::{deployment, hpa, live, source};
use crate::support::*;
use crate::team::Team;

/// The exit status, and what it printed.
fn in_folder(folder: &Path, arguments: &str) -> (i32, String) {
    let output = Command::new(BINARY).args(arguments.split_whitespace()).current_dir(folder).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn yaml(value: &Value) -> String {
    serde_saphyr::to_string(value).unwrap()
}

#[test]
fn an_edit_takes_the_request_the_hpa_and_the_quota_through_an_overlay_to_the_cluster() {
    let team = Team("tree-edit");
    let flags = source(team.0);
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let quota = json!({
        "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "all"},
        "spec": {"hard": {"requests.cpu": "90"}},
    });
    for (file, text) in [
        ("base/kustomization.yaml", "resources: [web.yaml]\n".into()),
        ("base/web.yaml", format!("{}---\n{}", yaml(&deployment(&team)), yaml(&hpa(team.0)))),
        ("prod/kustomization.yaml", format!("namespace: {}\nresources: [../base, quota.yaml]\n", team.0)),
        ("prod/quota.yaml", yaml(&quota)),
    ] {
        fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
        fs::write(root.join(file), text).unwrap();
    }
    let git =
        |arguments: &str| run(root, &Vec::from_iter(["git"].into_iter().chain(arguments.split(' '))), "").unwrap();
    git("init --quiet");
    git("add .");
    let sync = || CLUSTER.apply(&run(root, &["kubectl", "kustomize", "prod"], "").unwrap());
    sync();

    let (status, diff) = in_folder(root, &format!("edit prod --diff {flags}"));
    assert!(status == 0 && diff.contains("+++ b/prod/web-scaling.yaml") && !diff.contains("quota.yaml\n@@"), "{diff}");
    assert_eq!(git("ls-files --modified --others"), "");
    assert_contains(in_folder(root, &format!("edit prod --quotas {flags}")).1, "2 objects edited");
    assert!(!git("ls-files --modified --others").contains("base/"));
    sync();
    assert_eq!((live(team.0), &team.resources("web")["requests"]["cpu"]), ([82, 2, 16], &json!("25m")));
    assert_ne!(CLUSTER.get(&format!("quota all -n {}", team.0))["spec"]["hard"]["requests.cpu"], "90");
}

#[test]
fn a_check_fails_on_what_it_is_told_to_and_says_when_it_cannot_tell() {
    let team = Team("tree-check");
    let flags = source(team.0);
    team.kubectl("create quota small --hard=requests.memory=3Gi");
    let folder = tempfile::tempdir().unwrap();
    let snapshot = folder.path().join("snapshot");
    plimsoll(&format!("snapshot {} {flags}", snapshot.display())).ok();
    let check = |resources: Value, more: &str| {
        let mut web = deployment(&team);
        web["metadata"]["namespace"].take();
        web["spec"]["template"]["spec"]["containers"][0]["resources"] = resources;
        let text = format!("{}---\n{}", yaml(&team.deployment("new")), yaml(&web));
        fs::write(folder.path().join("all.yaml"), text).unwrap();
        in_folder(folder.path(), &format!("check --file all.yaml --snapshot snapshot {more}"))
    };
    let requesting = |cpu: &str, memory: &str| json!({"requests": {"cpu": cpu, "memory": memory}});
    let mut limited = requesting("100m", "16Mi");
    limited["limits"] = json!({"memory": "16Mi"});
    // Its pods use 10m to 20m, and 20Mi.
    for (resources, fail_on, status, words) in [
        (requesting("0.1", "96Mi"), "waste,risk", 0, "risk 0, waste 0, unclear 0, no-data 1"),
        (requesting("1", "96Mi"), "waste", 1, "It requests 1 core of CPU"),
        (requesting("1", "96Mi"), "risk", 0, "waste 1"),
        (requesting("5m", "96Mi"), "risk", 1, "half of the time"),
        (limited.clone(), "risk", 1, "Its memory limit is 16 MiB, and it has needed 20 MiB."),
        (requesting("100m", "2Gi"), "risk", 1, "Quota small"),
        (requesting("100m", "1GB"), "risk", 2, "not a Kubernetes quantity"),
    ] {
        let (code, said) = check(resources, &format!("--fail-on {fail_on}"));
        assert!(code == status && said.contains(words), "{code}: {said}");
    }
    assert_contains(check(requesting("1|*one*", "96Mi"), "-o markdown").1, "1&#124;&#42;one&#42;");
    let printed = check(limited, "-o sarif").1;
    let sarif = serde_json::Deserializer::from_str(&printed).into_iter::<Value>().next().unwrap().unwrap();
    let result = find(&sarif["runs"][0]["results"], json!({"ruleId": "risk", "level": "error"}));
    let line = yaml(&team.deployment("new")).lines().count() + 2;
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], line);

    let web = yaml(&deployment(&team));
    for text in [String::new(), web.replace("Deployment", "deployment"), web.replace("name: web", "name: Web")] {
        fs::write(folder.path().join("all.yaml"), &text).unwrap();
        assert_eq!(in_folder(folder.path(), "check --file all.yaml --snapshot snapshot").0, 2, "{text}");
    }
}
