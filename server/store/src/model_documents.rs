//! The types of the model and the engine that are stored as they are.

use plimsoll_common::clock;
use plimsoll_engine::fleet::catalogue::Catalogue;
use plimsoll_model::{AutomationPause, ChangeSummary, Experiment, IdleSettings, Job, Policy, Prices, Report};

use crate::{Document, Index};

/// The state of a job that is running, stands as a policy, or has a webhook to call.
pub const ACTIVE_JOB: &str = "active";

impl Document for Prices {
    const COLLECTION: &str = "prices";

    fn name(&self) -> String {
        String::new()
    }
}

impl Document for Policy {
    const COLLECTION: &str = "policy";

    fn name(&self) -> String {
        String::new()
    }
}

impl Document for IdleSettings {
    const COLLECTION: &str = "idle-settings";

    fn name(&self) -> String {
        String::new()
    }
}

impl Document for AutomationPause {
    const COLLECTION: &str = "brake";

    fn name(&self) -> String {
        String::new()
    }
}

impl Document for Catalogue {
    const COLLECTION: &str = "catalogue";

    fn name(&self) -> String {
        String::new()
    }
}

impl Document for Experiment {
    const COLLECTION: &str = "experiments";

    fn name(&self) -> String {
        self.name.clone()
    }
}

impl Document for Job {
    const COLLECTION: &str = "jobs";

    fn name(&self) -> String {
        self.id.clone()
    }

    fn expires_at(&self) -> i64 {
        if self.policy.is_some() { i64::MAX } else { job_expiry(self) }
    }

    fn index(&self) -> Index {
        let is_active =
            self.ended_at.is_none() || self.policy.is_some() || self.webhook == Some(plimsoll_model::Callback::Pending);
        Index { state: if is_active { ACTIVE_JOB } else { "ended" }, at: clock::seconds(&self.started_at) }
    }
}

impl Document for Report {
    const COLLECTION: &str = "reports";

    fn name(&self) -> String {
        self.id.clone()
    }

    fn expires_at(&self) -> i64 {
        clock::seconds(&self.expires_at)
    }
}

/// Kept beside each change, so that lists need not read whole ones.
impl Document for ChangeSummary {
    const COLLECTION: &str = "change-summaries";

    fn name(&self) -> String {
        self.id.to_string()
    }

    fn index(&self) -> Index {
        Index { state: self.state.key(), at: clock::seconds(&self.updated_at) }
    }
}

const JOB_KEPT_DAYS: i64 = 30;

pub fn job_expiry(job: &Job) -> i64 {
    clock::seconds(&job.started_at) + JOB_KEPT_DAYS * clock::DAY_SECONDS
}
