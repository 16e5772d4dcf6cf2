//! Any set of slots, kept as ranges.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::time::{Slot, overlap};

/// The ranges are in order, and neither empty nor touching.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Range<Slot>>")]
pub struct SlotSet(Vec<Range<Slot>>);

impl SlotSet {
    pub fn of(slots: Range<Slot>) -> Self {
        [slots].into_iter().collect()
    }

    pub fn ranges(&self) -> &[Range<Slot>] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// From its first slot to its last.
    pub fn hull(&self) -> Option<Range<Slot>> {
        Some(self.0.first()?.start..self.0.last()?.end)
    }

    pub fn union(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).cloned().collect()
    }

    pub fn within(&self, slots: &Range<Slot>) -> Self {
        self.0.iter().map(|range| overlap(range, slots)).collect()
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Vec::new();
        for range in &self.0 {
            let mut start = range.start;
            for cut in other.within(range).0 {
                rest.push(start..cut.start);
                start = cut.end;
            }
            rest.push(start..range.end);
        }
        rest.into()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }
}

impl From<Vec<Range<Slot>>> for SlotSet {
    fn from(mut ranges: Vec<Range<Slot>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }
}

impl FromIterator<Range<Slot>> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Range<Slot>>>(ranges: I) -> Self {
        Vec::from_iter(ranges).into()
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        slots.into_iter().map(|slot| slot..slot + 1).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::sizing::tests::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn ranges_behave_as_sets_of_slots_do(
            a in prop::collection::btree_set(0..40i64, 0..30),
            b in prop::collection::btree_set(0..40i64, 0..30),
        ) {
            let set = |slots: &BTreeSet<Slot>| slots.iter().copied().collect::<SlotSet>();
            prop_assert_eq!(set(&a).union(&set(&b)), set(&(&a | &b)));
            prop_assert_eq!(set(&a).without(&set(&b)), set(&(&a - &b)));
            prop_assert_eq!(set(&a).intersection(&set(&b)), set(&(&a & &b)));
            prop_assert!(set(&a).ranges().windows(2).all(|pair| pair[0].end < pair[1].start));
        }
    }
}
