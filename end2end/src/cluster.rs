use std::path::PathBuf;

use serde_json::{Value, json};

use crate::kubelet::Kubelet;
use crate::process::{Process, eventually, free_port, run};

#[derive(Clone, Copy)]
pub enum User<'a> {
    Admin,
    /// May do only what a test grants this name.
    Named(&'a str),
    /// With a token of its own.
    ServiceAccount {
        namespace: &'a str,
        name: &'a str,
    },
}

/// A Kubernetes control plane. Fields drop in order, clients before what they talk to.
pub struct Cluster {
    kubelet: Option<Kubelet>,
    controllers: Vec<Process>,
    pub api_server: Process,
    _etcd: Process,
    pub(crate) url: String,
}

fn words(command: &str) -> impl Iterator<Item = &str> {
    command.split_whitespace()
}

pub(crate) fn kubeconfig(server: &str, credentials: Value, namespace: &str) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "users": [{"name": "tester", "user": credentials}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "tester", "namespace": namespace}}],
    });
    config.to_string()
}

impl Cluster {
    pub fn start() -> Self {
        let [client, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = Process::prepare("etcd").start(words(&format!(
            "etcd --data-dir=data --unsafe-no-fsync --listen-client-urls={client} --advertise-client-urls={client}
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        )));
        etcd.wait_for_http(&format!("{client}/health"));

        let api_server = Process::prepare("kube-apiserver");
        let port = free_port();
        api_server.write("tokens.csv", "admin-token,admin,1,system:masters\n");
        run(&api_server.path(""), &["openssl", "genrsa", "-out", "accounts.key", "2048"], "").unwrap();
        let authority = "openssl req -x509 -key accounts.key -subj /CN=clients -days 2 -out clients.crt";
        run(&api_server.path(""), &words(authority).collect::<Vec<_>>(), "").unwrap();
        let api_server = api_server.start(words(&format!(
            "kube-apiserver --etcd-servers={client} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
             --secure-port={port} --cert-dir=certs --token-auth-file=tokens.csv --authorization-mode=RBAC
             --client-ca-file=clients.crt --service-account-key-file=accounts.key \
             --service-account-signing-key-file=accounts.key
             --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16
             --endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
             --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true"
        )));
        let url = format!("https://127.0.0.1:{port}");
        let mut cluster = Self { kubelet: None, controllers: Vec::new(), api_server, _etcd: etcd, url };
        cluster.wait_for_api_server();

        let kubeconfig = cluster.kubeconfig(User::Admin);
        let common = format!("--kubeconfig={} --leader-elect=false --secure-port=0", kubeconfig.display());
        // With no real kubelet to renew node leases, the node lifecycle controller would evict everything.
        let manager = "kube-controller-manager --controllers=*,-node-lifecycle-controller --kube-api-qps=100";
        let start = |command| Process::prepare(command).start(words(command).chain(words(&common)));
        cluster.controllers = vec![start("kube-scheduler"), start(manager)];
        cluster.kubelet = Some(Kubelet::start(kubeconfig));
        cluster
    }

    pub fn kubeconfig(&self, user: User) -> PathBuf {
        let (file, namespace) = match user {
            User::Admin => ("admin.kubeconfig".into(), "default"),
            User::Named(name) => (format!("{name}.kubeconfig"), "default"),
            User::ServiceAccount { namespace, name } => (format!("{name}.{namespace}.kubeconfig"), namespace),
        };
        if self.api_server.path(&file).exists() {
            return self.api_server.path(&file);
        }
        let credentials = match user {
            User::Admin => json!({"token": "admin-token"}),
            User::Named(name) => json!({"token": "admin-token", "as": name}),
            User::ServiceAccount { name, .. } => {
                json!({"token": self.kubectl(&format!("create token {name} -n {namespace}")).trim()})
            }
        };
        self.api_server.write(&file, &kubeconfig(&self.url, credentials, namespace))
    }

    pub fn resume_api_server(&self) {
        self.api_server.resume();
        self.wait_for_api_server();
    }

    fn wait_for_api_server(&self) {
        let client = reqwest::blocking::Client::builder().tls_danger_accept_invalid_certs(true).build();
        let client = client.expect("a client");
        let ask = || client.get(format!("{}/readyz", self.url)).bearer_auth("admin-token").send();
        self.api_server.wait_until(|| ask().is_ok_and(|response| response.status().is_success()));
    }

    pub fn try_kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig(User::Admin).display());
        run(&self.api_server.path(""), &[&["kubectl", &kubeconfig, "--cache-dir=cache"], arguments].concat(), input)
    }

    /// Runs kubectl with arguments that hold no spaces.
    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        self.try_kubectl(&words(arguments).collect::<Vec<_>>(), "").unwrap()
    }

    #[track_caller]
    pub fn get(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {arguments} -o json"))).expect("kubectl prints JSON")
    }

    /// Applies YAML or JSON, waiting for any CRD that it needs to be served.
    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        eventually("the manifests' kinds are served", || match self.try_kubectl(&["apply", "-f", "-"], manifests) {
            Err(error) if error.contains("no matches for kind") || error.contains("could not find the requested") => {
                None
            }
            applied => Some(applied.unwrap()),
        });
    }

    /// Leaves the API server alone, so that a benchmark has the machine.
    pub fn stand_still(&mut self) {
        self.kubelet = None;
        self.controllers = Vec::new();
    }

    pub fn add_node(&self, name: &str, pool: &str, cores: u32, gib: u32) {
        self.apply(&Self::node(name, pool, cores, gib).to_string());
    }

    pub fn node(name: &str, pool: &str, cores: u32, gib: u32) -> Value {
        let room = json!({"cpu": cores.to_string(), "memory": format!("{gib}Gi"), "pods": "110"});
        let labels = json!({"kubernetes.io/hostname": name, "karpenter.sh/nodepool": pool});
        let status =
            json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
    }

    /// A pod that is admitted before a new quota is first counted is missed until the next full count, minutes later.
    pub fn wait_for_quota(&self, namespace: &str, name: &str) {
        eventually("the quota is counted", || {
            self.get(&format!("quota {name} -n {namespace}"))["status"].get("used").map(drop)
        });
    }

    /// The pods of a namespace that are running and not being deleted.
    pub fn running_pods(&self, namespace: &str) -> Vec<Value> {
        let pods = self.get(&format!("pods -n {namespace} --field-selector=status.phase=Running"))["items"].take();
        pods.as_array()
            .into_iter()
            .flatten()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .cloned()
            .collect()
    }

    #[track_caller]
    pub fn wait_for_pods(&self, namespace: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} pods run in {namespace}"), || {
            Some(self.running_pods(namespace)).filter(|pods| pods.len() == count)
        })
    }
}
