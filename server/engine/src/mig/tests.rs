use std::collections::{BTreeSet, HashMap};

use plimsoll_model::{GIB, Profile};
use proptest::prelude::*;

use super::planning::{Host, Nodes};
use super::sizing::{CACHE, COMPUTE, MEMORY, Subject};
use super::*;
use crate::inventory::{Node, Server};
use crate::sizing::tests::seeded;
use crate::usage::Usage;

/// NVIDIA's placement table: each shape's memory slices and legal starts.
const PLACEMENTS: [(u8, &[u8]); 6] =
    [(1, &[0, 1, 2, 3, 4, 5, 6]), (2, &[0, 2, 4, 6]), (2, &[0, 2, 4]), (4, &[0, 4]), (4, &[0]), (8, &[0])];

fn h100() -> &'static MigCard {
    MigCard::named("NVIDIA H100 80GB HBM3").unwrap()
}

/// Every set of instances that the table allows from memory slice `from` on.
fn enumerated(from: u8) -> BTreeSet<Tally> {
    let mut all = BTreeSet::from([Tally::default()]);
    for (shape, (size, starts)) in PLACEMENTS.into_iter().enumerate() {
        for mut rest in starts.iter().filter(|&&start| start >= from).flat_map(|start| enumerated(start + size)) {
            rest[shape] += 1;
            all.insert(rest);
        }
    }
    all
}

fn brute_force(wanted: Tally, legal: &BTreeSet<Tally>, known: &mut HashMap<Tally, usize>) -> usize {
    if wanted[..WHOLE] == [0; WHOLE] {
        return wanted[WHOLE];
    }
    if !known.contains_key(&wanted) {
        let rests = legal.iter().map(|card| std::array::from_fn(|shape| wanted[shape].saturating_sub(card[shape])));
        let fewest = rests.filter(|rest| *rest != wanted).map(|rest| 1 + brute_force(rest, legal, known)).min();
        known.insert(wanted, fewest.unwrap());
    }
    known[&wanted]
}

#[test]
fn exactly_the_77_multisets_are_accepted_at_legal_starts() {
    let mut accepted = BTreeSet::new();
    for number in 0..9 * 6 * 5 * 4 * 3 * 3 {
        let mut left = number;
        let wanted = [9, 6, 5, 4, 3, 3, 1].map(|base| (left % base, left /= base).0);
        let Some(cards) = h100().pack(&wanted, 1) else { continue };
        let mut end = 0;
        for instance in &cards[0] {
            assert!(instance.start >= end && PLACEMENTS[instance.shape].1.contains(&instance.start), "{cards:?}");
            end = instance.start + PLACEMENTS[instance.shape].0;
        }
        assert_eq!(tally(cards[0].iter().map(|instance| instance.shape)), wanted);
        accepted.insert(wanted);
    }
    assert_eq!((accepted.len() - 1, &accepted), (77, &enumerated(0)));
    let a30 = MigCard::named("NVIDIA-A30").unwrap();
    assert_eq!([&[0, 0, 1][..], &[0, 1, 1], &[2]].map(|values| a30.arrange(values).is_some()), [true, false, true]);
}

fn whole_cards(cards: usize, held: usize) -> Host {
    let cards = (0..cards).map(|index| (tally([WHOLE]), tally((index < held).then_some(WHOLE)))).collect();
    Host { cards, pods: held, is_fixed: false }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn plans_are_legal_hold_the_demand_and_use_as_few_cards_as_brute_force(
        shapes in prop::collection::vec(0..=WHOLE, 0..9),
        present in prop::collection::vec((0..78usize, any::<bool>()), 0..4),
        many_hosts in any::<bool>(),
    ) {
        let legal = enumerated(0);
        let repartitioned = |&(index, is_held): &(usize, bool)| {
            let layout = *legal.iter().nth(index).unwrap();
            let held = tally(layout.iter().position(|&count| count > 0).filter(|_| is_held));
            Host { cards: vec![(layout, held)], pods: held.iter().sum(), is_fixed: false }
        };
        let mut hosts: Vec<_> = present.iter().map(repartitioned).collect();
        let mut demand = tally(shapes);
for host in hosts.iter() { (0..=WHOLE).for_each(|shape| demand[shape] += host.cards[0].1[shape]); }
        hosts.extend(if many_hosts { vec![whole_cards(1, 0); 9] } else { vec![whole_cards(4, 0); 2] });
        let plan = Nodes { card: h100(), hosts: &hosts, demand, is_single: false }.plan().unwrap();
        prop_assert_eq!(plan.cards, brute_force(demand, &legal, &mut HashMap::new()));

        let cards: Vec<Tally> = hosts.iter().zip(plan.layouts).flat_map(|(host, layout)| match layout {
            Some(cards) => cards.into_iter().map(tally).collect::<Vec<_>>(),
            None => host.cards.iter().map(|(layout, _)| *layout).collect(),
        }).collect();
        prop_assert!(cards.iter().all(|card| legal.contains(card) || *card == tally([WHOLE])));
        prop_assert!((0..=WHOLE).all(|shape| cards.iter().map(|card| card[shape]).sum::<usize>() >= demand[shape]));
    }
}

