//! VerticalPodAutoscalers.

use super::{Reference, ResourceList, StatusCondition};

parts! {
    pub struct VpaSpec {
        pub target_ref: Reference,
        pub update_policy: UpdatePolicy,
        pub recommenders: Vec<Reference>,
        pub resource_policy: ResourcePolicy,
    }

    pub struct UpdatePolicy {
        pub update_mode: Option<String>,
        pub min_replicas: Option<usize>,
    }

    pub struct ResourcePolicy {
        pub container_policies: Vec<ContainerPolicy>,
    }

    pub struct ContainerPolicy {
        pub container_name: String,
        pub mode: String,
        pub min_allowed: ResourceList,
        pub max_allowed: ResourceList,
        pub controlled_resources: Option<Vec<String>>,
        pub controlled_values: String,
        pub startup_boost: Option<serde_json::Value>,
    }

    pub struct VpaStatus {
        pub conditions: Vec<StatusCondition>,
        pub recommendation: Option<Recommendation>,
    }

    pub struct Recommendation {
        pub container_recommendations: Vec<ContainerRecommendation>,
    }

    pub struct ContainerRecommendation {
        pub container_name: String,
        pub target: ResourceList,
        pub lower_bound: Option<ResourceList>,
        pub upper_bound: Option<ResourceList>,
    }
}
