//! The ledger's figures, against calculations by hand.

use plimsoll_end2end::{History, MetricsStore};
use plimsoll_engine::ledger::{Entry, PricedNode, Tenant};
use plimsoll_engine::slot_set::SlotSet;
use plimsoll_engine::time::slots_of;
use plimsoll_features::ledger::Books;
use plimsoll_model::{Amount, CostGroup, CostQuery, CostReport, GIB, SavingKind, Topic, WorkloadId};
use serde_json::json;

use super::*;
use crate::team::Team;
use crate::yard::Yard;

fn costs(dashboard: &Dashboard, by: CostGroup, period: &str) -> CostReport {
    let query = CostQuery { by, period: period.into(), ..CostQuery::default() };
    RUNTIME.block_on(dashboard.services.costs.costs(&admin(), &query)).unwrap()
}

fn total_of(report: &CostReport, name: &str) -> f64 {
    report.rows.items.iter().find(|row| row.name == name).map_or(0.0, |row| row.total)
}

/// What the nodes and team `shop` cost for an hour, by the next five minutes that are recorded.
fn next_rates(dashboard: &Dashboard, nodes: usize) -> [f64; 2] {
    eventually("the cluster has settled", || {
        RUNTIME.block_on(dashboard.instance.recompute()).unwrap();
        let inventory = dashboard.instance.results().ok()?.inventory.clone();
        let pods = &inventory.workloads[&WorkloadId::new("default", "Deployment", "web")].pods;
        (inventory.nodes.as_ref()?.len() == nodes && pods.len() == 2 && pods.iter().all(|pod| pod.ready)).then_some(())
    });
    let sums = || {
        let report = costs(dashboard, CostGroup::Team, "3m");
        assert_close(report.rows.items.iter().map(|row| row.total).sum(), report.total.total);
        [report.total.total, total_of(&report, "shop")]
    };
    let before = sums();
    dashboard.instance.clock.advance(300);
    assert!(RUNTIME.block_on(dashboard.ledger.record()).unwrap());
    let after = sums();
    [0, 1].map(|index| (after[index] - before[index]) * 12.0)
}

/// A node of 4 cores and 16 GiB costs 0.192, which makes a core 0.032 and a GiB 0.004.
#[test]
fn a_right_sizing_and_then_a_drain_appear_as_calculated_by_hand_and_an_undo_takes_the_saving_back() {
    let yard = Yard::with_nodes(3);
    yard.0.kubectl("label namespace default team=shop");
    yard.deploy("web", 2, 1000, json!({}));
    yard.0.wait_for_pods("default", 2);
    let database = Database::new();
    let dashboard = dashboard(&format!("{} --database {}", yard.source(), database.url), &Clock::default());
    let services = &dashboard.services;
    let assert_rates = |nodes: usize, cores: f64| {
        let [of_nodes, of_team] = next_rates(&dashboard, nodes);
        assert_close(of_nodes, nodes as f64 * 0.192);
        assert_close(of_team, 2.0 * (cores * 0.032 + 0.25 * 0.004));
    };
    let savings = || RUNTIME.block_on(services.costs.savings(&admin(), &CostQuery::default())).unwrap();
    assert_rates(3, 1.0);

    let edit = Team("default").edit("web", json!({"requests.cpu": "250m"}));
    let proposal = serde_json::from_value(json!({"workloads": [edit]})).unwrap();
    let resize = RUNTIME.block_on(services.resizing.propose(&admin(), proposal)).unwrap();
    carry_out(&dashboard, resize);
    assert_rates(3, 0.25);
    dashboard.instance.clock.advance(10 * 3600);
    assert_rates(3, 0.25);
    let row = savings().rows.items.remove(0);
    assert_eq!((row.change, row.kept.cores, row.hours as u32), (Some(resize), 1.5, 10));
    assert_close(row.monthly, 1.5 * 0.032 * 730.0);
    assert_close(row.realised.unwrap(), 1.5 * 0.032 * row.hours);

    let node = yard.node_of("web");
    let proposal = serde_json::from_value(json!({"nodes": [node]})).unwrap();
    let drain = RUNTIME.block_on(services.nodes.propose_drain(&admin(), proposal)).unwrap();
    carry_out(&dashboard, drain);
    yard.0.kubectl(&format!("delete node {node}"));
    assert_rates(2, 0.25);
    let report = savings();
    let row = &report.rows.items[0];
    assert_eq!((row.change, row.kind, row.realised), (Some(drain), SavingKind::Drain, None));
    assert_close(row.monthly, 0.192 * 730.0);
    assert_close(report.kept_monthly, 1.5 * 0.032 * 730.0);

    let undo = RUNTIME.block_on(services.changes.act(&admin(), resize, ChangeAction::Undo, Decision::default()));
    carry_out(&dashboard, undo.unwrap());
    assert_rates(2, 1.0);
    let realised = savings().realised;
    assert_rates(2, 1.0);
    assert_eq!((savings().kept_monthly, savings().realised), (0.0, realised));
    let report = costs(&dashboard, CostGroup::Pool, "3m");
    assert!(report.known_hours == 0.5 && report.notes.iter().any(|note| note.contains("Nothing is known")));
}

