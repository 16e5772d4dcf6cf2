//! What else a resize does: restarts, disruption budgets, the QoS class and an HPA's scale point.

use plimsoll_model::Outcome::Warn;
use plimsoll_model::{ContainerRole, Disruption, format};

use super::{Finding, Resize};
use crate::inventory::{PodShape, Strategy};

const PODS_NAMED: usize = 12;

pub fn disruption(resize: &Resize) -> Disruption {
    let workload = resize.workload;
    let rollout = resize.workload.rollout;
    let count = match rollout.strategy {
        Strategy::NewPodsOnly => 0,
        _ => workload.active_pods().count().saturating_sub(rollout.partition),
    };
    let pods = format::count(count, "pod");
    let (surge, unavailable) = workload.pace();
    let summary = match rollout.strategy {
        _ if count == 0 && workload.runs_to_completion() => "No pod restarts. The next run gets the values.".to_owned(),
        _ if count == 0 => "No pod restarts. Pods get the values when they are next created.".to_owned(),
        Strategy::Unknown => {
            format!("Replaces {pods}, at the pace that {} {} sets.", workload.id.kind, workload.id.name)
        }
        _ if is_outage(resize) => {
            format!("Stops {pods} before any new one is ready, so the workload is down meanwhile.")
        }
        _ if unavailable == 0 => {
            format!("Replaces {pods}, {surge} at a time. Each new pod is ready before an old one stops.")
        }
        _ => format!("Replaces {pods}, with up to {unavailable} unavailable and {surge} extra at a time."),
    };
    let mut names: Vec<_> = workload.active_pods().map(|pod| pod.name.clone()).collect();
    // Highest ordinal first, which is the order that a StatefulSet restarts in.
    names.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
    names.truncate(count.min(PODS_NAMED));
    Disruption { summary, count, pods: names }
}

fn is_outage(resize: &Resize) -> bool {
    let workload = resize.workload;
    let (surge, unavailable) = resize.workload.pace();
    surge == 0 && unavailable > 0 && unavailable >= workload.replicas()
}

/// A rollout deletes pods without asking a budget, so a breach warns and cannot block.
pub fn budgets(resize: &Resize) -> Finding {
    if resize.inventory.budgets.is_none() {
        return Finding::unknown("Disruption budgets");
    }
    let (_, unavailable) = resize.workload.pace();
    let findings = resize.inventory.budgets_of(resize.workload).map(|budget| {
        let allowed = budget.disruptions_allowed.unwrap_or(0) as usize;
        let says = format!("Budget {} allows {} now", budget.name, format::count(allowed, "disruption"));
        match unavailable > allowed {
            true => Finding(Warn, format!("{says}, but a rollout does not ask it and may stop {unavailable} at once.")),
            false => Finding::pass(format!("{says}, and the rollout stays within that.")),
        }
    });
    let outage = is_outage(resize).then(|| Finding(Warn, "No pod is running for part of the rollout.".into()));
    Finding::gravest(findings.chain(outage), "No disruption budget covers these pods.")
}

pub fn qos(resize: &Resize) -> Finding {
    match (resize.before.qos(), resize.after.qos()) {
        (before, after) if before == after => Finding::pass(format!("The pod stays {after:?}.")),
        (before, after) if after > before => Finding::pass(format!("The pod goes from {before:?} to {after:?}.")),
        (before, after) => Finding(
            Warn,
            format!(
                "The pod goes from {before:?} to {after:?}, so it is killed sooner when a node runs short of memory."
            ),
        ),
    }
}

pub fn autoscalers(resize: &Resize) -> Finding {
    if resize.inventory.autoscalers.is_none() {
        return Finding::unknown("HPAs");
    }
    let targets = resize.inventory.autoscalers_of(resize.workload);
    let findings = targets.flat_map(|hpa| hpa.utilization.iter().map(move |target| (hpa, target))).map(|(hpa, target)| {
        let resource = target.resource;
        let percent = f64::from(target.percent);
        let request = |pod: &PodShape| -> Option<f64> {
            let running = pod.containers.iter().filter(|container| container.role != ContainerRole::Init);
            let measured = running.filter(
                |container| target.container.as_ref().is_none_or(|only| *only == container.name)
            );
            measured.map(|container| resource.request(&container.resources)).sum()
        };
        let point = |request: f64| resource.describe(request * percent / 100.0);
        match (request(&resize.before), request(&resize.after)) {
            (before, after) if before == after => Finding::pass(format!("{hpa} keeps its scale point.")),
            (Some(before), Some(after)) => Finding(
                Warn,
                format!(
                    "{hpa} would add pods at {} a pod instead of {}. A target of {:.0}% would keep the scale point.",
                    point(after),
                    point(before),
                    percent * before / after,
                ),
            ),
            (None, Some(after)) => Finding(Warn, format!("{hpa} would start to scale, at {} a pod.", point(after))),
            (_, None) => Finding(Warn, format!("{hpa} cannot scale without a {} request.", resource.label())),
        }
    });
    Finding::gravest(findings, "No HPA scales on these requests.")
}
