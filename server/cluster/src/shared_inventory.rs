//! The one inventory that all loops share. A watch event has its own namespace built again, and no other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_engine::inventory::{Indexed, Inventory, Keyed, Workload};
use plimsoll_model::WorkloadId;

use crate::inventory::{build_inventory, build_namespaces, read_nodes, read_volumes};
use crate::{Kind, Sections};

#[derive(Clone, Default)]
pub struct SharedInventory {
    pub inventory: Arc<Inventory>,
    /// The cache's revision that it shows.
    revision: u64,
    /// The revision at which it was last built whole, and those at which workloads were found changed since.
    built_at: u64,
    changed_at: Arc<BTreeMap<WorkloadId, u64>>,
}

impl SharedInventory {
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Whether it, its template, its autoscaler or a pod may have changed. True of whatever is not a workload now.
    pub fn has_changed_since(&self, id: &WorkloadId, revision: u64) -> bool {
        let changed_at = self.changed_at.get(id).copied().unwrap_or(self.built_at);
        changed_at > revision || !self.inventory.workloads.contains_key(id)
    }

    /// The same revision, with what the cache does not say filled in.
    pub fn with(self, inventory: Arc<Inventory>) -> Self {
        Self { inventory, ..self }
    }

    /// As `sections` has it. `complete` fills in what the cache does not say of each workload that is built.
    pub fn updated(&self, sections: &Sections, complete: impl Fn(&mut Workload)) -> Self {
        let revisions = sections.revisions();
        let revision = revisions.latest();
        if revision == self.revision {
            return self.clone();
        }
        let Some(namespaces) = revisions.namespaces_since(self.revision).filter(|_| revision > self.revision) else {
            let mut inventory = build_inventory(sections);
            inventory.workloads.values_mut().for_each(complete);
            return Self { inventory: Arc::new(inventory), revision, built_at: revision, changed_at: Arc::default() };
        };

        let mut updated = Self { revision, ..self.clone() };
        let has_changed = |kinds: [Kind; 2]| kinds.iter().any(|kind| revisions.of_kind(kind) > self.revision);
        if has_changed([Kind::NODE, Kind::CSI_NODE]) {
            read_nodes(sections, Arc::make_mut(&mut updated.inventory));
        }
        if has_changed([Kind::VOLUME, Kind::CLAIM]) {
            read_volumes(sections, Arc::make_mut(&mut updated.inventory));
        }
        let mut part = build_namespaces(&sections.within(&namespaces));
        part.workloads.values_mut().for_each(complete);
        updated.replace(&namespaces, part);
        updated
    }

    fn replace(&mut self, namespaces: &BTreeSet<String>, part: Inventory) {
        let inventory = Arc::make_mut(&mut self.inventory);
        let changed_at = Arc::make_mut(&mut self.changed_at);
        let before = namespaces.iter().flat_map(|namespace| inventory.workloads.in_namespace(namespace));
        let gone: Vec<_> =
            before.filter(|old| !part.workloads.contains_key(&old.id)).map(|old| old.id.clone()).collect();
        for id in gone {
            inventory.workloads.remove(&id);
            changed_at.remove(&id);
        }
        for (id, workload) in part.workloads.iter() {
            let is_rescaled = !inventory.autoscalers_of(workload).eq(part.autoscalers_of(workload));
            if is_rescaled || inventory.workloads.get(id) != Some(workload) {
                inventory.workloads.insert(id.clone(), workload.clone());
                changed_at.insert(id.clone(), self.revision);
            }
        }
        let is_replaced = |namespace: &str| namespaces.contains(namespace);
        inventory.owners.replace(is_replaced, part.owners);
        inventory.pod_limit_ranges.replace(is_replaced, part.pod_limit_ranges);
        replace_policies(&mut inventory.autoscalers, is_replaced, part.autoscalers);
        replace_policies(&mut inventory.limit_ranges, is_replaced, part.limit_ranges);
        replace_policies(&mut inventory.quotas, is_replaced, part.quotas);
        replace_policies(&mut inventory.budgets, is_replaced, part.budgets);
    }
}

