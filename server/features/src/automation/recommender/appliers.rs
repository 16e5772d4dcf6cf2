//! Whether VPA's webhook and updater, the two programs that apply a recommendation, are alive.

use plimsoll_cluster::{Address, Cluster, Json, Kind};
use plimsoll_common::clock::Clock;
use plimsoll_model::{Check, CheckArea, CheckKind, Outcome, Review, Verdict};
use serde_json::Value;

/// The updater skips its round when the webhook's Lease is older than this.
const LEASE_SECONDS: i64 = 60;

#[derive(Debug, Clone, clap::Args)]
pub struct VpaNamespace {
    /// Where VPA's webhook and updater run
    #[arg(long, env = "PLIMSOLL_VPA_NAMESPACE", value_name = "NAME", default_value = "kube-system")]
    pub vpa_namespace: String,
}

/// Each is alive, dead, or unknown for the reason given.
#[derive(Clone)]
pub struct Appliers {
    namespace: String,
    pub webhook: Result<bool, String>,
    pub updater: Result<bool, String>,
}

use k8s_openapi::api::coordination::v1::LeaseSpec;

fn is_ready_updater(pod: &Value) -> bool {
    let names_it = |key| pod.label(key).is_some_and(|label| label.ends_with("updater"));
    pod.has_condition("Ready") && ["app", "app.kubernetes.io/component"].into_iter().any(names_it)
}

impl Appliers {
    pub async fn probe(cluster: &dyn Cluster, namespace: &str) -> Self {
        let lease = Address { kind: Kind::LEASE, namespace: namespace.into(), name: "vpa-admission-controller".into() };
        let is_fresh = |lease: Option<Value>| {
            let renewed_at = lease.and_then(|lease| lease.spec::<LeaseSpec>().renew_time);
            renewed_at.map(|time| time.0.as_second()) >= Some(Clock::default().now() - LEASE_SECONDS)
        };
        let webhook = cluster.get(&lease).await.map(is_fresh);
        let updater = cluster.list(&Kind::POD, Some(namespace)).await.map(|pods| pods.iter().any(is_ready_updater));
        Self {
            namespace: namespace.into(),
            webhook: webhook.map_err(|error| error.to_string()),
            updater: updater.map_err(|error| error.to_string()),
        }
    }

    /// Which is known to be down, and what follows from that.
    pub fn outage(&self) -> Option<String> {
        let namespace = &self.namespace;
        match (&self.webhook, &self.updater) {
            (Ok(false), _) => Some(format!(
                "VPA's webhook is absent or dead: it holds no fresh Lease in {namespace}. Until it does, no pod is \
                 changed."
            )),
            (_, Ok(false)) => {
                Some(format!("No updater of VPA's is ready in {namespace}, so only new pods get the values."))
            }
            _ => None,
        }
    }

    pub fn review(&self) -> Review {
        let (outcome, message) = match (self.outage(), self.webhook.as_ref().and(self.updater.as_ref())) {
            (Some(outage), _) => (Outcome::Warn, outage),
            (_, Err(cause)) => (Outcome::NotRun, format!("Whether VPA's webhook and updater run is unknown: {cause}.")),
            _ => (Outcome::Pass, "VPA's webhook and updater are running.".into()),
        };
        Review::new(CheckKind::Vpa, outcome, message)
    }

    /// `if_down` is the verdict on an outage.
    pub fn check(&self, if_down: Verdict) -> Check {
        let Review { outcome, message, .. } = self.review();
        let check = |verdict| Check::new(CheckArea::Kubernetes, "VPA", verdict, message);
        match outcome {
            Outcome::Pass => check(Verdict::Ok),
            Outcome::NotRun => check(Verdict::Degraded).with_remedy(
                "An outage of VPA would go unnoticed.",
                format!("Allow get on leases and list on pods in {}.", self.namespace),
            ),
            _ => check(if_down).with_remedy(
                "Experiments and served VPAs cannot resize running pods.",
                "Start it, or name the namespace that it runs in with --vpa-namespace.",
            ),
        }
    }
}
