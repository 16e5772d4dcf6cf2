//! Measures layout planning for 1,000 GPU workloads of one to three pods, which each hold a whole card.

use std::time::Instant;

use plimsoll_engine::mig::planning::{Host, Nodes};
use plimsoll_engine::mig::{MigCard, Shape, WHOLE, tally};

fn main() {
    let card = MigCard::named("H100 80GB").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let pods: Vec<Shape> =
        (0..1000).flat_map(|_| vec![[0, 0, 1, 2, 3, 4, WHOLE][random.usize(..7)]; random.usize(1..=3)]).collect();
    for cards_on_a_node in [8, 1] {
        let held = |&shape: &Shape| (tally([WHOLE]), tally((shape == WHOLE).then_some(WHOLE)));
        let host =
            |values: &[Shape]| Host { cards: values.iter().map(held).collect(), pods: values.len(), is_fixed: false };
        let (hosts, started): (Vec<_>, _) = (pods.chunks(cards_on_a_node).map(host).collect(), Instant::now());
        let plan = Nodes { card, hosts: &hosts, demand: tally(pods.iter().copied()), is_single: false }.plan().unwrap();
        println!(
            "{} pods on {} nodes: {} cards, {} disturbed, in {:.2?}",
            pods.len(),
            hosts.len(),
            plan.cards,
            plan.disturbed,
            started.elapsed()
        );
    }
}
