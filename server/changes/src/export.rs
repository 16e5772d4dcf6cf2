//! A change as files for Git. The same change always gives the same bytes.

use std::collections::BTreeMap;

use plimsoll_cluster::{Address, Json, Sections, autoscalers};
use plimsoll_model::{ExportFormat, FieldEdit, GitExport, HpaEdit, LeftOut, Target, WHOLE_POD, WorkloadId};
use serde_json::{Value, json};

use crate::action::{Action, Operation};
use crate::concealing::has_hidden;
use crate::item::Item;
use crate::kustomize::{self, Folder};
use crate::manifest::{self, yaml};
use crate::{ObjectWrite, objects};

const VALUES_PATH: &str = "plimsoll.io/helm-values-path";

/// As a patch, a manifest must name a field to remove it. Only lists that are merged by name are entered.
fn mark_removed(before: &Value, after: &mut Value, merges_lists: bool) {
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => {
            for (name, value) in old {
                mark_removed(value, new.entry(name).or_insert(Value::Null), merges_lists);
            }
        }
        (Value::Array(old), Value::Array(new)) if merges_lists => {
            old.iter().zip(new).for_each(|(old, new)| mark_removed(old, new, merges_lists))
        }
        _ => {}
    }
}

struct Exporter {
    format: ExportFormat,
    documents: BTreeMap<String, Value>,
    /// Kustomize's, by the start of their files' paths.
    folders: BTreeMap<String, Folder>,
}

pub fn export(items: &[Item], format: ExportFormat, objects: &Sections) -> GitExport {
    let mut exporter = Exporter { format, documents: BTreeMap::new(), folders: BTreeMap::new() };
    let mut items: Vec<_> = items.iter().collect();
    items.sort_by_key(|item| &item.target.id);
    let mut left_out = Vec::new();
    for item in items {
        let added = match item.action {
            Action::Resize(_) => exporter.add_resize(item, objects),
            _ => item.writes().iter().try_for_each(|write| exporter.add_write(item, write)),
        };
        left_out.extend(added.err().map(|reason| LeftOut { workload: item.workload.clone(), reason }));
    }
    let mut files = exporter.documents.into_iter().map(|(path, document)| (path, yaml(&document))).collect();
    for (prefix, folder) in exporter.folders {
        folder.write(&prefix, &mut files);
    }
    GitExport { files, left_out }
}

impl Exporter {
    fn is_kustomize(&self) -> bool {
        matches!(self.format, ExportFormat::Kustomize | ExportFormat::KustomizeByNamespace)
    }

    fn folder(&mut self, item: &Item) -> &mut Folder {
        let is_split = self.format == ExportFormat::KustomizeByNamespace;
        let prefix = if is_split { format!("{}/", folder_name(&item.workload)) } else { String::new() };
        self.folders.entry(prefix).or_default()
    }

    fn add_patch(&mut self, item: &Item, target: &Target, patch: Value) {
        let with_namespace = self.format == ExportFormat::Kustomize;
        self.folder(item).add_patch(target, patch, with_namespace);
    }

    /// All of it or nothing, since a request and its HPA's settings hold only together.
    fn add_resize(&mut self, item: &Item, objects: &Sections) -> Result<(), String> {
        if let Some(flag) = item.edits().flat_map(|edit| &edit.flags).next() {
            return Err(format!(
                "Set {} by hand, with the values: the text around it is not kept.",
                flag.flag.spelled(&flag.after)
            ));
        }
        let live = |target: &Target| objects.object(&Address::from(target)).unwrap_or_default();
        let template = item.edits().next().map(|_| live(&item.target));
        let hpa = item.hpa().map(|edit| (edit, live(&edit.target)));
        if self.format == ExportFormat::Helm {
            let mut files = BTreeMap::new();
            template.iter().try_for_each(|object| add_values(self.values_of(&mut files, object), item, object))?;
            hpa.iter()
                .try_for_each(|(edit, object)| add_hpa_values(self.values_of(&mut files, object), edit, object))?;
            self.documents.extend(files);
            return Ok(());
        }
        let operations = |(edit, object): (&'_ HpaEdit, Value)| {
            let patch = autoscalers::operations(&object, &edit.before, &edit.after);
            patch
                .map(|patch| (edit.target.clone(), json!(patch)))
                .ok_or(format!("{} has other metrics now.", edit.autoscaler()))
        };
        let hpa = hpa.map(operations).transpose()?;
        if self.is_kustomize() {
            let resources = template.map(|object| kustomize::resources_patch(item, &object)).transpose()?;
            for (target, patch) in resources.map(|patch| (item.target.clone(), patch)).into_iter().chain(hpa) {
                self.add_patch(item, &target, patch);
            }
        } else {
            let manifest = template.map(|_| manifest::object(item, |edit| manifest::whole(&edit.after)));
            self.documents.extend(manifest.map(|manifest| (path_of(&item.target.id), manifest)));
            self.documents
                .extend(hpa.map(|(target, patch)| (path_of(&target.id).replace(".yaml", ".patch.yaml"), patch)));
        }
        Ok(())
    }

