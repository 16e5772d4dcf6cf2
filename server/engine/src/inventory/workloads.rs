//! All workloads by their id. A copy shares each workload until it is edited.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use plimsoll_model::WorkloadId;

use super::Workload;

#[derive(Debug, Clone, Default)]
pub struct Workloads(BTreeMap<WorkloadId, Arc<Workload>>);

impl Workloads {
    pub fn get(&self, id: &WorkloadId) -> Option<&Workload> {
        self.0.get(id).map(Arc::as_ref)
    }

    pub fn get_mut(&mut self, id: &WorkloadId) -> Option<&mut Workload> {
        self.0.get_mut(id).map(Arc::make_mut)
    }

    pub fn contains_key(&self, id: &WorkloadId) -> bool {
        self.0.contains_key(id)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &WorkloadId> + Clone {
        self.0.keys()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Workload> + Clone {
        self.0.values().map(Arc::as_ref)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Workload> {
        self.0.values_mut().map(Arc::make_mut)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&WorkloadId, &Workload)> + Clone {
        self.0.iter().map(|(id, workload)| (id, workload.as_ref()))
    }

    pub fn range(
        &self,
        from: std::ops::RangeFrom<WorkloadId>,
    ) -> impl Iterator<Item = (&WorkloadId, &Workload)> + Clone {
        self.0.range(from).map(|(id, workload)| (id, workload.as_ref()))
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Workload> {
        let onwards = self.range(WorkloadId::new(namespace, "", "")..);
        onwards.take_while(move |(id, _)| id.namespace == namespace).map(|(_, workload)| workload)
    }

    pub fn insert(&mut self, id: WorkloadId, workload: Workload) {
        self.0.insert(id, Arc::new(workload));
    }

    pub fn remove(&mut self, id: &WorkloadId) {
        self.0.remove(id);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&WorkloadId, &mut Workload) -> bool) {
        self.0.retain(|id, workload| keep(id, Arc::make_mut(workload)));
    }
}

impl Index<&WorkloadId> for Workloads {
    type Output = Workload;

    fn index(&self, id: &WorkloadId) -> &Workload {
        &self.0[id]
    }
}

impl Extend<(WorkloadId, Workload)> for Workloads {
    fn extend<I: IntoIterator<Item = (WorkloadId, Workload)>>(&mut self, workloads: I) {
        self.0.extend(Self::from_iter(workloads).0);
    }
}

impl FromIterator<(WorkloadId, Workload)> for Workloads {
    fn from_iter<I: IntoIterator<Item = (WorkloadId, Workload)>>(workloads: I) -> Self {
        Self(workloads.into_iter().map(|(id, workload)| (id, Arc::new(workload))).collect())
    }
}

impl<const N: usize> From<[(WorkloadId, Workload); N]> for Workloads {
    fn from(workloads: [(WorkloadId, Workload); N]) -> Self {
        workloads.into_iter().collect()
    }
}
