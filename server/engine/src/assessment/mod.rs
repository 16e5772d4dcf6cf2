//! A whole workload's advice, and what it adds up to.

mod kept;
mod together;

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_model::{Advice, Amount, Basis, ContainerRole, Notice, Resources, Severity, Term, Totals, WorkloadRow};
use serde::{Deserialize, Serialize};

pub use self::kept::Kept;
#[cfg(test)]
pub(crate) use self::kept::after_keeping;
use crate::hpa::{HpaAssessment, MaySearch, Scaled};
use crate::inventory::{Container, Inventory, PodShape, SizingRules, Workload};
use crate::peak_use::PeakUse;
use crate::runtime::Tuner;
use crate::sizing::admission::Admission;
use crate::sizing::{Guidance, Horizon, Sizer, Subject};
use crate::stats::{known, mean, peak};
use crate::time::{SLOTS_PER_HOUR, Slot};
use crate::usage::{Column, PodSummary, Usage, WorkloadUsage};

/// More pods than this for fewer slots are a rollout's, and not replicas.
const LASTING_SLOTS: usize = 3;

/// What is skipped here is held apart by [`Kept`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Assessment {
    pub containers: Vec<(Container, BTreeMap<Basis, Advice>)>,
    /// Set where an HPA scales it on CPU.
    pub hpa: Option<Box<HpaAssessment>>,
    /// By container.
    pub guidance: BTreeMap<String, Guidance>,
    /// What a container would be advised if its quotas had room, where they do not.
    pub beyond_quota: BTreeMap<(Basis, String), Advice>,
    #[serde(skip)]
    pub rows: BTreeMap<Basis, WorkloadRow>,
    /// How many pods a saving counts for.
    pub weights: BTreeMap<Term, f64>,
    /// The last slot in which each container has usage.
    pub newest: BTreeMap<String, Slot>,
    /// What each running pod used in the last hour that was read. Empty where that is unknown.
    #[serde(skip)]
    pub recent: BTreeMap<String, Amount>,
    /// The most pods that reported in one slot.
    pub most_pods: usize,
    /// The most that did for a quarter of an hour.
    pub most_replicas: usize,
    #[serde(skip)]
    pub peak_use: PeakUse,
    /// Whether a hole or damage may hide what it used.
    pub has_hole: bool,
    #[serde(skip)]
    pub(crate) rules: SizingRules,
}

impl Assessment {
    pub fn new(inventory: &Inventory, workload: &Workload, usage: &WorkloadUsage, horizon: &Horizon) -> Self {
        Self::after(None, &|| true, inventory, workload, usage, horizon)
    }

