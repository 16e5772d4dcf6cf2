//! How much work that nobody waits for a server may do. Up to 1,000 workloads, it is all there is.

use std::time::Instant;

use plimsoll_engine::time::SLOT_SECONDS;

/// The most that can be saved up.
const MOST_WORKLOADS: f64 = 5000.0;
const MOST_SEARCHES: f64 = 300.0;
const LEAST_WORKLOADS_A_SLOT: f64 = 1000.0;
/// However large the cluster, every workload gets its turn in this time. Steering takes an hour's silence for a fault.
const LONGEST_ROUND_SECONDS: f64 = 3000.0;
const SEARCHES_A_SECOND: f64 = 0.5;

#[derive(Clone, Copy)]
pub(super) struct Allowance {
    /// How many may be assessed for their newer usage. A large namespace takes it below nought.
    pub workloads: f64,
    /// How many HPAs may have other values replayed.
    pub searches: f64,
    at: Instant,
}

impl Allowance {
    /// What is left once all of a cluster's `workloads` have just been assessed.
    pub fn after(workloads: usize) -> Self {
        let left = (1.0 - workloads as f64 / MOST_WORKLOADS).max(0.0);
        Self { workloads: MOST_WORKLOADS * left, searches: MOST_SEARCHES * left, at: Instant::now() }
    }

    /// With what has come in since, in a cluster of so many `workloads`.
    pub fn refilled(self, workloads: usize) -> Self {
        let at = Instant::now();
        let seconds = (at - self.at).as_secs_f64();
        let rate = (workloads as f64 / LONGEST_ROUND_SECONDS).max(LEAST_WORKLOADS_A_SLOT / SLOT_SECONDS as f64);
        Self {
            workloads: (self.workloads + seconds * rate).min(MOST_WORKLOADS),
            searches: (self.searches + seconds * SEARCHES_A_SECOND).min(MOST_SEARCHES),
            at,
        }
    }
}
