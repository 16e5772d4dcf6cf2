//! CustomResourceDefinitions.

use serde_json::{Value, json};

/// A namespaced kind that accepts any content.
pub fn custom_kind(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').expect("it has a group");
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let annotations = json!({"api-approved.kubernetes.io": "unapproved, for tests"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "annotations": annotations},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}

/// The real CRD in `file` where `PLIMSOLL_SHARED` is set, and otherwise one that accepts any content and has a status.
pub fn definition(file: &str, api_version: &str, kind: &str, scope: &str) -> String {
    if let Ok(shared) = std::env::var("PLIMSOLL_SHARED") {
        return std::fs::read_to_string(format!("{shared}/crds/{file}")).expect("the shared folder has the CRD");
    }
    let mut loose = custom_kind(api_version, kind);
    loose["spec"]["scope"] = scope.into();
    loose["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    loose.to_string()
}
