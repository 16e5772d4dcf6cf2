//! Schedules that take workloads to zero outside working hours.

use crate::{Amount, LeftOut, Moment, Paged, Prices, WorkloadId, records};

records! {
    #[serde(deny_unknown_fields)]
    pub struct SleepSchedule {
        pub name: String,
        /// Every workload in them, also one that is deployed later. CronJobs are not among them.
        #[serde(default)]
        pub namespaces: Vec<String>,
        /// These too.
        #[serde(default)]
        pub workloads: Vec<WorkloadId>,
        /// Such as `Europe/Berlin`.
        pub time_zone: String,
        /// Such as `Mon-Fri` or `Mon,Wed`. On other days it sleeps through.
        pub days: String,
        /// Such as `07:00`.
        pub wake_at: String,
        /// One that is earlier than `wake_at` is on the next day.
        pub sleep_at: String,
    }

    pub struct SleepPreview {
        /// As it would be stored.
        pub schedule: SleepSchedule,
        pub hours_a_week: f64,
        pub workloads: Vec<WorkloadId>,
        pub left_out: Vec<LeftOut>,
        /// What they request while they are awake.
        pub requested: Amount,
        /// The worth of that for the hours asleep. It comes off the bill once nodes go.
        pub monthly_saving: f64,
        pub currency: String,
    }

    pub struct SleepRow {
        pub schedule: SleepSchedule,
        /// The one that approved it.
        pub change: u64,
        pub is_night: bool,
        /// When it next wakes or falls asleep.
        pub until: Moment,
        pub is_kept_awake: bool,
        /// An ended one is listed until all of it is awake.
        pub has_ended: bool,
        pub workloads: usize,
        pub asleep: usize,
        pub monthly_saving: f64,
        /// What is not asleep or not awake though it should be, and why.
        pub problems: Vec<LeftOut>,
        pub may_wake: bool,
        pub may_end: bool,
    }

    pub struct SleepList {
        #[serde(flatten)]
        pub rows: Paged<SleepRow>,
        pub prices: Prices,
    }

    #[derive(Default)]
    #[serde(default, deny_unknown_fields)]
    pub struct SleepWaking {
        /// From 1 to 168. Null is until it would next fall asleep after waking by itself.
        pub hours: Option<u32>,
    }
}

impl SleepSchedule {
    /// All that it touches, in order.
    pub fn scope(&self) -> Vec<String> {
        let all = self.namespaces.iter().chain(self.workloads.iter().map(|id| &id.namespace));
        Vec::from_iter(std::collections::BTreeSet::from_iter(all.cloned()))
    }

    pub fn describe_hours(&self) -> String {
        format!("{} {} to {}, {}", self.days, self.wake_at, self.sleep_at, self.time_zone)
    }
}
