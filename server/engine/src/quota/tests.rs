use plimsoll_model::{Outcome, Resources};

use super::*;
use crate::inventory::{Autoscaler, Portion, Requirement, Strategy};
use crate::placement::tests::World;
use crate::sizing::Horizon;
use crate::time::{SLOTS_PER_DAY, slot_start};
use crate::usage::{Column, Usage};

/// `web` has 4 pods of 500m and may reach 10, `db` has 2 of 1 core, and `report` runs 3 of 250m with a GPU each.
fn shop() -> Inventory {
    let mut world = World::default();
    let rolling = Strategy::Rolling { surge: Portion::Percent(25), unavailable: Portion::Pods(0) };
    world.add("web", 500, 512, &[0; 4]).rollout.strategy = rolling;
    world.add("db", 1000, 1024, &[0; 2]).rollout.strategy = Strategy::Recreate;
    let report = world.add("report", 250, 256, &[0]);
    report.id.kind = "CronJob".into();
    report.rollout.parallelism = Some(3);
    report.pods[0].shape.extended.insert("nvidia.com/mig-1g.10gb".into(), 1.0);
    let target = WorkloadId::new("shop", "Deployment", "web");
    let autoscalers = Some(vec![Autoscaler { target, max_replicas: 10, ..Autoscaler::default() }].into());
    Inventory { autoscalers, quotas: Some(Default::default()), limit_ranges: Some(Default::default()), ..world.0 }
}

fn in_shop<T>(inventory: &Inventory, ask: impl FnOnce(Namespace) -> T) -> T {
    ask(Namespace { inventory, assessments: Assessments::new(), deleted: None, name: "shop" })
}

fn quota(name: &str, hard: f64, used: f64) -> Quota {
    let [hard, used] = [hard, used].map(|cores| [("cpu".to_owned(), cores)].into());
    Quota { namespace: "shop".into(), name: name.into(), hard, used, scopes: Vec::new() }
}

#[test]
fn a_quota_is_itemised_and_counts_slices() {
    let advice = in_shop(&shop(), |namespace| namespace.advise(Basis::default()));
    assert_eq!(
        advice.quotas[0].today[0].parts.values().copied().collect::<Vec<_>>(),
        [4.0, 3.0, 0.0, 0.0, 1.5, 1.5, 0.75, 0.4]
    );
    let hard = [("requests.cpu", "11200m"), ("requests.memory", "11520Mi"), ("requests.nvidia.com/mig-1g.10gb", "3")];
    assert_eq!(advice.hard, hard.map(|(entry, value)| (entry.into(), value.into())).into());
}

#[test]
fn an_entry_that_would_refuse_a_pod_is_left_out_until_there_is_a_default() {
    let mut inventory = shop();
    let db = inventory.workloads.get_mut(&WorkloadId::new("shop", "Deployment", "db")).unwrap();
    for pod in db.pods.iter_mut() {
        pod.shape.containers[0].resources = Resources::default();
    }
    let advice = in_shop(&inventory, |namespace| namespace.advise(Basis::default()));
    assert!(!advice.hard.contains_key("requests.cpu") && advice.warnings[0].message.contains("of Deployment shop/db"));
    assert_eq!(advice.default_request["cpu"], "250m");
    let review =
        in_shop(&inventory, |namespace| namespace.review("new", &[("requests.cpu".into(), 99.0)].into(), false));
    assert_eq!(review.outcome, Outcome::Block);
}

#[test]
fn each_existing_quota_keeps_its_spelling_and_scope_and_is_never_set_below_its_use() {
    let scoped = Quota { scopes: vec![Requirement::exists("Terminating")], ..quota("jobs", 5.0, 0.0) };
    let quotas =
        Some(vec![quota("full", 4.5, 4.25), quota("short", 8.0, 4.25), quota("vast", 99.0, 4.25), scoped].into());
    let inventory = Inventory { quotas, ..shop() };
    let advice = in_shop(&inventory, |namespace| namespace.advise(Basis::default()));
    let lines: Vec<_> = advice
        .quotas
        .iter()
        .map(|quota_suggestion| (&*quota_suggestion.today[0].entry, &*quota_suggestion.today[0].quantity))
        .collect();
    assert_eq!(lines, [("cpu", "11200m"); 3]);
    let concerns: Vec<_> = advice.warnings.iter().map(|quota_warning| quota_warning.concern).collect();
    assert_eq!(concerns, [QuotaConcern::Blocks, QuotaConcern::NearlyFull, QuotaConcern::TooLarge]);
    for (hard, outcome, words) in [(4.0, Block, "in use"), (10.0, Block, "needs 10.8 cores"), (10.75, Pass, "holds")] {
        let review = in_shop(&inventory, |namespace| namespace.review("vast", &[("cpu".into(), hard)].into(), false));
        assert!(review.outcome == outcome && review.message.contains(words), "{review:?}");
    }
}

#[test]
fn plimsolls_own_quota_gains_what_it_lacks() {
    let hard = [("requests.cpu".into(), 9.7)].into();
    let inventory = Inventory { quotas: Some(vec![Quota { hard, ..quota(OWN_NAME, 0.0, 0.0) }].into()), ..shop() };
    let quota_suggestion = in_shop(&inventory, |namespace| namespace.advise(Basis::default())).quotas.remove(0);
    assert_eq!(quota_suggestion.current.iter().map(|entry| entry.limit).collect::<Vec<_>>(), [Some(9.7), None, None]);
}

