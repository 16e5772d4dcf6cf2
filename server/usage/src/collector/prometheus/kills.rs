//! Counts OOM kills from gauges that are not counts.

use std::collections::BTreeMap;

use plimsoll_engine::time::{Slot, slot_at};

use super::queries::Points;

/// What kube-state-metrics showed of one container of one pod.
pub struct Signals<'a> {
    pub restarts: &'a Points,
    /// Slots in which the last termination was an OOM kill. It stays so until another reason replaces it.
    pub last_reason_oom: &'a Points,
    pub last_reason_other: &'a Points,
    /// When the last termination was, from kube-state-metrics 2.12.
    pub last_terminated_at: &'a Points,
    /// Slots in which the container lay terminated by an OOM kill.
    pub terminated_oom: &'a Points,
    pub memory: &'a Points,
}

impl Signals<'_> {
    pub fn oom_kills(&self) -> BTreeMap<Slot, u32> {
        if self.last_reason_oom.is_empty() {
            return self.final_kill().into_iter().collect();
        }
        let terminations = if self.last_terminated_at.is_empty() {
            self.restarts.iter().map(|(&slot, &rise)| (slot, slot, rise as u32)).collect()
        } else {
            self.timed_terminations()
        };
        let kills = terminations.into_iter().filter(|&(seen, ..)| self.was_oom(seen));
        kills.map(|(_, slot, count)| (slot, count)).collect()
    }

    /// A container that never restarts has no last termination. A dead pod that is merely still listed has no usage.
    fn final_kill(&self) -> Option<(Slot, u32)> {
        let (&slot, _) = self.terminated_oom.first_key_value()?;
        self.memory.range(slot - 2..=slot).next().map(|_| (slot, 1))
    }

    /// In the slot where another reason takes over, both show, and the old one is not a new kill.
    fn was_oom(&self, slot: Slot) -> bool {
        let oom = |slot| self.last_reason_oom.contains_key(&slot);
        let other = |slot| self.last_reason_other.contains_key(&slot);
        oom(slot) && !(oom(slot - 1) && other(slot) && !other(slot - 1))
    }

    /// The slot where the termination time was seen to move, the slot to book it in, and how many it stands for.
    fn timed_terminations(&self) -> Vec<(Slot, Slot, u32)> {
        let mut terminations = Vec::new();
        let mut previous = None;
        // Back-off can put a termination's restart in the next slot, where it must not count again.
        let mut restart_owed = false;
        for (&slot, &time) in self.last_terminated_at {
            let rise = self.restarts.get(&slot).map_or(0, |&rise| rise as u32);
            let new_restarts = rise.saturating_sub(restart_owed.into());
            if previous.is_some_and(|previous| previous == time) {
                restart_owed &= rise == 0;
                continue;
            }
            // The first point may tell of a termination long ago.
            let is_old = previous.is_none() && slot_at(time as i64) < slot - 1;
            terminations.push((slot, if is_old { slot_at(time as i64) } else { slot }, new_restarts.max(1)));
            restart_owed = !is_old && new_restarts == 0;
            previous = Some(time);
        }
        terminations
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    static NONE: Points = Points::new();
    const SILENT: Signals = Signals {
        restarts: &NONE,
        last_reason_oom: &NONE,
        last_reason_other: &NONE,
        last_terminated_at: &NONE,
        terminated_oom: &NONE,
        memory: &NONE,
    };

    fn during(slots: Range<Slot>) -> Points {
        slots.map(|slot| (slot, 1.0)).collect()
    }

    #[test]
    fn a_reason_that_merely_stays_set_is_no_kill() {
        assert_eq!(Signals { last_reason_oom: &during(10..50), ..SILENT }.oom_kills(), [].into());
    }

    #[test]
    fn restarts_count_while_the_reason_is_oom() {
        let restarts = &[(10, 1.0), (20, 2.0), (30, 1.0), (40, 1.0)].into();
        let signals =
            Signals { restarts, last_reason_oom: &during(10..31), last_reason_other: &during(30..50), ..SILENT };
        assert_eq!(signals.oom_kills(), [(10, 1), (20, 2)].into());
    }

    #[test]
    fn a_kill_whose_restart_is_delayed_counts_once_and_an_old_one_keeps_its_time() {
        let time = |slot| match slot {
            ..20 => 700.0,
            20 => 6100.0,
            _ => 6400.0,
        };
        let last_terminated_at = &(10..50).map(|slot| (slot, time(slot))).collect();
        let signals =
            Signals { restarts: &[(21, 2.0)].into(), last_reason_oom: &during(10..50), last_terminated_at, ..SILENT };
        assert_eq!(signals.oom_kills(), [(2, 1), (20, 1), (21, 1)].into());
    }

    #[test]
    fn a_job_is_killed_once_however_long_its_pod_is_kept() {
        let signals = Signals { terminated_oom: &during(12..50), ..SILENT };
        assert_eq!(signals.oom_kills(), [].into());
        assert_eq!(Signals { memory: &during(10..12), ..signals }.oom_kills(), [(12, 1)].into());
    }
}
