//! GPU Operator's ClusterPolicy.

parts! {
    pub struct ClusterPolicySpec {
        pub mig_manager: MigManager,
    }

    pub struct MigManager {
        pub enabled: Option<bool>,
        pub config: super::Reference,
    }

    pub struct ClusterPolicyStatus {
        pub namespace: Option<String>,
    }
}
