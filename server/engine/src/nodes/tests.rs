use plimsoll_model::{Amount, GIB, InstanceType, MIB, Prices, WhatIfQuery};

use super::catalogue::Catalogue;
use super::cloud::Cloud;
use super::idle::{capacity, occupancies, teams};
use super::node_pool::{Consolidation, NodePool};
use super::what_if::{Planned, Question};
use crate::inventory::{BUFFER_LABEL, CAPACITY_TYPE, HOSTNAME, INSTANCE_TYPE, NODE_POOL, REGION, Requirement, ZONE};
use crate::placement::as_they_are;
use crate::placement::tests::{World, apart, spread};

fn instance(name: &str, cores: f64, price: f64) -> InstanceType {
    let size = Amount { cores, bytes: cores * 4.0 * GIB };
    InstanceType {
        name: name.into(),
        arch: "amd64".into(),
        size,
        allocatable: size,
        max_pods: 110,
        on_demand: Some(price),
        ..Default::default()
    }
}

/// Larger types are cheaper by the core, and only `m.4` has a spot price.
fn catalogue() -> Catalogue {
    let types = vec![
        instance("m.2", 2.0, 2.4),
        InstanceType { spot: Some(1.0), ..instance("m.4", 4.0, 4.4) },
        instance("m.8", 8.0, 8.0),
    ];
    Catalogue::new(String::new(), "USD".into(), types)
}

/// Six `m.8` in three zones.
fn world() -> World {
    let mut world = World::of(&[(8000, 32 << 10); 6]);
    for node in 0..6 {
        world.node(node).labels.extend([(INSTANCE_TYPE.into(), "m.8".into()), ("agentpool".into(), "main".into())]);
    }
    world
}

fn costs(world: &World, options: WhatIfQuery) -> ([f64; 3], f64, Vec<String>) {
    costs_under(world, options, None)
}

fn costs_under(world: &World, options: WhatIfQuery, pool: Option<NodePool>) -> ([f64; 3], f64, Vec<String>) {
    let node_pools = &pool.map(|pool| ("main".into(), pool)).into_iter().collect();
    let catalogue = catalogue();
    let question =
        Question { inventory: &world.0, catalogue: &catalogue, options: &options, sizing: &as_they_are, node_pools };
    let answer = question.answer().remove("main").unwrap();
    let cost = |nodes: &[Planned]| (nodes.iter().filter_map(|node| node.price).sum::<f64>() * 10.0).round() / 10.0;
    ([cost(&answer.today), cost(&answer.karpenter), cost(&answer.best)], answer.lower_bound, answer.kept)
}

#[test]
fn karpenters_rules_stop_short_of_the_best_packing() {
    let mut world = world();
    for node in 0..4 {
        world.add(&format!("big-{node}"), 4000, 1024, &[node]);
    }
    for node in 0..4 {
        world.add(&format!("small-{node}"), 2000, 1024, &[node]);
    }
    let ([today, karpenter, best], bound, _) = costs(&world, WhatIfQuery::default());
    assert_eq!((today, best), (48.0, 24.0));
    assert!((best..today).contains(&karpenter) && (bound - 24.0).abs() < 0.01, "{karpenter} {bound}");
    assert_eq!(costs(&world, WhatIfQuery { spot: true, ..WhatIfQuery::default() }).0[2], 6.0);
}

#[test]
fn a_what_if_keeps_spread_anti_affinity_daemons_and_what_it_cannot_simulate() {
    let mut world = world();
    world.add_with("web", 100, &[0, 1, 2], |rules| rules.spreads = vec![spread("web", ZONE)]);
    assert_eq!(costs(&world, WhatIfQuery::default()).0[2], 7.2);
    world.add_with("db", 100, &[0, 1, 2, 3], |rules| rules.anti_affinity = vec![apart("db", HOSTNAME)]);
    assert_eq!(costs(&world, WhatIfQuery::default()).0[2], 9.6);
    let agent = world.add("agent", 2000, 64, &[0]);
    agent.id.kind = "DaemonSet".into();
    agent.template = Some(crate::inventory::Template { shape: agent.pods[0].shape.clone(), ..Default::default() });
    assert_eq!(costs(&world, WhatIfQuery::default()).0[2], 17.6);
    world.add_with("odd", 100, &[5], |rules| rules.unmodelled = Some("its own scheduler".into()));
    let ([.., best], _, kept) = costs(&world, WhatIfQuery::default());
    assert_eq!((best, kept), (25.6, vec!["node-05: pod shop/odd-0 has its own scheduler.".into()]));
}

