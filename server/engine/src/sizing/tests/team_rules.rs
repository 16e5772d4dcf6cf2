use plimsoll_model::Profile;

use super::*;

/// Each is a setting, its value and where it is from, the most specific first.
fn ruled(mut case: Case, rules: &[(&'static str, &str, &str)]) -> Case {
    for (name, value, origin) in rules {
        case.workload.rules.add(name, value, origin);
    }
    case.fortnight(|_| using(0.25, 400.0))
}

#[test]
fn a_rule_shapes_the_number_and_is_named_in_its_reason() {
    assert_eq!(ruled(oversized(), &[]).recommended(), resources(0.31, None, 496, Some(4096)));
    let case = ruled(oversized(), &[("headroom", "100%", "namespace shop"), ("min-memory", "1,5 GiB", "the workload")]);
    assert_eq!(case.recommended(), resources(0.62, None, 1536, Some(4096)));
    let reasons = case.advice().reasons.unwrap();
    assert!(reasons.cpu_request.ends_with("Rule: headroom 100% from namespace shop."), "{reasons:?}");
    assert_eq!(reasons.memory_request, "Rule: min-memory 1.5 GiB from the workload.");
}

#[test]
fn a_rules_term_and_profile_hold_whichever_are_asked_for_and_in_automation() {
    let spiky = |case: Case| case.pod(0..15 * DAY, |ago| using(0.25, if ago == 3 * DAY { 900.0 } else { 400.0 }));
    let meant = Basis { term: Term::Short, profile: Profile::Performance };
    let plain = spiky(oversized()).assess();
    let with_rules = spiky(ruled(oversized(), &[("term", "Short", "a"), ("profile", "performance", "a")])).assess();
    let numbers = |assessment: &Assessment, basis: Basis| {
        let guidance = &assessment.guidance["app"];
        let advice = assessment.advice_of(basis, "app").unwrap().recommended;
        let limit = guidance.compulsory_limits[basis.profile as usize];
        (advice, guidance.steady_cpu[&basis].0, guidance.memory_peaks[basis.term as usize], limit)
    };
    assert_ne!(numbers(&plain, meant), numbers(&plain, Basis::default()));
    for asked in Basis::all() {
        assert_eq!(numbers(&with_rules, asked), numbers(&plain, meant));
    }
}

#[test]
fn the_most_specific_bound_wins_and_a_ceiling_under_the_need_is_a_risk() {
    let rules = [("min-cpu", "1", "a"), ("min-cpu", "3", "b"), ("max-cpu", "500m", "b"), ("max-memory", "256Mi", "b")];
    let case = ruled(oversized(), &rules);
    assert_eq!(case.recommended(), resources(1.0, None, 256, Some(4096)));
    case.assert_says(NoticeCode::HeldByBound, "It needs 496 MiB of memory. Rule: max-memory 256 MiB from b.");
}

#[test]
fn headroom_does_not_grow_a_request_that_is_held() {
    let mut case = ruled(oversized(), &[("headroom", "50", "a")]);
    case.scale_on(Resource::Cpu);
    assert_eq!(case.recommended().cpu_request_cores, Some(2.0));
}

#[test]
fn nothing_is_lowered_while_a_rule_cannot_be_read() {
    for (rules, words) in [
        (&[("min-memory", "512m", "a")][..], "thousandths of a byte"),
        (&[("headroom", "0.2", "a")], "write a percentage"),
        (&[("min-cpu", "2", "a"), ("max-cpu", "1", "a")], "contradict"),
    ] {
        let case = ruled(oversized(), rules);
        assert_eq!(case.recommended(), resources(2.0, None, 4096, Some(4096)));
        case.assert_says(NoticeCode::RuleUnreadable, words);
    }
}

#[test]
fn limits_follow_their_rules_unless_the_pod_is_guaranteed() {
    let rules = [("cpu-limits", "remove", "a"), ("memory-limits", "size", "a")];
    let burstable = Case::new(resources(1.0, Some(2.0), 1024, Some(4096)));
    assert_eq!(ruled(burstable, &rules).recommended(), resources(0.31, None, 496, Some(672)));
    assert!(ruled(guaranteed(1.5, 4096), &rules).recommended().is_guaranteed());
}
