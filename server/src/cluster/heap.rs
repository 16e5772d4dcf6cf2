use plimsoll_engine::inventory::Heap;
use serde_json::Value;

use super::Json;

/// Finds a JVM's heap setting in a container's command, arguments and literal environment values.
pub fn of_container(container: &Value) -> Option<Heap> {
    let words = words(container);
    let values = |flag: &'static str| words.iter().filter_map(move |word| Some(word.split_once(flag)?.1));

    // Which of several settings wins depends on the start script, so take the largest.
    let fixed = values("-Xmx").chain(values("-XX:MaxHeapSize=")).filter_map(bytes).max();
    let percent = values("-XX:MaxRAMPercentage=").filter_map(|value| value.parse().ok());
    fixed
        .map(Heap::Bytes)
        .or(percent.filter(|percent| (0.0..=100.0).contains(percent)).reduce(f64::max).map(Heap::Percent))
}

pub fn words(container: &Value) -> Vec<&str> {
    let environment = container["env"].items().iter().map(|variable| &variable["value"]);
    let texts = container["command"].items().iter().chain(container["args"].items()).chain(environment);
    texts.flat_map(|text| text.text().split(|c: char| c.is_whitespace() || "\"';,".contains(c))).collect()
}

fn bytes(size: &str) -> Option<u64> {
    let size = size.to_ascii_lowercase();
    let unit = [('k', 10), ('m', 20), ('g', 30), ('t', 40)].into_iter().find(|&(suffix, _)| size.ends_with(suffix));
    let digits = &size[..size.len() - usize::from(unit.is_some())];
    digits.parse::<u64>().ok()?.checked_mul(1 << unit.map_or(0, |(_, shift)| shift))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_the_heap_wherever_it_is_set() {
        let env = |value| of_container(&json!({"env": [{"name": "JAVA_OPTS", "value": value}]}));
        assert_eq!(env("-Xms1g -Xmx2G"), Some(Heap::Bytes(2 << 30)));
        assert_eq!(env("-XX:MaxRAMPercentage=75.0"), Some(Heap::Percent(75.0)));
        assert_eq!(env("-XX:MaxRAMPercentage=75 -XX:MaxHeapSize=512m"), Some(Heap::Bytes(512 << 20)));
        assert_eq!(env("-Xmx$(HEAP)m -Xmx99999999999999t"), None);
        let script = json!({"command": ["sh", "-c"], "args": ["OPTS='-Xmx768m'; exec java $OPTS"]});
        assert_eq!(of_container(&script), Some(Heap::Bytes(768 << 20)));
    }
}
