use plimsoll_model::{MIB, Term, format};

use super::draft::{Pair, Setting, round_up};
use super::evidence::{History, OOM_HOLD_DAYS, TermEvidence};
use super::{Fidelity, Margins, Subject};
use crate::inventory::Heap;
use crate::inventory::Resource::Memory;
use crate::stats::larger;

/// Added for each reason to think that the true peak was not seen.
const DOUBT_MARGIN: f64 = 0.15;
const MIN_RAISE_AFTER_KILL: f64 = 64.0 * MIB;
const GROWTH_DAYS_COVERED: f64 = 7.0;

pub fn size(subject: &Subject, history: &History, evidence: &TermEvidence, margins: &Margins) -> Option<Pair> {
    let current = subject.container.resources;
    let sampled = subject.horizon.fidelity == Fidelity::Sampled;
    let doubt = DOUBT_MARGIN * f64::from(u8::from(history.is_under_a_week()) + u8::from(sampled));
    let killed_at = history.kills.as_ref().and_then(|kills| kills.limit);
    let above = |peak: Option<f64>, days: u32, margin: f64| {
        let demand = larger(peak, killed_at)?;
        let basis = match killed_at {
            Some(limit) if limit >= demand => format!("A limit of {} was too small", format::bytes(limit)),
            _ => format!("The {days}-day peak is {}", format::bytes(demand)),
        };
        let reason = format!("{basis}; plus {}, rounded up.", format::percent(margin + doubt));
        Some(Setting::new(Some(round_up(Memory, demand * (1.0 + margin + doubt))), reason))
    };
    // Passing the limit kills, so it covers every peak that is known, whichever term was chosen.
    let long = history.term(Term::Long);
    let mut pair = Pair {
        request: above(evidence.memory_peak, evidence.coverage.window_days, margins.memory_request)?,
        limit: above(long.memory_peak, long.coverage.window_days, margins.memory_limit)?,
    };

    pair.limit.at_least(
        killed_at.map(|limit| round_up(Memory, limit + MIN_RAISE_AFTER_KILL)),
        format!("At least {} above the limit that was too small.", format::bytes(MIN_RAISE_AFTER_KILL)),
    );
    if let Some((growth, peak)) = history.memory_growth.zip(long.memory_peak) {
        pair.limit.at_least(
            Some(round_up(Memory, peak + growth * GROWTH_DAYS_COVERED)),
            format!("Covers another week of growth at {} a day.", format::bytes(growth)),
        );
    }
    if let Some(Heap::Bytes(heap)) = subject.container.heap {
        let heap = heap as f64;
        pair.limit.at_least(
            Some(round_up(Memory, heap + (heap / 4.0).max(256.0 * MIB))),
            format!("Covers the JVM's {} heap, and the memory it uses outside it.", format::bytes(heap)),
        );
    }

    let no_lower_limit = |limit: &mut Setting, why: &str| match current.memory_limit() {
        Some(current) => limit.at_least(Some(current), format!("Not lowered: {why}.")),
        None => *limit = Setting::new(None, format!("None is added: {why}.")),
    };
    let hold = match history.memory_growth {
        _ if history.was_killed_recently() => Some(format!("it was OOM-killed in the last {OOM_HOLD_DAYS} days")),
        Some(_) => Some("memory is still growing".to_owned()),
        None => None,
    };
    if let Some(why) = hold {
        pair.request.at_least(current.memory_request(), format!("Not lowered: {why}."));
        no_lower_limit(&mut pair.limit, &why);
    }
    if let Some(Heap::Percent(_)) = subject.container.heap {
        no_lower_limit(&mut pair.limit, "the JVM's heap is a share of the limit and would shrink");
    }
    Some(pair)
}
