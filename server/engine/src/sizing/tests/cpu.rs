use plimsoll_model::NoticeCode::*;

use super::*;
use crate::inventory::{Bounds, LimitRange};

#[test]
fn advice_is_the_same_on_whichever_day_and_hour_it_is_asked_for() {
    for asked in (0..7 * DAY).step_by(144) {
        let is_weekend = |ago: Slot| (ago + asked) % (7 * DAY) < 2 * DAY;
        let assessment = oversized().fortnight(|ago| using(if is_weekend(ago) { 0.05 } else { 1.0 }, 400.0)).assess();
        for term in [Term::Medium, Term::Long] {
            let advice = &assessment.containers[0].1[&Basis { term, ..Basis::default() }];
            assert_eq!(advice.recommended.unwrap().cpu_request_cores, Some(1.15));
        }
    }
}

#[test]
fn three_hours_at_a_higher_level_raise_the_steady_model_and_one_spike_does_not() {
    let steady = |slots| {
        let case = oversized().fortnight(|ago| using(if ago < slots { 1.0 } else { 0.1 }, 400.0));
        assert_eq!(case.recommended().cpu_request_cores, Some(0.15));
        case.assess().guidance["app"].steady_cpu[&Basis::default()].0
    };
    assert!(steady(3) < 0.2 && steady(36) > 1.0);
}

#[test]
fn guaranteed_whole_cores_stay_whole_under_every_rule() {
    let cores =
        |case: &Case| (case.recommended().cpu_request_cores.unwrap(), case.recommended().cpu_limit_cores.unwrap());
    assert_eq!(cores(&guaranteed(8.0, 4096).fortnight(|_| using(0.7, 400.0))), (2.0, 2.0));
    let throttled = |_| Reading { throttled: Some(0.4), cpu_limit: Some(3.0), ..using(2.0, 400.0) };
    assert_eq!(cores(&guaranteed(3.0, 4096).fortnight(throttled)), (5.0, 5.0));
    let starting = |ago| Reading { startup_cpu: (ago == 500).then_some(1.4), ..using(0.1, 400.0) };
    assert_eq!(cores(&guaranteed(1.0, 4096).fortnight(starting)), (2.0, 2.0));

    let mut full = guaranteed(2.0, 4096).fortnight(|_| using(1.95, 400.0));
    let guidance = full.assess().guidance.remove("app").unwrap();
    assert_eq!(cores(&full), (3.0, 3.0));
    assert_eq!([guidance.steady_cpu[&Basis::default()].0, guidance.coming_hour.unwrap().0], [3.0; 2]);
    let cpu = Bounds { max: Some(2.5), ..Bounds::default() };
    let range = LimitRange { namespace: "shop".into(), cpu, ..LimitRange::default() };
    full.inventory.pod_limit_ranges = vec![range.clone()].into();
    assert_eq!(cores(&full), (2.0, 2.0));
    full.inventory.limit_ranges = Some(vec![range].into());
    assert_eq!(cores(&full), (2.0, 2.0));
}

#[test]
fn a_scaled_object_without_an_hpa_keeps_its_scale_point() {
    let mut case = Case::new(resources(1.0, None, 512, None)).fortnight(|_| using(0.2, 400.0));
    assert_eq!(case.recommended().cpu_request_cores, Some(0.26));
    case.scale_on(Resource::Cpu).is_scaled_object = true;
    assert_eq!(case.recommended().cpu_request_cores, Some(1.0));
    case.assert_says(HpaScalePoint, "ScaledObject web adds pods");
}
