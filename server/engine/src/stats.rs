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

    pub fn share_above(&self, threshold: f64) -> f64 {
        let above = self.0.len() - self.0.partition_point(|&value| value <= threshold);
        above as f64 / self.0.len().max(1) as f64
    }

    pub fn box_stats(&self) -> Option<BoxStats> {
        let at = |percent| self.percentile(percent);
        Some(BoxStats { min: at(0)?, q1: at(25)?, median: at(50)?, q3: at(75)?, max: at(100)? })
    }
}

pub fn known(values: &[f64]) -> impl Iterator<Item = f64> {
    values.iter().copied().filter(|value| !value.is_nan())
}

pub fn peak(values: &[f64]) -> Option<f64> {
    known(values).reduce(f64::max)
}

pub fn mean(values: &[f64]) -> Option<f64> {
    let (sum, count) = known(values).fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The larger of two values, either of which may be unknown.
pub fn larger(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_rank_and_skip_unknowns() {
        let sorted = Sorted::new((1..=20).rev().map(f64::from).chain([f64::NAN, f64::INFINITY]));
        assert_eq!(sorted.box_stats(), Some(BoxStats { min: 1.0, q1: 5.0, median: 10.0, q3: 15.0, max: 20.0 }));
        assert_eq!((sorted.percentile(95), sorted.percentile(96)), (Some(19.0), Some(20.0)));
        assert_eq!(sorted.share_above(19.0), 0.05);
        assert_eq!(Sorted::new([f64::NAN]).percentile(50), None);
    }
}
