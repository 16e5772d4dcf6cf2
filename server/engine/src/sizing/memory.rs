use plimsoll_model::{MIB, Term, format};

use super::draft::{Pair, Setting, round_up};
use super::evidence::{History, OOM_HOLD_DAYS, TermEvidence};
use super::{Fidelity, Margins, Subject};
use crate::inventory::Heap;
use crate::inventory::Resource::Memory;
use crate::stats::larger;

/// Sampling misses peaks.
const DOUBT_MARGIN: f64 = 0.15;
/// The first days of a week show most of what it holds, so this fades with the square of what is unseen.
const UNSEEN_WEEK_MARGIN: f64 = 0.2;
/// A small container's peaks vary by more than any share of it.
const REQUEST_CUSHION: f64 = 64.0 * MIB;
const LIMIT_CUSHION: f64 = 64.0 * MIB;
const RAISE_AFTER_KILL: f64 = 0.25;
const GROWTH_DAYS_COVERED: f64 = 7.0;

pub fn size(subject: &Subject, history: &History, evidence: &TermEvidence, margins: &Margins) -> Option<Pair> {
    let current = subject.container.resources;
    let sampled = subject.horizon.fidelity == Fidelity::Sampled;
    let doubt = DOUBT_MARGIN * f64::from(u8::from(sampled));
    let killed_at = history.kills.as_ref().and_then(|kills| kills.limit);
    let above = |(peak, what): (Option<f64>, String), margin: f64, cushion: f64| {
        let demand = larger(peak, killed_at)?;
        let basis = match killed_at {
            Some(limit) if limit >= demand => format!("A limit of {} was too small", format::bytes(limit)),
            _ => format!("{what} is {}", format::bytes(demand)),
        };
        let reason = format!("{basis}; plus {} and {}, rounded up.", format::percent(margin), format::bytes(cushion));
        Some(Setting::new(Some(round_up(Memory, demand * (1.0 + margin) + cushion)), reason))
    };
    let peak_of = |term: &TermEvidence| (term.memory_peak, format!("The {}-day peak", term.coverage.window_days));
    let usual = match evidence.memory_peak.zip(history.term(Term::Short).memory_peak) {
        Some((term, day)) if day < term && margins.memory_reach < 1.0 && !subject.is_sized_by_run() => (
            Some(day + (term - day) * margins.memory_reach),
            format!("Halfway between the last day's peak and the {}-day peak", evidence.coverage.window_days),
        ),
        _ => peak_of(evidence),
    };
    // Passing the limit kills, so it covers every peak that is known, whichever term was chosen.
    let (long, short_history) = (history.term(Term::Long), UNSEEN_WEEK_MARGIN * history.unseen_week().powi(2));
    let mut pair = Pair {
        request: above(usual, margins.memory_request + doubt, REQUEST_CUSHION)?,
        limit: above(peak_of(long), margins.memory_limit + doubt + short_history, LIMIT_CUSHION)?,
    };

    pair.limit.at_least(
        killed_at.map(|limit| round_up(Memory, limit * (1.0 + RAISE_AFTER_KILL))),
        "A quarter above the limit that was too small.",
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
