//! The cluster as it would run once its HPAs follow their advice, for plans of what comes after right-sizing.

use std::borrow::Cow;
use std::cell::RefCell;

use plimsoll_model::{Amount, Basis, Profile, Resources, WorkloadId};

use crate::assessment::Assessment;
use crate::inventory::{Container, Inventory, Workload};

/// A workload keeps its share of today's pods, rounded up, and each is busier for it. One that would get more pods
/// keeps those that it has, since the plan could only guess where the others land.
pub fn rescaled<'a, 'id>(
    inventory: &'a Inventory,
    assessments: impl Iterator<Item = (&'id WorkloadId, Assessment)>,
    profile: Profile,
) -> Cow<'a, Inventory> {
    let mut rescaled = Cow::Borrowed(inventory);
    for (id, assessment) in assessments {
        let Some(plan) = assessment.hpa_advice(profile).and_then(|advice| advice.recommended.as_ref()) else {
            continue;
        };
        let Some(today) = inventory.workloads.get(id).map(|workload| workload.active_pods().count()) else { continue };
        let share = (today as f64 * assessment.pod_share(profile)).ceil() as usize;
        let kept = share.max(plan.settings.min_replicas as usize);
        if kept >= today {
            continue;
        }
        let Some(workload) = rescaled.to_mut().workloads.get_mut(id) else { continue };
        // A ReplicaSet deletes its newest pods first.
        workload.pods.sort_by_key(|pod| (pod.finished, pod.created));
        workload.pods.truncate(kept);
        workload.rollout.replicas = Some(kept);
        for pod in &mut workload.pods {
            pod.peak_use = pod.peak_use.map(|peak| Amount { cores: peak.cores * today as f64 / kept as f64, ..peak });
        }
    }
    rescaled
}

/// Sizes each container as its workload is advised to. A workload's containers are asked about in a row.
pub fn as_recommended(
    assessment_of: impl Fn(&WorkloadId) -> Option<Assessment>,
    basis: Basis,
) -> impl Fn(&Workload, &Container) -> Resources {
    let last = RefCell::new(None::<(WorkloadId, Option<Assessment>)>);
    move |workload, container| {
        let mut last = last.borrow_mut();
        last.take_if(|(id, _)| *id != workload.id);
        let (_, assessment) = last.get_or_insert_with(|| (workload.id.clone(), assessment_of(&workload.id)));
        assessment.as_ref().map_or(container.resources, |assessment| assessment.sized(basis, container))
    }
}
