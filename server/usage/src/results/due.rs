//! Which advice has to be worked out again.
//!
//! What changed in the cluster is assessed at once. New usage is taken up a few namespaces at a time, the oldest first,
//! so that an edit never waits for a whole large cluster, and two generations are never held whole.

use std::collections::BTreeSet;

use plimsoll_engine::inventory::{BUFFER_LABEL, Inventory, Quota, Workload};
use plimsoll_engine::sizing::{Fidelity, Horizon};
use plimsoll_engine::time::{SLOT_SECONDS, Slot};
use plimsoll_model::{Term, WorkloadId};

use super::Results;

/// Advice ages even if nothing is collected. A little over a slot, so that a collection usually comes first.
pub(crate) const MAX_AGE_SECONDS: i64 = SLOT_SECONDS + 45;
/// No more namespaces are refreshed in a generation once they hold this many workloads.
const REFRESHED_AT_ONCE: usize = 100;
const SEARCHES_AT_ONCE: usize = 4;
const SEARCHES_AT_FIRST: usize = 20;

/// When a namespace's usage was last read as a whole.
#[derive(Clone)]
pub(super) struct Reading {
    time: i64,
    generation: u64,
    /// How many writes the store had had.
    writes: u64,
    end: Slot,
    footing: Footing,
    /// Whether something has moved since that seldom bears on advice, and that a review checks anyway.
    pub is_outdated: bool,
}

/// What decides whether a namespace's usage can be trusted. When it changes, advice does not wait its turn.
#[derive(Clone, PartialEq)]
struct Footing {
    is_whole: bool,
    is_stale: bool,
    holes: usize,
    fidelity: Fidelity,
}

impl Reading {
    pub fn of(results: &Results, horizon: &Horizon) -> Self {
        let window = horizon.window(Term::Long);
        let footing = Footing {
            is_whole: horizon.collected.as_ref().is_some_and(|slots| slots.start <= window.start),
            is_stale: horizon.is_stale(),
            holes: horizon.holes.len(),
            fidelity: horizon.fidelity,
        };
        let (time, generation, writes) = (results.now, results.generation, results.spans.writes);
        Self { time, generation, writes, end: window.end, footing, is_outdated: false }
    }
}

#[derive(Default)]
pub(super) struct Due {
    /// Those whose usage is read again as a whole.
    pub namespaces: BTreeSet<String>,
    /// Single ones of other namespaces, and then those of these.
    pub workloads: Vec<WorkloadId>,
    /// The namespaces in which something else has changed, and whether that outdates their advice.
    pub touched: Vec<(String, bool)>,
    pub most_searches: usize,
    /// How many of the workloads were due only for their newer usage.
    pub refreshed: usize,
    /// Whether something is left for a later generation.
    pub has_more: bool,
}

fn advised_in<'a>(inventory: &'a Inventory, namespace: &str) -> impl Iterator<Item = &'a Workload> + use<'a> {
    inventory.workloads.in_namespace(namespace).filter(|workload| !workload.labels.contains_key(BUFFER_LABEL))
}

impl Due {
    /// A command waits for every search. A server, which is `patient`, does not.
    pub fn everything(inventory: &Inventory, is_patient: bool) -> Self {
        let namespaces = inventory.workloads.namespaces().map(str::to_owned).collect();
        let most_searches = if is_patient { SEARCHES_AT_FIRST } else { usize::MAX };
        Self { namespaces, most_searches, ..Self::default() }.with_workloads_of_namespaces(inventory)
    }

