//! How many pods of what size each workload may have at once.

use std::collections::BTreeMap;

use plimsoll_model::{Profile, QuotaLine, QuotaPart};

use super::Deleted;
use crate::assessment::Assessment;
use crate::inventory::{Inventory, Measure, PodShape, Quota, Strategy, Workload};
use crate::placement::Sizing;

/// Of the steady state.
const GROWTH: f64 = 0.1;
/// Kubernetes' default. A pod that may take longer can outlast a whole rollout.
const USUAL_GRACE_SECONDS: u32 = 30;

pub struct Demand<'a> {
    pub workload: &'a Workload,
    /// Its next pod: the template, with whatever is injected into the running ones.
    pub next: PodShape,
    running: Vec<PodShape>,
    /// Its other kinds of pod, as they would be admitted now.
    others: Vec<PodShape>,
    steady: usize,
    /// With its autoscaler at the maximum.
    scaled: usize,
    /// That, or what it had in the term if that is more.
    most: usize,
    surge: usize,
    stopping: usize,
    batch: usize,
}

impl<'a> Demand<'a> {
    pub fn of(
        inventory: &Inventory,
        workload: &'a Workload,
        past: Option<&Assessment>,
        sizing: Sizing,
        profile: Option<Profile>,
    ) -> Option<Self> {
        let (most_pods, most_replicas) =
            past.map_or((0, 0), |assessment| (assessment.most_pods, assessment.most_replicas));
        let sized = |shape: &PodShape| shape.resized(|container| sizing(workload, container));
        let mut next = workload.shape()?.clone();
        if let Some(template) = &workload.template {
            next.containers.retain(|container| workload.is_injected(&container.name));
            next.containers.splice(..0, template.shape.containers.iter().cloned());
            next.extended.extend(template.shape.extended.clone());
        }
        let admitted = |shape: &PodShape| {
            shape.resized(|container| inventory.admitted(&workload.id.namespace, container.resources))
        };
        let next = admitted(&next);
        let untemplated = workload.pods.iter().filter(|_| workload.template.is_none());
        let others = untemplated.map(|pod| sized(&admitted(&pod.shape))).collect();
        let running: Vec<_> =
            workload.active_pods().filter(|pod| !pod.terminating).map(|pod| sized(&pod.shape)).collect();

        let rollout = workload.rollout;
        let parallelism = workload.rollout.parallelism.unwrap_or(1);
        let batch = match workload.id.kind.as_str() {
            "CronJob" if rollout.overlaps => Some(parallelism.max(most_pods)),
            "CronJob" => Some(parallelism),
            "Job" if workload.pods.is_empty() || !running.is_empty() => Some(parallelism.max(most_pods)),
            "Job" => Some(most_pods),
            _ => workload.runs_to_completion().then_some(most_pods),
        };
        let steady = if batch.is_some() { 0 } else { workload.waking_replicas() };
        let plan = past.zip(profile).and_then(|(past, profile)| past.hpa_advice(profile)?.recommended.as_ref());
        let maximums = inventory.autoscalers_of(workload).map(|autoscaler| autoscaler.max_replicas);
        let scaled = maximums
            .chain(plan.map(|plan| plan.settings.max_replicas))
            .map(|pods| pods as usize)
            .fold(steady, usize::max);
        // A short visit counts in full only where no rollout could explain it.
        let is_rolled = matches!(rollout.strategy, Strategy::Rolling { .. } | Strategy::Unknown) && steady > 0;
        let seen =
            if is_rolled { most_replicas.max(most_pods.div_ceil(2)) } else { most_replicas.max(most_pods.min(1)) };
        let most = if batch.is_some() { scaled } else { scaled.max(seen) };
        let (surge, unavailable) = if workload.id.kind == "Pod" { (0, 0) } else { rollout.pace(most) };
        // A StatefulSet, a DaemonSet and `Recreate` wait for a pod to go. A ReplicaSet replaces it while it stops.
        let waits =
            matches!(&*workload.id.kind, "StatefulSet" | "DaemonSet" | "Pod") || rollout.strategy == Strategy::Recreate;
        let stopping = match next.grace_seconds.unwrap_or(USUAL_GRACE_SECONDS) {
            _ if waits => 0,
            0 => 0,
            1..=USUAL_GRACE_SECONDS => surge.max(unavailable),
            _ => most,
        };
        // No more than every pod is ever there twice.
        let stopping = stopping.min(most - surge);
        let unexplained = if batch.is_some() { 0 } else { most_pods.saturating_sub(most + surge + stopping) };
        let batch = batch.map_or(0, |pods| pods.max(running.len()));
        let surge = surge + unexplained;
        Some(Self { workload, next: sized(&next), running, others, steady, scaled, most, surge, stopping, batch })
    }

    /// Each kind of pod that it may create.
    pub fn next_pods(&self) -> impl Iterator<Item = &PodShape> {
        [&self.next].into_iter().chain(&self.others)
    }

    pub fn has_pods(&self) -> bool {
        self.most + self.batch > 0
    }

    /// VPA may give pods more than the template does.
    fn size(&self, measure: Measure) -> f64 {
        self.running.iter().chain(self.next_pods()).map(|pod| measure.of(pod)).fold(0.0, f64::max)
    }
}

/// One entry of `quota`. What it says is in use counts too, unless `is_sized`.
pub fn line(
    demands: &[Demand],
    deleted: Option<&Deleted>,
    quota: &Quota,
    entry: &str,
    measure: Measure,
    is_sized: bool,
) -> QuotaLine {
    let counted = || {
        demands.iter().filter(|demand| quota.counts(&demand.next) || demand.running.iter().any(|pod| quota.counts(pod)))
    };
    let each = |pods: fn(&Demand) -> usize| counted().map(move |demand| pods(demand) as f64 * demand.size(measure));
    let mut steady = each(|demand| demand.steady).sum::<f64>();
    let jobs = each(|demand| demand.batch).sum::<f64>();
    // Rollouts that come together take turns with the room.
    let rollouts = each(|demand| demand.surge).zip(each(|demand| demand.stopping));
    let (surge, stopping) = rollouts.max_by(|a, b| (a.0 + a.1).total_cmp(&(b.0 + b.1))).unwrap_or_default();
    if !is_sized || measure.is_count() {
        let running: f64 = counted().flat_map(|demand| &demand.running).map(|pod| measure.of(pod)).sum();
        steady += (quota.used.get(entry).unwrap_or(&0.0) - running.max(steady + jobs)).max(0.0);
    }
    let growth = if measure.is_count() { (steady * GROWTH).floor() } else { steady * GROWTH };
    let pods = counted().map(|demand| demand.steady + demand.batch).sum::<usize>().max(1);
    let usual_size = (steady + jobs) / pods as f64;
    let parts = BTreeMap::from([
        (QuotaPart::Steady, steady),
        (QuotaPart::HpaMaxima, each(|demand| demand.scaled - demand.steady).sum()),
        (QuotaPart::PastReplicas, each(|demand| demand.most - demand.scaled).sum()),
        (QuotaPart::Deleted, deleted.map_or(0.0, |deleted| deleted.room(measure, usual_size))),
        (QuotaPart::Surge, surge),
        (QuotaPart::Stopping, stopping),
        (QuotaPart::Jobs, jobs),
        (QuotaPart::Growth, growth),
    ]);
    let in_use = quota.used.get(entry).filter(|_| !is_sized).unwrap_or(&0.0);
    let (hard, quantity) = measure.rounded(parts.values().sum::<f64>().max(*in_use));
    QuotaLine { entry: entry.into(), parts, hard, quantity }
}
