use plimsoll_engine::inventory::Labels;
use plimsoll_engine::quantity;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads the fields of a Kubernetes object. Custom resources share no Rust type, so all kinds are read this way.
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
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn labels(&self) -> Labels;
    fn generation(&self) -> i64;
    /// The owner reference that is marked as the controller.
    fn controller(&self) -> Option<&Value>;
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

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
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
