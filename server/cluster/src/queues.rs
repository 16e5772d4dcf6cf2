//! Jobs that a queue creates under unique names, which are sized together.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_engine::inventory::{queue_name, stem};
use plimsoll_model::WorkloadId;
use serde_json::Value;

use crate::{Json, Kind, Sections};

/// The Jobs of each queue, the newest last.
pub fn queues(sections: &Sections) -> BTreeMap<WorkloadId, Vec<WorkloadId>> {
    let mut all = BTreeSet::new();
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for job in sections.objects(&Kind::JOB).into_iter().flatten() {
        let id = WorkloadId::new(job.namespace(), "Job", job.name());
        let template = &job["spec"]["template"];
        all.insert(id.clone());
        let named = |object: &Value| queue_name(|label| object["metadata"]["labels"][label].as_str());
        let Some(name) = named(&job).or_else(|| named(template)).filter(|_| job.controller().is_none()) else {
            continue;
        };
        let containers: BTreeSet<_> = template["spec"]["containers"]
            .items()
            .iter()
            .map(|container| container["name"].text().to_owned())
            .collect();
        let queue = WorkloadId { name, ..id.clone() };
        alike.entry((queue, containers)).or_default().push((job["metadata"]["creationTimestamp"].time(), id));
    }
    let mut queues = BTreeMap::<_, BTreeSet<_>>::new();
    for ((queue, _), jobs) in alike {
        if jobs.len() > 1 || jobs.iter().all(|(_, job)| stem(&job.name) != job.name) {
            queues.entry(queue).or_default().extend(jobs);
        }
    }
    // An unrelated Job that has the queue's name must not vanish behind it.
    queues.retain(|queue, jobs| !all.contains(queue) || jobs.iter().any(|(_, job)| job == queue));
    queues.into_iter().map(|(queue, jobs)| (queue, jobs.into_iter().map(|(_, job)| job).collect())).collect()
}
