//! What a node must really hold, beyond the requests that the scheduler adds up.

use plimsoll_model::{GIB, PinKind};

use super::*;

/// Three nodes of 16 GiB, each with a pod that requests 512 MiB.
fn trio(used: Option<(f64, f64)>) -> World {
    let mut world = World::of(&[(4000, 16 << 10); 3]);
    let peak_use = used.map(|(cores, gib)| Amount { cores, bytes: gib * GIB });
    for pod in world.add("web", 100, 512, &[0, 1, 2]).pods.iter_mut() {
        pod.peak_use = peak_use;
    }
    world
}

#[test]
fn a_plan_counts_the_larger_of_request_and_use() {
    let removable = |used| trio(Some(used)).plan().removable.len();
    assert_eq!([(0.1, 10.0), (3.0, 0.1), (0.1, 5.0)].map(removable), [0, 0, 2]);
    let plan = trio(Some((0.1, 10.0))).plan();
    let pin = &plan.blocked["node-00"][0];
    assert!(pin.kind == PinKind::Room && pin.reason.contains("memory for what pods use"), "{pin:?}");

    let mut world = World::of(&[(4000, 16 << 10); 2]);
    let idle = Some(Amount { cores: 0.1, bytes: GIB });
    for pod in world.add("web", 100, 10 << 10, &[0, 1]).pods.iter_mut() {
        pod.peak_use = idle;
    }
    assert_eq!(world.plan().removable, [""; 0]);
}

#[test]
fn a_pod_of_unknown_use_counts_at_its_request_and_the_plan_says_so() {
    let plan = trio(None).plan();
    assert_eq!(plan.removable.len(), 2);
    assert!(plan.caveat.unwrap().contains("The use of 3 pods is unknown"));
    assert_eq!(trio(Some((0.1, 1.0))).plan().caveat, None);
}

#[test]
fn no_node_gets_more_volumes_than_it_can_attach() {
    let mut world = World::of(&[(4000, 4096); 2]);
    for pod in &mut world.add("db", 100, 64, &[0, 0, 1, 1]).pods {
        pod.shape.placement.claims = vec![pod.name.clone()];
    }
    for claim in (0..4).map(|index| ("shop".to_owned(), format!("db-{index}"))) {
        world.0.volumes.insert(claim.clone(), Vec::new());
        world.0.drivers.insert(claim, "ebs".into());
    }
    let mut removable = |limit| {
        for node in 0..2 {
            world.node(node).attach_limits = [("ebs".into(), limit)].into();
        }
        world.plan().removable.len()
    };
    assert_eq!([removable(3.0), removable(4.0)], [0, 1]);
    world.0.lacks_attach_limits = true;
    assert_eq!(world.plan().blocked["node-00"][0].kind, PinKind::Unmodelled);
}

#[test]
fn a_pod_stays_on_its_operating_system_and_architecture() {
    for (key, first, other) in [(OS, "linux", "windows"), (ARCH, "amd64", "arm64")] {
        let mut world = World::of(&[(4000, 4096); 2]);
        world.add("web", 100, 64, &[0, 1]);
        for node in 0..2 {
            world.node(node).labels.insert(key.into(), first.into());
        }
        assert_eq!(world.plan().removable.len(), 1);
        world.node(1).labels.insert(key.into(), other.into());
        let plan = world.plan();
        assert_eq!(plan.removable, [""; 0]);
        assert!(plan.blocked["node-00"][0].reason.contains("operating system or architecture"), "{plan:?}");
    }
}

#[test]
fn a_virtual_node_is_known_by_its_label_or_its_taint() {
    let labelled = Node { labels: [("type".into(), "virtual-kubelet".into())].into(), ..Node::default() };
    let taints = vec![Taint { key: "virtual-kubelet.io/provider".into(), ..Taint::default() }];
    let nodes = [labelled, Node { taints, ..Node::default() }, Node::default()];
    assert_eq!(nodes.map(|node| node.is_virtual()), [true, true, false]);
}
