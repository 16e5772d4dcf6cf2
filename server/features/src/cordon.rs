//! Cordoning a node on behalf of a change, and opening it again.

use plimsoll_changes::{Operation, objects};
use plimsoll_cluster::Json;
use plimsoll_model::FieldEdit;
use serde_json::Value;

/// Names the change that cordoned a node. Plimsoll opens no node that lacks it.
const CORDONED_BY: &str = "plimsoll.io/cordoned-by";

fn setting(path: &[&str], after: Value) -> FieldEdit {
    FieldEdit { path: path.iter().map(|&name| name.into()).collect(), before: Value::Null, after }
}

pub fn unschedulable() -> FieldEdit {
    setting(&["spec", "unschedulable"], true.into())
}

pub fn cordon_fields(change: u64) -> Vec<FieldEdit> {
    vec![setting(&["metadata", "annotations", CORDONED_BY], change.to_string().into()), unschedulable()]
}

pub fn cordoning(change: u64) -> Operation {
    Operation::Edit { fields: cordon_fields(change) }
}

/// `None` unless the node is as `change` cordoned it.
pub fn uncordoning(node: Option<&Value>, change: u64) -> Option<Operation> {
    objects::reverse(&cordoning(change), node)
}

pub fn cordoned_by(node: &Value) -> Option<u64> {
    node.annotation(CORDONED_BY)?.parse().ok()
}

pub fn is_unschedulable(node: &Value) -> bool {
    *objects::field(node, &unschedulable().path) == true
}
