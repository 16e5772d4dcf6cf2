//! The flags of runtimes that a container spells out: finding one, and editing it without touching the text around it.

use std::ops::Range;

use plimsoll_engine::inventory::{Literal, MemorySetting};
use plimsoll_model::RuntimeFlag::{self, GoMaxProcs, GoMemLimit, MaxOldSpaceSize, MaxRamPercentage, Xmx};
use serde_json::{Value, json};

use crate::{Json, runtime};

/// Where a trimmed container keeps the facts that were read from its image, arguments and environment.
pub(crate) const MEMORY_FIELD: &str = "plimsoll.io/memory-settings";
pub(crate) const FLAGS_FIELD: &str = "plimsoll.io/runtime-flags";

/// A JVM does not start if one of these is above its largest heap.
const JVM_FLOORS: [&str; 5] = ["-Xms", "-Xmn", "-XX:InitialHeapSize=", "-XX:MinHeapSize=", "-XX:NewSize="];

/// Where a flag's value stands.
struct Place<'a> {
    /// From the container.
    pointer: String,
    text: &'a str,
    value: Range<usize>,
}

/// Every spelling that sets the same thing, or overrides it.
fn rivals(flag: RuntimeFlag) -> &'static [&'static str] {
    match flag {
        Xmx => &["-Xmx", "MaxHeapSize"],
        MaxRamPercentage => &["MaxRAM", "-Xmx", "MaxHeapSize"],
        GoMemLimit => &["GOMEMLIMIT"],
        GoMaxProcs => &["GOMAXPROCS"],
        MaxOldSpaceSize => &["max-old-space-size", "max_old_space_size"],
    }
}

fn texts(container: &Value) -> impl Iterator<Item = (String, &str)> {
    ["command", "args", "env"].into_iter().flat_map(move |list| {
        container[list].items().iter().enumerate().map(move |(index, entry)| match list {
            "env" => (format!("/env/{index}/value"), entry["value"].text()),
            _ => (format!("/{list}/{index}"), entry.text()),
        })
    })
}

/// Nothing else is kept or shown, since the text around a flag may be secret.
fn is_plain_amount(value: &str) -> bool {
    let unit = value.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    (1..=20).contains(&(value.len() - unit.len())) && unit.len() <= 3 && unit.chars().all(|c| c.is_ascii_alphabetic())
}

/// `None` unless the flag is there exactly once, as a literal.
fn locate(container: &Value, flag: RuntimeFlag) -> Option<Place<'_>> {
    let mentions = |text: &str| rivals(flag).iter().map(|rival| text.matches(rival).count()).sum::<usize>();
    let variables = container["env"].items();
    let names = variables.iter().map(|variable| variable["name"].text());
    if names.chain(texts(container).map(|(_, text)| text)).map(mentions).sum::<usize>() != 1 {
        return None;
    }
    let is_edge = |c: char| c.is_whitespace() || "\"';,".contains(c);
    let place = match variables.iter().position(|variable| variable["name"] == flag.name()) {
        Some(index) => {
            let text = variables[index]["value"].text();
            Place { pointer: format!("/env/{index}/value"), text, value: 0..text.len() }
        }
        None => texts(container).find_map(|(pointer, text)| {
            let (before, rest) = text.split_once(flag.label())?;
            let start = text.len() - rest.len();
            let value = start..start + rest.find(is_edge).unwrap_or(rest.len());
            before.chars().next_back().is_none_or(|c| is_edge(c) || c == '=').then_some(Place { pointer, text, value })
        })?,
    };
    is_plain_amount(&place.text[place.value.clone()]).then_some(place)
}

