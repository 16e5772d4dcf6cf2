use plimsoll_model::{Term, format};

use super::draft::{Pair, Setting, round_up};
use super::evidence::{History, TermEvidence};
use super::{Margins, Subject};
use crate::inventory::Resource::Cpu;
use crate::stats::larger;

const THROTTLED_RAISE: f64 = 1.5;
/// Usage is a five-minute mean, and a limit throttles within 100 ms.
const BURST_FACTOR: f64 = 2.0;

pub fn size(subject: &Subject, history: &History, evidence: &TermEvidence, margins: &Margins) -> Option<Pair> {
    let current = subject.container.resources;
    let demand = evidence.cpu.percentile(margins.cpu_percentile)?;
    let mut request = Setting::new(
        Some(round_up(Cpu, demand * (1.0 + margins.cpu))),
        format!(
            "The {}th percentile of {} is {}; plus {}, rounded up.",
            margins.cpu_percentile,
            if subject.is_sized_by_run() { "the runs' peaks" } else { "the busiest pod" },
            format::cpu(demand),
            format::percent(margins.cpu),
        ),
    );
    let mut limit = Setting::new(
        current.cpu_limit_cores,
        match current.cpu_limit_cores {
            Some(_) => "Unchanged: a lower limit frees nothing and throttles bursts.",
            None => "None is set and none is added: a limit only throttles.",
        },
    );
    if let Some(throttling) = &history.throttling {
        request.at_least(current.cpu_request_cores, "Not lowered: throttled usage understates demand.");
        limit.at_least(
            Some(round_up(Cpu, throttling.limit * THROTTLED_RAISE)),
            format!("Raised by half: it throttles {} of the time.", format::percent(throttling.share_of_time)),
        );
    }
    if let Some(startup) = history.startup_cpu.filter(|&startup| limit.value.is_some_and(|limit| limit < startup)) {
        limit = Setting::new(
            Some(round_up(Cpu, startup)),
            format!("Raised to cover start-up, which takes {}.", format::cpu(startup)),
        );
    }
    Some(Pair { request, limit })
}

/// The lowest limit that leaves room for bursts, for pods whose limit has to follow the request.
pub fn lowest_safe_limit(history: &History) -> Option<f64> {
    let bursts = history.term(Term::Long).cpu.max().map(|peak| peak * BURST_FACTOR);
    larger(bursts, history.startup_cpu).map(|cores| round_up(Cpu, cores))
}
