//! Cards, their slices, and what each GPU container should have.

use crate::{BoxStats, Chart, Cost, Paged, Profile, Term, WorkloadId, keyed_enum, records};

keyed_enum! {
    SliceState {
        Held = ("held", "Held"),
        Free = ("free", "Free"),
        /// Room that an instance could be made in.
        Unpartitioned = ("uncut", "Not cut"),
        Stranded = ("stranded", "Stranded"),
    }
}

records! {
    pub struct GpuSlice {
        /// A profile, or `whole`. Empty where there is no instance.
        pub name: String,
        /// In eighths of the card's memory.
        pub start: u8,
        pub size: u8,
        pub state: SliceState,
        pub holders: Vec<String>,
        /// Shares of the slice.
        pub busy: Option<f64>,
        pub full: Option<f64>,
    }

    pub struct GpuNode {
        pub name: String,
        pub product: String,
        pub notes: Vec<String>,
        pub cards: Vec<Vec<GpuSlice>>,
        /// The NodePool that could be given this node's layout.
        pub node_pool: Option<String>,
    }

    pub struct GpuWorkload {
        pub namespace: String,
        pub kind: String,
        pub workload: String,
        pub container: String,
        pub card: Option<String>,
        /// What each pod holds now.
        pub current: String,
        /// The recommended profile. Null where there is no advice, or it needs a whole card.
        pub profile: Option<String>,
        /// Whether that differs from what it holds.
        pub changes: bool,
        pub reason: String,
        /// What must change with the slice.
        pub server_flag: Option<String>,
        pub pods: usize,
        /// In shares of a whole card.
        pub compute: Option<BoxStats>,
        pub memory: Option<BoxStats>,
        pub idle: bool,
    }

    /// In each cost, `nodes` counts cards, each at its share of its node's price.
    pub struct GpuFleet {
        pub cards: Cost,
        /// Cards that no pod holds any of.
        pub unused: Cost,
        /// Cards that only idle workloads hold.
        pub idle: Cost,
        pub nodes: Paged<GpuNode>,
    }

    pub struct GpuOverview {
        pub notes: Vec<String>,
        pub workloads: Paged<GpuWorkload>,
        /// Only for those who may see every namespace.
        pub fleet: Option<GpuFleet>,
        pub currency: String,
    }

    pub struct GpuDetail {
        pub container: GpuWorkload,
        pub charts: Vec<Chart>,
    }

    #[cfg_attr(feature = "openapi", schema(as = Recut))]
    pub struct LayoutChange {
        pub before: GpuNode,
        pub after: GpuNode,
    }

    /// Nodes of one pool with the same card and strategy.
    pub struct GpuGroup {
        pub name: String,
        pub cards_before: usize,
        pub cards_after: usize,
        /// Negative where more cards are needed.
        pub monthly_saving: Option<f64>,
        /// The pods that are evicted from those nodes that are cut.
        pub disturbed: usize,
        pub nodes: Vec<LayoutChange>,
        pub workloads: Vec<GpuWorkload>,
        pub notes: Vec<String>,
    }

    pub struct GpuPlan {
        pub groups: Vec<GpuGroup>,
        pub notes: Vec<String>,
        pub currency: String,
    }

    /// Name exactly one of the three.
    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct GpuProposal {
        /// Moves it to its recommended profile, on slices that exist.
        #[serde(deserialize_with = "crate::strict::optional")]
        pub workload: Option<WorkloadId>,
        /// Applies this group's plan.
        pub group: Option<String>,
        /// Gives this node's layout to its NodePool.
        pub node_pool_from: Option<String>,
        pub term: Term,
        pub profile: Profile,
    }

    /// What a node's mig-manager is told, and what the node then shows.
    pub struct NodeLayout {
        /// The value of its `nvidia.com/mig.config` label.
        pub config: String,
        /// Each card's profiles; none is MIG off. Empty for an entry that is not Plimsoll's to write.
        pub cards: Vec<Vec<String>>,
        pub offers: std::collections::BTreeMap<String, u32>,
        pub product: String,
    }
}

impl GpuWorkload {
    pub fn id(&self) -> WorkloadId {
        WorkloadId::new(&self.namespace, &self.kind, &self.workload)
    }
}
