//! Whether a workload's pods run with its template's values.

use plimsoll_model::ContainerEdit;

use crate::inventory::{Container, Pod, Strategy, Workload};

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

/// Looks only at the settings that `edits` touch, since a VPA may set the others. With none, it looks at the GPU.
/// Kills before `since` are not their doing.
pub fn progress(workload: &Workload, edits: &[&ContainerEdit], since: i64) -> Progress {
    let is_updated = |pod: &&Pod| {
        let Some(declared) = workload.template.as_ref().map(|template| &template.shape) else { return false };
        let has_values = |edit: &&ContainerEdit| {
            let [wanted, running] = [declared, &pod.shape].map(|shape| shape.container(&edit.container));
            let setting = |container: Option<&Container>, field| container?.resources.quantities().remove(&field);
            let flag = |container: Option<&Container>, flag| Some(container?.literal(flag)?.value.clone());
            edit.touched().all(|field| setting(wanted, field) == setting(running, field))
                && edit.flags.iter().all(|edit| flag(wanted, edit.flag) == flag(running, edit.flag))
        };
        if edits.is_empty() { declared.devices() == pod.shape.devices() } else { edits.iter().all(has_values) }
    };
    let updated = || workload.pods.iter().filter(is_updated);
    for pod in updated() {
        if let Some((container, _)) = pod.oom_kills.iter().find(|&&(_, at)| at >= since) {
            return Progress::Harmed(format!("{container} was OOM-killed in pod {}.", pod.name));
        }
        // A process that outgrows its slice fails by itself, and no kill is reported.
        if edits.is_empty() && pod.has_crashed_since(since) {
            return Progress::Harmed(format!("Pod {} has crashed on its new device.", pod.name));
        }
        // So does one that outgrows its heap.
        if edits.iter().any(|edit| !edit.flags.is_empty()) && pod.has_crashed_since(since) {
            return Progress::Harmed(format!("Pod {} has crashed with its new flags.", pod.name));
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
