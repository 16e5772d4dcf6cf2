//! One step of one Scaler. All state is in its status, which is written before anything is done about it.

use std::time::Duration;

use plimsoll_model::ScalerEntry;
use serde_json::{Value, json};

use super::ScalerDesk;
use super::hooks::Call;
use super::resource::{Failure, Hook, Operation, Phase, Spec, Status, Step};
use super::target::{DELETION_COST, Target, is_ready, member};
use crate::changes::objects;
use crate::clock::Clock;
use crate::cluster::{ClusterError, ClusterResult, Json, Write};

const HOOK_SECONDS: i64 = 300;
const SCALE_SECONDS: i64 = 600;
const RETRY_AFTER_SECONDS: i64 = 300;
/// The most that a hook of a scale-down may hold up a scale-up.
const HURRIED_SECONDS: i64 = 30;

/// A condition's reason and message.
pub type Finding = (&'static str, String);

pub struct Machine<'a> {
    pub desk: &'a ScalerDesk,
    pub scaler: &'a Value,
    pub spec: &'a Spec,
    pub target: &'a Target,
    pub status: &'a mut Status,
    /// What happened in this step, and whether it is a warning.
    pub news: &'a mut Vec<(ScalerEntry, bool)>,
}

impl<'a> Machine<'a> {
    fn clock(&self) -> &Clock {
        &self.desk.changes.instance.clock
    }

    fn say(&mut self, reason: &str, message: String, is_warning: bool) {
        self.news.push((ScalerEntry { at: self.clock().moment(), reason: reason.into(), message }, is_warning));
    }

    fn enter(&mut self, operation: Operation, phase: Phase) {
        self.status.operation = Some(Operation { phase, step: Step::new(0, self.clock().moment()), ..operation });
    }

    fn fail(&mut self, operation: &Operation, (reason, message): Finding) {
        self.say(reason, message.clone(), true);
        self.status.failure =
            Some(Failure { at: self.clock().moment(), reason: reason.into(), message, operation: operation.clone() });
        self.status.operation = None;
    }

    /// Returns why the wish is not being followed, if it is not.
    pub async fn step(&mut self, rival: Option<Finding>) -> ClusterResult<Option<Finding>> {
        match self.status.operation.clone() {
            None if rival.is_some() => return Ok(rival),
            None => return Ok(self.begin()),
            Some(operation) if operation.phase == Phase::Scaling => self.scale(operation).await?,
            Some(operation) => self.run_hooks(operation, rival.as_ref()).await?,
        }
        Ok(rival)
    }

    fn has_hooks(&self, is_down: bool) -> bool {
        [Phase::PreScale, Phase::PostScale].iter().any(|&phase| !self.spec.hooks.of(phase, is_down).is_empty())
    }

    fn begin(&mut self) -> Option<Finding> {
        let (from, to, pause) =
            (self.target.count(), self.spec.replicas, self.spec.retry_after_seconds.unwrap_or(RETRY_AFTER_SECONDS));
        self.status.applied_replicas = Some(from);
        match self.status.failure.clone() {
            // Hooks that are still owed run again, unless a new wish comes first.
            Some(Failure { at, operation, .. })
                if to == from && operation.to == from && operation.phase == Phase::PostScale =>
            {
                if self.clock().since(&at) >= pause {
                    self.status.operations += 1;
                    let step = Step::new(operation.step.hook, self.clock().moment());
                    self.status.operation = Some(Operation { id: self.status.operations, step, ..operation });
                }
                return None;
            }
            // A failure holds up only another try in the same direction.
            Some(Failure { at, operation, .. }) if self.clock().since(&at) < pause => {
                if operation.phase == Phase::PreScale && to != from && operation.is_down() == (to < from) {
                    return None;
                }
            }
            _ if to == from => self.status.failure = None,
            _ => {}
        }
        if to == from {
            return None;
        }
        let pods = match self.target.beyond(to) {
            Ok(pods) if to < from => pods,
            Err(why) if to < from && self.has_hooks(true) => return Some(("WaitingForTarget", why)),
            // Until the new ones are known, these are the pods that were there before.
            _ if to > from && self.target.picks_pods() => self.target.staying().map(member).collect(),
            _ => Vec::new(),
        };
        self.status.operations += 1;
        let operation = Operation {
            id: self.status.operations,
            from,
            to,
            phase: Phase::PreScale,
            pods,
            step: Step::new(0, self.clock().moment()),
        };
        let leaving = if to < from && !operation.pods.is_empty() {
            format!(", without {}", operation.pod_names().join(", "))
        } else {
            String::new()
        };
        self.say("Started", format!("Scaling from {from} to {to}{leaving}."), false);
        self.status.operation = Some(operation);
        None
    }

