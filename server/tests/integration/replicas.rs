//! Two processes on one PostgreSQL.

use plimsoll_end2end::{ApiProxy, Fault, Gateway, Postgres, Reply, eventually};
use serde_json::json;

use crate::client::Client;
use crate::faults::{approved, resize};
use crate::support::*;
use crate::team::ready;
use crate::yard::Yard;

fn leads(server: &Server) -> bool {
    server.get("/metrics").1.contains("plimsoll_leader 1")
}

#[test]
fn either_replica_serves_what_only_the_leader_collects() {
    let postgres = Postgres::start();
    let gateways = [(); 2].map(|()| Gateway::start(|_| Reply::Forward(PROMETHEUS.url.clone())));
    let start = |gateway: &Gateway| {
        ready(Server::with_accounts(&format!("serve {} --database {}", source(&gateway.url), postgres.url)))
    };
    let first = start(&gateways[0]);
    eventually("the first leads", || leads(&first).then_some(()));
    let second = start(&gateways[1]);
    let admin = first.sign_in("admin");
    let elsewhere = Client { server: &second, headers: admin.headers.clone() };

    let prices = [("core_hour", "0.05"), ("gib_hour", "0.007"), ("currency", "EUR")];
    assert_eq!(answer(elsewhere.request("POST", "/fn/prices/save").form(&prices)).0, 200);
    let catalogue = "name,vcpu,memory_gib,on_demand\nhomemade,8,32,0.5";
    assert_eq!(answer(admin.request("PUT", "/api/v1/catalogue").body(catalogue)).0, 200);
    for (client, page, words) in [
        (&elsewhere, "/workloads/shop/Deployment/web", "832Mi"),
        (&elsewhere, "/diagnostics", "This replica only serves"),
        (&elsewhere, "/diagnostics", "Range queries are used"),
        (&elsewhere, "/nodes/prices", "homemade"),
        (&admin, "/", "€"),
    ] {
        eventually(&format!("{page} says {words}"), || client.page(page).1.contains(words).then_some(()));
    }
    for page in
        "/ /workloads /namespaces /experiments /changes /nodes /buffers /scalers /gpus /idle /reports".split(' ')
    {
        assert_eq!(elsewhere.page(page).0, 200, "{page}");
    }
    assert_eq!((gateways[1].take_calls().len(), leads(&second)), (0, false));
}

#[test]
fn a_leader_that_is_cut_off_frozen_killed_or_stopped_is_replaced_and_writes_no_more() {
    let yard = Yard::with_nodes(1);
    let postgres = Postgres::start();
    yard.deploy("web", 1, 100, json!({}));
    yard.0.wait_for_pods("default", 1);
    let proxies = [(); 2].map(|()| ApiProxy::before(&yard.0));
    let start = |index: usize, seconds: u32| {
        let flags = format!("--settle-seconds=0 --lease-seconds={seconds} --database {}", postgres.url);
        ready(Server::start(&format!("serve --kubeconfig={} {flags}", proxies[index].kubeconfig.display())))
    };
    let writes = || proxies.each_ref().map(|proxy| proxy.writes().len());
    let first = start(0, 12);
    eventually("the first leads", || leads(&first).then_some(()));
    let second = start(1, 12);
    second.anonymous().wait_until(&approved(&second, "/changes", resize("web", 90)), "verified");
    assert_eq!(writes(), [1, 0]);

    proxies[0].play(Fault::Refuse(503));
    let change = approved(&second, "/changes", resize("web", 80));
    eventually("the second leads", || leads(&second).then(|| assert!(!leads(&first))));
    first.wait_for("/diagnostics", "The Lease cannot be taken");
    proxies[0].play(Fault::None);
    first.anonymous().wait_until(&change, "verified");
    assert_eq!(writes(), [1, 1]);

    second.process.signal("STOP");
    let change = approved(&first, "/changes", resize("web", 70));
    eventually("the first leads again", || leads(&first).then_some(()));
    second.process.signal("CONT");
    assert!(!leads(&second));
    second.anonymous().wait_until(&change, "verified");
    assert_eq!(writes(), [2, 1]);

    proxies[0].play(Fault::DelayAnswers);
    let change = approved(&second, "/changes", resize("web", 60));
    eventually("it is written", || (writes() == [3, 1]).then_some(()));
    drop(first);
    second.anonymous().wait_until(&change, "verified");
    assert_eq!(writes(), [3, 1]);

    // Longer than any test waits, so only a Lease that is handed on can be taken.
    assert_eq!(second.process.stop("TERM"), 0);
    for index in [0, 1] {
        let next = start(index, 600);
        eventually("the next leads", || leads(&next).then_some(()));
        assert_eq!(next.process.stop("TERM"), 0);
    }
}
