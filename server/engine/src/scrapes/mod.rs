//! One series' raw samples, and the few functions of PromQL that collection needs, worked out as Prometheus does.

#[cfg(test)]
mod tests;
mod xor;

use std::ops::Range;

use crate::time::{SLOT_SECONDS, Slot, slot_start};

/// The NaN with which Prometheus marks the end of a series.
const STALE: u64 = 0x7ff0_0000_0000_0002;
const BURST_STEP_MILLIS: usize = 30_000;

/// Unix milliseconds and a value.
type Sample = (i64, f64);

#[derive(Debug, Clone, Copy)]
pub enum Function {
    /// `max_over_time` of the slot.
    Peak,
    /// `rate` over so many seconds.
    Rate(i64),
    /// The slot's highest `irate` over so many seconds, taken every half minute.
    Burst(i64),
}

impl Function {
    /// How far before a slot's end it looks, in seconds.
    pub fn reach(self) -> i64 {
        match self {
            Self::Peak => SLOT_SECONDS,
            Self::Rate(seconds) => seconds,
            Self::Burst(seconds) => seconds + SLOT_SECONDS,
        }
    }
}

/// Whether a window takes in a sample at its very start, as it does before Prometheus 3.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Windows {
    Closed,
    LeftOpen,
}

/// In the order of their times, one for each time.
#[derive(Debug, Default)]
pub struct Scrapes(Vec<Sample>);

impl Scrapes {
    /// The chunks may overlap and come in any order. `None` if one is damaged.
    pub fn decode<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Option<Self> {
        let mut samples = Vec::new();
        for chunk in chunks {
            xor::decode(chunk, |time, bits| {
                if bits != STALE {
                    samples.push((time, f64::from_bits(bits)));
                }
            })?;
        }
        if !samples.is_sorted_by(|a, b| a.0 < b.0) {
            samples.sort_by_key(|sample| sample.0);
            samples.dedup_by_key(|sample| sample.0);
        }
        Some(Self(samples))
    }

    /// The least and the highest value from one Unix second to another.
    pub fn extremes(&self, from: i64, to: i64) -> Option<(f64, f64)> {
        let values = self
            .0
            .iter()
            .filter(|sample| (from * 1000..=to * 1000).contains(&sample.0))
            .map(|sample| (sample.1, sample.1));
        values.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))
    }

    /// One value for each slot, NaN where there is none.
    pub fn per_slot(&self, function: Function, windows: Windows, slots: Range<Slot>) -> Vec<f64> {
        let open = i64::from(windows == Windows::LeftOpen);
        // Windows only move forward.
        let mut first = 0;
        let mut last = 0;
        let mut before = |end: i64, seconds: i64| {
            first += self.0[first..].iter().take_while(|sample| sample.0 < end - seconds * 1000 + open).count();
            last += self.0[last..].iter().take_while(|sample| sample.0 <= end).count();
            &self.0[first..last]
        };
        let mut at = |end: i64| match function {
            Function::Peak => before(end, SLOT_SECONDS).iter().fold(f64::NAN, |peak, sample| peak.max(sample.1)),
            Function::Rate(seconds) => rate(before(end, seconds), end - seconds * 1000..end),
            Function::Burst(seconds) => {
                let steps = (end - SLOT_SECONDS * 1000..=end).step_by(BURST_STEP_MILLIS).skip(open as usize);
                steps.map(|time| last_rate(before(time, seconds))).fold(f64::NAN, f64::max)
            }
        };
        slots.map(|slot| at(slot_start(slot + 1) * 1000)).collect()
    }
}

/// A counter's rise a second, carried on to the window's edges where the series seems to reach them.
fn rate(samples: &[Sample], window: Range<i64>) -> f64 {
    let [first, .., last] = samples else { return f64::NAN };
    let lost_to_resets: f64 = samples.windows(2).filter(|pair| pair[1].1 < pair[0].1).map(|pair| pair[0].1).sum();
    let rise = last.1 - first.1 + lost_to_resets;
    let covered = (last.0 - first.0) as f64;
    let step = covered / (samples.len() - 1) as f64;
    let since_zero = if rise > 0.0 && first.1 >= 0.0 { covered * first.1 / rise } else { f64::INFINITY };
    let carried = |gap: f64| if gap < step * 1.1 { gap } else { step / 2.0 };
    let edges = carried(((first.0 - window.start) as f64).min(since_zero)) + carried((window.end - last.0) as f64);
    rise * (covered + edges) / covered * 1000.0 / (window.end - window.start) as f64
}

fn last_rate(samples: &[Sample]) -> f64 {
    let [.., before, last] = samples else { return f64::NAN };
    (if last.1 < before.1 { last.1 } else { last.1 - before.1 }) * 1000.0 / (last.0 - before.0) as f64
}
