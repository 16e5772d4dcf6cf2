//! Two installs on one cluster, and two processes on one database.

use plimsoll_end2end::{Postgres, Receiver, eventually};
use serde_json::{Value, json};

use crate::faults::approved;
use crate::pilot::Pilot;
use crate::scalers::{add_scaler, count, team_with, wait_for_status};
use crate::support::*;
use crate::team::Team;

#[test]
fn a_scaler_stays_its_owners_through_a_restart_and_moves_only_by_command() {
    let team = team_with("owned", "db");
    let hook = Receiver::start(&[]);
    let databases = [Database::new(), Database::new()];
    let serve = |index: usize| team.serve(&format!("--allow-hook-host 127.0.0.1 --database {}", databases[index].url));
    let owner = serve(0);
    add_scaler(
        &team,
        "db",
        "StatefulSet/db",
        3,
        json!({"preScaleDown": [{"name": "drain", "http": {"url": hook.url}}]}),
    );
    let first = wait_for_status(&team, "db", "Idle")["owner"].take();
    drop(owner);

    let laptop = serve(1);
    team.kubectl("scale scaler db --replicas=2");
    add_scaler(&team, "new", "StatefulSet/absent", 1, json!({}));
    let notice = format!("install {}", first["installation"].as_str().unwrap());
    eventually("both are left to the owner", || {
        (laptop.get("/api/v1/scalers").1.matches(&notice).count() == 2).then_some(())
    });
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!((count(&team, "statefulset db"), hook.calls().len()), (json!(3), 0));

    let owner = serve(0);
    assert_eq!(wait_for_status(&team, "db", "The target is at 2")["owner"], first);
    assert_eq!(wait_for_status(&team, "new", "TargetNotFound")["owner"], first);
    let take_over = format!("take-over {} --database {}", team.source(), databases[1].url);
    plimsoll(&format!("{take_over} --cluster-name typo")).fails_with("has not run");
    assert_contains(plimsoll(&take_over).ok().stdout, "took over 2 objects");
    owner.wait_for("/api/v1/scalers", "Another Plimsoll owns it");
    team.kubectl("scale scaler db --replicas=1");
    assert_ne!(wait_for_status(&team, "db", "The target is at 1")["owner"], first);
    assert_eq!(hook.calls().len(), 2);
    assert_contains(laptop.anonymous().get("/audit"), "object.taken-over");
}

#[test]
fn a_served_vpa_is_left_to_its_owner_until_it_is_taken_over() {
    let pilot = Pilot::new("served-twice");
    let database = Database::new();
    pilot.used(15 * 24, 240.0, 120.0);
    pilot.apply_vpa("own", json!({"recommenders": [{"name": "plimsoll"}], "updatePolicy": {"updateMode": "Off"}}));
    pilot.pass();
    let published = pilot.vpa();
    assert_eq!(pilot.target()["cpu"], "290m");

    let laptop = pilot.team.serve(&format!("--automation-seconds=1 --database {}", database.url));
    laptop.wait_for("/api/v1/automation", "Another Plimsoll owns it");
    assert_eq!(pilot.vpa(), published);

    plimsoll(&format!("take-over {} --database {}", pilot.team.source(), database.url)).ok();
    // The laptop has no usage, and so no numbers.
    eventually("the laptop serves it", || pilot.vpa()["status"].get("recommendation").is_none().then_some(()));
    let taken = pilot.vpa();
    pilot.pass();
    assert_eq!(pilot.vpa(), taken);
}

#[test]
fn a_read_only_process_touches_no_change_in_progress() {
    let team = Team::with("onlooker", &["a", "b"]);
    let database = Database::new();
    let serve = |flags: &str| {
        crate::team::ready(Server::start(&format!("serve {} --database {} {flags}", team.source(), database.url)))
    };
    let writer = serve("--settle-seconds=600");
    let mut proposal = team.halving(&["a", "b"]);
    proposal["wave_size"] = json!(1);
    let change = approved(&writer, "/changes", proposal);
    eventually("the first is written", || (writer.anonymous().get(&change)["written"] == 1).then_some(()));
    assert_eq!(writer.process.stop("TERM"), 0);

    // Even with the writer long gone.
    let onlooker = serve("--read-only --settle-seconds=0");
    let before = onlooker.anonymous().get(&change)["revision"].take();
    assert_contains(onlooker.get("/metrics").1, "plimsoll_leader 0");
    database.execute("DELETE FROM documents WHERE collection = 'lease' AND name = 'writer'");
    onlooker.wait_for("/metrics", "plimsoll_leader 1");
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(onlooker.anonymous().get(&change)["revision"], before);

    let writer = serve("--settle-seconds=0");
    assert_eq!(writer.anonymous().wait_until(&change, "verified")["halted"], Value::Null);
    onlooker.wait_for("/metrics", "plimsoll_leader 0");
}

#[test]
fn a_laptop_on_the_charts_database_stands_for_the_charts_lease() {
    let team = Team::with("leased", &[]);
    let postgres = Postgres::start();
    let chart = team.serve(&format!("--database {} --lease-name release --lease-namespace leased", postgres.url));
    chart.wait_for("/metrics", "plimsoll_leader 1");
    let laptop = team.serve(&format!("--database {}", postgres.url));
    laptop.wait_for("/diagnostics", "This replica only serves");
}

#[test]
fn a_leader_stops_writing_once_a_newer_release_has_migrated() {
    let team = Team::with("outdated", &["a", "b"]);
    let database = Database::new();
    let flags = format!("serve {} --database {} --settle-seconds=5", team.source(), database.url);
    let server = crate::team::ready(Server::start(&flags));
    let mut proposal = team.halving(&["a", "b"]);
    proposal["wave_size"] = json!(1);
    let change = approved(&server, "/changes", proposal);
    eventually("the first is written", || (server.anonymous().get(&change)["written"] == 1).then_some(()));

    database.execute(crate::backup::NEWER_SCHEMA);
    server.wait_for("/metrics", "plimsoll_leader 0");
    server.wait_for("/diagnostics", "written by a newer Plimsoll");
    team.kubectl("rollout status deployment/a");
    std::thread::sleep(std::time::Duration::from_secs(8));
    assert_eq!(team.resources("b")["requests"]["cpu"], "20m");
}
