use plimsoll_model::{Outcome, Resources};

use super::*;
use crate::inventory::{Autoscaler, Portion, Requirement, Strategy};
use crate::placement::tests::World;

/// `web` has 4 pods of 500m and may reach 10, `db` has 2 of 1 core, and `report` runs 3 of 250m with a GPU each.
fn shop() -> Inventory {
    let mut world = World::default();
    let rolling = Strategy::Rolling { surge: Portion::Percent(25), unavailable: Portion::Pods(0) };
    world.add("web", 500, 512, &[0; 4]).rollout.strategy = rolling;
    world.add("db", 1000, 1024, &[0; 2]).rollout.strategy = Strategy::Recreate;
    let report = world.add("report", 250, 256, &[0]);
    (report.id.kind, report.rollout.parallelism) = ("CronJob".into(), Some(3));
    report.pods[0].shape.extended.insert("nvidia.com/mig-1g.10gb".into(), 1.0);
    let target = WorkloadId::new("shop", "Deployment", "web");
    let autoscalers = Some(vec![Autoscaler { target, max_replicas: 10, ..Autoscaler::default() }]);
    Inventory { autoscalers, quotas: Some(Vec::new()), limit_ranges: Some(Vec::new()), ..world.0 }
}

fn in_shop<T>(inventory: &Inventory, ask: impl FnOnce(Namespace) -> T) -> T {
    ask(Namespace { inventory, assessments: &Assessments::new(), name: "shop" })
}

fn quota(name: &str, hard: f64, used: f64) -> Quota {
    let [hard, used] = [hard, used].map(|cores| [("cpu".to_owned(), cores)].into());
    Quota { namespace: "shop".into(), name: name.into(), hard, used, scopes: Vec::new() }
}

#[test]
fn a_quota_is_itemised_and_counts_slices() {
    let advice = in_shop(&shop(), |own| own.advise(Basis::default()));
    assert_eq!(advice.quotas[0].today[0].parts.values().copied().collect::<Vec<_>>(), [4.0, 3.0, 1.5, 0.75, 0.4]);
    let hard = [("requests.cpu", "9700m"), ("requests.memory", "9984Mi"), ("requests.nvidia.com/mig-1g.10gb", "3")];
    assert_eq!(advice.hard, hard.map(|(entry, value)| (entry.into(), value.into())).into());
}

#[test]
fn an_entry_that_would_refuse_a_pod_is_left_out_until_there_is_a_default() {
    let mut inventory = shop();
    let db = inventory.workloads.get_mut(&WorkloadId::new("shop", "Deployment", "db")).unwrap();
    db.pods.iter_mut().for_each(|pod| pod.shape.containers[0].resources = Resources::default());
    let advice = in_shop(&inventory, |own| own.advise(Basis::default()));
    assert!(!advice.hard.contains_key("requests.cpu") && advice.warnings[0].message.contains("of Deployment shop/db"));
    assert_eq!(advice.default_request["cpu"], "250m");
    let review = in_shop(&inventory, |own| own.review("new", &[("requests.cpu".into(), 99.0)].into(), false));
    assert_eq!(review.outcome, Outcome::Block);
}

#[test]
fn each_existing_quota_keeps_its_spelling_and_scope_and_is_never_set_below_its_use() {
    let scoped = Quota { scopes: vec![Requirement::exists("Terminating")], ..quota("jobs", 5.0, 0.0) };
    let quotas = Some(vec![quota("full", 4.5, 4.25), quota("short", 8.0, 4.25), quota("vast", 99.0, 4.25), scoped]);
    let inventory = Inventory { quotas, ..shop() };
    let advice = in_shop(&inventory, |own| own.advise(Basis::default()));
    let lines: Vec<_> = advice.quotas.iter().map(|own| (&*own.today[0].entry, &*own.today[0].quantity)).collect();
    assert_eq!(lines, [("cpu", "9700m"), ("cpu", "9700m"), ("cpu", "9700m")]);
    let concerns: Vec<_> = advice.warnings.iter().map(|own| own.concern).collect();
    assert_eq!(concerns, [QuotaConcern::Blocks, QuotaConcern::NearlyFull, QuotaConcern::TooLarge]);
    for (hard, outcome, words) in [(4.0, Block, "in use"), (9.0, Block, "needs 9.25 cores"), (9.25, Pass, "holds")] {
        let review = in_shop(&inventory, |own| own.review("vast", &[("cpu".into(), hard)].into(), false));
        assert!(review.outcome == outcome && review.message.contains(words), "{review:?}");
    }
}

#[test]
fn plimsolls_own_quota_gains_what_it_lacks() {
    let hard = [("requests.cpu".into(), 9.7)].into();
    let inventory = Inventory { quotas: Some(vec![Quota { hard, ..quota(OWN_NAME, 0.0, 0.0) }]), ..shop() };
    let own = in_shop(&inventory, |own| own.advise(Basis::default())).quotas.remove(0);
    assert_eq!(own.current.iter().map(|entry| entry.limit).collect::<Vec<_>>(), [Some(9.7), None, None]);
}
