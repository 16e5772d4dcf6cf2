//! Charts of a container's usage.

use std::ops::Range;

use charming::datatype::DataPoint;
use charming::element::{AreaStyle, ItemStyle, LineStyle, LineStyleType, Symbol};
use charming::series::{Line, Scatter};
use plimsoll_engine::inventory::Resource;
use plimsoll_engine::sizing::{Horizon, THROTTLED_PERIODS};
use plimsoll_engine::stats::{box_stats, known, mean, peak};
use plimsoll_engine::time::{Slot, slot_at, slot_start};
use plimsoll_engine::usage::{Column, Usage};
use plimsoll_model::{Chart, Resources, Term, UsageCharts, format};

use super::past::Past;
use crate::charting::*;

/// A limit this many times above everything else would flatten the chart, and is left to the table.
const FAR_LIMIT: f64 = 2.0;

const MOST_MARKS: Slot = 120;

/// For the request and the limit of `current`, and then of `recommended`.
pub type LevelNames = [&'static str; 4];

const CURRENT_AND_RECOMMENDED: LevelNames =
    ["Current request", "Current limit", "Recommended request", "Recommended limit"];

/// The most that collected usage trails the present by, while collection works.
const USAGE_LAG_SLOTS: Slot = 2;

pub struct Plot<'a> {
    pub resource: Resource,
    pub container: &'a str,
    pub usage: &'a Usage,
    pub horizon: &'a Horizon,
    /// What the chart over time shows.
    pub window: Range<Slot>,
    pub past: &'a Past,
    pub current: Resources,
    pub recommended: Resources,
}

