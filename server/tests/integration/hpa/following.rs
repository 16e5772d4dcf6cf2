use plimsoll_end2end::eventually;
use plimsoll_engine::sizing::Fidelity;
use plimsoll_engine::time::{SLOTS_PER_DAY, slot_at};
use plimsoll_engine::usage::{Subject, Usage};
use plimsoll_model::{AutomationPause, ChangeQuery, ChangeState, NotificationQuery, Topic, WorkloadId};
use plimsoll_store::{Batch, Span};
use serde_json::json;

use super::{hpa, live};
use crate::pilot::{HOUR, Pilot};
use crate::support::*;

impl Pilot {
    /// Records that `web`'s two pods have each used this much for the last `hours`, by the minute too.
    fn demanded(&self, hours: i64, millicores: f64) {
        self.used(hours, millicores, 120.0);
        let end = slot_at(self.clock.now());
        let mut usage = Usage::unknown(end - hours * 12..end);
        usage.slots().for_each(|slot| usage.add_demand(slot, [millicores / 500.0; 5], 2.0));
        let id = Subject::Workload(WorkloadId::new(self.team.0, "Deployment", "web")).series("app");
        let span = Span::new(end - 30 * SLOTS_PER_DAY..end, "test".into(), Fidelity::Full);
        RUNTIME
            .block_on(self.dashboard.instance.store.record(&[(id, usage)].into(), &[self.team.0.into()], &span))
            .unwrap();
    }

    /// The states of the changes that are not for the experiment's mode, newest first.
    fn follow(&self) -> Vec<ChangeState> {
        self.pass();
        RUNTIME.block_on(self.dashboard.hpa_follower.pass()).unwrap();
        let query = ChangeQuery { q: "Tune".into(), ..ChangeQuery::default() };
        let list = RUNTIME.block_on(self.dashboard.services.changes.list(&self.admin, &query)).unwrap();
        list.changes.items.iter().map(|change| change.state).collect()
    }

    #[track_caller]
    fn follow_until(&self, states: &[ChangeState]) {
        eventually(&format!("the steps are {states:?}"), || {
            // The pods have to stay ready for a minute.
            self.clock.advance(5);
            (self.follow() == states).then_some(())
        });
    }

    fn set_paused(&self, paused: bool) {
        let pause = AutomationPause { paused, freezes: Vec::new() };
        RUNTIME.block_on(self.dashboard.instance.store.commit(Batch::default().put(&pause))).unwrap();
    }
}

#[test]
fn an_experiment_steps_towards_the_advice_cools_down_and_undoes_a_step_that_did_harm() {
    let pilot = Pilot::new("hpa-follow");
    let team = &pilot.team;
    let now = || (live(team.0), team.resources("web")["requests"]["cpu"].take());
    CLUSTER.try_kubectl(&["create", "-f", "-"], &hpa(team.0).to_string()).unwrap();
    // A field that `kubectl apply` manages gets a warning, with which a step would wait for a person.
    team.kubectl(&format!("patch deployment web --type=merge -p {}", json!({"metadata": {"managedFields": [{}]}})));
    pilot.demanded(9 * 24, 20.0);
    eventually("the HPA is seen", || {
        pilot.dashboard.instance.inventory().autoscalers.as_ref()?.iter().next().map(drop)
    });
    pilot.approve(pilot.create("web", "recreate", json!({})));
    assert_eq!(pilot.follow(), []);

    pilot.approve(pilot.edit(json!({"settings": {"hpa": true}})));
    pilot.set_paused(true);
    assert_eq!(pilot.follow(), []);
    pilot.set_paused(false);
    pilot.follow_until(&[ChangeState::Verified]);
    assert_eq!(now(), ([62, 2, 16], json!("80m")));

    pilot.clock.advance(2 * HOUR);
    pilot.demanded(2, 20.0);
    assert_eq!(pilot.follow(), [ChangeState::Verified]);
    pilot.clock.advance(HOUR);
    pilot.demanded(1, 95.0);
    assert_eq!(pilot.follow().len(), 2);
    RUNTIME.block_on(pilot.dashboard.notifier.notice()).unwrap();
    let query = NotificationQuery::default();
    let open = RUNTIME.block_on(pilot.dashboard.services.notifications.list(&pilot.admin, &query)).unwrap();
    assert!(open.items.iter().any(|notification| notification.topic == Topic::HpaStrained), "{open:?}");
    pilot.follow_until(&[ChangeState::Verified, ChangeState::Superseded]);
    assert_eq!(now(), ([50, 2, 4], json!("100m")));

    pilot.clock.advance(48 * HOUR);
    pilot.demanded(48, 20.0);
    assert_eq!(pilot.follow().len(), 2);
}
