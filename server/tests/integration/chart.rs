//! The Helm chart on the test cluster. No container runs there, so each pod's command is run here, with its
//! arguments, its Secrets and its service account's token.

use plimsoll_cluster::Json;
use plimsoll_end2end::{
    History, MetricsStore, Postgres, User, Vpa, custom_kind, definition, eventually, run, staging, witnesses,
};
use serde_json::{Value, json};

use crate::client::{Client, PASSWORD};
use crate::faults::resize;
use crate::support::*;
use crate::yard::Yard;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");

struct Release<'a> {
    yard: &'a Yard,
    namespace: &'static str,
    folder: tempfile::TempDir,
}

impl<'a> Release<'a> {
    fn new(yard: &'a Yard, namespace: &'static str) -> Self {
        yard.0.kubectl(&format!("create namespace {namespace}"));
        yard.0.kubectl(&format!("label namespace {namespace} pod-security.kubernetes.io/enforce=restricted"));
        Self { yard, namespace, folder: tempfile::tempdir().unwrap() }
    }

    fn helm(&self, arguments: &str, values: &Value) -> Result<String, String> {
        let command = format!(
            "helm {arguments} -n {} --kubeconfig {}",
            self.namespace,
            self.yard.0.kubeconfig(User::Admin).display()
        );
        run(
            self.folder.path(),
            &command.split(' ').collect::<Vec<_>>(),
            &if values.is_null() { String::new() } else { values.to_string() },
        )
    }

    fn install(&self, values: Value) -> Result<String, String> {
        self.helm(&format!("upgrade --install plimsoll {CHART} -f -"), &values)
    }

    fn get(&self, object: &str) -> Value {
        self.yard.0.get(&format!("{object} -n {}", self.namespace))
    }

    fn secret(&self, name: &str, key: &str) -> String {
        let template = format!("go-template={{{{.data.{key}|base64decode}}}}");
        self.yard.0.kubectl(&format!("get secret {name} -n {} -o {template}", self.namespace))
    }

    fn command(&self, holder: &Value) -> String {
        let pod = &holder["spec"]["template"]["spec"];
        let here = self.folder.path().display();
        let account = User::ServiceAccount { namespace: self.namespace, name: pod["serviceAccountName"].text() };
        let mut words: Vec<String> = pod["containers"][0]["args"].read();
        for reference in
            pod["containers"][0]["env"].items().iter().filter_map(|variable| variable["valueFrom"].get("secretKeyRef"))
        {
            words.push(format!("--database={}", self.secret(reference["name"].text(), reference["key"].text())));
        }
        for secret in pod["volumes"].items().iter().filter_map(|volume| volume["secret"]["secretName"].as_str()) {
            std::fs::write(self.folder.path().join("password"), self.secret(secret, "password")).unwrap();
        }
        let words = words.join(" ").replace("/admin/", &format!("{here}/")).replace("/data/", &format!("{here}/"));
        format!("{words} --kubeconfig={}", self.yard.0.kubeconfig(account).display())
    }

    fn serve(&self) -> Server {
        let deployment = self.get("deployment plimsoll");
        let server = Server::start(&self.command(&deployment));
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            eventually(probe, || (server.get(container[probe]["httpGet"]["path"].text()).0 == 200).then_some(()));
        }
        server
    }

    fn may(&self, what: &str) -> bool {
        let question = format!("auth can-i {what} --as=system:serviceaccount:{}:plimsoll", self.namespace);
        self.yard.0.try_kubectl(&question.split(' ').collect::<Vec<_>>(), "").is_ok()
    }

    fn with_known_password(&self) -> Value {
        self.yard
            .0
            .try_kubectl(
                &[
                    "create",
                    "secret",
                    "generic",
                    "admin",
                    "-n",
                    self.namespace,
                    &format!("--from-literal=password={PASSWORD}"),
                ],
                "",
            )
            .unwrap();
        json!({"existingSecret": "admin"})
    }
}

