//! Spaces out the tries of an update that keeps failing, since each fetches and renders the repository.

use std::collections::{BTreeMap, BTreeSet};

use super::record::{Group, ItemKey};

const MOST_SKIPPED_PASSES: u32 = 31;

struct Setback {
    items: BTreeSet<ItemKey>,
    failures: u32,
    passes_to_skip: u32,
    cause: String,
}

#[derive(Default)]
pub struct Setbacks(BTreeMap<Group, Setback>);

impl Setbacks {
    pub fn keep_only(&mut self, groups: &BTreeSet<Group>) {
        self.0.retain(|group, _| groups.contains(group));
    }

    /// The last failure, if this pass is not to try again. Other items are tried at once.
    pub fn skip(&mut self, group: &Group, items: &BTreeSet<ItemKey>) -> Option<String> {
        let setback = self.0.get_mut(group).filter(|setback| setback.items == *items)?;
        setback.passes_to_skip = setback.passes_to_skip.checked_sub(1)?;
        Some(setback.cause.clone())
    }

    /// Returns how many there have been in a row.
    pub fn add(&mut self, group: &Group, items: BTreeSet<ItemKey>, cause: String) -> u32 {
        let earlier = self.0.get(group).filter(|setback| setback.items == items).map_or(0, |setback| setback.failures);
        let passes_to_skip = (2_u32.saturating_pow(earlier) - 1).min(MOST_SKIPPED_PASSES);
        self.0.insert(group.clone(), Setback { items, failures: earlier + 1, passes_to_skip, cause });
        earlier + 1
    }

    pub fn clear(&mut self, group: &Group) {
        self.0.remove(group);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tries_grow_rarer_until_the_items_change() {
        let group = Group { base: "main".into(), team: "shop".into(), undoes: None };
        let items = |change| BTreeSet::from([ItemKey { workload: Default::default(), change }]);
        let mut setbacks = Setbacks::default();
        let mut tries = Vec::new();
        for pass in 0..100 {
            if setbacks.skip(&group, &items(1)).is_none() {
                setbacks.add(&group, items(1), "refused".into());
                tries.push(pass);
            }
        }
        assert_eq!(tries, [0, 1, 3, 7, 15, 31, 63, 95]);
        assert_eq!(setbacks.skip(&group, &items(2)), None);
    }
}
