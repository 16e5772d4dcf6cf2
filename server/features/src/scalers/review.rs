//! Whether a proposed Scaler's hooks could run, as far as that can be told without running them.

use async_trait::async_trait;
use plimsoll_changes::concealing::has_hidden;
use plimsoll_changes::{Change, ObjectRules, Reviewed};
use plimsoll_cluster::{Cluster, ClusterError, Json, Kind, PodFields, Write};
use plimsoll_common::clock::Clock;
use plimsoll_model::{CheckKind, Outcome, Review};
use serde_json::{Value, json};

use super::ScalerOptions;
use super::hooks::{Call, consenting};
use super::resource::{Hook, Http, Operation, Phase, Spec, Step};
use super::target::Target;

/// Stands for the address of a pod that is yet to come.
const SOME_POD_IP: &str = "192.0.2.1";

enum HookProblem {
    Fails(String),
    Unknown(String),
}

impl From<ClusterError> for HookProblem {
    fn from(error: ClusterError) -> Self {
        match error {
            ClusterError::Refused(cause) | ClusterError::Missing(cause) => Self::Fails(cause),
            other => Self::Unknown(other.to_string()),
        }
    }
}

pub struct ScalerRules(ScalerOptions);

impl ScalerRules {
    pub fn new(options: ScalerOptions) -> Self {
        Self(options)
    }
}

#[async_trait]
impl ObjectRules for ScalerRules {
    async fn review(&self, reviewed: &Reviewed<'_>, change: &mut Change) -> anyhow::Result<Vec<Option<Review>>> {
        let mut reviews = Vec::new();
        for item in &change.items {
            reviews.push(match item.writes().first().map(|write| &write.operation) {
                // Hooks that were not kept block the dry run already.
                Some(plimsoll_changes::Operation::Create { object }) if !has_hidden(object) => {
                    Some(review_hooks(&*reviewed.context.cluster, &self.0.allow_hook_host, object).await)
                }
                _ => None,
            });
        }
        Ok(reviews)
    }
}

async fn review_hooks(cluster: &dyn Cluster, allowed_hosts: &[String], scaler: &Value) -> Review {
    let (outcome, message) = match try_hooks(cluster, allowed_hosts, scaler).await {
        Ok(0) => (Outcome::Pass, "It has no hooks.".into()),
        Ok(_) => (Outcome::Pass, "Plimsoll may call each hook. Whether it answers is not tried.".into()),
        Err(HookProblem::Fails(cause)) => (Outcome::Block, format!("Its hooks cannot run: {cause}.")),
        Err(HookProblem::Unknown(cause)) => {
            (Outcome::NotRun, format!("Whether its hooks can run is unknown: {cause}."))
        }
    };
    Review::new(CheckKind::Hooks, outcome, message)
}

/// Returns how many there are.
async fn try_hooks(cluster: &dyn Cluster, allowed_hosts: &[String], scaler: &Value) -> Result<usize, HookProblem> {
    let spec = Spec::of(scaler).map_err(|cause| HookProblem::Fails(cause.to_string()))?;
    let hooks: Vec<&Hook> = spec.hooks.all().collect();
    if hooks.is_empty() {
        return Ok(0);
    }
    let target = Target::read(cluster, scaler.namespace(), &spec.target_ref).await?;
    let target = target.ok_or_else(|| HookProblem::Fails("the target does not exist".into()))?;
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
        tried.map_err(|problem| match problem {
            HookProblem::Fails(cause) => HookProblem::Fails(format!("for hook {}, {cause}", hook.name)),
            unknown => unknown,
        })?;
    }
    Ok(hooks.len())
}

async fn try_http(call: &Call<'_>, http: &Http) -> Result<(), HookProblem> {
    let secret = match &http.secret_name {
        Some(name) => consenting(call.cluster, call.scaler, Kind::SECRET, name).await?,
        None => Value::Null,
    };
    let running = call.target.staying().find(|pod| pod.ip().is_some());
    let pod = running.cloned().unwrap_or(json!({"metadata": {"name": "pod"}, "status": {"podIP": SOME_POD_IP}}).read());
    let pod = http.recipients().map(|_| &pod);
    for is_polling in [false, true].into_iter().take(1 + usize::from(http.until.is_some())) {
        let request = call.request(http, &secret, pod, is_polling).map_err(HookProblem::Fails)?;
        request.build().map_err(|cause| HookProblem::Fails(plimsoll_common::with_causes(&cause.without_url())))?;
    }
    Ok(())
}

async fn try_job(call: &Call<'_>) -> Result<(), HookProblem> {
    let mut job = call.job().await?;
    // The Scaler does not exist yet.
    job["metadata"]["ownerReferences"] = Value::Null;
    call.cluster.create(job, Write::DryRun).await?;
    Ok(())
}
