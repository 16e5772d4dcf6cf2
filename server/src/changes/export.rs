//! A change as files for Git. The same change always gives the same bytes.

use std::collections::BTreeMap;

use plimsoll_model::{ContainerEdit, ExportFormat, GitExport, Item, LeftOut, Operation, WorkloadId};
use serde_json::{Value, json};

use super::fields;
use super::manifest::{self, yaml};
use crate::cluster::{Address, Json, Kind, Sections, quantities};

const VALUES_PATH: &str = "plimsoll.io/helm-values-path";

/// As a patch, a manifest must name the old GPU resource to remove it.
fn mark_removed(before: &Value, after: &mut Value) {
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().for_each(|(name, value)| mark_removed(value, new.entry(name).or_insert(Value::Null)))
        }
        (Value::Array(old), Value::Array(new)) => old.iter().zip(new).for_each(|(old, new)| mark_removed(old, new)),
        _ => {}
    }
}

pub fn export(items: &[Item], format: ExportFormat, objects: &Sections) -> GitExport {
    let operated = |item: &Item| {
        let operation = item.operation.as_ref().filter(|own| **own != Operation::Drain && !item.is_cut())?;
        let [before, mut after] = super::objects::sides(item, operation);
        if let (true, Some(before), Some(after)) = (item.is_swap(), before, &mut after) {
            mark_removed(&before, after);
        }
        Some((
            path_of(&WorkloadId {
                namespace: item.workload.namespace.replace('*', "cluster"),
                ..item.workload.clone()
            }),
            after?,
        ))
    };
    let mut documents: BTreeMap<String, Value> = items.iter().filter_map(operated).collect();
    let mut items: Vec<_> = items.iter().filter(|item| item.edits().next().is_some()).collect();
    items.sort_by_key(|item| &item.target.id);
    let mut left_out = Vec::new();
    for item in items {
        let (id, object) = (&item.target.id, objects.object(&Address::from(&item.target)).unwrap_or_default());
        let added = match format {
            ExportFormat::Kustomize => add_patch(&mut documents, "kustomization.yaml".into(), item, &object, true),
            ExportFormat::KustomizeByNamespace => add_patch(
                &mut documents,
                format!("{}/kustomization.yaml", file_name(&id.namespace)),
                item,
                &object,
                false,
            ),
            ExportFormat::Helm => add_values(&mut documents, item, &object),
            ExportFormat::Yaml => {
                documents.insert(path_of(id), manifest::object(item, |edit| manifest::whole(&edit.after)));
                Ok(())
            }
        };
        left_out.extend(added.err().map(|reason| LeftOut { workload: item.workload.clone(), reason }));
    }
    GitExport { files: documents.into_iter().map(|(path, document)| (path, yaml(&document))).collect(), left_out }
}

fn path_of(id: &WorkloadId) -> String {
    format!("{}/{}-{}.yaml", file_name(&id.namespace), file_name(&id.kind.to_lowercase()), file_name(&id.name))
}

/// Names come from the cluster, and must not lead out of the folder.
fn file_name(name: &str) -> String {
    name.trim_start_matches('.').replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_")
}

fn add_patch(
    documents: &mut BTreeMap<String, Value>,
    path: String,
    item: &Item,
    object: &Value,
    with_namespace: bool,
) -> Result<(), String> {
    let id = &item.target.id;
    let gvk = Address::from(&item.target).kind.group_version_kind();
    // A target's name is a regular expression.
    let mut target = json!({"group": gvk.group, "kind": id.kind, "name": id.name.replace('.', "\\.")});
    let mut merge = manifest::object(item, manifest::changed);
    if with_namespace {
        target["namespace"] = json!(id.namespace);
    }
    merge["metadata"] = json!({"name": id.name});
    let is_built_in = Kind::built_in().any(|kind| kind.api_version == item.target.api_version);
    let patch = if is_built_in { merge } else { operations(item, object)? };
    let component = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": []});
    let patches = documents.entry(path).or_insert(component)["patches"].as_array_mut().expect("it was made an array");
    patches.push(json!({"patch": yaml(&patch), "target": target}));
    Ok(())
}

/// Kustomize would replace a custom kind's whole list of containers, so each one is reached by its place.
fn operations(item: &Item, object: &Value) -> Result<Value, String> {
    let mut operations = Vec::new();
    for edit in item.edits() {
        let found = fields::container(object, &item.target, edit.list(), &edit.container);
        let (index, container) = found.ok_or_else(|| format!("Container {} is gone.", edit.container))?;
        let path = format!("/{}/{}/{index}", item.target.path.join("/"), edit.list());
        // All four settings as they were reviewed, whatever the object has now.
        let whole = ContainerEdit { before: quantities(&container["resources"]), ..edit.clone() };
        operations.push(json!({"op": "test", "path": format!("{path}/name"), "value": edit.container}));
        operations.push(json!({"op": "add", "path": format!("{path}/resources"), "value": fields::edited(&container["resources"], &whole)}));
    }
    Ok(operations.into())
}

fn add_values(documents: &mut BTreeMap<String, Value>, item: &Item, object: &Value) -> Result<(), String> {
    let (id, annotations) = (&item.target.id, &object["metadata"]["annotations"]);
    let release = annotations["meta.helm.sh/release-name"]
        .as_str()
        .or(object["metadata"]["labels"]["app.kubernetes.io/instance"].as_str());
    let file = format!("{}/{}.values.yaml", file_name(&id.namespace), file_name(release.unwrap_or(&id.name)));
    let mut values = documents.get(&file).cloned().unwrap_or(json!({}));
    let first = item.target.path.iter().fold(object, |value, field| &value[field])["containers"][0]["name"].text();
    for edit in item.edits() {
        let name = &edit.container;
        let entries =
            annotations[VALUES_PATH].text().split(',').map(|entry| entry.split_once('=').unwrap_or((first, entry)));
        let path = entries.into_iter().find(|(container, path)| container.trim() == name && !path.trim().is_empty());
        let (_, path) =
            path.ok_or_else(|| format!("Its annotation {VALUES_PATH} gives no path for container {name}."))?;
        let keys: Vec<_> = path.trim().trim_start_matches(".Values").split('.').filter(|key| !key.is_empty()).collect();
        if keys.len() > 16 || path.contains('[') {
            return Err(format!("{path:?} is too deep, or leads into a list, which Helm would replace whole."));
        }
        let clash = || format!("Another container sets other values at {}.", path.trim());
        let mut place = &mut values;
        for key in keys {
            place = place.as_object_mut().ok_or_else(clash)?.entry(key).or_insert(json!({}));
        }
        let changed = manifest::changed(edit);
        if *place != json!({}) && *place != changed {
            return Err(clash());
        }
        *place = changed;
    }
    documents.insert(file, values);
    Ok(())
}

/// The files in a tar archive, with a note on what was left out.
pub fn archive(export: &GitExport) -> Vec<u8> {
    let notes: String = export.left_out.iter().map(|left| format!("{}: {}\n", left.workload, left.reason)).collect();
    let note = (!notes.is_empty()).then_some(("LEFT-OUT.txt", &notes));
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in export.files.iter().map(|(path, content)| (path.as_str(), content)).chain(note) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, content.as_bytes()).expect("the paths are plain and relative");
    }
    archive.into_inner().expect("writing to memory succeeds")
}