    /// `touched` has the namespaces in which an object has changed since `earlier`. Those that are `steered` take up
    /// new usage at once.
    pub fn since(earlier: &Results, new: &Results, touched: &BTreeSet<String>, steered: &BTreeSet<String>) -> Self {
        let (before, inventory) = (&*earlier.inventory, &*new.inventory);
        if readable(before) != readable(inventory) {
            return Self::everything(inventory, true);
        }
        let mut due = Self::default();
        for namespace in touched {
            due.add_edits(namespace, before, inventory);
        }
        if before.largest_node != inventory.largest_node {
            due.touched.extend(earlier.namespaces.names().map(|name| (name.to_owned(), true)));
        }
        let edited = due.workloads.len() + due.namespaces.len();
        due.most_searches = SEARCHES_AT_ONCE.min(new.allowance.searches.max(0.0) as usize + edited);
        due.add_newer_usage(earlier, new, steered);

        let others = earlier.namespaces.iter().filter(|(name, _)| !touched.contains(*name));
        let awaiting = others.flat_map(|(_, namespace)| namespace.awaiting_search());
        let room = if due.refreshed == 0 { due.most_searches.saturating_sub(edited) } else { 0 };
        due.workloads.extend(awaiting.take(room).cloned());
        due.with_workloads_of_namespaces(inventory)
    }

    fn add_edits(&mut self, namespace: &str, before: &Inventory, inventory: &Inventory) {
        let ids = |inventory| advised_in(inventory, namespace).map(|workload| &workload.id);
        if !ids(before).eq(ids(inventory)) || !has_same_policies(before, inventory, namespace) {
            self.namespaces.insert(namespace.into());
            return;
        }
        let has_changed = |workload: &&Workload| {
            let old = &before.workloads[&workload.id];
            (!std::ptr::eq(old, *workload) && old != *workload)
                || !before.autoscalers_of(workload).eq(inventory.autoscalers_of(workload))
        };
        self.workloads.extend(advised_in(inventory, namespace).filter(has_changed).map(|one| one.id.clone()));
        // What a quota has in use moves with every pod.
        self.touched.push((namespace.into(), !before.quotas_in(namespace).eq(inventory.quotas_in(namespace))));
    }

    fn add_newer_usage(&mut self, earlier: &Results, new: &Results, steered: &BTreeSet<String>) {
        let outdated: BTreeSet<_> = self.touched.iter().filter(|(_, is_so)| *is_so).map(|(name, _)| &**name).collect();
        let mut waiting = Vec::new();
        for (name, namespace) in earlier.namespaces.iter().filter(|(name, _)| !self.namespaces.contains(*name)) {
            let (old, now) = (&namespace.reading, Reading::of(new, &new.horizon(name)));
            let has_aged = old.end != now.end || !(0..MAX_AGE_SECONDS).contains(&(now.time - old.time));
            let is_urgent = old.footing != now.footing || (has_aged && steered.contains(name));
            if is_urgent || has_aged || old.writes != now.writes || old.is_outdated || outdated.contains(name) {
                waiting.push((!is_urgent, old.generation, name, namespace.kept.len()));
            }
        }
        waiting.sort();
        for (can_wait, _, name, workloads) in waiting {
            if self.refreshed >= REFRESHED_AT_ONCE || (can_wait && self.refreshed as f64 >= new.allowance.workloads) {
                self.has_more = true;
                break;
            }
            self.refreshed += workloads;
            self.namespaces.insert(name.into());
        }
    }

    fn with_workloads_of_namespaces(mut self, inventory: &Inventory) -> Self {
        self.workloads.retain(|id| !self.namespaces.contains(&id.namespace));
        let all = self.namespaces.iter().flat_map(|namespace| advised_in(inventory, namespace));
        self.workloads.extend(all.map(|workload| workload.id.clone()));
        self
    }
}

/// Which kinds of object are known.
fn readable(inventory: &Inventory) -> [bool; 5] {
    let Inventory { nodes, autoscalers, limit_ranges, quotas, lacks_namespaces, .. } = inventory;
    [nodes.is_some(), autoscalers.is_some(), limit_ranges.is_some(), quotas.is_some(), !lacks_namespaces]
}

fn has_same_policies(before: &Inventory, now: &Inventory, namespace: &str) -> bool {
    let terms = |quota: &Quota| Quota { used: Default::default(), ..quota.clone() };
    before.quotas_in(namespace).map(terms).eq(now.quotas_in(namespace).map(terms))
        && before.limit_ranges_in(namespace).eq(now.limit_ranges_in(namespace))
        && before.pod_limit_ranges_in(namespace).eq(now.pod_limit_ranges_in(namespace))
}
