//! VPA's `startupBoost`, which only some releases have, and those only behind a feature gate.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use plimsoll_cluster::resources::vpa::VpaSpec;
use plimsoll_cluster::{ClusterError, ClusterResult, Json, Write};
use plimsoll_model::format;
use serde_json::{Value, json};

use super::VpaSite;

/// How long a boost outlasts the pod's readiness, since caches and compilers go on warming up.
const BOOST_SECONDS: u32 = 60;
const ASK_EVERY: Duration = Duration::from_secs(600);

impl VpaSite {
    /// Adds `boosts`, in cores by container, to a VPA's manifest, if the installed VPA takes them.
    pub(super) async fn boost(&self, manifest: &mut Value, boosts: &BTreeMap<String, f64>) -> ClusterResult<()> {
        let mut boosted = manifest.clone();
        let policies = boosted.pointer_mut("/spec/resourcePolicy/containerPolicies").and_then(Value::as_array_mut);
        for policy in policies.into_iter().flatten() {
            let Some(&cores) = boosts.get(policy["containerName"].text()) else { continue };
            let cpu =
                json!({"type": "Quantity", "quantity": format::cpu_quantity(cores), "durationSeconds": BOOST_SECONDS});
            policy["startupBoost"] = json!({"cpu": cpu});
        }
        if boosted != *manifest && self.takes_boosts(boosted.clone()).await? {
            *manifest = boosted;
        }
        Ok(())
    }

    /// An older CRD drops the field, and a webhook without the gate refuses it.
    async fn takes_boosts(&self, mut trial: Value) -> ClusterResult<bool> {
        let mut last = self.takes_boosts.lock().await;
        if let Some((_, answer)) = last.filter(|(asked, _)| asked.elapsed() < ASK_EVERY) {
            return Ok(answer);
        }
        trial["metadata"]["name"] = "plimsoll-trial-boost".into();
        let answer = match self.create(trial, Write::DryRun).await {
            Ok(created) => created
                .spec::<VpaSpec>()
                .resource_policy
                .container_policies
                .iter()
                .any(|policy| policy.startup_boost.is_some()),
            Err(error @ ClusterError::Unreachable(_)) => return Err(error),
            Err(_) => false,
        };
        *last = Some((Instant::now(), answer));
        Ok(answer)
    }
}
