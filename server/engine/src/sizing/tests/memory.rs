use plimsoll_model::MemoryLimits;
use plimsoll_model::NoticeCode::*;

use super::*;
use crate::inventory::{Bounds, LimitRange, MemorySetting, Quota};

/// A fortnight at 1 GiB, for which the request is 1184 MiB and a limit that has to be set is 1600 MiB.
fn at_a_gibibyte(limit_mib: Option<u64>) -> Case {
    Case::new(resources(1.0, None, 512, limit_mib)).fortnight(|_| using(0.1, 1024.0))
}

#[test]
fn a_request_is_never_below_a_peak_in_its_term() {
    let case = Case::new(resources(1.0, None, 8192, None))
        .fortnight(|ago| using(0.1, if ago == 5 * DAY { 4096.0 } else { 1024.0 }));
    let on = |term| case.advice_on(Basis { term, ..Basis::default() });
    let requests = [Term::Short, Term::Medium, Term::Long].map(|term| on(term).recommended.unwrap().memory_request());
    assert_eq!(requests, [1184.0, 4608.0, 4608.0].map(|mib| Some(mib * MIB)));
    assert_eq!([Term::Short, Term::Long].map(|term| on(term).replay.unwrap().memory_over_request_intervals), [1, 0]);
}

#[test]
fn a_request_that_is_held_below_the_peak_is_a_risk_of_its_own() {
    let mut case = Case::new(resources(1.0, Some(1.0), 512, None)).fortnight(|_| using(1.0, 1024.0));
    case.scale_on(Resource::Memory);
    case.assert_says(HeldByBound, "512 MiB is below the peak of 1 GiB. Unchanged: HPA web");

    let cpu = Bounds { max: Some(1.0), ..Bounds::default() };
    case.inventory.limit_ranges =
        Some(vec![LimitRange { namespace: "shop".into(), cpu, ..LimitRange::default() }].into());
    case.assert_says(HeldByBound, "of CPU");
    assert!(
        case.advice()
            .notices
            .iter()
            .any(|notice| notice.code == HeldByBound && notice.message.contains("below the peak"))
    );
}

#[test]
fn a_limit_is_neither_added_nor_lowered() {
    assert_eq!(at_a_gibibyte(None).memory(), (1184, None));
    assert_eq!(at_a_gibibyte(Some(8192)).memory(), (1184, Some(8192)));
    assert_eq!(at_a_gibibyte(Some(1152)).memory(), (1152, Some(1152)));
}

#[test]
fn a_limit_that_is_pressed_or_compulsory_gets_half_the_peak_again() {
    assert_eq!(at_a_gibibyte(Some(1100)).memory(), (1184, Some(1600)));
    assert_eq!(guaranteed(0.5, 4096).fortnight(|_| using(0.1, 1024.0)).memory(), (1600, Some(1600)));
    let mut case = at_a_gibibyte(None);
    let hard = [("limits.memory".into(), 99_999.0 * MIB)].into();
    case.inventory.quotas = Some(vec![Quota { namespace: "shop".into(), hard, ..Quota::default() }].into());
    assert_eq!(case.memory(), (1184, Some(1600)));
}

#[test]
fn an_irregular_peak_widens_the_limit_on_every_term() {
    let case = guaranteed(0.5, 8192).fortnight(|ago| using(0.1, if ago == 10 * DAY { 1024.0 } else { 512.0 }));
    let short = case.advice_on(Basis { term: Term::Short, ..Basis::default() }).recommended.unwrap();
    // 1600 MiB, and one and a half times the spike of 512 MiB.
    assert_eq!((case.memory().1, short.memory_limit_bytes), (Some(2368), Some(2368 << 20)));
}

#[test]
fn limits_are_sized_where_the_user_asks() {
    for limit in [None, Some(1200), Some(8192)] {
        let mut case = at_a_gibibyte(limit);
        case.horizon.memory_limits = MemoryLimits::Size;
        assert_eq!(case.memory(), (1184, Some(1600)));
    }
}

