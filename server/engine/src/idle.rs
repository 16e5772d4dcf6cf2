//! Since when a workload has done nothing, for any thresholds, from a record that outlives the usage itself.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::stats::percentile;
use crate::time::{SLOTS_PER_DAY, SLOTS_PER_HOUR, Slot};
use crate::usage::{Column, Usage};

/// After a longer time without readings the count starts again.
pub const LONGEST_GAP: Slot = 3 * SLOTS_PER_HOUR;
const MOST_PEAKS: usize = 24;
/// Probes fall unevenly into five-minute slots. Traffic may wobble by the largest of these and still be only theirs:
/// a multiple of the spread among the day's quietest slots, a share of their level, and bytes a second.
const WOBBLE: (f64, f64, f64) = (5.0, 0.04, 2.0);

/// Cores, bytes a second, and the share of a GPU.
pub type Signals<T> = [T; 3];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The first slot that it has not taken in.
    pub until: Slot,
    /// The newest run of slots in which every signal was known.
    measured: Option<Range<Slot>>,
    /// Each reading that no later one has reached, so the values fall.
    peaks: Signals<Vec<(Slot, f64)>>,
    /// The newest run of slots in which traffic stayed at its probes' level. `None` until it has been looked at.
    #[serde(default)]
    unvisited: Option<Range<Slot>>,
}

/// The most traffic that probes and scrapes explain, by the day's quietest slots.
fn probes_level(day: &[f64]) -> Option<f64> {
    let low = percentile(day, 5)?;
    let usual = percentile(day, 25)?;
    // The quietest quarter may all be a probe short. The median is trusted only near it, as visits may have raised it.
    let middle = percentile(day, 50)?.min(usual * (1.0 + WOBBLE.1));
    Some(middle + (WOBBLE.0 * (usual - low)).max(WOBBLE.1 * usual).max(WOBBLE.2))
}

#[derive(Debug, PartialEq)]
pub struct Quiet {
    pub slots: Range<Slot>,
    /// The highest readings in that time.
    pub peaks: Signals<f64>,
}

impl Record {
    /// The slots of `window` whose traffic `notice_visits` needs, which include the day before the new ones.
    pub fn traffic_to_read(&self, window: &Range<Slot>) -> Range<Slot> {
        self.unvisited.as_ref().map_or(window.start, |range| (range.end - SLOTS_PER_DAY).max(window.start))..window.end
    }

    /// A few requests an hour stay far under any fixed threshold, but they rise above the probes.
    pub fn notice_visits(&mut self, traffic: &Usage, until: Slot) {
        let known = traffic.slots();
        let mut unvisited = self.unvisited.clone().unwrap_or(known.start..known.start);
        while unvisited.end < until {
            let part = unvisited.end.max(known.start)..until.min(unvisited.end.max(known.start) + SLOTS_PER_DAY);
            let level = probes_level(traffic.within(Column::Traffic, &(part.end - SLOTS_PER_DAY..part.end)));
            let visit = part.clone().rfind(|&slot| traffic.at(Column::Traffic, slot) > level);
            unvisited = visit.map_or(unvisited.start, |slot| slot + 1)..part.end;
        }
        self.unvisited = Some(unvisited);
    }

    pub fn advance(&mut self, slots: Range<Slot>, read: impl Fn(Slot) -> Signals<Option<f64>>) {
        for slot in slots.start.max(self.until)..slots.end {
            let values = read(slot);
            for (peaks, value) in self.peaks.iter_mut().zip(values).filter_map(|(peaks, value)| Some((peaks, value?))) {
                peaks.truncate(peaks.partition_point(|(_, peak)| *peak > value));
                peaks.push((slot, value));
                // Two neighbours become the higher value at the later time, which can only shorten the quiet.
                let closest = (1..peaks.len())
                    .filter(|_| peaks.len() > MOST_PEAKS)
                    .min_by_key(|&at| peaks[at].0 - peaks[at - 1].0);
                if let Some(at) = closest {
                    peaks[at - 1].0 = peaks.remove(at).0;
                }
            }
            if values.iter().all(Option::is_some) {
                let start = self
                    .measured
                    .take()
                    .filter(|range| slot - range.end <= LONGEST_GAP)
                    .map_or(slot, |range| range.start);
                self.measured = Some(start..slot + 1);
            }
        }
        self.until = self.until.max(slots.end);
    }

