//! Advice that a team has set aside for a time.

use crate::{Amount, Moment, WorkloadId, records};

records! {
    pub struct Snooze {
        pub workload: WorkloadId,
        pub reason: String,
        pub author: String,
        pub since: Moment,
        pub until: Moment,
    }

    #[serde(deny_unknown_fields)]
    pub struct SnoozeRequest {
        #[serde(deserialize_with = "crate::strict::one")]
        pub workload: WorkloadId,
        pub reason: String,
        /// 1 to 366.
        pub days: u32,
    }

    /// A snooze that holds now.
    pub struct Snoozed {
        #[serde(flatten)]
        pub snooze: Snooze,
        /// What the advice would free. It is not in the totals.
        pub amount: Amount,
    }
}

impl Snooze {
    pub fn describe(&self) -> String {
        format!("{} snoozed its advice until {}: {}", self.author, self.until, self.reason)
    }
}
