//! One step of one Scaler. All state is in its status, which is written before anything is done about it.

use std::time::Duration;

use plimsoll_changes::objects;
use plimsoll_cluster::{ClusterError, ClusterResult, Json, PodFields, Write};
use plimsoll_common::clock::Clock;
use plimsoll_common::random::digest;
use plimsoll_model::ScalerEntry;
use serde_json::{Value, json};

use super::ScalerService;
use super::hooks::Call;
use super::resource::{Failure, Hook, Member, Operation, Phase, Spec, Status, Step};
use super::target::{DELETION_COST, Target, member};

const HOOK_SECONDS: i64 = 300;
const SCALE_SECONDS: i64 = 600;
const RETRY_AFTER_SECONDS: i64 = 300;
/// The most that a hook of a scale-down may hold up a scale-up.
const HURRIED_SECONDS: i64 = 30;
const MOST_OWED: usize = 8;

/// A condition's reason and message.
pub type Finding = (&'static str, String);

pub struct Machine<'a> {
    pub service: &'a ScalerService,
    pub scaler: &'a Value,
    pub spec: &'a Spec,
    pub target: &'a Target,
    pub status: &'a mut Status,
    /// What happened in this step, and whether it is a warning.
    pub news: &'a mut Vec<(ScalerEntry, bool)>,
}

