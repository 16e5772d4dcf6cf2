//! What can and cannot be read from the API server.

use plimsoll_model::{AppError, Check, CheckArea, Verdict, format};

use crate::{Kind, SectionState, Sections};

const UNREACHABLE_FIX: &str = "Check --kubeconfig and --context, and that `kubectl get pods` works with them.";

pub fn checks(sections: &Sections) -> Vec<Check> {
    let connection = |verdict, finding: String| Check::new(CheckArea::Kubernetes, "API server", verdict, finding);
    match sections.state(&Kind::POD) {
        None => {
            let check = connection(Verdict::Degraded, "No kubeconfig or service account was found.".into());
            return vec![
                check.with_remedy("There are no workloads to size.", "Pass --kubeconfig, or run in a cluster."),
            ];
        }
        // Every other kind has failed in the same way.
        Some(SectionState::Failed(cause)) => {
            let check = connection(Verdict::Failed, format!("The API server cannot be read: {cause}."));
            return vec![check.with_remedy("Workloads are missing or out of date.", UNREACHABLE_FIX)];
        }
        Some(_) => {}
    }
    let custom = sections.kinds().into_iter().filter(|&kind| !Kind::built_in().any(|known| known == *kind));
    // A kind with two versions is listed once, by the one that is served.
    let is_spare = |kind: &Kind| {
        *kind == Kind::BUFFERS[usize::from(sections.state(&Kind::BUFFERS[0]) != Some(&SectionState::Absent))]
    };
    Kind::built_in().filter(|kind| !is_spare(kind)).chain(custom.cloned()).map(|kind| check(sections, &kind)).collect()
}

fn check(sections: &Sections, kind: &Kind) -> Check {
    let name = kind.resource_name();
    let check = |verdict, finding: String| Check::new(CheckArea::Kubernetes, &name, verdict, finding);
    let bad = match kind {
        _ if *kind == Kind::POD => Verdict::Failed,
        _ if *kind == Kind::SCALED_OBJECT && sections.state(kind) != Some(&SectionState::Absent) => Verdict::Degraded,
        _ if kind.is_optional() => Verdict::NotRun,
        _ => Verdict::Degraded,
    };
    match sections.state(kind) {
        None => check(Verdict::NotRun, "Not in this snapshot.".into()),
        Some(SectionState::Absent) if bad == Verdict::NotRun => {
            check(Verdict::Ok, "It is optional, and not installed.".into())
        }
        Some(SectionState::Absent) => check(bad, "This cluster does not serve it.".into()),
        Some(SectionState::Syncing) => check(Verdict::Pending, "Listing.".into()),
        Some(SectionState::Synced) => {
            check(Verdict::Ok, format!("{} read.", format::count(sections.count(kind), "object")))
        }
        Some(SectionState::Forbidden) => check(bad, format!("Plimsoll may not list and watch {name}."))
            .with_remedy(effect(kind), format!("Grant its account get, list and watch on {name}.")),
        Some(SectionState::Failed(cause)) => check(bad, format!("{name} cannot be read: {cause}."))
            .with_remedy(effect(kind), format!("Check that `kubectl get {name}` works; Plimsoll keeps trying.")),
    }
}

/// Why a kind's objects are unknown.
pub fn why_unread(sections: &Sections, kind: &Kind) -> String {
    let Check { finding, fix, .. } = check(sections, kind);
    format!("{finding} {}", fix.unwrap_or_default()).trim().to_owned()
}

fn effect(kind: &Kind) -> String {
    match &*kind.kind {
        "Pod" => "Nothing can be sized.".into(),
        "Node" => "Allocatable capacity, node plans and the spread by node pool are unknown.".into(),
        "HorizontalPodAutoscaler" => "No request is lowered, since an HPA may be scaling on it.".into(),
        "ScaledObject" => "No request is lowered and nothing is shut down, since KEDA may be scaling it.".into(),
        "CSINode" => "In node plans, every pod with an attached volume pins its node.".into(),
        "LimitRange" => "Recommendations may fall outside a LimitRange.".into(),
        "ResourceQuota" => "Quotas are not shown or suggested.".into(),
        "PodDisruptionBudget" => "Disruption budgets are not shown, and no node plan is made.".into(),
        "PersistentVolumeClaim" | "PersistentVolume" => "In node plans, every pod with a volume pins its node.".into(),
        "CapacityBuffer" | "PodTemplate" => "Buffers are not shown or held.".into(),
        _ if kind.is_of_gpus() => "No node is repartitioned, since it is unknown who manages its cards.".into(),
        "Namespace" => "Rules in namespaces' annotations, and SizingRules on their labels, are not followed.".into(),
        "SizingRule" => "SizingRules are not followed.".into(),
        "Scaler" => "Scalers are not shown or acted on.".into(),
        "NodePool" | "NodeClaim" | "Event" | "ConfigMap" => "The node autoscaler's state is not shown.".into(),
        other => format!("A {other} is known only from its pods, and one with no pods is not listed."),
    }
}

/// Why there is no inventory to show, if pods have never been listed.
pub fn unavailable(sections: &Sections) -> Option<AppError> {
    if sections.objects(&Kind::POD).is_some() {
        return None;
    }
    match sections.state(&Kind::POD)? {
        SectionState::Forbidden => Some(AppError::Forbidden(
            "Plimsoll may not list pods. Grant its account get, list and watch on pods, or name the namespaces \
             where it has them with --namespace."
                .into(),
        )),
        SectionState::Failed(cause) => {
            Some(AppError::Failed(format!("The API server cannot be read: {cause}. {UNREACHABLE_FIX}")))
        }
        SectionState::Syncing | SectionState::Synced | SectionState::Absent => {
            Some(AppError::Loading("Listing the cluster's objects.".into()))
        }
    }
}
