//! The `follow` model: the CPU that the coming hour needs.

use std::ops::Range;

use plimsoll_model::format;

use super::Subject;
use super::draft::Setting;
use crate::stats::{peak, percentile};
use crate::time::SLOTS_PER_HOUR;
use crate::usage::Column;

const LAST_HOUR_MARGIN: f64 = 1.05;
const USUAL_MARGIN: f64 = 1.03;
/// The weight of the next three hours beside the next one, since a move has to last.
const LATER_WEIGHT: f64 = 0.35;
/// How much of the last hour's shortfall against its usual peak is expected to go on.
const QUIET_CARRY: f64 = 0.7;
/// How far the request reaches towards the last day's bursts, so that the margin follows how bursty a pod is.
const BURST_REACH: f64 = 0.32;
const BURST_ROOT_REACH: f64 = 0.02;
const LEAST_MARGIN: f64 = 0.003;

pub fn coming_hour(subject: &Subject) -> Option<Setting> {
    let end = subject.usage.slots().end;
    let cpu = |hours: Range<i64>| {
        subject.usage.within(Column::CpuMax, &(end + hours.start * SLOTS_PER_HOUR..end + hours.end * SLOTS_PER_HOUR))
    };
    let usual_peak = |hours: Range<i64>| {
        let peaks: Vec<_> =
            (1..=7).filter_map(|days| peak(cpu(hours.start - 24 * days..hours.end - 24 * days))).collect();
        percentile(&peaks, 50)
    };
    let last_peak = peak(cpu(-1..0)).filter(|_| !subject.is_sized_by_run())?;
    let lately = last_peak.midpoint(percentile(cpu(-1..0), 90)?);
    let quiet = usual_peak(-1..0).map_or(0.0, |usual| (usual - last_peak).max(0.0));
    let usually = usual_peak(0..1).zip(usual_peak(0..3)).map(|(next, later)| next + LATER_WEIGHT * (later - next));
    let expected = usually.map_or(0.0, |cores| (cores - QUIET_CARRY * quiet) * USUAL_MARGIN);
    let demand = expected.max(lately * LAST_HOUR_MARGIN);
    let bursts = (percentile(cpu(-24..0), 99)? - demand).max(0.0);
    let cores = demand + BURST_REACH * bursts + BURST_ROOT_REACH * bursts.sqrt() + LEAST_MARGIN;
    let usually = usually.map(|cores| format!(", and the next usually peak at {}", format::cpu(cores)));
    let reason = format!("The last hour took {}{}.", format::cpu(lately), usually.unwrap_or_default());
    Some(Setting::new(Some((cores * 1000.0 - 1e-6).ceil().max(10.0) / 1000.0), reason))
}
