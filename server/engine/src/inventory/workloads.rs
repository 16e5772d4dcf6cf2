//! All workloads by their id. A copy shares each workload until it is edited.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use plimsoll_model::WorkloadId;

use super::{ByNamespace, Workload};

#[derive(Debug, Clone, Default)]
pub struct Workloads(ByNamespace<BTreeMap<WorkloadId, Arc<Workload>>>);

impl Workloads {
    pub fn get(&self, id: &WorkloadId) -> Option<&Workload> {
        self.0.get(&id.namespace)?.get(id).map(Arc::as_ref)
    }

    pub fn get_mut(&mut self, id: &WorkloadId) -> Option<&mut Workload> {
        self.0.get_mut(&id.namespace)?.get_mut(id).map(Arc::make_mut)
    }

    pub fn contains_key(&self, id: &WorkloadId) -> bool {
        self.get(id).is_some()
    }

    pub fn len(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.namespaces().next().is_none()
    }

    /// Those that have a workload.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.names()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &WorkloadId> + Clone {
        self.iter().map(|(id, _)| id)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Workload> + Clone {
        self.iter().map(|(_, workload)| workload)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Workload> {
        self.0.values_mut().flat_map(BTreeMap::values_mut).map(Arc::make_mut)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&WorkloadId, &Workload)> + Clone {
        self.0.values().flatten().map(|(id, workload)| (id, workload.as_ref()))
    }

    pub fn in_namespace<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Workload> + Clone + use<'a> {
        self.0.get(namespace).into_iter().flat_map(BTreeMap::values).map(Arc::as_ref)
    }

    pub fn insert(&mut self, id: WorkloadId, workload: Workload) {
        self.0.or_default(&id.namespace).insert(id, Arc::new(workload));
    }

    pub fn remove(&mut self, id: &WorkloadId) {
        let Some(neighbours) = self.0.get_mut(&id.namespace) else { return };
        neighbours.remove(id);
        if neighbours.is_empty() {
            self.0.remove(&id.namespace);
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&WorkloadId, &mut Workload) -> bool) {
        for id in Vec::from_iter(self.keys().cloned()) {
            if self.get_mut(&id).is_some_and(|workload| !keep(&id, workload)) {
                self.remove(&id);
            }
        }
    }
}

impl Index<&WorkloadId> for Workloads {
    type Output = Workload;

    fn index(&self, id: &WorkloadId) -> &Workload {
        self.get(id).expect("the workload exists")
    }
}

impl Extend<(WorkloadId, Workload)> for Workloads {
    fn extend<I: IntoIterator<Item = (WorkloadId, Workload)>>(&mut self, workloads: I) {
        for (id, workload) in workloads {
            self.insert(id, workload);
        }
    }
}

impl FromIterator<(WorkloadId, Workload)> for Workloads {
    fn from_iter<I: IntoIterator<Item = (WorkloadId, Workload)>>(workloads: I) -> Self {
        let mut all = Self::default();
        all.extend(workloads);
        all
    }
}

impl<const N: usize> From<[(WorkloadId, Workload); N]> for Workloads {
    fn from(workloads: [(WorkloadId, Workload); N]) -> Self {
        workloads.into_iter().collect()
    }
}
