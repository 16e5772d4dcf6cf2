//! Lists of policies that are looked up by their namespace or target, and not by a scan.

use std::ops::Deref;

use plimsoll_model::WorkloadId;

use super::{Autoscaler, DisruptionBudget, LimitRange, Quota};

pub trait Keyed {
    type Key: Ord + ?Sized;

    fn key(&self) -> &Self::Key;
    fn namespace(&self) -> &str;
}

/// Sorted by key. Those of one key keep their order.
#[derive(Debug, Clone)]
pub struct Indexed<T>(Vec<T>);

impl<T: Keyed> Indexed<T> {
    pub fn of(&self, key: &T::Key) -> &[T] {
        let start = self.0.partition_point(|item| item.key() < key);
        let length = self.0[start..].partition_point(|item| item.key() == key);
        &self.0[start..start + length]
    }

    /// Puts `new` in the place of what is in the namespaces that `is_replaced` picks.
    pub fn replace(&mut self, is_replaced: impl Fn(&str) -> bool, new: Self) {
        let kept = self.0.drain(..).filter(|item| !is_replaced(item.namespace()));
        *self = kept.chain(new.0).collect();
    }
}

impl<T> Default for Indexed<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Keyed> From<Vec<T>> for Indexed<T> {
    fn from(mut items: Vec<T>) -> Self {
        items.sort_by(|a, b| a.key().cmp(b.key()));
        Self(items)
    }
}

impl<T: Keyed> FromIterator<T> for Indexed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T> Deref for Indexed<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

/// Tests edit a policy in place, and leave its key alone.
#[cfg(test)]
impl<T> std::ops::DerefMut for Indexed<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<'a, T> IntoIterator for &'a Indexed<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl Keyed for Autoscaler {
    type Key = WorkloadId;

    fn key(&self) -> &WorkloadId {
        &self.target
    }

    fn namespace(&self) -> &str {
        &self.target.namespace
    }
}

macro_rules! keyed_by_namespace {
    ($($policy:ty),+) => {$(
        impl Keyed for $policy {
            type Key = str;

            fn key(&self) -> &str {
                &self.namespace
            }

            fn namespace(&self) -> &str {
                &self.namespace
            }
        }
    )+};
}
keyed_by_namespace!(LimitRange, Quota, DisruptionBudget);
