use plimsoll_model::{GIB, MIB};
use proptest::prelude::*;

use super::*;
use crate::sizing::tests::seeded;

const START: i64 = 20_000 * DAY;

fn series(days: i64, used: impl Fn(i64) -> (f64, f64)) -> Vec<Sample> {
    let sample = |second| Sample { time: START + second, cores: used(second).0, bytes: used(second).1 };
    (0..days * DAY).step_by(300).map(sample).collect()
}

fn last(contender: Contender, samples: &[Sample]) -> Amount {
    replay(contender, Profile::Cost, samples).last().unwrap().request
}

fn score(contender: Contender, samples: &[Sample]) -> plimsoll_model::Score {
    let mut tally = Tally::default();
    tally.add(samples, &replay(contender, Profile::Cost, samples));
    tally.score(contender).unwrap()
}

#[test]
fn vpa_gives_its_known_values_for_constant_usage() {
    for (used, target) in [
        ((0.001, 100.0 * MIB), (0.025, 262_144_000.0)),
        ((0.1, 512.0 * MIB), (0.126, 628_694_953.0)),
        ((0.5, GIB), (0.587, 1_238_659_775.0)),
        ((1.0, GIB), (1.168, 1_238_659_775.0)),
    ] {
        let Amount { cores, bytes } = last(Contender::Vpa, &series(3, |_| used));
        assert_eq!((cores, bytes), target);
    }
}

#[test]
fn vpa_forgets_by_halves_and_krr_after_a_fortnight() {
    let falling = |days| series(days, |second| if second < 2 * DAY { (1.0, GIB) } else { (0.001, MIB) });
    // Three days on, the first two hold 9.7% of the weight.
    assert_eq!([5, 6].map(|days| last(Contender::Vpa, &falling(days)).cores), [1.168, 0.025]);
    assert_eq!(last(Contender::Krr, &falling(16)), Amount { cores: 1.0, bytes: (1.15 * GIB).ceil() });
    assert_eq!(last(Contender::Krr, &falling(17)), Amount { cores: 0.01, bytes: 100.0 * MIB });
}

#[test]
fn kruize_takes_the_peak_under_a_core_and_the_60th_percentile_over_it() {
    let rising = |most: f64| series(2, |second| (most * (second % DAY / 900 + 1) as f64 / 96.0, GIB));
    assert_eq!(last(Contender::Kruize, &rising(0.5)), Amount { cores: 0.5, bytes: GIB });
    assert_eq!(last(Contender::Kruize, &rising(96.0)).cores, 58.0);
}

#[test]
fn a_score_starts_on_the_fifth_day_and_skips_what_was_not_measured() {
    let sample = |day: i64, hour: i64, cores, bytes| Sample { time: START + day * DAY + hour * HOUR, cores, bytes };
    let samples = [
        sample(0, 0, 9.0, 99.0),
        sample(4, 0, 1.0, 10.0),
        sample(4, 1, 3.0, 25.0),
        sample(5, 0, 2.0, f64::NAN),
        sample(6, 0, f64::NAN, 10.0),
    ];
    let decision = |day: i64, cores| Decision {
        time: START + day * DAY,
        request: Amount { cores, bytes: 20.0 },
        memory_limit: 30.0,
    };
    let mut tally = Tally::default();
    for _ in 0..2 {
        tally.add(&samples, &[decision(1, 2.0), decision(5, 4.0)]);
    }
    let score = tally.score(Contender::Steady).unwrap();
    assert_eq!(
        [score.cpu_slack_cores, score.cpu_overrun, score.cpu_shortfall, score.changes_a_day],
        [2.0, 1.0 / 3.0, 1.0 / 6.0, 0.5]
    );
    assert_eq!(
        [
            score.memory_request_slack_bytes,
            score.memory_days_over_request,
            score.memory_limit_slack_bytes,
            score.memory_days_over_limit
        ],
        [40.0 / 3.0, 0.5, 30.0, 0.0]
    );
}

#[test]
fn follow_rises_ahead_of_the_working_day_and_rests_at_night() {
    let office = series(10, |second| (if (9..17).contains(&(second % DAY / HOUR)) { 4.0 } else { 0.5 }, GIB));
    let [follow, steady] = [Contender::Follow, Contender::Steady].map(|model| score(model, &office));
    assert_eq!((follow.cpu_overrun, steady.cpu_overrun), (0.0, 0.0));
    assert!(follow.cpu_slack_cores < steady.cpu_slack_cores / 2.0, "{follow:?} {steady:?}");
}