fn apply(admin: &Client, path: &str, proposal: Value, state: &str) {
    let made = admin.ok("POST", path, proposal);
    let change = format!("/changes/{}", made.get("proposed").unwrap_or(&made["id"]));
    admin.act(&change, "approve");
    admin.wait_until(&change, state);
}

fn allow_self_approval(admin: &Client) {
    admin.ok("PUT", "/policy", json!({"self_approval": true, "public_reports": false}));
}

#[test]
fn the_default_install_is_read_only_signed_in_and_may_sit_under_a_path() {
    let yard = Yard::with_nodes(1);
    yard.deploy("web", 1, 100, json!({}));
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        yard.0.apply(&custom_kind("monitoring.coreos.com/v1", kind).to_string());
    }
    let release = Release::new(&yard, "tools");
    for (values, cause) in [
        (json!({"replicas": 2}), "needs PostgreSQL"),
        (json!({"write": {"workload": true}}), "workload"),
        (json!({"auth": {"mode": "off"}}), "mode"),
        (json!({"ingress": {"enabled": true}}), "ingress.host"),
        (json!({"namespaces": ["default"], "write": {"nodes": true}}), "whole cluster"),
    ] {
        assert_contains(release.install(values).unwrap_err(), cause);
    }
    release.install(json!({})).unwrap();
    let password = release.secret("plimsoll", "password");
    let on = json!({"enabled": true, "labels": {"release": "monitoring"}});
    release
        .install(json!({
            "basePath": "ops/plimsoll/", "ingress": {"enabled": true, "host": "example.com"}, "serviceMonitor": on,
            "prometheusRule": on
        }))
        .unwrap();
    assert_eq!(release.secret("plimsoll", "password"), password);
    assert_eq!(release.get("ingress plimsoll")["spec"]["rules"][0]["http"]["paths"][0]["path"], "/ops/plimsoll");
    eventually("its pod is admitted as restricted", || release.get("pods")["items"].get(0).map(drop));

    let server = release.serve();
    assert_eq!(server.get("/ops/plimsoll/api/v1/changes").0, 401);
    let signed_in = server
        .request("POST", "/ops/plimsoll/sign-in")
        .form(&[("name", "admin"), ("password", &password)])
        .send()
        .unwrap();
    assert_contains(signed_in.headers()["set-cookie"].to_str().unwrap(), "; Secure");
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().into();
    let admin = Client { server: &server, headers: vec![("cookie", cookie)] };
    assert_contains(admin.page("/ops/plimsoll/workloads").1, "Read-only");
    assert_contains(admin.page("/ops/plimsoll/nodes").1, "node-0");
    assert!(!admin.page("/ops/plimsoll/diagnostics").1.contains("may not"));
    server.wait_for(release.get("servicemonitor plimsoll")["spec"]["endpoints"][0]["path"].text(), "plimsoll_leader 1");
    assert!(
        server
            .log()
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).is_ok_and(|entry| entry["level"].is_string())),
        "{}",
        server.log()
    );
    let verbs: Vec<_> = yard.0.get("clusterrole plimsoll-tools")["rules"]
        .items()
        .iter()
        .flat_map(|rule| rule["verbs"].read::<Vec<String>>())
        .collect();
    assert!(verbs.iter().all(|verb| ["get", "list", "watch"].contains(&&**verb)) && !release.may("get secrets"));

    std::fs::write(
        release.folder.path().join("rules.yaml"),
        release.get("prometheusrule plimsoll")["spec"].to_string(),
    )
    .unwrap();
    std::fs::write(release.folder.path().join("test.yaml"), include_str!("alerts_test.yaml")).unwrap();
    for command in [["promtool", "check", "rules", "rules.yaml"], ["promtool", "test", "rules", "test.yaml"]] {
        run(release.folder.path(), &command, "").unwrap();
    }
}