/// Three nodes that are gone, for `times`: one with labels, one that OpenCost priced, and one with neither.
fn add_past(history: &mut History, times: std::ops::Range<i64>) {
    let mut gauge = |metric: &str, labels: &[(&str, &str)], value: f64| {
        history.add(metric, labels, times.clone().step_by(120).map(|time| (time, value)));
    };
    for node in ["labelled", "measured", "bare"] {
        gauge("kube_node_status_allocatable", &[("node", node), ("resource", "cpu")], 4.0);
        gauge("kube_node_status_allocatable", &[("node", node), ("resource", "memory")], 16.0 * GIB);
    }
    let labels = [
        ("node", "labelled"),
        ("label_node_kubernetes_io_instance_type", "m6i.xlarge"),
        ("label_topology_kubernetes_io_region", "us-east-1"),
        ("label_eks_amazonaws_com_nodegroup", "main"),
    ];
    gauge("kube_node_labels", &labels, 1.0);
    gauge("node_total_hourly_cost", &[("node", "measured")], 0.1);
    let moved_at = times.start + 6 * 3600;
    history.pod("archive", "mover-0", &["StatefulSet/mover"], "measured", times.start..moved_at);
    history.pod("archive", "mover-0", &["StatefulSet/mover"], "bare", moved_at..times.end);
    for (name, node, phase) in
        [("db-0", "labelled", "Running"), ("db-1", "bare", "Running"), ("db-2", "labelled", "Failed")]
    {
        let mut pod = history.pod("archive", name, &["StatefulSet/db"], node, times.clone());
        pod.container("app", |_| 0.5, |_| 1024.0).state("kube_pod_status_phase", &[("phase", phase)], |_| Some(1.0));
        for (resource, value) in [("cpu", 2.0), ("memory", 4.0 * GIB)] {
            let labels = [("container", "app"), ("resource", resource)];
            pod.state("kube_pod_container_resource_requests", &labels, |_| Some(value));
        }
    }
}

#[test]
fn the_past_is_filled_in_from_prometheus_once_and_what_has_no_price_stays_unpriced() {
    let clock = Clock::default();
    let day = (clock.now() / 86_400 - 3) * 86_400;
    let mut history = web_history();
    add_past(&mut history, day + 3600..day + 11 * 3600);
    let prometheus = MetricsStore::prometheus(&history);
    let dashboard = dashboard(&source(&prometheus.url), &clock);
    let date = &plimsoll_common::clock::rfc3339(day)[..10];
    for _ in 0..2 {
        RUNTIME.block_on(dashboard.ledger.fill_in(false)).unwrap();
        let report = costs(&dashboard, CostGroup::Workload, date);
        assert_eq!((report.known_hours, report.unknown_hours), (10.0, 14.0));
        assert_close(report.total.total, 10.0 * (0.192 + 0.1));
        let db = &report.rows.items[0];
        assert_eq!((&*db.name, db.unpriced_pod_hours), ("archive/StatefulSet/db", 10.0));
        let mover = report.rows.items.iter().find(|row| row.name.ends_with("mover")).unwrap();
        assert_eq!(mover.unpriced_pod_hours, 4.0);
        assert_close(db.parts.used, 10.0 * (0.5 * 0.032 + 0.004));
        assert_close(db.parts.unused, 10.0 * (1.5 * 0.032 + 3.0 * 0.004));
        assert_contains(report.notes.join(" "), "No price is known for 10 hours of nodes");
    }
    assert_close(total_of(&costs(&dashboard, CostGroup::Pool, date), "main"), 1.92);
}

#[test]
fn a_jump_names_the_workloads_behind_it_and_a_monday_is_none() {
    let dashboard = dashboard(&kubeconfig(plimsoll_end2end::User::Admin), &Clock::default());
    let yesterday = dashboard.instance.now() / 86_400 - 1;
    let ids =
        [("a", "steady"), ("a", "runaway"), ("b", "office")].map(|(team, name)| WorkloadId::new(team, "Job", name));
    let entries = (yesterday - 7..=yesterday).map(|day| {
        let cores = [10.0, if day == yesterday { 30.0 } else { 5.0 }, if day == yesterday - 1 { 0.0 } else { 20.0 }];
        let tenants = ids.iter().zip(cores).map(|(workload, cores)| {
            let requested = Amount { cores, bytes: 0.0 };
            Tenant { workload, team: &workload.namespace, requested, gpus: 0.0, used: None, is_buffer: false }
        });
        let (allocatable, tenants) = (Amount { cores: 100.0, bytes: 0.0 }, tenants.collect());
        let node = PricedNode { pool: "main", hourly: Some(10.0), is_estimate: false, allocatable, gpus: 0.0, tenants };
        // Team c's node has had a price only since yesterday, which is no jump either.
        let tenants = vec![Tenant { team: "c", ..node.tenants[0].clone() }];
        let newly_priced = PricedNode { hourly: (day == yesterday).then_some(10.0), tenants, ..node.clone() };
        (day, Entry::of(&[node, newly_priced], Amount::default(), SlotSet::of(slots_of(day))))
    });
    RUNTIME.block_on(Books::new(dashboard.instance.store.clone()).add("USD", entries.collect(), 0)).unwrap();
    let [jump] = &RUNTIME.block_on(dashboard.ledger.alerts()).unwrap()[..] else { panic!("not one alert") };
    assert_eq!(
        (jump.topic, jump.team.as_deref(), &jump.namespaces[..]),
        (Topic::CostJump, Some("a"), &["a".to_owned()][..])
    );
    assert_contains(&jump.message, "at most $36 a day in the week before. Behind it: a/Job/runaway (+$60).");
}