    /// The values file of the object's release, as a copy in `files`.
    fn values_of<'a>(&self, files: &'a mut BTreeMap<String, Value>, object: &Value) -> &'a mut Value {
        let release = object.annotation("meta.helm.sh/release-name").or(object.label("app.kubernetes.io/instance"));
        let file =
            format!("{}/{}.values.yaml", file_name(object.namespace()), file_name(release.unwrap_or(object.name())));
        files.entry(file).or_insert_with_key(|file| self.documents.get(file).cloned().unwrap_or(json!({})))
    }

    fn add_write(&mut self, item: &Item, write: &ObjectWrite) -> Result<(), String> {
        let ObjectWrite { target, operation } = write;
        let [before, after] = objects::sides(write);
        let mut after = after.ok_or("It is to be deleted: remove its manifest.")?;
        if has_hidden(&after) {
            return Err(
                "Some of its values are hidden. Only its author and approvers get them, until it is written.".into()
            );
        }
        let names_members = |field: &FieldEdit| field.path.iter().any(|name| name.starts_with('['));
        let merges_lists = matches!(operation, Operation::Edit { fields } if fields.iter().any(names_members));
        if let Some(before) = &before {
            mark_removed(before, &mut after, merges_lists);
        }
        if self.is_kustomize() && before.is_some() {
            if merges_lists && !kustomize::is_built_in(target) {
                return Err(
                    "Kustomize would replace its whole list of containers. Merge the YAML export by hand.".into()
                );
            }
            self.add_patch(item, target, after);
            return Ok(());
        }
        let path = path_of(if target.id == item.target.id { &item.workload } else { &target.id });
        if self.is_kustomize() {
            self.folder(item).add_resource(path.clone());
        }
        self.documents.insert(path, after);
        Ok(())
    }
}

fn folder_name(id: &WorkloadId) -> String {
    file_name(&id.namespace.replace('*', "cluster"))
}

fn path_of(id: &WorkloadId) -> String {
    format!("{}/{}-{}.yaml", folder_name(id), file_name(&id.kind.to_lowercase()), file_name(&id.name))
}

/// Names come from the cluster, and must not lead out of the folder.
fn file_name(name: &str) -> String {
    name.trim_start_matches('.').replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_")
}

fn add_values(values: &mut Value, item: &Item, object: &Value) -> Result<(), String> {
    let first = item.target.path.iter().fold(object, |value, field| &value[field])["containers"][0]["name"].text();
    for edit in item.edits() {
        let name = &edit.container;
        let entries = object
            .annotation(VALUES_PATH)
            .unwrap_or_default()
            .split(',')
            .map(|entry| entry.split_once('=').unwrap_or((first, entry)));
        let path = entries.into_iter().find(|(container, path)| container.trim() == name && !path.trim().is_empty());
        let (_, path) =
            path.ok_or_else(|| format!("Its annotation {VALUES_PATH} gives no path for container {name}."))?;
        set_values(values, path, manifest::changed(edit))?;
    }
    Ok(())
}

/// Under the names that `helm create` gives them.
fn add_hpa_values(values: &mut Value, edit: &HpaEdit, object: &Value) -> Result<(), String> {
    let name = edit.autoscaler();
    let path = object.annotation(VALUES_PATH).ok_or_else(|| format!("{name} has no annotation {VALUES_PATH}."))?;
    let after = &edit.after;
    let target = after.cpu_targets.get(WHOLE_POD).filter(|_| after.cpu_targets.len() == 1);
    let target =
        target.ok_or_else(|| format!("{name} measures single containers, for which charts have no usual name."))?;
    let settings = json!({
        "minReplicas": after.min_replicas, "maxReplicas": after.max_replicas, "targetCPUUtilizationPercentage": target
    });
    set_values(values, path, settings)
}

fn set_values(values: &mut Value, path: &str, changed: Value) -> Result<(), String> {
    let keys: Vec<_> = path.trim().trim_start_matches(".Values").split('.').filter(|key| !key.is_empty()).collect();
    if keys.len() > 16 || path.contains('[') {
        return Err(format!("{path:?} is too deep, or leads into a list, which Helm would replace whole."));
    }
    let clash = || format!("Another container sets other values at {}.", path.trim());
    let mut place = values;
    for key in keys {
        place = place.as_object_mut().ok_or_else(clash)?.entry(key).or_insert(json!({}));
    }
    if *place != json!({}) && *place != changed {
        return Err(clash());
    }
    *place = changed;
    Ok(())
}

/// The files in a tar archive, with a note on what was left out. They lie in a folder of their own, so that unpacking
/// overwrites neither the user's files nor another change's.
pub fn archive(change: u64, export: &GitExport) -> Vec<u8> {
    let notes: String = export.left_out.iter().map(|left| format!("{}: {}\n", left.workload, left.reason)).collect();
    let note = (!notes.is_empty()).then_some(("LEFT-OUT.txt", &notes));
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in export.files.iter().map(|(path, content)| (path.as_str(), content)).chain(note) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        let path = format!("plimsoll-change-{change}/{path}");
        archive.append_data(&mut header, path, content.as_bytes()).expect("the paths are plain and relative");
    }
    archive.into_inner().expect("writing to memory succeeds")
}
