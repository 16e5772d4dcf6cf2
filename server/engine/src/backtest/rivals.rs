//! KRR and Kruize, at their defaults.

use plimsoll_model::{Amount, MIB, Profile, Term};

use super::{DAY, Recommender, Sample};
use crate::kruize::{self, Model, Question};
use crate::pushed::{Aggregate, Interval, Metric, Series};
use crate::stats::{known, mean, peak, percentile};

const KRUIZE_INTERVAL: i64 = 900;

fn columns(samples: &[Sample]) -> (Vec<f64>, Vec<f64>) {
    samples.iter().map(|sample| (sample.cores, sample.bytes)).unzip()
}

#[derive(Default)]
pub struct Krr(Vec<Sample>);

impl Recommender for Krr {
    fn observe(&mut self, sample: &Sample) {
        self.0.push(*sample);
    }

    fn decide(&mut self, now: i64) -> Option<(Amount, f64)> {
        self.0.retain(|sample| sample.time >= now - 14 * DAY);
        let (cpu, memory) = columns(&self.0);
        let bytes = (peak(&memory)? * 1.15).ceil().max(100.0 * MIB);
        Some((Amount { cores: percentile(&cpu, 95)?.max(0.01), bytes }, bytes))
    }
}

/// The short term's cost recommendation, from 15-minute intervals. Where it gives no figure, the last one stays.
#[derive(Default)]
pub struct Kruize {
    samples: Vec<Sample>,
    last: Amount,
}

impl Recommender for Kruize {
    fn observe(&mut self, sample: &Sample) {
        self.samples.push(*sample);
    }

    fn decide(&mut self, now: i64) -> Option<(Amount, f64)> {
        self.samples.retain(|sample| sample.time >= now - DAY);
        let series = [Series::new("app", Metric::CpuUsage, "cores"), Series::new("app", Metric::MemoryUsage, "bytes")];
        let end_of = |sample: &Sample| now - (now - sample.time - 1) / KRUIZE_INTERVAL * KRUIZE_INTERVAL;
        let interval = |samples: &[Sample]| {
            let aggregates = <[_; 2]>::from(columns(samples)).map(|values| Aggregate {
                min: known(&values).reduce(f64::min),
                max: peak(&values),
                avg: mean(&values),
                sum: mean(&values),
            });
            let end = end_of(&samples[0]) * 1000;
            Interval {
                start: end - KRUIZE_INTERVAL * 1000,
                end,
                measures: series.iter().cloned().zip(aggregates).collect(),
            }
        };
        let intervals: Vec<_> = self.samples.chunk_by(|a, b| end_of(a) == end_of(b)).map(interval).collect();
        let question = Question {
            model: Model::Kruize,
            terms: &[Term::Short],
            profiles: &[Profile::Cost],
            interval_length: KRUIZE_INTERVAL * 1000,
            threshold: 0.0,
        };
        let [cores, _, bytes, _] =
            kruize::answer(&intervals, &question).first()?.terms.first()?.engines.first()?.config;
        self.last = Amount { cores: cores.unwrap_or(self.last.cores), bytes: bytes.map_or(self.last.bytes, f64::ceil) };
        Some((self.last, self.last.bytes))
    }
}
