//! The one inventory that all loops share. A watch event has its own namespace built again, and no other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_engine::inventory::{ByNamespace, Indexed, Inventory, Keyed, Workload};
use plimsoll_model::WorkloadId;

use crate::inventory::{build_namespaces, read_nodes, read_volumes};
use crate::{Kind, Revisions, Sections};

#[derive(Clone, Default)]
pub struct SharedInventory {
    pub inventory: Arc<Inventory>,
    /// Those of the cache as it shows it.
    revisions: Revisions,
    is_settled: bool,
    /// The revisions at which workloads were last found changed.
    changed_at: ByNamespace<BTreeMap<WorkloadId, u64>>,
}

pub fn build_inventory(sections: &Sections) -> Inventory {
    Arc::unwrap_or_clone(SharedInventory::default().rebuilt(sections, None, |_| ()).inventory)
}

impl SharedInventory {
    pub fn revision(&self) -> u64 {
        self.revisions.latest()
    }

    pub fn revisions(&self) -> &Revisions {
        &self.revisions
    }

    /// Whether it, its template, its autoscaler or a pod may have changed. True of whatever is not a workload now.
    pub fn has_changed_since(&self, id: &WorkloadId, revision: u64) -> bool {
        let changed_at = self.changed_at.get(&id.namespace).and_then(|all| all.get(id)).copied();
        changed_at.unwrap_or(self.revisions.of_everything()) > revision || !self.inventory.workloads.contains_key(id)
    }

    /// The same revision, with what the cache does not say filled in.
    pub fn with(self, inventory: Arc<Inventory>) -> Self {
        Self { inventory, ..self }
    }

    /// As `sections` has it, or newer. `complete` fills in what the cache does not say of each workload that is built.
    pub fn updated(&self, sections: &Sections, complete: impl Fn(&mut Workload)) -> Self {
        let revision = sections.revisions().latest();
        if revision == self.revision() || (revision < self.revision() && self.is_settled) {
            return self.clone();
        }
        let touched = sections.revisions().namespaces_since(self.revision()).filter(|_| revision > self.revision());
        self.rebuilt(sections, touched, complete)
    }

    /// Without `touched`, all of it. Even then it goes by namespace, and shares the workloads that come out the same.
    fn rebuilt(
        &self,
        sections: &Sections,
        touched: Option<BTreeSet<String>>,
        complete: impl Fn(&mut Workload),
    ) -> Self {
        let revisions = sections.revisions();
        let mut updated = Self { revisions: revisions.clone(), is_settled: sections.is_settled(), ..self.clone() };
        let inventory = Arc::make_mut(&mut updated.inventory);
        let is_whole = touched.is_none();
        let namespaces = touched.unwrap_or_else(|| {
            let workloads = std::mem::take(&mut inventory.workloads);
            *inventory = Inventory { workloads, ..build_namespaces(&sections.within(&BTreeSet::new())) };
            sections.namespaces().chain(inventory.workloads.namespaces()).map(str::to_owned).collect()
        });
        let has_changed =
            |kinds: [Kind; 2]| is_whole || kinds.iter().any(|kind| revisions.of_kind(kind) > self.revision());
        if has_changed([Kind::NODE, Kind::CSI_NODE]) {
            read_nodes(sections, inventory);
        }
        if has_changed([Kind::VOLUME, Kind::CLAIM]) {
            read_volumes(sections, inventory);
        }
        if is_whole {
            updated.changed_at = ByNamespace::default();
        }
        for namespace in namespaces {
            let mut part = build_namespaces(&sections.within(&[namespace.clone()].into()));
            part.workloads.values_mut().for_each(&complete);
            let changed = replace(inventory, &namespace, &part);
            if !is_whole {
                let changed_at = updated.changed_at.or_default(&namespace);
                changed_at.retain(|id, _| part.workloads.contains_key(id));
                changed_at.extend(changed.into_iter().map(|id| (id, revisions.latest())));
            }
        }
        updated
    }
}

/// Puts `part` in the place of the namespace, and returns the workloads that it has changed.
fn replace(inventory: &mut Inventory, namespace: &str, part: &Inventory) -> Vec<WorkloadId> {
    let before = inventory.workloads.in_namespace(namespace).map(|old| old.id.clone());
    for id in Vec::from_iter(before.filter(|id| !part.workloads.contains_key(id))) {
        inventory.workloads.remove(&id);
    }
    let mut changed = Vec::new();
    for (id, workload) in part.workloads.iter() {
        let is_edited = inventory.workloads.get(id) != Some(workload);
        if is_edited || !inventory.autoscalers_of(workload).eq(part.autoscalers_of(workload)) {
            changed.push(id.clone());
        }
        if is_edited {
            inventory.workloads.insert(id.clone(), workload.clone());
        }
    }
    inventory.owners.replace(namespace, &part.owners);
    inventory.pod_limit_ranges.replace(namespace, &part.pod_limit_ranges);
    replace_policies(&mut inventory.autoscalers, namespace, &part.autoscalers);
    replace_policies(&mut inventory.limit_ranges, namespace, &part.limit_ranges);
    replace_policies(&mut inventory.quotas, namespace, &part.quotas);
    replace_policies(&mut inventory.budgets, namespace, &part.budgets);
    changed
}

/// Whether a kind can be read changes only with a new listing, after which everything is built again.
fn replace_policies<T: Keyed>(old: &mut Option<Indexed<T>>, namespace: &str, new: &Option<Indexed<T>>) {
    if let Some((old, new)) = old.as_mut().zip(new.as_ref()) {
        old.replace(namespace, new);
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
            let mut whole = build_namespaces(&cache.read());
            read_nodes(&cache.read(), &mut whole);
            assert_eq!(spelled(&shared.inventory), spelled(&whole));
        }
    }

    #[test]
    fn a_new_listing_touches_only_the_namespaces_that_differ() {
        let cache = empty_cache();
        let list = |objects: &[(&str, u32)]| {
            let kind = Kind::DEPLOYMENT;
            let listed = objects.iter().map(|&(namespace, size)| object(&kind, namespace, "web", size));
            let listed = listed.map(|object| Trimmed::new(&kind, &object)).collect();
            cache.replace(&SectionKey { kind, namespace: None }, listed);
            cache.read().revisions().latest()
        };
        let before = list(&[("gone", 1), ("grown", 1), ("same", 1)]);
        list(&[("grown", 2), ("new", 1), ("same", 1)]);
        let touched = cache.read().revisions().namespaces_since(before).unwrap();
        assert_eq!(Vec::from_iter(&touched), ["gone", "grown", "new"]);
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
