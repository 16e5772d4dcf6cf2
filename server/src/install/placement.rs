//! Which replica should hold which cluster. Each works it out alone, and all who see the same replicas agree.

use std::collections::BTreeMap;

use plimsoll_common::random::digest;

/// Each cluster goes to the replica that its name ranks highest and that has room, so few move when a replica does.
pub fn place<'a>(clusters: &'a [String], replicas: &[&'a str]) -> BTreeMap<&'a str, &'a str> {
    let most = clusters.len().div_ceil(replicas.len().max(1));
    let mut placed: BTreeMap<_, _> = clusters.iter().map(|name| (name.as_str(), "")).collect();
    let mut loads = BTreeMap::<&str, usize>::new();
    for (cluster, holder) in &mut placed {
        let with_room = replicas.iter().filter(|replica| loads.get(**replica).is_none_or(|load| *load < most));
        *holder = with_room.max_by_key(|replica| digest(&format!("{cluster} {replica}"))).copied().unwrap_or_default();
        *loads.entry(holder).or_default() += 1;
    }
    placed
}
