//! A schedule against the real controllers, over two nights.

use plimsoll_cluster::Json;
use plimsoll_model::{Basis, SleepSchedule};
use serde_json::json;

use super::*;
use crate::team::Team;
use crate::yard::Yard;

const HOUR: i64 = 3600;

#[test]
fn a_schedule_sleeps_and_wakes_across_a_restart_and_cleanup_wakes_what_is_left() {
    let (yard, database, clock) = (Yard::with_nodes(2), Database::new(), Clock::default());
    for (name, replicas) in [("api", 3), ("web", 2), ("scaled", 2)] {
        yard.deploy(name, replicas, 100, json!({}));
    }
    yard.0.kubectl("autoscale deployment web --min=2 --max=4");
    let synced = Team("default").deployment("synced").to_string();
    yard.0
        .try_kubectl(&["apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-"], &synced)
        .unwrap();
    yard.0.wait_for_pods("default", 9);
    let source = format!("{} --database {}", yard.source(), database.url);
    let first = dashboard(&source, &clock);
    let counts = || {
        ["api", "web", "scaled", "synced"]
            .map(|name| yard.0.get(&format!("deployment {name}"))["spec"]["replicas"].count().unwrap())
    };
    let wait_for = |dashboard: &Dashboard, wanted: [u32; 4]| {
        eventually("the counts follow", || {
            RUNTIME.block_on(dashboard.sleep.keep()).unwrap();
            (counts() == wanted).then_some(())
        });
        yard.0.wait_for_pods("default", wanted.iter().sum::<u32>() as usize);
    };
    let quota = |dashboard: &Dashboard| {
        RUNTIME.block_on(dashboard.instance.recompute()).unwrap();
        dashboard.instance.results().unwrap().quota_advice("default", Basis::default()).unwrap().hard
    };
    let quota_awake = quota(&first);

    let [wake_at, sleep_at] =
        [-4, 4].map(|hours| plimsoll_common::clock::rfc3339(clock.now() + hours * HOUR)[11..16].to_owned());
    let schedule = json!({
        "name": "nights", "namespaces": ["default"], "time_zone": "UTC", "days": "daily", "wake_at": wake_at,
        "sleep_at": sleep_at,
    });
    let schedule: SleepSchedule = serde_json::from_value(schedule).unwrap();
    let preview = RUNTIME.block_on(first.services.sleep.preview(&admin(), schedule.clone())).unwrap();
    assert_contains(&preview.left_out[0].reason, "Flux owns spec.replicas and would put it back. Remove it");
    assert_close(preview.monthly_saving, 7.0 * (0.1 * 0.032 + 0.25 * 0.004) * 730.0 * 16.0 / 24.0);
    carry_out(&first, RUNTIME.block_on(first.services.sleep.propose(&admin(), schedule)).unwrap());
    wait_for(&first, [3, 2, 2, 2]);
    clock.advance(5 * HOUR);
    wait_for(&first, [0, 0, 0, 2]);
    eventually("the sleepers are seen", || {
        let inventory = first.instance.inventory();
        (inventory.workloads.values().filter(|one| one.is_asleep() && one.pods.is_empty()).count() == 3).then_some(())
    });
    assert_eq!(quota(&first), quota_awake);
    yard.0.kubectl("scale deployment scaled --replicas=1");
    wait_for(&first, [0, 0, 1, 2]);

    // It is down for the morning, and comes back hours late.
    drop(first);
    clock.advance(19 * HOUR);
    let second = dashboard(&source, &clock);
    wait_for(&second, [3, 2, 1, 2]);
    clock.advance(5 * HOUR);
    wait_for(&second, [0, 0, 0, 2]);
    drop(second);
    plimsoll(&format!("cleanup --only sleep {}", yard.source())).ok();
    assert_eq!(counts(), [3, 2, 1, 2]);
    assert!(!yard.0.kubectl("get deployments -o yaml").contains("plimsoll.io/asleep"));
}
