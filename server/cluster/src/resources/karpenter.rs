//! Karpenter's NodePools, NodeClaims and NodeOverlays.

use plimsoll_engine::inventory::{Counts, Labels};
use serde_json::Value;

use super::{ResourceList, numbers};

parts! {
    pub struct NodePoolSpec {
        pub template: NodeClaimTemplate,
        pub limits: ResourceList,
        pub disruption: Disruption,
        pub weight: Option<i64>,
        /// Set for a static pool.
        pub replicas: Option<i64>,
    }

    pub struct NodeClaimTemplate {
        pub metadata: TemplateMetadata,
        pub spec: NodeClaimSpec,
    }

    pub struct TemplateMetadata {
        pub labels: Labels,
    }

    /// Its values are copied into other NodePools, so they stay whole.
    pub struct NodeClaimSpec {
        pub node_class_ref: Option<Value>,
        pub requirements: Vec<Value>,
    }

    pub struct Disruption {
        pub consolidation_policy: String,
        pub consolidate_after: String,
        pub budgets: Vec<Budget>,
    }

    pub struct Budget {
        pub nodes: String,
        pub reasons: Vec<String>,
        pub schedule: Option<String>,
    }

    /// One of `requirements`.
    pub struct NodeRequirement {
        pub key: String,
        pub operator: String,
        pub values: Vec<String>,
        pub min_values: Option<u64>,
    }

    pub struct NodePoolStatus {
        pub resources: ResourceList,
        pub nodes: Option<u32>,
    }

    pub struct NodeClaimStatus {
        pub node_name: Option<String>,
    }

    pub struct NodeOverlaySpec {
        pub requirements: Vec<plimsoll_engine::inventory::Requirement>,
        pub capacity: ResourceList,
    }
}

impl NodePoolStatus {
    /// By the names that limits have.
    pub fn used(&self) -> Counts {
        let mut used = numbers(&self.resources);
        used.extend(self.nodes.map(|nodes| ("nodes".into(), nodes.into())));
        used
    }
}
