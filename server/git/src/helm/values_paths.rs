//! The values that might lead to a field, the likeliest first. Only rendering tells which one does.

use std::cmp::Reverse;

use plimsoll_cluster::Json;
use serde_json::Value;

use crate::objects::{Goal, same};
use crate::place::{self, Place, Step, keys};

const MOST_TRIES: usize = 24;

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() > 1).map(str::to_lowercase)
}

/// Each is a set of values to write together. `merged` is all of the release's values.
pub fn candidates(merged: &Value, object: &Value, (place, value): &Goal, goals: &[Goal]) -> Vec<Vec<Goal>> {
    let present = place::get(object, place);
    // Where `resources` is in the object, and the way from there.
    let split = place.len().checked_sub(3).map(|at| place.split_at(at + 1));
    let resources = split.filter(|(above, _)| above.last() == Some(&Step::Key("resources".into())));

    let mut scalars = Vec::new();
    let mut blocks = Vec::new();
    place::walk(merged, &mut Vec::new(), &mut |path, there| {
        if present.is_some_and(|present| same(there, present)) {
            scalars.push(path.to_vec());
        }
        match path.last() {
            Some(Step::Key(key)) if key.to_lowercase().ends_with("resources") => blocks.push(path.to_vec()),
            _ if place::describe(path).to_lowercase().contains("resources") => {}
            // Templates may read a key that the defaults leave out.
            _ if there.is_object() && path.len() <= 2 && there.get("resources").is_none() => {
                blocks.push([path, &keys(["resources"])].concat());
            }
            _ => {}
        }
    });

    let hints: Vec<_> = words(&format!("{} {}", object.name(), place::describe(place))).collect();
    let rank = |path: &Place| {
        let text = place::describe(path).to_lowercase();
        let named = hints.iter().filter(|hint| text.contains(hint.trim_end_matches('s'))).count();
        (place::get(merged, path).is_none() && named <= 1, Reverse(named), path.len())
    };
    scalars.sort_by_cached_key(rank);
    blocks.sort_by_cached_key(rank);

    let mut candidates: Vec<Vec<Goal>> = Vec::new();
    let is_near = |path: &Place| resources.is_none() || rank(path).1.0 > 0;
    candidates.extend(scalars.into_iter().filter(is_near).take(MOST_TRIES / 2).map(|path| vec![(path, value.clone())]));
    for (block, (above, below)) in blocks.iter().zip(resources.into_iter().cycle()) {
        candidates.push(vec![([block, below].concat(), value.clone())]);
        // A chart may use a preset until the block is set, and then nothing but the block.
        let mut whole = Vec::new();
        place::walk(place::get(object, above).unwrap_or(&Value::Null), &mut Vec::new(), &mut |path, there| {
            whole.extend((path.len() == 2).then(|| ([block, path].concat(), there.clone())));
        });
        if !whole.is_empty() && place::get(merged, block).is_none_or(|set| set["requests"].is_null()) {
            let others = goals.iter().filter_map(|(place, value)| Some((place.strip_prefix(above)?, value)));
            whole.extend(others.map(|(below, value)| ([block, below].concat(), value.clone())));
            candidates.push(whole);
        }
    }
    let mut distinct = Vec::new();
    for candidate in candidates {
        if distinct.len() < MOST_TRIES && !distinct.contains(&candidate) {
            distinct.push(candidate);
        }
    }
    distinct
}
