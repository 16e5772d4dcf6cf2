use plimsoll_app::services::Health;
use plimsoll_engine::time::slot_start;
use plimsoll_model::{Check, Status, Verdict};

use crate::clock;
use crate::instance::Instance;

impl Health for Instance {
    fn status(&self) -> Status {
        let (results, now) = (self.results().ok(), self.now());
        let collecting = self.progress.borrow().reading;
        Status {
            cluster: self.cluster.clone(),
            origin: self.origin(),
            now,
            now_text: clock::describe(now),
            generation: results.as_ref().map_or(0, |results| results.generation),
            collecting,
            usage_until: results.and_then(|results| results.collected_until()).map(slot_start),
            problem: Instance::checks(self)
                .into_iter()
                .find(|check| check.verdict == Verdict::Failed)
                .map(|check| check.finding),
        }
    }

    fn checks(&self) -> Vec<Check> {
        Instance::checks(self)
    }
}
