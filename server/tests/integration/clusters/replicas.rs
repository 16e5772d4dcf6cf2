//! Replicas that share the clusters out.

use plimsoll_end2end::{Postgres, eventually, free_port};
use serde_json::{Value, json};

use super::{File, cpu_in, deploy, entry, wait_for_figures};
use crate::client::{Client, PASSWORD};
use crate::support::*;
use crate::team::Team;
use crate::yard::Yard;

/// The clusters that it holds and leads.
fn led_by(server: &Server) -> Vec<String> {
    let metrics = server.get("/metrics").1;
    let leading =
        metrics.lines().filter_map(|line| line.strip_prefix("plimsoll_leader{cluster=\"")?.split_once("\"} 1"));
    let mut names: Vec<_> = leading.map(|(name, _)| name.to_owned()).collect();
    names.sort();
    names
}

#[test]
fn each_replica_holds_its_share_and_answers_for_all_and_a_dead_ones_cluster_moves() {
    let [Yard(east), Yard(west)] = [(); 2].map(|()| Yard::with_nodes(1));
    deploy(&east, "400m");
    deploy(&west, "200m");
    let postgres = Postgres::start();
    let file = File::of(json!([entry("east", &east), entry("west", &west)]));
    let password = file.0.path().join("password");
    std::fs::write(&password, PASSWORD).unwrap();
    let replicas = [(); 2].map(|()| {
        let port = free_port();
        let auth = format!("--auth=local --admin-password-file={}", password.display());
        let own = format!("--database={} --advertise-url=127.0.0.1:{port} --lease-seconds=6", postgres.url);
        Server::start_on(port, &[], &format!("{} {auth} {own}", file.serve()))
    });
    let west_at = eventually("each leads one, and holds no other", || {
        let holds_one = |server: &Server| server.get("/metrics").1.matches("plimsoll_leader{").count() == 1;
        let shares = replicas.each_ref().map(led_by);
        let is_shared = replicas.iter().all(holds_one) && shares.iter().all(|share| share.len() == 1);
        shares.iter().position(|share| *share == ["west"]).filter(|_| is_shared)
    });
    let (holder, other) = (&replicas[west_at], &replicas[1 - west_at]);
    eventually("each knows the other's share", || {
        (holder.get("/sign-in").0 == 200 && other.get("/clusters/west/api/v1/me").0 == 401).then_some(())
    });
    let admin = Client { server: other, headers: holder.sign_in("admin").headers };
    wait_for_figures(&admin, &["east", "west"]);
    let forged = other.request("POST", "/replica/ask").header("plimsoll-replica-key", "guess");
    assert_eq!(answer(forged).0, 404);

    let in_west = |method: &str, path: &str, body: Value| {
        let (status, text) = answer(admin.request(method, &format!("/clusters/west/api/v1{path}")).json(&body));
        (status, text.parse::<Value>().unwrap_or_default())
    };
    assert_eq!(in_west("PUT", "/policy", json!({"self_approval": true, "public_reports": false})).0, 200);
    assert_eq!(admin.get("/policy")["self_approval"], false);
    let smaller = json!({"workloads": [Team("payments").edit("ledger", json!({"requests.cpu": "100m"}))]});
    assert_eq!(in_west("POST", "/changes", smaller).0, 201);
    assert_eq!(in_west("POST", "/changes/1/approve", json!({})).0, 200);
    holder.process.stop("KILL");

    eventually("it is verified", || (in_west("GET", "/changes/1", Value::Null).1["state"] == "verified").then_some(()));
    assert_eq!(led_by(other), ["east", "west"]);
    let generation = west.get("deployment ledger -n payments")["metadata"]["generation"].take();
    assert_eq!([generation, cpu_in(&west), cpu_in(&east)], [json!(2), json!("100m"), json!("400m")]);
}
