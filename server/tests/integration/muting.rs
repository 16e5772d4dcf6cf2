//! Testing a destination, and muting.

use plimsoll_common::clock::Clock;
use plimsoll_end2end::Receiver;
use plimsoll_model::{AppError, Caller, Expected, MuteRequest, Topic};
use serde_json::json;

use crate::access::demo_dashboard;
use crate::support::*;

#[test]
fn a_test_is_sent_at_once_and_what_is_muted_is_sent_when_the_mute_ends() {
    let clock = Clock::default();
    let admin = Caller::admin("tester");
    let dashboard = demo_dashboard(&[], &clock);
    let notifications = &dashboard.services.notifications;
    let hook = Receiver::start(&[500]);
    let save = |url: &str, namespace: &str| {
        let secret = if url.is_empty() { "" } else { "a secret of some length" };
        let destination =
            json!({"name": "hook", "channel": "webhook", "url": url, "secret": secret, "namespaces": [namespace]});
        RUNTIME.block_on(notifications.save_destination(
            &admin,
            serde_json::from_value(destination).unwrap(),
            Expected::Anything,
        ))
    };
    assert_eq!(save(&hook.url, "All").unwrap_err().field(), Some("namespaces"));
    save(&hook.url, "search").unwrap();
    // Without an address it keeps the one that it has.
    save("", "storefront").unwrap();
    let test = || RUNTIME.block_on(notifications.test_destination(&admin, "hook"));
    assert!(matches!(test(), Err(AppError::Failed(_))));
    test().unwrap();
    assert_eq!(hook.calls()[1].1["event"], "test");

    let subject = "Deployment storefront/image-resizer";
    let request = MuteRequest { topic: Some(Topic::OomKill), subject: subject.to_lowercase(), hours: 1 };
    RUNTIME.block_on(notifications.mute(&admin, request)).unwrap();
    let sent_after = |seconds| {
        clock.advance(seconds);
        RUNTIME.block_on(dashboard.notifier.notice()).unwrap();
        RUNTIME.block_on(dashboard.notifier.deliver()).unwrap();
        let is_muted = |body: &serde_json::Value| {
            body["notification"]["subject"] == subject && body["notification"]["topic"] == "oom-kill"
        };
        hook.calls().iter().filter(|(_, body)| is_muted(body)).count()
    };
    assert_eq!([0, 3_000, 700, 60].map(sent_after), [0, 0, 1, 1]);
    assert_eq!(RUNTIME.block_on(notifications.mutes(&admin)).unwrap(), []);
}
