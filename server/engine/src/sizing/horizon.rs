//! What holds for the advice of a whole namespace.

use std::ops::Range;

use plimsoll_model::{MemoryLimits, Term};

use crate::time::{Slot, days_before, slot_at, slot_start};

const STALE_AFTER_SECONDS: i64 = 30 * 60;

#[derive(Debug, Clone)]
pub struct Horizon {
    /// Unix seconds.
    pub now: i64,
    pub long_term_days: u32,
    /// The slots that have been asked for, whether or not they held any usage.
    pub collected: Option<Range<Slot>>,
    /// Times inside known history for which the source had nothing, and that nobody has accepted.
    pub holes: Vec<Range<Slot>>,
    /// The end of the newest slot for which the source had anything.
    pub known_until: Slot,
    /// Late samples may still change the slots from here on.
    pub settled: Slot,
    pub fidelity: Fidelity,
    pub memory_limits: MemoryLimits,
}

/// How much of the truth the source of usage can tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fidelity {
    #[default]
    Full,
    /// Without owner metrics, a pod that was gone before collection began belongs to no workload.
    LivePodsOnly,
    /// Sampling the metrics API misses peaks.
    Sampled,
}

impl Horizon {
    /// For usage of which all there is, up to `end`, is at hand.
    pub fn whole(now: i64, long_term_days: u32, end: Slot) -> Self {
        Self {
            now,
            long_term_days,
            collected: Some(Slot::MIN / 2..end),
            holes: Vec::new(),
            known_until: end,
            settled: end,
            fidelity: Fidelity::Full,
            memory_limits: MemoryLimits::Keep,
        }
    }

    /// Of the newest usage, in seconds.
    pub fn age(&self) -> i64 {
        self.now - slot_start(self.known_until)
    }

    pub fn is_stale(&self) -> bool {
        self.age() > STALE_AFTER_SECONDS
    }

    /// A term ends where collection has reached, so advice freezes while the source is down.
    pub fn window(&self, term: Term) -> Range<Slot> {
        let end = self.collected.as_ref().map_or_else(|| slot_at(self.now), |collected| collected.end);
        days_before(end, term.days(self.long_term_days))
    }
}
