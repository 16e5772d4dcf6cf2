use plimsoll_model::PinKind;

use super::*;
use crate::placement::Policy;

/// Two nodes of 4 cores. `anchor` holds the second, so the question is whether `web` can leave the first.
fn pair() -> World {
    let mut world = World::of(&[(4000, 4096); 2]);
    world.add("anchor", 1000, 64, &[1]).pods[0].protection = Some("karpenter.sh/do-not-disrupt".into());
    world.add("web", 1000, 64, &[0]);
    world
}

fn pod<'a>(world: &'a mut World, name: &str) -> &'a mut Pod {
    &mut world.0.workloads.get_mut(&WorkloadId::new("shop", "Deployment", name)).unwrap().pods[0]
}

fn rules(world: &mut World) -> &mut Placement {
    &mut pod(world, "web").shape.placement
}

#[test]
fn each_rule_pins_a_node_and_is_named() {
    assert_eq!(pair().plan().removable, ["node-00"]);
    type Edit = fn(&mut World);
    let cases: [(Edit, PinKind, &str); 20] = [
        (|world| world.node(1).allocatable.cores = 1.9, PinKind::Room, "too little CPU"),
        (|world| world.node(1).extended = [("pods".into(), 1.0)].into(), PinKind::Room, "no pod slot"),
        (
            |world| pod(world, "web").shape.extended = [("a.io/gpu".into(), 1.0)].into(),
            PinKind::Room,
            "too little a.io/gpu",
        ),
        (|world| world.node(1).is_cordoned = true, PinKind::Room, "no node is open"),
        (
            |world| world.node(1).taints = vec![Taint { effect: "NoSchedule".into(), ..Taint::default() }],
            PinKind::Affinity,
            "taint",
        ),
        (
            |world| rules(world).nodes.selector = [(ZONE.into(), "zone-0".into())].into(),
            PinKind::Affinity,
            "node selector",
        ),
        (|world| rules(world).anti_affinity = vec![apart("anchor", HOSTNAME)], PinKind::Affinity, "anti-affinity"),
        (
            |world| pod(world, "anchor").shape.placement.anti_affinity = vec![apart("web", ZONE)],
            PinKind::Affinity,
            "anti-affinity",
        ),
        (|world| rules(world).affinity = vec![apart("cache", ZONE)], PinKind::Affinity, "pod affinity"),
        (|world| rules(world).spreads = vec![spread("web", "rack")], PinKind::Affinity, "topology spread"),
        (
            |world| {
                ["web", "anchor"]
                    .into_iter()
                    .for_each(|name| pod(world, name).shape.placement.host_ports = vec!["TCP/80".into()])
            },
            PinKind::Room,
            "host port TCP/80 is taken",
        ),
        (
            |world| {
                rules(world).claims = vec!["data".into()];
                let term =
                    NodeTerm { match_expressions: vec![Requirement::one_of(ZONE, ["zone-0"])], ..NodeTerm::default() };
                world.0.volumes.insert(("shop".into(), "data".into()), vec![term]);
            },
            PinKind::LocalStorage,
            "volume cannot attach",
        ),
        (|world| rules(world).claims = vec!["data".into()], PinKind::Unmodelled, "claim data"),
        (|world| pod(world, "web").local_volume = Some("scratch".into()), PinKind::LocalStorage, "volume scratch"),
        (
            |world| {
                rules(world).nodes.tolerations = vec![Toleration { operator: "Exists".into(), ..Toleration::default() }]
            },
            PinKind::Affinity,
            "tolerates a cordon",
        ),
        (
            |world| {
                let mut shape = pod(world, "web").shape.clone();
                shape.containers[0].resources.cpu_request_cores = Some(3.5);
                world.0.workloads.values_mut().last().unwrap().template =
                    Some(Template { shape, ..Template::default() });
            },
            PinKind::Room,
            "too little CPU",
        ),
        (|world| world.budget("web", 0), PinKind::Budget, "allows no disruption"),
        (|world| [1, 1].into_iter().for_each(|allowed| world.budget("web", allowed)), PinKind::Budget, "with two"),
        (|world| world.add("shell", 1, 1, &[0]).id.kind = "Pod".into(), PinKind::BarePod, "shop/shell-0"),
        (|world| world.node(0).protection = Some("scale-down-disabled".into()), PinKind::DoNotDisrupt, "The node is"),
    ];
    for (edit, kind, words) in cases {
        let mut world = pair();
        edit(&mut world);
        let pin = world.plan().blocked.remove("node-00").expect(words).remove(0);
        assert!(pin.kind == kind && pin.reason.contains(words), "{pin:?}");
    }
}

#[test]
fn a_pending_pod_and_a_companion_keep_their_claims() {
    let mut world = pair();
    world.add("late", 2500, 1, &[0]).pods[0].node = None;
    assert_eq!(world.plan().removable, [""; 0]);

    // `anchor` stays in zone 0, and asks for `web` there.
    let mut world = World::of(&[(4000, 4096), (4000, 4096), (4000, 4096), (1000, 4096)]);
    world.add_with("anchor", 1000, &[3], |rules| rules.affinity = vec![apart("web", ZONE)]);
    world.budget("anchor", 0);
    world.add("web", 1000, 64, &[0]);
    world.add("other", 100, 64, &[1]);
    world.budget("other", 0);
    assert!(world.plan().blocked["node-00"][0].reason.contains("has affinity to shop/web-0"));
}

#[test]
fn a_cordoned_node_still_counts_for_spread_and_daemons_go_with_their_node() {
    let mut world = World::of(&[(4000, 4096); 3]);
    world.add("agent", 3000, 64, &[0, 1, 2]).id.kind = "DaemonSet".into();
    assert_eq!(world.plan().removable.len(), 3);
    world.add_with("web", 100, &[0, 1, 2], |rules| rules.spreads = vec![spread("web", HOSTNAME)]);
    assert_eq!(world.plan().removable, [""; 0]);
}

#[test]
fn preferences_decide_where_there_is_a_choice() {
    let mut world = World::of(&[(4000, 4096); 3]);
    world.add("busy", 3000, 64, &[1]);
    let preference = NodeTerm { match_expressions: vec![Requirement::one_of(ZONE, ["zone-1"])], ..NodeTerm::default() };
    world.add_with("fond", 100, &[0], |rules| {
        rules.nodes.preferred = vec![Preference { weight: 1, preference: preference.clone() }]
    });
    world.add_with("shy", 100, &[0], |rules| rules.leanings = vec![(-1, apart("busy", ZONE))]);
    let mut simulator = Simulator::of(&world.0, &as_they_are);
    simulator.set_standing(0, crate::placement::Standing::Cordoned);
    let places = simulator.movers(0).into_iter().map(|pod| simulator.place(pod, Policy::Scheduler));
    assert_eq!(places.collect::<Vec<_>>(), [Some(1), Some(2)]);
}
