//! The parts of custom resources that Plimsoll reads. Built-in kinds have their types in `k8s-openapi`.
//!
//! A missing field gets its default, since the cache keeps only some fields and older CRDs have fewer.

/// Declares such parts, with Kubernetes' spelling of the names.
macro_rules! parts {
    ($($part:item)+) => {$(
        #[derive(Debug, Clone, Default, PartialEq, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $part
    )+};
}

pub mod buffers;
pub mod cluster_autoscaler;
pub mod gpu_operator;
pub mod karpenter;
pub mod slicers;
pub mod vpa;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use plimsoll_engine::inventory::Counts;
use plimsoll_engine::quantity;
use plimsoll_model::WorkloadId;

pub use crate::json::StatusCondition;
use crate::{Address, Kind};

pub type ResourceList = BTreeMap<String, Quantity>;

/// The quantities as numbers.
pub fn numbers(list: &ResourceList) -> Counts {
    list.iter().filter_map(|(name, value)| Some((name.clone(), quantity::parse(&value.0).ok()?))).collect()
}

parts! {
    /// Another object in the same namespace.
    pub struct Reference {
        pub api_version: String,
        pub api_group: String,
        pub kind: String,
        pub name: String,
    }

    /// What the spec of an HPA or a Scaler says of its target.
    pub struct Scaling {
        #[serde(alias = "scaleTargetRef")]
        pub target_ref: Reference,
        pub replicas: Option<u32>,
        pub min_replicas: Option<u32>,
    }

    /// Of the scale subresource, or of any controller of pods. The API leaves out a count of nought.
    pub struct Replicas {
        pub replicas: u32,
        pub ready_replicas: u32,
    }

    pub struct ScaleStatus {
        pub replicas: u32,
        pub selector: String,
    }
}

impl Reference {
    pub fn id(&self, namespace: &str) -> WorkloadId {
        WorkloadId::new(namespace, &self.kind, &self.name)
    }

    pub fn address(&self, namespace: &str) -> Address {
        let kind = Kind { api_version: self.api_version.clone().into(), kind: self.kind.clone().into() };
        Address { kind, namespace: namespace.into(), name: self.name.clone() }
    }

    pub fn names(&self, address: &Address) -> bool {
        self.kind == address.kind.kind && self.name == address.name
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {}", self.kind, self.name)
    }
}

impl StatusCondition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}
