//! An item as pieces of YAML.

use plimsoll_model::{ChangeDetail, ContainerEdit, Item, Operation, Quantities};
use serde_json::{Map, Value, json};
use similar::TextDiff;

use crate::concealing::conceal_item;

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
pub fn diff(item: &Item) -> String {
    if item.mandate.is_some() {
        return item.manifest.lines().map(|line| format!("+{line}\n")).collect();
    }
    let sides = match &item.operation {
        Some(operation) => super::objects::sides(item, operation),
        None => [object(item, |edit| whole(&edit.before)), object(item, |edit| whole(&edit.after))].map(Some),
    };
    let [before, after] = sides.map(|side| side.as_ref().map(yaml).unwrap_or_default());
    let after = match &item.operation {
        Some(Operation::Partition { after: layout, .. }) if !layout.cards.is_empty() => {
            format!(
                "{after}---\n{}",
                yaml(&json!({"mig-configs": {&layout.config: plimsoll_engine::mig::config::entry(&layout.cards)}}))
            )
        }
        _ => after,
    };
    TextDiff::from_lines(&before, &after)
        .iter_all_changes()
        .map(|line| format!("{}{}", line.tag(), line.value()))
        .collect()
}

/// Conceals each item, and draws its diff again.
pub fn conceal_detail(detail: &mut ChangeDetail) {
    for shown in detail.items.items.iter_mut().filter(|shown| shown.item.operation.is_some()) {
        conceal_item(&mut shown.item);
        shown.diff = diff(&shown.item);
    }
}