#[test]
fn a_namespace_only_install_resizes_there_and_sees_nothing_else() {
    let yard = Yard::with_nodes(1);
    yard.deploy("web", 1, 100, json!({}));
    yard.0.wait_for_pods("default", 1);
    let release = Release::new(&yard, "team");
    release
        .install(json!({
            "namespaces": ["default"], "auth": release.with_known_password(), "write": {"workloads": true},
            "extraArgs": ["--settle-seconds=0"]
        }))
        .unwrap();
    assert_eq!(yard.0.get("clusterroles,clusterrolebindings -l app.kubernetes.io/name=plimsoll")["items"], json!([]));
    assert_eq!(
        ["list pods -n kube-system", "list nodes", "create resourcequotas -n default"].map(|what| release.may(what)),
        [false; 3]
    );
    let server = release.serve();
    let admin = server.sign_in("admin");
    allow_self_approval(&admin);
    apply(&admin, "/changes", resize("web", 50), "verified");
}

#[test]
fn each_feature_works_with_its_rights_and_uninstalling_leaves_nothing_behind() {
    let yard = Yard::with_nodes(4);
    let postgres = Postgres::start();
    let mut history = History::default();
    let _vpa = Vpa::install(&yard.0);
    staging::add_history(&mut history, *ANCHOR);
    witnesses::add_history(&mut history, *ANCHOR);
    witnesses::create(&yard.0);
    yard.0.apply(&staging::manifests());
    yard.0.apply(&definition("capacitybuffers.yaml", "autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "Namespaced"));
    yard.deploy("web", 2, 100, json!({}));
    yard.0.kubectl("autoscale deployment silent -n staging --cpu=80% --min=2 --max=4");
    yard.0.kubectl("cordon node-0");
    let release = Release::new(&yard, "plimsoll");
    let prometheus = MetricsStore::prometheus(&history);
    yard.0.kubectl(&format!("create secret generic database -n plimsoll --from-literal=url={}", postgres.url));
    let write: Value = ["workloads", "vpa", "quotas", "idle", "scalers", "nodes", "placeholders"]
        .into_iter()
        .map(|text| (text, true))
        .collect();
    let values = json!({
        "replicas": 2, "database": {"existingSecret": "database"}, "prometheus": {"url": prometheus.url},
        "write": write,
        "auth": release.with_known_password(), "extraArgs": ["--settle-seconds=0", "--automation-seconds=1"],
    });
    release.install(values).unwrap();
    yard.0.wait_for_pods("plimsoll", 2);
    let server = release.serve();
    let admin = server.sign_in("admin");
    allow_self_approval(&admin);
    eventually("usage is read", || admin.get("/idle").to_string().contains("abandoned").then_some(()));

    apply(&admin, "/changes", resize("web", 50), "verified");
    apply(&admin, "/shutdowns", json!({"namespace": "staging", "min_days": 10}), "verified");
    apply(&admin, "/scalers", json!({"namespace": "staging", "hpa": "silent"}), "verified");
    eventually("the Scaler is taken up", || admin.get("/scalers").to_string().contains("Idle").then_some(()));
    let pinned = yard.0.get("pod vpa-updater -n kube-system")["spec"]["nodeName"].take();
    apply(&admin, "/drains", json!({"nodes": [if pinned == "node-1" { "node-2" } else { "node-1" }]}), "verified");
    apply(
        &admin,
        "/buffers",
        json!({"namespace": "default", "name": "web", "workload": "Deployment/web", "replicas": "2"}),
        "verified",
    );
    yard.0.wait_for_pods("plimsoll-buffers", 2);
    apply(&admin, "/quotas/default", json!({}), "verified");
    apply(
        &admin,
        "/experiments",
        json!({"name": "e", "namespace": "staging", "kind": "Deployment", "workload": "proxy", "mode": "recreate"}),
        "verified",
    );
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "weekend"},
        "recommenders": [{"name": "plimsoll"}]
    });
    yard.0.apply(
        &json!({
            "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler",
            "metadata": {"name": "theirs", "namespace": "staging"}, "spec": spec
        })
        .to_string(),
    );
    let advised = || yard.0.get("verticalpodautoscalers -A").to_string().matches("containerRecommendations").count();
    eventually("both VPAs have numbers", || (advised() == 2).then_some(()));
    assert!(!server.log().contains("forbidden"), "{}", server.log());

    assert_eq!(server.process.stop("TERM"), 0);
    let hook = serde_saphyr::from_str(&release.helm("get hooks plimsoll", &Value::Null).unwrap()).unwrap();
    plimsoll(&release.command(&hook)).ok();
    assert_eq!(release.get("pods")["items"], json!([]));
    release.helm("uninstall plimsoll", &Value::Null).unwrap();
    yard.0.wait_for_pods("plimsoll-buffers", 0);
    assert_eq!(
        (advised(), yard.0.get("verticalpodautoscalers -A")["items"].items().len(), yard.cordoned()),
        (0, 1, vec!["node-0".into()])
    );
    assert_eq!(yard.0.get("scalers -A")["items"].items().len(), 1);
}

