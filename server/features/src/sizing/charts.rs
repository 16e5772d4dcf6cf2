//! Charts of a container's usage.

use std::ops::Range;

use charming::element::{AreaStyle, ItemStyle, LineStyle, Symbol};
use charming::series::Scatter;
use plimsoll_engine::inventory::Resource;
use plimsoll_engine::sizing::Horizon;
use plimsoll_engine::stats::{box_stats, known, mean, peak};
use plimsoll_engine::time::{Slot, slot_start};
use plimsoll_engine::usage::{Column, Usage};
use plimsoll_model::{Chart, Resources, Term, UsageCharts, format};

use crate::charting::*;

/// A limit this many times above everything else would flatten the chart, and is left to the table.
const FAR_LIMIT: f64 = 2.0;

pub struct Plot<'a> {
    pub resource: Resource,
    pub usage: &'a Usage,
    pub horizon: &'a Horizon,
    pub term: Term,
    pub current: Resources,
    pub recommended: Resources,
}

impl Plot<'_> {
    pub fn charts(&self) -> Option<UsageCharts> {
        let boxed =
            |&term: &Term| Some((term, box_stats(self.usage.within(self.columns().0, &self.horizon.window(term)))?));
        let terms: Vec<_> = Term::ALL.iter().filter_map(boxed).collect();
        let highest = terms.iter().map(|(_, stats)| stats.max).reduce(f64::max)?;
        let levels = self.levels(highest);
        let unit = Unit::fitting(self.resource, levels.iter().map(|level| level.value).fold(highest, f64::max));
        let has_usage = terms.iter().any(|(term, _)| *term == self.term);
        Some(UsageCharts {
            box_plot: box_plot(self.resource, self.horizon.long_term_days, &terms, &levels, unit),
            over_time: has_usage.then(|| self.over_time(&levels, unit)),
            terms,
        })
    }

    /// The busiest pod's column and the average pod's.
    fn columns(&self) -> (Column, Column) {
        match self.resource {
            Resource::Cpu => (Column::CpuMax, Column::CpuMean),
            Resource::Memory => (Column::MemoryMax, Column::MemoryMean),
        }
    }

    fn levels(&self, highest_usage: f64) -> Vec<Level> {
        let values = |resources: &Resources| match self.resource {
            Resource::Cpu => (resources.cpu_request_cores, resources.cpu_limit_cores),
            Resource::Memory => (resources.memory_request(), resources.memory_limit()),
        };
        let current = values(&self.current);
        let new = values(&self.recommended);
        let top = current.0.into_iter().chain(new.0).fold(highest_usage, f64::max);
        let near = |limit: Option<f64>| limit.filter(|&limit| limit <= top * FAR_LIMIT);
        let level = |name, value: Option<f64>, colour, is_limit| Some(Level { name, value: value?, colour, is_limit });
        let levels = [
            level("Current request", current.0, "var(--current)", false),
            level("Current limit", near(current.1), "var(--current)", true),
            level("Recommended request", new.0, "var(--recommended)", false),
            level("Recommended limit", near(new.1).filter(|_| new.1 != current.1), "var(--recommended)", true),
        ];
        levels.into_iter().flatten().collect()
    }

    fn over_time(&self, levels: &[Level], unit: Unit) -> Chart {
        let window = self.horizon.window(self.term);
        let points = |column, reduce| thinned(self.usage, column, &window, unit, reduce);
        let (busiest, average) = self.columns();
        let pod_counts = self.usage.within(Column::Pods, &window);
        let has_several_pods = peak(pod_counts) > Some(1.0);
        // Lone points, such as a CronJob's runs, make no line.
        let is_sparse = known(pod_counts).count() * 4 < pod_counts.len();
        let name = if has_several_pods { "Busiest pod" } else { "Usage" };
        let mut names = vec![name];
        let usage = line(name, "var(--used)").show_symbol(is_sparse).symbol_size(4);
        let mut series = vec![usage.area_style(AreaStyle::new().color("var(--used-tint)")).data(points(busiest, peak))];
        if has_several_pods {
            names.push("Average pod");
            series.push(line("Average pod", "var(--typical)").data(points(average, mean)));
        }
        series.extend(
            levels.iter().map(|level| level_line(level, unit, [window.start - 1, window.end].into_iter().map(millis))),
        );

        let kills = self
            .usage
            .points(Column::OomKills)
            .filter(|(slot, _)| self.resource == Resource::Memory && window.contains(slot));
        let height = |slot| {
            self.usage.at(Column::MemoryLimit, slot).or(self.usage.at(busiest, slot)).map(|bytes| unit.scale(bytes))
        };
        let kills: Vec<_> = kills.map(|(slot, _)| point(millis(slot), height(slot))).collect();
        names.extend((!kills.is_empty()).then_some("OOM kill"));

        let chart = time_frame(unit, names);
        let marks = Scatter::new()
            .name("OOM kill")
            .symbol(Symbol::Diamond)
            .item_style(ItemStyle::new().color("var(--critical)"));
        let chart = series.into_iter().fold(chart, |chart, line| chart.series(line)).series(marks.data(kills));
        let days = format::count(self.term.days(self.horizon.long_term_days) as usize, "day");
        finish(&chart, format!("Line chart of {} over the last {days}.", self.resource.label()))
    }
}

/// Values that each hold from their time, in Unix seconds, until the next.
pub type Steps = Vec<(i64, Option<f64>)>;

/// What was recommended and what the pods requested, over the busiest pod's usage.
pub fn timeline(
    resource: Resource,
    usage: Option<&Usage>,
    slots: &Range<Slot>,
    recommended: Steps,
    running: Steps,
) -> Chart {
    let column = if resource == Resource::Cpu { Column::CpuMax } else { Column::MemoryMax };
    let levels = recommended.iter().chain(&running).filter_map(|step| step.1);
    let unit =
        Unit::fitting(resource, levels.chain(usage.and_then(|usage| peak(usage.column(column)))).fold(0.0, f64::max));
    let stairs = |name, colour, width: f64, steps: &Steps| {
        let ends = steps.iter().skip(1).map(|step| step.0).chain([slot_start(slots.end + 6)]);
        let corners = steps.iter().zip(ends).flat_map(|(&(start, value), end)| [(start, value), (end, value)]);
        let points = corners
            .map(|(at, value)| point(at.max(slot_start(slots.start)) * 1000, value.map(|value| unit.scale(value))));
        line(name, colour).line_style(LineStyle::new().width(width)).data(points.collect())
    };
    let used = usage.map(|usage| thinned(usage, column, slots, unit, peak)).unwrap_or_default();
    let chart = time_frame(unit, vec!["Busiest pod", "Pods' request", "Recommendation"])
        .series(line("Busiest pod", "var(--used)").area_style(AreaStyle::new().color("var(--used-tint)")).data(used))
        .series(stairs("Pods' request", "var(--current)", 4.5, &running))
        .series(stairs("Recommendation", "var(--recommended)", 2.0, &recommended));
    finish(
        &chart,
        format!("Line chart of the {} recommendation against the pods' requests and usage.", resource.label()),
    )
}
