use plimsoll_engine::inventory::Labels;
use plimsoll_engine::quantity;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};

/// Of any kind's status.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StatusCondition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
    pub last_transition_time: Option<Time>,
}

/// Reads a Kubernetes object. All kinds travel as JSON, and other crates take its parts as `k8s-openapi`'s types or
/// those of the module `resources`.
pub trait Json {
    /// Empty where there is no string.
    fn text(&self) -> &str;
    /// Empty where there is no array.
    fn items(&self) -> &[Value];
    fn quantity(&self) -> Option<f64>;
    fn count(&self) -> Option<u32>;
    /// An RFC 3339 time as Unix seconds.
    fn time(&self) -> Option<i64>;
    /// The default where the value is missing or has another shape.
    fn read<T: DeserializeOwned + Default>(&self) -> T;
    fn metadata(&self) -> ObjectMeta;
    fn spec<T: DeserializeOwned + Default>(&self) -> T;
    fn status<T: DeserializeOwned + Default>(&self) -> T;
    fn conditions(&self) -> Vec<StatusCondition>;
    fn condition(&self, name: &str) -> Option<StatusCondition>;
    /// Whether the condition is there, and true.
    fn has_condition(&self, name: &str) -> bool;
    fn kind(&self) -> &str;
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    /// In Unix seconds.
    fn created_at(&self) -> Option<i64>;
    fn is_being_deleted(&self) -> bool;
    fn labels(&self) -> Labels;
    fn generation(&self) -> i64;
    /// The owner reference that is marked as the controller.
    fn controller(&self) -> Option<&Value>;
}

fn part<T: DeserializeOwned + Default>(object: &Value, name: &str) -> T {
    let read = Option::<T>::deserialize(&object[name]).inspect_err(|cause| {
        tracing::warn!("the {name} of {} {} cannot be read: {cause}", object.kind(), object.name());
    });
    read.ok().flatten().unwrap_or_default()
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn quantity(&self) -> Option<f64> {
        self.as_f64().or_else(|| quantity::parse(self.as_str()?).ok())
    }

    fn count(&self) -> Option<u32> {
        self.as_u64()?.try_into().ok()
    }

    fn time(&self) -> Option<i64> {
        Some(self.as_str()?.parse::<jiff::Timestamp>().ok()?.as_second())
    }

    fn read<T: DeserializeOwned + Default>(&self) -> T {
        T::deserialize(self).unwrap_or_default()
    }

    fn metadata(&self) -> ObjectMeta {
        part(self, "metadata")
    }

    fn spec<T: DeserializeOwned + Default>(&self) -> T {
        part(self, "spec")
    }

    fn status<T: DeserializeOwned + Default>(&self) -> T {
        part(self, "status")
    }

    fn conditions(&self) -> Vec<StatusCondition> {
        self["status"]["conditions"].items().iter().map(Json::read).collect()
    }

    fn condition(&self, name: &str) -> Option<StatusCondition> {
        self.conditions().into_iter().find(|condition| condition.name == name)
    }

    fn has_condition(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition.is_true())
    }

    fn kind(&self) -> &str {
        self["kind"].text()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn created_at(&self) -> Option<i64> {
        self["metadata"]["creationTimestamp"].time()
    }

    fn is_being_deleted(&self) -> bool {
        self["metadata"].get("deletionTimestamp").is_some()
    }

    fn labels(&self) -> Labels {
        self["metadata"]["labels"].read()
    }

    fn generation(&self) -> i64 {
        self["metadata"]["generation"].as_i64().unwrap_or(0)
    }

    fn controller(&self) -> Option<&Value> {
        self["metadata"]["ownerReferences"].items().iter().find(|owner| owner["controller"] == true)
    }
}
