//! An empty answer may mean a store that is down, or samples that are late. Such time is asked for again.

use std::ops::Range;

use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{Slot, slot_at, slot_start};

use super::client::{Client, QueryError, Resolution, When};
use super::promql::{MEMORY, Matcher, selector};

const FIRST_RETRY_SECONDS: i64 = 20;
const LONGEST_RETRY_SECONDS: i64 = 1800;
/// How often the slots that may still get late samples are read again.
const LATE_EVERY_SECONDS: i64 = 1800;
/// Hourly samples leave a short gap in every hour, and asking about each would not end.
const MOST_RETRIED: usize = 24;

/// When to look back next. A new process does so at once.
#[derive(Default)]
pub struct Schedule {
    retry_at: i64,
    delay: i64,
    late_at: i64,
}

impl Schedule {
    pub fn take_retry(&mut self, now: i64) -> bool {
        let is_due = now >= self.retry_at;
        if is_due {
            self.delay = (self.delay * 2).clamp(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS);
            self.retry_at = now + self.delay;
        }
        is_due
    }

    /// Something new is missing.
    pub fn retry_soon(&mut self, now: i64) {
        (self.delay, self.retry_at) = (FIRST_RETRY_SECONDS, self.retry_at.min(now + FIRST_RETRY_SECONDS));
    }

    pub fn take_late(&mut self, now: i64) -> bool {
        let is_due = now >= self.late_at;
        if is_due {
            self.late_at = now + LATE_EVERY_SECONDS;
        }
        is_due
    }
}

/// The slots for which the source has any container's memory, in any namespace.
pub async fn presence(client: &Client, matchers: &[Matcher], slots: &Range<Slot>) -> Result<SlotSet, QueryError> {
    let query = format!("count(count_over_time({}[5m]))", selector(MEMORY, matchers));
    let when = When::Every { start: slot_start(slots.start + 1), end: slot_start(slots.end) };
    let answer = client.query(&query, when, Resolution::Downsampled).await?;
    Ok(answer.iter().flat_map(|series| &series.points).map(|&(time, _)| slot_at(time)).collect())
}

fn longest(gaps: &SlotSet) -> Vec<Range<Slot>> {
    let mut ranges = gaps.ranges().to_vec();
    ranges.sort_by_key(|gap| gap.start - gap.end);
    ranges.truncate(MOST_RETRIED);
    ranges
}

/// Of the slots in which some namespaces have nothing, those in which no namespace has. In doubt, all of them.
pub async fn confirm(client: &Client, matchers: &[Matcher], empty: SlotSet) -> SlotSet {
    let Some((first, last)) = empty.ranges().first().zip(empty.ranges().last()) else { return empty };
    let present = presence(client, matchers, &(first.start..last.end)).await;
    empty.without(&present.unwrap_or_default())
}

/// The parts of `gaps` that are worth reading again. In doubt, all of a gap.
pub async fn refilled(client: &Client, matchers: &[Matcher], gaps: &SlotSet) -> SlotSet {
    let mut found = Vec::new();
    for gap in longest(gaps) {
        let present = presence(client, matchers, &gap).await.unwrap_or(SlotSet::of(gap.clone()));
        found.extend(present.ranges().first().zip(present.ranges().last()).map(|(first, last)| first.start..last.end));
    }
    found.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_begin_at_once_and_back_off_until_something_new_is_missing() {
        let mut schedule = Schedule::default();
        let times: Vec<_> = (1000..1200).filter(|&now| schedule.take_retry(now)).collect();
        assert_eq!(times, [1000, 1020, 1060, 1140]);
        schedule.retry_soon(1200);
        assert!(!schedule.take_retry(1219) && schedule.take_retry(1220));
    }
}
