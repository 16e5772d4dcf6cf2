//! Lists of policies that are looked up by their namespace or target, and not by a scan.

use plimsoll_model::WorkloadId;

use super::{Autoscaler, ByNamespace, DisruptionBudget, LimitRange, Quota};

pub trait Keyed: Clone {
    fn namespace(&self) -> &str;

    /// Those of a namespace are sorted by it, and otherwise keep their order.
    fn target(&self) -> Option<&WorkloadId> {
        None
    }
}

#[derive(Debug, Clone)]
pub struct Indexed<T>(ByNamespace<Vec<T>>);

impl<T: Keyed> Indexed<T> {
    pub fn of(&self, namespace: &str) -> &[T] {
        self.0.get(namespace).map_or(&[], Vec::as_slice)
    }

    pub fn aimed_at(&self, target: &WorkloadId) -> &[T] {
        let all = self.of(&target.namespace);
        let start = all.partition_point(|item| item.target() < Some(target));
        let length = all[start..].partition_point(|item| item.target() == Some(target));
        &all[start..start + length]
    }

    pub fn iter(&self) -> <&Self as IntoIterator>::IntoIter {
        self.into_iter()
    }

    /// Takes over what `new` has in the namespace.
    pub fn replace(&mut self, namespace: &str, new: &Self) {
        self.0.share(namespace, &new.0);
    }
}

impl<T> Default for Indexed<T> {
    fn default() -> Self {
        Self(ByNamespace::default())
    }
}

impl<T: Keyed> From<Vec<T>> for Indexed<T> {
    fn from(mut items: Vec<T>) -> Self {
        items.sort_by(|a, b| (a.namespace(), a.target()).cmp(&(b.namespace(), b.target())));
        let mut all = ByNamespace::default();
        for neighbours in items.chunk_by(|a, b| a.namespace() == b.namespace()) {
            all.insert(neighbours[0].namespace(), neighbours.to_vec());
        }
        Self(all)
    }
}

impl<T: Keyed> FromIterator<T> for Indexed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

/// Tests edit a policy in place, and leave its namespace and target alone.
#[cfg(test)]
impl<T: Keyed> Indexed<T> {
    pub fn first_mut(&mut self) -> &mut T {
        self.0.values_mut().flatten().next().unwrap()
    }
}

impl<'a, T: Keyed> IntoIterator for &'a Indexed<T> {
    type Item = &'a T;
    type IntoIter = std::vec::IntoIter<&'a T>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(self.0.values().flatten()).into_iter()
    }
}

impl Keyed for Autoscaler {
    fn namespace(&self) -> &str {
        &self.target.namespace
    }

    fn target(&self) -> Option<&WorkloadId> {
        Some(&self.target)
    }
}

macro_rules! keyed_by_namespace {
    ($($policy:ty),+) => {$(
        impl Keyed for $policy {
            fn namespace(&self) -> &str {
                &self.namespace
            }
        }
    )+};
}
keyed_by_namespace!(LimitRange, Quota, DisruptionBudget);