/// Of a whole container, or of a trimmed one.
pub fn literals(container: &Value) -> Vec<Literal> {
    if let Some(stored) = container.get(FLAGS_FIELD) {
        return stored.read();
    }
    let least_heap = || {
        let floor =
            |word: &str| JVM_FLOORS.iter().find_map(|floor| Some(runtime::jvm_bytes(word.split_once(floor)?.1)));
        runtime::words(container)
            .into_iter()
            .filter_map(floor)
            .map(|bytes| bytes.unwrap_or(u64::MAX))
            .max()
            .unwrap_or(0)
    };
    let literal = |&flag: &RuntimeFlag| {
        let Place { text, value, .. } = locate(container, flag)?;
        Some(Literal { flag, value: text[value].into(), least_heap: least_heap() })
    };
    RuntimeFlag::ALL.iter().filter_map(literal).collect()
}

pub fn value(container: &Value, flag: RuntimeFlag) -> Option<String> {
    literals(container).into_iter().find(|literal| literal.flag == flag).map(|literal| literal.value)
}

/// Gives the flag another value, if it is a literal. A trimmed container gets the facts that would be read from that.
pub fn set(container: &mut Value, flag: RuntimeFlag, new: &str) {
    if let Some(Place { pointer, text, value }) = locate(container, flag) {
        let edited = format!("{}{new}{}", &text[..value.start], &text[value.end..]);
        *container.pointer_mut(&pointer).expect("it was just read") = edited.into();
    } else if let Some(old) = value(container, flag) {
        let mut literals = literals(container);
        literals.iter_mut().filter(|literal| literal.flag == flag).for_each(|literal| literal.value = new.into());
        let [was, is] = [&old, new].map(|value| runtime::of_container(&json!({"args": [flag.spelled(value)]})));
        let mut settings: Vec<MemorySetting> = container[MEMORY_FIELD].read();
        settings.retain(|setting| !was.contains(setting));
        container[MEMORY_FIELD] = json!([settings, is].concat());
        container[FLAGS_FIELD] = json!(literals);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variable(name: &str, value: &str) -> Value {
        json!({"env": [{"name": name, "value": value}]})
    }

    #[test]
    fn only_the_value_of_a_single_literal_changes() {
        let script = |text: &str| json!({"command": ["sh", "-c"], "args": [text]});
        type WithValue<'a> = &'a dyn Fn(&str) -> Value;
        let cases: [(RuntimeFlag, WithValue); 5] = [
            (Xmx, &|size| variable("JAVA_OPTS", &format!("-Dkey=SECRET  -Xmx{size}\n-ea"))),
            (Xmx, &|size| script(&format!("OPTS='-Xmx{size}'; exec java $OPTS SECRET"))),
            (MaxRamPercentage, &|share| json!({"args": ["SECRET", format!("-XX:MaxRAMPercentage={share}")]})),
            (GoMemLimit, &|size| variable("GOMEMLIMIT", size)),
            (MaxOldSpaceSize, &|size| variable("NODE_OPTIONS", &format!("--max-old-space-size={size} SECRET"))),
        ];
        for (flag, with) in cases {
            let mut container = with("75");
            assert_eq!(literals(&container), [Literal { flag, value: "75".into(), least_heap: 0 }]);
            set(&mut container, flag, "100");
            assert_eq!(container, with("100"));
        }
    }

    #[test]
    fn what_is_set_twice_or_only_at_the_start_is_no_literal() {
        let mut twice = variable("JAVA_OPTS", "-Xmx1g");
        twice["args"] = json!(["-XX:MaxHeapSize=2g"]);
        let referred = json!({"env": [{"name": "GOMEMLIMIT", "valueFrom": {"configMapKeyRef": {"key": "a"}}}]});
        let others = ["-Xmx$(HEAP)m", "-Xmx1g -Xmx2g", "--password=a-Xmx1g", "-XmxSECRET"]
            .map(|text| variable("JAVA_OPTS", text));
        for container in [twice, referred].into_iter().chain(others) {
            assert_eq!(literals(&container), [], "{container}");
        }
        assert_eq!(literals(&variable("JAVA_OPTS", "-Xms1g -Xmx2g"))[0].least_heap, 1 << 30);
    }
}
