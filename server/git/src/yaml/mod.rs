//! YAML as values, and as text that is edited without touching what lies around a value.

mod spelling;
mod splice;
#[cfg(test)]
mod tests;
mod tree;

use anyhow::Result;
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;
pub(crate) use spelling::document;
pub(crate) use splice::{remove, set};
pub(crate) use tree::Stream;

/// The documents that are not empty. Of two equal keys the last counts, as it does for kubectl.
pub fn values(text: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        strict_booleans: true,
        // A snippet could show a Secret's lines.
        with_snippet: false,
        budget: serde_saphyr::budget! { max_documents: 50_000, max_nodes: 5_000_000, max_events: 10_000_000 },
    };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// The one mapping of a values file, which may be empty.
pub fn mapping(text: &str) -> Result<Value> {
    Ok(values(text)?.pop().unwrap_or_else(|| serde_json::json!({})))
}

/// Each document as its text spells it, with the line that it begins on.
pub fn lines(text: &str) -> Vec<(usize, Value)> {
    let mut line = 1;
    let mut counted = 0;
    let numbered = |document: &tree::Node| {
        line += text[counted..document.span.start].matches('\n').count();
        counted = document.span.start;
        (line, document.literal())
    };
    Stream::parse(text).unwrap_or_default().documents.iter().map(numbered).collect()
}
