use std::sync::Arc;

use super::*;
use crate::pushed::{Aggregate, Card, Series};

const QUARTER: i64 = HOUR / 4;

fn measure(metric: Metric, unit: &str, [min, max, avg, sum]: [f64; 4]) -> (Arc<Series>, Aggregate) {
    (Series::new("app", metric, unit), Aggregate { min: Some(min), max: Some(max), avg: Some(avg), sum: Some(sum) })
}

/// Two pods that peak at 0.4 cores and 200 MiB, with a spike of 20 MiB.
fn intervals(count: i64, length: i64, more: &[(Arc<Series>, Aggregate)]) -> Vec<Interval> {
    let usual = [
        measure(Metric::CpuUsage, "cores", [0.1, 0.4, 0.2, 0.4]),
        measure(Metric::MemoryUsage, "MiB", [180.0, 200.0, 190.0, 380.0]),
        measure(Metric::MemoryRss, "MiB", [150.0, 160.0, 155.0, 310.0]),
    ];
    (1..=count)
        .map(|n| Interval { start: (n - 1) * length, end: n * length, measures: [more, &usual].concat() })
        .collect()
}

fn ask(intervals: &[Interval], model: Model) -> Point {
    let interval_length = intervals[0].end - intervals[0].start;
    answer(intervals, &Question { model, terms: Term::ALL, profiles: Profile::ALL, interval_length, threshold: 0.1 })
        .remove(0)
}

fn short_cost(intervals: &[Interval]) -> EngineAnswer {
    ask(intervals, Model::Kruize).terms.remove(0).engines.remove(0)
}

#[test]
fn two_intervals_give_the_short_term_alone() {
    let point = ask(&intervals(2, QUARTER, &[]), Model::Kruize);
    assert_eq!(
        point.terms.iter().map(|term| (term.hours, term.engines.len())).collect::<Vec<_>>(),
        [(0.5, 2), (0.5, 0), (0.5, 0)]
    );
    let engine = &point.terms[0].engines[0];
    assert_eq!((engine.config, engine.pods), ([0.4, 0.4, 221.0, 221.0].map(Some), 2));
    assert_eq!(
        point.terms[0].boxes,
        [None, None, None, Some([[0.1, 0.4, 0.4, 0.4, 0.4], [180.0, 200.0, 200.0, 200.0, 200.0]])]
    );
    assert!([523_001, 423_001, 524_001, 524_002, 111_101].iter().all(|code| point.notices.contains(code)));
    assert!(ask(&intervals(1, QUARTER, &[]), Model::Kruize).terms[0].engines.is_empty());
}

#[test]
fn units_are_converted_and_the_answer_is_in_the_usages_own() {
    let mut mixed = intervals(
        2,
        QUARTER,
        &[measure(Metric::CpuUsage, "m", [100.0, 400.0, 200.0, 400.0]), measure(Metric::MemoryLimit, "GiB", [1.0; 4])],
    );
    mixed[0].measures.insert(0, measure(Metric::MemoryUsage, "GiB", [0.5; 4]));
    let engine = short_cost(&mixed);
    assert_eq!((engine.config, engine.variation[3]), ([400.0, 400.0, 533.0, 533.0].map(Some), Some(533.0 - 1024.0)));
    assert_eq!(short_cost(&intervals(2, QUARTER, &[measure(Metric::CpuUsage, "m", [0.5; 4])])).notices, [323_001]);
}

#[test]
fn a_value_within_the_threshold_snaps_both_amounts() {
    let engine = short_cost(&intervals(
        2,
        QUARTER,
        &[measure(Metric::MemoryRequest, "MiB", [221.1; 4]), measure(Metric::MemoryLimit, "MiB", [300.0; 4])],
    ));
    assert_eq!((&engine.config[2..], &engine.variation[2..]), (&[Some(221.1); 2][..], &[Some(0.0), Some(-79.0)][..]));
    assert_eq!(engine.notices, [324_003]);
}

#[test]
fn hourly_intervals_reach_every_term_and_those_off_the_grid_do_not_count() {
    assert!(ask(&intervals(192, HOUR, &[]), Model::Kruize).terms.iter().all(|term| !term.engines.is_empty()));
    let mut off_grid = intervals(2, QUARTER, &[]);
    off_grid[1].end += 31_000;
    assert!(ask(&off_grid, Model::Kruize).terms[0].engines.is_empty());
}

#[test]
fn a_gpu_gets_the_first_profile_that_covers_it() {
    let advice = |model: &str| {
        let card = Some(Card { model: model.into(), profile: None, node: None });
        let series =
            Arc::new(Series { subject: "app".into(), metric: Metric::GpuCore, unit: "percentage".into(), card });
        let engine = short_cost(&intervals(2, QUARTER, &[(series, Aggregate::uniform(45.7, 1.0))]));
        (engine.mig, engine.notices)
    };
    assert_eq!(advice("NVIDIA-H100-80GB-HBM3"), (Some("4g.40gb".into()), vec![128_001]));
    assert_eq!([advice("Tesla-T4"), advice("A100")], [(None, vec![328_001]), (None, vec![])]);
}

#[test]
fn plimsolls_model_waits_for_a_day_and_adds_headroom() {
    assert!(ask(&intervals(2, QUARTER, &[]), Model::Plimsoll).terms[0].engines.is_empty());
    // 73m on CPU. On memory 8% and 64 MiB, and no limit is added.
    assert_eq!(
        ask(&intervals(96, QUARTER, &[]), Model::Plimsoll).terms[0].engines[0].config,
        [Some(0.48), None, Some(288.0), None]
    );
}