/// Whether a kind can be read changes only with a new listing, after which everything is built again.
fn replace_policies<T: Keyed>(
    old: &mut Option<Indexed<T>>,
    is_replaced: impl Fn(&str) -> bool,
    new: Option<Indexed<T>>,
) {
    if let Some((old, new)) = old.as_mut().zip(new) {
        old.replace(is_replaced, new);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{ObjectCache, SectionKey, Trimmed};

    const KINDS: [Kind; 7] =
        [Kind::DEPLOYMENT, Kind::POD, Kind::HPA, Kind::LIMIT_RANGE, Kind::QUOTA, Kind::PDB, Kind::NODE];

    fn object(kind: &Kind, namespace: &str, name: &str, size: u32) -> Value {
        let cpu = json!({"cpu": size.to_string()});
        let pod_spec = json!({"containers": [{"name": "app"}]});
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "controller": true});
        let spec = match &*kind.kind {
            "Deployment" => json!({"replicas": size, "template": {"spec": pod_spec}}),
            "Pod" => json!({"nodeName": size.to_string(), "containers": [{"name": "app"}]}),
            "HorizontalPodAutoscaler" => json!({"scaleTargetRef": target, "maxReplicas": size}),
            "LimitRange" => {
                json!({"limits": [{"type": "Container", "defaultRequest": cpu}, {"type": "Pod", "max": cpu}]})
            }
            _ => json!({"hard": cpu, "selector": {}}),
        };
        let namespace = if *kind == Kind::NODE { "" } else { namespace };
        let owners: Vec<_> = [target].into_iter().filter(|_| *kind == Kind::POD).collect();
        json!({
            "apiVersion": kind.api_version, "kind": kind.kind, "spec": spec,
            "metadata": {"namespace": namespace, "name": name, "ownerReferences": owners},
            "status": {"allocatable": cpu, "disruptionsAllowed": size},
        })
    }

    fn empty_cache() -> ObjectCache {
        let cache = ObjectCache::default();
        for kind in KINDS {
            cache.replace(&SectionKey { kind, namespace: None }, Vec::new());
        }
        cache
    }

    fn put(cache: &ObjectCache, object: &Value) {
        let kind = Kind::of(object);
        cache.put(&SectionKey { kind: kind.clone(), namespace: None }, Trimmed::new(&kind, object));
    }

    /// Owners lie in a hash map, and show in the workloads.
    fn spelled(inventory: &Inventory) -> String {
        format!("{:?}", Inventory { owners: Default::default(), ..inventory.clone() })
    }

    #[test]
    fn after_any_events_it_is_what_a_whole_build_gives() {
        let mut random = fastrand::Rng::with_seed(7);
        let cache = empty_cache();
        let mut shared = SharedInventory::default();
        for _ in 0..300 {
            for _ in 0..random.usize(1..4) {
                let kind = KINDS[random.usize(..KINDS.len())].clone();
                let namespace = ["a", "a-b", "b"][random.usize(..3)];
                let object = object(&kind, namespace, ["api", "web"][random.usize(..2)], random.u32(1..4));
                match random.usize(..3) {
                    0 => {
                        cache.remove(&SectionKey { kind: kind.clone(), namespace: None }, Trimmed::new(&kind, &object))
                    }
                    _ => put(&cache, &object),
                }
            }
            shared = shared.updated(&cache.read(), |_| ());
            assert_eq!(spelled(&shared.inventory), spelled(&build_inventory(&cache.read())));
        }
    }

    #[test]
    fn a_new_pod_changes_its_own_workload_and_builds_no_other_namespace() {
        let cache = empty_cache();
        let workloads = [("a", "api"), ("a", "web"), ("b", "web")];
        for (namespace, name) in workloads {
            put(&cache, &object(&Kind::DEPLOYMENT, namespace, name, 1));
        }
        let before = SharedInventory::default().updated(&cache.read(), |_| ());
        put(&cache, &object(&Kind::POD, "a", "web", 1));
        let after = before.updated(&cache.read(), |workload| assert_eq!(workload.id.namespace, "a"));
        let has_changed = |(namespace, name)| {
            after.has_changed_since(&WorkloadId::new(namespace, "Deployment", name), before.revision())
        };
        assert_eq!(workloads.map(has_changed), [false, true, false]);
    }
}
