//! What a check of rendered manifests asks and finds.

use crate::{Profile, Term, WorkloadId, keyed_enum, records};

keyed_enum! {
    FindingKind {
        Risk = ("risk", "Below what the workload needs, or refused by the cluster"),
        Waste = ("waste", "A request far above the advice"),
        Unclear = ("unclear", "It could not be judged"),
        NoData = ("no-data", "There is too little usage to judge by"),
    }
}

pub const DEFAULT_WASTE_PERCENT: u8 = 50;

records! {
    #[serde(deny_unknown_fields)]
    pub struct ManifestCheck {
        /// Objects with a pod template. They share their quotas.
        #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
        pub objects: Vec<serde_json::Value>,
        #[serde(default)]
        pub term: Term,
        #[serde(default)]
        pub profile: Profile,
        /// A request is waste when over this share of it is beyond the advice. The default is 50.
        #[serde(default)]
        pub waste_percent: Option<u8>,
    }

    pub struct ManifestFinding {
        /// As the manifest names it.
        #[serde(flatten)]
        pub workload: WorkloadId,
        /// Empty where it is about the whole pod.
        pub container: String,
        pub verdict: FindingKind,
        pub message: String,
    }
}
