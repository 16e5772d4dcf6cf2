//! Whether a reduction has hurt.

use plimsoll_model::format;

use super::{Brief, Watch};
use crate::inventory::{Pod, Resource};
use crate::sizing::THROTTLED_PERIODS;
use crate::stats::known;
use crate::time::{SLOTS_PER_DAY, slot_at};
use crate::usage::{Column, Usage};

const UNREADY_SECONDS: i64 = 600;
/// A resize in place may itself restart a container, within this time of being seen.
const RESIZE_SECONDS: i64 = 120;
/// Five-minute slots that must be throttled.
const THROTTLED_SLOTS: usize = 3;

pub fn harm(brief: &Brief, watch: &mut Watch) -> Option<String> {
    let is_reduced = |pod: &&Pod| {
        watch.good.iter().any(|(name, good)| {
            let resources = pod.shape.container(name).map(|container| container.resources).unwrap_or_default();
            Resource::BOTH.into_iter().any(|resource| {
                resource.request(&resources).zip(good.get(resource)).is_some_and(|(value, good)| value < good)
            })
        })
    };
    let reduced: Vec<_> = brief.workload.pods.iter().filter(is_reduced).collect();
    let first_seen = |pod: &&Pod| (pod.name.clone(), watch.resized.get(&pod.name).copied().unwrap_or(brief.now));
    watch.resized = reduced.iter().filter(|pod| pod.created < watch.since).map(first_seen).collect();
    for pod in &reduced {
        if let Some((container, _)) = pod.oom_kills.iter().find(|&&(_, at)| at >= watch.since) {
            return Some(format!("{container} was OOM-killed in pod {}.", pod.name));
        }
        if pod.restarted_at >= Some(watch.resized.get(&pod.name).map_or(watch.since, |at| at + RESIZE_SECONDS)) {
            return Some(format!("Pod {} restarted.", pod.name));
        }
    }
    let unready =
        reduced.iter().find(|pod| !pod.ready && !pod.finished && !pod.terminating).map(|pod| pod.name.clone());
    // One pod must stay unready: a rollout always has some pod starting.
    watch.unready =
        unready.map(|pod| watch.unready.take().filter(|(known, _)| *known == pod).unwrap_or((pod, brief.now)));
    if let Some((pod, _)) = watch.unready.as_ref().filter(|(_, since)| brief.now - since >= UNREADY_SECONDS) {
        return Some(format!("Pod {pod} has not been ready for {}.", format::duration(UNREADY_SECONDS)));
    }
    if reduced.is_empty() && watch.in_force_at.is_none() {
        return None;
    }
    watch.good.keys().find_map(|name| in_usage(name, brief.usage.get(name)?, watch.since))
}

/// Metrics also show the pods that have gone since.
fn in_usage(container: &str, usage: &Usage, since: i64) -> Option<String> {
    let start = slot_at(since) + 1;
    let before = start - 1 - SLOTS_PER_DAY..start - 1;
    let after = start..usage.slots().end;
    let throttled = |slots| {
        let shares = usage.within(Column::Throttled, slots);
        let count = known(shares).filter(|&share| share >= THROTTLED_PERIODS).count();
        (count, count as f64 / known(shares).count().max(1) as f64)
    };
    let (count, share) = throttled(&after);
    let (_, usual) = throttled(&before);
    if known(usage.within(Column::OomKills, &after)).next().is_some() {
        Some(format!("{container} was OOM-killed."))
    } else {
        let is_worse = count >= THROTTLED_SLOTS && share > 2.0 * usual;
        is_worse.then(|| format!("{container} is throttled {} of the time.", format::percent(share)))
    }
}
