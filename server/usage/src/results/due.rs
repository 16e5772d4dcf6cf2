//! Which advice has to be worked out again. The rest is shared with the generation before.
//!
//! What changed in the cluster is assessed at once. New usage is taken up a few namespaces at a time, the oldest first,
//! so that an edit never waits for a whole large cluster, and two generations are never held whole.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::inventory::{BUFFER_LABEL, Inventory, Workload};
use plimsoll_engine::time::SLOT_SECONDS;
use plimsoll_model::WorkloadId;

use super::Results;

/// Advice ages even if nothing is collected. A little over a slot, so that a collection usually comes first.
pub(crate) const MAX_AGE_SECONDS: i64 = SLOT_SECONDS + 45;
/// No more namespaces are refreshed in a generation once they hold this many workloads.
const REFRESHED_AT_ONCE: usize = 250;

/// When a namespace's usage was last read.
#[derive(Clone, Copy)]
pub(super) struct ReadAt {
    pub time: i64,
    pub generation: u64,
    /// How many writes the store had had.
    pub writes: u64,
}

#[derive(Default)]
pub(super) struct Due {
    /// Those whose usage is read again as a whole.
    pub namespaces: BTreeSet<String>,
    /// Of those namespaces, and of others.
    pub workloads: Vec<WorkloadId>,
    /// Whether some namespaces are left for the next generation.
    pub has_more: bool,
}

fn is_advised_on(workload: &&Workload) -> bool {
    !workload.labels.contains_key(BUFFER_LABEL)
}

fn advised_in<'a>(inventory: &'a Inventory, namespace: &'a str) -> impl Iterator<Item = &'a Workload> {
    inventory.workloads.in_namespace(namespace).filter(is_advised_on)
}

impl Due {
    pub fn everything(inventory: &Inventory) -> Self {
        let workloads: Vec<_> = inventory.workloads.values().filter(is_advised_on).map(|one| one.id.clone()).collect();
        Self { namespaces: workloads.iter().map(|id| id.namespace.clone()).collect(), workloads, has_more: false }
    }

    /// `touched` has the namespaces in which any object has changed since `earlier`.
    pub fn since(earlier: &Results, touched: &BTreeSet<String>, new: &Results, at: ReadAt) -> Self {
        let (before, inventory) = (&*earlier.inventory, &*new.inventory);
        if before.largest_node != inventory.largest_node || earlier.accepted_holes != new.accepted_holes {
            return Self::everything(inventory);
        }
        let is_stale = |namespace: &str| {
            let is_current =
                |read: &ReadAt| read.writes == at.writes && (0..MAX_AGE_SECONDS).contains(&(at.time - read.time));
            !earlier.read_at.get(namespace).is_some_and(is_current)
                || earlier.spans.get(namespace) != new.spans.get(namespace)
        };
        let mut changed = BTreeMap::<&str, Vec<&Workload>>::new();
        let mut due = Self::default();
        for namespace in touched.iter().chain(earlier.snoozed.iter().map(|id| &id.namespace)) {
            let ids = |inventory| advised_in(inventory, namespace).map(|workload| &workload.id);
            if !ids(before).eq(ids(inventory)) || !has_same_policies(before, inventory, namespace) {
                due.namespaces.insert(namespace.clone());
                continue;
            }
            // A snooze is written into the assessment, and may have ended.
            let has_changed = |workload: &&Workload| {
                before.workloads[&workload.id] != **workload
                    || !before.autoscalers_of(workload).eq(inventory.autoscalers_of(workload))
                    || earlier.snoozed.contains(&workload.id)
            };
            let workloads: Vec<_> = advised_in(inventory, namespace).filter(has_changed).collect();
            // A workload that has just changed may have just been killed, so it gets the newest usage.
            if !workloads.is_empty() && is_stale(namespace) {
                due.namespaces.insert(namespace.clone());
            } else {
                changed.insert(namespace, workloads);
            }
        }

        let mut stale: Vec<_> = earlier.read_at.iter().filter(|(namespace, _)| is_stale(namespace)).collect();
        stale.sort_by_key(|(_, read)| read.generation);
        let mut refreshed = 0;
        for (namespace, _) in stale {
            if refreshed < REFRESHED_AT_ONCE {
                refreshed += advised_in(inventory, namespace).count();
                due.namespaces.insert(namespace.clone());
            }
            due.has_more |= !due.namespaces.contains(namespace);
        }
        changed.retain(|namespace, _| !due.namespaces.contains(*namespace));
        let of_namespaces = due.namespaces.iter().flat_map(|namespace| advised_in(inventory, namespace));
        due.workloads = of_namespaces.chain(changed.into_values().flatten()).map(|one| one.id.clone()).collect();
        due
    }
}

fn has_same_policies(before: &Inventory, now: &Inventory, namespace: &str) -> bool {
    before.quotas_in(namespace).eq(now.quotas_in(namespace))
        && before.limit_ranges_in(namespace).eq(now.limit_ranges_in(namespace))
        && before.pod_limit_ranges_in(namespace).eq(now.pod_limit_ranges_in(namespace))
}