    /// `None` unless it was measured, and under every threshold, until shortly before `now`.
    pub fn quiet(&self, thresholds: Signals<f64>, now: Slot) -> Option<Quiet> {
        let measured = self.measured.clone().filter(|range| now - range.end <= LONGEST_GAP)?;
        let active =
            self.peaks.iter().zip(thresholds).filter_map(|(peaks, most)| peaks.iter().rfind(|(_, peak)| *peak > most));
        let visited = self.unvisited.as_ref().map(|range| range.start);
        let start = active.map(|(slot, _)| *slot + 1).chain(visited).fold(measured.start, Slot::max);
        let peaks = self
            .peaks
            .each_ref()
            .map(|peaks| peaks.iter().find(|(slot, _)| *slot >= start).map_or(0.0, |(_, peak)| *peak));
        (start < measured.end).then_some(Quiet { slots: start..measured.end, peaks })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sizing::tests::seeded;

    const LIMITS: Signals<f64> = [0.01, 2048.0, 0.01];

    fn start(read: impl Fn(Slot) -> Signals<Option<f64>>, now: Slot) -> Option<Slot> {
        let mut record = Record::default();
        for part in 0..10 {
            record.advance(0..(part + 1) * 100, &read);
        }
        record.quiet(LIMITS, now).map(|quiet| quiet.slots.start)
    }

    #[test]
    fn probes_are_tolerated_but_any_signal_or_a_gap_ends_the_quiet() {
        let probed = [Some(0.004), Some(600.0), Some(0.0)];
        assert_eq!((start(|_| probed, 1000), start(|_| probed, 1100)), (Some(0), None));
        for signal in 0..3 {
            let with = |slots: Range<Slot>, value| {
                start(
                    |slot| {
                        std::array::from_fn(|probed_signal| {
                            if probed_signal == signal && slots.contains(&slot) { value } else { probed[probed_signal] }
                        })
                    },
                    1000,
                )
            };
            assert_eq!(
                [with(300..301, Some(1e4)), with(300..310, None), with(300..400, None), with(0..1000, None)],
                [Some(301), Some(0), Some(400), None]
            );
        }
    }

    #[test]
    fn a_few_requests_an_hour_above_the_probes_end_the_quiet() {
        let quiet_since = |request_every: Slot| {
            let mut record = Record::default();
            let mut traffic = Usage::unknown(0..3000);
            for slot in traffic.slots() {
                // 29, 30 or 31 probes fall into a slot, and a request is 20 kB.
                let bytes = 400.0 + (slot % 3 - 1) as f64 * 13.0 + if slot % request_every == 1 { 68.0 } else { 0.0 };
                traffic.raise(Column::Traffic, &(slot..slot + 1), bytes);
            }
            for until in [2000, 2012, 3000] {
                record.notice_visits(&traffic, until);
                record.advance(0..until, |slot| [Some(0.004), traffic.at(Column::Traffic, slot), Some(0.0)]);
            }
            record.quiet(LIMITS, 3000).map(|quiet| quiet.slots.start)
        };
        assert_eq!([4, 1000, 5000].map(quiet_since), [Some(2998), Some(2002), Some(2)]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_quiet_never_starts_before_the_last_activity(
            noise in prop::collection::vec(0.0..0.002, 1000), slope in 0.0..0.00005
        ) {
            let cores = |slot: Slot| noise[slot as usize] + slope * (1000 - slot) as f64;
            let last = (0..1000).rfind(|&slot| cores(slot) > LIMITS[0]);
            prop_assert!(
                start(|slot| [Some(cores(slot)), Some(0.0), Some(0.0)], 1000).is_none_or(|since| Some(since) > last)
            );
        }
    }
}
