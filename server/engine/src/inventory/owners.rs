use std::collections::HashMap;

use plimsoll_model::WorkloadId;

use super::ByNamespace;

/// Deeper than any real chain, and an end to a cyclic one.
const MAX_DEPTH: usize = 8;

/// Which object controls which. Filled from the API server for the present and from metrics for the past.
#[derive(Debug, Clone, Default)]
pub struct Owners(ByNamespace<Links>);

/// Those of one namespace.
#[derive(Debug, Clone, Default)]
struct Links {
    controllers: HashMap<WorkloadId, Option<WorkloadId>>,
    /// The queue that Jobs with this stem for a name belong to. `None` where several queues share the stem.
    queues: HashMap<WorkloadId, Option<WorkloadId>>,
}

/// The labels that say what a Job runs. `instance` is left out, since it may differ from run to run.
pub const APP_LABELS: [&str; 3] = ["app", "app.kubernetes.io/name", "app.kubernetes.io/component"];

/// The name that Jobs with these app labels are sized under, if they have any.
pub fn queue_name<'a>(label: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
    let mut values: Vec<_> = APP_LABELS.into_iter().filter_map(label).filter(|app| !app.is_empty()).collect();
    values.dedup();
    (!values.is_empty()).then(|| values.join("-").to_lowercase())
}

/// A name without the endings that look generated: numbers, hashes, UUIDs and the API server's random suffix.
pub fn stem(name: &str) -> &str {
    let is_generated = |part: &str| {
        part.contains(|c: char| c.is_ascii_digit())
            || (part.len() == 5 && !part.contains(['a', 'e', 'i', 'o', 'u', 'y']))
            || (part.len() >= 4 && part.chars().all(|c| c.is_ascii_hexdigit()))
    };
    match name.rsplit_once('-') {
        Some((rest, last)) if is_generated(last) => stem(rest),
        _ => name,
    }
}

impl Owners {
    fn links_mut(&mut self, namespace: &str) -> &mut Links {
        self.0.or_default(namespace)
    }

    fn link(&self, object: &WorkloadId) -> Option<&Option<WorkloadId>> {
        self.0.get(&object.namespace)?.controllers.get(object)
    }

    /// Takes over what `new` has in the namespace.
    pub fn replace(&mut self, namespace: &str, new: &Self) {
        self.0.share(namespace, &new.0);
    }

    /// Records that `object` exists, and its controller if it has one.
    pub fn insert(&mut self, object: WorkloadId, controller: Option<(&str, &str)>) {
        // A static pod's mirror names its node as controller, but the node does not hold its spec.
        let controller = controller.filter(|&(kind, _)| kind != "Node");
        let controller = controller.map(|(kind, name)| WorkloadId::new(&object.namespace, kind, name));
        // Pods are orphaned just before their owner's deletion completes; that must not erase their past.
        let known = self.links_mut(&object.namespace).controllers.entry(object).or_default();
        *known = controller.or(known.take());
    }

    /// Puts a Job that has no controller with the others of its queue, which is a Job by name only.
    pub fn enqueue(&mut self, job: &WorkloadId, queue: &str) {
        let queue_id = WorkloadId { name: queue.into(), ..job.clone() };
        let of_stem =
            self.links_mut(&job.namespace).queues.entry(WorkloadId { name: stem(&job.name).into(), ..job.clone() });
        of_stem.or_insert(Some(queue_id.clone())).take_if(|other| *other != queue_id);
        self.insert(queue_id, None);
        if job.name != queue {
            self.insert(job.clone(), Some((&job.kind, queue)));
        }
    }

    pub fn is_queue(&self, id: &WorkloadId) -> bool {
        self.0.get(&id.namespace).is_some_and(|links| links.queues.values().flatten().any(|queue| queue == id))
    }

    /// `None` for an object that is not known.
    pub fn controller_of(&self, object: &WorkloadId) -> Option<Option<&WorkloadId>> {
        self.link(object).map(Option::as_ref)
    }

    /// In no set order.
    pub fn controlled_by<'a>(&'a self, owner: &'a WorkloadId) -> impl Iterator<Item = &'a WorkloadId> {
        let links = self.0.get(&owner.namespace).into_iter().flat_map(|links| &links.controllers);
        links.filter(move |(_, controller)| controller.as_ref() == Some(owner)).map(|(object, _)| object)
    }

    /// The queue of a Job that is gone, by the names of those that are still there.
    fn queue_by_name(&self, job: &WorkloadId) -> Option<WorkloadId> {
        let stem = Some(stem(&job.name)).filter(|stem| *stem != job.name && self.link(job).is_none())?;
        self.0.get(&job.namespace)?.queues.get(&WorkloadId { name: stem.into(), ..job.clone() })?.clone()
    }

