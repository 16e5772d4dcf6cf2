//! Whether a rollout fits the namespace's quotas, at its end and on the way there.

use std::collections::BTreeMap;

use plimsoll_model::Outcome::{Block, Warn};
use plimsoll_model::format;

use super::{Finding, Resize};
use crate::inventory::{Measure, Quota, Workload};

/// Rounding in sums of thousandths.
const SLACK: f64 = 1e-6;

/// A quota's namespace and name, and one of its entries.
type Key = (String, String, String);

/// What the earlier workloads of a change take from each quota.
#[derive(Default, Clone)]
pub struct Headroom {
    /// By waves that have ended; negative where they gave room back.
    settled: BTreeMap<Key, f64>,
    /// By the rollouts of this wave, which run together: at their peak, and at their end.
    rolling: BTreeMap<Key, (f64, f64)>,
    /// To the workloads that are asleep.
    owed: BTreeMap<Key, f64>,
}

/// What it will take of a quota again when it wakes.
fn owed_to(workload: &Workload, quota: &Quota, measure: Measure) -> f64 {
    let Some(pods) = workload.rollout.asleep_from.filter(|_| !workload.runs_to_completion()) else { return 0.0 };
    let each = workload.shape().filter(|shape| quota.counts(shape)).map_or(0.0, |shape| measure.of(shape));
    each * pods.saturating_sub(workload.active_pods().count()) as f64
}

impl Headroom {
    pub fn end_wave(&mut self) {
        for (key, (_, lasting)) in std::mem::take(&mut self.rolling) {
            *self.settled.entry(key).or_default() += lasting;
        }
    }

    pub(super) fn take(&mut self, resize: &Resize) -> Finding {
        if resize.inventory.quotas.is_none() {
            return Finding::unknown("Quotas");
        }
        let quotas = resize.inventory.quotas_in(&resize.workload.id.namespace);
        let mut findings = Vec::new();
        for quota in quotas.filter(|quota| quota.counts(&resize.after)) {
            let entries = quota.hard.keys().filter_map(|entry| Some((entry, Measure::named(entry)?)));
            let short: Vec<_> = entries.filter_map(|(entry, of)| self.take_from(resize, quota, entry, of)).collect();
            let fits = format!("Quota {} has room for the rollout, surge included.", quota.name);
            findings.push(Finding::gravest(short, &fits));
        }
        Finding::gravest(findings, "No quota counts these pods.")
    }

    fn take_from(&mut self, resize: &Resize, quota: &Quota, entry: &str, measure: Measure) -> Option<Finding> {
        let workload = resize.workload;
        let name = &quota.name;
        if let Some(container) = measure.unset_in(&resize.after) {
            return Some(Finding(Block, format!("Quota {name} refuses pods unless {container} sets {entry}.")));
        }
        let key = (quota.namespace.clone(), name.clone(), entry.to_owned());
        let neighbours = resize.inventory.workloads.in_namespace(&quota.namespace);
        let owed = self.owed.entry(key.clone());
        let owed = *owed.or_insert_with(|| neighbours.map(|other| owed_to(other, quota, measure)).sum());
        let used = quota.used.get(entry).unwrap_or(&0.0) + self.settled.get(&key).unwrap_or(&0.0) + owed;
        let others = self.rolling.entry(key).or_default();
        // Negative where the quota was lowered below its use. Another rollout's surge only delays this one.
        let free = quota.hard[entry] - used - others.1.max(0.0);
        let free_in_surge = quota.hard[entry] - used - others.0;

        let counted = workload.active_pods().filter(|pod| quota.counts(&pod.shape));
        let held = counted.map(|pod| measure.of(&pod.shape)).sum::<f64>() + owed_to(workload, quota, measure);
        let old = if quota.counts(&resize.before) { measure.of(&resize.before) } else { 0.0 };
        let new = measure.of(&resize.after);
        // A CronJob between runs has no pods, and its next run needs one.
        let replicas = workload.waking_replicas().max(usize::from(workload.runs_to_completion())) as f64;
        let lasting = replicas * new - held;
        let (surge, unavailable) = workload.pace();
        // The extra pods are new ones at first, and old ones at the end.
        let peak_with = |extra: usize| (extra as f64 * new).max(lasting + extra as f64 * old);
        let peak = peak_with(surge);
        let replaces = surge + unavailable > 0;
        *others = (others.0 + peak, others.1 + if replaces && resize.is_imminent { lasting } else { lasting.max(0.0) });

        let short = |outcome, need: f64, purpose: String| {
            let [free, need] = [free, need].map(|amount| measure.describe(amount.max(0.0)));
            Some(Finding(outcome, format!("Quota {name} has {free} of {entry} left, and {need} is needed {purpose}.")))
        };
        let most = resize.inventory.autoscalers_of(workload).map(|hpa| hpa.max_replicas).max().unwrap_or(0);
        let at_most = f64::from(most) * new - held;
        if unavailable > 0 && free < -SLACK && lasting.max(new - unavailable as f64 * old) > free + SLACK {
            Some(Finding(
                Block,
                format!("Quota {name} is overrun on {entry}, so a pod that stops would not be replaced."),
            ))
        } else if lasting > free.max(0.0) + SLACK {
            short(Block, lasting, "for the new values".into())
        } else if surge > 0 && unavailable == 0 && peak_with(1) > free + SLACK {
            short(Block, peak_with(1), "for the surge pod, without which the rollout stalls".into())
        } else if surge > 0 && peak > free_in_surge + SLACK {
            let need = peak + free - free_in_surge;
            short(Warn, need, format!("to surge by {}, so the rollout is slower", format::count(surge, "pod")))
        } else if new > old && at_most > free + SLACK {
            short(Warn, at_most, format!("for the HPA to reach {most} replicas"))
        } else {
            None
        }
    }
}
