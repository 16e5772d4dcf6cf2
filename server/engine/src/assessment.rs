//! A whole workload's advice, and what it adds up to.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_model::{
    Advice, Amount, Basis, ContainerRole, Notice, NoticeCode, Resources, Severity, Term, Totals, WorkloadRow,
};

use crate::inventory::{Container, Inventory, PodShape, Workload};
use crate::sizing::{Horizon, Sizer, Subject};
use crate::stats::{known, mean, peak};
use crate::time::{SLOTS_PER_HOUR, Slot};
use crate::usage::{Column, PodSummary, Usage};

/// The long term's usage of each of a workload's containers, by name.
pub type WorkloadUsage = BTreeMap<String, Usage>;

#[derive(Debug, Clone, Default)]
pub struct Assessment {
    pub containers: Vec<(Container, BTreeMap<Basis, Advice>)>,
    /// The `follow` model's CPU request of each container, with its reason.
    pub coming_hour: BTreeMap<String, (f64, String)>,
    pub rows: BTreeMap<Basis, WorkloadRow>,
    /// How many pods a saving counts for, over the long term.
    pub weight: f64,
    /// The last slot in which each container has usage.
    pub newest: BTreeMap<String, Slot>,
    /// What each running pod used in the last hour that was read. Empty where that is unknown.
    pub recent: BTreeMap<String, Amount>,
    /// The most pods that reported in one slot.
    pub most_pods: usize,
}

impl Assessment {
    pub fn new(inventory: &Inventory, workload: &Workload, usage: &WorkloadUsage, horizon: &Horizon) -> Self {
        let unknown = Usage::unknown(horizon.window(Term::Long));
        let mut coming_hour = BTreeMap::new();
        let containers = workload.containers().iter().map(|container| {
            let usage = usage.get(&container.name).unwrap_or(&unknown);
            let subject = Subject { inventory, workload, container, usage, horizon };
            let sizer = Sizer::new(&subject);
            coming_hour.extend(sizer.coming_hour().map(|request| (container.name.clone(), request)));
            (container.clone(), sizer.advise_on_every_basis())
        });
        let containers = containers.collect();
        let weight = weighted_pods(workload, usage, &horizon.window(Term::Long)).iter().map(|(_, weight)| weight).sum();
        let newest =
            usage.iter().filter_map(|(name, own)| Some((name.clone(), own.points(Column::MemoryMax).next_back()?.0)));
        let read_until = horizon.window(Term::Long).end;
        let mut assessment = Self {
            containers,
            coming_hour,
            rows: BTreeMap::new(),
            weight,
            newest: newest.collect(),
            recent: by_pod(workload, usage, &(read_until - SLOTS_PER_HOUR..read_until)),
            most_pods: usage.values().filter_map(|own| peak(own.column(Column::Pods))).fold(0.0, f64::max) as usize,
        };
        for &term in Term::ALL {
            let load = Load::of(workload, usage, &horizon.window(term));
            for basis in Basis::all().filter(|basis| basis.term == term) {
                assessment.rows.insert(basis, assessment.row(workload, &load, basis));
            }
        }
        assessment
    }

    pub fn on(&self, basis: Basis) -> impl Iterator<Item = (&Container, &Advice)> {
        self.containers.iter().map(move |(container, advice)| (container, &advice[&basis]))
    }

    /// The recommendation, or where there is none what the container has.
    pub fn sized(&self, basis: Basis, container: &Container) -> Resources {
        let advice = self.on(basis).find(|(advised, _)| advised.name == container.name);
        advice.and_then(|(_, advice)| advice.recommended).unwrap_or(container.resources)
    }

    fn row(&self, workload: &Workload, load: &Load, basis: Basis) -> WorkloadRow {
        let notices = || self.on(basis).flat_map(|(_, advice)| &advice.notices);
        let risks = notices().filter(|notice| notice.code.is_risk() && notice.severity > Severity::Info);
        let long_running = || self.on(basis).filter(|(container, _)| container.role != ContainerRole::Init);
        let declines = long_running().flat_map(|(_, advice)| &advice.notices).filter(|notice| {
            matches!(
                notice.code,
                NoticeCode::HistoryIncomplete | NoticeCode::InsufficientData | NoticeCode::RunsTooShort
            )
        });
        let advised = long_running().any(|(_, advice)| advice.recommended.is_some());
        WorkloadRow {
            id: workload.id.clone(),
            pods: workload.active_pods().count() as u32,
            totals: load.totals(|container| self.sized(basis, container)),
            risk: risks.min_by_key(|notice| notice.rank()).cloned(),
            declined: declines.min_by_key(|notice| Notice::rank(notice)).filter(|_| !advised).cloned(),
        }
    }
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
    let pods: Vec<_> = workload.active_pods().filter(|pod| pod.node.is_some()).map(|pod| &pod.name).collect();
    let mut used = BTreeMap::<String, Amount>::new();
    let running = workload.containers().iter().filter(|container| container.role != ContainerRole::Init);
    for own in running.filter_map(|container| usage.get(&container.name)) {
        let [cores, bytes] = [Column::CpuMean, Column::MemoryMean].map(|column| mean(own.within(column, slots)));
        let (Some(cores), Some(bytes)) = (cores, bytes) else { continue };
        let summaries: BTreeMap<_, _> = own.pods_since(slots.start).collect();
        let shares = |peak_of: fn(&PodSummary) -> Option<f64>| {
            let peaks: Vec<_> =
                pods.iter().map(|pod| summaries.get(pod).and_then(|own| peak_of(own)).unwrap_or(f64::NAN)).collect();
            let usual = mean(&peaks).unwrap_or(0.0);
            peaks.into_iter().map(move |peak| Some(peak / usual).filter(|share| share.is_finite()).unwrap_or(1.0))
        };
        for (pod, (cpu, memory)) in pods.iter().zip(shares(|own| own.cpu_peak).zip(shares(|own| own.memory_peak))) {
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
    let running = workload.containers().iter().filter(|container| container.role != ContainerRole::Init);
    running.filter_map(|container| usage.get(&container.name)).map(move |usage| usage.within(column, window))
}

/// A Job reserves room only while it runs, so it counts by its average number of pods.
fn weighted_pods<'a>(workload: &'a Workload, usage: &WorkloadUsage, window: &Range<Slot>) -> Vec<(&'a PodShape, f64)> {
    match workload.shape() {
        Some(shape) if workload.runs_to_completion() => {
            let average = |counts: &[f64]| known(counts).sum::<f64>() / counts.len().max(1) as f64;
            vec![(shape, columns(workload, usage, Column::Pods, window).map(average).fold(0.0, f64::max))]
        }
        _ => workload.active_pods().map(|pod| (&pod.shape, 1.0)).collect(),
    }
}

/// Adds all pods' CPU and memory in each slot of `window` to `totals`, in which NaN is unknown.
pub fn add_usage(totals: &mut [Vec<f64>; 2], usage: &WorkloadUsage, window: &Range<Slot>) {
    for (totals, column) in totals.iter_mut().zip([Column::CpuMean, Column::MemoryMean]) {
        totals.resize(window.clone().count(), f64::NAN);
        for own in usage.values() {
            let each = own.within(column, window).iter().zip(own.within(Column::Pods, window));
            for (total, used) in
                totals.iter_mut().zip(each.map(|(mean, pods)| mean * pods)).filter(|own| !own.1.is_nan())
            {
                *total = total.max(0.0) + used;
            }
        }
    }
}
