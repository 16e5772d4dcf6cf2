//! A Scaler's spec and status.

use std::collections::BTreeMap;

use plimsoll_cluster::Condition;
use plimsoll_cluster::resources::Reference;
use plimsoll_model::{Moment, ScalerEntry};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ownership::Owner;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub target_ref: Reference,
    pub replicas: u32,
    pub scale_timeout_seconds: Option<i64>,
    pub retry_after_seconds: Option<i64>,
    #[serde(default)]
    pub hooks: Hooks,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Hooks {
    pre_scale_down: Vec<Hook>,
    post_scale_down: Vec<Hook>,
    pre_scale_up: Vec<Hook>,
    post_scale_up: Vec<Hook>,
    abort: Vec<Hook>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hook {
    pub name: String,
    pub timeout_seconds: Option<i64>,
    pub retries: Option<u32>,
    pub failure_policy: Option<String>,
    pub http: Option<Http>,
    pub job: Option<JobSource>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Http {
    pub url: String,
    pub method: Option<String>,
    pub pods: Option<Recipients>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub body: Option<String>,
    pub secret_name: Option<String>,
    pub until: Option<Until>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Recipients {
    Each,
    One,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Until {
    pub url: Option<String>,
    pub body_contains: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct JobSource {
    pub cron_job_name: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The target's real number of pods, and its selector, for the HPA.
    pub replicas: u32,
    pub selector: String,
    /// The count that the target was last seen with or given.
    pub applied_replicas: Option<u32>,
    pub owner: Option<Owner>,
    pub operations: u64,
    pub operation: Option<Operation>,
    pub failure: Option<Failure>,
    /// Operations whose post or abort hooks have not finished, oldest first.
    pub owed: Vec<Operation>,
    pub conditions: Vec<Condition>,
    pub log: Vec<ScalerEntry>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    PreScale,
    Scaling,
    PostScale,
    Aborting,
}

/// Its counts and its pods are fixed when it starts.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub id: u64,
    /// A digest of the hooks that it started with.
    pub hooks: String,
    pub from: u32,
    pub to: u32,
    pub phase: Phase,
    /// The pods that leave, or once they are there those that came.
    pub pods: Vec<Member>,
    pub step: Step,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub uid: String,
    /// A container that starts again has forgotten that it was drained.
    pub restarts: u32,
}

/// How far one hook, or the scaling, has got.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub hook: usize,
    pub since: Moment,
    pub failures: u32,
    pub retry_at: Option<Moment>,
    /// Pods, or one empty name for a single call.
    pub called: Vec<String>,
    pub done: Vec<String>,
    pub waiting: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub at: Moment,
    pub reason: String,
    pub message: String,
    pub operation: Operation,
}

#[derive(Deserialize)]
struct Scaler {
    spec: Spec,
}

impl Spec {
    pub fn of(scaler: &Value) -> Result<Self, serde_json::Error> {
        Scaler::deserialize(scaler).map(|scaler| scaler.spec)
    }
}

/// The hooks as they were written, which an operation keeps a digest of.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WrittenHooks {
    pub hooks: Value,
}

impl Step {
    pub fn new(hook: usize, since: Moment) -> Self {
        Self { hook, since, failures: 0, retry_at: None, called: Vec::new(), done: Vec::new(), waiting: String::new() }
    }
}

impl Operation {
    pub fn is_down(&self) -> bool {
        self.to < self.from
    }

    /// Whether `wish` takes back some of it.
    pub fn is_reversed_by(&self, wish: u32) -> bool {
        if self.is_down() { wish > self.to } else { wish < self.to }
    }

    pub fn pod_names(&self) -> Vec<&str> {
        self.pods.iter().map(|pod| pod.name.as_str()).collect()
    }
}

impl Http {
    /// `None` for a call that goes to no pod.
    pub fn recipients(&self) -> Option<Recipients> {
        self.pods.or(self.url.contains("{pod").then_some(Recipients::Each))
    }
}

impl Hooks {
    pub fn all(&self) -> impl Iterator<Item = &Hook> {
        [&self.pre_scale_down, &self.post_scale_down, &self.pre_scale_up, &self.post_scale_up, &self.abort]
            .into_iter()
            .flatten()
    }
    pub fn of(&self, phase: Phase, is_down: bool) -> &[Hook] {
        match (phase, is_down) {
            (Phase::PreScale, true) => &self.pre_scale_down,
            (Phase::PreScale, false) => &self.pre_scale_up,
            (Phase::PostScale, true) => &self.post_scale_down,
            (Phase::PostScale, false) => &self.post_scale_up,
            (Phase::Aborting, _) => &self.abort,
            (Phase::Scaling, _) => &[],
        }
    }
}
