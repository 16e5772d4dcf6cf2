//! The Scaler controller, which passes an autoscaler's count on only after hooks. docs/scalers.md has the rules.

mod hooks;
mod lifecycle;
mod machine;
mod resource;
mod review;
mod target;
#[cfg(test)]
mod tests;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::FutureExt;
pub use lifecycle::{owned_by, owner, set_finalizer};
use machine::{Finding, Machine};
use plimsoll_changes::ChangeService;
use plimsoll_cluster::resources::Scaling;
use plimsoll_cluster::{Address, Cluster, ClusterError, ClusterResult, Condition, Event, Json, Kind, Write};
use plimsoll_common::supervisor::{Controller, Next, Supervisor};
use plimsoll_model::ScalerEntry;
use plimsoll_usage::Instance;
use resource::Spec;
pub use resource::Status;
pub use review::ScalerRules;
use serde_json::{Value, json};
use target::Target;

use crate::ownership::Installation;

pub const DEFINITION: &str = include_str!("../../../../deploy/chart/files/scaler-crd.yaml");
const TICK: Duration = Duration::from_secs(1);
const IDLE_PAUSE: Duration = Duration::from_secs(5);
const LOG_KEPT: usize = 30;

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Scalers")]
pub struct ScalerOptions {
    /// A host that any Scaler's HTTP hooks may call, besides the pods of its own target
    #[arg(long, env = "PLIMSOLL_ALLOW_HOOK_HOST", value_name = "HOST", value_delimiter = ',')]
    allow_hook_host: Vec<String>,
}

pub struct ScalerService {
    instance: Arc<Instance>,
    cluster: Arc<dyn Cluster>,
    changes: Arc<ChangeService>,
    installation: Arc<Installation>,
    options: ScalerOptions,
}

impl ScalerService {
    pub fn new(
        instance: Arc<Instance>,
        cluster: Arc<dyn Cluster>,
        changes: Arc<ChangeService>,
        installation: Arc<Installation>,
        options: ScalerOptions,
    ) -> Self {
        Self { instance, cluster, changes, installation, options }
    }

    /// Each Scaler has a task of its own, so that one's slow hook holds up no other.
    pub fn keep_scaling(self: &Arc<Self>, supervisor: &mut Supervisor) {
        if self.instance.is_live() && !self.cluster.is_read_only() {
            let controller = Controller::new("scaler-list", "new Scalers are not taken up", TICK);
            supervisor.repeat(controller, (self.clone(), BTreeMap::new()), |(scalers, running)| {
                scalers.start_and_stop(running);
                async { Ok(()) }.boxed()
            });
        }
    }

    /// `running` has a supervisor for each Scaler, by its UID.
    fn start_and_stop(self: &Arc<Self>, running: &mut BTreeMap<String, Supervisor>) {
        let listed: Vec<_> = self.instance.cache.read().objects(&Kind::SCALER).into_iter().flatten().collect();
        let incumbent = self.installation.incumbent(listed.iter().filter_map(owner));
        let is_own = |scaler: &&Value| self.installation.other_owner(owner(scaler), incumbent.as_ref()).is_none();
        let by_uid = |scaler: &Value| (scaler.uid().to_owned(), Address::of(scaler));
        let scalers: BTreeMap<_, _> = listed.iter().filter(is_own).map(by_uid).collect();
        // One that panicked is started again.
        running
            .retain(|uid, supervisor| scalers.contains_key(uid) && supervisor.first_panic().now_or_never().is_none());
        for (uid, address) in scalers {
            running.entry(uid).or_insert_with(|| {
                let mut supervisor = Supervisor::default();
                let controller = Controller::new("scalers", "a Scaler waits", IDLE_PAUSE);
                supervisor
                    .repeat(controller, (self.clone(), address), |(scalers, address)| scalers.follow(address).boxed());
                supervisor
            });
        }
    }

    async fn follow(&self, address: &Address) -> anyhow::Result<Next> {
        let stepped = match self.step(address).await {
            Err(ClusterError::Conflict) => return Ok(Next::After(TICK)),
            stepped => stepped.with_context(|| format!("{}/{}", address.namespace, address.name))?,
        };
        match stepped {
            Some((_, false)) => return Ok(Next::After(TICK)),
            Some((idle, true)) => _ = tokio::time::timeout(IDLE_PAUSE, self.wish_changes(&idle, |_| true)).await,
            None => {}
        }
        Ok(Next::After(Duration::ZERO))
    }

    /// Returns once the watch shows a newer Scaler whose count `matters`, or that is being deleted.
    async fn wish_changes(&self, scaler: &Value, matters: impl Fn(u32) -> bool) {
        loop {
            tokio::time::sleep(TICK / 4).await;
            let newer = self
                .instance
                .cache
                .read()
                .object(&Address::of(scaler))
                .filter(|newer| newer.generation() > scaler.generation());
            if newer
                .is_some_and(|newer| newer.is_being_deleted() || newer.spec::<Scaling>().replicas.is_some_and(&matters))
            {
                return;
            }
        }
    }

