//! Prices, the ledger, teams and sleep.

mod ledger;
mod prices;
mod sleep;
mod teams;

use std::sync::Arc;

use clap::Parser;
use plimsoll::dashboard::{Dashboard, ServiceOptions, cluster_of};
use plimsoll_common::clock::Clock;
use plimsoll_end2end::eventually;
use plimsoll_model::{Caller, ChangeAction, ChangeState, Decision};
use serde_json::Value;

use crate::support::*;

/// In the test's process, so that its loops run only when the test asks, by a clock that the test moves.
fn dashboard(source: &str, clock: &Clock) -> Dashboard {
    let instance = Arc::new(instance(source, clock));
    RUNTIME.block_on(async {
        instance.collect().await;
        instance.recompute().await.unwrap();
        let options = ServiceOptions::parse_from(["plimsoll", "--leader-election=false"]);
        Dashboard::open(instance.clone(), cluster_of(&instance, false), options).await.unwrap()
    })
}

fn admin() -> Caller {
    Caller::admin("tester")
}

fn carry_out(dashboard: &Dashboard, id: u64) {
    let changes = &dashboard.services.changes;
    RUNTIME.block_on(changes.act(&admin(), id, ChangeAction::Approve, Decision::default())).ok();
    eventually("the change is verified", || {
        dashboard.instance.clock.advance(2);
        RUNTIME.block_on(async {
            dashboard.instance.recompute().await.unwrap();
            dashboard.changes.execute().await.unwrap();
            let change = changes.get(&admin(), id, None).await.unwrap();
            assert_ne!(change.summary.state, ChangeState::Proposed, "{change:#?}");
            (change.summary.state == ChangeState::Verified).then_some(())
        })
    });
}

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-6, "{actual} is not {expected}");
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}
