//! The stored form of some intervals. docs/storage.md describes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Aggregate, Interval, Series};
use crate::packing::{BlockError, damaged, pack, unpack};

/// The low four bits of a code say how to read the rest.
const ABSENT: u64 = 0;
const REPEAT: u64 = 1;
/// The next code is the value's bits.
const RAW: u64 = 2;
/// From here on, the rest is a whole number to divide by one of `DIVISORS`.
const SCALED: u64 = 3;
/// 256 suits MiB that were whole pages.
const DIVISORS: [f64; 13] = [1.0, 1e1, 1e2, 256.0, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11];

#[derive(Serialize, Deserialize)]
struct Chunk {
    /// Each end less the one before, and each length.
    times: Vec<(i64, i64)>,
    /// Each series with the gaps between the intervals that have it, and its codes: all minima, then all maxima,
    /// averages and sums.
    series: Vec<(Series, Vec<usize>, Vec<u64>)>,
}

fn fields(aggregate: &mut Aggregate) -> [&mut Option<f64>; 4] {
    [&mut aggregate.min, &mut aggregate.max, &mut aggregate.avg, &mut aggregate.sum]
}

fn codes(values: impl Iterator<Item = Option<f64>>) -> Vec<u64> {
    let mut codes = Vec::new();
    let mut previous = None;
    for value in values {
        let scaled = |value: f64| {
            let wholes =
                DIVISORS.iter().zip(SCALED..).map(|(divisor, tag)| ((value * divisor).round() as u64, divisor, tag));
            let mut exact = wholes.filter(|&(whole, divisor, _)| {
                whole < 1 << 52 && (whole as f64 / divisor).to_bits() == value.to_bits()
            });
            exact.next().map(|(whole, _, tag)| whole << 4 | tag)
        };
        match value {
            None => codes.push(ABSENT),
            Some(value) if previous.replace(value.to_bits()) == Some(value.to_bits()) => codes.push(REPEAT),
            Some(value) => match scaled(value) {
                Some(code) => codes.push(code),
                None => codes.extend([RAW, value.to_bits()]),
            },
        }
    }
    codes
}

pub fn encode(intervals: &[Interval]) -> Vec<u8> {
    let mut columns = BTreeMap::<&Series, Vec<(usize, Aggregate)>>::new();
    for (index, interval) in intervals.iter().enumerate() {
        for (series, aggregate) in &interval.measures {
            columns.entry(series).or_default().push((index, *aggregate));
        }
    }
    let mut last_end = 0;
    let times = intervals
        .iter()
        .map(|interval| (interval.end - std::mem::replace(&mut last_end, interval.end), interval.end - interval.start));
    let series = columns.into_iter().map(|(series, rows)| {
        let mut last = 0;
        let gaps = rows.iter().map(|&(index, _)| index - std::mem::replace(&mut last, index)).collect();
        let values =
            (0..4).flat_map(|field| rows.iter().map(move |&(_, mut aggregate)| *fields(&mut aggregate)[field]));
        (series.clone(), gaps, codes(values))
    });
    pack(&Chunk { times: times.collect(), series: series.collect() })
}

pub fn decode(bytes: &[u8]) -> Result<Vec<Interval>, BlockError> {
    let Chunk { times, series } = unpack(bytes)?;
    let mut end = 0i64;
    let interval = |(gap, length): (i64, i64)| {
        end = end.saturating_add(gap);
        Interval { start: end.saturating_sub(length), end, measures: Vec::with_capacity(series.len()) }
    };
    let mut intervals: Vec<_> = times.into_iter().map(interval).collect();
    for (series, gaps, codes) in series {
        let mut aggregates = vec![Aggregate::default(); gaps.len()];
        let mut codes = codes.into_iter();
        let mut previous = 0.0;
        let mut next = || codes.next().ok_or_else(|| damaged("a series is cut short"));
        for field in 0..4 {
            for aggregate in &mut aggregates {
                let code = next()?;
                previous = match code & 15 {
                    ABSENT => continue,
                    REPEAT => previous,
                    RAW => f64::from_bits(next()?),
                    tag => (code >> 4) as f64 / DIVISORS[(tag - SCALED) as usize],
                };
                *fields(aggregate)[field] = Some(previous);
            }
        }
        let series = Arc::new(series);
        let mut index = 0usize;
        for (gap, aggregate) in gaps.into_iter().zip(aggregates) {
            index = index.saturating_add(gap);
            intervals
                .get_mut(index)
                .ok_or_else(|| damaged("a series is too long"))?
                .measures
                .push((series.clone(), aggregate));
        }
    }
    Ok(intervals)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::pushed::Metric;
    use crate::sizing::tests::seeded;

    fn figures() -> impl Strategy<Value = [Option<f64>; 4]> {
        let any_size = prop::num::f64::POSITIVE | prop::num::f64::ZERO;
        let thousandths = (0u32..9).prop_map(|n| f64::from(n) / 1e3);
        let binary_fractions = (0u32..).prop_map(|n| f64::from(n) / 256.0);
        prop::array::uniform4(prop::option::of(prop_oneof![any_size, thousandths, binary_fractions]))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_value_and_time_comes_back_exactly(
            rows in prop::collection::vec((0i64..1 << 42, any::<bool>(), figures()), 0..40),
        ) {
            let both = [Series::new("a", Metric::CpuUsage, "m"), Series::new("b", Metric::MemoryRss, "MiB")];
            let interval = |(end, has_both, [min, max, avg, sum]): (i64, bool, [Option<f64>; 4])| {
                let measures = both.iter().take(1 + usize::from(has_both)).map(
                    |series| (series.clone(), Aggregate { min, max, avg, sum })
                );
                Interval { start: end - 899_001, end, measures: measures.collect() }
            };
            let intervals: Vec<_> = rows.into_iter().map(interval).collect();
            prop_assert_eq!(decode(&encode(&intervals)).unwrap(), intervals);
        }
    }
}
