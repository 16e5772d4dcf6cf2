//! Kruize's arithmetic on the intervals of one container or namespace.

use plimsoll_model::{MIB, Profile};

use crate::mig::MigCard;
use crate::pushed::{Aggregate, Interval, Metric};

/// What one interval contributes: CPU in cores, and memory in the answer's unit.
#[derive(Clone, Copy)]
pub struct Load {
    pub end: i64,
    pub length: i64,
    pub cpu: f64,
    pub cpu_floor: f64,
    pub memory: f64,
    pub memory_floor: f64,
    pub spike: f64,
    pub pods: f64,
}

/// Kruize's own percentile: the nearest index, with no interpolation. `sorted` is not empty.
pub fn percentile(sorted: &[f64], percent: f64) -> f64 {
    sorted[(percent / 100.0 * (sorted.len() - 1) as f64 + 0.5).floor() as usize]
}

pub fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

fn percent(profile: Profile) -> f64 {
    if profile == Profile::Cost { 60.0 } else { 98.0 }
}

fn smallest_positive(values: [f64; 3]) -> f64 {
    values.into_iter().filter(|&value| value > 0.0).reduce(f64::min).unwrap_or(0.0)
}

/// A metric in units of `scale` cores or bytes. Values in that unit already are not touched.
pub fn in_unit(interval: &Interval, subject: &str, metric: Metric, scale: f64) -> Option<Aggregate> {
    let (series, aggregate) = interval.find(subject, metric)?;
    Some(aggregate.times(metric.scale(&series.unit)? / scale))
}

/// The minimum, maximum, average and sum, with nought for what is missing.
fn figures(aggregate: Option<Aggregate>) -> [f64; 4] {
    let Aggregate { min, max, avg, sum } = aggregate.unwrap_or_default();
    [min, max, avg, sum].map(|value| value.unwrap_or(0.0))
}

pub fn load(interval: &Interval, subject: &str, memory_scale: f64) -> Load {
    let unscaled = |metric| figures(in_unit(interval, subject, metric, 1.0));
    let [cpu_min, cpu_max, cpu_avg, cpu_sum] = unscaled(Metric::CpuUsage);
    let [slowed_min, slowed_max, slowed_avg, slowed_sum] = unscaled(Metric::CpuThrottle);
    let [_, _, total_pods, _] = unscaled(Metric::TotalPods);
    let [[used_min, used_max, used_avg, used_sum], [rss_min, rss_max, ..]] = [Metric::MemoryUsage, Metric::MemoryRss]
        .map(|metric| figures(in_unit(interval, subject, metric, memory_scale)));
    let ratio = |sum: f64, avg: f64| Some(sum / avg).filter(|ratio| ratio.is_finite() && *ratio > 0.0);
    let peak = |max: f64, avg: f64| if max > 0.0 { max } else { avg };
    let pods = ratio(cpu_sum, cpu_avg).or(ratio(used_sum, used_avg)).filter(|_| !subject.is_empty());

    let total = peak(cpu_max, cpu_avg) + peak(slowed_max, slowed_avg);
    let cpu_each = pods.filter(|_| total >= 1.0).map_or(0.0, |pods| (cpu_sum + slowed_sum) / pods);
    let memory_each = pods.map_or(0.0, |pods| used_sum / pods);
    let memory = used_max.max(memory_each);
    Load {
        end: interval.end,
        length: interval.end - interval.start,
        cpu: total.max(cpu_each),
        cpu_floor: smallest_positive([cpu_each, total, cpu_min + slowed_min]),
        memory,
        memory_floor: smallest_positive([memory_each, memory, used_min]),
        spike: (used_max - used_min).ceil().max((rss_max - rss_min).ceil()),
        pods: if subject.is_empty() { total_pods } else { ratio(cpu_sum, cpu_avg).unwrap_or(0.0) }.ceil(),
    }
}

pub fn highest(loads: &[Load], value: impl Fn(&Load) -> f64) -> f64 {
    loads.iter().map(value).fold(0.0, f64::max)
}

pub fn cpu(loads: &[Load], profile: Profile) -> f64 {
    match highest(loads, |load| load.cpu) {
        peak if peak < 1.0 => peak,
        _ => percentile(&sorted(loads.iter().map(|load| load.cpu)), percent(profile)),
    }
}

pub fn memory(loads: &[Load]) -> f64 {
    let peak = highest(loads, |load| load.memory);
    (1.2 * peak).min(peak + 1.05 * highest(loads, |load| load.spike))
}

/// The lowest floor, the quartiles and the highest peak.
pub fn five_figures(loads: &[Load], peak: impl Fn(&Load) -> f64, floor: impl Fn(&Load) -> f64) -> [f64; 5] {
    let peaks = sorted(loads.iter().map(peak));
    let [q1, median, q3, max] = [25.0, 50.0, 75.0, 100.0].map(|percent| percentile(&peaks, percent));
    [loads.iter().map(floor).fold(f64::MAX, f64::min), q1, median, q3, max]
}

pub enum Gpu {
    Unused,
    Unsupported,
    Profile(&'static str),
}

pub fn gpu(intervals: &[Interval], subject: &str, profile: Profile) -> Gpu {
    let measures = intervals
        .iter()
        .flat_map(|interval| &interval.measures)
        .filter(|(series, _)| series.card.is_some() && series.subject == subject);
    let measures: Vec<_> = measures.collect();
    let Some(model) =
        measures.last().and_then(|(series, _)| series.card.as_ref()).map(|card| card.model.to_uppercase())
    else {
        return Gpu::Unused;
    };
    if !["A100", "H100", "H200"].iter().any(|family| model.contains(family)) {
        return Gpu::Unsupported;
    }
    // Kruize knows a card only by a size in its name.
    let Some(card) = MigCard::named(&model).filter(|mig_card| !mig_card.words.contains(&"PCIE")) else {
        return Gpu::Unused;
    };
    let mut compute = Vec::new();
    let mut memory = Vec::new();
    for (series, peak) in
        measures.into_iter().filter_map(|(series, aggregate)| Some((series, aggregate.max.filter(|&max| max > 0.0)?)))
    {
        match series.metric {
            Metric::GpuCore => compute.push(peak),
            Metric::GpuMemory => memory.push(peak),
            _ => {
                let mib = peak * series.metric.scale(&series.unit).map_or(1.0, |bytes| bytes / MIB);
                memory.extend((mib > 100.0).then(|| mib / (f64::from(card.nominal_gb) * 1024.0) * 100.0));
            }
        }
    }
    let need = |list: &[f64]| {
        if list.is_empty() {
            0.0
        } else {
            (percentile(&sorted(list.iter().copied()), percent(profile)) / 100.0).min(1.0)
        }
    };
    let fitting = card.covering(need(&compute), need(&memory)).filter(|_| !(compute.is_empty() && memory.is_empty()));
    fitting.map_or(Gpu::Unused, |fitting| Gpu::Profile(fitting.name))
}
