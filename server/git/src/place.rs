//! The way to a field, in an object or in a file.

use plimsoll_cluster::Json;
use serde_json::{Value, json};

/// Stands for a string that holds YAML, in an object that has it parsed.
pub const NESTED_KEY: &str = "(yaml)";

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Key(String),
    /// The element of a list that has this `name`.
    Named(String),
    Index(usize),
    /// A new last element.
    Append,
    /// Into a string that holds YAML.
    Nested,
}

pub type Place = Vec<Step>;

pub fn keys<'a>(names: impl IntoIterator<Item = &'a str>) -> Place {
    names.into_iter().map(|name| Step::Key(name.into())).collect()
}

impl Step {
    /// As a part of a JSON pointer into `parent`. `None` where `parent` has no such child.
    fn token(&self, parent: &Value) -> Option<String> {
        match self {
            Self::Key(key) => parent.get(key).map(|_| escaped(key)),
            Self::Nested => parent.get(NESTED_KEY).map(|_| NESTED_KEY.into()),
            Self::Index(index) => parent.get(index).map(|_| index.to_string()),
            Self::Named(name) => Some(parent.items().iter().position(|item| item["name"] == **name)?.to_string()),
            Self::Append => None,
        }
    }
}

fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The JSON pointer after each step, for as long as `value` has something there other than null.
pub fn pointers(value: &Value, place: &[Step]) -> Vec<String> {
    let mut pointers: Vec<String> = Vec::new();
    for step in place {
        let parent = pointers.last().map_or("", String::as_str);
        let token = value.pointer(parent).and_then(|parent| step.token(parent));
        let pointer = token.map(|token| format!("{parent}/{token}"));
        let Some(pointer) = pointer.filter(|pointer| value.pointer(pointer) != Some(&Value::Null)) else { break };
        pointers.push(pointer);
    }
    pointers
}

pub fn get<'a>(value: &'a Value, place: &[Step]) -> Option<&'a Value> {
    let pointers = Some(pointers(value, place)).filter(|pointers| pointers.len() == place.len())?;
    value.pointer(pointers.last().map_or("", String::as_str))
}

/// What holds `value` at `place`, and nothing else. `None` where a step needs something that is there already.
pub fn skeleton(place: &[Step], value: &Value) -> Option<Value> {
    place.iter().rev().try_fold(value.clone(), |mut inner, step| match step {
        Step::Key(key) => Some(json!({key: inner})),
        Step::Named(name) => {
            inner.as_object_mut()?.insert("name".into(), json!(name));
            Some(json!([inner]))
        }
        Step::Append => Some(json!([inner])),
        Step::Index(_) | Step::Nested => None,
    })
}

/// The JSON patch operation that gives `object` the value.
pub fn operation(object: &Value, place: &[Step], value: &Value) -> Option<Value> {
    let mut pointers = pointers(object, place);
    let rest = &place[pointers.len()..];
    let reached = pointers.pop().unwrap_or_default();
    Some(match rest {
        [] if value.is_null() => json!({"op": "remove", "path": reached}),
        _ if value.is_null() => return None,
        [] => json!({"op": "replace", "path": reached, "value": value}),
        [Step::Key(key), below @ ..] => {
            json!({"op": "add", "path": format!("{reached}/{}", escaped(key)), "value": skeleton(below, value)?})
        }
        _ => return None,
    })
}

pub fn put(object: &mut Value, place: &[Step], value: &Value) -> Option<()> {
    let operation = serde_json::from_value(operation(object, place, value)?).ok()?;
    json_patch::patch(object, &[operation]).ok()
}

/// Takes away what is at `place`, and each mapping that this leaves empty.
pub fn clear(object: &mut Value, place: &[Step]) {
    put(object, place, &Value::Null);
    if let [above @ .., Step::Key(_)] = place
        && matches!(above.last(), Some(Step::Key(_)))
        && get(object, above).is_none_or(|rest| rest.is_null() || *rest == json!({}))
    {
        clear(object, above);
    }
}

/// Every place in `value`, with what is there.
pub fn walk<'a>(value: &'a Value, place: &mut Place, visit: &mut impl FnMut(&[Step], &'a Value)) {
    visit(place, value);
    let by_key = value.as_object().into_iter().flatten().map(|(key, child)| (Step::Key(key.clone()), child));
    let by_index = value.items().iter().enumerate().map(|(index, child)| (Step::Index(index), child));
    for (step, child) in by_key.chain(by_index) {
        place.push(step);
        walk(child, place, visit);
        place.pop();
    }
}

/// For people: `containers.app.resources`.
pub fn describe(place: &[Step]) -> String {
    let words = place.iter().filter_map(|step| match step {
        Step::Key(word) | Step::Named(word) => Some(word.clone()),
        Step::Index(index) => Some(index.to_string()),
        Step::Append | Step::Nested => None,
    });
    words.collect::<Vec<_>>().join(".")
}
