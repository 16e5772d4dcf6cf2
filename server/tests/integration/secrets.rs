//! A value is planted wherever an object can hold a secret, and must come out nowhere.

use plimsoll_end2end::{History, MetricsStore, Postgres, Vpa, custom_kind, definition, eventually, staging, witnesses};
use serde_json::{Value, json};

use crate::client::Client;
use crate::faults::resize;
use crate::support::*;
use crate::team::ready;
use crate::yard::Yard;

pub const PLANTED: &str = "planted-hunter2";

#[track_caller]
fn assert_clean(place: &str, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let found = text.find(PLANTED).map(|at| &text[text.floor_char_boundary(at.saturating_sub(200))..at]);
    assert_eq!(found, None, "in {place}");
}

/// Every answer about changes 1 to `last`, and their reports.
pub fn assert_answers_are_clean(client: &Client, last: u64) {
    let mut paths: Vec<String> =
        "/api/v1/audit /audit /api/v1/changes /api/v1/notifications /api/v1/scalers /api/v1/buffers \
                                  /api/v1/recommendations.json /api/v1/idle /api/v1/nodes /diagnostics /metrics"
            .split_whitespace()
            .map(String::from)
            .collect();
    for id in 1..=last {
        paths.extend([format!("/changes/{id}"), format!("/api/v1/changes/{id}")]);
        paths
            .extend(["kustomize", "yaml", "helm"].map(|format| format!("/api/v1/changes/{id}/export?format={format}")));
    }
    for report in client.get("/reports")["items"].as_array().unwrap() {
        paths.extend(
            ["", "/report.json", "/report.csv"].map(|file| format!("/r/{}{file}", report["id"].as_str().unwrap())),
        );
    }
    for path in paths {
        let (status, body) = client.page(&path);
        assert_eq!(status, 200, "{path}");
        assert_clean(&path, body.as_bytes());
    }
}

pub fn assert_backup_is_clean(database: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    plimsoll(&format!("backup {} --database {database}", file.path().display())).ok();
    assert_clean("the backup", &zstd::decode_all(std::fs::File::open(file.path()).unwrap()).unwrap());
}

fn assert_files_are_clean(folder: &std::path::Path) {
    for file in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        assert_clean(&file.display().to_string(), &std::fs::read(&file).unwrap());
    }
}

fn with_secrets(pod_spec: &mut Value) {
    let container = &mut pod_spec["containers"][0];
    container["env"] = json!([{"name": "PASSWORD", "value": PLANTED}]);
    container["args"] = json!([format!("--password={PLANTED}")]);
    container["livenessProbe"] = json!({"httpGet": {"port": 80, "httpHeaders": [{"name": "Key", "value": PLANTED}]}});
}

