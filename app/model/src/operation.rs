//! Changes to whole objects and to nodes.

use serde_json::Value;

use crate::{Profile, Term, WhatIfQuery, records};

records! {
    /// One field of an object, by the names that lead to it. `[name]` picks a list's member by name. Null is "not set".
    pub struct FieldEdit {
        pub path: Vec<String>,
        pub before: Value,
        pub after: Value,
    }

    #[serde(tag = "verb", rename_all = "kebab-case")]
    #[cfg_attr(feature = "openapi", schema(as = Operation))]
    pub enum OperationView {
        Create {
            #[cfg_attr(feature = "openapi", schema(value_type = Object))]
            object: Value,
        },
        Edit {
            fields: Vec<FieldEdit>,
        },
        /// Only while it still holds what `object` does.
        Delete {
            #[cfg_attr(feature = "openapi", schema(value_type = Object))]
            object: Value,
        },
        /// Cordons the node and evicts its pods.
        Drain,
        /// Evicts the node's GPU pods, and has its mig-manager cut the cards anew.
        Partition { before: crate::NodeLayout, after: crate::NodeLayout },
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct DrainProposal {
        /// Empty takes every node that can go today.
        pub nodes: Vec<String>,
        /// How many nodes are drained at a time: 1 to 10, and 2 by default.
        pub wave_size: Option<usize>,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct QuotaProposal {
        /// Whether to take the values for after right-sizing.
        pub sized: bool,
        /// Whether to add the suggested LimitRange.
        pub limit_range: bool,
        pub term: Term,
        pub profile: Profile,
    }

    #[serde(rename_all = "snake_case", deny_unknown_fields)]
    pub enum NodePoolProposal {
        /// New values for any of `limits`, `requirements`, `disruption` and `expireAfter`. Null removes one.
        Settings(Value),
        /// The NodePool that this what-if generates for the pool.
        #[serde(deserialize_with = "crate::strict::one")]
        Generated(WhatIfQuery),
    }
}
