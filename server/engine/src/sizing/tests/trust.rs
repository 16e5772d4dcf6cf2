//! Usage that is wrong, partial or easy to overlook.

use plimsoll_model::NoticeCode::*;
use plimsoll_model::{Amount, GIB, MemoryLimits};

use super::*;

#[test]
fn an_older_head_is_listed_beside_its_newer_worker() {
    let mut case = Case::new(resources(1.0, None, 512, Some(512))).fortnight(|_| using(0.1, 400.0));
    case.workload.id.kind = "RayCluster".into();
    case.workload.template = None;
    let mut worker = Pod { created: 1, ..case.workload.pods[0].clone() };
    worker.shape.containers[0].name = "worker".into();
    case.workload.pods[0].oom_kills.push(("app".into(), case.horizon.now - 60));
    case.workload.pods.push(worker);

    let assessment = case.assess();
    assert_eq!(
        assessment.containers.iter().map(|(container, _)| &*container.name).collect::<Vec<_>>(),
        ["worker", "app"]
    );
    assert_eq!(assessment.rows[&Basis::default()].risk.as_ref().unwrap().code, OomKilled);
    assert_eq!(case.memory(), (624, Some(832)));
}

#[test]
fn a_value_that_no_node_could_supply_never_becomes_advice() {
    for (cores, mib) in [(0.1, 1e300), (0.1, 1e15), (1e300, 400.0)] {
        let case = oversized().fortnight(|ago| if ago == 9 { using(cores, mib) } else { using(0.1, 400.0) });
        let advised = case.advice().recommended;
        assert!(advised.is_none_or(|other| other == resources(0.15, None, 496, Some(4096))), "{advised:?}");
    }
    let on_small_nodes = |gib: f64| {
        let mut case = oversized().fortnight(|ago| using(0.1, if ago == 9 { gib * 1024.0 } else { 400.0 }));
        case.inventory.largest_node = Some(Amount { cores: 4.0, bytes: 16.0 * GIB });
        case
    };
    on_small_nodes(100.0).assert_declines(ImplausibleUsage, "no node has more than 16 GiB");
    assert_eq!(on_small_nodes(15.5).memory(), (16_384, Some(16_384)));
    on_small_nodes(15.5).assert_says(HeldByBound, "The largest node");
}

#[test]
fn a_hole_lowers_nothing_and_holds_up_no_raise() {
    let with_hole = |case: Case| {
        let mut case = case.pod(0..5 * DAY, |_| using(0.1, 300.0)).pod(5 * DAY + 24..15 * DAY, |_| using(0.1, 300.0));
        case.horizon.holes.push(END - 5 * DAY - 24..END - 5 * DAY);
        case.horizon.memory_limits = MemoryLimits::Size;
        case
    };
    for current in [resources(2.0, None, 4096, None), resources(2.0, Some(2.0), 4096, Some(4096))] {
        let case = with_hole(Case::new(current));
        assert!(case.assess().containers[0].1.values().all(|advice| advice.recommended == Some(current)));
        case.assert_says(HistoryHole, "a hole of 2 hours");
    }
    let small = with_hole(Case::new(resources(0.05, None, 128, None)));
    assert_eq!(small.recommended(), resources(0.15, None, 400, None));
}

#[test]
fn damaged_usage_gives_no_number_and_no_measure_of_use() {
    let case = oversized().fortnight(|_| using(0.1, 400.0));
    let pod = &case.workload.pods[0];
    assert_eq!(case.assess().peak_use.by(pod), Some(Amount { cores: 0.1, bytes: 400.0 * MIB }));
    let mut usage = case.usage();
    usage.is_damaged = true;
    let assessment = Assessment::new(&case.inventory, &case.workload, &[("app".into(), usage)].into(), &case.horizon);
    for advice in assessment.containers[0].1.values() {
        assert!(advice.recommended.is_none() && advice.notices.iter().any(|notice| notice.code == HistoryDamaged));
    }
    assert_eq!(assessment.peak_use.by(pod), None);
}
