//! Layouts for a group of like nodes: the fewest cards, and then the fewest pods disturbed. Cutting a node anew
//! disturbs all of its GPU pods, so each node is kept or cut as a whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::geometry::least;
use super::{MigCard, Shape, Tally, WHOLE, tally};

/// With no more nodes than this to choose from, every choice is tried.
const MOST_TRIED_WHOLE: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct Host {
    /// Each card's instances, and those of them that a pod holds and keeps.
    pub cards: Vec<(Tally, Tally)>,
    /// All its GPU pods, those that change their profile included.
    pub pods: usize,
    pub is_fixed: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// For each host, its cards' new shapes, or `None` where it is kept.
    pub layouts: Vec<Option<Vec<Vec<Shape>>>>,
    pub cards: usize,
    /// The pods that are evicted from the hosts that are cut.
    pub disturbed: usize,
}

pub struct Nodes<'a> {
    pub card: &'a MigCard,
    pub hosts: &'a [Host],
    /// What all pods should have.
    pub demand: Tally,
    /// Under this strategy all of a node's instances are alike.
    pub is_single: bool,
}

impl Host {
    fn staying(&self) -> usize {
        self.cards.iter().flat_map(|(_, held)| held).sum()
    }
}

fn less(wanted: &Tally, layout: &Tally, cards: usize) -> Tally {
    std::array::from_fn(|shape| wanted[shape].saturating_sub(layout[shape] * cards))
}

