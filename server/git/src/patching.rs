//! The edits that might give an object a value, the likeliest first. Only rendering tells which one does.

use std::cmp::Reverse;
use std::path::PathBuf;

use plimsoll_cluster::Json;
use serde_json::{Value, json};

use crate::objects::Goal;
use crate::place::{self, Place, Step, keys};
use crate::work_tree::{Edits, WorkTree, folder_of};
use crate::yaml::{self, Stream};

/// A document, and the objects and patches that stand inside it.
fn pieces(document: Value) -> Vec<(Place, Value)> {
    let mut pieces = Vec::new();
    place::walk(&document, &mut Vec::new(), &mut |place, value| match place {
        [Step::Key(list), Step::Index(_)] if list == "items" => pieces.push((place.to_vec(), value.clone())),
        [Step::Key(list), ..] if list.starts_with("patch") && value.text().contains('\n') => {
            let inline = Stream::parse(value.text()).and_then(|stream| Some(stream.documents.first()?.literal()));
            pieces.extend(inline.map(|patch| ([place, &[Step::Nested]].concat(), patch)));
        }
        _ => {}
    });
    pieces.push((Place::new(), document));
    pieces
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Likelihood {
    HasTheField,
    HasTheObject,
    /// A patch's own name is ignored where it has a target.
    MayPatchIt,
    TakesAnOperation,
}

/// Where in `piece` the goal could be written, and what.
fn openings(piece: &Value, object: &Value, (place, value): &Goal) -> Vec<(Likelihood, Place, Value)> {
    if piece.kind() == object.kind() {
        let is_named_so = object.name().contains(piece.name());
        let likelihood = match place::get(piece, place) {
            Some(_) if is_named_so => Likelihood::HasTheField,
            None if is_named_so => Likelihood::HasTheObject,
            _ if piece["spec"]["selector"].is_null() => Likelihood::MayPatchIt,
            _ => return Vec::new(),
        };
        return vec![(likelihood, place.clone(), value.clone())];
    }
    let pointers = place::pointers(object, place);
    let operations = piece.items().iter().enumerate().rev().filter(|(_, operation)| operation["op"] != "test");
    let within = operations.filter_map(|(index, operation)| {
        let depth = pointers.iter().position(|pointer| operation["path"] == **pointer)? + 1;
        let place = [&[Step::Index(index), Step::Key("value".into())], &place[depth..]].concat();
        Some((Likelihood::HasTheField, place, value.clone()))
    });
    let added =
        place::operation(object, place, value).filter(|_| piece[0]["op"].is_string() && !place.contains(&Step::Nested));
    within.chain(added.map(|operation| (Likelihood::TakesAnOperation, vec![Step::Append], operation))).collect()
}

pub fn in_place(tree: &mut WorkTree, files: &[PathBuf], object: &Value, goal: &Goal, most: usize) -> Vec<Edits> {
    let texts: Vec<_> = files.iter().filter_map(|file| Some((file, tree.read(file).ok()?))).collect();
    let mut found = Vec::new();
    for (file, text) in &texts {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let is_file_named_so = stem.contains(object.name()) || stem.split('-').any(|word| object.name().contains(word));
        for (index, document) in Stream::parse(text).unwrap_or_default().documents.iter().enumerate() {
            for (prefix, piece) in pieces(document.literal()) {
                for (likelihood, place, value) in openings(&piece, object, goal) {
                    let rank = (likelihood, Reverse(piece.name().len()), !is_file_named_so);
                    found.push((rank, *file, text, index, [prefix.clone(), place].concat(), value));
                }
            }
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    let edits = found.into_iter().flat_map(|(_, file, text, index, place, value)| {
        // Where a base has the value too, only a null in the patch removes it.
        let removed = value.is_null().then(|| yaml::remove(text, index, &place)).flatten();
        let texts = removed.into_iter().chain(yaml::set(text, index, &place, &value));
        texts.map(|edited| Edits::from([(file.clone(), edited)]))
    });
    edits.take(most).collect()
}

fn patch_file(tree: &WorkTree, kustomization: &std::path::Path, name: &str, kind: &str) -> Option<String> {
    let topic = match kind {
        "HorizontalPodAutoscaler" | "ScaledObject" => "scaling",
        "HelmRelease" | "Application" => "values",
        "ResourceQuota" => "quota",
        _ => "resources",
    };
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let numbers = std::iter::once(String::new()).chain((2..100).map(|number| format!("-{number}")));
    let mut names = numbers.map(|number| format!("{name}-{topic}{number}.yaml"));
    names.find(|name| tree.is_free(&folder_of(kustomization).join(name)))
}

/// A patch in a file of its own, listed in one of the `kustomizations` that is among the `editable` files.
pub fn new_patches(
    tree: &mut WorkTree,
    kustomizations: &[PathBuf],
    editable: &[PathBuf],
    object: &Value,
    (place, value): &Goal,
) -> Vec<Edits> {
    let mut tries = Vec::new();
    let mut name = object.name();
    for file in kustomizations.iter().filter(|_| !place.contains(&Step::Nested)) {
        let Ok(text) = tree.read(file) else { continue };
        let kustomization = yaml::mapping(&text).unwrap_or_default();
        // A kustomization patches before it renames.
        name = name.strip_prefix(kustomization["namePrefix"].text()).unwrap_or(name);
        name = name.strip_suffix(kustomization["nameSuffix"].text()).unwrap_or(name);
        let Some(path) = patch_file(tree, file, name, object.kind()).filter(|_| editable.contains(file)) else {
            continue;
        };
        let merged = place::skeleton(place, value).map(|mut patch| {
            patch["apiVersion"] = object["apiVersion"].clone();
            patch["kind"] = object["kind"].clone();
            patch["metadata"] = json!({"name": name});
            patch
        });
        // A merge would replace a custom kind's list of containers whole.
        let operations = place::operation(object, place, value).map(|operation| json!([operation]));
        let by_name = json!({"kind": object.kind(), "name": name});
        let by_namespace = json!({"kind": object.kind(), "name": name, "namespace": object.namespace()});
        for patch in merged.iter().chain(&operations) {
            for target in [&by_name, &by_namespace] {
                let entry = json!({"path": path, "target": target});
                let listed = yaml::set(&text, 0, &[keys(["patches"]), vec![Step::Append]].concat(), &entry);
                let new = (folder_of(file).join(&path), yaml::document(patch, &text));
                tries.extend(listed.map(|listed| Edits::from([(file.clone(), listed), new])));
            }
        }
        if tries.len() >= 12 {
            break;
        }
    }
    tries
}
