use plimsoll_model::WorkloadId;

use super::{World, node_name};
use crate::placement::drain::{Drain, DrainedNode, Evicted, Turn};

const NOW: i64 = 1_800_000_000;

/// Three nodes, of which the first two were cordoned a minute ago. `web` has a ready pod on each of `nodes`.
fn world(nodes: &[usize]) -> World {
    let mut world = World::of(&[(4000, 8192); 3]);
    for pod in &mut world.add("web", 500, 512, nodes).pods {
        pod.ready = true;
    }
    world.node(0).is_cordoned = true;
    world.node(1).is_cordoned = true;
    world
}

fn web() -> WorkloadId {
    WorkloadId::new("shop", "Deployment", "web")
}

/// `evicted` is what the first node has lost.
fn turns(world: &World, evicted: &[Evicted]) -> Vec<Turn> {
    let names = [0, 1].map(node_name);
    let node = |name, evicted| DrainedNode { name, cordoned_at: Some(NOW - 60), evicted };
    let nodes = vec![node(&names[0], evicted.to_vec()), node(&names[1], Vec::new())];
    Drain { nodes, evicted: evicted.to_vec(), nodes_at_a_time: 2, now: NOW }
        .next_turns(&world.0)
        .into_values()
        .collect()
}

#[test]
fn a_workload_loses_one_pod_at_a_time_across_nodes() {
    let turns = turns(&world(&[0, 0, 1]), &[]);
    assert!(matches!(&turns[..], [Turn::Evict(pods), Turn::Wait(_)] if pods.len() == 1 && pods[0].ready_pods == 3));
}

#[test]
fn an_empty_node_is_done_only_once_its_pods_are_ready_elsewhere() {
    let mut world = world(&[2, 2]);
    assert!(matches!(turns(&world, &[(web(), 2)])[0], Turn::Done(_)));
    world.0.workloads.get_mut(&web()).unwrap().pods[0].ready = false;
    assert!(matches!(turns(&world, &[(web(), 2)])[0], Turn::Wait(_)));
}

#[test]
fn the_last_ready_pod_of_a_replicated_workload_stays() {
    let mut world = world(&[0, 2]);
    world.0.workloads.get_mut(&web()).unwrap().pods[1].ready = false;
    assert!(matches!(turns(&world, &[])[0], Turn::Wait(_)));
}

#[test]
fn a_node_is_given_up_when_it_is_uncordoned_gains_a_pod_or_its_pods_have_no_room() {
    let faults: [fn(&mut World); 3] = [
        |world| world.node(0).is_cordoned = false,
        |world| world.0.workloads.get_mut(&web()).unwrap().pods[0].created = NOW,
        |world| world.node(2).is_cordoned = true,
    ];
    for (index, fault) in faults.into_iter().enumerate() {
        let mut world = world(&[0, 1]);
        fault(&mut world);
        let turns = turns(&world, &[]);
        assert!(turns.iter().any(|turn| matches!(turn, Turn::GiveUp(_))), "fault {index}: {turns:?}");
    }
}
