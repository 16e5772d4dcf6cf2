//! Whether a proposed Scaler's hooks could run, as far as that can be told without running them.

use plimsoll_model::{CheckKind, Outcome, Review};
use serde::Deserialize;
use serde_json::{Value, json};

use super::hooks::{Call, consenting};
use super::resource::{Hook, Http, Operation, Phase, Spec, Step};
use super::target::Target;
use crate::clock::Clock;
use crate::cluster::{Cluster, ClusterError, Json, Kind, Write};

/// Stands for the address of a pod that is yet to come.
const SOME_POD_IP: &str = "192.0.2.1";

enum Doubt {
    Fails(String),
    Unknown(String),
}

impl From<ClusterError> for Doubt {
    fn from(error: ClusterError) -> Self {
        match error {
            ClusterError::Refused(cause) | ClusterError::Missing(cause) => Self::Fails(cause),
            other => Self::Unknown(other.to_string()),
        }
    }
}

pub async fn review_hooks(cluster: &dyn Cluster, allowed_hosts: &[String], scaler: &Value) -> Review {
    let (outcome, message) = match try_hooks(cluster, allowed_hosts, scaler).await {
        Ok(0) => (Outcome::Pass, "It has no hooks.".into()),
        Ok(_) => (Outcome::Pass, "Plimsoll may call each hook. Whether it answers is not tried.".into()),
        Err(Doubt::Fails(cause)) => (Outcome::Block, format!("Its hooks cannot run: {cause}.")),
        Err(Doubt::Unknown(cause)) => (Outcome::NotRun, format!("Whether its hooks can run is unknown: {cause}.")),
    };
    Review::new(CheckKind::Hooks, outcome, message)
}

/// Returns how many there are.
async fn try_hooks(cluster: &dyn Cluster, allowed_hosts: &[String], scaler: &Value) -> Result<usize, Doubt> {
    let spec = Spec::deserialize(&scaler["spec"]).map_err(|cause| Doubt::Fails(cause.to_string()))?;
    let hooks: Vec<&Hook> = spec.hooks.all().collect();
    if hooks.is_empty() {
        return Ok(0);
    }
    let target = Target::read(cluster, scaler.namespace(), &spec.target_ref).await?;
    let target = target.ok_or_else(|| Doubt::Fails("the target does not exist".into()))?;
    let operation = Operation {
        id: 0,
        hooks: String::new(),
        from: 1,
        to: 0,
        phase: Phase::PreScale,
        pods: Vec::new(),
        step: Step::new(0, Clock::default().moment()),
    };
    for &hook in &hooks {
        let call = Call { cluster, allowed_hosts, scaler, target: &target, operation: &operation, hook };
        let tried = match &hook.http {
            Some(http) => try_http(&call, http).await,
            None => try_job(&call).await,
        };
        tried.map_err(|doubt| match doubt {
            Doubt::Fails(cause) => Doubt::Fails(format!("for hook {}, {cause}", hook.name)),
            unknown => unknown,
        })?;
    }
    Ok(hooks.len())
}

async fn try_http(call: &Call<'_>, http: &Http) -> Result<(), Doubt> {
    let secret = match &http.secret_name {
        Some(name) => consenting(call.cluster, call.scaler, Kind::SECRET, name).await?,
        None => Value::Null,
    };
    let running = call.target.staying().find(|pod| pod["status"]["podIP"].is_string());
    let pod = running.cloned().unwrap_or(json!({"metadata": {"name": "pod"}, "status": {"podIP": SOME_POD_IP}}));
    let pod = http.recipients().map(|_| &pod);
    for is_polling in [false, true].into_iter().take(1 + usize::from(http.until.is_some())) {
        let request = call.request(http, &secret, pod, is_polling).map_err(Doubt::Fails)?;
        request.build().map_err(|cause| Doubt::Fails(crate::with_causes(&cause.without_url())))?;
    }
    Ok(())
}

async fn try_job(call: &Call<'_>) -> Result<(), Doubt> {
    let mut job = call.job().await?;
    // The Scaler does not exist yet.
    job["metadata"]["ownerReferences"] = Value::Null;
    call.cluster.create(job, Write::DryRun).await?;
    Ok(())
}
