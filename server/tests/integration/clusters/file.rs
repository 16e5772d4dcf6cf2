//! The file of clusters, and what came before it.

use plimsoll_cluster::Json;
use plimsoll_end2end::{User, eventually};
use serde_json::{Value, json};

use super::{File, entry, wait_for_figures};
use crate::support::*;
use crate::team::ready;

fn in_namespace(name: &str, namespace: &str) -> Value {
    let mut own = entry(name, &CLUSTER);
    json_patch::merge(&mut own, &json!({"namespaces": [namespace], "readOnly": true}));
    own
}

#[test]
fn an_install_of_one_gains_clusters_as_the_file_changes_and_nobody_gains_a_role() {
    let database = Database::new();
    let flags = format!("--database={}", database.url);
    let stored_as = "arn:aws:eks:eu-west-1:1:cluster/Shop";
    let token = {
        let source = format!("{} --namespace=shop --cluster-name={stored_as}", kubeconfig(User::Admin));
        let alone = ready(Server::with_accounts(&format!("serve {source} {flags}")));
        let admin = alone.sign_in("admin");
        wait_for_figures(&admin, &["arn-aws-eks-eu-west-1-1-cluster-shop"]);
        admin.ok("POST", "/tokens", json!({"name": "ci", "grant": "admin", "days": 1}))
    };
    let mut shop = in_namespace("shop", "shop");
    let office = in_namespace("office", "backoffice");
    let file = File::of(json!([office, shop]));
    plimsoll(&format!("{} {flags} --listen=127.0.0.1:0", file.serve())).fails_with("list that cluster, with storedAs");
    plimsoll(&format!("{} {flags} --listen=127.0.0.1:0 --cluster-name=office", file.serve()))
        .fails_with("has the accounts");

    shop["storedAs"] = json!(stored_as);
    shop["prometheus"] = json!({"url": PROMETHEUS.url, "headers": {"X-Scope-OrgID": "shop"}});
    let broken = json!({"name": "broken", "kubeconfig": "missing"});
    file.write(&json!({"clusters": [broken, shop]}).to_string());
    let server = Server::with_accounts(&format!("{} {flags}", file.serve()));
    let script = server.bearing(&token);
    eventually("the old address has advice", || {
        let (_, found) = script.call("GET", "/recommendations.json?q=web", Value::Null);
        found["containers"].items().iter().find(|one| one["recommended"] == web_answer()).map(drop)
    });

    file.write(&json!({"clusters": [office, broken, shop]}).to_string());
    let problem_of = |name: &str, words: &str| {
        eventually(&format!("{name} says {words}"), || {
            let list = script.get("/clusters");
            list["clusters"]
                .items()
                .iter()
                .find(|row| row["name"] == name && row["problem"].text().contains(words))
                .map(drop)
        })
    };
    problem_of("office", "You have no role here. Grant one with @office.");
    assert_eq!(script.get("/fleet?q=agent")["total"], 0);
    let admin = server.sign_in("admin");
    admin.ok("PUT", "/accounts/admin", json!({"grants": ["admin@*"]}));
    let list = wait_for_figures(&admin, &["office", "shop"]);
    assert_contains(&list["clusters"][1]["problem"], "the kubeconfig cannot be read");
    assert_eq!(script.get("/fleet?q=agent")["total"], 0);
    assert_contains(&admin.get("/fleet?q=agent")["unanswered"], "Cluster broken is left out");

    for (text, words) in [
        ("clusters: [".into(), "is not followed"),
        (json!({"clusters": [office]}).to_string(), "the default cluster shop holds the accounts"),
    ] {
        file.write(&text);
        eventually("the fault is shown", || admin.get("/clusters")["problem"].text().contains(words).then_some(()));
        wait_for_figures(&admin, &["office", "shop"]);
    }
    std::fs::copy(CLUSTER.kubeconfig(User::Admin), file.0.path().join("missing")).unwrap();
    let mended = json!({"name": "broken", "kubeconfig": "missing", "namespace": "backoffice", "readOnly": true});
    file.write(&json!({"clusters": [mended, shop]}).to_string());
    wait_for_figures(&admin, &["broken", "shop"]);
    assert_eq!(admin.page("/clusters/office/").0, 404);
}

