//! Time as five-minute slots, counted from the Unix epoch.

use std::ops::Range;

/// Slot `n` covers the seconds after `n * 300`, up to and including `(n + 1) * 300`.
pub type Slot = i64;
/// UTC days since the epoch.
pub type Day = i64;

pub const SLOT_SECONDS: i64 = 300;
pub const SLOTS_PER_HOUR: i64 = 12;
pub const SLOTS_PER_DAY: i64 = 288;
pub const SLOTS_PER_WEEK: i64 = 7 * SLOTS_PER_DAY;

pub fn slot_at(seconds: i64) -> Slot {
    (seconds - 1).div_euclid(SLOT_SECONDS)
}

pub fn slot_start(slot: Slot) -> i64 {
    slot * SLOT_SECONDS
}

pub fn day_of(slot: Slot) -> Day {
    slot.div_euclid(SLOTS_PER_DAY)
}

pub fn slots_of(day: Day) -> Range<Slot> {
    day * SLOTS_PER_DAY..(day + 1) * SLOTS_PER_DAY
}

pub fn days_before(end: Slot, days: u32) -> Range<Slot> {
    end - i64::from(days) * SLOTS_PER_DAY..end
}

pub fn overlap(a: &Range<Slot>, b: &Range<Slot>) -> Range<Slot> {
    a.start.max(b.start)..a.end.min(b.end)
}

pub fn days_touched(slots: &Range<Slot>) -> Range<Day> {
    if slots.is_empty() { 0..0 } else { day_of(slots.start)..day_of(slots.end - 1) + 1 }
}
