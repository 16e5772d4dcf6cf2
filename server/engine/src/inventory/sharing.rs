//! Containers whose copies share their contents, so that a new generation costs only what has changed in it.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// A value that is copied when one of its holders edits it.
#[derive(Debug, Clone, Default)]
pub struct Shared<T>(Arc<T>);

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<K: Ord, V, const N: usize> From<[(K, V); N]> for Shared<BTreeMap<K, V>> {
    fn from(entries: [(K, V); N]) -> Self {
        entries.into_iter().collect()
    }
}

impl<K: Ord, V> FromIterator<(K, V)> for Shared<BTreeMap<K, V>> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        BTreeMap::from_iter(entries).into()
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone> DerefMut for Shared<T> {
    fn deref_mut(&mut self) -> &mut T {
        Arc::make_mut(&mut self.0)
    }
}

impl<'a, K, V> IntoIterator for &'a Shared<BTreeMap<K, V>> {
    type Item = (&'a K, &'a V);
    type IntoIter = std::collections::btree_map::Iter<'a, K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

/// A value for each namespace. An edit copies that namespace's alone.
#[derive(Debug, Clone)]
pub struct ByNamespace<T>(BTreeMap<Arc<str>, Arc<T>>);

impl<T> Default for ByNamespace<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> ByNamespace<T> {
    pub fn get(&self, namespace: &str) -> Option<&T> {
        self.0.get(namespace).map(Arc::as_ref)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &T)> + Clone {
        self.0.iter().map(|(namespace, value)| (&**namespace, &**value))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.keys().map(Arc::as_ref)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &T> + Clone {
        self.0.values().map(Arc::as_ref)
    }

    pub fn insert(&mut self, namespace: &str, value: T) {
        self.0.insert(namespace.into(), Arc::new(value));
    }

    pub fn remove(&mut self, namespace: &str) {
        self.0.remove(namespace);
    }

    /// Takes over what `other` has for the namespace, which may be nothing.
    pub fn share(&mut self, namespace: &str, other: &Self) {
        match other.0.get_key_value(namespace) {
            Some((name, value)) => _ = self.0.insert(name.clone(), value.clone()),
            None => self.remove(namespace),
        }
    }
}

impl<T: Clone> ByNamespace<T> {
    pub fn get_mut(&mut self, namespace: &str) -> Option<&mut T> {
        self.0.get_mut(namespace).map(Arc::make_mut)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut().map(Arc::make_mut)
    }

    pub fn or_default(&mut self, namespace: &str) -> &mut T
    where
        T: Default,
    {
        Arc::make_mut(self.0.entry(namespace.into()).or_default())
    }
}
