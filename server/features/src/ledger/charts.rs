//! Cost over days. A day of which nothing is known is a gap.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use charming::component::Axis;
use charming::datatype::{CompositeValue, DataPoint};
use charming::element::{AxisType, ItemStyle, LineStyle, Symbol, Tooltip, Trigger};
use charming::series::{Bar, Scatter};
use plimsoll_engine::ledger::Parts;
use plimsoll_engine::time::Day;
use plimsoll_model::{Chart, SavingKind};

use super::period::date_of;
use crate::charting::{Unit, finish, frame, line};

/// In the order of a cost's parts.
const COLOURS: [&str; 6] = ["--used", "--current", "--requested", "--typical", "--recommended", "--allocatable"];

fn day_frame(days: RangeInclusive<Day>, unit: &str, legend: Vec<&str>) -> charming::Chart {
    let dates = days.map(|day| date_of(day).strftime("%-d %b").to_string());
    frame(Unit(unit, 1.0), legend)
        .tooltip(Tooltip::new().trigger(Trigger::Axis))
        .x_axis(Axis::new().type_(AxisType::Category).data(dates.collect()))
}

fn points(days: RangeInclusive<Day>, value: impl Fn(Day) -> Option<f64>) -> Vec<DataPoint> {
    let in_cents = |value: f64| (value * 100.0).round() / 100.0;
    days.map(|day| CompositeValue::OptionalNumber(value(day).map(in_cents).map(Into::into)).into()).collect()
}

pub fn parts_by_day(by_day: &[(Day, Parts)], currency: &str) -> Option<Chart> {
    let days = by_day.first()?.0..=by_day.last()?.0;
    let named: BTreeMap<_, _> = by_day.iter().map(|(day, parts)| (*day, parts.shown().named())).collect();
    let whole = by_day.iter().map(|(_, parts)| *parts).sum::<Parts>().shown().named();
    let shown = || whole.iter().enumerate().filter(|(_, (.., sum))| *sum > 0.0);
    let mut chart = day_frame(days.clone(), currency, shown().map(|(_, (_, label, _))| *label).collect());
    for (index, (_, label, _)) in shown() {
        let style = ItemStyle::new().color(format!("var({})", COLOURS[index]).as_str());
        let data = points(days.clone(), |day| Some(named.get(&day)?[index].2));
        chart = chart.series(Bar::new().name(*label).stack("cost").item_style(style).data(data));
    }
    shown().next().map(|_| finish(&chart, "Bar chart of each day's cost, by what it was for.".into()))
}

pub fn with_changes(
    subject: &str,
    daily: &BTreeMap<Day, f64>,
    changes: &BTreeSet<(Day, SavingKind)>,
    currency: &str,
) -> Option<Chart> {
    let days = *daily.first_key_value()?.0..=*daily.last_key_value()?.0;
    let has = |day: Day, is_drain: bool| {
        SavingKind::ALL.iter().any(|&kind| (kind == SavingKind::Drain) == is_drain && changes.contains(&(day, kind)))
    };
    let marks = [
        ("Requests freed", false, Symbol::Circle, "var(--recommended)"),
        ("Drain", true, Symbol::Diamond, "var(--current)"),
    ];
    let legend = [subject].into_iter().chain(marks.iter().map(|mark| mark.0)).collect();
    let cost = line(subject, "var(--used)").line_style(LineStyle::new().width(2)).show_symbol(daily.len() < 3);
    let mut chart = day_frame(days.clone(), currency, legend)
        .series(cost.data(points(days.clone(), |day| daily.get(&day).copied())));
    for (name, is_drain, symbol, colour) in marks {
        let data = points(days.clone(), |day| daily.get(&day).copied().filter(|_| has(day, is_drain)));
        let style = ItemStyle::new().color(colour);
        chart = chart.series(Scatter::new().name(name).symbol(symbol).symbol_size(13.0).item_style(style).data(data));
    }
    Some(finish(&chart, "Line chart of the cost for a day, with the days of verified changes marked.".into()))
}
