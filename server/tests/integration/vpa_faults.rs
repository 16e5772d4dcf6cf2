//! When pods do not get the values that are published.

use plimsoll_end2end::{User, definition, eventually};
use plimsoll_model::{AutomationPause, Standing};
use serde_json::json;

use crate::pilot::*;
use crate::support::*;
use crate::yard::Yard;

const FORTNIGHT: i64 = 15 * 24;

#[test]
fn a_deferred_resize_is_named_and_not_verified_until_the_kubelet_makes_it() {
    let pilot = Pilot::new("deferred");
    pilot.annotate_pods("stand-in/resize", "Deferred");
    pilot.used(FORTNIGHT, 240.0, 120.0);
    let created = pilot.create("web", "auto", json!({"resources": "cpu"}));
    let change = created.proposed;
    pilot.approve(created);
    eventually("the obstacle is named", || {
        pilot.pass();
        pilot.detail("web").row.situation.reason.contains("is not in force: Deferred").then_some(())
    });
    pilot.let_the_updater_run();
    assert_ne!(pilot.change(change)["state"], "verified");

    pilot.team.kubectl("annotate pods --all stand-in/resize-");
    eventually("it is verified", || {
        pilot.pass();
        (pilot.change(change)["state"] == "verified").then_some(())
    });
}

#[test]
fn replacements_that_keep_missing_the_target_stop_the_evictions() {
    let pilot = Pilot::new("missed");
    pilot.annotate_pods("stand-in/overwritten", "true");
    pilot.used(FORTNIGHT, 240.0, 120.0);
    pilot.approve(pilot.create("web", "recreate", json!({"resources": "cpu"})));
    eventually("it stops", || {
        pilot.pass();
        (pilot.vpa()["spec"]["updatePolicy"]["updateMode"] == "Initial").then_some(())
    });
    let situation = pilot.detail("web").row.situation;
    assert_eq!(situation.standing, Standing::Held);
    assert_contains(situation.reason, "keep missing the target");
    pilot.let_the_updater_run();
    let evicted = VPA.disruptions("missed").evicted;
    pilot.let_the_updater_run();
    assert_eq!(VPA.disruptions("missed").evicted, evicted);
}

#[test]
fn a_single_replica_is_spared_whatever_the_updaters_flags() {
    let pilot = Pilot::new("single");
    pilot.team.kubectl("scale deployment web --replicas=1");
    CLUSTER.wait_for_pods("single", 1);
    pilot.used(FORTNIGHT, 240.0, 120.0);
    pilot.approve(pilot.create("web", "recreate", json!({"resources": "cpu"})));
    pilot.let_the_updater_run();
    assert_eq!((pilot.target()["cpu"].take(), VPA.disruptions("single").evicted), (json!("290m"), 0));
}

#[test]
fn a_pause_needs_no_pass_of_the_recommender() {
    let pilot = Pilot::new("braked");
    pilot.used(FORTNIGHT, 240.0, 120.0);
    pilot.approve(pilot.create("web", "recreate", json!({"resources": "cpu"})));
    let mut supervisor = plimsoll_common::supervisor::Supervisor::default();
    RUNTIME.block_on(async { pilot.dashboard.recommender.keep_pausing(&mut supervisor) });
    let pause = AutomationPause { paused: true, freezes: Vec::new() };
    RUNTIME.block_on(pilot.dashboard.services.experiments.set_pause(&pilot.admin, pause)).unwrap();
    eventually("it is disarmed", || (pilot.vpa()["spec"]["updatePolicy"]["updateMode"] == "Initial").then_some(()));
}

#[test]
fn a_dead_webhook_and_updater_show_in_notifications_metrics_and_doctor() {
    let yard = Yard::with_nodes(1);
    yard.0.apply(&definition("vpa.yaml", "autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "Namespaced"));
    yard.deploy("web", 2, 100, json!({}));
    yard.0.kubectl("wait crd/verticalpodautoscalers.autoscaling.k8s.io --for=condition=Established");
    let doctor = || {
        plimsoll(&format!("doctor --output json --kubeconfig={}", yard.0.kubeconfig(User::Admin).display()))
            .check("VPA")
    };
    assert_eq!(doctor()["verdict"], "degraded");

    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "recommenders": [{"name": "plimsoll"}]
    });
    let vpa = json!({
        "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": "web"},
        "spec": spec
    });
    yard.0.apply(&vpa.to_string());
    assert_eq!(doctor()["verdict"], "failed");
    let server = yard.serve("--automation-seconds=1");
    server.wait_for("/metrics", r#"plimsoll_vpa_up{component="updater"} 0"#);
    server.wait_for("/diagnostics", "webhook is absent or dead");
    server.wait_for("/api/v1/notifications", "vpa-down");

    yard.0.kubectl("delete crd verticalpodautoscalers.autoscaling.k8s.io");
    let _vpa = plimsoll_end2end::Vpa::install(&yard.0);
    yard.0.apply(&vpa.to_string());
    server.wait_for("/metrics", r#"plimsoll_vpa_up{component="webhook"} 1"#);
    assert_eq!(doctor()["verdict"], "ok");
}