impl Plot<'_> {
    pub fn charts(&self) -> Option<UsageCharts> {
        let boxed =
            |&term: &Term| Some((term, box_stats(self.usage.within(self.columns().0, &self.horizon.window(term)))?));
        let terms: Vec<_> = Term::ALL.iter().filter_map(boxed).collect();
        let highest = terms.iter().map(|(_, stats)| stats.max).reduce(f64::max)?;
        let levels = self.levels(highest, CURRENT_AND_RECOMMENDED);
        let unit = Unit::fitting(self.resource, levels.iter().map(|level| level.value).fold(highest, f64::max));
        Some(UsageCharts {
            box_plot: box_plot(self.resource, self.horizon.long_term_days, &terms, &levels, unit),
            over_time: self.over_time(CURRENT_AND_RECOMMENDED),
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

    fn levels(&self, highest_usage: f64, names: LevelNames) -> Vec<Level> {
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
            level(names[0], current.0, "var(--current)", false),
            level(names[1], near(current.1), "var(--current)", true),
            level(names[2], new.0, "var(--recommended)", false),
            level(names[3], near(new.1).filter(|_| new.1 != current.1), "var(--recommended)", true),
        ];
        levels.into_iter().flatten().collect()
    }

    /// `None` where nothing was measured in the window.
    pub fn over_time(&self, level_names: LevelNames) -> Option<Chart> {
        let highest = peak(self.usage.within(self.columns().0, &self.window))?;
        let levels = self.levels(highest, level_names);
        let top = levels.iter().map(|level| level.value).fold(highest, f64::max);
        let unit = Unit::fitting(self.resource, top);
        let ends = || [self.window.start - 1, self.window.end].into_iter().map(millis);

        let mut lines = self.usage_lines(unit);
        lines.extend(levels.iter().map(|level| (level.name, level_line(level, unit, ends()))));
        lines.extend(self.earlier_values(unit, top));
        let replicas = self.replica_line();
        let mut marks = self.marks(unit);
        let mut names: Vec<_> = lines.iter().chain(&replicas).map(|(name, _)| *name).collect();
        marks.retain(|mark| !mark.points.is_empty());
        names.extend(marks.iter().map(|mark| mark.name));

        let mut chart = time_frame(unit, names);
        if replicas.is_some() {
            chart = with_count_axis(chart, "pods");
        }
        for (_, line) in lines.into_iter().chain(replicas) {
            chart = chart.series(line);
        }
        for Mark { name, symbol, colour, size, points } in marks {
            let scatter = Scatter::new().name(name).symbol(symbol).symbol_size(size);
            chart = chart.series(scatter.item_style(ItemStyle::new().color(colour)).data(points));
        }
        let length = format::duration(slot_start(self.window.end) - slot_start(self.window.start));
        let label = self.resource.label();
        let highest = self.resource.describe(highest);
        Some(finish(&chart, format!("Line chart of {label} over {length}. The busiest pod reached {highest}.")))
    }

    fn points(&self, column: Column, unit: Unit, reduce: fn(&[f64]) -> Option<f64>) -> Vec<DataPoint> {
        thinned(self.usage, column, &self.window, unit, reduce)
    }

    fn has_several_pods(&self) -> bool {
        peak(self.usage.within(Column::Pods, &self.window)) > Some(1.0)
    }

    /// With several pods, the spread between them.
    fn usage_lines(&self, unit: Unit) -> Vec<(&'static str, Line)> {
        let (busiest, average) = self.columns();
        let pod_counts = self.usage.within(Column::Pods, &self.window);
        // Lone points, such as a CronJob's runs, make no line.
        let is_sparse = known(pod_counts).count() * 4 < pod_counts.len();
        let name = if self.has_several_pods() { "Busiest pod" } else { "Usage" };
        let usage = line(name, "var(--used)").show_symbol(is_sparse).symbol_size(4);
        let usage = usage.area_style(AreaStyle::new().color("var(--used-tint)"));
        let mut lines = vec![(name, usage.data(self.points(busiest, unit, peak)))];
        if self.has_several_pods() {
            lines.push(("Average pod", line("Average pod", "var(--typical)").data(self.points(average, unit, mean))));
        }
        if self.has_several_pods() && self.resource == Resource::Memory {
            let lowest = self.points(Column::MemoryMin, unit, |values| known(values).reduce(f64::min));
            lines.push(("Smallest pod", line("Smallest pod", "var(--requested)").data(lowest)));
        }
        lines
    }

    fn replica_line(&self) -> Option<(&'static str, Line)> {
        let dots = LineStyle::new().width(1.25).type_(LineStyleType::Dotted);
        let counts = || self.points(Column::Pods, Unit("pods", 1.0), peak);
        self.has_several_pods()
            .then(|| ("Pods", line("Pods", "var(--muted)").line_style(dots).y_axis_index(1).data(counts())))
    }

    /// Usage trails the present, and a change of a minute ago belongs on a chart of the newest usage all the same.
    fn window_of_events(&self) -> Range<Slot> {
        let Range { start, end } = self.window;
        let is_newest = end >= self.horizon.window(Term::Long).end;
        start..if is_newest { slot_at(self.horizon.now).clamp(end, end + USAGE_LAG_SLOTS) } else { end }
    }

    /// The request and the limit as they were, where that is not what they are now.
    fn earlier_values(&self, unit: Unit, top: f64) -> Vec<(&'static str, Line)> {
        let mut lines = Vec::new();
        for (name, is_limit) in [("Request at the time", false), ("Limit at the time", true)] {
            let value_of = |resources: &Resources| match is_limit {
                true => self.resource.limit(resources).filter(|&limit| limit <= top * FAR_LIMIT),
                false => self.resource.request(resources),
            };
            let window = self.window_of_events();
            let revisions = self.past.values_within(self.container, &window);
            let steps: Steps = revisions.iter().map(|(at, resources)| (*at, value_of(resources))).collect();
            if steps.iter().any(|(_, value)| value.is_some() && *value != value_of(&self.current)) {
                let dashes = if is_limit { LineStyleType::Dashed } else { LineStyleType::Solid };
                let style = LineStyle::new().width(2.5).type_(dashes);
                lines.push((name, line(name, "var(--earlier)").line_style(style).data(stairs(&steps, &window, unit))));
            }
        }
        lines
    }

    fn marks(&self, unit: Unit) -> Vec<Mark> {
        let busiest = self.columns().0;
        let on_usage = |slot: Slot| self.usage.at(busiest, slot);
        // The highest of each stretch of the chart stands for the others, which would lie on top of it.
        let marked = |column, least: f64, height: &dyn Fn(Slot, f64) -> Option<f64>| {
            let hits = self.usage.points(column).filter(|(slot, value)| *value > least && self.window.contains(slot));
            let hits: Vec<_> = hits.map(|(slot, value)| (slot, height(slot, value).unwrap_or(0.0))).collect();
            let stretch = (self.window.end - self.window.start) / MOST_MARKS + 1;
            let stretches = hits.chunk_by(|a, b| a.0 / stretch == b.0 / stretch);
            let highest = stretches.filter_map(|hits| hits.iter().max_by(|a, b| a.1.total_cmp(&b.1)));
            highest.map(|&(slot, height)| point(millis(slot), Some(unit.scale(height)))).collect()
        };
        let on_axis = |times: &[i64]| {
            let Range { start, end } = self.window_of_events();
            let shown = times.iter().filter(|&&at| (start..=end).contains(&slot_at(at)));
            shown.map(|at| point(at * 1000, Some(0.0))).collect()
        };
        let mark = |name, symbol, colour, size, points| Mark { name, symbol, colour, size, points };
        let mut marks = match self.resource {
            Resource::Cpu => {
                let throttled = marked(Column::Throttled, THROTTLED_PERIODS, &|slot, _| on_usage(slot));
                let bursts = marked(Column::CpuStartup, 0.0, &|_, cores| Some(cores));
                vec![
                    mark("Throttled", Symbol::Circle, "var(--critical)", 5.0, throttled),
                    mark("Start-up burst", Symbol::Circle, "var(--typical)", 5.0, bursts),
                ]
            }
            Resource::Memory => {
                let height = |slot, _| self.usage.at(Column::MemoryLimit, slot).or(on_usage(slot));
                vec![
                    mark("OOM kill", Symbol::Diamond, "var(--critical)", 10.0, marked(Column::OomKills, 0.0, &height)),
                    mark("Exit 137", Symbol::Diamond, "var(--warning)", 10.0, marked(Column::Sigkills, 0.0, &height)),
                ]
            }
        };
        marks.push(mark("Rollout", Symbol::Triangle, "var(--muted)", 11.0, on_axis(&self.past.rollouts)));
        marks.push(mark("Plimsoll's change", Symbol::Pin, "var(--accent)", 22.0, on_axis(&self.past.changes)));
        marks
    }
}

/// Events of one kind.
struct Mark {
    name: &'static str,
    symbol: Symbol,
    colour: &'static str,
    size: f64,
    points: Vec<DataPoint>,
}

fn stairs(steps: &Steps, slots: &Range<Slot>, unit: Unit) -> Vec<DataPoint> {
    let ends = steps.iter().skip(1).map(|step| step.0).chain([slot_start(slots.end + 1)]);
    let corners = steps.iter().zip(ends).flat_map(|(&(start, value), end)| [(start, value), (end, value)]);
    corners
        .map(|(at, value)| point(at.max(slot_start(slots.start)) * 1000, value.map(|value| unit.scale(value))))
        .collect()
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
    // They run on a little, so that the newest step can be seen.
    let ahead = slots.start..slots.end + 5;
    let stairs = |name, colour, width: f64, steps: &Steps| {
        line(name, colour).line_style(LineStyle::new().width(width)).data(stairs(steps, &ahead, unit))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_is_newer_than_the_usage_is_marked_unless_the_chart_is_of_the_past() {
        let end = 6_000_000;
        let now = slot_start(end + 1) + 30;
        let horizon = Horizon {
            now,
            long_term_days: 15,
            collected: Some(0..end),
            holes: Vec::new(),
            known_until: end,
            settled: end,
            fidelity: Default::default(),
            memory_limits: Default::default(),
        };
        let (usage, past) = (&Usage::unknown(end - 24..end), &Past::of_change(Some(now - 10)));
        let changes_in = |window| {
            let (current, recommended) = Default::default();
            let resource = Resource::Cpu;
            let plot =
                Plot { resource, container: "app", usage, horizon: &horizon, window, past, current, recommended };
            plot.marks(Unit::fitting(resource, 1.0)).last().unwrap().points.len()
        };
        assert_eq!([end - 12..end, end - 24..end - 12].map(changes_in), [1, 0]);
    }
}
