//! The objects of InstaSlice and DAS.

use std::collections::BTreeMap;

use serde_json::Value;

parts! {
    /// Of an Instaslice or a NodeAccelerator.
    pub struct SlicedNodeSpec {
        /// These two are only in InstaSlice's form of 2024.
        #[serde(rename = "MigGPUUUID")]
        pub mig_gpu_uuid: Option<Value>,
        pub migplacement: Option<Value>,
        pub pod_allocation_requests: BTreeMap<String, AllocationRequest>,
    }

    pub struct SlicedNodeStatus {
        pub node_resources: NodeResources,
        pub pod_allocation_results: BTreeMap<String, AllocationResult>,
    }

    pub struct NodeResources {
        pub node_gpus: Vec<NodeGpu>,
    }

    pub struct NodeGpu {
        pub gpu_uuid: String,
    }

    /// The spec of DAS' AllocationClaim is both a request and a result.
    pub struct AllocationRequest {
        pub profile: String,
        pub pod_ref: PodReference,
    }

    pub struct PodReference {
        pub namespace: String,
        pub name: String,
    }

    pub struct AllocationResult {
        pub nodename: String,
        #[serde(rename = "gpuUUID")]
        pub gpu_uuid: String,
        pub mig_placement: MigPlacement,
        pub allocation_status: AllocationStatus,
    }

    pub struct MigPlacement {
        pub start: u32,
    }

    pub struct AllocationStatus {
        pub allocation_status_daemonset: String,
    }

    pub struct AllocationClaimStatus {
        pub state: String,
    }
}
