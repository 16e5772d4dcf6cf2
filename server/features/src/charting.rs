//! The pieces of ECharts options. Colours are the stylesheet's tokens; `public/chart.js` resolves them.

use std::ops::Range;

use charming::component::{Axis, Grid, Legend};
use charming::datatype::{CompositeValue, DataPoint};
use charming::element::{AxisType, ItemStyle, LineStyle, LineStyleType, SplitLine, Symbol, Tooltip, Trigger};
use charming::series::{Boxplot, Line};
use plimsoll_engine::inventory::Resource;
use plimsoll_engine::time::{Slot, slot_start};
use plimsoll_engine::usage::{Column, Usage};
use plimsoll_model::{BoxStats, Chart, GIB, MIB, Term, format};

const MAX_POINTS: usize = 360;

/// A request or limit, drawn across a chart.
pub struct Level {
    pub name: &'static str,
    pub value: f64,
    pub colour: &'static str,
    pub is_limit: bool,
}

/// The unit of a chart's vertical axis.
#[derive(Clone, Copy)]
pub struct Unit<'a>(pub &'a str, pub f64);

impl Unit<'static> {
    pub fn fitting(resource: Resource, highest: f64) -> Self {
        match resource {
            Resource::Cpu if highest < 2.0 => Self("millicores", 0.001),
            Resource::Cpu => Self("cores", 1.0),
            Resource::Memory if highest < 2.0 * GIB => Self("MiB", MIB),
            Resource::Memory => Self("GiB", GIB),
        }
    }
}

impl Unit<'_> {
    pub fn scale(self, value: f64) -> f64 {
        (value / self.1 * 100.0).round() / 100.0
    }
}

pub fn millis(slot: Slot) -> i64 {
    slot_start(slot + 1) * 1000
}

/// With `peak`, a bucket shows its highest value, so that no peak is thinned away.
pub fn thinned(
    usage: &Usage,
    column: Column,
    slots: &Range<Slot>,
    unit: Unit,
    reduce: fn(&[f64]) -> Option<f64>,
) -> Vec<DataPoint> {
    let step = slots.clone().count().div_ceil(MAX_POINTS).max(1);
    let value = |start: Slot| reduce(usage.within(column, &(start..start + step as Slot)));
    slots.clone().step_by(step).map(|start| point(millis(start), value(start).map(|value| unit.scale(value)))).collect()
}

pub fn line(name: &str, colour: &str) -> Line {
    let line = Line::new().name(name).show_symbol(false).symbol(Symbol::Circle);
    line.item_style(ItemStyle::new().color(colour)).line_style(LineStyle::new().width(1.25))
}

pub fn time_frame(unit: Unit, legend: Vec<&str>) -> charming::Chart {
    let time_axis = Axis::new().type_(AxisType::Time).split_line(SplitLine::new().show(false));
    frame(unit, legend).tooltip(Tooltip::new().trigger(Trigger::Axis)).x_axis(time_axis)
}

/// Adds a second vertical axis, on the right, for whole numbers.
pub fn with_count_axis(chart: charming::Chart, name: &str) -> charming::Chart {
    let axis = Axis::new().type_(AxisType::Value).name(name).min_interval(1.0);
    chart.y_axis(axis.split_line(SplitLine::new().show(false)))
}

pub fn frame(unit: Unit, legend: Vec<&str>) -> charming::Chart {
    charming::Chart::new()
        .grid(Grid::new().left(60).right(32).top(36).bottom(72))
        .legend(Legend::new().top(246).data(legend))
        .y_axis(Axis::new().type_(AxisType::Value).name(unit.0))
}

pub fn level_line(level: &Level, unit: Unit, ends: impl Iterator<Item = i64>) -> Line {
    let dashes = if level.is_limit { LineStyleType::Dashed } else { LineStyleType::Solid };
    Line::new()
        .name(level.name)
        .show_symbol(false)
        .symbol(Symbol::Custom("path://".into()))
        .item_style(ItemStyle::new().color(level.colour))
        .line_style(LineStyle::new().width(1.75).type_(dashes))
        .data(ends.map(|x| point(x, Some(unit.scale(level.value)))).collect())
}

/// An unknown value is a gap in the line.
pub fn point(x: i64, y: Option<f64>) -> DataPoint {
    CompositeValue::Array(vec![x.into(), CompositeValue::OptionalNumber(y.map(Into::into))]).into()
}

pub fn finish(chart: &charming::Chart, description: String) -> Chart {
    Chart { option: serde_json::to_string(chart).expect("a chart is plain data"), description }
}

pub fn box_plot(
    resource: Resource,
    long_term_days: u32,
    terms: &[(Term, BoxStats)],
    levels: &[Level],
    unit: Unit,
) -> Chart {
    labelled_box_plot(resource.label(), &|value| resource.describe(value), long_term_days, terms, levels, unit)
}

pub fn labelled_box_plot(
    label: &str,
    describe: &dyn Fn(f64) -> String,
    long_term_days: u32,
    terms: &[(Term, BoxStats)],
    levels: &[Level],
    unit: Unit,
) -> Chart {
    let days = |term: Term| format::count(term.days(long_term_days) as usize, "day");
    let boxes = terms.iter().map(|(_, s)| [s.min, s.q1, s.median, s.q3, s.max].map(|value| unit.scale(value)).to_vec());
    let style = ItemStyle::new().color("var(--used-tint)").border_color("var(--used)").border_width(1.5);
    let mut chart = frame(unit, levels.iter().map(|level| level.name).collect())
        .tooltip(Tooltip::new().trigger(Trigger::Item))
        .x_axis(Axis::new().type_(AxisType::Category).data(terms.iter().map(|&(term, _)| days(term)).collect()))
        // A second, hidden axis lets the levels run from edge to edge.
        .x_axis(Axis::new().type_(AxisType::Value).show(false).min(0).max(1))
        .series(Boxplot::new().name(unit.0).item_style(style).data(boxes.collect()));
    for level in levels {
        chart = chart.series(level_line(level, unit, [0, 1].into_iter()).x_axis_index(1));
    }
    let summaries = terms
        .iter()
        .map(|&(term, s)| format!("{}: median {}, highest {}", days(term), describe(s.median), describe(s.max)));
    let marks = levels.iter().map(|level| format!("{} {}", level.name, describe(level.value)));
    finish(&chart, format!("Box plot of {label}. {}.", summaries.chain(marks).collect::<Vec<_>>().join(". ")))
}
