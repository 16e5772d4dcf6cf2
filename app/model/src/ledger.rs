//! What was spent, and what was saved.

use crate::{Amount, Chart, Moment, Paged, keyed_enum, records};

/// The team of what has no team label.
pub const NO_TEAM: &str = "(no team)";
/// The row of what no pod pays for.
pub const IDLE_ROW: &str = "(idle)";

keyed_enum! {
    #[derive(Default)]
    CostGroup {
        #[default]
        Team = ("team", "Team"),
        Namespace = ("namespace", "Namespace"),
        Workload = ("workload", "Workload"),
        Pool = ("pool", "Pool"),
        Day = ("day", "Day"),
    }
}

keyed_enum! {
    SavingKind {
        Resize = ("resize", "Right-sizing"),
        Automation = ("automation", "Automation"),
        ShutDown = ("shut-down", "Shutdown"),
        Sleep = ("sleep", "Sleep"),
        Drain = ("drain", "Drain"),
    }
}

records! {
    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct CostQuery {
        pub by: CostGroup,
        /// A month (`2026-11`), the last months (`3m`), a day (`2026-11-05`) or days (`2026-11-05..2026-11-20`),
        /// in UTC.
        /// The default is this month, and for savings `3m`.
        pub period: String,
        pub team: String,
        pub namespace: String,
        pub page: Option<usize>,
    }

    /// They add up to the row's total.
    #[derive(Copy, Default)]
    pub struct CostParts {
        pub used: f64,
        /// Requested, and not used.
        pub unused: f64,
        /// Requested by pods whose use is unknown.
        pub unmeasured: f64,
        /// The GPUs that pods hold.
        pub gpus: f64,
        pub buffer: f64,
        /// What no pod requests or uses.
        pub idle: f64,
    }

    #[derive(Default)]
    pub struct CostRow {
        /// A workload's is `namespace/kind/name`.
        pub name: String,
        pub total: f64,
        #[serde(flatten)]
        pub parts: CostParts,
        /// Time on nodes without a price, which the total lacks.
        pub unpriced_pod_hours: f64,
        /// The used share of what is used or unused.
        pub efficiency: Option<f64>,
        /// The change in cost for an hour since the period before, as a share. Workloads and days have none.
        pub trend: Option<f64>,
        /// These two are a team's.
        pub advice: Option<OpenAdvice>,
        pub budget: Option<BudgetStanding>,
    }

    #[derive(Copy, Default)]
    pub struct OpenAdvice {
        /// What right-sizing would free in a month, at the prices of a core and a GiB.
        pub monthly: f64,
        pub workloads: usize,
        pub at_risk: usize,
    }

    #[derive(Copy)]
    pub struct BudgetStanding {
        pub monthly: f64,
        /// Where this month is heading. Null until two of its days are known.
        pub projected: Option<f64>,
    }

    #[serde(deny_unknown_fields)]
    pub struct Budget {
        /// Null removes it.
        pub monthly: Option<f64>,
    }

    pub struct CostReport {
        pub by: CostGroup,
        /// In words.
        pub period: String,
        pub currency: String,
        /// That of open advice.
        pub advice_currency: String,
        pub known_hours: f64,
        /// The period's past hours of which nothing is known. They count as nothing, and not as free.
        pub unknown_hours: f64,
        pub total: CostRow,
        /// The dearest first; days in their order.
        pub rows: Paged<CostRow>,
        /// Those that the rows are of. `*` where they hold something of the whole cluster.
        pub namespaces: Vec<String>,
        pub notes: Vec<String>,
        /// The periods to choose from, each with its name in words.
        pub periods: Vec<(String, String)>,
        pub chart: Option<Chart>,
    }

    pub struct SavingRow {
        /// Null where there is no change that the caller may open.
        pub change: Option<u64>,
        pub title: String,
        pub kind: SavingKind,
        pub since: Moment,
        /// Null while any of it holds.
        pub ended_at: Option<Moment>,
        pub hours: f64,
        pub workloads: usize,
        /// The requests that it freed at first, and those that are free now.
        pub freed: Amount,
        pub kept: Amount,
        /// Null for a drain, whose cores were counted when their requests were freed.
        pub realised: Option<f64>,
        /// What it saves in a month now. For a drain, what its nodes cost.
        pub monthly: f64,
    }

    /// Why the nodes' cost for a month went from `before` to `after`. The four causes add up to the difference.
    #[derive(Copy, Default)]
    pub struct CostBridge {
        pub before: f64,
        pub growth: f64,
        pub prices: f64,
        pub freed: f64,
        /// Capacity that nothing requests. It rises when requests are freed, until nodes go.
        pub spare: f64,
        pub after: f64,
    }

    pub struct SavingsReport {
        pub period: String,
        pub currency: String,
        /// What today's advice would free in a month.
        pub possible_monthly: f64,
        /// What earlier changes keep free now, for a month.
        pub kept_monthly: f64,
        /// Over all thirteen months that are kept.
        pub realised: f64,
        /// The newest first.
        pub rows: Paged<SavingRow>,
        pub namespaces: Vec<String>,
        /// The rest is of the nodes, and only for those who may see all namespaces.
        pub node_currency: String,
        pub bridge: Option<CostBridge>,
        pub chart: Option<Chart>,
        pub periods: Vec<(String, String)>,
    }
}

impl CostParts {
    /// Each with its name in the API, and for people.
    pub fn named(&self) -> [(&'static str, &'static str, f64); 6] {
        [
            ("used", "Used", self.used),
            ("unused", "Requested, unused", self.unused),
            ("unmeasured", "Use unknown", self.unmeasured),
            ("gpus", "GPUs", self.gpus),
            ("buffer", "Buffer", self.buffer),
            ("idle", "Idle", self.idle),
        ]
    }
}

impl CostBridge {
    pub fn named(&self) -> [(&'static str, f64); 6] {
        [
            ("The period's first week", self.before),
            ("Growth in requests", self.growth),
            ("Prices and the mix of nodes", self.prices),
            ("Requests freed", self.freed),
            ("Capacity that nothing requests", self.spare),
            ("Its last week", self.after),
        ]
    }
}
