//! Replays usage forward in time through each recommender, and scores what it would have set.

mod held;
mod own;
mod rivals;
mod score;
#[cfg(test)]
mod tests;
mod vpa;

pub use held::{HeldTally, hold};
use plimsoll_model::{Amount, Backtest, Contender, Profile};
pub use score::Tally;

use crate::time::{SLOT_SECONDS, slot_start};
use crate::usage::{Column, Usage};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// What one pod used. A value that was not measured is NaN.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sample {
    pub time: i64,
    pub cores: f64,
    pub bytes: f64,
}

/// In force from its time, and computed from earlier samples alone.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Decision {
    pub time: i64,
    pub request: Amount,
    pub memory_limit: f64,
}

trait Recommender {
    fn observe(&mut self, sample: &Sample);

    /// The request and the memory limit, if it has any to give.
    fn decide(&mut self, now: i64) -> Option<(Amount, f64)>;

    /// The same, for values that will not be moved again.
    fn decide_once(&mut self, now: i64) -> Option<(Amount, f64)> {
        self.decide(now)
    }
}

impl Decision {
    /// What a recommender is charged with while it has nothing to give.
    const NONE: Self = Self { time: i64::MIN, request: Amount { cores: 0.0, bytes: 0.0 }, memory_limit: 0.0 };
}

/// The busiest pod, in the middle of each slot.
pub fn samples_of(usage: &Usage) -> Vec<Sample> {
    let sample = |slot| {
        let [cores, bytes] =
            [Column::CpuMax, Column::MemoryMax].map(|column| usage.at(column, slot).unwrap_or(f64::NAN));
        Sample { time: slot_start(slot) + SLOT_SECONDS / 2, cores, bytes }
    };
    usage.slots().map(sample).filter(|sample| !(sample.cores.is_nan() && sample.bytes.is_nan())).collect()
}

/// Every recommender's scores on one container. There are none where its usage is too short to score.
pub fn compare(container: String, usage: &Usage, profile: Profile) -> Backtest {
    let samples = samples_of(usage);
    let score = |&contender: &Contender| {
        let mut tally = Tally::default();
        tally.add(&samples, &replay(contender, profile, &samples));
        tally.score(contender)
    };
    let held = |&contender: &Contender| {
        let mut tally = HeldTally::default();
        tally.add(&samples, hold(contender, profile, &samples)?);
        tally.score(contender)
    };
    let all = || Contender::ALL.iter();
    Backtest { container, scores: all().filter_map(score).collect(), held: all().filter_map(held).collect() }
}

/// With the time between its decisions.
fn recommender(contender: Contender, profile: Profile) -> (Box<dyn Recommender>, i64) {
    match contender {
        Contender::Steady => (Box::new(own::Plimsoll::new(profile, false)), HOUR),
        Contender::Follow => (Box::new(own::Plimsoll::new(profile, true)), HOUR),
        Contender::Vpa => (Box::<vpa::Vpa>::default(), DAY),
        Contender::VpaHourly => (Box::<vpa::Vpa>::default(), HOUR),
        Contender::Krr => (Box::<rivals::Krr>::default(), DAY),
        Contender::Kruize => (Box::<rivals::Kruize>::default(), DAY),
    }
}

/// One decision for each change of value. `samples` are in the order of their times.
pub fn replay(contender: Contender, profile: Profile, samples: &[Sample]) -> Vec<Decision> {
    let (mut recommender, period) = recommender(contender, profile);
    let mut decisions = Vec::<Decision>::new();
    let mut due = samples.first().map_or(0, |first| first.time + period);
    for sample in samples {
        if sample.time >= due {
            // Of the turns that fall in a gap only the first is taken: the others would see nothing new.
            let decided = recommender
                .decide(due)
                .filter(|&new| decisions.last().is_none_or(|old| (old.request, old.memory_limit) != new));
            decisions.extend(decided.map(|(request, memory_limit)| Decision { time: due, request, memory_limit }));
            due += ((sample.time - due) / period + 1) * period;
        }
        recommender.observe(sample);
    }
    decisions
}
