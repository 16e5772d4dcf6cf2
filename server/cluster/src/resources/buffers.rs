//! CapacityBuffers.

use super::{Reference, ResourceList};

parts! {
    pub struct BufferSpec {
        pub pod_template_ref: Option<Reference>,
        pub scalable_ref: Option<Reference>,
        pub provisioning_strategy: Option<String>,
        pub replicas: Option<usize>,
        pub percentage: Option<usize>,
        pub limits: ResourceList,
    }

    pub struct BufferStatus {
        pub replicas: Option<usize>,
    }
}
