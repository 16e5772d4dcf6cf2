//! What a workload's resources were, as far as its ReplicaSets, its pods and Plimsoll's own changes still tell.

use std::collections::BTreeMap;
use std::ops::Range;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Container;
use plimsoll_changes::{changes_of, in_states};
use plimsoll_cluster::{Address, Json, Kind};
use plimsoll_common::clock;
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_engine::review::resources_of;
use plimsoll_engine::time::{Slot, slot_start};
use plimsoll_model::{ChangeState, Field, Quantities, Resources, WorkloadId};
use plimsoll_usage::Instance;

/// Times are in Unix seconds.
#[derive(Default)]
pub struct Past {
    /// When a ReplicaSet was made.
    pub rollouts: Vec<i64>,
    /// When a change of Plimsoll's was written.
    pub changes: Vec<i64>,
    /// By container, the values that it is known to have got at each time.
    values: BTreeMap<String, BTreeMap<i64, Resources>>,
}

fn quantities(container: &Container) -> Quantities {
    let quantity = |field: Field| {
        let (side, resource) = field.path();
        let resources = container.resources.as_ref()?;
        let list = if side == "limits" { &resources.limits } else { &resources.requests };
        Some((field, list.as_ref()?.get(resource)?.0.clone()))
    };
    Field::ALL.iter().copied().filter_map(quantity).collect()
}

impl Past {
    pub async fn of(instance: &Instance, inventory: &Inventory, workload: &Workload) -> anyhow::Result<Self> {
        let id = &workload.id;
        let mut past = Self::default();
        let admitted = |quantities: &Quantities| inventory.admitted(&id.namespace, resources_of(quantities));

        let sections = instance.cache.read().clone();
        let owned = inventory.owners.controlled_by(id).filter(|child| child.kind == Kind::REPLICA_SET.kind);
        let address = |child: &WorkloadId| Address {
            kind: Kind::REPLICA_SET,
            namespace: child.namespace.clone(),
            name: child.name.clone(),
        };
        for object in owned.filter_map(|child| sections.object(&address(child))) {
            let ReplicaSet { metadata, spec, .. } = object.read();
            let Some(created) = metadata.creation_timestamp else { continue };
            past.rollouts.push(created.0.as_second());
            let pod = spec.and_then(|spec| spec.template?.spec).unwrap_or_default();
            for container in pod.containers.iter().chain(pod.init_containers.iter().flatten()) {
                past.note(&container.name, created.0.as_second(), admitted(&quantities(container)));
            }
        }

        past.rollouts.sort();

        // A copy's changes are made long after its usage ends.
        if instance.is_live() {
            let since = instance.now() - i64::from(instance.long_term_days) * clock::DAY_SECONDS;
            let changes =
                changes_of(&instance.store, std::slice::from_ref(id), &in_states(ChangeState::ALL).since(since))
                    .await?;
            for item in changes.iter().flat_map(|change| &change.items).filter(|item| item.workload == *id) {
                let Some(written_at) = item.written_at.as_ref().map(clock::seconds) else { continue };
                past.changes.push(written_at);
                for edit in item.edits() {
                    past.note(&edit.container, written_at, admitted(&edit.after));
                }
            }
        }

        // A rollback makes no new ReplicaSet, and shows only in its pods. VPA resizes pods after they are made.
        for pod in workload.active_pods().filter(|pod| !pod.is_sized_by_vpa) {
            for container in &pod.shape.containers {
                past.note(&container.name, pod.created, container.resources);
            }
        }
        Ok(past)
    }

    /// Only that of one change.
    pub fn of_change(written_at: Option<i64>) -> Self {
        Self { changes: written_at.into_iter().collect(), ..Self::default() }
    }

    fn note(&mut self, container: &str, at: i64, resources: Resources) {
        self.values.entry(container.into()).or_default().insert(at, resources);
    }

    /// Each value that held during `slots`, with the time from which it did.
    pub fn values_within(&self, container: &str, slots: &Range<Slot>) -> Vec<(i64, Resources)> {
        let Some(values) = self.values.get(container) else { return Vec::new() };
        let start = slot_start(slots.start);
        let held_at_first = values.range(..start).next_back();
        let later = values.range(start..slot_start(slots.end + 1));
        let mut steps: Vec<_> =
            held_at_first.into_iter().chain(later).map(|(&at, &resources)| (at, resources)).collect();
        steps.dedup_by_key(|(_, resources)| *resources);
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_starts_with_the_value_that_held_before_it() {
        let cores = |cores| Resources { cpu_request_cores: Some(cores), ..Resources::default() };
        let mut past = Past::default();
        for (slot, request) in [(1, 4.0), (5, 3.0), (12, 2.0), (13, 2.0), (40, 1.0)] {
            past.note("app", slot_start(slot), cores(request));
        }
        assert_eq!(past.values_within("app", &(10..20)), [(slot_start(5), cores(3.0)), (slot_start(12), cores(2.0))]);
        assert_eq!(past.values_within("sidecar", &(10..20)), []);
    }
}
