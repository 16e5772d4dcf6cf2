//! Reading a `ResourceList`.

use plimsoll_engine::inventory::Counts;
use plimsoll_model::Amount;
use serde_json::Value;

use crate::Json;

/// A list of resources, as numbers.
pub fn counts(list: &Value) -> Counts {
    list.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name.clone(), value.quantity()?))).collect()
}

pub fn amount(list: &Value) -> Amount {
    Amount { cores: list["cpu"].quantity().unwrap_or(0.0), bytes: list["memory"].quantity().unwrap_or(0.0) }
}
