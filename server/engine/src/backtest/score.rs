//! What decisions cost and risked, from the fifth day of each series.

use plimsoll_model::{Contender, Score};

use super::{DAY, Decision, Sample};

const UNSCORED_DAYS: i64 = 4;

/// Adds up over series. Pairs are of the memory request and the limit.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    series: usize,
    cpu_slack: f64,
    cpu_samples: f64,
    overruns: f64,
    used: f64,
    used_above: f64,
    memory_slack: [f64; 2],
    days: f64,
    days_over: [f64; 2],
    changes: f64,
    seconds: f64,
}

impl Tally {
    /// Every recommender is scored on the same samples. Where it has not decided yet, it has set nothing.
    pub fn add(&mut self, samples: &[Sample], decisions: &[Decision]) {
        let Some(start) = samples.first().map(|sample| sample.time) else { return };
        let from = start + UNSCORED_DAYS * DAY;
        let decisions = [&[Decision::NONE], decisions].concat();
        let scored = &samples[samples.partition_point(|sample| sample.time < from)..];
        let Some(last) = scored.last() else { return };
        let mut slack = [0.0; 3];
        let mut counts = [0.0f64; 2];
        let mut in_force = 0;
        for day in scored.chunk_by(|a, b| (a.time - start) / DAY == (b.time - start) / DAY) {
            let mut is_over = [false; 2];
            let measured_before = counts[1];
            for sample in day {
                in_force += decisions[in_force + 1..].iter().take_while(|next| next.time <= sample.time).count();
                let Decision { request, memory_limit, .. } = decisions[in_force];
                if !sample.cores.is_nan() {
                    counts[0] += 1.0;
                    slack[0] += (request.cores - sample.cores).max(0.0);
                    self.overruns += f64::from(sample.cores > request.cores);
                    self.used += sample.cores;
                    self.used_above += (sample.cores - request.cores).max(0.0);
                }
                if !sample.bytes.is_nan() {
                    counts[1] += 1.0;
                    for (side, bound) in [request.bytes, memory_limit].into_iter().enumerate() {
                        slack[1 + side] += (bound - sample.bytes).max(0.0);
                        is_over[side] |= sample.bytes > bound;
                    }
                }
            }
            self.days += f64::from(counts[1] > measured_before);
            self.days_over = std::array::from_fn(|side| self.days_over[side] + f64::from(is_over[side]));
        }
        self.series += 1;
        self.cpu_samples += counts[0];
        self.cpu_slack += slack[0] / counts[0].max(1.0);
        self.memory_slack = std::array::from_fn(|side| self.memory_slack[side] + slack[1 + side] / counts[1].max(1.0));
        self.changes += decisions.iter().skip(2).filter(|decision| decision.time >= from).count() as f64;
        self.seconds += (last.time - from).max(DAY) as f64;
    }

    pub fn score(&self, model: Contender) -> Option<Score> {
        let share = |part: f64, whole: f64| if whole > 0.0 { part / whole } else { 0.0 };
        (self.series > 0).then(|| Score {
            model,
            series: self.series,
            cpu_slack_cores: self.cpu_slack,
            cpu_overrun: share(self.overruns, self.cpu_samples),
            cpu_shortfall: share(self.used_above, self.used),
            memory_request_slack_bytes: self.memory_slack[0],
            memory_days_over_request: share(self.days_over[0], self.days),
            memory_limit_slack_bytes: self.memory_slack[1],
            memory_days_over_limit: share(self.days_over[1], self.days),
            changes_a_day: self.changes / self.seconds * DAY as f64,
        })
    }
}