#[test]
fn no_limit_is_lowered_or_added_before_a_week() {
    let seen = |days, case: Case| case.pod(0..days * DAY, |_| using(0.1, 1024.0));
    assert_eq!(seen(6, guaranteed(4.0, 8192)).recommended(), resources(4.0, Some(4.0), 8192, Some(8192)));
    // Half of a fortnight is unseen, which adds 37.5% of the peak.
    assert_eq!(seen(7, guaranteed(4.0, 8192)).recommended(), resources(1.0, Some(1.0), 1984, Some(1984)));
    for limit in [None, Some(8192)] {
        let mut case = seen(6, Case::new(resources(1.0, None, 512, limit)));
        case.horizon.memory_limits = MemoryLimits::Size;
        assert_eq!(case.memory(), (1184, limit));
    }
}

fn told(setting: MemorySetting, limit_mib: u64) -> Case {
    let mut case = guaranteed(0.5, limit_mib).fortnight(|_| using(0.1, 400.0));
    case.shape().containers[0].memory_settings = vec![setting];
    case
}

#[test]
fn a_fixed_setting_bounds_the_limit_and_lifts_one_that_is_too_low() {
    use MemorySetting::{DotnetHeap, GoLimit, NodeHeap};
    for (setting, mib, code, words) in [
        (GoLimit(3600 << 20), 3968, RuntimeMemory, "GOMEMLIMIT"),
        (NodeHeap(3072 << 20), 3840, RuntimeMemory, "Node.js"),
        (DotnetHeap(512 << 20), 768, RuntimeMemory, ".NET"),
        (MemorySetting::JvmHeap(2 << 30), 2560, JvmHeap, "fixed at 2 GiB"),
    ] {
        assert_eq!(told(setting, 8192).memory(), (mib, Some(mib)));
        told(setting, 8192).assert_says(code, words);
    }
    assert_eq!(told(GoLimit(3600 << 20), 1024).memory(), (3968, Some(3968)));
}

#[test]
fn a_setting_that_cannot_be_known_keeps_the_limit_and_says_why() {
    use MemorySetting::{DotnetDefault, EnvFrom, FromLimit, JvmDefault, JvmPercent, NodeDefault, Unreadable};
    for setting in [JvmPercent(75.0), JvmDefault, NodeDefault, DotnetDefault, FromLimit, EnvFrom, Unreadable] {
        let case = told(setting, 4096);
        assert_eq!(case.memory(), (4096, Some(4096)));
        case.assert_says(if setting.is_jvm() { JvmHeap } else { RuntimeMemory }, &setting.describe());
    }
}

#[test]
fn exits_with_code_137_lower_nothing_in_memory() {
    let exits = |ago| Reading { sigkills: u32::from(ago % DAY == 9 && ago < 6 * DAY), ..using(0.1, 200.0) };
    for case in [guaranteed(0.5, 1024), Case::new(resources(1.0, None, 1024, Some(1024)))] {
        let mut case = case.fortnight(exits);
        case.horizon.memory_limits = MemoryLimits::Size;
        assert_eq!(case.memory(), (1024, Some(1024)));
        case.assert_says(Exit137, "code 137 6 times");
    }
    let mut in_status = guaranteed(0.5, 1024).fortnight(|_| using(0.1, 200.0));
    in_status.workload.pods[0].sigkills.push(("app".into(), in_status.horizon.now - 60));
    assert_eq!(in_status.memory(), (1024, Some(1024)));
}

#[test]
fn page_cache_raises_no_limit_unless_the_kernel_cannot_take_it_back() {
    let full = |rss: Option<f64>, kills| {
        oversized().fortnight(|ago| Reading {
            rss: rss.map(|mib| mib * MIB),
            memory_limit: Some(4096.0 * MIB),
            oom_kills: if ago == 9 { kills } else { 0 },
            ..using(0.1, 4000.0)
        })
    };
    let mut cached = full(Some(400.0), 0);
    assert_eq!((cached.memory(), cached.notice(MemoryNearLimit)), ((4096, Some(4096)), None));
    cached.assert_says(PageCache, "RSS peaks at 400 MiB");
    cached.shape().has_memory_volume = true;
    let limits = [cached, full(Some(3900.0), 0), full(None, 0), full(Some(400.0), 1)].map(|case| case.memory().1);
    assert_eq!(limits, [6144, 6144, 6144, 6272].map(Some));
}
