//! Reading CapacityBuffer objects, and telling who acts on them.

use std::collections::BTreeMap;

use plimsoll_cluster::resources::buffers::BufferSpec;
use plimsoll_cluster::resources::numbers;
use plimsoll_cluster::{Json, Kind, SectionState, Sections};
use plimsoll_engine::buffer::{Rule, Size};
use plimsoll_model::{BUFFER_PLAN, Provider};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schedule;

pub const ACTIVE: &str = "buffer.x-k8s.io/active-capacity";
const AUTOSCALER_REASONS: [&str; 7] = [
    "AttributesSetSuccessfully",
    "atrtibutesSetSuccessfully",
    "error",
    "FakePodsInjected",
    "BufferIsEmpty",
    "FailedToGetPodTemplate",
    "FailedToMakeFakePods",
];
const KARPENTER_REASONS: [&str; 7] = [
    "Resolved",
    "PodTemplateNotFound",
    "ScalableRefNotFound",
    "ResolutionFailed",
    "FitsExistingCapacity",
    "RequiresNewCapacity",
    "BufferEmpty",
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub replicas: Option<u16>,
    pub percentage: Option<u16>,
    pub schedules: String,
}

impl Plan {
    pub fn of(buffer: &Value) -> Result<Option<Self>, String> {
        let text = buffer.annotation(BUFFER_PLAN);
        text.map(serde_json::from_str)
            .transpose()
            .map_err(|cause| format!("The annotation {BUFFER_PLAN} cannot be read: {cause}."))
    }

    /// The largest of its replicas, its share of the workload and the schedules that are on.
    pub fn count(&self, workload: Option<usize>, now: i64) -> Result<usize, String> {
        Ok(self.count_by(&schedule::parse(&self.schedules)?, workload, now))
    }

    /// Each count of the next four weeks, with its share of that time.
    pub fn counts_ahead(&self, workload: Option<usize>, now: i64) -> Result<BTreeMap<usize, f64>, String> {
        const STEP: i64 = 15 * 60;
        const STEPS: i64 = 28 * 24 * 4;
        let schedules = schedule::parse(&self.schedules)?;
        let mut steps = BTreeMap::<usize, f64>::new();
        for step in 0..STEPS {
            *steps.entry(self.count_by(&schedules, workload, now + step * STEP)).or_default() += 1.0;
        }
        Ok(steps.into_iter().map(|(count, steps)| (count, steps / STEPS as f64)).collect())
    }

    fn count_by(&self, schedules: &[schedule::Schedule], workload: Option<usize>, at: i64) -> usize {
        let share =
            self.percentage.zip(workload).map(|(percent, replicas)| (usize::from(percent) * replicas).div_ceil(100));
        let scheduled = schedule::chunks_at(schedules, at);
        [self.replicas.map(usize::from), share, scheduled].into_iter().flatten().max().unwrap_or(0)
    }
}

pub fn size(buffer: &Value) -> Size {
    let BufferSpec { replicas, percentage, limits, .. } = buffer.spec();
    Size { replicas, percentage, limits: numbers(&limits) }
}

/// The newest version that the cluster serves.
pub fn served(sections: &Sections) -> Option<Kind> {
    Kind::BUFFERS.into_iter().find(|kind| sections.state(kind) == Some(&SectionState::Synced))
}

/// A CRD proves nothing, since both autoscalers ship with buffers off. Their reasons in a status do.
pub fn native(buffers: &[Value]) -> Option<Provider> {
    let reasons: Vec<_> = buffers.iter().flat_map(Json::conditions).map(|condition| condition.reason).collect();
    let known = [(KARPENTER_REASONS, Provider::Karpenter), (AUTOSCALER_REASONS, Provider::ClusterAutoscaler)];
    known
        .into_iter()
        .find(|(theirs, _)| reasons.iter().any(|reason| theirs.contains(&reason.as_str())))
        .map(|(_, provider)| provider)
}

pub fn rule(provider: Provider) -> Rule {
    match provider {
        Provider::Karpenter => Rule::Karpenter,
        Provider::ClusterAutoscaler => Rule::ReleasedAutoscaler,
        Provider::Plimsoll | Provider::Nobody => Rule::Documented,
    }
}
