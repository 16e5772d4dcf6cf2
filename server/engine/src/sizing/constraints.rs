//! What the rest of the cluster asks of a size: the QoS class, an HPA's scale point and LimitRanges.

use plimsoll_model::{Notice, NoticeCode};

use super::draft::{Draft, Setting, round_up};
use super::evidence::History;
use super::{Subject, cpu};
use crate::inventory::Resource::{self, Cpu, Memory};
use crate::stats::larger;

pub fn apply(subject: &Subject, history: &History, draft: &mut Draft, notices: &mut Vec<Notice>) {
    let guaranteed = subject.workload.shape().is_some_and(|shape| shape.is_guaranteed());
    if guaranteed {
        stay_guaranteed(subject, history, draft);
    }
    for resource in [Cpu, Memory] {
        hold_scale_point(subject, resource, guaranteed, draft, notices);
        raise_limit_to_request(resource, draft);
        respect_limit_ranges(subject, resource, draft, notices);
    }
    if guaranteed {
        notices.push(if draft.resources().is_guaranteed() {
            Notice::info(NoticeCode::GuaranteedQos, "Requests equal limits, so that the pod stays Guaranteed.")
        } else {
            let message = "A limit has to rise while the HPA holds its request, which makes the pod Burstable.";
            Notice::warning(NoticeCode::GuaranteedQos, message)
        });
    }
}

fn raise_limit_to_request(resource: Resource, draft: &mut Draft) {
    let pair = draft.pair(resource);
    pair.limit.at_least(pair.request.value, "Raised to the request, which may not exceed it.");
}

fn stay_guaranteed(subject: &Subject, history: &History, draft: &mut Draft) {
    let current = subject.container.resources.cpu_limit_cores;
    let lower = cpu::lowest_safe_limit(history).filter(|&safe| Some(safe) < current);
    // A limit that was raised stays raised, and too little usage leaves the request, and so the limit, unchanged.
    if lower.is_some() && draft.cpu.limit.value == current && draft.cpu.request.value < current {
        // Whole cores may be pinned by the kubelet's static CPU manager.
        let pinned = current.is_some_and(|cores| cores.fract() == 0.0);
        let cores = larger(lower, draft.cpu.request.value).map(|cores| if pinned { cores.ceil() } else { cores });
        let whole = if pinned { ", in whole cores in case they are pinned" } else { "" };
        draft.cpu.limit =
            Setting::new(cores, format!("Covers start-up and twice the highest five-minute mean{whole}."));
    }
    for resource in [Cpu, Memory] {
        raise_limit_to_request(resource, draft);
        let pair = draft.pair(resource);
        pair.request.at_least(pair.limit.value, "Equal to the limit, so that the pod stays Guaranteed.");
    }
}

/// Usage under an HPA follows the request, so sizing the request from usage would shrink it round after round.
fn hold_scale_point(
    subject: &Subject,
    resource: Resource,
    guaranteed: bool,
    draft: &mut Draft,
    notices: &mut Vec<Notice>,
) {
    let Some(request) = resource.request(&subject.container.resources) else { return };
    if subject.container.role == plimsoll_model::ContainerRole::Init {
        return;
    }
    let pair = draft.pair(resource);
    let label = resource.label();
    let target = subject.inventory.autoscalers_of(subject.workload).find_map(|autoscaler| {
        let mut targets = autoscaler.utilization.iter().filter(|target| target.resource == resource);
        let target =
            targets.find(|target| target.container.as_ref().is_none_or(|name| *name == subject.container.name));
        Some((&autoscaler.name, target?.percent))
    });
    let held = match target {
        Some((name, percent)) => {
            let scale_point = request * f64::from(percent) / 100.0;
            let by_usage = pair.request.value.map_or_else(String::new, |value| resource.describe(value));
            notices.push(Notice::info(
                NoticeCode::HpaScalePoint,
                format!(
                    "HPA {name} adds pods at {percent}% of the {label} request, which is {} here. Usage alone \
                     suggests {by_usage}, but that would move the scale point: change the request and the HPA's \
                     target together.",
                    resource.describe(scale_point),
                ),
            ));
            format!("Unchanged: HPA {name} scales on this request.")
        }
        None if subject.inventory.autoscalers.is_none() && pair.request.value < Some(request) => {
            let message =
                format!("HPAs cannot be read, and one may scale on the {label} request, so it is not lowered.");
            notices.push(Notice::warning(NoticeCode::HpaScalePoint, message));
            "Not lowered: HPAs cannot be read.".to_owned()
        }
        None => return,
    };
    if guaranteed {
        pair.limit.at_least(Some(request), held.clone());
    }
    pair.request = Setting::new(Some(request), held);
}

fn respect_limit_ranges(subject: &Subject, resource: Resource, draft: &mut Draft, notices: &mut Vec<Notice>) {
    for range in subject.inventory.limit_ranges_in(&subject.workload.id.namespace) {
        let (name, bounds) = (&range.name, range.bounds(resource));
        let pair = draft.pair(resource);
        for setting in [&mut pair.request, &mut pair.limit] {
            setting.at_least(bounds.min, format!("The minimum that LimitRange {name} allows."));
        }
        let lowest = pair.limit.value.zip(bounds.max_ratio).map(|(limit, ratio)| limit / ratio);
        if let Some(lowest) = lowest.filter(|&lowest| pair.request.value < Some(lowest)) {
            let request = round_up(resource, lowest).min(pair.limit.value.unwrap_or(f64::MAX));
            pair.request =
                Setting::new(Some(request), format!("The lowest that LimitRange {name} allows for this limit."));
        }
        if let Some(max) = bounds.max.filter(|&max| larger(pair.request.value, pair.limit.value) > Some(max)) {
            notices.push(Notice::warning(
                NoticeCode::LimitRange,
                format!(
                    "LimitRange {name} allows at most {} of {}, so pods with these values would be refused. Raise \
                     it first.",
                    resource.describe(max),
                    resource.label(),
                ),
            ));
        }
    }
}
