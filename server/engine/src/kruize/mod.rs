//! The `kruize` model: the answers that Kruize gives. They are stored, so these types are a format.

mod formulas;
#[cfg(test)]
mod tests;

use formulas::Load;
pub use formulas::{Gpu, gpu};
use plimsoll_model::{Basis, Profile, Resources, Term, WorkloadId};
use serde::{Deserialize, Serialize};

use crate::pushed::{Interval, Metric, as_collected, subjects};

const HOUR: i64 = 3_600_000;
pub const DAY: i64 = 24 * HOUR;
/// How far an interval's end may be from where it is expected, and its length from the experiment's.
pub const TOLERANCE: i64 = 30_000;
const LONG_TERM_DAYS: u32 = 15;
const IDLE_CORES: f64 = 0.001;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Model {
    Kruize,
    Plimsoll,
}

pub struct Question<'a> {
    pub model: Model,
    pub terms: &'a [Term],
    pub profiles: &'a [Profile],
    /// Milliseconds.
    pub interval_length: i64,
    /// In percent, so 0.1 is a thousandth.
    pub threshold: f64,
}

/// The CPU request, CPU limit, memory request and memory limit, in the point's units.
pub type Four = [Option<f64>; 4];

/// One container or namespace, as of its newest interval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub subject: String,
    pub end: i64,
    pub cpu_unit: String,
    pub memory_unit: String,
    pub current: Four,
    pub notices: Vec<u32>,
    pub terms: Vec<TermAnswer>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TermAnswer {
    pub term: Term,
    pub hours: f64,
    /// None where the term is short of data.
    pub engines: Vec<EngineAnswer>,
    /// CPU and memory, oldest first.
    pub boxes: Vec<Option<[[f64; 5]; 2]>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EngineAnswer {
    pub profile: Profile,
    pub pods: u32,
    pub config: Four,
    pub variation: Four,
    pub mig: Option<String>,
    pub notices: Vec<u32>,
}

/// Milliseconds.
pub fn window(term: Term) -> i64 {
    i64::from(term.days(LONG_TERM_DAYS)) * DAY
}

pub fn box_width(term: Term) -> i64 {
    if term == Term::Short { 6 * HOUR } else { DAY }
}

/// `intervals` are in the order of their ends, and reach back as far as the longest term.
pub fn answer(intervals: &[Interval], question: &Question) -> Vec<Point> {
    let collected = as_collected(
        &WorkloadId::default(),
        if question.model == Model::Plimsoll { intervals } else { &[] },
        LONG_TERM_DAYS,
    );
    let advice = |subject: &str, basis| {
        let (_, advice) = collected.as_ref()?.assessment.on(basis).find(|(container, _)| container.name == subject)?;
        advice.recommended
    };
    subjects(intervals)
        .into_iter()
        .filter_map(|subject| point(intervals, subject, question, |basis| advice(subject, basis)))
        .collect()
}

fn point(
    intervals: &[Interval],
    subject: &str,
    question: &Question,
    advice: impl Fn(Basis) -> Option<Resources>,
) -> Option<Point> {
    let newest = intervals.iter().rfind(|interval| interval.has(subject))?;
    let unit = |metric: Metric| {
        newest.find(subject, metric).and_then(|(series, _)| Some((series.unit.clone(), metric.scale(&series.unit)?)))
    };
    let (cpu_unit, cpu_scale) = unit(Metric::CpuUsage).unwrap_or(("cores".into(), 1.0));
    let (memory_unit, memory_scale) = unit(Metric::MemoryUsage).unwrap_or(("bytes".into(), 1.0));
    let loads: Vec<_> = intervals
        .iter()
        .filter(|interval| interval.has(subject))
        .map(|interval| formulas::load(interval, subject, memory_scale))
        .collect();

    // Each setting with the codes for its being unset, missing and not positive.
    let settings = [
        (Metric::CpuRequest, cpu_scale, [523_001, 223_001, 223_002]),
        (Metric::CpuLimit, cpu_scale, [423_001, 223_001, 223_002]),
        (Metric::MemoryRequest, memory_scale, [524_001, 224_001, 224_002]),
        (Metric::MemoryLimit, memory_scale, [524_002, 224_001, 224_002]),
    ];
    let mut notices = Vec::new();
    let current = settings.map(|(metric, scale, [unset, missing, not_positive])| {
        let value = formulas::in_unit(newest, subject, metric, scale)
            .and_then(|aggregate| if subject.is_empty() { aggregate.sum } else { aggregate.avg });
        notices
            .extend(value.map_or(vec![unset, missing], |value| if value > 0.0 { vec![] } else { vec![not_positive] }));
        value.filter(|&value| value > 0.0)
    });

    let terms = question.terms.iter().map(|&term| {
        let start = newest.end - window(term);
        let within = &loads[loads.partition_point(|load| load.end < start)..];
        let engine = |&profile: &Profile| {
            let mut engine = match question.model {
                Model::Kruize => by_kruize(
                    formulas::cpu(within, profile),
                    cpu_scale,
                    formulas::memory(within),
                    current,
                    question.threshold,
                ),
                Model::Plimsoll => by_plimsoll(advice(Basis { term, profile })?, [cpu_scale, memory_scale], current),
            };
            engine.profile = profile;
            engine.pods = formulas::highest(within, |load| load.pods) as u32;
            engine.notices.extend((engine.pods == 0).then_some(221_001));
            match formulas::gpu(
                &intervals[intervals.partition_point(|interval| interval.end < start)..],
                subject,
                profile,
            ) {
                Gpu::Profile(name) => (engine.mig, ()) = (Some(name.into()), engine.notices.push(128_001)),
                Gpu::Unsupported => engine.notices.push(328_001),
                Gpu::Unused => {}
            }
            Some(engine)
        };
        let is_covered = has_enough(within, term, question.interval_length);
        let engines: Vec<_> = question.profiles.iter().filter(|_| is_covered).filter_map(engine).collect();
        notices.extend((!engines.is_empty()).then_some(111_101 + term as u32));
        let boxes = (start..newest.end).step_by(box_width(term) as usize).filter(|_| !engines.is_empty()).map(|from| {
            let loads = &within[within.partition_point(|load| load.end <= from)
                ..within.partition_point(|load| load.end <= from + box_width(term))];
            (!loads.is_empty()).then(|| {
                let cpu = formulas::five_figures(loads, |load| load.cpu / cpu_scale, |load| load.cpu_floor / cpu_scale);
                [cpu, formulas::five_figures(loads, |load| load.memory, |load| load.memory_floor)]
            })
        });
        let hours = loads.iter().map(|load| load.length).sum::<i64>().min(window(term)) as f64 / HOUR as f64;
        TermAnswer { term, hours: (hours * 100.0).round() / 100.0, boxes: boxes.collect(), engines }
    });
    let terms = terms.collect();
    Some(Point { subject: subject.into(), end: newest.end, cpu_unit, memory_unit, current, notices, terms })
}

/// Counts the intervals on the experiment's grid, stepping back from the newest. Kruize's minimum is a count, which
/// long intervals could never reach, so for those it is the time that 15-minute ones would cover.
fn has_enough(loads: &[Load], term: Term, length: i64) -> bool {
    let count = [2, 192, 768][term as usize];
    let needed = (count * HOUR / 4 / length).clamp(2, count);
    let Some(end) = loads.last().map(|load| load.end) else { return false };
    let mut expected = end;
    let mut found = 0;
    while expected > end - window(term) && found < needed {
        let near = loads
            .get(loads.partition_point(|load| load.end < expected - TOLERANCE))
            .filter(|load| load.end <= expected + TOLERANCE);
        found += i64::from(near.is_some());
        expected = near.map_or(expected, |load| load.end) - length;
    }
    found >= needed
}

fn blank_engine() -> EngineAnswer {
    EngineAnswer {
        profile: Profile::Cost,
        pods: 0,
        config: [None; 4],
        variation: [None; 4],
        mig: None,
        notices: Vec::new(),
    }
}

fn by_kruize(cores: f64, cpu_scale: f64, memory: f64, current: Four, threshold: f64) -> EngineAnswer {
    let mut engine = blank_engine();
    let cpu_lack = if cores == 0.0 { Some(323_002) } else { (cores <= IDLE_CORES).then_some(323_001) };
    let resources = [
        (0, cores / cpu_scale, cpu_lack, [323_004, 323_005]),
        (2, memory, (memory == 0.0).then_some(324_001), [324_003, 324_004]),
    ];
    for (first, recommended, lack, optimised) in resources {
        if let Some(code) = lack {
            engine.notices.push(code);
            continue;
        }
        // The request and the limit share one amount, so snapping either moves both.
        let mut amount = recommended;
        for (index, code) in (first..).zip(optimised) {
            let near = current[index].filter(|now| (recommended - now).abs() / now * 100.0 <= threshold);
            engine.variation[index] = Some(near.map_or(recommended - current[index].unwrap_or(0.0), |_| 0.0));
            engine.notices.extend(near.map(|_| code));
            amount = near.unwrap_or(amount);
        }
        engine.config[first..first + 2].fill(Some(amount));
    }
    engine
}

fn by_plimsoll(advice: Resources, [cpu_scale, memory_scale]: [f64; 2], current: Four) -> EngineAnswer {
    let [cpu, memory] = [
        ([advice.cpu_request_cores, advice.cpu_limit_cores], cpu_scale),
        ([advice.memory_request(), advice.memory_limit()], memory_scale),
    ]
    .map(|(pair, scale)| pair.map(|value| Some(value? / scale)));
    let config = [cpu[0], cpu[1], memory[0], memory[1]];
    EngineAnswer {
        config,
        variation: std::array::from_fn(|index| Some(config[index]? - current[index].unwrap_or(0.0))),
        ..blank_engine()
    }
}
