//! What a rendering gives, and the proof that an edit changed only what it was meant to.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use plimsoll_cluster::Json;
use plimsoll_model::WorkloadId;
use serde_json::{Value, json};

use crate::place::{self, NESTED_KEY, Place};
use crate::yaml;

/// A value that a place should have. Null is none.
pub type Goal = (Place, Value);

#[derive(Default)]
pub struct Objects {
    /// The namespace is empty where an object names none. Only one of each should be there.
    by_id: BTreeMap<WorkloadId, Vec<Value>>,
}

/// The fields that differ from one rendering to the next, such as generated passwords.
pub type Noise = BTreeSet<(WorkloadId, String)>;

/// `1`, `"1"` and `1000m` are the same.
pub fn same(a: &Value, b: &Value) -> bool {
    a == b || a.quantity().is_some_and(|amount| Some(amount) == b.quantity())
}

/// Argo CD takes Helm's values as a string.
fn parse_nested_values(application: &mut Value) {
    let sources = 0..application["spec"]["sources"].items().len();
    for source in sources.map(|index| format!("sources/{index}")).chain(["source".into()]) {
        if let Some(values) = application.pointer_mut(&format!("/spec/{source}/helm/values"))
            && let Some(parsed) = values.as_str().and_then(|text| yaml::mapping(text).ok())
        {
            *values = json!({NESTED_KEY: parsed});
        }
    }
}

impl Objects {
    pub fn parse(text: &str, namespace: &str) -> Result<Self> {
        let mut objects = Self::default();
        for document in yaml::values(text)? {
            let listed = if document.kind() == "List" { document["items"].items().to_vec() } else { vec![document] };
            for mut object in listed.into_iter().filter(|object| !object.kind().is_empty()) {
                if object.kind() == "Application" {
                    parse_nested_values(&mut object);
                }
                let namespace = if object.namespace().is_empty() { namespace } else { object.namespace() };
                let id = WorkloadId::new(namespace, object.kind(), object.name());
                objects.by_id.entry(id).or_default().push(object);
            }
        }
        Ok(objects)
    }

    /// Those that are there once.
    pub fn iter(&self) -> impl Iterator<Item = (&WorkloadId, &Value)> {
        self.by_id.keys().filter_map(|id| Some((id, self.get(id)?)))
    }

    pub fn get(&self, id: &WorkloadId) -> Option<&Value> {
        self.by_id.get(id).filter(|all| all.len() == 1)?.first()
    }

    /// Under which id it has an object of the cluster.
    pub fn find(&self, live: &WorkloadId) -> Option<WorkloadId> {
        let anywhere = WorkloadId { namespace: String::new(), ..live.clone() };
        [live.clone(), anywhere].into_iter().find(|id| self.by_id.contains_key(id))
    }

    pub fn has(&self, id: &WorkloadId, (place, value): &Goal) -> bool {
        // A null that is left in a list of resources would be read as nought.
        self.get(id).is_some_and(|object| match place::get(object, place) {
            Some(there) => !there.is_null() && same(there, value),
            None => value.is_null(),
        })
    }

    pub fn differences(&self, other: &Self) -> Noise {
        let ids: BTreeSet<_> = self.by_id.keys().chain(other.by_id.keys()).collect();
        let mut differences = Noise::new();
        for id in ids.into_iter().filter(|id| self.by_id.get(id) != other.by_id.get(id)) {
            let patch = json_patch::diff(&json!(self.by_id.get(id)), &json!(other.by_id.get(id)));
            differences.extend(patch.iter().map(|operation| (id.clone(), operation.path().to_string())));
        }
        differences
    }

    /// Whether `after` differs from these in nothing but goals that it meets.
    pub fn leads_only_to(&self, after: &Self, id: &WorkloadId, goals: &[Goal], noise: &Noise) -> bool {
        let (Some(mut expected), Some(object)) = (self.get(id).cloned(), after.get(id)) else { return false };
        let mut found = object.clone();
        for (place, _) in goals.iter().filter(|goal| after.has(id, goal)) {
            match place::get(object, place) {
                Some(spelled) => _ = place::put(&mut expected, place, spelled),
                None => [&mut expected, &mut found].into_iter().for_each(|side| place::clear(side, place)),
            }
        }
        let [expected, found] = [expected, found].map(|object| Self { by_id: [(id.clone(), vec![object])].into() });
        let of_others = self.differences(after).into_iter().filter(|(other, _)| other != id);
        // An object with a generated name is another one each time.
        let is_renamed = |kind: &str| noise.iter().any(|(other, path)| other.kind == kind && path.is_empty());
        let is_noise = |difference: (WorkloadId, String)| {
            noise.contains(&difference) || (difference.1.is_empty() && is_renamed(&difference.0.kind))
        };
        of_others.chain(expected.differences(&found)).all(is_noise)
    }
}