#[test]
fn the_node_that_disturbs_fewest_pods_is_cut_and_single_keeps_nodes_uniform() {
    let hosts = [whole_cards(2, 2), whole_cards(2, 1), whole_cards(2, 0)];
    let plan = |demand, is_single| Nodes { card: h100(), hosts: &hosts, demand, is_single }.plan();
    let mixed = plan([2, 0, 0, 1, 0, 0, 3], false).unwrap();
    assert_eq!((mixed.cards, mixed.disturbed), (4, 0));
    assert_eq!(mixed.layouts, [None, None, Some(vec![vec![3, 0, 0, 0, 0], vec![WHOLE]])]);
    assert_eq!(plan([2, 0, 0, 0, 0, 0, 3], true).unwrap().layouts, [None, None, Some(vec![vec![0; 7]; 2])]);
    assert_eq!(plan([2, 0, 0, 1, 0, 0, 3], true), None);
}

fn advice(product: &str, current: Shape, [gib, busy]: [f64; 2], edit: impl Fn(&mut Subject)) -> String {
    let card = MigCard::named(product).unwrap();
    let mut usage = Usage::unknown(0..100);
    for (column, value) in [(MEMORY, gib * GIB), (COMPUTE, busy), (CACHE, 0.1)] {
        usage.raise(column, &(0..100), value);
    }
    let profiles: Vec<_> = card.profiles().collect();
    let mut subject = Subject {
        profiles: &profiles,
        current,
        usage: &usage,
        compute_window: 0..100,
        profile: Profile::Cost,
        margin: 0.1,
        server: None,
        declared_need: None,
        declared_weights: None,
    };
    edit(&mut subject);
    let name = |shape| if shape == WHOLE { "whole" } else { card.profile(shape).name };
    subject.advise().map_or_else(|why| why, |advice| format!("{} {}", name(advice.shape), advice.reason))
}

#[test]
fn the_smallest_profile_goes_by_usable_memory_and_says_what_decided() {
    for (product, current, usage, start) in [
        ("H200", WHOLE, [14.0, 0.05], "1g.18gb Memory decides"),
        ("H200", WHOLE, [15.0, 0.05], "1g.35gb Memory decides"),
        ("A100 40GB", WHOLE, [4.0, 0.3], "3g.20gb Compute decides"),
        ("NVIDIA-H100-PCIe", WHOLE, [6.0, 0.1], "1g.10gb Memory"),
        ("A30", WHOLE, [6.0, 0.1], "2g.12gb Memory"),
        ("H100 80GB", WHOLE, [36.0, 0.1], "whole Memory"),
        ("H100 80GB", 0, [4.0, 0.95 / 7.0], "2g.20gb Compute decides: the slice is saturated"),
        ("H100 80GB", 3, [38.0, 0.1], "7g.80gb Memory"),
        ("H100 80GB", WHOLE, [4.0, 0.0], "Its compute has always read zero"),
        ("B300", WHOLE, [4.0, 0.1], "The usable memory"),
    ] {
        let said = advice(product, current, usage, |_| {});
        assert!(said.starts_with(start), "{product}: {said}");
    }
}

#[test]
fn a_server_that_takes_memory_ahead_is_sized_from_a_declared_need_or_its_cache() {
    let vllm = |cache: Option<f64>, need: Option<f64>, weights: Option<f64>| {
        let [cache, need, weights] = [cache, need, weights].map(|value| value.map(|gib| gib * GIB));
        advice("H100 80GB", WHOLE, [72.0, 0.1], |subject| {
            (subject.server, subject.declared_need, subject.declared_weights) =
                (Some(Server::Vllm(cache)), need, weights)
        })
    };
    assert!(vllm(None, None, None).starts_with("vLLM takes memory ahead"));
    assert!(vllm(None, Some(8.0), None).starts_with("1g.10gb Memory decides: its declared need"));
    // 12 GiB of weights, and a tenth of the other 60.
    assert!(
        vllm(None, Some(8.0), Some(12.0))
            .starts_with("3g.40gb Memory decides: its peak without vLLM's unused cache is 18 GiB")
    );
    assert_eq!(vllm(Some(60.0), None, None), vllm(None, None, Some(12.0)));
}

#[test]
fn labels_are_read_under_both_strategies_and_override_the_table() {
    let node = |labels: &[(&str, &str)], resource: &str, count| {
        let labels = labels.iter().map(|(name, value)| (format!("nvidia.com/{name}"), value.to_string())).collect();
        Hardware::of(&Node { labels, extended: [(resource.into(), count)].into(), ..Node::default() }).unwrap()
    };
    let product = ("gpu.product", "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb");
    let single = node(&[product, ("mig.strategy", "single"), ("gpu.count", "56"), ("gpu.memory", "9984")], GPU, 56.0);
    assert_eq!(
        (single.cards, single.tally(), single.profiles()[0].usable_gib),
        (8, Some([56, 0, 0, 0, 0, 0, 0]), Some(9.75))
    );
    assert_eq!(single.product_with(3), "NVIDIA-H100-80GB-HBM3-MIG-3g.40gb");
    let renamed = node(&[("gpu.product", "NVIDIA-GB200")], "nvidia.com/mig-1g.24gb", 7.0);
    assert_eq!((renamed.name_of(0), renamed.name_of(1)), (Some("1g.24gb"), Some("1g.47gb")));
    assert_eq!(node(&[("gpu.product", "NVIDIA-A30")], "nvidia.com/mig-1g.6gb.me", 1.0).tally(), None);
    let shared = node(&[("gpu.product", "Tesla-T4-SHARED"), ("gpu.count", "1")], GPU, 4.0);
    assert_eq!((shared.card, shared.is_shared, shared.cards), (None, true, 1));
}
