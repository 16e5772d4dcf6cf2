use plimsoll_model::NoticeCode::*;

use super::*;
use crate::inventory::{Bounds, LimitRange, MemorySetting, Quota};

/// A pod of two like containers, under a LimitRange for pods.
fn pair(current: Resources, used_mib: f64, memory: Bounds) -> Case {
    let mut case = Case::new(current).fortnight(|_| using(0.1, used_mib));
    case.shape().containers.push(Container::new("logs", ContainerRole::App, current));
    case.workload.template.as_mut().unwrap().shape = case.shape().clone();
    case.inventory.pod_limit_ranges =
        vec![LimitRange { namespace: "shop".into(), name: "pods".into(), memory, ..LimitRange::default() }].into();
    case
}

fn mib(value: f64) -> Option<f64> {
    Some(value * MIB)
}

fn under_quota(mut case: Case, entry: &str, used: f64, hard: f64) -> Case {
    let [used, hard] = [used, hard].map(|amount| [(entry.to_owned(), amount)].into());
    case.inventory.quotas =
        Some(vec![Quota { namespace: "shop".into(), name: "team".into(), hard, used, scopes: Vec::new() }].into());
    case
}

#[test]
fn containers_share_a_pods_minimum() {
    let minimum = Bounds { min: mib(1024.0), ..Bounds::default() };
    // The last was created before the LimitRange.
    for current in [resources(1.0, None, 1024, None), resources(1.0, None, 512, None), resources(1.0, None, 128, None)]
    {
        let assessment = pair(current, 100.0, minimum).assess();
        let requests = assessment.on(Basis::default()).map(|(_, advice)| advice.recommended.unwrap().memory_request());
        assert_eq!(requests.collect::<Vec<_>>(), [mib(512.0); 2]);
    }
    assert_eq!(pair(resources(0.5, Some(0.5), 1024, Some(1024)), 100.0, minimum).memory(), (512, Some(512)));
}

#[test]
fn a_pods_maximum_holds_back_a_raise_as_a_risk() {
    let case = pair(resources(1.0, None, 1024, Some(1024)), 1000.0, Bounds { max: mib(2560.0), ..Bounds::default() });
    let (request, limit) = case.memory();
    assert_eq!(limit, Some(1280));
    assert!((1024..=1152).contains(&request), "{request}");
    case.assert_says(HeldByBound, "LimitRange pods allows the pod no more");
}

#[test]
fn a_pods_ratio_holds_up_its_requests() {
    let ratio = Bounds { max_ratio: Some(4.0), ..Bounds::default() };
    assert_eq!(pair(resources(1.0, None, 2048, Some(4096)), 100.0, ratio).memory(), (1024, Some(4096)));
}

#[test]
fn a_pod_that_no_safe_size_gets_admitted_has_no_advice() {
    let mut case = pair(resources(1.0, None, 2048, None), 2000.0, Bounds { max: mib(1024.0), ..Bounds::default() });
    case.assert_declines(NotAdmissible, "LimitRange pods");
    case.inventory.limit_ranges = Some(std::mem::take(&mut case.inventory.pod_limit_ranges));
    case.assert_declines(NotAdmissible, "it peaks at 1.95 GiB");
}

#[test]
fn no_bound_forces_a_limit_on_a_process_that_was_promised_more_or_may_have_been() {
    let mut go = Case::new(resources(1.0, None, 1024, Some(4096))).fortnight(|_| using(0.1, 500.0));
    let memory = Bounds { max: mib(2048.0), ..Bounds::default() };
    go.inventory.limit_ranges =
        Some(vec![LimitRange { namespace: "shop".into(), memory, ..LimitRange::default() }].into());
    assert_eq!(go.memory().1, Some(2048));
    go.shape().containers[0].memory_settings = vec![MemorySetting::GoLimit(3600 << 20)];
    go.assert_declines(NotAdmissible, "GOMEMLIMIT is 3.52 GiB");

    let unlimited = Case::new(resources(1.0, None, 1024, None)).fortnight(|_| using(0.1, 1024.0));
    let mut jvm = under_quota(unlimited, "limits.memory", 0.0, 1e12);
    jvm.shape().containers[0].memory_settings = vec![MemorySetting::JvmDefault];
    jvm.assert_declines(NotAdmissible, "the JVM shows no heap flag");
}

#[test]
fn a_raise_takes_only_the_quotas_free_room() {
    let short = || Case::new(resources(1.0, None, 512, None)).fortnight(|_| using(2.0, 1024.0));
    let case = under_quota(short(), "requests.memory", 512.0 * MIB, 768.0 * MIB);
    assert_eq!(case.memory(), (768, None));
    case.assert_says(HeldByBound, "Quota team has room for no more requests.memory");
    let needed = case.assess().needed(Basis::default(), "app").unwrap().recommended.unwrap();
    assert_eq!(needed.memory_request(), mib(1184.0));

    let mut replicas = under_quota(short(), "requests.cpu", 2.0, 3.0);
    replicas.workload.pods.push(replicas.workload.pods[0].clone());
    assert_eq!(replicas.recommended().cpu_request_cores, Some(1.5));
}

#[test]
fn a_guaranteed_pod_stays_so_under_a_quota() {
    for entry in ["requests.memory", "limits.memory"] {
        let case = guaranteed(0.5, 1024).fortnight(|_| using(0.1, 1000.0));
        assert_eq!(under_quota(case, entry, 1024.0 * MIB, 1280.0 * MIB).memory(), (1280, Some(1280)));
    }
}

#[test]
fn a_full_quota_lets_a_request_fall_and_admits_no_new_limit() {
    let case = || Case::new(resources(1.0, None, 4096, None)).fortnight(|_| using(0.1, 400.0));
    assert_eq!(under_quota(case(), "requests.memory", 4096.0 * MIB, 4096.0 * MIB).memory(), (496, None));
    under_quota(case(), "limits.memory", 0.0, 256.0 * MIB).assert_declines(NotAdmissible, "quota team");
}
