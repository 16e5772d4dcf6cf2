use plimsoll_model::{Term, format};

use super::draft::{Pair, Setting, round_up};
use super::evidence::{History, TermEvidence};
use super::{Margins, Subject};
use crate::inventory::Resource::Cpu;
use crate::stats::{larger, peak, percentile};
use crate::time::SLOTS_PER_HOUR;
use crate::usage::Column;

const THROTTLED_RAISE: f64 = 1.5;
/// Usage is a five-minute mean, and a limit throttles within 100 ms.
const BURST_FACTOR: f64 = 2.0;
/// Bursts of independent requests grow with the square root of the load, so a busy pod needs the smaller share.
const ROOT_MARGIN: f64 = 0.1;
const LEAST_MARGIN: f64 = 0.01;
const LAST_DAYS_WEIGHT: f64 = 0.25;
/// One day holds few of the bursts that a term does, so it is read higher up.
const LAST_DAYS_PERCENTILE: usize = 95;
/// Usage that has stayed higher for this long is taken for a new level.
const SHIFT_HOURS: i64 = 3;

pub fn steady(subject: &Subject, history: &History, evidence: &TermEvidence, margins: &Margins) -> Option<Setting> {
    let of = |values: &[f64]| percentile(values, margins.cpu_percentile);
    let term = of(&evidence.cpu)?;
    let (demand, source) = if subject.is_sized_by_run() {
        (term, "the runs' peaks".into())
    } else {
        let end = subject.usage.slots().end;
        let rank = margins.cpu_percentile.max(LAST_DAYS_PERCENTILE);
        let last_day = percentile(&history.term(Term::Short).cpu, rank).unwrap_or(term);
        let usual = term + LAST_DAYS_WEIGHT * (last_day - term);
        match of(subject.usage.within(Column::CpuMax, &(end - SHIFT_HOURS * SLOTS_PER_HOUR..end))) {
            Some(lately) if lately > usual => (lately, "the busiest pod in the last three hours".into()),
            _ => (usual, format!("the busiest pod, with a quarter's weight on the last day's {rank}th,")),
        }
    };
    let margin = demand * margins.cpu + ROOT_MARGIN * demand.sqrt() + LEAST_MARGIN;
    Some(Setting::new(
        Some(round_up(Cpu, demand + margin)),
        format!(
            "The {}th percentile of {source} is {}; plus {}, rounded up.",
            margins.cpu_percentile,
            format::cpu(demand),
            format::cpu(margin)
        ),
    ))
}

/// The request with its limit, neither below what throttling and start-up show is needed.
pub fn guarded(subject: &Subject, history: &History, mut request: Setting) -> Pair {
    let current = subject.container.resources;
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
    Pair { request, limit }
}

/// The lowest limit that leaves room for bursts, for pods whose limit has to follow the request.
pub fn lowest_safe_limit(history: &History) -> Option<f64> {
    let bursts = peak(&history.term(Term::Long).cpu).map(|peak| peak * BURST_FACTOR);
    larger(bursts, history.startup_cpu).map(|cores| round_up(Cpu, cores))
}