#[test]
fn no_kind_of_change_copies_a_secret_from_the_cluster() {
    let yard = Yard::with_nodes(3);
    let folder = tempfile::tempdir().unwrap();
    let mut history = History::default();
    let _vpa = Vpa::install(&yard.0);
    staging::add_history(&mut history, *ANCHOR);
    witnesses::add_history(&mut history, *ANCHOR);
    witnesses::create(&yard.0);
    yard.0.apply(&plimsoll("crds").ok().stdout);
    yard.0.apply(&definition("capacitybuffers.yaml", "autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "Namespaced"));
    let mut pools = custom_kind("karpenter.sh/v1", "NodePool");
    pools["spec"]["scope"] = "Cluster".into();
    yard.0.apply(&pools.to_string());
    yard.0.apply("{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: main}, spec: {limits: {cpu: '9'}}}");
    let mut all: Value = serde_json::from_str(&staging::manifests()).unwrap();
    for object in all["items"].as_array_mut().unwrap() {
        for pointer in ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
            object.pointer_mut(pointer).into_iter().for_each(with_secrets);
        }
    }
    yard.0.apply(&all.to_string());
    let mut spec = json!({
        "containers": [{"name": "app", "image": "web", "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}}}]
    });
    with_secrets(&mut spec);
    yard.deploy("web", 2, 100, json!({"metadata": {"annotations": {"note": PLANTED}}, "spec": spec}));
    yard.0.apply(
        &json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "ci"}, "template": {"spec": spec}})
            .to_string(),
    );
    yard.0.kubectl("autoscale deployment proxy -n staging --cpu=80% --min=1 --max=4");
    yard.0.kubectl("create quota team --hard=pods=90");
    let plant =
        |kinds: &str| yard.0.kubectl(&format!("annotate {kinds} --all --all-namespaces --overwrite note={PLANTED}"));
    plant("deployments,statefulsets,cronjobs,pods,podtemplates,hpa,quota,nodes,nodepools,namespaces");

    let prometheus = MetricsStore::prometheus(&history);
    let database = format!("sqlite://{}/db", folder.path().display());
    let flags = format!("{} --prometheus-url {} --database {database}", yard.source(), prometheus.url);
    let server =
        ready(Server::start(&format!("serve {flags} --settle-seconds=0 --automation-seconds=1 --buffers=auto")));
    let api = server.anonymous();
    eventually("usage is read", || api.get("/idle").to_string().contains("abandoned").then_some(()));
    let apply = |method: &str, path: &str, proposal: Value| {
        let made = api.ok(method, path, proposal);
        let change = format!("/changes/{}", made.get("proposed").unwrap_or(&made["id"]));
        api.ok("POST", "/reports", json!({"view": change}));
        api.act(&change, "approve");
        eventually("it is written", || {
            (api.get(&change)["state"] != "approved" && api.get(&change)["state"] != "applying").then_some(())
        });
        change
    };
    let buffer =
        |name: &str| json!({"namespace": "default", "name": name, "cpu": "200m", "memory": "1Gi", "replicas": "1"});
    let pinned = yard.0.get("pod vpa-updater -n kube-system")["spec"]["nodeName"].take();
    let undoable = [
        apply("POST", "/changes", resize("web", 50)),
        apply("POST", "/buffers", buffer("ci")),
        apply("POST", "/buffers", buffer("new")),
        apply("POST", "/scalers", json!({"namespace": "staging", "hpa": "proxy"})),
        apply("POST", "/shutdowns", json!({"namespace": "staging", "min_days": 10})),
        apply("POST", "/quotas/default", json!({})),
        apply("POST", "/node-pools/main", json!({"settings": {"limits": {"cpu": "90"}}})),
        apply("POST", "/drains", json!({"nodes": [if pinned == "node-1" { "node-2" } else { "node-1" }]})),
    ];
    apply(
        "POST",
        "/experiments",
        json!({"name": "e", "namespace": "default", "kind": "Deployment", "workload": "web", "mode": "recreate"}),
    );
    assert_eq!(yard.0.get("podtemplate ci")["template"]["spec"]["containers"][0]["env"][0]["value"], PLANTED);

    // What Plimsoll created gets secrets too, before the undo deletes it.
    let hooks = json!({
        "spec": {
            "hooks": {
                "abort": [{"name": "tell", "http": {"url": format!("http://{{podIP}}/{PLANTED}"), "body": PLANTED}}]
            }
        }
    });
    yard.0.kubectl(&format!("patch scaler proxy -n staging --type=merge -p {hooks}"));
    let env = json!({"template": {"spec": {"containers": [{"name": "chunk", "env": spec["containers"][0]["env"]}]}}});
    yard.0.kubectl(&format!("patch podtemplate new -p {env}"));
    plant("scalers,capacitybuffers,verticalpodautoscalers");
    let mut last = 0;
    for change in undoable {
        last = api.act(&change, "undo")["id"].as_u64().unwrap();
        api.ok("POST", "/reports", json!({"view": format!("/changes/{last}")}));
    }
    eventually("the Scaler is deleted", || yard.0.kubectl("get scalers -A -o name").is_empty().then_some(()));

    assert_answers_are_clean(&api, last);
    assert_clean("Events", yard.0.kubectl("get events -A -o json").as_bytes());
    assert_clean("the log", server.log().as_bytes());
    assert_files_are_clean(folder.path());
    let snapshot = folder.path().join("snapshot");
    plimsoll(&format!("snapshot {} {flags}", snapshot.display())).ok();
    assert_clean("the snapshot", &zstd::decode_all(std::fs::File::open(snapshot).unwrap()).unwrap());
}