#[test]
fn a_price_is_never_borrowed_or_invented() {
    let regional = InstanceType { region: "eu-west-1".into(), committed: Some(5.0), ..instance("m.8", 8.0, 9.0) };
    let only_there = InstanceType { region: "eu-west-1".into(), ..instance("x.1", 1.0, 1.0) };
    let catalogue =
        Catalogue::new(String::new(), "USD".into(), [catalogue().types(), &[regional, only_there]].concat());
    let price = |name: &str, region: &str, capacity_type: &str| {
        let labels = [(INSTANCE_TYPE, name), (REGION, region), (CAPACITY_TYPE, capacity_type)];
        catalogue.list_price(&crate::inventory::Node {
            labels: labels.map(|(key, value)| (key.into(), value.into())).into(),
            ..Default::default()
        })
    };
    assert_eq!(
        [price("m.8", "eu-west-1", ""), price("m.8", "eu-west-1", "spot"), price("M.8", "us-east-1", "")],
        [5.0, 9.0, 8.0].map(Some)
    );
    assert_eq!(
        [price("m.4", "", "spot"), price("x.1", "us-east-1", ""), price("z.9", "", "")],
        [Some(1.0), None, None]
    );
    let estimate = Cloud::Aws.allocatable(Amount { cores: 4.0, bytes: 16.0 * GIB }, 58, "arm64");
    assert_eq!(estimate, Amount { cores: 3.92, bytes: 14103.0 * MIB });
}

#[test]
fn capacity_and_cost_divide_without_remainder() {
    let mut world = world();
    world.add("web", 4000, 8 << 10, &[0]).labels.insert("team".into(), "shop".into());
    world.add("agent", 1000, 4 << 10, &[0]).id.kind = "DaemonSet".into();
    world.add("spare", 2000, 8 << 10, &[0]).pods[0].labels.insert(BUFFER_LABEL.into(), "spare".into());
    let used = Amount { cores: 1.0, bytes: 4.0 * GIB };
    let nodes = occupancies(&world.0, &catalogue(), |workload, _| (workload.id.name == "web").then_some(used));
    let first = capacity(nodes.values().take(1));
    let split = first.split;
    assert_eq!(
        [split.used, split.unused, split.buffer, split.daemons, split.unrequested].map(|amount| amount.cores),
        [1.0, 3.0, 2.0, 1.0, 1.0]
    );
    assert_eq!((first.idle.unwrap().product, first.idle_by_requests.cpu), (0.25, 0.125));
    let teams = teams(nodes.values(), "team", &Prices::default());
    assert!(
        (teams.iter().map(|team| team.monthly).sum::<f64>() - 48.0 * 730.0).abs() < 1e-6 && teams[0].name == "shop"
    );
    assert_eq!(capacity(occupancies(&world.0, &catalogue(), |_, _| None).values()).idle, None);
}

#[test]
fn karpenter_launches_and_disrupts_only_what_its_node_pool_allows() {
    let mut world = world();
    for node in 0..6 {
        world.node(node).labels.insert(NODE_POOL.into(), "main".into());
    }
    world.add_with("web", 100, &[0, 1, 2], |rules| rules.anti_affinity = vec![apart("web", HOSTNAME)]);
    world.add("other", 100, 64, &[3]);
    let karpenter = |pool| costs_under(&world, WhatIfQuery::default(), pool).0[1];
    let only =
        |key, value| Some(NodePool { requirements: vec![Requirement::one_of(key, [value])], ..NodePool::default() });
    assert_eq!(karpenter(Some(NodePool::default())), 7.2);
    assert_eq!(["m.8", "m.4"].map(|name| karpenter(only(INSTANCE_TYPE, name))), [24.0, 13.2]);
    // Neither an unknown property nor an unread pool promises a cheaper type.
    assert_eq!([only("karpenter.k8s.aws/instance-hypervisor", "nitro"), None].map(karpenter), [24.0; 2]);
    let under = |consolidation| karpenter(Some(NodePool { consolidation, ..NodePool::default() }));
    assert_eq!([Consolidation::Empty, Consolidation::Never].map(under), [32.0, 48.0]);
}

#[test]
fn the_best_packing_has_room_for_what_pods_use() {
    let mut world = world();
    let pods = &mut world.add("cache", 100, 512, &[0, 1, 2]).pods;
    for pod in pods.iter_mut() {
        pod.peak_use = Some(Amount { cores: 0.1, bytes: 20.0 * GIB });
    }
    assert_eq!(costs(&world, WhatIfQuery::default()).0[2], 24.0);
}
