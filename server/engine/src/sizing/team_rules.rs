//! What a workload's own rules do to its size. Kubernetes' constraints come after them, and win.

use plimsoll_model::{Notice, NoticeCode};

use super::Subject;
use super::draft::{Draft, Setting, round_up};
use crate::inventory::Resource::{self, Cpu};

/// Only for a request that usage gives. On one that is held at today's value, it would grow with each change.
pub fn with_headroom(subject: &Subject, resource: Resource, mut request: Setting) -> Setting {
    let rules = &subject.workload.rules;
    if rules.headroom() > 1.0 {
        request.value = request.value.map(|value| round_up(resource, value * rules.headroom()));
    }
    for credit in rules.credits_for_usage() {
        request.reason = format!("{} {credit}", request.reason);
    }
    request
}

pub fn notices(subject: &Subject) -> impl Iterator<Item = Notice> {
    let notice = |fault| Notice::warning(NoticeCode::RuleUnreadable, format!("{fault} Nothing is lowered meanwhile."));
    subject.workload.rules.faults.iter().map(notice)
}

pub fn apply(subject: &Subject, draft: &mut Draft, notices: &mut Vec<Notice>) {
    let rules = &subject.workload.rules;
    for resource in Resource::BOTH {
        let request = &mut draft.pair(resource).request;
        if let Some((floor, credit)) = rules.floor(resource) {
            request.at_least(Some(floor), credit);
        }
        if let Some(((ceiling, credit), needed)) = rules.ceiling(resource).zip(request.value)
            && needed > ceiling
        {
            let message = format!("It needs {} of {}. {credit}", resource.describe(needed), resource.label());
            notices.push(Notice::warning(NoticeCode::HeldByBound, message));
            request.at_most(Some(ceiling), credit);
        }
    }
    if let Some((_, credit)) = rules.memory_limits() {
        draft.memory.limit.reason += &format!(" {credit}");
    }
    if let Some(credit) = rules.cpu_limit_removal().filter(|_| draft.cpu.limit.value.is_some()) {
        match why_cpu_limit_stays(subject) {
            Some(why) => draft.cpu.limit.reason += &format!(" It is not removed: {why}. {credit}"),
            None => draft.cpu.limit = Setting::new(None, format!("Removed. {credit}")),
        }
    }
}

fn why_cpu_limit_stays(subject: &Subject) -> Option<String> {
    if !subject.workload.rules.faults.is_empty() {
        Some("a rule cannot be read".into())
    } else if subject.is_guaranteed() {
        Some("the pod would no longer be Guaranteed".into())
    } else {
        subject.inventory.why_limit_is_compulsory(subject.workload, Cpu).map(|rule| format!("{rule} needs one"))
    }
}
