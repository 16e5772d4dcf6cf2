//! Gathering the entries of the stock and the generated ConfigMaps into the one that replaces them all.
//!
//! A manager that restarts applies its node's label again, and applies every part of the entry that matches a card. So
//! an entry must go on meaning the same on each node that names it, or that node is cut anew with its pods on it.

use std::collections::BTreeSet;

use plimsoll_cluster::Json;
use serde_json::{Map, Value};

pub type Entries = Map<String, Value>;

/// A node that has a mig-manager.
pub struct ManagedNode {
    pub name: String,
    /// The entry that its label names.
    pub config: String,
    /// What its manager generated. Without that it reads the stock entries.
    pub generated: Option<Entries>,
}

/// One entry that serves for all of `variants`: they are the same, or no card is matched by two different parts.
fn merged(variants: &[&Value]) -> Option<Value> {
    let first = *variants.first()?;
    if variants.iter().all(|variant| *variant == first) {
        return Some(first.clone());
    }
    let mut parts: Vec<&Value> = Vec::new();
    let mut filtered = BTreeSet::new();
    for part in variants.iter().flat_map(|variant| variant.items()) {
        if parts.contains(&part) {
            continue;
        }
        let filter = &part["device-filter"];
        let models: Vec<String> = filter.as_str().map_or_else(|| filter.read(), |model| vec![model.into()]);
        if models.is_empty() || !models.iter().all(|model| filtered.insert(model.to_uppercase())) {
            return None;
        }
        parts.push(part);
    }
    Some(parts.into_iter().cloned().collect())
}

/// An entry that no node names, and that means different things, is left out.
pub fn gather(stock: &Entries, nodes: &[ManagedNode]) -> Result<Entries, String> {
    let sources: Vec<&Entries> = nodes.iter().map(|node| node.generated.as_ref().unwrap_or(stock)).collect();
    let names: BTreeSet<&String> = sources.iter().copied().chain([stock]).flat_map(Map::keys).collect();
    let mut entries = Entries::new();
    for name in names {
        let users: Vec<_> = nodes.iter().zip(&sources).filter(|(node, _)| node.config == *name).collect();
        if users.is_empty() {
            let known: Vec<_> = sources.iter().filter_map(|source| source.get(name)).collect();
            let entry = if known.is_empty() { stock.get(name).cloned() } else { merged(&known) };
            entries.extend(entry.map(|entry| (name.clone(), entry)));
            continue;
        }
        let in_use: Option<Vec<_>> = users.iter().map(|(_, source)| source.get(name)).collect();
        let Some(in_use) = in_use else { continue };
        let Some(entry) = merged(&in_use) else {
            let other =
                users.iter().zip(&in_use).find(|(_, entry)| **entry != in_use[0]).map_or(users[0], |found| *found.0);
            return Err(format!(
                "the entry {name} means different layouts on {} and {}, and one ConfigMap for both would cut them \
                anew. \
                 Point the ClusterPolicy at a ConfigMap of your own, in which each part has a device-filter",
                users[0].0.name, other.0.name
            ));
        };
        entries.insert(name.clone(), entry);
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn balanced(profile: &str, filter: Option<&str>) -> Value {
        let mut part = json!({"devices": "all", "mig-enabled": true, "mig-devices": {profile: 2}});
        if let Some(model) = filter {
            part["device-filter"] = json!([model]);
        }
        part
    }

    fn node(name: &str, config: &str, part: Value) -> ManagedNode {
        let generated = json!({"all-balanced": [part], "all-disabled": [{"devices": "all", "mig-enabled": false}]});
        ManagedNode { name: name.into(), config: config.into(), generated: Some(generated.read()) }
    }

    #[test]
    fn an_entry_keeps_its_meaning_on_every_node_that_names_it() {
        let a100 = balanced("1g.5gb", None);
        let h100 = balanced("1g.10gb", None);
        let gather = |configs: [&str; 2], parts: [&Value; 2]| {
            let nodes = [node("a100", configs[0], parts[0].clone()), node("h100", configs[1], parts[1].clone())];
            gather(&Entries::new(), &nodes).map(|entries| entries.get("all-balanced").cloned())
        };
        assert!(gather(["all-balanced"; 2], [&a100, &h100]).unwrap_err().contains("on a100 and h100"));
        assert_eq!(gather(["all-disabled", "all-balanced"], [&a100, &h100]), Ok(Some(json!([h100]))));
        assert_eq!(gather(["all-disabled"; 2], [&a100, &h100]), Ok(None));
        let filtered = [balanced("1g.5gb", Some("0x20B010DE")), balanced("1g.10gb", Some("0x233010DE"))];
        assert_eq!(gather(["all-balanced"; 2], filtered.each_ref()), Ok(Some(json!(filtered))));
    }
}
