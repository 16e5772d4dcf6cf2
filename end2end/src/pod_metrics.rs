//! The real HPA controller, with a stand-in for metrics-server that plays it a script.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::process::Process;
use crate::{ApiProxy, Cluster, User, kubelet, vpa};

/// For the Deployment `web` of one namespace.
#[derive(Clone)]
pub struct Script {
    /// For each sync, the `containers` of each pod that has metrics.
    pub syncs: Vec<BTreeMap<String, Value>>,
    /// The controller asks once for each of the HPA's metrics.
    pub metrics: usize,
    /// How long each sync is held up.
    pub pause: Duration,
}

type Seen = Arc<Mutex<BTreeMap<String, Vec<u32>>>>;

pub struct HpaController {
    scripts: BTreeMap<String, Script>,
    /// The replicas that each request found.
    seen: Seen,
    manager: Process,
    _proxy: ApiProxy,
}

impl HpaController {
    /// `cluster` must run no controllers of its own.
    pub fn play(cluster: &Cluster, scripts: BTreeMap<String, Script>) -> Self {
        let seen = Seen::default();
        let shared = (cluster.kubeconfig(User::Admin), scripts.clone(), seen.clone());
        let answer = async move |Path(namespace): Path<String>| {
            let (kubeconfig, scripts, seen) = shared;
            let script = &scripts[&namespace];
            let deployments = vpa::api(&kubelet::client(kubeconfig).await, ("apps", "Deployment"), Some(&namespace));
            let replicas = deployments.get("web").await.expect("the test made it").data["spec"]["replicas"].as_u64();
            let asked = {
                let mut seen = seen.lock().unwrap();
                let counts = seen.entry(namespace.clone()).or_default();
                counts.push(replicas.expect("it has a default") as u32);
                counts.len() - 1
            };
            let pods = script.syncs.get(asked / script.metrics).ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
            tokio::time::sleep(script.pause).await;
            let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
            let item = |(name, containers): (&String, &Value)| {
                let metadata = json!({"name": name, "namespace": namespace});
                json!({"metadata": metadata, "timestamp": now, "window": "15s", "containers": containers})
            };
            let items: Value = pods.iter().map(item).collect();
            Ok::<_, StatusCode>(axum::Json(
                json!({"kind": "PodMetricsList", "apiVersion": "metrics.k8s.io/v1beta1", "items": items}),
            ))
        };
        let routes = axum::Router::new()
            .route("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods", axum::routing::get(answer));
        let proxy = ApiProxy::with_routes(cluster, routes);
        let command = format!(
            "kube-controller-manager --controllers=horizontal-pod-autoscaler-controller --kubeconfig={} \
             --leader-elect=false --secure-port=0 --kube-api-content-type=application/json --kube-api-qps=200 \
             --horizontal-pod-autoscaler-sync-period=200ms --horizontal-pod-autoscaler-downscale-stabilization=1h \
             --concurrent-horizontal-pod-autoscaler-syncs=16 --feature-gates=HPAConfigurableTolerance=true",
            proxy.kubeconfig.display()
        );
        let manager = Process::prepare("kube-controller-manager").start(command.split_whitespace());
        Self { scripts, seen, manager, _proxy: proxy }
    }

    /// The replicas after each sync of the script.
    pub fn replicas(&self, namespace: &str) -> Vec<u32> {
        let Script { syncs, metrics, .. } = &self.scripts[namespace];
        let after_each = || -> Vec<u32> {
            let seen = self.seen.lock().unwrap();
            seen.get(namespace).into_iter().flatten().copied().step_by(*metrics).skip(1).take(syncs.len()).collect()
        };
        self.manager.wait_until(|| after_each().len() == syncs.len());
        after_each()
    }
}