#[test]
fn sparse_samples_are_scored_on_the_same_days_as_the_rivals() {
    let spike = 4 * DAY + 12 * HOUR..4 * DAY + 13 * HOUR;
    let dense = series(14, |second| if spike.contains(&second) { (8.0, 8.0 * GIB) } else { (1.0, GIB) });
    for minutes in [30, 60] {
        let samples: Vec<_> = dense.iter().copied().step_by(minutes / 5).collect();
        for &contender in Contender::ALL {
            let other_score = score(contender, &samples);
            // One hour of 240, and one day of ten.
            assert_eq!(other_score.cpu_overrun, 1.0 / 240.0, "{minutes} {other_score:?}");
            assert_eq!(
                [other_score.memory_days_over_request, other_score.memory_days_over_limit],
                [0.1; 2],
                "{minutes} {other_score:?}"
            );
        }
    }
}

#[test]
fn plimsoll_is_never_scored_without_a_limit() {
    for days in [2, 12] {
        let samples = series(days, |second| (1.0, if second < DAY { GIB } else { 3.0 * GIB }));
        for contender in [Contender::Steady, Contender::Follow] {
            let decisions = replay(contender, Profile::Cost, &samples);
            assert!(
                decisions
                    .iter()
                    .all(|decision| decision.memory_limit.is_finite() && decision.memory_limit >= 1.5 * GIB)
            );
            assert!(decisions.last().unwrap().memory_limit >= 4.5 * GIB, "{decisions:?}");
        }
    }
}

#[test]
fn held_advice_is_decided_once_and_scored_for_a_fortnight() {
    let with_spike = |day, gib| series(31, |second| if second / DAY == day { (2.0, gib * GIB) } else { (1.0, GIB) });
    let mut tally = HeldTally::default();
    // Days 15 to 28 are held, so the first spike is too late to count.
    for samples in [with_spike(29, 8.0), with_spike(20, 1.0), with_spike(20, 1.4), with_spike(28, 8.0)] {
        let decision = hold(Contender::Steady, Profile::Cost, &samples).unwrap();
        let request = Amount { cores: 1.15, bytes: 1184.0 * MIB };
        assert_eq!(decision, Decision { time: START + 15 * DAY, request, memory_limit: 1600.0 * MIB });
        tally.add(&samples, decision);
    }
    let held_score = tally.score(Contender::Steady).unwrap();
    assert_eq!(
        [held_score.series_over_request, held_score.series_over_limit, held_score.cpu_overrun],
        [0.5, 0.25, 3.0 / 56.0]
    );
    assert_eq!((held_score.series, held_score.days_held.round()), (4, 14.0));
    assert_eq!(hold(Contender::Follow, Profile::Cost, &with_spike(0, 1.0)), None);
    assert_eq!(hold(Contender::Steady, Profile::Cost, &series(7, |_| (1.0, GIB))), None);
}

fn jumpy(levels: &[(f64, f64)]) -> Vec<Sample> {
    series(levels.len() as i64 / 8, |second| levels[(second / (3 * HOUR)) as usize])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..seeded() })]

    #[test]
    fn no_decision_depends_on_a_sample_from_its_own_time_on(
        levels in prop::collection::vec((0.0..8.0, MIB..GIB), 64),
        hour in 24..190i64,
        factor in 0.0..20.0,
    ) {
        let samples = jumpy(&levels);
        let cut = START + hour * HOUR;
        let altered = |sample: &Sample| if sample.time < cut { *sample } else {
            Sample { cores: sample.cores * factor, bytes: sample.bytes * factor, ..*sample }
        };
        let other_future: Vec<_> = samples.iter().map(altered).collect();
        for &contender in Contender::ALL {
            let [one, other] = [&samples, &other_future].map(|samples| {
                replay(
                    contender, Profile::Cost, samples
                ).into_iter().filter(|decision| decision.time <= cut).collect::<Vec<_>>()
            });
            prop_assert!(!one.is_empty());
            prop_assert_eq!(one, other);
        }
    }

    #[test]
    fn steady_changes_at_most_daily_and_follow_six_times_on_average(
        levels in prop::collection::vec((0.0..8.0, MIB..GIB), 160)
    ) {
        let samples = jumpy(&levels);
        for pair in replay(Contender::Steady, Profile::Cost, &samples).windows(2) {
            prop_assert!(
                pair[1].time - pair[0].time >= DAY && pair[1].request.cores >= pair[0].request.cores * 0.8 - 1e-9
            );
            prop_assert!(pair[1].memory_limit >= pair[1].request.bytes);
        }
        // 19 days, the first decision, and the moves that may be unpaid at the end.
        prop_assert!(replay(Contender::Follow, Profile::Cost, &samples).len() <= 19 * 6 + 1 + 18);
    }
}
