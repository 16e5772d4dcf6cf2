//! Whether the replay of today's settings runs the replicas that really ran.

use plimsoll_model::{HpaHold, HpaOutcome, format};

use super::evidence::{Evidence, Hold};
use super::replay::Trace;
use crate::inventory::Autoscaler;
use crate::stats::mean;
use crate::time::{SLOTS_PER_DAY, SLOTS_PER_WEEK};
use crate::usage::Column;

/// The controller's tolerance lets two runs on one demand differ by up to this, and small counts by a pod.
const SLOT_TOLERANCE: f64 = 0.2;
const MEAN_TOLERANCE: f64 = 0.12;
const LEAST_AGREEMENT: f64 = 0.8;
const MOST_MEMORY_SHARE: f64 = 0.05;

pub struct Agreement {
    pub today: HpaOutcome,
    /// The share of the compared intervals in which the two counts are close.
    pub share: f64,
    pub hold: Option<Hold>,
}

impl Agreement {
    /// Earlier days may have run under other settings, so only the last one counts. A metric that cannot be replayed
    /// may lead on any weekday, so then a week does.
    pub fn of(evidence: &Evidence, autoscaler: &Autoscaler) -> Self {
        let scenario = &evidence.scenario;
        let mut trace = Trace { pods: Some(Vec::new()), ..Trace::default() };
        let today = scenario.replay(&scenario.settings, &scenario.requests, &mut trace);
        let minutes = trace.pods.unwrap_or_default();
        let slots = if autoscaler.has_other_metrics { SLOTS_PER_WEEK } else { SLOTS_PER_DAY } as usize;
        let newest = minutes.chunks(Column::MINUTES.len()).zip(&evidence.replicas).rev().take(slots);
        let pairs: Vec<_> =
            newest.filter_map(|(minutes, &ran)| Some((mean(minutes)?, ran)).filter(|_| !ran.is_nan())).collect();

        let count = pairs.len().max(1) as f64;
        let close = pairs.iter().filter(|(replayed, ran)| (replayed - ran).abs() <= (ran * SLOT_TOLERANCE).max(1.0));
        let share = close.count() as f64 / count;
        let replayed = pairs.iter().map(|pair| pair.0).sum::<f64>() / count;
        let ran = pairs.iter().map(|pair| pair.1).sum::<f64>() / count;
        let agrees = share >= LEAST_AGREEMENT && (replayed - ran).abs() <= (ran * MEAN_TOLERANCE).max(0.5);
        let memory_share = trace.memory_minutes as f64 / scenario.known_minutes().max(1) as f64;

        let finding = format!(
            "Replayed on CPU, today's settings run {} pods on average where {} ran, and are close {} of the time.",
            format::decimal(replayed, 1),
            format::decimal(ran, 1),
            format::percent(share)
        );
        let hold = if pairs.len() < slots / 2 {
            Some((HpaHold::TooLittleData, "Too little of the last day is left to check the replay against.".into()))
        } else if memory_share > MOST_MEMORY_SHARE {
            Some((
                HpaHold::OtherMetric,
                format!("Memory sets the count {} of the time.", format::percent(memory_share)),
            ))
        } else if agrees {
            None
        } else if autoscaler.has_other_metrics {
            Some((HpaHold::OtherMetric, format!("{finding} Another of its metrics drives the count.")))
        } else {
            let causes = "The settings may have changed in the last day, or something else may scale it.";
            Some((HpaHold::Disagrees, format!("{finding} {causes}")))
        };
        Self { today, share, hold }
    }
}
