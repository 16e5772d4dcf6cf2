//! Workloads that do nothing, and shutting them down.

use crate::{Amount, Moment, Paged, Prices, WorkloadId, records};

records! {
    /// A workload is idle while its busiest pod stays at or under all three, in every five minutes.
    #[serde(deny_unknown_fields)]
    pub struct IdleSettings {
        pub cpu_cores: f64,
        pub network_bytes_per_second: f64,
        pub gpu_percent: f64,
        /// After how many days it is notified.
        pub notify_days: u32,
        /// Where nothing is shut down. A name may end in `*`.
        pub protected_namespaces: Vec<String>,
    }

    #[derive(Default)]
    #[serde(default)]
    #[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
    pub struct IdleQuery {
        /// Only this team's.
        pub team: String,
        pub namespace: String,
        /// At least 1, which is the default.
        pub min_days: Option<f64>,
        pub page: Option<usize>,
    }

    pub struct IdleRow {
        #[serde(flatten)]
        pub id: WorkloadId,
        pub idle_since: Moment,
        pub idle_days: f64,
        pub evidence: String,
        pub pods: u32,
        pub requested: Amount,
        /// Of its CPU and memory requests.
        pub monthly_cost: f64,
        /// Why it cannot be shut down, if it cannot.
        pub kept_because: Option<String>,
    }

    pub struct IdleList {
        #[serde(flatten)]
        pub rows: Paged<IdleRow>,
        /// Over all pages.
        pub monthly_cost: f64,
        /// How many running workloads lack the data to tell.
        pub unmeasured: usize,
        pub shut_down: Vec<WorkloadId>,
        pub settings: IdleSettings,
        pub prices: Prices,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct ShutdownProposal {
        /// Only this team's.
        pub team: String,
        /// Empty is every namespace that the caller may change.
        pub namespace: String,
        pub min_days: Option<f64>,
        /// Only these, of those that match.
        #[serde(deserialize_with = "crate::strict::optional_list")]
        pub workloads: Option<Vec<WorkloadId>>,
        /// Also suspends the CronJobs of `namespace`, which never count as idle.
        pub suspend_cron_jobs: bool,
    }
}

impl Default for IdleSettings {
    fn default() -> Self {
        let protected_namespaces = ["kube-*", "openshift*", "plimsoll*"].map(String::from).into();
        Self {
            cpu_cores: 0.01,
            network_bytes_per_second: 2048.0,
            gpu_percent: 1.0,
            notify_days: 7,
            protected_namespaces,
        }
    }
}
