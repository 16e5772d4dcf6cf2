//! The fields of an object that an item touches: reading them, comparing them and writing them.

use plimsoll_cluster::{Json, flags, quantities};
use plimsoll_engine::quantity;
use plimsoll_model::{ContainerEdit, Field, FlagEdit, Quantities, RuntimeFlag, Target};
use serde_json::{Map, Value, json};

use crate::item::Item;

/// The container's place in its list, and the container.
pub fn container<'a>(object: &'a Value, target: &Target, list: &str, name: &str) -> Option<(usize, &'a Value)> {
    let spec = target.path.iter().fold(object, |value, field| &value[field]);
    spec[list].items().iter().enumerate().find(|(_, container)| container["name"] == name)
}

pub fn live(object: &Value, target: &Target, edit: &ContainerEdit) -> Option<Quantities> {
    container(object, target, edit.list(), &edit.container).map(|(_, container)| quantities(&container["resources"]))
}

/// `None` where it is no single literal.
pub fn live_flag(object: &Value, target: &Target, edit: &ContainerEdit, flag: RuntimeFlag) -> Option<String> {
    flags::value(container(object, target, edit.list(), &edit.container)?.1, flag)
}

/// `1` and `1000m` are the same.
pub fn same(a: Option<&String>, b: Option<&String>) -> bool {
    a.map(|spelled| quantity::parse(spelled).ok()) == b.map(|text| quantity::parse(text).ok())
}

/// How the object differs from the one that was reviewed, if it does. The checks rest on all four settings of a
/// container, so all four count.
pub fn staleness(object: Option<&Value>, item: &Item) -> Option<String> {
    match object {
        Some(object) if object.uid() != item.target.uid => {
            Some(format!("{} was deleted and created again.", item.target.id))
        }
        _ => difference(object, item, |edit| (&edit.before, Field::ALL.into()), |flag| vec![&flag.before]),
    }
}

/// How the object differs from the new values, if it does.
pub fn shortfall(object: Option<&Value>, item: &Item) -> Option<String> {
    difference(object, item, |edit| (&edit.after, edit.touched().collect()), |flag| vec![&flag.after])
}

/// How the object has a value that is neither the old one nor the new one, if it has.
pub fn divergence(object: Option<&Value>, item: &Item) -> Option<String> {
    difference(
        object,
        item,
        |edit| {
            let live = object.and_then(|object| live(object, &item.target, edit)).unwrap_or_default();
            (&edit.before, edit.touched().filter(|field| !same(live.get(field), edit.after.get(field))).collect())
        },
        |flag| vec![&flag.before, &flag.after],
    )
}

fn difference(
    object: Option<&Value>,
    item: &Item,
    expected: impl Fn(&ContainerEdit) -> (&Quantities, Vec<Field>),
    expected_flag: fn(&FlagEdit) -> Vec<&String>,
) -> Option<String> {
    let Some(object) = object else { return Some(format!("{} no longer exists.", item.target.id)) };
    item.edits().find_map(|edit| {
        let name = &edit.container;
        let Some(live) = live(object, &item.target, edit) else { return Some(format!("Container {name} is gone.")) };
        for flag in &edit.flags {
            let expected = expected_flag(flag);
            let live = live_flag(object, &item.target, edit, flag.flag).unwrap_or_else(|| "no single literal".into());
            if !expected.contains(&&live) {
                return Some(format!("{} of {name} is now {live}, not {}.", flag.flag.name(), expected[0]));
            }
        }
        let (expected, fields) = expected(edit);
        let field = fields.into_iter().find(|field| !same(live.get(field), expected.get(field)))?;
        let [live, expected] = [&live, expected].map(|side| side.get(&field).map_or("unset", String::as_str));
        Some(format!("The {} of {name} is now {live}, not {expected}.", field.key()))
    })
}

/// Sets and removes the touched fields, if the object is still as it was read. `object` must not be stale.
pub fn patch(object: &Value, item: &Item) -> json_patch::Patch {
    let version = object["metadata"].get("resourceVersion");
    let precondition =
        version.map(|version| json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version}));
    let mut operations = Vec::from_iter(precondition);
    for edit in item.edits() {
        let Some((index, container)) = container(object, &item.target, edit.list(), &edit.container) else { continue };
        let path = format!("/{}/{}/{index}", item.target.path.join("/"), edit.list());
        operations.extend(edit.touched().next().map(|_| match edited(&container["resources"], edit) {
            resources if resources.is_empty() => json!({"op": "remove", "path": format!("{path}/resources")}),
            resources => json!({"op": "add", "path": format!("{path}/resources"), "value": resources}),
        }));
        let mut flagged = container.clone();
        for flag in &edit.flags {
            flags::set(&mut flagged, flag.flag, &flag.after);
        }
        for operation in json_patch::diff(container, &flagged).0 {
            let mut operation = json!(operation);
            operation["path"] = format!("{path}{}", operation["path"].text()).into();
            operations.push(operation);
        }
    }
    serde_json::from_value(operations.into()).expect("these are JSON patch operations")
}

/// Other resources, such as GPUs, stay. A section that is left empty goes, so that an undo leaves no trace.
pub fn edited(resources: &Value, edit: &ContainerEdit) -> Map<String, Value> {
    let mut resources: Map<String, Value> = resources.read();
    for field in edit.touched() {
        let (section, name) = field.path();
        let mut values: Map<String, Value> = resources.remove(section).unwrap_or_default().read();
        match edit.after.get(&field) {
            Some(value) => values.insert(name.into(), value.clone().into()),
            None => values.remove(name),
        };
        resources.extend((!values.is_empty()).then(|| (section.to_owned(), values.into())));
    }
    resources
}

/// What is touched, before and after, on a line each, for the audit log and Events.
pub fn describe(item: &Item) -> [String; 2] {
    [0, 1].map(|side| {
        let container = |edit: &ContainerEdit| {
            let values = [&edit.before, &edit.after][side];
            let settings = edit
                .touched()
                .map(|field| format!("{}={}", field.key(), values.get(&field).map_or("unset", String::as_str)));
            let flags = edit.flags.iter().map(|flag| flag.flag.spelled([&flag.before, &flag.after][side]));
            format!("{}: {}", edit.container, settings.chain(flags).collect::<Vec<_>>().join(" "))
        };
        let hpa =
            item.hpa().map(|edit| format!("{}: {}", edit.autoscaler(), [&edit.before, &edit.after][side].describe()));
        item.edits().map(container).chain(hpa).collect::<Vec<_>>().join("; ")
    })
}
