//! What a container's start means for its VPA.

use std::borrow::Cow;
use std::collections::BTreeMap;

use plimsoll_model::{Basis, NoticeCode, Runtime};

use super::{Rules, Targets};
use crate::assessment::Assessment;
use crate::inventory::{Inventory, Pod, Resource, Workload};

/// Boosts are multiples of this, so that the VPA is seldom rewritten.
const BOOST_STEP: f64 = 0.5;
/// A boost that lasts longer is not being taken back, which someone should hear of.
const LONGEST_BOOST_SECONDS: i64 = 1800;

/// A container whose memory VPA sets, and whose runtime sizes its heap once. A resize in place would not reach it.
pub fn fixed_heap<'a>(workload: &'a Workload, assessment: Option<&Assessment>, rules: &Rules) -> Option<&'a str> {
    let is_steered = |name: &str| rules.get(name).is_some_and(|rule| rule.resources.contains(&Resource::Memory));
    let found = workload.containers().filter(|container| is_steered(&container.name)).find(|container| {
        let runtime =
            assessment.and_then(|assessment| assessment.advice_of(Basis::default(), &container.name)?.runtime.as_ref());
        runtime.is_some_and(|advice| advice.runtime != Runtime::Go)
            || container.memory_settings.iter().any(|setting| setting.is_fixed_at_start())
    });
    found.map(|container| container.name.as_str())
}

/// The cores to add to each container that needs much more to start than to run.
pub fn boosts(
    inventory: &Inventory,
    workload: &Workload,
    assessment: &Assessment,
    rules: &Rules,
) -> BTreeMap<String, f64> {
    let namespace = &workload.id.namespace;
    // VPA boosts without asking either, and a pod that they refuse is never created.
    let mut ranges = inventory.limit_ranges_in(namespace).chain(inventory.pod_limit_ranges_in(namespace));
    let is_bounded = inventory.quotas.is_none()
        || inventory.limit_ranges.is_none()
        || inventory.quotas_in(namespace).next().is_some()
        || ranges.any(|range| range.cpu.max.is_some());
    let steered = rules.iter().filter(|(_, rule)| !is_bounded && rule.resources.contains(&Resource::Cpu));
    let boost = |name: &String| {
        let advice = assessment.advice_of(Basis::default(), name)?;
        advice.notices.iter().find(|notice| notice.code == NoticeCode::StartupCpu)?;
        let startup = assessment.guidance.get(name)?.startup_cpu?.min(inventory.largest_node?.cores / 4.0);
        let missing = startup - advice.recommended?.cpu_request_cores?;
        (missing > 0.0).then(|| (name.clone(), (missing / BOOST_STEP).ceil() * BOOST_STEP))
    };
    steered.filter_map(|(name, _)| boost(name)).collect()
}

/// The workload as it will be once VPA has taken its boosts back, so that they do not count as missed targets.
pub fn unboosted<'a>(workload: &'a Workload, targets: &Targets, now: i64) -> Cow<'a, Workload> {
    let is_starting = |pod: &Pod| !pod.boosted.is_empty() && now - pod.created < LONGEST_BOOST_SECONDS;
    if !workload.pods.iter().any(is_starting) {
        return Cow::Borrowed(workload);
    }
    let mut settled = workload.clone();
    for pod in settled.pods.iter_mut().filter(|pod| is_starting(pod)) {
        for container in pod.shape.containers.iter_mut().filter(|container| pod.boosted.contains(&container.name)) {
            let declared = workload.template.as_ref().and_then(|template| template.shape.container(&container.name));
            let target = targets.get(&container.name).and_then(|target| target.cpu);
            container.resources.cpu_request_cores =
                target.or(declared.and_then(|declared| declared.resources.cpu_request_cores));
        }
    }
    Cow::Owned(settled)
}
