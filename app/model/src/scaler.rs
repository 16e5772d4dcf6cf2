//! Replica scaling that waits for hooks.

use crate::{Moment, Paged, records};

records! {
    pub struct ScalerEntry {
        pub at: Moment,
        pub reason: String,
        pub message: String,
    }

    pub struct ScalerRow {
        pub namespace: String,
        pub name: String,
        pub target: String,
        pub wanted: u32,
        pub running: Option<u32>,
        pub healthy: bool,
        /// Whether an operation is under way.
        pub busy: bool,
        /// The reason and message of its `Ready` condition.
        pub state: String,
        pub message: String,
        /// Says which install controls it, if another one does.
        pub other_owner: Option<String>,
        /// The oldest first.
        pub log: Vec<ScalerEntry>,
    }

    /// An HPA that scales its workload directly.
    pub struct Convertible {
        pub namespace: String,
        pub hpa: String,
        pub target: String,
    }

    pub struct ScalerList {
        /// Why Scalers do not work here, if they do not.
        pub missing: Option<String>,
        pub scalers: Paged<ScalerRow>,
        pub convertible: Vec<Convertible>,
    }

    #[serde(deny_unknown_fields)]
    pub struct Conversion {
        pub namespace: String,
        pub hpa: String,
        /// The Scaler's `spec.hooks`, or that as YAML text.
        #[serde(default)]
        #[cfg_attr(feature = "openapi", schema(value_type = Object))]
        pub hooks: serde_json::Value,
    }
}