impl<'a> Machine<'a> {
    fn clock(&self) -> &Clock {
        &self.service.instance.clock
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
            None if self.scaler.is_being_deleted() => self.resume_last_time(),
            None if rival.is_some() => return Ok(rival),
            None => return Ok(self.begin()),
            Some(operation) if operation.phase == Phase::Scaling => self.scale(operation, rival.as_ref()).await?,
            Some(operation) => self.run_hooks(operation, rival.as_ref()).await?,
        }
        Ok(rival)
    }

    fn has_hooks(&self, is_down: bool) -> bool {
        [Phase::PreScale, Phase::PostScale].iter().any(|&phase| !self.spec.hooks.of(phase, is_down).is_empty())
    }

    fn begin(&mut self) -> Option<Finding> {
        let from = self.target.count();
        let to = self.spec.replicas;
        let pause = self.spec.retry_after_seconds.unwrap_or(RETRY_AFTER_SECONDS);
        self.status.applied_replicas = Some(from);
        let recent = self.status.failure.as_ref().filter(|failure| self.clock().since(&failure.at) < pause);
        // A failure holds up only another try in the same direction.
        let holds_up = |Failure { operation, .. }: &Failure| {
            matches!(operation.phase, Phase::PreScale | Phase::Aborting) && operation.is_down() == (to < from)
        };
        if to == from && recent.is_none() {
            self.status.failure = None;
            self.resume();
            return None;
        } else if to == from || recent.is_some_and(holds_up) {
            return None;
        }
        if let Some(why) = self.target.absentee(to).filter(|_| self.has_hooks(true)) {
            return Some(("WaitingForTarget", why));
        }
        let pods = match self.target.beyond(to) {
            Ok(pods) if to < from => pods,
            Err(why) if to < from && self.has_hooks(true) => return Some(("WaitingForTarget", why)),
            // Until the new ones are known, these are the pods that were there before.
            _ if to > from && self.target.picks_pods() => self.target.staying().map(member).collect(),
            _ => Vec::new(),
        };
        // What a scale-down still owes would hit the pods that now come back.
        self.status.owed.retain(|operation| to < from || !operation.is_down() || operation.phase == Phase::Aborting);
        self.status.operations += 1;
        let operation = Operation {
            id: self.status.operations,
            hooks: self.hooks_digest(),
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

    fn hooks_digest(&self) -> String {
        digest(&self.scaler.spec::<super::resource::WrittenHooks>().hooks.to_string())[..16].into()
    }

    /// Keeps the operation's remaining hooks for when the Scaler is idle.
    fn owe(&mut self, operation: &Operation) {
        if self.scaler.is_being_deleted() {
            return;
        }
        let phase = if operation.phase == Phase::Scaling { Phase::PostScale } else { operation.phase };
        let owed = &mut self.status.owed;
        if !self.spec.hooks.of(phase, operation.is_down()).is_empty()
            && owed.iter().all(|other| other.id != operation.id)
        {
            owed.push(operation.clone());
            owed.drain(..owed.len().saturating_sub(MOST_OWED));
        }
    }

    /// A Scaler that is being deleted starts nothing new, and gives what it owes one more try.
    fn resume_last_time(&mut self) {
        while self.status.operation.is_none() && !self.status.owed.is_empty() {
            self.resume();
        }
    }

    fn resume(&mut self) {
        if self.status.owed.is_empty() {
            return;
        }
        let mut operation = self.status.owed.remove(0);
        if operation.phase == Phase::Scaling && operation.to != self.target.count() {
            operation.pods = self.target.moved_by(&operation);
            operation.phase = Phase::PostScale;
        }
        let is_for_present_pods =
            operation.phase == Phase::Aborting || (operation.phase == Phase::PostScale && !operation.is_down());
        if is_for_present_pods && !operation.pods.is_empty() {
            operation.pods.retain(|member| self.target.pod(member).is_some());
            if operation.pods.is_empty() {
                return;
            }
        }
        self.status.operations += 1;
        let step = Step::new(operation.step.hook, self.clock().moment());
        self.status.operation = Some(Operation { id: self.status.operations, step, ..operation });
    }

    fn call<'c>(&self, operation: &'c Operation, hook: &'c Hook) -> Call<'c>
    where
        'a: 'c,
    {
        let service = self.service;
        Call {
            cluster: &*service.cluster,
            allowed_hosts: &service.options.allow_hook_host,
            scaler: self.scaler,
            target: self.target,
            operation,
            hook,
        }
    }

    fn lost_drain(&self, operation: &Operation) -> Option<String> {
        let is_renewed = |earlier: &&Member| self.target.pod(earlier).is_none_or(|pod| member(pod) != **earlier);
        let pod = operation.pods.iter().filter(|_| operation.is_down() && self.has_hooks(true)).find(is_renewed)?;
        Some(format!("Pod {} was restarted or replaced, so it is no longer drained.", pod.name))
    }

    /// Why an operation that has not scaled yet must not.
    fn reason_to_abort(&self, operation: &Operation, rival: Option<&Finding>) -> Option<String> {
        match rival {
            _ if self.scaler.is_being_deleted() => Some("The Scaler is being deleted.".into()),
            _ if operation.is_reversed_by(self.spec.replicas) => {
                Some(format!("The wish is now {}.", self.spec.replicas))
            }
            Some((_, why)) => Some(why.clone()),
            _ if self.target.count() != operation.from => {
                Some(format!("Someone scaled the target to {}.", self.target.count()))
            }
            _ if operation.hooks != self.hooks_digest() => Some("The hooks were edited.".into()),
            _ => self.lost_drain(operation),
        }
    }

    async fn run_hooks(&mut self, mut operation: Operation, rival: Option<&Finding>) -> ClusterResult<()> {
        let hook = self.spec.hooks.of(operation.phase, operation.is_down()).get(operation.step.hook);
        if let Some(why) = self.reason_to_abort(&operation, rival).filter(|_| operation.phase == Phase::PreScale) {
            if let Some(hook) = hook {
                self.call(&operation, hook).cancel().await?;
            }
            match self.lost_drain(&operation) {
                // A pod that keeps crashing would otherwise be drained again at once.
                Some(lost) => self.fail(&operation, ("DrainLost", lost)),
                None => self.say("Aborting", why, false),
            }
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
        let left = timeout - self.clock().since(&operation.step.since);
        let mut step = operation.step.clone();
        let call = self.call(&operation, hook);
        let outcome = match () {
            () if left <= 0 => Err(format!("it did not finish in {timeout} seconds. {}", step.waiting)),
            () if step.retry_at > Some(self.clock().moment()) => Ok(false),
            // A call may take long, and a new wish does not wait for it.
            () => tokio::select! {
                outcome = call.run(&mut step) => outcome,
                () = tokio::time::sleep(Duration::from_secs(left as u64)) => Ok(false),
                () = self.service.wish_changes(self.scaler, |wish| operation.is_reversed_by(wish)) => Ok(false),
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
                    if operation.phase != Phase::PreScale {
                        self.owe(&operation);
                    }
                    match operation.phase {
                        Phase::PreScale => self.enter(operation, Phase::Aborting),
                        // The other abort hooks still get their turn.
                        Phase::Aborting => self.status.operation = Some(Operation { step: next, ..operation }),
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

    async fn scale(&mut self, mut operation: Operation, rival: Option<&Finding>) -> ClusterResult<()> {
        let target = self.target;
        let to = operation.to;
        let is_drain = operation.is_down() && self.has_hooks(true);
        let waited = self.clock().since(&operation.step.since);
        let is_late = waited > self.spec.scale_timeout_seconds.unwrap_or(SCALE_SECONDS);
        if target.count() != to {
            return self.set_count(operation, rival, is_drain, is_late).await;
        }
        self.note_count(&operation);
        let ready = target.pods.iter().filter(|pod| pod.is_ready()).count() as u32;
        let is_there = if operation.is_down() { target.pods.len() as u32 <= to } else { ready >= to };
        let survivors: Vec<_> =
            operation.pods.iter().filter(|member| is_drain && target.pod(member).is_some()).cloned().collect();
        let is_overtaken =
            self.spec.replicas != to && self.spec.hooks.of(Phase::PostScale, operation.is_down()).is_empty();
        let is_hurried = self.spec.replicas > to && waited >= HURRIED_SECONDS;
        if is_there && !survivors.is_empty() {
            operation.pods = survivors;
            self.fail(
                &operation,
                ("WrongPodsLeft", format!("Other pods went in place of {}.", operation.pod_names().join(", "))),
            );
            self.enter(operation, Phase::Aborting);
        } else if is_there || is_overtaken || (is_hurried && operation.is_down()) {
            operation.pods = target.moved_by(&operation);
            self.enter(operation, Phase::PostScale);
        } else if is_hurried {
            self.owe(&operation);
            self.status.operation = None;
        } else if is_late {
            let message = format!("The target has {} pods, {ready} of them ready, and not {to}.", target.pods.len());
            self.fail(&operation, ("ScaleTimedOut", message));
            self.owe(&operation);
        } else {
            operation.step.waiting = format!("{ready} of {} pods are ready.", target.pods.len());
            self.status.operation = Some(operation);
        }
        Ok(())
    }

    fn note_count(&mut self, &Operation { from, to, .. }: &Operation) {
        if self.status.applied_replicas.replace(to) != Some(to) {
            self.say("Scaled", format!("The target's count went from {from} to {to}."), false);
        }
    }

    /// The count is written once. Whoever puts it back wins.
    async fn set_count(
        &mut self,
        mut operation: Operation,
        rival: Option<&Finding>,
        is_drain: bool,
        is_late: bool,
    ) -> ClusterResult<()> {
        let is_undone = self.status.applied_replicas == Some(operation.to);
        let change = match is_undone {
            true => Some(format!("Someone changed the count to {} after it was set.", self.target.count())),
            false => self.reason_to_abort(&operation, rival),
        };
        let problem = self.target.problem(operation.to, &operation.pods).filter(|_| is_drain);
        operation.step.waiting = match change.clone().or(problem) {
            Some(why) => why,
            None => match self.write_count(&operation, is_drain).await {
                Err(ClusterError::Refused(cause) | ClusterError::Missing(cause)) => {
                    format!("The write was refused: {cause}.")
                }
                written => return written,
            },
        };
        self.status.operation = Some(operation.clone());
        if is_late || change.is_some() {
            let message = operation.step.waiting.clone();
            self.fail(&Operation { phase: Phase::PreScale, ..operation.clone() }, ("NotScaled", message));
            self.enter(operation, Phase::Aborting);
        }
        Ok(())
    }

    /// A ReplicaSet is first told which pods to pick, and given one step's time to see that.
    async fn write_count(&mut self, operation: &Operation, is_drain: bool) -> ClusterResult<()> {
        let cluster = &*self.service.cluster;
        let cheapest = json!(i32::MIN.to_string());
        let path = vec!["metadata".to_owned(), "annotations".into(), DELETION_COST.into()];
        let mut is_marked = true;
        for pod in self.target.staying().filter(|_| is_drain && self.target.picks_pods()) {
            let is_leaving = operation.pod_names().contains(&pod.name());
            let pod = &json!(pod);
            let before = objects::field(pod, &path).clone();
            let after = if is_leaving {
                cheapest.clone()
            } else if before == cheapest {
                Value::Null
            } else {
                continue;
            };
            if before != after {
                let edit = plimsoll_changes::Operation::Edit {
                    fields: vec![plimsoll_model::FieldEdit { path: path.clone(), before, after }],
                };
                objects::write(cluster, &edit, pod, Write::Real).await?;
                is_marked = false;
            }
        }
        if is_marked {
            self.target.set_count(cluster, operation.to).await?;
            self.note_count(operation);
        }
        Ok(())
    }
}