/// Only `web`, with pods of 1 core.
fn web(pods: usize, surge: usize, edit: impl FnOnce(&mut Workload)) -> Inventory {
    let mut world = World::default();
    let web = world.add("web", 1000, 512, &vec![0; pods]);
    web.rollout.strategy = Strategy::Rolling { surge: Portion::Pods(surge), unavailable: Portion::Pods(0) };
    edit(web);
    Inventory {
        autoscalers: Some(Default::default()),
        quotas: Some(Default::default()),
        limit_ranges: Some(Default::default()),
        ..world.0
    }
}

/// With a fortnight in which `web` had `by_day` pods for eight hours of each day, and otherwise one.
fn with_history(inventory: &Inventory, by_day: f64, has_hole: bool) -> QuotaAdvice {
    let end = 15 * SLOTS_PER_DAY;
    let mut usage = Usage::unknown(0..end);
    let mut horizon = Horizon::whole(slot_start(end), 15, end);
    usage.raise(Column::Pods, &(0..end), 1.0);
    for day in (0..15).map(|day| day * SLOTS_PER_DAY) {
        usage.raise(Column::Pods, &(day + 108..day + 204), by_day);
    }
    horizon.holes.extend(has_hole.then_some(100..200));
    let (id, workload) = inventory.workloads.iter().next().unwrap();
    let assessment = Assessment::new(inventory, workload, &[("app".into(), usage)].into(), &horizon);
    Namespace { inventory, assessments: [(id.clone(), assessment)].into(), deleted: None, name: "shop" }
        .advise(Basis::default())
}

#[test]
fn a_quota_asked_for_at_night_admits_the_days_replicas() {
    let advice = with_history(&web(1, 1, |_| ()), 6.0, false);
    assert_eq!(advice.quotas[0].today[0].parts[&QuotaPart::PastReplicas], 5.0);
    // Six pods, one that surges, one that stops, and a tenth of today's.
    assert_eq!([&advice.hard["requests.cpu"], &advice.hard_after_sizing["requests.cpu"]], ["8100m"; 2]);
}

#[test]
fn a_hole_lowers_no_quota() {
    let inventory = Inventory { quotas: Some(vec![quota("team", 20.0, 1.0)].into()), ..web(1, 1, |_| ()) };
    let hard = |has_hole| with_history(&inventory, 1.0, has_hole).quotas[0].today[0].hard;
    assert_eq!([false, true].map(hard), [2.1, 20.0]);
}

#[test]
fn workloads_deleted_in_the_term_get_room_and_lower_no_quota() {
    let window = 0..SLOTS_PER_DAY;
    let mut deleted = Deleted::default();
    // The first two ran together, and the last before the term.
    for (name, slots, pods, cores) in [
        ("train", 10..20, 2.0, 3.0),
        ("score", 15..30, 1.0, 1.0),
        ("load", 50..60, 4.0, 0.1),
        ("old", -9..-5, 9.0, 9.0),
    ] {
        let mut usage = Usage::unknown(-10..SLOTS_PER_DAY);
        usage.raise(Column::Pods, &slots, pods);
        usage.raise(Column::CpuMean, &slots, cores);
        deleted.add(&WorkloadId::new("shop", "Job", name), &[("app".into(), usage)].into(), &window);
    }
    let advise = |inventory: &Inventory| {
        let namespace = Namespace { inventory, assessments: Assessments::new(), deleted: Some(&deleted), name: "shop" };
        namespace.advise(Basis::default())
    };
    let fresh = advise(&web(1, 1, |_| ()));
    assert_eq!(fresh.hard["requests.cpu"], "9100m");
    assert_eq!(deleted.room(Measure::Pods, 1.0), 4.0);
    assert_eq!(deleted.room(Measure::Requests(Resource::Cpu), 2.0), 8.0);

    let held = advise(&Inventory { quotas: Some(vec![quota("team", 20.0, 1.0)].into()), ..web(1, 1, |_| ()) });
    assert_eq!(held.quotas[0].today[0].hard, 20.0);
    assert!(
        held.warnings
            .iter()
            .any(|quota_warning| quota_warning.message.ends_with("unknown: Job train, Job score, Job load."))
    );
}

#[test]
fn pods_that_are_slow_to_stop_count_beside_their_successors() {
    let cores = |kind: &str, seconds| {
        let inventory = web(4, 0, |web| {
            web.id.kind = kind.into();
            for pod in web.pods.iter_mut() {
                pod.shape.grace_seconds = Some(seconds);
            }
        });
        in_shop(&inventory, |namespace| namespace.advise(Basis::default())).hard["requests.cpu"].clone()
    };
    assert_eq!([600, 30, 0].map(|seconds| cores("Deployment", seconds)), ["8400m", "5400m", "4400m"]);
    assert_eq!(cores("StatefulSet", 600), "4400m");
}

#[test]
fn no_entry_refuses_an_operators_older_pod_that_sets_no_such_value() {
    let limited = |web: &mut Workload| {
        web.id.kind = "RayCluster".into();
        for pod in web.pods.iter_mut() {
            pod.shape.containers[0].resources.memory_limit_bytes = Some(1 << 30);
        }
    };
    let entries = |inventory| {
        let advice = in_shop(&inventory, |namespace| namespace.advise(Basis::default()));
        [advice.hard, advice.hard_after_sizing].map(|hard| hard.contains_key("limits.memory"))
    };
    assert_eq!(entries(web(2, 1, limited)), [true; 2]);
    let mixed = web(2, 1, |web| {
        limited(web);
        web.pods[0].shape.containers[0].resources.memory_limit_bytes = None;
    });
    assert_eq!(entries(mixed), [false; 2]);
}
