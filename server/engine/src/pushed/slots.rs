//! Between pushed intervals and five-minute slots, so that either model can read either kind of usage.

use std::collections::BTreeMap;

use plimsoll_model::{ContainerRole, Resources, Term, WorkloadId};

use super::{Aggregate, Interval, Metric, Series, subjects};
use crate::assessment::Assessment;
use crate::inventory::{Container, Inventory, Pod, PodShape, Workload};
use crate::sizing::Horizon;
use crate::stats::{known, mean, peak};
use crate::time::{Slot, overlap, slot_at, slot_start};
use crate::usage::{Column, Usage, WorkloadUsage};

/// Far more than any workload has; it bounds what a wrong `sum` can cost.
const MOST_PODS: f64 = 5000.0;

/// Pushed usage in the shape of a workload in a cluster of its own, as of its newest interval.
pub struct AsCollected {
    pub inventory: Inventory,
    pub workload: Workload,
    pub usage: WorkloadUsage,
    pub horizon: Horizon,
    pub assessment: Assessment,
}

/// `intervals` are in the order of their ends.
pub fn as_collected(id: &WorkloadId, intervals: &[Interval], long_term_days: u32) -> Option<AsCollected> {
    let now = intervals.last()?.end.div_euclid(1000);
    let horizon = Horizon::whole(now, long_term_days, slot_at(now) + 1);
    let window = horizon.window(Term::Long);
    let mut usage = WorkloadUsage::new();
    let mut containers = Vec::new();
    let mut pods = 1.0f64;
    for subject in subjects(intervals) {
        let name = if subject.is_empty() { &id.namespace } else { subject };
        let container_usage = usage.entry(name.into()).or_insert_with(|| Usage::unknown(window.clone()));
        for interval in intervals {
            let value = |metric| interval.value(subject, metric).unwrap_or_default();
            let cpu = value(Metric::CpuUsage);
            let memory = value(Metric::MemoryUsage);
            let throttle = value(Metric::CpuThrottle);
            let columns = [
                (Column::Pods, cpu.pods().or(memory.pods()).or(cpu.avg.map(|_| 1.0))),
                (Column::CpuMean, cpu.avg),
                (Column::CpuMax, cpu.max.or(cpu.avg)),
                // Seconds throttled in a second are no more than the share of periods that were throttled.
                (Column::Throttled, throttle.max.or(throttle.avg).map(|seconds| seconds.min(1.0))),
                (Column::CpuLimit, value(Metric::CpuLimit).avg),
                (Column::MemoryMin, memory.min),
                (Column::MemoryMean, memory.avg),
                (Column::MemoryMax, memory.max.or(memory.avg)),
            ];
            let last = slot_at(interval.end.div_euclid(1000));
            let slots = overlap(&(slot_at(interval.start.div_euclid(1000) + 1).min(last)..last + 1), &window);
            for (column, value) in columns.into_iter().filter_map(|(column, value)| Some((column, value?))) {
                container_usage.raise(column, &slots, value);
            }
        }
        let newest = intervals.iter().rfind(|interval| interval.has(subject))?;
        let set = |metric| {
            newest
                .value(subject, metric)
                .and_then(|aggregate| aggregate.avg.or(aggregate.sum))
                .filter(|&value| value > 0.0)
        };
        let resources = Resources {
            cpu_request_cores: set(Metric::CpuRequest),
            cpu_limit_cores: set(Metric::CpuLimit),
            memory_request_bytes: set(Metric::MemoryRequest).map(|bytes| bytes.round() as u64),
            memory_limit_bytes: set(Metric::MemoryLimit).map(|bytes| bytes.round() as u64),
        };
        pods = pods.max(newest.value(subject, Metric::CpuUsage).and_then(|cpu| cpu.pods()).unwrap_or(1.0));
        containers.push(Container::new(name, ContainerRole::App, resources));
    }
    let pod = Pod { shape: PodShape { containers, ..PodShape::default() }, ..Pod::default() };
    let workload =
        Workload { id: id.clone(), pods: vec![pod; pods.round().min(MOST_PODS) as usize], ..Workload::default() };
    let inventory = Inventory { autoscalers: Some(Default::default()), ..Inventory::default() };
    let assessment = Assessment::new(&inventory, &workload, &usage, &horizon);
    Some(AsCollected { inventory, workload, usage, horizon, assessment })
}

/// Collected usage as intervals of `length` slots that end with it. Several parts are added up, for a namespace.
pub fn from_collected(subject: &str, parts: &[(&Usage, Resources)], length: usize) -> Vec<Interval> {
    let metrics = [
        Metric::CpuUsage,
        Metric::MemoryUsage,
        Metric::CpuRequest,
        Metric::CpuLimit,
        Metric::MemoryRequest,
        Metric::MemoryLimit,
    ];
    let series = metrics.map(|metric| Series::new(subject, metric, if metric.is_cpu() { "cores" } else { "bytes" }));
    let Some(slots) = parts.first().map(|(usage, _)| usage.slots()) else { return Vec::new() };
    let intervals = (slots.start + 1..slots.end + 1).rev().step_by(length).filter_map(|end| {
        let slots = end - length as Slot..end;
        let mut totals = BTreeMap::<usize, Aggregate>::new();
        for (usage, resources) in parts {
            let within = |column| usage.within(column, &slots);
            let Some(pods) = mean(within(Column::Pods)) else { continue };
            let measured = |low, middle, high| {
                let avg = mean(within(middle));
                Some(Aggregate {
                    min: known(within(low)).reduce(f64::min),
                    max: peak(within(high)),
                    avg,
                    sum: Some(avg? * pods),
                })
            };
            let set = |value: Option<f64>| value.map(|value| Aggregate::uniform(value, pods));
            let aggregates = [
                measured(Column::CpuMean, Column::CpuMean, Column::CpuMax),
                measured(Column::MemoryMin, Column::MemoryMean, Column::MemoryMax),
                set(resources.cpu_request_cores),
                set(resources.cpu_limit_cores),
                set(resources.memory_request()),
                set(resources.memory_limit()),
            ];
            for (index, aggregate) in
                aggregates.into_iter().enumerate().filter_map(|(index, aggregate)| Some((index, aggregate?)))
            {
                let total = totals.entry(index).or_default();
                let add = |total: Option<f64>, value: Option<f64>| Some(total.unwrap_or(0.0) + value? * pods);
                *total = match subject {
                    "" => Aggregate {
                        min: add(total.min, aggregate.min),
                        max: add(total.max, aggregate.max),
                        avg: add(total.avg, aggregate.avg),
                        sum: add(total.sum, aggregate.avg),
                    },
                    _ => aggregate,
                };
            }
        }
        let measures: Vec<_> =
            totals.into_iter().map(|(index, aggregate)| (series[index].clone(), aggregate)).collect();
        (!measures.is_empty()).then(|| Interval {
            start: slot_start(slots.start) * 1000,
            end: slot_start(end) * 1000,
            measures,
        })
    });
    let mut intervals: Vec<_> = intervals.collect();
    intervals.reverse();
    intervals
}
