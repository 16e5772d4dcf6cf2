//! Where instances may lie on a card, and the fewest cards that hold a set of them.

use super::{MigCard, MigProfile};

/// A place in `MigCard::profiles`, or `WHOLE`.
pub type Shape = usize;
/// A card with MIG off.
pub const WHOLE: Shape = 6;
/// How many there are of each shape.
pub type Tally = [usize; WHOLE + 1];

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Instance {
    pub shape: Shape,
    /// Its first memory slice.
    pub start: u8,
}

pub fn tally(shapes: impl IntoIterator<Item = Shape>) -> Tally {
    let mut tally = Tally::default();
    for shape in shapes {
        tally[shape] += 1;
    }
    tally
}

/// Cards that are cut alike.
#[derive(Clone, Copy)]
struct Batch {
    cards: usize,
    taken: u16,
    by_start: [Option<u8>; 8],
}

impl MigCard {
    pub fn profile(&self, shape: Shape) -> MigProfile {
        self.profiles().take(shape + 1).last().expect("every card has profiles")
    }

    /// Highest first, since the last compute slice is missing there and large instances need the low ones.
    pub fn starts(&self, shape: Shape) -> impl Iterator<Item = u8> + use<> {
        let mig_profile = self.profile(shape);
        let whole = self.profile(WHOLE);
        let starts = (0..whole.memory_slices).step_by(mig_profile.memory_slices.into());
        starts.filter(move |start| start + mig_profile.compute_slices <= whole.compute_slices).rev()
    }

    /// Largest first, each at its highest free start on any card. Legal runs nest, so this finds room whenever there is
    /// any.
    fn fill(&self, wanted: &Tally, cards: usize) -> Option<Vec<Batch>> {
        let mut batches = vec![Batch { cards, taken: 0, by_start: [None; 8] }];
        for shape in (0..=WHOLE).rev().filter(|&shape| wanted[shape] > 0) {
            let mut left = wanted[shape];
            let run = (1u16 << self.profile(shape).memory_slices) - 1;
            for start in self.starts(shape) {
                for index in 0..batches.len() {
                    let mut split_off = Batch { cards: batches[index].cards.min(left), ..batches[index] };
                    if split_off.cards > 0 && split_off.taken & (run << start) == 0 {
                        split_off.taken |= run << start;
                        split_off.by_start[usize::from(start)] = Some(shape as u8);
                        batches[index].cards -= split_off.cards;
                        left -= split_off.cards;
                        batches.push(split_off);
                    }
                }
            }
            if left > 0 {
                return None;
            }
        }
        Some(batches)
    }

    /// The instances of each of that many empty cards, if they hold `wanted`.
    pub fn pack(&self, wanted: &Tally, cards: usize) -> Option<Vec<Vec<Instance>>> {
        let layouts = self.fill(wanted, cards)?.into_iter().rev().flat_map(|batch| {
            let placed = batch.by_start.into_iter().zip(0..);
            let layout: Vec<_> =
                placed.filter_map(|(shape, start)| Some(Instance { shape: shape?.into(), start })).collect();
            std::iter::repeat_n(layout, batch.cards)
        });
        Some(layouts.collect())
    }

    /// One card's instances, if it can hold them all.
    pub fn arrange(&self, shapes: &[Shape]) -> Option<Vec<Instance>> {
        self.pack(&tally(shapes.iter().copied()), 1)?.pop()
    }

    pub fn fewest(&self, wanted: &Tally) -> usize {
        least(wanted.iter().sum(), |cards| self.fill(wanted, cards).is_some())
    }
}

/// The least number that is enough, given that `most` is.
pub(super) fn least(most: usize, is_enough: impl Fn(usize) -> bool) -> usize {
    let mut open = 0..most;
    while !open.is_empty() {
        let middle = open.start.midpoint(open.end);
        open = if is_enough(middle) { open.start..middle } else { middle + 1..open.end };
    }
    open.end
}
