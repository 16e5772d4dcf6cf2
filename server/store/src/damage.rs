//! The blocks and rows that this process could not read. Each stays with its subject, and stops nothing else.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use plimsoll_engine::time::Day;
use plimsoll_engine::usage::SeriesKey;
use plimsoll_model::{Check, CheckArea, Verdict};

const MOST_NAMED: usize = 5;

#[derive(Clone, Default)]
pub struct Damage(Arc<Mutex<Found>>);

#[derive(Default)]
struct Found {
    blocks: BTreeSet<(SeriesKey, Day)>,
    /// By collection and name.
    rows: BTreeSet<(&'static str, String)>,
}

impl Damage {
    fn found(&self) -> MutexGuard<'_, Found> {
        self.0.lock().expect("editing a set does not panic")
    }

    pub fn blocks(&self) -> BTreeSet<(SeriesKey, Day)> {
        self.found().blocks.clone()
    }

    pub fn set_blocks(&self, blocks: BTreeSet<(SeriesKey, Day)>) {
        self.found().blocks = blocks;
    }

    pub(super) fn note_block(&self, id: &SeriesKey, day: Day, is_damaged: bool) {
        let blocks = &mut self.found().blocks;
        let key = (id.clone(), day);
        _ = if is_damaged { blocks.insert(key) } else { blocks.remove(&key) };
    }

    /// The names in `collection` that were damaged when they were last read.
    pub fn rows(&self, collection: &str) -> Vec<String> {
        self.found().rows.iter().filter(|row| row.0 == collection).map(|row| row.1.clone()).collect()
    }

    pub(super) fn note_row<T>(&self, collection: &'static str, name: &str, decoded: Result<T>) -> Result<T> {
        match decoded {
            Ok(_) => self.clear_row(collection, name),
            Err(_) => _ = self.found().rows.insert((collection, name.to_owned())),
        }
        decoded.with_context(|| format!("one of the {collection} is damaged"))
    }

    pub(super) fn clear_row(&self, collection: &str, name: &str) {
        self.found().rows.retain(|row| row.0 != collection || row.1 != name);
    }

    pub fn checks(&self) -> Vec<Check> {
        let check = |name: &str, all: Vec<String>, effect: &str, fix: &str| {
            let named = all.get(..MOST_NAMED).unwrap_or(&all).join("; ");
            let finding = format!("{} cannot be read: {named}.", all.len());
            (!all.is_empty())
                .then(|| Check::new(CheckArea::Usage, name, Verdict::Degraded, finding).with_remedy(effect, fix))
        };
        let found = self.found();
        let block = |(id, day): &(SeriesKey, Day)| {
            format!(
                "{}, container {}, {:.10}",
                plimsoll_model::WorkloadId::from(id.subject.clone()),
                id.name,
                plimsoll_common::clock::rfc3339(day * 86_400)
            )
        };
        let blocks = check(
            "Damaged usage",
            found.blocks.iter().map(block).collect(),
            "Those containers get no advice.",
            "Plimsoll reads those days again. If the source no longer has them, forget the namespace's history.",
        );
        let rows = check(
            "Damaged rows",
            found.rows.iter().map(|(collection, name)| format!("{name:?} of the {collection}")).collect(),
            "They are left out, and the rest goes on.",
            "Check the database's disk. What Plimsoll cannot work out again comes back with a backup.",
        );
        blocks.into_iter().chain(rows).collect()
    }
}
