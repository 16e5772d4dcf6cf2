use std::collections::HashMap;

use plimsoll_model::WorkloadId;

/// Deeper than any real chain, and an end to a cyclic one.
const MAX_DEPTH: usize = 8;

/// Which object controls which. Filled from the API server for the present and from metrics for the past.
#[derive(Debug, Clone, Default)]
pub struct Owners(HashMap<WorkloadId, Option<WorkloadId>>);

impl Owners {
    /// Records that `object` exists, and its controller if it has one.
    pub fn insert(&mut self, object: WorkloadId, controller: Option<(&str, &str)>) {
        // A static pod's mirror names its node as controller, but the node does not hold its spec.
        let controller = controller.filter(|&(kind, _)| kind != "Node");
        let controller = controller.map(|(kind, name)| WorkloadId::new(&object.namespace, kind, name));
        // Pods are orphaned just before their owner's deletion completes; that must not erase their past.
        let known = self.0.entry(object).or_default();
        *known = controller.or(known.take());
    }

    /// The workload that a pod's usage belongs to, by these links first and then by `fallback`'s.
    pub fn workload_of(&self, namespace: &str, pod: &str, fallback: &Self) -> Option<WorkloadId> {
        let lookup = |id: &WorkloadId| match (self.0.get(id), fallback.0.get(id)) {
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
            match lookup(&current).cloned().unwrap_or_else(named) {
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
        let controller = |id: &WorkloadId| self.0.get(id).cloned().flatten();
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
    fn a_cycle_ends() {
        assert!(workload(&[("Pod/p", "Job/a"), ("Job/a", "Job/b"), ("Job/b", "Job/a")], &[]).is_some());
    }
}
