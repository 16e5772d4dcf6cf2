//! The autoscaler that a resize edits along with the template: comparing it, patching it and showing it.

use plimsoll_cluster::autoscalers::{autoscaler, operations};
use plimsoll_cluster::{Json, conditional};
use plimsoll_model::{HpaEdit, HpaSettings};
use serde_json::{Value, json};

use crate::manifest;

pub fn live(object: &Value) -> HpaSettings {
    autoscaler(object).settings()
}

/// How the object differs from every one of `expected`, if it does.
pub fn difference(object: Option<&Value>, edit: &HpaEdit, expected: &[&HpaSettings]) -> Option<String> {
    let name = edit.autoscaler();
    let Some(live) = object.map(live) else { return Some(format!("{name} no longer exists.")) };
    (!expected.contains(&&live)).then(|| format!("{name} now has {}, not {}.", live.describe(), expected[0].describe()))
}

/// How the object differs from the one that was reviewed, if it does.
pub fn staleness(object: Option<&Value>, edit: &HpaEdit) -> Option<String> {
    match object {
        Some(object) if object.uid() != edit.target.uid => {
            Some(format!("{} was deleted and created again.", edit.autoscaler()))
        }
        _ => difference(object, edit, &[&edit.before]),
    }
}

/// Gives the object `wanted`, if it is still as it was read. It must have the same metrics.
pub fn patch(object: &Value, wanted: &HpaSettings) -> json_patch::Patch {
    let mut patch = conditional(object, []);
    patch.0.extend(json!(operations(object, &live(object), wanted)).read::<json_patch::Patch>().0);
    patch
}

pub fn diff(edit: &HpaEdit) -> String {
    let side = |settings: &HpaSettings| {
        let lines = settings.lines().into_iter().map(|(name, value)| format!("{name}: {value}\n"));
        format!("# {}\n{}", edit.autoscaler(), lines.collect::<String>())
    };
    manifest::diff(&side(&edit.before), &side(&edit.after))
}
