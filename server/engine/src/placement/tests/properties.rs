use fastrand::Rng;
use proptest::prelude::*;

use super::validator::{App, Case, Rule};
use crate::sizing::tests::seeded;

const NODE: (u32, u32) = (8000, 32_000);

fn any_rule(random: &mut Rng) -> Rule {
    let zone = Rule::OnlyInZone(random.usize(..3));
    let rules = [Rule::None, Rule::None, Rule::None, Rule::Budgeted, Rule::OnePerNode, Rule::SpreadOverZones, zone];
    if random.u8(..30) == 0 { Rule::Frozen } else { rules[random.usize(..rules.len())] }
}

impl Case {
    /// Adds a pod of the app to one of `nodes` that admits it.
    fn drop_on(&mut self, app: usize, nodes: usize, random: &mut Rng) -> bool {
        let open: Vec<_> = (0..nodes).filter(|&node| self.admits(app, node)).collect();
        random.choice(open).map(|node| self.apps[app].nodes.push(node)).is_some()
    }

    /// Adds apps to the first `nodes` until they request `millicores`. False if they never do.
    fn fill(&mut self, nodes: usize, millicores: u32, random: &mut Rng) -> bool {
        for _ in 0..300 {
            if self.apps.iter().map(|app| app.size.0 * app.nodes.len() as u32).sum::<u32>() > millicores {
                return true;
            }
            let cpu = [100, 250, 500, 1000, 2000][random.usize(..5)];
            self.apps.push(App { size: (cpu, cpu * random.u32(1..=5)), rule: any_rule(random), nodes: Vec::new() });
            for _ in 0..random.usize(1..=6) {
                self.drop_on(self.apps.len() - 1, nodes, random);
            }
        }
        false
    }

    /// The pods are packed on the first `needed` nodes, with more CPU than one node fewer has. Two thirds of them
    /// are then scattered over the other nodes, and moving them back frees exactly those.
    fn with_optimum(seed: u64) -> Option<(Self, usize)> {
        let random = &mut Rng::with_seed(seed);
        let needed = random.usize(4..=14);
        let spare = random.usize(5..=16);
        let mut case = Self { nodes: vec![NODE; needed + spare], apps: Vec::new() };
        let is_full = case.fill(needed, NODE.0 * (needed as u32 - 1), random);
        for App { rule, nodes, .. } in case.apps.iter_mut().filter(|app| app.rule != Rule::Frozen) {
            for index in (0..nodes.len()).filter(|_| random.u8(..3) > 0).collect::<Vec<_>>() {
                // In its own zone, which keeps spread and selectors as they were.
                let others = (needed..needed + spare).filter(|other| other % 3 == nodes[index] % 3);
                let others: Vec<_> =
                    others.filter(|other| *rule != Rule::OnePerNode || !nodes.contains(other)).collect();
                nodes[index] = random.choice(others).unwrap_or(nodes[index]);
            }
        }
        (is_full && !case.is_overfull()).then_some((case, spare))
    }

    fn is_overfull(&self) -> bool {
        let mut probe = self.clone();
        probe.apps.push(App { size: (0, 0), rule: Rule::None, nodes: Vec::new() });
        (0..self.nodes.len()).any(|node| !probe.admits(self.apps.len(), node))
    }
}

#[test]
fn plans_free_nine_tenths_of_the_nodes_that_could_go() {
    let mut freed = 0;
    let mut possible = 0;
    let mut worst = 0;
    for (case, optimum) in (0..).filter_map(Case::with_optimum).take(60) {
        let plan = case.world().plan();
        case.validate(&plan).unwrap();
        freed += plan.removable.len();
        possible += optimum;
        worst = worst.max(optimum - plan.removable.len());
    }
    println!("{freed} of {possible} nodes freed, and at worst {worst} fewer than the optimum");
    assert!(freed * 10 >= possible * 9);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_plan_passes_the_validator(
        seed: u64, sizes in prop::collection::vec(1u32..=4, 3..12), percent in 5u32..60
    ) {
        let mut case = Case {
            nodes: sizes.iter().map(|size| (size * 4000, size * 16_000)).collect(), apps: Vec::new()
        };
        case.fill(sizes.len(), sizes.iter().sum::<u32>() * 40 * percent, &mut Rng::with_seed(seed));
        let plan = case.world().plan();
        prop_assert_eq!(case.validate(&plan), Ok(()));
    }
}
