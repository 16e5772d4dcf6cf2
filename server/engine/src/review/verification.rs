//! Whether a workload's pods run with its template's values.

use plimsoll_model::Field;

use crate::inventory::{Pod, PodShape, Strategy, Workload};

#[derive(Debug, PartialEq)]
pub enum Progress {
    /// Nothing will replace the pods, so there is nothing to wait for now.
    Dormant,
    Rolling {
        ready: usize,
        wanted: usize,
        obstacle: Option<String>,
    },
    /// A pod that has the new values was OOM-killed.
    Harmed(String),
    Done {
        pods: usize,
    },
}

/// Looks at the `touched` settings only, since a VPA may set the others. With none, it looks at the GPU.
/// Kills before `since` are not their doing.
pub fn progress(workload: &Workload, touched: &[(&str, Field)], since: i64) -> Progress {
    let is_updated = |pod: &&Pod| {
        let has_device =
            workload.template.as_ref().is_some_and(|template| template.shape.devices() == pod.shape.devices());
        (has_device || !touched.is_empty())
            && touched.iter().all(|&(name, field)| {
                let value = |shape: &PodShape| shape.container(name)?.resources.quantities().remove(&field);
                workload.template.as_ref().and_then(|template| value(&template.shape)) == value(&pod.shape)
            })
    };
    let updated = || workload.pods.iter().filter(is_updated);
    for pod in updated() {
        if let Some((container, _)) = pod.oom_kills.iter().find(|&&(_, at)| at >= since) {
            return Progress::Harmed(format!("{container} was OOM-killed in pod {}.", pod.name));
        }
        // A process that outgrows its slice fails by itself, and no kill is reported.
        if touched.is_empty() && pod.has_crashed_since(since) {
            return Progress::Harmed(format!("Pod {} has crashed on its new device.", pod.name));
        }
    }
    if workload.runs_to_completion() {
        return match updated().filter(|pod| pod.ready || pod.succeeded).count() {
            0 => Progress::Dormant,
            pods => Progress::Done { pods },
        };
    }
    let present = || workload.active_pods().filter(|pod| !pod.terminating);
    let ready = present().filter(is_updated).filter(|pod| pod.ready).count();
    let outdated = present().filter(|pod| !is_updated(pod)).count();
    let wanted = workload.replicas();
    let rollout = workload.rollout;
    if ready > 0 && ready >= wanted && outdated == 0 {
        return Progress::Done { pods: ready };
    }
    let partition_reached = rollout.partition > 0 && ready + rollout.partition >= wanted;
    if rollout.strategy == Strategy::NewPodsOnly || rollout.replicas == Some(0) || partition_reached {
        return Progress::Dormant;
    }
    let blocked =
        present().filter(is_updated).find_map(|pod| Some(format!("Pod {}: {}.", pod.name, pod.obstacle.as_ref()?)));
    let missing = present().find(is_updated).is_none().then(|| "No pod with the new values exists yet.".to_owned());
    Progress::Rolling { ready, wanted, obstacle: blocked.or(missing) }
}
