//! A pod's rules about where it runs, as the API spells them.

use serde::Deserialize;

use super::{Labels, Node, Requirement, Selector};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Placement {
    pub nodes: NodeRules,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    /// Preferred pod affinity, and with a negative weight anti-affinity.
    pub leanings: Vec<(i32, PodTerm)>,
    pub spreads: Vec<Spread>,
    /// As in `TCP/443`.
    pub host_ports: Vec<String>,
    /// The names of its PersistentVolumeClaims.
    pub claims: Vec<String>,
    /// Its volumes that get a claim of their own, named after the pod.
    pub ephemeral_volumes: Vec<String>,
    /// A rule that the simulator cannot follow.
    pub unmodelled: Option<String>,
}

/// The rules that look at a node's labels and taints alone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    pub selector: Labels,
    /// Required node affinity. Any one term is enough, and no terms allow every node.
    pub terms: Vec<NodeTerm>,
    pub preferred: Vec<Preference>,
    pub tolerations: Vec<Toleration>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Vec<Requirement>,
    /// Only `metadata.name` can be named.
    pub match_fields: Vec<Requirement>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct Preference {
    pub weight: i32,
    pub preference: NodeTerm,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    /// `None` matches no pod.
    pub label_selector: Option<Selector>,
    pub topology_key: String,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    pub max_skew: usize,
    pub topology_key: String,
    pub when_unsatisfiable: String,
    pub label_selector: Option<Selector>,
    pub min_domains: usize,
    pub node_affinity_policy: String,
    pub node_taints_policy: String,
    pub match_label_keys: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

impl Spread {
    pub fn is_required(&self) -> bool {
        self.when_unsatisfiable != "ScheduleAnyway"
    }
}

impl PodTerm {
    pub fn crosses_namespaces(&self) -> bool {
        !self.namespaces.is_empty() || self.namespace_selector.is_some()
    }
}

impl NodeTerm {
    fn matches(&self, name: &str, node: &Node) -> bool {
        *self != Self::default()
            && self.match_expressions.iter().all(|requirement| requirement.is_met(&node.labels))
            && self.match_fields.iter().all(|requirement| requirement.accepts(Some(name)))
    }

    pub fn any_allows(terms: &[Self], name: &str, node: &Node) -> bool {
        terms.is_empty() || terms.iter().any(|term| term.matches(name, node))
    }
}

impl NodeRules {
    pub fn allows(&self, name: &str, node: &Node) -> bool {
        self.selects(name, node) && self.tolerates(node)
    }

    pub fn selects(&self, name: &str, node: &Node) -> bool {
        self.selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && NodeTerm::any_allows(&self.terms, name, node)
    }

    pub fn tolerates(&self, node: &Node) -> bool {
        self.untolerated(node).all(|taint| taint.effect == "PreferNoSchedule")
    }

    /// The weights of the preferences that the node meets, less a hundred for each taint that asks to be avoided.
    pub fn liking(&self, name: &str, node: &Node) -> i32 {
        let met = self.preferred.iter().filter(|preference| preference.preference.matches(name, node));
        met.map(|preference| preference.weight).sum::<i32>() - 100 * self.untolerated(node).count() as i32
    }

    /// The node labels that it requires something of.
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.selector
            .keys()
            .chain(self.terms.iter().flat_map(|term| &term.match_expressions).map(|requirement| &requirement.key))
    }

    fn untolerated<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
        let tolerates = |toleration: &Toleration, taint: &Taint| {
            (toleration.effect.is_empty() || toleration.effect == taint.effect)
                && (toleration.key.is_empty() || toleration.key == taint.key)
                && (toleration.operator == "Exists" || toleration.value == taint.value)
        };
        node.taints.iter().filter(move |taint| !self.tolerations.iter().any(|toleration| tolerates(toleration, taint)))
    }
}

impl Placement {
    pub fn crosses_namespaces(&self) -> bool {
        let preferred = self.leanings.iter().map(|(_, term)| term);
        self.affinity.iter().chain(&self.anti_affinity).chain(preferred).any(PodTerm::crosses_namespaces)
    }
}