    /// `None` if the next step is due at once. Otherwise the Scaler, and whether it is idle.
    async fn step(&self, address: &Address) -> ClusterResult<Option<(Value, bool)>> {
        let cluster = &*self.cluster;
        let instance = &self.instance;
        let scaler = cluster.get(address).await?.ok_or(ClusterError::Conflict)?;
        let old: Status = scaler.status();
        let mut news = Vec::new();
        let Some(recorded) = &old.owner else {
            cluster.patch(address, owned_by(&scaler, Some(&self.installation.as_owner())), Write::Status).await?;
            return Ok(None);
        };
        if !self.installation.is(recorded) {
            return Err(ClusterError::Conflict);
        }
        let prepared = self.prepare(&scaler).await?;
        let has_hooks = prepared.as_ref().is_ok_and(|(spec, _)| spec.hooks.all().next().is_some());
        let needs_finalizer = has_hooks && (old.operation.is_some() || !old.owed.is_empty());
        match set_finalizer(cluster, &scaler, needs_finalizer).await {
            Ok(true) => return Ok(None),
            Ok(false) => {}
            // A missing right must not hold up a scale-up.
            Err(ClusterError::Refused(cause)) => {
                tracing::warn!("deleting Scaler {} now would skip its hooks: {cause}", address.name)
            }
            Err(error) => return Err(error),
        }
        let mut status = old.clone();
        let obstacle = match prepared {
            Err(finding) => Some(finding),
            Ok((spec, target)) => {
                status.replicas = target.running();
                status.selector = target.selector().into();
                let applied = status.applied_replicas.filter(|_| status.operation.is_none());
                let rival = target.rival(&scaler, applied, &instance.cache.read());
                Machine {
                    service: self,
                    scaler: &scaler,
                    spec: &spec,
                    target: &target,
                    status: &mut status,
                    news: &mut news,
                }
                .step(rival)
                .await?
            }
        };
        self.sum_up(&mut status, obstacle, &mut news);
        if status != old {
            let operations = json!([
                {"op": "test", "path": "/metadata/uid", "value": scaler.uid()},
                {"op": "test", "path": "/status/owner/installation", "value": recorded.installation},
                {"op": "add", "path": "/status", "value": status},
            ]);
            cluster
                .patch(address, serde_json::from_value(operations).expect("it is a JSON patch"), Write::Status)
                .await?;
        }
        let about = Address::target_of(&scaler);
        for (ScalerEntry { at, reason, message }, is_warning) in &news {
            let occasion = format!("{} {} {message}", about.uid, at.0);
            Event { about: &about, reason, message: message.clone(), is_warning: *is_warning, at, occasion }
                .leave(cluster)
                .await;
        }
        let stage = |status: &Status| {
            status.operation.as_ref().map(|operation| (operation.id, operation.phase, operation.step.hook))
        };
        let has_moved_on = status.operation.is_some() && stage(&status) != stage(&old);
        Ok((!has_moved_on).then(|| (scaler, status.operation.is_none() && old.operation.is_none())))
    }

    async fn prepare(&self, scaler: &Value) -> ClusterResult<Result<(Spec, Target), Finding>> {
        let spec = match Spec::of(scaler) {
            Ok(spec) if spec.target_ref.kind == "Scaler" => {
                return Ok(Err(("InvalidSpec", "A Scaler cannot be a target.".into())));
            }
            Ok(spec) => spec,
            Err(cause) => return Ok(Err(("InvalidSpec", format!("{cause}.")))),
        };
        if self.instance.cache.read().objects(&Kind::HPA).is_none() {
            return Ok(Err((
                "AutoscalersUnknown",
                "HPAs cannot be read, so one may be scaling the target directly.".into(),
            )));
        }
        Ok(match Target::read(&*self.cluster, scaler.namespace(), &spec.target_ref).await {
            Ok(Some(target)) if target.selector().is_empty() => {
                Err(("NoSelector", "The target's scale subresource gives no selector.".into()))
            }
            Ok(Some(target)) => Ok((spec, target)),
            Ok(None) => Err(("TargetNotFound", "The target does not exist.".into())),
            Err(ClusterError::Refused(cause) | ClusterError::Missing(cause)) => {
                Err(("TargetUnreadable", format!("The target's scale cannot be read: {cause}.")))
            }
            Err(error) => return Err(error),
        })
    }

    /// Sets the conditions, and adds the news to the log.
    fn sum_up(&self, status: &mut Status, obstacle: Option<Finding>, news: &mut Vec<(ScalerEntry, bool)>) {
        let now = self.instance.clock.moment();
        let failure = status.failure.as_ref().map(|failure| (failure.reason.clone(), failure.message.clone()));
        let obstacle = obstacle.map(|(reason, message)| (reason.to_owned(), message));
        let progress = status.operation.as_ref().map(|operation| {
            (
                format!("{:?}", operation.phase),
                format!("From {} to {}. {}", operation.from, operation.to, operation.step.waiting).trim().to_owned(),
            )
        });
        let conflict = obstacle.clone().filter(|(reason, _)| reason.starts_with("Another"));
        if let Some((reason, message)) = obstacle
            .clone()
            .filter(|(reason, _)| !status.conditions.iter().any(|condition| condition.reason == *reason))
        {
            news.push((ScalerEntry { at: now.clone(), reason, message }, true));
        }
        let trouble = obstacle.or(failure.clone());
        let idle = || ("Idle".to_owned(), String::new());
        let findings = [
            ("Ready", trouble.is_none(), trouble.or(progress.clone()).unwrap_or_else(idle)),
            ("Progressing", progress.is_some(), progress.unwrap_or_else(idle)),
            ("Conflict", conflict.is_some(), conflict.unwrap_or(("NoConflict".into(), String::new()))),
            ("Failed", failure.is_some(), failure.unwrap_or(("NoFailure".into(), String::new()))),
        ];
        status.conditions = findings
            .map(|(name, holds, (reason, message))| {
                Condition::new(name, holds, &reason, message, &status.conditions, &now)
            })
            .into();
        status.log.extend(news.iter().map(|(entry, _)| entry.clone()));
        status.log.drain(..status.log.len().saturating_sub(LOG_KEPT));
    }
}
