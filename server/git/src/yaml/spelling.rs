//! New YAML, in the style of the text that it goes into.

use serde_json::Value;

/// Whether YAML reads it as this string without quotes.
pub fn is_plain(text: &str) -> bool {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let is_keyword = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&&*text.to_lowercase());
    is_word && !is_keyword && text.parse::<f64>().is_err()
}

/// On one line. `is_json` puts every string in quotes.
pub fn flow(value: &Value, is_json: bool) -> String {
    match value {
        Value::String(text) if !is_json && is_plain(text) => text.clone(),
        Value::Array(_) => format!("[{}]", flow_content(value, is_json)),
        Value::Object(_) => format!("{{{}}}", flow_content(value, is_json)),
        scalar => scalar.to_string(),
    }
}

/// What stands between a collection's brackets.
pub fn flow_content(value: &Value, is_json: bool) -> String {
    let entry =
        |(key, value): (&String, _)| format!("{}: {}", flow(&key.as_str().into(), is_json), flow(value, is_json));
    let entries = value.as_object().into_iter().flatten().map(entry);
    let items = value.as_array().into_iter().flatten().map(|item| flow(item, is_json));
    entries.chain(items).collect::<Vec<_>>().join(", ")
}

/// The lines of a block, with each level `step` columns further in.
pub fn block(value: &Value, step: usize) -> Vec<String> {
    let mut lines = Vec::new();
    match value {
        Value::Object(entries) => {
            for (key, value) in entries {
                let key = flow(&key.as_str().into(), false);
                if value.is_object() || value.is_array() {
                    lines.push(format!("{key}:"));
                    lines.extend(block(value, step).iter().map(|line| format!("{:step$}{line}", "")));
                } else {
                    lines.push(format!("{key}: {}", flow(value, false)));
                }
            }
        }
        Value::Array(items) => {
            for (index, line) in items.iter().flat_map(|item| block(item, step).into_iter().enumerate()) {
                lines.push(format!("{} {line}", if index == 0 { '-' } else { ' ' }));
            }
        }
        scalar => lines.push(flow(scalar, false)),
    }
    lines
}

pub fn line_ending(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// A whole file, with the line ending of `neighbour`.
pub fn document(value: &Value, neighbour: &str) -> String {
    let ending = line_ending(neighbour);
    block(value, 2).join(ending) + ending
}
