//! What the rest of the cluster asks of a size: the QoS class, an HPA's scale point, LimitRanges and the nodes.

use plimsoll_model::{Notice, NoticeCode, Term, format};

use super::draft::{Draft, Pair, Setting, round_up};
use super::evidence::History;
use super::memory_limit::why_not_lower;
use super::{Subject, cpu};
use crate::inventory::Resource::{self, Cpu, Memory};
use crate::stats::larger;

/// Times the peak.
const LEAST_LIMIT: f64 = 1.5;
const WHOLE_CORES: &str = "In whole cores, in case they are pinned.";

pub fn apply(subject: &Subject, history: &History, draft: &mut Draft, notices: &mut Vec<Notice>) {
    let guaranteed = subject.is_guaranteed();
    add_compulsory_cpu_limit(subject, history, &mut draft.cpu);
    if guaranteed {
        stay_guaranteed(subject, history, draft);
    }
    for resource in Resource::BOTH {
        let pair = draft.pair(resource);
        if let Some(why) = why_nothing_is_lowered(subject) {
            let current = &subject.container.resources;
            pair.request.at_least(resource.request(current), why);
            pair.limit.at_least(resource.limit(current), why);
        }
        hold_scale_point(subject, resource, guaranteed, pair, notices);
        pair.raise_limit_to_request();
        reach_minima(subject, resource, pair);
        let is_pinned = resource == Cpu && subject.workload.has_whole_cores(&subject.container.name);
        if is_pinned {
            for setting in [&mut pair.request, &mut pair.limit] {
                let reason = format!("{} {WHOLE_CORES}", setting.reason);
                setting.at_least(setting.value.map(f64::ceil), reason);
            }
        }
        keep_under_maxima(subject, history, resource, is_pinned, pair, notices);
        keep_ratios(subject, resource, is_pinned, pair);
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

fn why_nothing_is_lowered(subject: &Subject) -> Option<&'static str> {
    let hole = (!subject.horizon.holes.is_empty()).then_some("Not lowered: history has a hole.");
    hole.or((!subject.workload.rules.faults.is_empty()).then_some("Not lowered: a rule cannot be read."))
}

/// Why the values must not be given after all, if the rules could not all be met.
pub fn refusal(subject: &Subject, history: &History, draft: &Draft) -> Option<Notice> {
    let resources = draft.resources();
    let mut ranges = subject.inventory.limit_ranges_in(&subject.workload.id.namespace);
    let breach = ranges.find_map(|range| {
        let rule = range.breach(&resources)?;
        Some(format!("No safe size is admitted by LimitRange {}: {rule}.", range.name))
    });
    let message = breach.or_else(|| unsafe_limit(subject, history, &draft.memory.limit))?;
    Some(Notice::warning(NoticeCode::NotAdmissible, message))
}

/// A bound may force a new or lower memory limit that the rules for limits would never give.
fn unsafe_limit(subject: &Subject, history: &History, limit: &Setting) -> Option<String> {
    let current = subject.container.resources.memory_limit();
    let bytes = limit.value.filter(|&bytes| current.is_none_or(|current| bytes < current))?;
    let settings = &subject.container.memory_settings;
    let starved = settings.iter().find(|setting| setting.least_limit().is_none_or(|least| bytes < least));
    // A limit at the size of the largest node takes nothing away.
    let peak =
        history.term(Term::Long).memory_peak.filter(|peak| bytes < (peak * LEAST_LIMIT).min(history.supply.bytes));
    let why = starved
        .map(|setting| setting.describe())
        .or(peak.map(|peak| format!("it peaks at {}", format::bytes(peak))))
        .or_else(|| current.and_then(|_| why_not_lower(subject, history, &mut Vec::new())))?;
    Some(format!(
        "Its memory limit would have to be {}, which is not safe: {why}. {}",
        format::bytes(bytes),
        limit.reason
    ))
}

/// A rule can be newer than the pods, and refuse their successors.
fn add_compulsory_cpu_limit(subject: &Subject, history: &History, pair: &mut Pair) {
    if pair.limit.value.is_none()
        && let Some(rule) = subject.inventory.why_limit_is_compulsory(subject.workload, Cpu)
    {
        let reason = format!("{rule} needs a limit. It covers start-up and twice the highest five-minute mean.");
        pair.limit = Setting::new(cpu::lowest_safe_limit(history), reason);
    }
}

fn stay_guaranteed(subject: &Subject, history: &History, draft: &mut Draft) {
    let current = subject.container.resources.cpu_limit_cores;
    let lower = cpu::lowest_safe_limit(history).filter(|&safe| Some(safe) < current && history.has_seen_a_week());
    // A limit that was raised stays raised, and too little usage leaves the request, and so the limit, unchanged.
    if lower.is_some() && draft.cpu.limit.value == current && draft.cpu.request.value < current {
        let cores = larger(lower, draft.cpu.request.value);
        draft.cpu.limit = Setting::new(cores, "Covers start-up and twice the highest five-minute mean.");
    }
    for resource in [Cpu, Memory] {
        let pair = draft.pair(resource);
        pair.raise_limit_to_request();
        pair.request.at_least(pair.limit.value, "Equal to the limit, so that the pod stays Guaranteed.");
    }
}

/// Usage under an HPA follows the request, so sizing the request from usage would shrink it round after round.
fn hold_scale_point(
    subject: &Subject,
    resource: Resource,
    guaranteed: bool,
    pair: &mut Pair,
    notices: &mut Vec<Notice>,
) {
    let Some(request) = resource.request(&subject.container.resources) else { return };
    if subject.container.role == plimsoll_model::ContainerRole::Init {
        return;
    }
    let label = resource.label();
    let held = match subject.inventory.scaler_of(subject.workload, &subject.container.name, resource) {
        Some((autoscaler, percent)) => {
            let scale_point = request * f64::from(percent) / 100.0;
            let by_usage = pair.request.value.map_or_else(String::new, |request| resource.describe(request));
            notices.push(Notice::info(
                NoticeCode::HpaScalePoint,
                format!(
                    "{autoscaler} adds pods at {percent}% of the {label} request, which is {} here. Usage alone \
                     suggests {by_usage}, but that would move the scale point, so the request changes \
                     only together with the autoscaler.",
                    resource.describe(scale_point),
                ),
            ));
            format!("Unchanged: {autoscaler} scales on this request.")
        }
        None if subject.inventory.autoscalers.is_none() && pair.request.value < Some(request) => {
            let message = format!(
                "HPAs or KEDA's ScaledObjects cannot be read, and one may scale on the {label} request, so it is not \
                 lowered."
            );
            notices.push(Notice::warning(NoticeCode::HpaScalePoint, message));
            "Not lowered: autoscalers cannot be read.".to_owned()
        }
        None => return,
    };
    if guaranteed {
        pair.limit.at_least(Some(request), held.clone());
    }
    pair.request = Setting::new(Some(request), held);
}

fn reach_minima(subject: &Subject, resource: Resource, pair: &mut Pair) {
    let lacks_limit = resource.limit(&subject.container.resources).is_none();
    for range in subject.inventory.limit_ranges_in(&subject.workload.id.namespace) {
        let name = &range.name;
        let bounds = range.bounds(resource);
        for setting in [&mut pair.request, &mut pair.limit] {
            setting.at_least(bounds.min, format!("The minimum that LimitRange {name} allows."));
        }
        if lacks_limit {
            pair.limit.at_least(bounds.default_limit, format!("What LimitRange {name} gives new pods."));
        }
    }
}

fn keep_under_maxima(
    subject: &Subject,
    history: &History,
    resource: Resource,
    is_pinned: bool,
    pair: &mut Pair,
    notices: &mut Vec<Notice>,
) {
    let ranges = subject.inventory.limit_ranges_in(&subject.workload.id.namespace);
    let ranges = ranges.filter_map(|range| Some((range.bounds(resource).max?, Some(&range.name))));
    for (max, range) in ranges.chain([(resource.of(history.supply), None)]) {
        let max = if is_pinned { max.floor().max(1.0) } else { max };
        let Some(needed) = larger(pair.request.value, pair.limit.value).filter(|&needed| needed > max) else {
            continue;
        };
        let bound = range.map_or("The largest node".into(), |name| format!("LimitRange {name}"));
        let reason = format!("{bound} allows at most {} of {}", resource.describe(max), resource.label());
        // A limit that no node could reach kills nothing, so cutting it is no risk.
        if range.is_some() || pair.request.value > Some(max) {
            let message = format!("{reason}, and it needs {}.", resource.describe(needed));
            notices.push(Notice::warning(NoticeCode::HeldByBound, message));
        }
        for setting in [&mut pair.request, &mut pair.limit] {
            setting.at_most(Some(max), format!("{reason}."));
        }
    }
}

fn keep_ratios(subject: &Subject, resource: Resource, is_pinned: bool, pair: &mut Pair) {
    for range in subject.inventory.limit_ranges_in(&subject.workload.id.namespace) {
        let Some((limit, ratio)) = pair.limit.value.zip(range.bounds(resource).max_ratio) else { continue };
        if pair.request.value < Some(limit / ratio) {
            let request = if is_pinned { (limit / ratio).ceil() } else { round_up(resource, limit / ratio) };
            let reason = format!("The lowest that LimitRange {} allows for this limit.", range.name);
            pair.request = Setting::new(Some(request.min(limit)), reason);
        }
    }
}
