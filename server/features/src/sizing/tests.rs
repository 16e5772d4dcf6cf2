//! The executor and the rules of approval, on resizes.

use plimsoll_common::clock::DAY_SECONDS;
use plimsoll_model::ChangeAction::{Approve, Reject, Stop, Undo, Withdraw};
use plimsoll_model::services::Changes;
use plimsoll_model::{AppError, Caller, ChangeState, Decision, ItemState, Reason};

use crate::rig::{Rig, WORKLOADS, approver, author};

fn person(grant: &str) -> Caller {
    Caller { grants: vec![grant.parse().unwrap()], ..Caller::admin("someone") }
}

async fn verified_resize(rig: &Rig) -> u64 {
    let id = rig.propose_cpu(&["web"], "400m").await;
    rig.approve(id).await;
    assert_eq!(rig.settle(id).await, ChangeState::Verified);
    id
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_written_before_a_second_person_with_the_role_approves() {
    let rig = Rig::new(&[]).await;
    let id = rig.propose_cpu(&["web"], "400m").await;
    assert!(matches!(rig.act(&author(), id, Approve).await, Err(AppError::Refused(Reason::OwnChange, _))));
    assert!(matches!(
        rig.act(&person("proposer:shop"), id, Approve).await,
        Err(AppError::Refused(Reason::RoleMissing, _))
    ));
    assert!(matches!(rig.act(&person("approver:other"), id, Approve).await, Err(AppError::NotFound(_))));
    assert_eq!(rig.settle(id).await, ChangeState::Proposed);
    assert_eq!(rig.cpu("web"), "500m");

    rig.act(&person("approver:shop"), id, Approve).await.unwrap();
    assert_eq!(rig.settle(id).await, ChangeState::Verified);
    assert_eq!(rig.cpu("web"), "400m");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rejected_or_withdrawn_change_cannot_be_approved() {
    let rig = Rig::new(&[]).await;
    for (action, state) in [(Reject, ChangeState::Rejected), (Withdraw, ChangeState::Withdrawn)] {
        let id = rig.propose_cpu(&["web"], "400m").await;
        rig.act(&approver(), id, action).await.unwrap();
        assert!(rig.act(&approver(), id, Approve).await.is_err_and(|error| error.is_conflict()));
        assert_eq!(rig.settle(id).await, state);
    }
    assert_eq!(rig.cpu("web"), "500m");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_between_waves_leaves_the_later_ones_unwritten() {
    let rig = Rig::new(&[]).await;
    let id = rig.propose_cpu(&WORKLOADS, "400m").await;
    rig.approve(id).await;
    rig.pass().await;
    rig.act(&approver(), id, Stop).await.unwrap();
    assert_eq!(rig.settle(id).await, ChangeState::Stopped);
    let states = rig.item_states(id).await;
    assert_eq!([states["api"], states["web"]], [ItemState::Verified, ItemState::Skipped]);
    assert_eq!([rig.cpu("api"), rig.cpu("web")], ["400m", "500m"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_after_the_approval_makes_the_change_stale() {
    let rig = Rig::new(&[]).await;
    let id = rig.propose_cpu(&["web"], "400m").await;
    rig.approve(id).await;
    rig.set_cpu("web", "700m");
    assert_eq!(rig.settle(id).await, ChangeState::Stale);
    assert_eq!(rig.cpu("web"), "700m");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_waits_for_its_window_and_stops_once_that_has_closed() {
    let rig = Rig::new(&[]).await;
    let id = rig.propose_cpu(&["web"], "400m").await;
    let clock = &rig.instance.clock;
    let window = Decision { window_start: clock.after(3600).0, window_end: clock.after(7200).0, ..Decision::default() };
    rig.changes.act(&approver(), id, Approve, window).await.unwrap();
    assert_eq!(rig.settle(id).await, ChangeState::Approved);
    clock.advance(7200);
    assert_eq!(rig.settle(id).await, ChangeState::Stopped);
    assert_eq!(rig.cpu("web"), "500m");
}

#[tokio::test(flavor = "multi_thread")]
async fn drift_is_noticed_after_a_quiet_day_and_is_not_fought() {
    let rig = Rig::new(&[]).await;
    let id = verified_resize(&rig).await;
    rig.instance.clock.advance(DAY_SECONDS);
    assert_eq!(rig.settle(id).await, ChangeState::Verified);
    rig.set_cpu("web", "900m");
    assert_eq!(rig.settle(id).await, ChangeState::Drifted);
    assert_eq!(rig.cpu("web"), "900m");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_undo_puts_the_value_back_and_supersedes_the_change() {
    let rig = Rig::new(&[]).await;
    let id = verified_resize(&rig).await;
    let undo = rig.act(&author(), id, Undo).await.unwrap();
    if rig.change(undo).await.unwrap().summary.state == ChangeState::Proposed {
        rig.approve(undo).await;
    }
    assert_eq!(rig.settle(undo).await, ChangeState::Verified);
    assert_eq!(rig.cpu("web"), "500m");
    assert_eq!(rig.settle(id).await, ChangeState::Superseded);
}

#[tokio::test(flavor = "multi_thread")]
async fn retention_deletes_only_finished_changes_that_are_old_and_only_when_it_is_set() {
    for (flags, is_deleted) in [(&[][..], false), (&["--change-retention-days=30"][..], true)] {
        let rig = Rig::new(flags).await;
        // Into the past, since nothing expires by a clock that has jumped ahead.
        rig.instance.clock.advance(-31 * DAY_SECONDS);
        let finished = verified_resize(&rig).await;
        let open = rig.propose_cpu(&["api"], "400m").await;
        rig.instance.clock.advance(2 * DAY_SECONDS);
        let recent = rig.propose_cpu(&["api"], "300m").await;
        rig.act(&author(), recent, Withdraw).await.unwrap();
        rig.instance.clock.advance(29 * DAY_SECONDS);

        rig.changes.tidy().await.unwrap();
        assert_eq!(matches!(rig.change(finished).await, Err(AppError::NotFound(_))), is_deleted);
        assert!(rig.change(open).await.is_ok() && rig.change(recent).await.is_ok());
    }
}
