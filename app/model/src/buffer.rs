//! Room that is kept ready for pods to come.

use crate::{Amount, Chart, Fact, Paged, Prices, keyed_enum, records};

/// The annotation from which Plimsoll keeps a buffer's count current.
pub const BUFFER_PLAN: &str = "plimsoll.io/plan";

keyed_enum! {
    /// Who turns buffers into nodes.
    Provider {
        Nobody = ("nobody", "No controller"),
        Plimsoll = ("plimsoll", "Plimsoll's placeholder pods"),
        ClusterAutoscaler = ("cluster-autoscaler", "Cluster Autoscaler"),
        Karpenter = ("karpenter", "Karpenter"),
    }
}

records! {
    /// Every value is text as people type it. Empty is "not set".
    #[derive(Default)]
    #[serde(default)]
    pub struct BufferForm {
        pub namespace: String,
        pub name: String,
        /// As in `Deployment/web`, or with its group `Rollout.argoproj.io/web`.
        pub workload: String,
        /// A PodTemplate's name. With `cpu` and `memory`, it is created or edited too.
        pub template: String,
        pub cpu: String,
        pub memory: String,
        /// As in `karpenter.sh/nodepool=ci`, separated by commas.
        pub node_selector: String,
        pub replicas: String,
        pub percentage: String,
        pub limit_cpu: String,
        pub limit_memory: String,
        /// Whether Plimsoll works the count out and keeps it in `spec.replicas`.
        pub plain: bool,
        /// One to a line, as in `Mon-Fri 08:00-18:00 Europe/Berlin 10`.
        pub schedules: String,
        /// As it was read with the buffer. A proposal is refused if the buffer has been edited since.
        pub version: String,
    }

    pub struct BufferRow {
        pub namespace: String,
        pub name: String,
        /// What gives a chunk its shape.
        pub source: String,
        /// Null where that cannot be resolved.
        pub chunk: Option<Amount>,
        /// By the documented rule.
        pub wanted: usize,
        /// What this cluster's controller makes of it, after quotas and caps.
        pub count: usize,
        /// The same on average over the next four weeks, which differs where it has schedules. It is priced by this.
        pub mean_count: f64,
        pub schedules: Vec<String>,
        /// How many chunks there is room for now. Null where that is unknown.
        pub fitting: Option<usize>,
        /// The nodes with that room, for those who may see nodes.
        pub nodes: Vec<(String, usize)>,
        /// Why chunks are missing.
        pub reasons: Vec<String>,
    }

    pub struct BufferList {
        pub provider: Provider,
        pub note: String,
        pub buffers: Paged<BufferRow>,
        pub prices: Prices,
    }

    pub struct BufferPreview {
        pub row: BufferRow,
        /// The count by each controller's rule, and the effect on quotas.
        pub facts: Vec<Fact>,
        pub prices: Prices,
    }

    pub struct BufferAdvice {
        pub summary: String,
        pub recommended: Option<usize>,
        /// Each size, and the share of bursts that it would have held.
        pub curve: Vec<(usize, f64)>,
        pub chart: Option<Chart>,
    }

    pub struct BufferDetail {
        pub row: BufferRow,
        pub form: BufferForm,
        pub history: Option<Chart>,
        pub advice: BufferAdvice,
        pub prices: Prices,
    }
}

impl BufferRow {
    pub fn monthly(&self, prices: &Prices) -> String {
        self.chunk.map_or("unknown".into(), |chunk| prices.monthly(chunk * self.mean_count))
    }
}
