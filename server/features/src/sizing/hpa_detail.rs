//! The HPA's part of a workload's page: the replicas over time, and the curve that the profiles are points of.

use std::ops::Range;

use charming::component::Axis;
use charming::datatype::{CompositeValue, DataPoint};
use charming::element::{AreaStyle, AxisType, ItemStyle, LineStyle, SplitLine, Symbol, Tooltip, Trigger};
use charming::series::Scatter;
use plimsoll_engine::hpa::{Evidence, HpaAssessment, Scaled};
use plimsoll_engine::stats::{mean, peak};
use plimsoll_engine::time::{SLOTS_PER_WEEK, Slot, overlap};
use plimsoll_engine::usage::{Column, Usage};
use plimsoll_model::{Chart, HpaAdvice, HpaDetail, HpaOutcome, Profile, format};

use crate::charting::*;

const PODS: Unit = Unit("pods", 1.0);

/// `window` is what the chart over time shows.
pub fn of(scaled: &Scaled, assessment: &HpaAssessment, profile: Profile, window: Option<Range<Slot>>) -> HpaDetail {
    let advice = assessment.on(profile).clone();
    let replicas = scaled.evidence().ok().and_then(|evidence| replicas(&evidence, &advice, window));
    HpaDetail { cpu_requests: scaled.requests(), replicas, curve: curve(assessment), advice }
}

fn replicas(evidence: &Evidence, advice: &HpaAdvice, window: Option<Range<Slot>>) -> Option<Chart> {
    let Evidence { scenario, slots, .. } = evidence;
    let shown = overlap(slots, &window.unwrap_or(slots.end - SLOTS_PER_WEEK..slots.end));
    let points = |by_slot: &[f64]| {
        let mut usage = Usage::unknown(slots.clone());
        for (slot, &pods) in slots.clone().zip(by_slot) {
            usage.raise(Column::Replicas, &(slot..slot + 1), pods);
        }
        thinned(&usage, Column::Replicas, &shown, PODS, mean)
    };
    let replayed = |settings, requests| {
        let minutes = scenario.pods_under(settings, requests);
        points(&Vec::from_iter(minutes.chunks(Column::MINUTES.len()).map(|slot| mean(slot).unwrap_or(f64::NAN))))
    };
    let most = peak(&evidence.replicas).filter(|_| !shown.is_empty())?;
    let ran = line("Ran", "var(--used)").area_style(AreaStyle::new().color("var(--used-tint)"));
    let mut names = vec!["Ran", "Replayed, today's values"];
    names.extend(advice.recommended.as_ref().map(|_| "Replayed, recommended"));
    let mut chart = time_frame(PODS, names.clone())
        .series(ran.data(points(&evidence.replicas)))
        .series(line(names[1], "var(--current)").data(replayed(&scenario.settings, &scenario.requests)));
    if let Some(plan) = &advice.recommended {
        let advised = line(names[2], "var(--recommended)").line_style(LineStyle::new().width(2.0));
        chart = chart.series(advised.data(replayed(&plan.settings, &plan.cpu_requests)));
    }
    let description =
        format!("Line chart of the pods that ran, up to {}, beside those of the replays.", format::decimal(most, 0));
    Some(finish(&chart, description))
}

fn curve(assessment: &HpaAssessment) -> Option<Chart> {
    let today = assessment.on(Profile::Cost).today.filter(|_| !assessment.curve().is_empty())?;
    let place = |outcome: &HpaOutcome| -> DataPoint {
        let figures = [outcome.cores, outcome.over_share * 1440.0];
        CompositeValue::Array(figures.map(|figure| PODS.scale(figure).into()).into()).into()
    };
    let chosen = |profile| assessment.on(profile).recommended.as_ref().map_or(today, |plan| plan.replay);
    let marks = [
        ("Today", today, Symbol::Rect, "var(--current)", 15.0),
        ("Performance", chosen(Profile::Performance), Symbol::Triangle, "var(--accent)", 14.0),
        ("Cost", chosen(Profile::Cost), Symbol::Diamond, "var(--recommended)", 14.0),
    ];
    let cores = Axis::new().type_(AxisType::Value);
    let best = line("Best values tried", "var(--muted)").show_symbol(true).symbol_size(5);
    let mut chart =
        frame(Unit("minutes", 1.0), ["Best values tried"].into_iter().chain(marks.iter().map(|mark| mark.0)).collect())
            .tooltip(Tooltip::new().trigger(Trigger::Item))
            .x_axis(cores.scale(true).split_line(SplitLine::new().show(false)))
            .series(best.data(assessment.curve().iter().map(place).collect()));
    let mut sentences = vec!["Cores reserved against minutes a day over the requests.".to_owned()];
    for (name, outcome, symbol, colour, size) in marks {
        let mark =
            Scatter::new().name(name).symbol(symbol).symbol_size(size).item_style(ItemStyle::new().color(colour));
        chart = chart.series(mark.data(vec![place(&outcome)]));
        sentences.push(format!("{name}: {} and {} minutes.", format::cpu(outcome.cores), outcome.minutes_over_a_day()));
    }
    Some(finish(&chart, sentences.join(" ")))
}
