//! Which nodes a pod may run on, by the node's labels and taints.

use serde::Deserialize;

use super::{Labels, Node, Requirement};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Placement {
    pub node_selector: Labels,
    /// Required node affinity. Any one term is enough, and no terms allow every node.
    pub terms: Vec<NodeTerm>,
    pub tolerations: Vec<Toleration>,
    /// Whether a pod affinity term names other namespaces.
    pub crosses_namespaces: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    match_expressions: Vec<Requirement>,
    /// Only `metadata.name` can be named.
    match_fields: Vec<Requirement>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator == "Exists" || self.value == taint.value)
    }
}

impl Placement {
    pub fn allows(&self, name: &str, node: &Node) -> bool {
        let matches = |term: &NodeTerm| {
            *term != NodeTerm::default()
                && term.match_expressions.iter().all(|requirement| requirement.is_met(&node.labels))
                && term.match_fields.iter().all(|requirement| requirement.accepts(Some(name)))
        };
        let is_tolerated = |taint: &Taint| {
            taint.effect == "PreferNoSchedule" || self.tolerations.iter().any(|own| own.tolerates(taint))
        };
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && (self.terms.is_empty() || self.terms.iter().any(matches))
            && node.taints.iter().all(is_tolerated)
    }
}