#[test]
fn a_kubeconfig_whose_plugin_hangs_keeps_nobody_from_signing_in_or_from_another_cluster() {
    let file = File::of(json!([{"name": "stuck", "kubeconfig": "stuck"}, in_namespace("shop", "shop")]));
    // It ends with the test's folder.
    let wait = format!("while test -d {}; do sleep 1; done", file.0.path().display());
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", wait]});
    let kubeconfig = json!({
        "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:9"}}],
        "users": [{"name": "u", "user": {"exec": exec}}],
    });
    std::fs::write(file.0.path().join("stuck"), kubeconfig.to_string()).unwrap();
    let server = Server::with_accounts(&file.serve());
    server.wait_for("/sign-in", "Password");
    let list = wait_for_figures(&server.sign_in("admin"), &["shop"]);
    assert_contains(&list["clusters"][0]["problem"], "has not answered yet");
}

#[test]
fn a_file_that_cannot_be_meant_is_refused_with_its_cause_and_no_secret() {
    let with = |more: Value| {
        let mut own = json!({"name": "east", "kubeconfig": "east"});
        json_patch::merge(&mut own, &more);
        own
    };
    for (clusters, flags, words) in [
        (json!([]), "", "1 to 500 clusters"),
        (json!([with(json!({"name": "East/1"}))]), "", "cluster 1: its name must have only"),
        (json!([with(json!({})), with(json!({"kubeconfig": "west"}))]), "", "east names two clusters"),
        (json!([with(json!({})), with(json!({"name": "west"}))]), "", "the same kubeconfig and context"),
        (json!([with(json!({})), with(json!({"name": "west", "namespace": "shop"}))]), "", "may share a namespace"),
        (json!([{"name": "west", "kubeconfig": null}]), "", "kubeconfig has no value"),
        (json!([with(json!({"readonyl": true}))]), "", "Did you mean read-only?"),
        (json!([with(json!({"auth": "none"}))]), "", "auth is no setting of a cluster"),
        (json!([with(json!({"prometheus": {"url": "ftp://user:s3cret@host"}}))]), "", "must start with http"),
        (json!([with(json!({}))]), "--prometheus-url=http://127.0.0.1:9", "set it in the file"),
        (json!([with(json!({}))]), "--cluster-name=west", "the file has no such cluster"),
        (json!([with(json!({}))]), "--advertise-url=127.0.0.1:1 --auth=none", "needs PostgreSQL"),
    ] {
        let file = File::of(clusters);
        let database = format!("--database=sqlite://{}/db", file.0.path().display());
        let refused = plimsoll(&format!("{} {database} --listen=127.0.0.1:0 {flags}", file.serve())).fails_with(words);
        assert!(!refused.stderr.contains("s3cret"));
    }
}

#[test]
fn released_databases_are_brought_together_with_their_changes_and_without_their_accounts() {
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases/0.1.0/backup");
    let database = Database::new();
    let add = |name: &str| plimsoll(&format!("restore {released} --database={} --add-as={name}", database.url));
    for name in ["east", "west"] {
        add(name).ok();
    }
    add("west").fails_with("has a cluster west already");

    let file = File::of(json!([{"name": "east", "kubeconfig": "east"}, {"name": "west", "kubeconfig": "west"}]));
    let server = Server::with_accounts(&format!("{} --database={}", file.serve(), database.url));
    let admin = server.sign_in("admin");
    assert_eq!(admin.get("/accounts")["total"], 1);
    let changes = admin.get("/fleet?list=changes");
    let of = |name: &str| changes["items"].items().iter().filter(|change| change["cluster"] == name).count();
    assert!(of("east") > 0 && of("east") == of("west"), "{changes}");
}
