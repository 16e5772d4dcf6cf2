//! Which nodes can go, and what other nodes would cost.

use crate::{Amount, Basis, Bill, Capacity, Cost, Idle, NodeRow, Paged, PoolRow, Profile, Term, keyed_enum, records};

keyed_enum! {
    PinKind {
        ControlPlane = ("control-plane", "Control plane"),
        DoNotDisrupt = ("do-not-disrupt", "Do not disrupt"),
        Budget = ("disruption-budget", "Disruption budget"),
        BarePod = ("bare-pod", "Bare pod"),
        LocalStorage = ("local-storage", "Storage"),
        Job = ("job", "Running Job"),
        Unmodelled = ("unmodelled", "Not simulated"),
        Affinity = ("affinity", "Affinity"),
        Room = ("room", "No room"),
        Tight = ("tight", "Too tight"),
    }
}

keyed_enum! {
    Scenario {
        Today = ("today", "Today"),
        Karpenter = ("karpenter", "By Karpenter's own rules"),
        Best = ("best", "Best packing found"),
    }
}

records! {
    /// Why a node cannot go.
    pub struct Pin {
        pub kind: PinKind,
        pub reason: String,
    }

    pub struct PodMove {
        pub namespace: String,
        pub pod: String,
        pub from: String,
        pub to: String,
    }

    pub struct BlockedNode {
        pub node: String,
        pub reason: String,
        pub pins: Vec<Pin>,
    }

    pub struct NodePlan {
        /// In the order to drain them.
        pub removable: Vec<String>,
        pub moves: Vec<PodMove>,
        pub blocked: Vec<BlockedNode>,
        /// What the removable nodes cost.
        pub saving: Cost,
        pub currency: String,
        /// What the plan had to assume.
        pub caveat: Option<String>,
    }

    pub struct NodeReport {
        #[serde(flatten)]
        pub plan: NodePlan,
        pub after_sizing: NodePlan,
        pub notes: Vec<String>,
        pub cluster: Capacity,
        pub pools: Vec<PoolRow>,
        pub nodes: Vec<NodeRow>,
    }

    pub struct PlanRow {
        pub node: NodeRow,
        pub removable: bool,
        pub moves: Vec<PodMove>,
    }

    pub struct PlanPage {
        pub caveat: Option<String>,
        pub bill: Bill,
        pub sized: bool,
        /// How many nodes each kind of pin holds.
        pub pinned: Vec<(PinKind, usize)>,
        pub rows: Paged<PlanRow>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct WhatIfQuery {
        /// Whether to pack the recommended requests.
        pub sized: bool,
        /// Whether to take spot capacity where the catalogue has a price for it.
        pub spot: bool,
        /// Whether to offer architectures that a pool does not have today.
        pub any_arch: bool,
        /// The largest node to offer: 32 by default, and never less than a pool's largest today.
        pub most_cores: Option<u32>,
        pub term: Term,
        pub profile: Profile,
    }

    #[derive(Copy)]
    pub struct Outlay {
        pub scenario: Scenario,
        pub cost: Cost,
        /// With every spot node fallen back to on-demand.
        pub on_demand: Cost,
        pub allocatable: Amount,
        pub idle: Option<Idle>,
        pub idle_by_requests: Idle,
    }

    pub struct MixRow {
        pub instance_type: String,
        pub spot: bool,
        pub allocatable: Amount,
        pub cost: Cost,
    }

    pub struct PoolWhatIf {
        pub pool: String,
        pub outlays: Vec<Outlay>,
        /// No packing of the pods on the offered types costs less a month. The nodes that are kept are in it.
        pub lower_bound: f64,
        pub mix: Vec<MixRow>,
        /// Why some of today's nodes are kept as they are.
        pub kept: Vec<String>,
        /// A NodePool for the mix, as YAML. Null where no pod needs one.
        pub node_pool: Option<String>,
    }

    pub struct WhatIf {
        pub currency: String,
        pub notes: Vec<String>,
        pub outlays: Vec<Outlay>,
        pub lower_bound: f64,
        pub pools: Vec<PoolWhatIf>,
    }
}

impl WhatIfQuery {
    pub fn basis(&self) -> Basis {
        Basis { term: self.term, profile: self.profile }
    }
}
