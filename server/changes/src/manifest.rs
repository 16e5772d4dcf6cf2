//! An item as pieces of YAML.

use plimsoll_model::{ChangeDetail, ContainerEdit, Quantities};
use serde_json::{Map, Value, json};
use similar::TextDiff;

use crate::concealing::conceal_item;
use crate::item::Item;
use crate::view::view;
use crate::{ObjectWrite, objects, upgrade};

pub fn yaml(value: &impl serde::Serialize) -> String {
    serde_saphyr::to_string(value).expect("JSON is YAML")
}

/// `requests` and `limits`. A value that is `None` is written as null, which removes it in a patch.
pub fn resources<'a>(values: impl Iterator<Item = (plimsoll_model::Field, Option<&'a String>)>) -> Value {
    let mut resources = json!({});
    for (field, value) in values {
        resources[field.path().0][field.path().1] = json!(value);
    }
    resources
}

/// Only the settings that change.
pub fn changed(edit: &ContainerEdit) -> Value {
    resources(edit.touched().map(|field| (field, edit.after.get(&field))))
}

pub fn whole(quantities: &Quantities) -> Value {
    resources(quantities.iter().map(|(&field, value)| (field, Some(value))))
}

/// The item's object, with nothing in it but the `resources` of the containers that change.
pub fn object(item: &Item, resources_of: impl Fn(&ContainerEdit) -> Value) -> Value {
    let mut spec = Map::new();
    for edit in item.edits() {
        let list = spec.entry(edit.list()).or_insert(json!([])).as_array_mut().expect("it was made an array");
        list.push(json!({"name": edit.container, "resources": resources_of(edit)}));
    }
    let mut object = item.target.path.iter().rev().fold(Value::Object(spec), |inner, field| json!({field: inner}));
    let id = &item.target.id;
    object["apiVersion"] = json!(item.target.api_version);
    object["kind"] = json!(id.kind);
    object["metadata"] = json!({"name": id.name, "namespace": id.namespace});
    object.sort_all_objects();
    object
}

/// Every line, marked with a space, `-` or `+`.
pub fn diff(before: &str, after: &str) -> String {
    TextDiff::from_lines(before, after)
        .iter_all_changes()
        .map(|line| format!("{}{}", line.tag(), line.value()))
        .collect()
}

/// A side is `None` where the object does not exist.
pub fn diff_of_objects(sides: [Option<Value>; 2]) -> String {
    let [before, after] = sides.map(|side| side.as_ref().map(yaml).unwrap_or_default());
    diff(&before, &after)
}

pub fn diff_of_writes(item: &Item) -> String {
    let diffs: Vec<_> = item.writes().iter().map(|write| diff_of_objects(objects::sides(write))).collect();
    diffs.join(" ---\n")
}

/// The specs before and after.
pub fn describe_writes(writes: &[ObjectWrite]) -> [String; 2] {
    let sides: Vec<_> = writes.iter().map(objects::sides).collect();
    let spec = |object: &Option<Value>| {
        object.as_ref().and_then(|object| object.get("spec")).unwrap_or(&Value::Null).to_string()
    };
    [0, 1].map(|side| sides.iter().map(|sides| spec(&sides[side])).collect::<Vec<_>>().join("; "))
}

/// Conceals the items of a change in a report of 0.1.0, and draws their diffs again. Returns whether any changed.
pub fn conceal_detail(detail: &mut ChangeDetail) -> bool {
    let mut has_changed = false;
    for shown in &mut detail.items.items {
        let Ok(old) = serde_json::from_value(json!(shown.item)) else { continue };
        let item = upgrade::item(old);
        let mut concealed = item.clone();
        conceal_item(&mut concealed);
        if concealed != item {
            shown.diff = diff_of_writes(&concealed);
            shown.item = view(concealed);
            has_changed = true;
        }
    }
    has_changed
}
