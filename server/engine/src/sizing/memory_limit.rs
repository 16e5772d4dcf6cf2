//! The memory limit. It reserves nothing and passing it kills, so it moves only when something forces it to.

use plimsoll_model::{MemoryLimits, Notice, NoticeCode, Term, format};

use super::draft::{Setting, round_up};
use super::evidence::History;
use super::memory::{CUSHION, demand, doubt};
use super::{Margins, Subject};
use crate::inventory::Resource::Memory;

/// A peak from this share of the limit on is near it.
pub const NEAR_LIMIT: f64 = 0.9;
/// How much of the distance from usual use to the peak is added: one spike makes a higher one likely.
const IRREGULARITY: f64 = 1.5;
/// Added in full where none of a fortnight has been seen.
const UNSEEN_MARGIN: f64 = 0.75;
const GROWTH_DAYS_COVERED: f64 = 14.0;

/// The limit for where one is set or moved. It covers the long term, whichever term was chosen.
pub fn safe(subject: &Subject, history: &History, margins: &Margins) -> Option<Setting> {
    let long = history.term(Term::Long);
    let (bytes, source) = demand(history, long)?;
    let margin = margins.memory_limit + doubt(subject) + UNSEEN_MARGIN * history.unseen_share(14);
    let spike = long.memory_peak.zip(history.usual_memory).map_or(0.0, |(peak, usual)| peak - usual);
    let extra = IRREGULARITY * spike + CUSHION;
    let mut limit = Setting::new(
        Some(round_up(Memory, bytes * (1.0 + margin) + extra)),
        format!(
            "{source}; plus {}, and {} for uneven peaks, rounded up.",
            format::percent(margin),
            format::bytes(extra)
        ),
    );
    if let Some((growth, grown)) = history.memory_growth.zip(after_growth(history)) {
        let reason = format!("Covers two more weeks of growth at {} a day.", format::bytes(growth));
        limit.at_least(Some(round_up(Memory, grown / NEAR_LIMIT)), reason);
    }
    for setting in &subject.container.memory_settings {
        let reason = format!("Leaves room for all that it may take: {}.", setting.describe());
        limit.at_least(setting.least_limit().map(|bytes| round_up(Memory, bytes)), reason);
    }
    Some(limit)
}

pub fn advise(
    subject: &Subject,
    history: &History,
    margins: &Margins,
    policy: MemoryLimits,
    notices: &mut Vec<Notice>,
) -> Option<Setting> {
    let safe = safe(subject, history, margins)?;
    let is_asked = policy == MemoryLimits::Size;
    let Some(current) = subject.container.resources.memory_limit() else {
        return Some(if let Some(rule) = subject.inventory.why_limit_is_compulsory(subject.workload, Memory) {
            Setting::new(safe.value, format!("{rule} needs a limit. {}", safe.reason))
        } else if !is_asked {
            Setting::new(None, "None is set and none is added: a limit reserves nothing, and passing it kills.")
        } else if let Some(why) = why_not_lower(subject, history, notices) {
            Setting::new(None, format!("None is added: {why}."))
        } else {
            safe
        });
    };
    let kept = |reason: String| Setting::new(Some(current), reason);
    Some(if history.resident_beside_cache.is_some() && !is_promised_more(subject, current) {
        kept("Unchanged: page cache fills whatever limit it is given.".into())
    } else if safe.value > Some(current) && (is_asked || is_pressed(subject, history, current)) {
        safe
    } else if safe.value < Some(current) && (is_asked || subject.is_guaranteed()) {
        why_not_lower(subject, history, notices).map_or(safe, |why| kept(format!("Not lowered: {why}.")))
    } else if subject.is_guaranteed() {
        kept("Unchanged: a lower limit would leave too little room above the peak.".into())
    } else {
        kept("Unchanged: a lower limit frees nothing, and passing it kills.".into())
    })
}

fn after_growth(history: &History) -> Option<f64> {
    Some(history.term(Term::Long).memory_peak? + history.memory_growth? * GROWTH_DAYS_COVERED)
}

fn is_promised_more(subject: &Subject, limit: f64) -> bool {
    subject.container.memory_settings.iter().any(|setting| setting.fixed_bytes() >= Some(limit))
}

/// Whether the limit has killed, or is about to.
fn is_pressed(subject: &Subject, history: &History, limit: f64) -> bool {
    let near = Some(limit * NEAR_LIMIT);
    history.kills.as_ref().is_some_and(|kills| !kills.is_mended(Some(limit)))
        || history.term(Term::Long).memory_peak >= near
        || after_growth(history) >= near
        || is_promised_more(subject, limit)
}

pub fn why_not_lower(subject: &Subject, history: &History, notices: &mut Vec<Notice>) -> Option<String> {
    let open = subject.container.memory_settings.iter().find(|setting| setting.fixed_bytes().is_none());
    if let Some(setting) = open {
        // A JVM has a notice of its own.
        let message = format!("The memory limit is not tightened: {}.", setting.describe());
        notices.extend((!setting.is_jvm()).then(|| Notice::info(NoticeCode::RuntimeMemory, message)));
        return Some(setting.describe());
    }
    let hole = (!subject.horizon.holes.is_empty()).then(|| "history has a hole".to_owned());
    let short = (!history.has_seen_a_week()).then(|| "less than a week has been seen".to_owned());
    history.why_memory_is_held().or(hole).or(short)
}