#[test]
fn typed_hooks_are_for_their_author_and_approvers_until_they_are_written() {
    let team = crate::scalers::team_with("typed", "db");
    let database = Database::new();
    team.kubectl("autoscale statefulset db --cpu=80% --min=3 --max=3");
    let server = ready(Server::with_accounts(&format!("serve {} --database {}", team.source(), database.url)));
    let admin = server.sign_in("admin");
    let author = server.person("author", "proposer:typed");
    let conversion =
        |http: Value| json!({"namespace": "typed", "hpa": "db", "hooks": {"abort": [{"name": "tell", "http": http}]}});
    for http in [
        json!({"url": "http://{podIP}/", "headers": {"X-Api-Key": PLANTED}}),
        json!({"url": format!("http://me:{PLANTED}@{{podIP}}/")}),
        json!({"url": format!("http://{{podIP}}/?access_token={PLANTED}")}),
    ] {
        author.is_invalid("POST", "/scalers", conversion(http), "seems to hold a credential");
    }
    author.ok("POST", "/scalers", conversion(json!({"url": format!("http://{{podIP}}/{PLANTED}"), "body": PLANTED})));
    assert_contains(admin.get("/changes/1"), PLANTED);
    admin.ok("POST", "/reports", json!({"view": "/changes/1"}));
    let viewer = server.person("viewer", "viewer");
    assert_answers_are_clean(&viewer, 1);

    admin.act("/changes/1", "approve");
    admin.wait_until("/changes/1", "verified");
    assert_contains(team.kubectl("get scaler db -o json"), PLANTED);
    admin.act("/changes/1", "undo");
    admin.wait_until("/changes/2", "verified");
    assert_contains(admin.act("/changes/2", "undo"), "which Plimsoll has not kept");
    assert_answers_are_clean(&admin, 3);
    assert_backup_is_clean(&database.url);
}

/// 0.1.0 proposed a buffer on a PodTemplate with a password, converted an HPA with hooks, undid that, and shared each.
#[test]
fn what_the_first_release_stored_is_cleaned() {
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/releases/0.1.0/secrets");
    let folder = tempfile::tempdir().unwrap();
    let postgres = Postgres::start();
    let bytes = zstd::decode_all(std::fs::File::open(format!("{released}/database.zst")).unwrap()).unwrap();
    assert!(String::from_utf8_lossy(&bytes).contains(PLANTED));
    std::fs::write(folder.path().join("db"), bytes).unwrap();
    plimsoll(&format!("restore {released}/backup --database {}", postgres.url)).ok();
    assert_backup_is_clean(&postgres.url);

    let sqlite = format!("sqlite://{}/db", folder.path().display());
    let server = Server::start(&format!("serve --cluster-name sandbox --database {sqlite}"));
    let api = server.anonymous();
    for id in 1..=3 {
        let change = api.get(&format!("/changes/{id}"));
        assert_contains(&change["items"]["items"], "(hidden)");
        assert_clean("a change", change.to_string().as_bytes());
    }
    assert_contains(api.get("/audit"), "(hidden)");
    assert_files_are_clean(folder.path());
    for url in [sqlite, postgres.url.clone()] {
        let refused = RUNTIME.block_on(async {
            sqlx::any::install_default_drivers();
            sqlx::query("UPDATE audit_log SET words = ''").execute(&sqlx::AnyPool::connect(&url).await.unwrap()).await
        });
        assert_contains(refused.unwrap_err(), "append-only");
    }
}