#[test]
fn the_pod_shows_no_password_and_fixes_no_ids_on_openshift() {
    let values =
        json!({"prometheus": {"url": "http://reader:hunter2@prometheus"}, "write": {"scalers": true, "vpa": true}});
    let render = |api: &str| {
        run(
            ".".as_ref(),
            &["helm", "template", "plimsoll", CHART, "--api-versions", api, "-f", "-"],
            &values.to_string(),
        )
        .unwrap()
    };
    let plain = render("example.com/v1");
    for words in ["PLIMSOLL_PROMETHEUS_URL", "rollouts/scale", "\"runAsUser\":65532"] {
        assert!(plain.contains(words), "{words}");
    }
    assert!(!plain.contains("hunter2"));
    // As Argo CD renders it at each sync.
    assert_eq!(render("example.com/v1"), plain);
    assert!(!plain.contains("--admin-password-file"));
    assert!(!render("security.openshift.io/v1").contains(":65532"));
}

#[test]
fn further_clusters_are_read_only_unless_they_say_otherwise_and_the_pod_can_have_a_cloud_identity() {
    let values = json!({
        "clusters": [{"name": "west", "kubeconfig": "w"}, {"name": "east", "kubeconfig": "e", "readOnly": false}],
        "clusterFilesSecret": "kubeconfigs",
        "write": {"workloads": true},
        "podLabels": {"azure.workload.identity/use": "true"},
        "serviceAccountAnnotations": {"azure.workload.identity/client-id": "client"},
    });
    let render = |file: &str| -> Vec<Value> {
        let template = format!("templates/{file}.yaml");
        let command = ["helm", "template", "plimsoll", CHART, "--show-only", &template, "-f", "-"];
        serde_saphyr::from_multiple(&run(".".as_ref(), &command, &values.to_string()).unwrap()).unwrap()
    };
    let file: k8s_openapi::api::core::v1::Secret = render("clusters")[0].read();
    let file: Value = serde_json::from_slice(&file.data.unwrap()["clusters.yaml"].0).unwrap();
    let read_only: Vec<_> = file["clusters"].items().iter().map(|cluster| &cluster["readOnly"]).collect();
    assert_eq!(read_only, [false, true, false]);
    let deployment = find(&render("deployment").into(), json!({"kind": "Deployment"}));
    assert_eq!(deployment["spec"]["template"]["metadata"]["labels"]["azure.workload.identity/use"], "true");
    assert_contains(&deployment["spec"]["template"]["spec"]["containers"][0]["args"], "--clusters=");
    let account = find(&render("rbac").into(), json!({"kind": "ServiceAccount"}));
    assert_eq!(account["metadata"]["annotations"], values["serviceAccountAnnotations"]);
}