    /// The same, but takes over what is slow to work out from an `earlier` one, where that still holds.
    pub fn after<'a>(
        earlier: Option<&Self>,
        may_search: MaySearch,
        inventory: &Inventory,
        workload: &'a Workload,
        usage: &WorkloadUsage,
        horizon: &Horizon,
    ) -> Self {
        let unknown = Usage::unknown(horizon.window(Term::Long));
        let containers: Vec<_> = workload.containers().collect();
        let subject = |&container: &&'a Container| Subject {
            inventory,
            workload,
            container,
            usage: usage.get(&container.name).unwrap_or(&unknown),
            horizon,
        };
        let subjects: Vec<_> = containers.iter().map(subject).collect();
        let sizers: Vec<_> = subjects.iter().map(Sizer::new).collect();
        let names = containers.iter().map(|container| container.name.clone());
        let pod_counts = || usage.values().map(|usage| usage.column(Column::Pods));

        let newest = usage
            .iter()
            .filter_map(|(name, usage)| Some((name.clone(), usage.points(Column::MemoryMax).next_back()?.0)));
        let read_until = horizon.window(Term::Long).end;
        let mut assessment = Self {
            containers: containers.iter().map(|&container| (container.clone(), BTreeMap::new())).collect(),
            guidance: names.zip(sizers.iter().map(Sizer::guidance)).collect(),
            hpa: None,
            rules: workload.rules.clone(),
            beyond_quota: BTreeMap::new(),
            rows: BTreeMap::new(),
            weights: BTreeMap::new(),
            newest: newest.collect(),
            recent: by_pod(workload, usage, &(read_until - SLOTS_PER_HOUR..read_until)),
            most_pods: pod_counts().filter_map(peak).fold(0.0, f64::max) as usize,
            most_replicas: pod_counts().map(most_that_lasted).fold(0.0, f64::max) as usize,
            peak_use: PeakUse::of(workload, usage),
            has_hole: !horizon.holes.is_empty() || usage.values().any(|usage| usage.is_damaged),
        };
        for basis in Basis::all() {
            assessment.advise(inventory, workload, &containers, &sizers, basis);
        }
        for (subject, (_, by_basis)) in subjects.iter().zip(&mut assessment.containers) {
            let Some(tuner) = Tuner::new(subject) else { continue };
            for (basis, advice) in by_basis {
                tuner.tune(workload.rules.profile(basis.profile), advice);
            }
        }
        match Scaled::of(inventory, workload, usage, horizon) {
            Some(scaled) => assessment.assess_hpa(&scaled, earlier, may_search),
            None => assessment.suggest_hpa(inventory, workload, usage),
        }
        for &term in Term::ALL {
            let load = Load::of(workload, usage, &horizon.window(term));
            assessment.weights.insert(term, load.pods.iter().map(|(_, weight)| weight).sum());
            for basis in Basis::all().filter(|basis| basis.term == term) {
                assessment.rows.insert(basis, assessment.row(workload, &sizers, &load, basis));
            }
        }
        assessment
    }

    fn advise(
        &mut self,
        inventory: &Inventory,
        workload: &Workload,
        containers: &[&Container],
        sizers: &[Sizer],
        basis: Basis,
    ) {
        let mut advice: Vec<_> = sizers.iter().map(|sizer| sizer.advise(basis)).collect();
        let for_each_pod = |advice: &mut [Advice], step: fn(&mut Admission)| {
            for pod in workload.shapes() {
                step(&mut Admission { inventory, workload, pod, containers, advice });
            }
        };
        for_each_pod(&mut advice, |admission| admission.meet_pod_ranges());
        let needed = inventory.quotas_in(&workload.id.namespace).next().map(|_| advice.clone());
        for_each_pod(&mut advice, |admission| admission.meet_quotas());
        for_each_pod(&mut advice, |admission| admission.decline_if_refused());
        for ((needed, given), container) in needed.into_iter().flatten().zip(&advice).zip(containers) {
            if needed.recommended != given.recommended {
                self.beyond_quota.insert((basis, container.name.clone()), needed);
            }
        }
        for ((mut advice, sizer), (_, by_basis)) in advice.into_iter().zip(sizers).zip(&mut self.containers) {
            sizer.conclude(basis, &mut advice);
            by_basis.insert(basis, advice);
        }
    }

    /// A container's advice, as it would be if its quotas had room.
    pub fn needed(&self, basis: Basis, container: &str) -> Option<&Advice> {
        self.beyond_quota.get(&(basis, container.to_owned())).or(self.advice_of(basis, container))
    }

    pub fn on(&self, basis: Basis) -> impl Iterator<Item = (&Container, &Advice)> {
        self.containers.iter().map(move |(container, advice)| (container, &advice[&basis]))
    }

    pub fn advice_of(&self, basis: Basis, container: &str) -> Option<&Advice> {
        self.on(basis).find(|(other, _)| other.name == container).map(|(_, advice)| advice)
    }

    /// A row's totals, with other values in place of the recommendation.
    pub fn totals_with(
        &self,
        workload: &Workload,
        basis: Basis,
        sized: impl Fn(&Container) -> Resources + Copy,
    ) -> Totals {
        let pods = pods_weighing(workload, || self.weights[&basis.term]);
        Load { pods, used: self.rows[&basis].totals.used }.totals(sized)
    }

    fn row(&self, workload: &Workload, sizers: &[Sizer], load: &Load, basis: Basis) -> WorkloadRow {
        let notices = || self.on(basis).flat_map(|(_, advice)| &advice.notices);
        let risks = notices().filter(|notice| notice.code.is_risk() && notice.severity > Severity::Info);
        let long_running = || self.on(basis).filter(|(container, _)| container.role != ContainerRole::Init);
        let declines = long_running().flat_map(|(_, advice)| &advice.notices).filter(|notice| notice.code.is_decline());
        let advised = long_running().any(|(_, advice)| advice.recommended.is_some());
        let totals = load.totals(|container| self.sized(basis, container));
        WorkloadRow {
            held_back: self.held_back(basis, sizers, self.weights[&basis.term]),
            snoozed: None,
            id: workload.id.clone(),
            pods: workload.active_pods().count() as u32,
            totals: Totals { recommended: totals.recommended * self.pod_share(basis.profile), ..totals },
            risk: risks.min_by_key(|notice| notice.rank()).cloned(),
            declined: declines.min_by_key(|notice| Notice::rank(notice)).filter(|_| !advised).cloned(),
        }
    }
}

fn most_that_lasted(pods: &[f64]) -> f64 {
    let least = |slots: &[f64]| slots.iter().fold(f64::MAX, |least, count| least.min(count.max(0.0)));
    pods.windows(LASTING_SLOTS).map(least).fold(0.0, f64::max)
}

/// A workload's pods during one term, each with its weight, and what they used together.
struct Load<'a> {
    pods: Vec<(&'a PodShape, f64)>,
    used: Option<Amount>,
}

