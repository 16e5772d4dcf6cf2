use plimsoll_model::Moment;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Json;

/// One entry of a status' `conditions`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub reason: String,
    #[serde(default)]
    pub message: String,
    pub last_transition_time: Moment,
}

impl Condition {
    /// It keeps its time from `old` unless it has turned.
    pub fn new(name: &str, holds: bool, reason: &str, message: String, old: &[Self], now: &Moment) -> Self {
        let status = if holds { "True" } else { "False" };
        let since = old
            .iter()
            .find(|condition| condition.name == name && condition.status == status)
            .map_or(now, |condition| &condition.last_transition_time);
        Self {
            name: name.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            last_transition_time: since.clone(),
        }
    }
}

/// The object's status, with `condition` in the place of any of its type.
pub fn status_with(object: &Value, condition: Value) -> Value {
    let mut status = object["status"].clone();
    let others = status["conditions"].items().iter().filter(|other| other["type"] != condition["type"]);
    let others: Vec<_> = others.cloned().collect();
    status["conditions"] = others.into_iter().chain([condition]).collect();
    status
}

/// Sets `fields`, by JSON pointer, if the object is still as it was read.
pub fn conditional(object: &Value, fields: impl IntoIterator<Item = (&'static str, Value)>) -> json_patch::Patch {
    let version =
        object["metadata"].get("resourceVersion").map(|version| ("/metadata/resourceVersion", version.clone()));
    let operations =
        version.into_iter().chain(fields).map(|(path, value)| json!({"op": "add", "path": path, "value": value}));
    serde_json::from_value(operations.collect()).expect("these are JSON patch operations")
}
