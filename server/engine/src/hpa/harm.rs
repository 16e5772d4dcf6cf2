//! Whether a workload has fared worse under a plan than its replay promised.

use std::ops::Range;

use plimsoll_model::{HpaPlan, WHOLE_POD, format};

use super::evidence::{demand, sum};
use super::replay::{MINUTES_PER_DAY, request_under};
use crate::time::Slot;
use crate::usage::{Column, WorkloadUsage};

/// Less than this is a burst, whatever was promised.
const LEAST_MINUTES: f64 = 30.0;
/// No week is just like the ones that were replayed.
const ALLOWANCE: f64 = 1.25;

/// `slots` are those since the plan came into force.
pub fn harm(plan: &HpaPlan, usage: &WorkloadUsage, slots: &Range<Slot>) -> Option<String> {
    let counted = usage.get(plan.cpu_requests.keys().next()?)?;
    let replicas =
        slots.clone().flat_map(|slot| [counted.at(Column::Replicas, slot).unwrap_or(f64::NAN); Column::MINUTES.len()]);
    let replicas: Vec<_> = replicas.collect();
    // For each minute, whether it was measured, over the requests, and pinned.
    let mut minutes = vec![[false; 3]; replicas.len()];
    for (key, &target) in &plan.settings.cpu_targets {
        let names = plan.cpu_requests.keys().filter(|name| key == WHOLE_POD || *name == key);
        let demands: Vec<_> = names.map(|name| Some(demand(usage.get(name)?, slots))).collect::<Option<_>>()?;
        let request = request_under(key, &plan.cpu_requests);
        for (([is_known, is_over, is_pinned], cores), pods) in
            minutes.iter_mut().zip(sum(demands.iter())).zip(&replicas)
        {
            let percent = cores / (pods * request) * 100.0;
            *is_known |= !percent.is_nan();
            *is_over |= percent > 100.0;
            *is_pinned |= *pods >= f64::from(plan.settings.max_replicas) && percent > f64::from(target) * 1.1;
        }
    }
    let [known, over, pinned] = [0, 1, 2].map(|flag| minutes.iter().filter(|minute| minute[flag]).count() as f64);
    // A day's minutes may all come in its first hour.
    let promised = |share: f64| share * known.max(MINUTES_PER_DAY as f64);
    let is_worse = |minutes: f64, share: f64| minutes >= promised(share) * ALLOWANCE + LEAST_MINUTES;
    let time = |minutes: f64| format::count(minutes.round() as usize, "minute");
    if is_worse(pinned, plan.replay.at_maximum_share) {
        Some(format!("It has been pinned at its maximum of {} pods for {}.", plan.settings.max_replicas, time(pinned)))
    } else if is_worse(over, plan.replay.over_share) {
        let expected = time(promised(plan.replay.over_share));
        Some(format!("Demand has been over the requests for {}, where the replay promised {expected}.", time(over)))
    } else {
        None
    }
}