impl<'a> Load<'a> {
    fn of(workload: &'a Workload, usage: &WorkloadUsage, window: &Range<Slot>) -> Self {
        let pods = weighted_pods(workload, usage, window);
        let used_by_a_pod = |column| columns(workload, usage, column, window).filter_map(mean).reduce(|a, b| a + b);
        let count: f64 = pods.iter().map(|(_, weight)| weight).sum();
        let used = used_by_a_pod(Column::CpuMean).zip(used_by_a_pod(Column::MemoryMean));
        Self { pods, used: used.map(|(cores, bytes)| Amount { cores, bytes } * count) }
    }

    fn totals(&self, recommended: impl Fn(&Container) -> Resources + Copy) -> Totals {
        Totals {
            requested: self.pods.iter().map(|&(shape, weight)| shape.requests() * weight).sum(),
            recommended: self.pods.iter().map(|&(shape, weight)| shape.effective_requests(recommended) * weight).sum(),
            used: self.used,
        }
    }
}

/// Only the mean over pods is stored, so it is shared out by each pod's peak.
pub fn by_pod(workload: &Workload, usage: &WorkloadUsage, slots: &Range<Slot>) -> BTreeMap<String, Amount> {
    let mut used = BTreeMap::<String, Amount>::new();
    let running = workload.containers().filter(|container| container.role != ContainerRole::Init);
    for (name, container_usage) in running.filter_map(|container| usage.get_key_value(&container.name)) {
        let placed = workload.active_pods().filter(|pod| pod.node.is_some() && pod.shape.container(name).is_some());
        let pods: Vec<_> = placed.map(|pod| &pod.name).collect();
        let [cores, bytes] =
            [Column::CpuMean, Column::MemoryMean].map(|column| mean(container_usage.within(column, slots)));
        let (Some(cores), Some(bytes)) = (cores, bytes) else { continue };
        let summaries: BTreeMap<_, _> = container_usage.pods_since(slots.start).collect();
        let shares = |peak_of: fn(&PodSummary) -> Option<f64>| {
            let peaks: Vec<_> = pods
                .iter()
                .map(|pod| summaries.get(pod).and_then(|pod_summary| peak_of(pod_summary)).unwrap_or(f64::NAN))
                .collect();
            let usual = mean(&peaks).unwrap_or(0.0);
            peaks.into_iter().map(move |peak| Some(peak / usual).filter(|share| share.is_finite()).unwrap_or(1.0))
        };
        for (pod, (cpu, memory)) in pods
            .iter()
            .zip(shares(|pod_summary| pod_summary.cpu_peak).zip(shares(|pod_summary| pod_summary.memory_peak)))
        {
            let total = used.entry(pod.to_string()).or_default();
            *total = *total + Amount { cores: cores * cpu, bytes: bytes * memory };
        }
    }
    used
}

/// One column of each container that keeps running.
fn columns<'a>(
    workload: &'a Workload,
    usage: &'a WorkloadUsage,
    column: Column,
    window: &'a Range<Slot>,
) -> impl Iterator<Item = &'a [f64]> {
    let running = workload.containers().filter(|container| container.role != ContainerRole::Init);
    running.filter_map(|container| usage.get(&container.name)).map(move |usage| usage.within(column, window))
}

/// A Job reserves room only while it runs, so it counts by its average number of pods.
fn weighted_pods<'a>(workload: &'a Workload, usage: &WorkloadUsage, window: &Range<Slot>) -> Vec<(&'a PodShape, f64)> {
    let average = |counts: &[f64]| known(counts).sum::<f64>() / counts.len().max(1) as f64;
    pods_weighing(workload, || columns(workload, usage, Column::Pods, window).map(average).fold(0.0, f64::max))
}

fn pods_weighing(workload: &Workload, job_weight: impl FnOnce() -> f64) -> Vec<(&PodShape, f64)> {
    match workload.shape() {
        Some(shape) if workload.runs_to_completion() => vec![(shape, job_weight())],
        _ => workload.active_pods().map(|pod| (&pod.shape, 1.0)).collect(),
    }
}

/// Adds all pods' CPU and memory in each slot of `window` to `totals`, in which NaN is unknown.
pub fn add_usage(totals: &mut [Vec<f64>; 2], usage: &WorkloadUsage, window: &Range<Slot>) {
    for (totals, column) in totals.iter_mut().zip([Column::CpuMean, Column::MemoryMean]) {
        totals.resize(window.clone().count(), f64::NAN);
        for container_usage in usage.values() {
            let each = container_usage.within(column, window).iter().zip(container_usage.within(Column::Pods, window));
            for (total, used) in
                totals.iter_mut().zip(each.map(|(mean, pods)| mean * pods)).filter(|(_, used)| !used.is_nan())
            {
                *total = total.max(0.0) + used;
            }
        }
    }
}
