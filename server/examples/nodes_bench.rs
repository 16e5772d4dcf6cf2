//! Measures node planning on the openb lists of pods and nodes: `nodes_bench SHARED_FOLDER`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use plimsoll_engine::inventory::{Container, Inventory, Node, Pod, PodShape, Workload};
use plimsoll_engine::nodes::mix::{self, Machine, Shape, Size};
use plimsoll_engine::placement::consolidation::plan;
use plimsoll_engine::placement::{Simulator, as_they_are};
use plimsoll_features::costs::catalogue_file;
use plimsoll_features::sheet::read_text;
use plimsoll_model::{Amount, ContainerRole, MIB, Resources, WorkloadId};

const GPU: &str = "nvidia.com/gpu";
const PODS_ON_A_NODE: f64 = 110.0;

/// Each row's name and its cores, bytes, `slots` and whole GPUs.
fn rows(path: &Path, slots: f64) -> Vec<(String, Size)> {
    let text = read_text(path, &["sn", "name"]).unwrap();
    let row = |row: csv::StringRecord| {
        let [millicores, mib, gpus] = [1, 2, 3].map(|column| row[column].parse::<f64>().unwrap());
        (row[0].to_owned(), [millicores / 1000.0, mib * MIB, slots, gpus])
    };
    csv::Reader::from_reader(text.as_bytes()).records().map(|record| row(record.unwrap())).collect()
}

fn inventory(nodes: &[(String, Size)], pods: &[(String, Size)]) -> Inventory {
    let node = |&(ref name, [cores, bytes, slots, gpus]): &(String, Size)| {
        let extended = [("pods".into(), slots), (GPU.into(), gpus)].into();
        (name.clone(), Node { allocatable: Amount { cores, bytes }, extended, ..Node::default() })
    };
    let workload = |&(ref name, [cores, bytes, _, gpus]): &(String, Size)| {
        let resources = Resources {
            cpu_request_cores: Some(cores),
            memory_request_bytes: Some(bytes as u64),
            ..Resources::default()
        };
        let containers = vec![Container::new("app", ContainerRole::App, resources)];
        let shape = PodShape { containers, extended: [(GPU.into(), gpus)].into(), ..PodShape::default() };
        let id = WorkloadId::new("openb", "Deployment", name);
        (
            id.clone(),
            Workload { id, pods: vec![Pod { name: name.clone(), shape, ..Pod::default() }], ..Workload::default() },
        )
    };
    Inventory {
        nodes: Some(nodes.iter().map(node).collect()),
        workloads: pods.iter().map(workload).collect(),
        ..Inventory::default()
    }
}

/// How many pods first-fit-decreasing places, with the resources compared in `order`.
fn first_fit_decreasing(nodes: &[(String, Size)], pods: &[(String, Size)], order: [usize; 3]) -> usize {
    let [mut free, mut pods] = [nodes, pods].map(|rows| rows.iter().map(|entry| entry.1).collect::<Vec<_>>());
    pods.sort_by(|a, b| order.map(|part| b[part]).partial_cmp(&order.map(|part| a[part])).unwrap());
    let mut place = |pod: &Size| {
        let room = free.iter_mut().find(|room| (0..4).all(|part| pod[part] <= room[part] + 1e-9));
        room.map(|room| *room = std::array::from_fn(|part| room[part] - pod[part])).is_some()
    };
    pods.iter().filter(|pod| place(pod)).count()
}

fn measure_placing(nodes: &[(String, Size)], pods: &[(String, Size)]) {
    let inventory = inventory(nodes, pods);
    let started = Instant::now();
    let mut simulator = Simulator::of(&inventory, &as_they_are);
    let left = simulator.place_most(&simulator.pending());
    let reasons: Vec<_> = left.iter().map(|&pod| simulator.explain(pod).reason).collect();
    let elapsed = started.elapsed();
    let rivals = [[3, 0, 1], [0, 1, 3], [1, 0, 3]].map(|order| first_fit_decreasing(nodes, pods, order));
    println!(
        "{} of {} pods placed on {} nodes, and {} explained, in {elapsed:.2?}",
        pods.len() - left.len(),
        pods.len(),
        nodes.len(),
        reasons.len()
    );
    println!("  first-fit-decreasing by GPUs, CPU and memory places {rivals:?}");
    println!("  one reason: {}", reasons.first().map_or("none", String::as_str));
}

/// Half of the pods are spread out as the scheduler would, and then consolidated.
fn measure_consolidating(nodes: &[(String, Size)], pods: &[(String, Size)]) {
    let inventory = inventory(nodes, &pods[..pods.len() / 2]);
    let mut simulator = Simulator::of(&inventory, &as_they_are);
    for pod in simulator.pending() {
        simulator.place(pod, plimsoll_engine::placement::Policy::Scheduler);
    }
    let started = Instant::now();
    let plan = plan(&inventory, &mut simulator, |_| 1.0);
    println!(
        "with half of the pods, {} nodes can go by {} moves, planned in {:.2?}",
        plan.removable.len(),
        plan.moves.len(),
        started.elapsed()
    );
}

fn measure_mix(shared: &Path, pods: &[(String, Size)]) {
    let catalogue = catalogue_file::read(
        &read_text(&shared.join("instance-types/aws-us-east-1.csv"), &["name"]).unwrap(),
        String::new(),
    )
    .unwrap();
    let machines = catalogue.types().iter().filter_map(|instance_type| {
        Some(Machine {
            room: [
                instance_type.allocatable.cores,
                instance_type.allocatable.bytes,
                instance_type.max_pods.into(),
                0.0,
            ],
            price: instance_type.on_demand?,
            allows: vec![true],
        })
    });
    let machines = machines.collect::<Vec<_>>();
    let mut counts = BTreeMap::<_, usize>::new();
    for entry in pods.iter().filter(|entry| entry.1[3] == 0.0) {
        *counts.entry(entry.1.map(f64::to_bits)).or_default() += 1;
    }
    let shape = |(need, count): ([u64; 4], _)| Shape {
        need: need.map(f64::from_bits),
        count,
        most_per_machine: usize::MAX,
        class: 0,
    };
    let shapes = counts.into_iter().map(shape).collect::<Vec<_>>();
    let started = Instant::now();
    let bought = mix::cheapest(&shapes, &machines);
    for (machine, load) in &bought {
        let total =
            |part: usize| load.iter().map(|&(shape, count)| shapes[shape].need[part] * count as f64).sum::<f64>();
        assert!((0..4).all(|part| total(part) <= machines[*machine].room[part] + 1e-6), "a machine is overfull");
    }
    let packed: usize = bought.iter().flat_map(|entry| &entry.1).map(|entry| entry.1).sum();
    let price = bought.iter().map(|entry| machines[entry.0].price).sum::<f64>();
    let bound = mix::lower_bound(&shapes, &machines);
    println!(
        "{packed} pods without GPUs on {} machines cost ${price:.2} an hour; lower bound ${bound:.2}; in {:.2?}",
        bought.len(),
        started.elapsed()
    );
}

fn main() {
    let shared = std::path::PathBuf::from(std::env::args().nth(1).expect("usage: nodes_bench SHARED_FOLDER"));
    let nodes = rows(&shared.join("traces/openb_node_list_all_node.csv.gz"), PODS_ON_A_NODE);
    let pods = rows(&shared.join("traces/openb_pod_list_default.csv.gz"), 1.0);
    measure_placing(&nodes, &pods);
    measure_consolidating(&nodes, &pods);
    measure_mix(&shared, &pods);
}
