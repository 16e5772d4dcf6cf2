//! The YAML in Cluster Autoscaler's status ConfigMap, since 1.30.

parts! {
    pub struct AutoscalerStatus {
        pub autoscaler_status: Option<String>,
        pub message: String,
        pub time: String,
        pub cluster_wide: Scope,
        pub node_groups: Vec<Scope>,
    }

    /// The cluster, or one node group.
    pub struct Scope {
        pub name: String,
        pub health: Health,
        pub scale_up: Activity,
        pub scale_down: Activity,
    }

    pub struct Health {
        pub status: String,
        pub node_counts: NodeCounts,
        pub cloud_provider_target: u32,
        pub min_size: u32,
        pub max_size: u32,
    }

    pub struct NodeCounts {
        pub registered: Registered,
    }

    pub struct Registered {
        pub ready: Option<u32>,
    }

    pub struct Activity {
        pub status: String,
        pub backoff_info: Backoff,
    }

    pub struct Backoff {
        pub error_message: String,
    }
}