    /// The workload that a pod's usage belongs to, by these links first and then by `fallback`'s.
    pub fn workload_of(&self, namespace: &str, pod: &str, fallback: &Self) -> Option<WorkloadId> {
        let lookup = |id: &WorkloadId| match (self.link(id), fallback.link(id)) {
            (Some(None), Some(second)) => Some(second),
            (first, second) => first.or(second),
        };
        let mut current = WorkloadId::new(namespace, "Pod", pod);
        lookup(&current)?;
        for _ in 0..MAX_DEPTH {
            if !Self::is_intermediate(&current.kind) {
                break;
            }
            let named = || Self::parent_by_name(&current).find(|parent| lookup(parent).is_some());
            match lookup(&current).cloned().unwrap_or_else(named).or_else(|| fallback.queue_by_name(&current)) {
                Some(controller) => current = controller,
                None => break,
            }
        }
        Some(current)
    }

    /// Whether objects of this kind come and go under a longer-lived controller.
    pub fn is_intermediate(kind: &str) -> bool {
        matches!(kind, "Pod" | "ReplicaSet" | "ReplicationController" | "Job")
    }

    /// The controllers above `object`, nearest first.
    pub fn above(&self, object: &WorkloadId) -> Vec<WorkloadId> {
        let controller = |id: &WorkloadId| self.link(id).cloned().flatten();
        std::iter::successors(controller(object), controller).take(MAX_DEPTH).collect()
    }

    /// Managed Prometheus services often drop `kube_job_owner`, but controllers name their children predictably.
    fn parent_by_name(child: &WorkloadId) -> impl Iterator<Item = WorkloadId> {
        let (stem, suffix) = child.name.rsplit_once('-').unwrap_or_default();
        let kinds: &[&str] = match child.kind.as_str() {
            "ReplicaSet" => &["Rollout", "Deployment"],
            "Job" if suffix.len() >= 8 && suffix.bytes().all(|byte| byte.is_ascii_digit()) => &["CronJob"],
            _ => &[],
        };
        kinds.iter().map(move |kind| WorkloadId::new(&child.namespace, kind, stem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners(links: &[(&str, &str)]) -> Owners {
        let mut owners = Owners::default();
        for (object, controller) in links {
            let (kind, name) = object.split_once('/').unwrap();
            owners.insert(WorkloadId::new("ns", kind, name), controller.split_once('/'));
        }
        owners
    }

    fn workload(past: &[(&str, &str)], present: &[(&str, &str)]) -> Option<String> {
        owners(past).workload_of("ns", "p", &owners(present)).map(|id| format!("{}/{}", id.kind, id.name))
    }

    #[test]
    fn a_pod_belongs_to_the_first_lasting_controller() {
        let chain = [("Pod/p", "ReplicaSet/r"), ("ReplicaSet/r", "Deployment/d"), ("Deployment/d", "Kafka/k")];
        assert_eq!(workload(&chain, &[]).unwrap(), "Deployment/d");
        assert_eq!(workload(&[("Pod/p", "Job/j")], &[("Job/j", "ScaledJob/s")]).unwrap(), "ScaledJob/s");
        assert_eq!(workload(&[("Pod/p", "Node/n")], &[]).unwrap(), "Pod/p");
        assert_eq!(workload(&[], &[]), None);
    }

    #[test]
    fn a_name_stands_in_only_for_a_link_that_is_unknown() {
        let pod = ("Pod/p", "Job/backup-29001234");
        assert_eq!(workload(&[pod], &[("CronJob/backup", "")]).unwrap(), "CronJob/backup");
        assert_eq!(workload(&[pod], &[]).unwrap(), "Job/backup-29001234");
        assert_eq!(workload(&[pod, (pod.1, "")], &[("CronJob/backup", "")]).unwrap(), "Job/backup-29001234");
    }

    #[test]
    fn a_deleted_job_joins_the_one_queue_whose_jobs_are_named_like_it() {
        let mut present = Owners::default();
        let queue_of = |job: &str, present: &Owners| {
            owners(&[("Pod/p", &format!("Job/{job}"))]).workload_of("ns", "p", present).unwrap().name
        };
        present.enqueue(&WorkloadId::new("ns", "Job", "encode-x7k2p"), "encoder");
        for job in ["encode-bcdfg", "encode-1712", "encode-0c9e4f1a-beef-4c1d-9a55-3f0e2b7d6c11"] {
            assert_eq!(queue_of(job, &present), "encoder");
        }
        assert_eq!(queue_of("encode-audio", &present), "encode-audio");
        present.enqueue(&WorkloadId::new("ns", "Job", "encode-m4n8q"), "thumbnailer");
        assert_eq!(queue_of("encode-1712", &present), "encode-1712");
    }

    #[test]
    fn a_cycle_ends() {
        assert!(workload(&[("Pod/p", "Job/a"), ("Job/a", "Job/b"), ("Job/b", "Job/a")], &[]).is_some());
    }
}
