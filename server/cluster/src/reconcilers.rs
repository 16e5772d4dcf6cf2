//! Who else writes an object's resources.

use crate::Json;
use plimsoll_engine::inventory::Workload;
use serde_json::Value;

/// A controller that would put the old values back, named for a sentence.
pub fn reconciler(object: &Value, workload: Option<&Workload>) -> Option<String> {
    let metadata = &object["metadata"];
    let label = |name: &str| object.label(name);
    let is_written_by =
        |manager: &str| metadata["managedFields"].items().iter().any(|entry| entry["manager"] == manager);
    let tracked =
        metadata["annotations"]["argocd.argoproj.io/tracking-id"].as_str().and_then(|id| id.split(':').next());
    let argo = tracked.or(label("argocd.argoproj.io/instance")).map(|name| format!("Argo CD application {name}"));
    let flux = [("kustomize.toolkit.fluxcd.io/name", "Kustomization"), ("helm.toolkit.fluxcd.io/name", "HelmRelease")]
        .into_iter()
        .find_map(|(key, kind)| Some(format!("Flux {kind} {}", label(key)?)));
    let owner =
        workload.and_then(|workload| workload.owners.last()).map(|owner| format!("{} {}", owner.kind, owner.name));
    let by_manager = || {
        let known = [("argocd-controller", "Argo CD"), ("kustomize-controller", "Flux"), ("helm-controller", "Flux")];
        known.into_iter().find(|(manager, _)| is_written_by(manager)).map(|(_, name)| name.to_owned())
    };
    argo.or(flux).or(owner).or_else(by_manager)
}
