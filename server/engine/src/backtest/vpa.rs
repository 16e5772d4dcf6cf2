//! The target of VPA's own recommender, at its defaults.

use plimsoll_model::{Amount, MIB};

use super::{DAY, Recommender, Sample};

const BUCKETS: usize = 176;
const GROWTH: f64 = 1.05;

/// Weights halve each day.
#[derive(Clone)]
struct Histogram {
    first_size: f64,
    weights: [f64; BUCKETS],
    newest: i64,
}

impl Histogram {
    fn new(first_size: f64) -> Self {
        Self { first_size, weights: [0.0; BUCKETS], newest: 0 }
    }

    fn add(&mut self, value: f64, time: i64) {
        if value.is_nan() {
            return;
        }
        let decay = 0.5f64.powf((time - self.newest) as f64 / DAY as f64);
        for weight in self.weights.iter_mut() {
            *weight *= decay;
        }
        let index = ((GROWTH - 1.0) * value / self.first_size + 1.0).log(GROWTH) as usize;
        self.weights[index.min(BUCKETS - 1)] += 1.0;
        self.newest = time;
    }

    /// The upper edge of the 90th percentile's bucket plus 15%, in whole units of which `units` make one.
    fn target(&self, units: f64) -> Option<f64> {
        let mut rest = Some(0.9 * self.weights.iter().sum::<f64>()).filter(|&wanted| wanted > 0.0)?;
        let index = self.weights.iter().position(|weight| {
            rest -= weight;
            rest <= 0.0
        })?;
        let edge = (self.first_size * (GROWTH.powi(index as i32 + 1) - 1.0) / (GROWTH - 1.0) * units + 1e-6).trunc();
        Some((edge + (0.15 * edge).trunc()) / units)
    }
}

pub struct Vpa {
    cpu: Histogram,
    /// One peak for each day that is over.
    memory: Histogram,
    /// The end of the day that runs, and its peak so far.
    today: Option<(i64, f64)>,
}

impl Default for Vpa {
    fn default() -> Self {
        Self { cpu: Histogram::new(0.01), memory: Histogram::new(1e7), today: None }
    }
}

impl Recommender for Vpa {
    fn observe(&mut self, sample: &Sample) {
        self.cpu.add(sample.cores, sample.time);
        let (end, peak) = self.today.get_or_insert((sample.time + DAY, f64::NAN));
        if sample.time >= *end {
            self.memory.add(*peak, *end);
            *end = *end + ((sample.time - *end) / DAY + 1) * DAY;
            *peak = f64::NAN;
        }
        *peak = peak.max(sample.bytes);
    }

    fn decide(&mut self, _: i64) -> Option<(Amount, f64)> {
        let (end, peak) = self.today?;
        let mut memory = self.memory.clone();
        memory.add(peak, end);
        let bytes = memory.target(1.0)?.max(250.0 * MIB);
        Some((Amount { cores: self.cpu.target(1000.0)?.max(0.025), bytes }, bytes))
    }
}
