//! A namespace's quotas, and what they should be.

use std::collections::BTreeMap;

use crate::{Allowance, Chart, Prices, Summary, keyed_enum, records};

keyed_enum! {
    /// The gravest first.
    QuotaConcern {
        Blocks = ("blocks", "Blocks scaling"),
        NearlyFull = ("nearly-full", "Nearly full"),
        TooLarge = ("too-large", "Far too large"),
        LeftOut = ("left-out", "Left out"),
        NotLowered = ("not-lowered", "Not lowered"),
    }
}

keyed_enum! {
    QuotaPart {
        Steady = ("steady", "Steady state"),
        HpaMaxima = ("hpa-maxima", "HPA maxima"),
        PastReplicas = ("past-replicas", "Past replicas"),
        Deleted = ("deleted-workloads", "Deleted workloads"),
        Surge = ("rollout-surge", "Rollout surge"),
        Stopping = ("stopping-pods", "Stopping pods"),
        Jobs = ("concurrent-jobs", "Concurrent Jobs"),
        Growth = ("growth", "Growth margin"),
    }
}

records! {
    pub struct QuotaWarning {
        pub concern: QuotaConcern,
        pub message: String,
    }

    /// One entry of `spec.hard`, in cores, bytes or a count.
    pub struct QuotaLine {
        pub entry: String,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, f64>))]
        pub parts: BTreeMap<QuotaPart, f64>,
        /// Their sum, rounded up.
        pub hard: f64,
        pub quantity: String,
    }

    /// What one ResourceQuota should hold.
    pub struct QuotaSuggestion {
        pub name: String,
        pub exists: bool,
        /// Whether it counts only some of the pods.
        pub scoped: bool,
        pub current: Vec<Allowance>,
        pub today: Vec<QuotaLine>,
        pub after_sizing: Vec<QuotaLine>,
    }

    pub struct QuotaAdvice {
        pub namespace: String,
        /// A ResourceQuota's `spec.hard` for all pods, as the workloads are now.
        pub hard: BTreeMap<String, String>,
        pub hard_after_sizing: BTreeMap<String, String>,
        pub quotas: Vec<QuotaSuggestion>,
        /// A LimitRange's `defaultRequest`, for each resource that has none yet.
        pub default_request: BTreeMap<String, String>,
        pub default_request_after_sizing: BTreeMap<String, String>,
        pub warnings: Vec<QuotaWarning>,
    }
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct NamespaceDetail {
    pub summary: Summary,
    pub prices: Prices,
    /// CPU and memory.
    pub charts: Vec<(String, Chart)>,
    /// Or why there is none.
    pub advice: Result<QuotaAdvice, String>,
}

impl QuotaLine {
    /// A value of this entry, for people.
    pub fn describe(entry: &str, value: f64) -> String {
        match entry.rsplit('.').next() {
            Some("cpu") => crate::format::cpu(value),
            Some("memory") => crate::format::bytes(value),
            _ => crate::format::decimal(value, 0),
        }
    }
}

impl Allowance {
    pub fn new(name: &str, used: f64, limit: Option<f64>) -> Self {
        let written = |amount| QuotaLine::describe(name, amount);
        let text = match limit {
            Some(limit) => format!("{} of {}", written(used), written(limit)),
            None => format!("{}, no limit", written(used)),
        };
        Self { name: name.into(), used, limit, text }
    }
}
