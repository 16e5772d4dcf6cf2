//! The evidence on a change's page: usage against the old and new values, and how it went after the write.

use std::ops::Range;

use plimsoll_common::{clock, internal};
use plimsoll_engine::inventory::Resource;
use plimsoll_engine::review::resources_of;
use plimsoll_engine::stats::{known, peak, percentile};
use plimsoll_engine::time::{Slot, slot_at};
use plimsoll_engine::usage::{Column, Usage};
use plimsoll_model::{AppResult, ItemUsage, ItemView, Term, format};
use plimsoll_usage::Instance;

use super::charts::{LevelNames, Plot};
use super::past::Past;

const OLD_AND_NEW: LevelNames = ["Old request", "Old limit", "New request", "New limit"];

/// `None` for an item that has no containers.
pub async fn of(instance: &Instance, item: &ItemView, term: Term) -> AppResult<Option<ItemUsage>> {
    if item.containers.is_empty() {
        return Ok(None);
    }
    let results = instance.results()?;
    let horizon = results.horizon(&item.workload.namespace);
    let written_at = item.trail.written_at.as_ref().map(clock::seconds).filter(|_| instance.is_live());
    let stored = horizon.window(Term::Long);
    let mut window = horizon.window(term);
    if let Some(written) = written_at.map(slot_at) {
        // As much before the write as the review saw.
        window.start = (written - (window.end - window.start)).clamp(stored.start, window.start);
    }
    let usage = instance.store.usage(&item.workload, &window).await.map_err(internal)?;
    let past = &Past::of_change(written_at);

    let mut shown = ItemUsage { workload: item.workload.clone(), charts: Vec::new(), before_and_after: Vec::new() };
    for edit in item.edits() {
        let container = &edit.container;
        let Some(usage) = usage.get(container) else { continue };
        let [current, recommended] = [&edit.before, &edit.after]
            .map(|quantities| results.inventory.admitted(&item.workload.namespace, resources_of(quantities)));
        for resource in Resource::BOTH {
            let window = window.clone();
            let plot = Plot { resource, container, usage, horizon: &horizon, window, past, current, recommended };
            let caption = format!("{container}: {}", resource.label());
            shown.charts.extend(plot.over_time(OLD_AND_NEW).map(|chart| (caption, chart)));
        }
        if let Some(written) = written_at.map(slot_at).filter(|written| *written > window.start) {
            let after = (written + 1).min(window.end)..window.end;
            shown.before_and_after.extend(compare(container, usage, [window.start..written.min(window.end), after]));
        }
    }
    Ok(Some(shown))
}

fn compare(container: &str, usage: &Usage, sides: [Range<Slot>; 2]) -> Vec<[String; 3]> {
    type Figure = fn(&[f64]) -> Option<String>;
    let count: Figure = |values| Some(format::decimal(known(values).sum(), 0));
    let figures: [(&str, Column, Figure); 5] = [
        ("CPU, 95th percentile", Column::CpuMax, |values| percentile(values, 95).map(format::cpu)),
        ("worst throttling", Column::Throttled, |values| peak(values).map(format::percent)),
        ("memory peak", Column::MemoryMax, |values| peak(values).map(format::bytes)),
        ("OOM kills", Column::OomKills, count),
        ("restarts", Column::Restarts, count),
    ];
    let row = |(name, column, figure): (&str, Column, Figure)| {
        let [before, after] = sides.each_ref().map(|slots| {
            // No kill in time that was not measured is no good news.
            let is_measured = peak(usage.within(Column::Pods, slots)).is_some();
            figure(usage.within(column, slots)).filter(|_| is_measured).unwrap_or_else(|| "unknown".into())
        });
        [format!("{container}: {name}"), before, after]
    };
    figures.into_iter().map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_without_usage_is_unknown_and_not_free_of_kills() {
        let mut usage = Usage::unknown(0..20);
        usage.raise(Column::Pods, &(0..10), 1.0);
        usage.raise(Column::OomKills, &(3..5), 1.0);
        assert_eq!(compare("app", &usage, [0..10, 10..20])[3], ["app: OOM kills", "2", "unknown"]);
    }
}
