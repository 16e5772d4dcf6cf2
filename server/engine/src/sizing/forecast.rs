//! The `follow` model: the CPU that the coming hour needs.

use plimsoll_model::format;

use super::Subject;
use super::draft::Setting;
use crate::stats::{larger, peak, percentile};
use crate::time::{SLOTS_PER_DAY, SLOTS_PER_HOUR};
use crate::usage::Column;

const LAST_HOUR_MARGIN: f64 = 1.06;
/// The share of the last six hours' median that a lull keeps.
const LULL_FLOOR: f64 = 0.8;
/// How far the request reaches towards the last day's bursts, so that the margin follows how bursty a pod is.
const BURST_REACH: f64 = 0.2;
const LEAST_MARGIN: f64 = 0.005;
const HOURS_AHEAD: i64 = 2;

pub fn coming_hour(subject: &Subject) -> Option<Setting> {
    let end = subject.usage.slots().end;
    let cpu = |from: i64, hours: i64| subject.usage.within(Column::CpuMax, &(from..from + hours * SLOTS_PER_HOUR));
    let last = |hours: i64, percent| percentile(cpu(end - hours * SLOTS_PER_HOUR, hours), percent);
    let lately = last(1, 90).filter(|_| !subject.is_sized_by_run())?;
    let peaks: Vec<_> = (1..=7).filter_map(|days| peak(cpu(end - days * SLOTS_PER_DAY, HOURS_AHEAD))).collect();
    let usually = percentile(&peaks, 50);
    let demand = larger(usually, last(6, 50).map(|median| median * LULL_FLOOR))?.max(lately * LAST_HOUR_MARGIN);
    let cores = demand + BURST_REACH * (last(24, 99)? - demand).max(0.0) + LEAST_MARGIN;
    let usually = usually.map(|cores| format!(", and the next two usually peak at {}", format::cpu(cores)));
    let reason = format!("The last hour took {}{}.", format::cpu(lately), usually.unwrap_or_default());
    Some(Setting::new(Some((cores * 1000.0).ceil().max(10.0) / 1000.0), reason))
}
