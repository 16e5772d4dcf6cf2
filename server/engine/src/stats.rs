use plimsoll_model::BoxStats;

/// The known values of a series, in order.
#[derive(Debug, Clone, Default)]
pub struct Sorted(Vec<f64>);

impl Sorted {
    pub fn new(values: impl IntoIterator<Item = f64>) -> Self {
        let mut known: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        known.sort_unstable_by(f64::total_cmp);
        Self(known)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The nearest-rank percentile: always a value that was observed.
    pub fn percentile(&self, percent: usize) -> Option<f64> {
        self.0.get((self.0.len() * percent).div_ceil(100).saturating_sub(1)).copied()
    }

    pub fn max(&self) -> Option<f64> {
        self.0.last().copied()
    }

    pub fn box_stats(&self) -> Option<BoxStats> {
        let at = |percent| self.percentile(percent);
        Some(BoxStats { min: at(0)?, q1: at(25)?, median: at(50)?, q3: at(75)?, max: at(100)? })
    }
}

/// The same percentiles as [`Sorted`]'s, without the cost of sorting. `percents` must fall.
pub fn percentiles<const N: usize>(values: &[f64], percents: [usize; N]) -> Option<[f64; N]> {
    // Usage is never negative, so its bits are in its order, with NaN last, and they compare faster.
    let count = known(values).count();
    let mut bits = Vec::from_iter(values.iter().map(|value| value.abs().to_bits()));
    let select = |percent: usize| {
        let rank = (count * percent).div_ceil(100).saturating_sub(1);
        let found = *bits.select_nth_unstable(rank).1;
        bits.truncate(rank + 1);
        f64::from_bits(found)
    };
    (count > 0).then(|| percents.map(select))
}

pub fn percentile(values: &[f64], percent: usize) -> Option<f64> {
    percentiles(values, [percent]).map(|[value]| value)
}

pub fn box_stats(values: &[f64]) -> Option<BoxStats> {
    percentiles(values, [100, 75, 50, 25, 0]).map(|[max, q3, median, q1, min]| BoxStats { min, q1, median, q3, max })
}

pub fn share_above(values: &[f64], threshold: f64) -> f64 {
    values.iter().filter(|&&value| value > threshold).count() as f64 / known(values).count().max(1) as f64
}

pub fn known(values: &[f64]) -> impl Iterator<Item = f64> {
    values.iter().copied().filter(|value| !value.is_nan())
}

pub fn peak(values: &[f64]) -> Option<f64> {
    // No comparison with NaN holds, and lanes let the compiler take several values at once.
    let mut lanes = [f64::NEG_INFINITY; 8];
    let higher = |top: f64, value: f64| if value > top { value } else { top };
    let (chunks, rest) = values.as_chunks::<8>();
    for chunk in chunks {
        lanes = std::array::from_fn(|lane| higher(lanes[lane], chunk[lane]));
    }
    Some(lanes.iter().chain(rest).copied().fold(f64::NEG_INFINITY, higher)).filter(|&top| top > f64::NEG_INFINITY)
}

pub fn mean(values: &[f64]) -> Option<f64> {
    let mut sums = [0.0; 8];
    let (chunks, rest) = values.as_chunks::<8>();
    for chunk in chunks {
        sums = std::array::from_fn(|lane| sums[lane] + if chunk[lane].is_nan() { 0.0 } else { chunk[lane] });
    }
    let count = known(values).count();
    (count > 0).then(|| sums.into_iter().chain(known(rest)).sum::<f64>() / count as f64)
}

/// The larger of two values, either of which may be unknown.
pub fn larger(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sizing::tests::seeded;

    #[test]
    fn percentiles_are_nearest_rank_and_skip_unknowns() {
        let sorted = Sorted::new((1..=20).rev().map(f64::from).chain([f64::NAN, f64::INFINITY]));
        assert_eq!(sorted.box_stats(), Some(BoxStats { min: 1.0, q1: 5.0, median: 10.0, q3: 15.0, max: 20.0 }));
        assert_eq!((sorted.percentile(95), sorted.percentile(96)), (Some(19.0), Some(20.0)));
        let values = [3.0, f64::NAN, 0.0, 10.0, 0.5];
        assert_eq!(
            (percentile(&values, 50), percentile(&values, 51), percentile(&[], 50)),
            (Some(0.5), Some(3.0), None)
        );
        assert_eq!(share_above(&values, 3.0), 0.25);
        assert_eq!(Sorted::new([f64::NAN]).percentile(50), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn selecting_gives_the_box_that_sorting_does(
            values in prop::collection::vec(prop::option::of(0u8..40), 0..90)
        ) {
            let values: Vec<_> = values.into_iter().map(|value| value.map_or(f64::NAN, f64::from)).collect();
            prop_assert_eq!(box_stats(&values), Sorted::new(known(&values)).box_stats());
        }
    }
}