    fn call<'c>(&self, operation: &'c Operation, hook: &'c Hook) -> Call<'c>
    where
        'a: 'c,
    {
        let desk = self.desk;
        Call {
            cluster: &*desk.changes.cluster,
            allowed_hosts: &desk.options.allow_hook_host,
            scaler: self.scaler,
            target: self.target,
            operation,
            hook,
        }
    }

    /// Why an operation that has not scaled yet must not.
    fn reason_to_abort(&self, operation: &Operation, rival: Option<&Finding>) -> Option<String> {
        let is_renewed = |own: &&super::resource::Member| self.target.pod(own).is_none_or(|pod| member(pod) != **own);
        let renewed = operation.pods.iter().filter(|_| operation.is_down() && self.has_hooks(true)).find(is_renewed);
        match (renewed, rival) {
            _ if operation.is_reversed_by(self.spec.replicas) => {
                Some(format!("The wish is now {}.", self.spec.replicas))
            }
            (_, Some((_, why))) => Some(why.clone()),
            _ if self.target.count() != operation.from => {
                Some(format!("Someone scaled the target to {}.", self.target.count()))
            }
            (Some(pod), _) => Some(format!("Pod {} was restarted or replaced, so it is no longer drained.", pod.name)),
            _ => None,
        }
    }

    async fn run_hooks(&mut self, mut operation: Operation, rival: Option<&Finding>) -> ClusterResult<()> {
        let hook = self.spec.hooks.of(operation.phase, operation.is_down()).get(operation.step.hook);
        if let Some(why) = self.reason_to_abort(&operation, rival).filter(|_| operation.phase == Phase::PreScale) {
            if let Some(hook) = hook {
                self.call(&operation, hook).cancel().await?;
            }
            self.say("Aborting", why, false);
            self.enter(operation, Phase::Aborting);
            return Ok(());
        }
        let Some(hook) = hook else {
            self.end_phase(operation);
            return Ok(());
        };

        let is_hurried = operation.phase != Phase::PreScale && self.spec.replicas > self.target.count();
        let timeout =
            hook.timeout_seconds.unwrap_or(HOOK_SECONDS).min(if is_hurried { HURRIED_SECONDS } else { i64::MAX });
        let (left, mut step) = (timeout - self.clock().since(&operation.step.since), operation.step.clone());
        let call = self.call(&operation, hook);
        let outcome = match () {
            () if left <= 0 => Err(format!("it did not finish in {timeout} seconds. {}", step.waiting)),
            () if step.retry_at > Some(self.clock().moment()) => Ok(false),
            // A call may take long, and a new wish does not wait for it.
            () => tokio::select! {
                outcome = call.run(&mut step) => outcome,
                () = tokio::time::sleep(Duration::from_secs(left as u64)) => Ok(false),
                () = self.desk.wish_changes(self.scaler, |wish| operation.is_reversed_by(wish)) => Ok(false),
            },
        };
        let next = Step::new(step.hook + 1, self.clock().moment());
        match outcome {
            Ok(false) => operation.step = step,
            Ok(true) => {
                self.say("HookDone", format!("Hook {} is done.", hook.name), false);
                operation.step = next;
            }
            Err(cause) if left > 0 && step.failures < hook.retries.unwrap_or(3) => {
                let retry_at = Some(self.clock().after((2 << step.failures.min(4)).min(30)));
                self.say("HookRetrying", format!("Hook {} will be tried again: {cause}.", hook.name), true);
                operation.step =
                    Step { failures: step.failures + 1, retry_at, waiting: format!("Its last error: {cause}"), ..step };
            }
            Err(cause) => {
                call.cancel().await?;
                let message = format!("Hook {} failed: {}.", hook.name, cause.trim_end_matches(['.', ' ']));
                if hook.failure_policy.as_deref() == Some("Ignore") {
                    self.say("HookIgnored", message, true);
                } else {
                    self.fail(&operation, ("HookFailed", message));
                    match operation.phase {
                        Phase::PreScale => self.enter(operation, Phase::Aborting),
                        // The other abort hooks still get their turn, and a new drain waits as after any failure.
                        Phase::Aborting => {
                            self.status.failure.iter_mut().for_each(|own| own.operation.phase = Phase::PreScale);
                            self.status.operation = Some(Operation { step: next, ..operation });
                        }
                        _ => {}
                    }
                    return Ok(());
                }
                operation.step = next;
            }
        }
        self.status.operation = Some(operation);
        Ok(())
    }

