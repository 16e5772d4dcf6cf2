//! The memory request, beside its limit.

use plimsoll_model::{MIB, Notice, format};

use super::draft::{Pair, Setting, round_up};
use super::evidence::{History, TermEvidence};
use super::{Fidelity, Margins, Subject, memory_limit, team_rules};
use crate::inventory::Resource::Memory;
use crate::stats::larger;

/// A small container's peaks vary by more than any share of it.
pub const CUSHION: f64 = 64.0 * MIB;

/// Sampling misses peaks.
pub fn doubt(subject: &Subject) -> f64 {
    if subject.horizon.fidelity == Fidelity::Sampled { 0.15 } else { 0.0 }
}

/// The most that the container is known to have needed, and where that figure is from.
pub fn demand(history: &History, evidence: &TermEvidence) -> Option<(f64, String)> {
    let killed_at = history.kills.as_ref().and_then(|kills| kills.limit);
    let bytes = larger(evidence.memory_peak, killed_at)?;
    let source = match killed_at {
        Some(limit) if limit >= bytes => format!("A limit of {} was too small", format::bytes(limit)),
        _ => format!("The {}-day peak is {}", evidence.coverage.window_days, format::bytes(bytes)),
    };
    Some((bytes, source))
}

pub fn size(
    subject: &Subject,
    history: &History,
    evidence: &TermEvidence,
    margins: &Margins,
    notices: &mut Vec<Notice>,
) -> Option<Pair> {
    let (bytes, source) = demand(history, evidence)?;
    let margin = margins.memory_request + doubt(subject);
    let by_usage = Setting::new(
        Some(round_up(Memory, bytes * (1.0 + margin) + CUSHION)),
        format!("{source}; plus {} and {}, rounded up.", format::percent(margin), format::bytes(CUSHION)),
    );
    let mut request = team_rules::with_headroom(subject, Memory, by_usage);
    if let Some(why) = history.why_memory_is_held() {
        request.at_least(subject.container.resources.memory_request(), format!("Not lowered: {why}."));
    }
    let limit = memory_limit::advise(subject, history, margins, subject.memory_limits(), notices)?;
    request.at_most(limit.value, "Equal to the limit, which it may not exceed.");
    Some(Pair { request, limit })
}