impl Nodes<'_> {
    fn uniform_cards(&self, wanted: &Tally, shape: Shape) -> usize {
        wanted[shape].div_ceil(self.card.starts(shape).count())
    }

    fn fewest(&self, wanted: &Tally) -> usize {
        if self.is_single {
            (0..=WHOLE).map(|shape| self.uniform_cards(wanted, shape)).sum()
        } else {
            self.card.fewest(wanted)
        }
    }

    /// How many cards of the kept hosts are used, and what is left for the others.
    fn remainder(&self, kept: &[bool]) -> (usize, Tally) {
        let mut used = 0;
        let mut rest = self.demand;
        let mut unused = BTreeMap::<Tally, usize>::new();
        for (layout, held) in
            self.hosts.iter().zip(kept).filter(|(_, is_kept)| **is_kept).flat_map(|(host, _)| &host.cards)
        {
            match *held == Tally::default() {
                true => *unused.entry(*layout).or_default() += 1,
                false => (used, rest) = (used + 1, less(&rest, layout, 1)),
            }
        }
        for (layout, count) in unused {
            let without = self.fewest(&rest);
            let spared =
                least(count, |spared| count - spared + self.fewest(&less(&rest, &layout, count - spared)) <= without);
            used = used + count - spared;
            rest = less(&rest, &layout, count - spared);
        }
        (used, rest)
    }

    /// The hosts that are cut, the emptiest first.
    fn open(&self, kept: &[bool]) -> Vec<usize> {
        let mut open: Vec<_> = (0..kept.len()).filter(|&host| !kept[host]).collect();
        open.sort_by_key(|&host| (self.hosts[host].pods, Reverse(self.hosts[host].cards.len())));
        open
    }

    /// Under `single`, the shape of each open host.
    fn share_out(&self, rest: &Tally, open: &[usize]) -> Option<Vec<Shape>> {
        let mut owed: Tally = std::array::from_fn(|shape| self.uniform_cards(rest, shape));
        let take = |&host: &usize| {
            let shape = (0..=WHOLE).max_by_key(|&shape| owed[shape]).expect("there are shapes");
            owed[shape] = owed[shape].saturating_sub(self.hosts[host].cards.len());
            shape
        };
        let shapes = open.iter().map(take).collect();
        (owed == Tally::default()).then_some(shapes)
    }

    /// Lower is better: cards, pods evicted, those of them that need no new profile, and hosts cut. `None` if there is
    /// no room.
    fn score(&self, kept: &[bool]) -> Option<[usize; 4]> {
        let (used, rest) = self.remainder(kept);
        let repartitioned = || self.hosts.iter().zip(kept).filter(|(_, is_kept)| !*is_kept).map(|(host, _)| host);
        let needed = self.fewest(&rest);
        let has_room = match self.is_single {
            true => self.share_out(&rest, &self.open(kept)).is_some(),
            false => needed <= repartitioned().map(|host| host.cards.len()).sum(),
        };
        has_room.then(|| {
            [
                used + needed,
                repartitioned().map(|host| host.pods).sum(),
                repartitioned().map(Host::staying).sum(),
                repartitioned().count(),
            ]
        })
    }

    fn choose(&self) -> Vec<bool> {
        let mut kept: Vec<_> = self.hosts.iter().map(|host| host.is_fixed).collect();
        let mut free = self.open(&kept);
        let score = |kept: &[bool]| self.score(kept).unwrap_or([usize::MAX; 4]);
        if free.len() <= MOST_TRIED_WHOLE {
            let with = |choice: usize| {
                let mut kept = kept.clone();
                for (bit, &host) in free.iter().enumerate() {
                    kept[host] = (choice >> bit) & 1 == 1;
                }
                kept
            };
            return (0..1 << free.len()).map(with).min_by_key(|values| score(values)).expect("there is a choice");
        }
        let useful = |host: &Host| {
            host.cards
                .iter()
                .flat_map(|(offers, _)| offers.iter().copied().zip(self.demand))
                .map(|(has, wanted)| has.min(wanted))
                .sum::<usize>()
        };
        free.sort_by_key(|&host| {
            Reverse((self.hosts[host].pods, self.hosts[host].staying(), useful(&self.hosts[host])))
        });
        let mut best = score(&kept);
        for host in free {
            kept[host] = true;
            let tried = score(&kept);
            kept[host] = tried < best;
            best = tried.min(best);
        }
        kept
    }

    /// Spare room becomes more of what is on the card, for surge pods.
    fn topped_up(&self, mut shapes: Vec<Shape>) -> Vec<Shape> {
        shapes.sort_by_key(|&shape| Reverse(shape));
        for shape in shapes.clone() {
            while self.card.arrange(&[&shapes[..], &[shape]].concat()).is_some() {
                shapes.push(shape);
            }
        }
        shapes
    }

    /// `None` if the hosts cannot hold the demand. A cut host's unused cards get MIG off.
    pub fn plan(&self) -> Option<Plan> {
        let kept = self.choose();
        let [cards, ..] = self.score(&kept)?;
        let (_, rest) = self.remainder(&kept);
        let open = self.open(&kept);
        let mut layouts = vec![None; self.hosts.len()];
        if self.is_single {
            for (&host, shape) in open.iter().zip(self.share_out(&rest, &open)?) {
                layouts[host] = Some(vec![self.topped_up(vec![shape]); self.hosts[host].cards.len()]);
            }
        } else {
            let mut packed = self.card.pack(&rest, self.card.fewest(&rest))?;
            packed.sort_by_key(|instances| instances.iter().any(|instance| instance.shape == WHOLE));
            let shapes = packed
                .into_iter()
                .map(|instances| self.topped_up(instances.iter().map(|instance| instance.shape).collect()));
            let mut shapes = shapes.chain(std::iter::repeat(vec![WHOLE]));
            for &host in open.iter() {
                layouts[host] = Some(shapes.by_ref().take(self.hosts[host].cards.len()).collect());
            }
        }
        for (layout, host) in layouts.iter_mut().zip(self.hosts) {
            layout.take_if(|new: &mut Vec<Vec<Shape>>| {
                tally(new.iter().flatten().copied())
                    == std::array::from_fn(|shape| host.cards.iter().map(|(layout, _)| layout[shape]).sum::<usize>())
            });
        }
        let disturbed =
            self.hosts.iter().zip(&layouts).filter(|(_, layout)| layout.is_some()).map(|(host, _)| host.pods).sum();
        Some(Plan { layouts, cards, disturbed })
    }
}