    fn end_phase(&mut self, operation: Operation) {
        self.status.operation = None;
        match operation.phase {
            Phase::Aborting => self.say("Aborted", format!("The target stays at {}.", self.target.count()), false),
            Phase::PostScale => {
                self.status.failure = None;
                self.say("Finished", format!("The target is at {}.", operation.to), false);
            }
            _ => self.enter(operation, Phase::Scaling),
        }
    }

    async fn scale(&mut self, mut operation: Operation) -> ClusterResult<()> {
        let (target, Operation { from, to, .. }) = (self.target, &operation);
        let (from, to, is_drain) = (*from, *to, operation.is_down() && self.has_hooks(true));
        let is_late =
            self.clock().since(&operation.step.since) > self.spec.scale_timeout_seconds.unwrap_or(SCALE_SECONDS);
        if target.count() != to {
            let (doubt, change) =
                (target.doubt(to, &operation.pods).filter(|_| is_drain), self.reason_to_abort(&operation, None));
            let refusal = match doubt {
                _ if change.is_some() => change,
                Some(why) => Some(why),
                None => match self.write_count(&operation, is_drain).await {
                    Err(ClusterError::Refused(cause) | ClusterError::Missing(cause)) => {
                        Some(format!("The write was refused: {cause}."))
                    }
                    written => return written,
                },
            };
            operation.step.waiting = refusal.unwrap_or_default();
            self.status.operation = Some(operation.clone());
            if is_late || self.reason_to_abort(&operation, None).is_some() {
                self.fail(
                    &Operation { phase: Phase::PreScale, ..operation.clone() },
                    ("NotScaled", operation.step.waiting.clone()),
                );
                self.enter(operation, Phase::Aborting);
            }
            return Ok(());
        }
        if self.status.applied_replicas.replace(to) != Some(to) {
            self.say("Scaled", format!("The target's count went from {from} to {to}."), false);
        }
        let ready = target.pods.iter().filter(|pod| is_ready(pod)).count() as u32;
        let is_there = if operation.is_down() { target.pods.len() as u32 <= to } else { ready >= to };
        let survivors: Vec<_> =
            operation.pods.iter().filter(|own| is_drain && target.pod(own).is_some()).cloned().collect();
        let is_overtaken =
            self.spec.replicas != to && self.spec.hooks.of(Phase::PostScale, operation.is_down()).is_empty();
        if is_there && !survivors.is_empty() {
            operation.pods = survivors;
            self.fail(
                &operation,
                ("WrongPodsLeft", format!("Other pods went in place of {}.", operation.pod_names().join(", "))),
            );
            self.enter(operation, Phase::Aborting);
        } else if is_there || is_overtaken {
            if !operation.is_down() {
                let is_new = |pod: &&Value| {
                    target.ordinal(pod).map_or(!operation.pod_names().contains(&pod.name()), |own| own >= from)
                };
                operation.pods = target.staying().filter(is_new).map(member).collect();
            }
            self.enter(operation, Phase::PostScale);
        } else if is_late {
            self.fail(
                &operation,
                (
                    "ScaleTimedOut",
                    format!("The target has {} pods, {ready} of them ready, and not {to}.", target.pods.len()),
                ),
            );
        } else {
            operation.step.waiting = format!("{ready} of {} pods are ready.", target.pods.len());
            self.status.operation = Some(operation);
        }
        Ok(())
    }

    /// A ReplicaSet is first told which pods to pick, and given one step's time to see that.
    async fn write_count(&mut self, operation: &Operation, is_drain: bool) -> ClusterResult<()> {
        let (cluster, cheapest) = (&*self.desk.changes.cluster, json!(i32::MIN.to_string()));
        let path = vec!["metadata".to_owned(), "annotations".into(), DELETION_COST.into()];
        let mut is_marked = true;
        for pod in self.target.staying().filter(|_| is_drain && self.target.picks_pods()) {
            let before = objects::field(pod, &path).clone();
            let after = if operation.pod_names().contains(&pod.name()) {
                cheapest.clone()
            } else if before == cheapest {
                Value::Null
            } else {
                continue;
            };
            if before != after {
                let edit = plimsoll_model::Operation::Edit {
                    fields: vec![plimsoll_model::FieldEdit { path: path.clone(), before, after }],
                };
                objects::write(cluster, &edit, pod, Write::Real).await?;
                is_marked = false;
            }
        }
        if is_marked { self.target.set_count(cluster, operation.to).await } else { Ok(()) }
    }
}
