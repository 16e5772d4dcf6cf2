//! A change as Kustomize transformers. Those run after an overlay's own patches, prefixes and namespace, which a
//! component does not.

use std::collections::BTreeMap;

use plimsoll_cluster::{Address, quantities};
use plimsoll_model::{ContainerEdit, Target};
use serde_json::{Value, json};

use crate::fields;
use crate::item::Item;
use crate::manifest::{self, yaml};

const TRANSFORMERS: &str = "transformers.yaml";

/// What goes into one folder.
#[derive(Default)]
pub struct Folder {
    transformers: Vec<Value>,
    /// Files of new objects.
    resources: Vec<String>,
}

/// Kustomize knows how to merge the lists of built-in kinds alone.
pub fn is_built_in(target: &Target) -> bool {
    ["v1", "apps/v1", "batch/v1"].contains(&target.api_version.as_str())
}

impl Folder {
    pub fn add_resource(&mut self, path: String) {
        self.resources.push(path);
    }

    /// `patch` is a strategic merge patch, or a list of JSON patch operations.
    pub fn add_patch(&mut self, target: &Target, mut patch: Value, with_namespace: bool) {
        let id = &target.id;
        let group = Address::from(target).kind.group_version_kind().group;
        let mut object = json!({"group": group, "kind": id.kind, "name": id.name});
        if with_namespace && !id.namespace.is_empty() {
            object["namespace"] = json!(id.namespace);
        }
        if let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("namespace");
        }
        let name = format!("{}-{}-{}", id.namespace, id.kind.to_lowercase(), id.name);
        let metadata = json!({"name": name.trim_start_matches('-')});

        // A patch that matches nothing is passed over in silence, where a replacement's source must exist.
        let mut source = object.clone();
        source["fieldPath"] = json!("kind");
        // A target's name is a regular expression.
        let mut target = object.clone();
        target["name"] = json!(id.name.replace('.', "\\."));
        let replacement = json!({"source": source, "targets": [{"select": target, "fieldPaths": ["kind"]}]});
        self.transformers.extend([
            json!({
                "apiVersion": "builtin", "kind": "ReplacementTransformer", "metadata": metadata,
                "replacements": [replacement]
            }),
            json!({
                "apiVersion": "builtin", "kind": "PatchTransformer", "metadata": metadata, "patch": yaml(&patch),
                "target": target
            }),
        ]);
    }

    /// `prefix` is empty, or ends in a slash.
    pub fn write(self, prefix: &str, files: &mut BTreeMap<String, String>) {
        let mut component = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"});
        if !self.resources.is_empty() {
            component["resources"] =
                self.resources.iter().map(|path| path.strip_prefix(prefix).unwrap_or(path)).collect();
        }
        if !self.transformers.is_empty() {
            component["transformers"] = json!([TRANSFORMERS]);
            let documents: Vec<_> = self.transformers.iter().map(yaml).collect();
            let usage = "# List this file last under `transformers:` in the overlay that is deployed.\n\
                         # Each ReplacementTransformer changes nothing: it fails the build if its object is not \
                         found.\n";
            files.insert(format!("{prefix}{TRANSFORMERS}"), format!("{usage}{}", documents.join("---\n")));
        }
        let usage = "# A component runs before the patches of the kustomization that lists it, and those win.\n\
                     # List this folder under `components:` in a kustomization that has the overlay under \
                     `resources:`.\n";
        files.insert(format!("{prefix}kustomization.yaml"), format!("{usage}{}", yaml(&component)));
    }
}

/// The patch of an item that edits containers.
pub fn resources_patch(item: &Item, object: &Value) -> Result<Value, String> {
    if is_built_in(&item.target) {
        return Ok(manifest::object(item, manifest::changed));
    }
    // Kustomize would replace a custom kind's whole list of containers, so each one is reached by its place.
    let mut operations = Vec::new();
    for edit in item.edits() {
        let found = fields::container(object, &item.target, edit.list(), &edit.container);
        let (index, container) = found.ok_or_else(|| format!("Container {} is gone.", edit.container))?;
        let path = format!("/{}/{}/{index}", item.target.path.join("/"), edit.list());
        // All four settings as they were reviewed, whatever the object has now.
        let whole = ContainerEdit { before: quantities(&container["resources"]), ..edit.clone() };
        let resources = fields::edited(&container["resources"], &whole);
        operations.push(json!({"op": "test", "path": format!("{path}/name"), "value": edit.container}));
        operations.push(json!({"op": "add", "path": format!("{path}/resources"), "value": resources}));
    }
    Ok(operations.into())
}
