//! How many pods of what size each workload may have at once.

use std::collections::BTreeMap;

use plimsoll_model::{QuotaLine, QuotaPart};

use super::Measure;
use crate::inventory::{Inventory, PodShape, Quota, Workload};
use crate::placement::Sizing;

/// Of the steady state.
const GROWTH: f64 = 0.1;

pub struct Demand<'a> {
    pub workload: &'a Workload,
    /// Its next pod: the template, with whatever is injected into the running ones.
    pub next: PodShape,
    running: Vec<PodShape>,
    steady: usize,
    most: usize,
    surge: usize,
    batch: usize,
}

impl<'a> Demand<'a> {
    /// `most_seen` is the most pods that the workload has had in five minutes.
    pub fn of(inventory: &Inventory, workload: &'a Workload, most_seen: usize, sizing: Sizing) -> Option<Self> {
        let sized = |shape: &PodShape| shape.resized(|container| sizing(workload, container));
        let mut next = workload.shape()?.clone();
        if let Some(template) = &workload.template {
            next.containers.retain(|own| workload.is_injected(&own.name));
            next.containers.splice(..0, template.shape.containers.iter().cloned());
            next.extended.extend(template.shape.extended.clone());
        }
        let next = next.resized(|own| inventory.admitted(&workload.id.namespace, own.resources));
        let running: Vec<_> =
            workload.active_pods().filter(|pod| !pod.terminating).map(|pod| sized(&pod.shape)).collect();

        let (rollout, parallelism) = (workload.rollout, workload.rollout.parallelism.unwrap_or(1));
        let batch = match workload.id.kind.as_str() {
            "CronJob" if rollout.overlaps => Some(parallelism.max(most_seen)),
            "CronJob" => Some(parallelism),
            "Job" if workload.pods.is_empty() || !running.is_empty() => Some(parallelism),
            "Job" => Some(0),
            _ => workload.runs_to_completion().then_some(most_seen),
        };
        let steady = if batch.is_some() { 0 } else { workload.replicas() };
        // One that is scaled to nought for now needs its room when it wakes.
        let awake = if workload.rollout.replicas == Some(0) { most_seen } else { steady };
        let most =
            inventory.autoscalers_of(workload).map(|hpa| hpa.max_replicas as usize).max().unwrap_or(awake).max(steady);
        let surge = if workload.id.kind == "Pod" { 0 } else { rollout.pace(most).0 };
        let batch = batch.map_or(0, |pods| pods.max(running.len()));
        Some(Self { workload, next: sized(&next), running, steady, most, surge, batch })
    }

    pub fn has_pods(&self) -> bool {
        self.most + self.batch > 0
    }

    /// VPA may give pods more than the template does.
    fn size(&self, measure: Measure) -> f64 {
        self.running.iter().map(|pod| measure.of(pod)).fold(measure.of(&self.next), f64::max)
    }
}

/// One entry of `quota`. What it says is in use counts too, unless `is_sized`.
pub fn line(demands: &[Demand], quota: &Quota, entry: &str, measure: Measure, is_sized: bool) -> QuotaLine {
    let counted =
        || demands.iter().filter(|own| quota.counts(&own.next) || own.running.iter().any(|pod| quota.counts(pod)));
    let each = |pods: fn(&Demand) -> usize| counted().map(move |own| pods(own) as f64 * own.size(measure));
    let (mut steady, jobs) = (each(|own| own.steady).sum::<f64>(), each(|own| own.batch).sum::<f64>());
    // Rollouts that come together take turns with the room.
    let surge = each(|own| own.surge).fold(0.0, f64::max);
    if !is_sized || measure.is_count() {
        let running: f64 = counted().flat_map(|own| &own.running).map(|pod| measure.of(pod)).sum();
        steady += (quota.used.get(entry).unwrap_or(&0.0) - running.max(steady + jobs)).max(0.0);
    }
    let growth = if measure.is_count() { (steady * GROWTH).floor() } else { steady * GROWTH };
    let parts = BTreeMap::from([
        (QuotaPart::Steady, steady),
        (QuotaPart::HpaMaxima, each(|own| own.most - own.steady).sum()),
        (QuotaPart::Surge, surge),
        (QuotaPart::Jobs, jobs),
        (QuotaPart::Growth, growth),
    ]);
    let in_use = quota.used.get(entry).filter(|_| !is_sized).unwrap_or(&0.0);
    let (hard, quantity) = measure.rounded(parts.values().sum::<f64>().max(*in_use));
    QuotaLine { entry: entry.into(), parts, hard, quantity }
}
