//! A layout as mig-manager's configuration spells it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub const CONFIG: &str = "nvidia.com/mig.config";

pub fn entry(cards: &[Vec<String>]) -> Value {
    let mut alike = BTreeMap::<_, Vec<usize>>::new();
    for (index, profiles) in cards.iter().enumerate() {
        alike.entry(profiles).or_default().push(index);
    }
    let part = |(profiles, devices): (&Vec<String>, _)| {
        let mut value = json!({"devices": devices, "mig-enabled": !profiles.is_empty()});
        for name in profiles.iter() {
            value["mig-devices"][name] = profiles.iter().filter(|&other| other == name).count().into()
        }
        value
    };
    alike.into_iter().map(part).collect()
}
