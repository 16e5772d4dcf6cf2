//! An empty answer may mean a store that is down, or samples that are late. Such time is asked for again.

use std::ops::Range;

use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::{SLOTS_PER_WEEK, Slot, slot_at, slot_start};

use super::client::{Client, Fault, QueryError, Resolution, When};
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

/// Asks when the source has any container's memory at all.
pub struct Presence<'a> {
    pub client: &'a Client,
    pub matchers: &'a [Matcher],
    /// For a source that will not answer about all namespaces at once.
    pub scopes: &'a [Matcher],
}

impl Presence<'_> {
    pub async fn during(&self, slots: &Range<Slot>) -> Result<SlotSet, QueryError> {
        let mut present = SlotSet::default();
        for start in slots.clone().step_by(SLOTS_PER_WEEK as usize) {
            let week = start..slots.end.min(start + SLOTS_PER_WEEK);
            match self.ask(None, &week).await {
                Err(error) if error.fault != Fault::Unavailable && !self.scopes.is_empty() => {
                    for scope in self.scopes {
                        present = present.union(&self.ask(Some(scope), &week).await?);
                    }
                }
                answer => present = present.union(&answer?),
            }
        }
        Ok(present)
    }

    async fn ask(&self, scope: Option<&Matcher>, slots: &Range<Slot>) -> Result<SlotSet, QueryError> {
        let query = format!("count(count_over_time({}[5m]))", selector(MEMORY, self.matchers.iter().chain(scope)));
        let when = When::Every { start: slot_start(slots.start + 1), end: slot_start(slots.end) };
        let answer = self.client.query(&query, when, Resolution::Downsampled).await?;
        Ok(answer.iter().flat_map(|series| &series.points).map(|&(time, _)| slot_at(time)).collect())
    }

    /// Of the slots in which some namespaces have nothing, those in which no namespace has. In doubt, all of them.
    pub async fn confirm(&self, empty: &SlotSet) -> SlotSet {
        match empty.hull() {
            Some(slots) => empty.without(&self.during(&slots).await.unwrap_or_default()),
            None => SlotSet::default(),
        }
    }

    /// The parts of `gaps` that are worth reading again. In doubt, all of a gap.
    pub async fn refilled(&self, gaps: &SlotSet) -> SlotSet {
        let mut longest = gaps.ranges().to_vec();
        let mut found = Vec::new();
        longest.sort_by_key(|gap| gap.start - gap.end);
        for gap in longest.into_iter().take(MOST_RETRIED) {
            found.extend(self.during(&gap).await.map_or(Some(gap), |present| present.hull()));
        }
        found.into()
    }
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
