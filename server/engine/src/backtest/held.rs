//! Advice that is applied once and left alone, which is how most people use it.

use plimsoll_model::{Contender, HeldScore, Profile};

use super::{DAY, Decision, Sample, recommender};

const HELD: i64 = 14 * DAY;
/// The advice is taken from as much history as leaves the full time to hold it, within these bounds.
const LEAST_LEARNT: i64 = 7 * DAY;
const MOST_LEARNT: i64 = 15 * DAY;

/// The one decision. `None` for a model that only makes sense moving, and where too little is left to score.
pub fn hold(contender: Contender, profile: Profile, samples: &[Sample]) -> Option<Decision> {
    let start = samples.first()?.time;
    let end = samples.last()?.time;
    let time = start + ((end - start - HELD) / DAY * DAY).clamp(LEAST_LEARNT, MOST_LEARNT);
    if matches!(contender, Contender::Follow | Contender::VpaHourly) || end - time < DAY / 2 {
        return None;
    }
    let (mut recommender, _) = recommender(contender, profile);
    for sample in samples.iter().take_while(|sample| sample.time < time) {
        recommender.observe(sample);
    }
    let decided = recommender.decide_once(time).map(|(request, memory_limit)| Decision { time, request, memory_limit });
    Some(decided.unwrap_or(Decision { time, ..Decision::NONE }))
}

/// Adds up over series.
#[derive(Debug, Clone, Default)]
pub struct HeldTally {
    series: usize,
    seconds: i64,
    cpu_slack: f64,
    cpu_samples: usize,
    overruns: usize,
    memory_slack: f64,
    over_request: usize,
    over_limit: usize,
}

impl HeldTally {
    pub fn add(&mut self, samples: &[Sample], Decision { time, request, memory_limit }: Decision) {
        let held = || samples.iter().filter(|sample| (time..time + HELD).contains(&sample.time));
        let Some(last) = held().next_back() else { return };
        let cores: Vec<_> = held().map(|sample| sample.cores).filter(|cores| !cores.is_nan()).collect();
        let bytes: Vec<_> = held().map(|sample| sample.bytes).filter(|bytes| !bytes.is_nan()).collect();
        let slack = |used: &[f64], set: f64| {
            used.iter().map(|used| (set - used).max(0.0)).sum::<f64>() / used.len().max(1) as f64
        };
        self.series += 1;
        self.seconds += last.time - time;
        self.cpu_slack += slack(&cores, request.cores);
        self.cpu_samples += cores.len();
        self.overruns += cores.iter().filter(|&&used| used > request.cores).count();
        self.memory_slack += slack(&bytes, request.bytes);
        self.over_request += usize::from(bytes.iter().any(|&used| used > request.bytes));
        self.over_limit += usize::from(bytes.iter().any(|&used| used > memory_limit));
    }

    pub fn score(&self, model: Contender) -> Option<HeldScore> {
        let series = self.series as f64;
        (self.series > 0).then(|| HeldScore {
            model,
            series: self.series,
            days_held: self.seconds as f64 / DAY as f64 / series,
            cpu_slack_cores: self.cpu_slack,
            cpu_overrun: self.overruns as f64 / self.cpu_samples.max(1) as f64,
            memory_request_slack_bytes: self.memory_slack,
            series_over_request: self.over_request as f64 / series,
            series_over_limit: self.over_limit as f64 / series,
        })
    }
}
