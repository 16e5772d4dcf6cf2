//! Gathers each workload's rules: from its annotations, its namespace's, and the SizingRules that select it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use plimsoll_common::input::did_you_mean;
use plimsoll_engine::inventory::{Labels, SETTING_NAMES, Selector, SizingRules, Workload};
use serde::Deserialize;
use serde_json::Value;

use crate::{Json, Kind, Sections};

pub const DEFINITION: &str = include_str!("../../../deploy/chart/files/sizing-rule-crd.yaml");
const PREFIX: &str = "plimsoll.io/";
/// Plimsoll's annotations on workloads and namespaces that are no rules.
const OTHER_NAMES: [&str; 10] = [
    "asleep",
    "opt-out",
    "helm-values-path",
    "gpu-memory",
    "gpu-weights",
    "scaler-hooks",
    "shut-down-from",
    "shape",
    "plan",
    "buffer-name",
];

fn setting_named(name: &str) -> Option<&'static str> {
    SETTING_NAMES.into_iter().find(|known| *known == name)
}

/// Numbers count, as YAML reads an unquoted `2`.
fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn add_annotations(rules: &mut SizingRules, object: &Value, origin: &str) {
    for (key, value) in object["metadata"]["annotations"].as_object().into_iter().flatten() {
        let name = key.strip_prefix(PREFIX).unwrap_or_default();
        if let Some(name) = setting_named(name) {
            rules.add(name, &text_of(value), origin);
        } else if key.starts_with("plimsol") && !OTHER_NAMES.contains(&name) {
            let typed = key.rsplit('/').next().unwrap_or_default();
            let hint = did_you_mean(typed, SETTING_NAMES.into_iter().chain(OTHER_NAMES));
            let hint = hint.replace("mean ", &format!("mean {PREFIX}"));
            rules.faults.push(format!("Plimsoll knows no annotation {key}, which {origin} has.{hint}"));
        }
    }
}

/// Those on the object, and then those on its pod template.
pub fn own_rules(object: &Value) -> SizingRules {
    let mut rules = SizingRules::default();
    add_annotations(&mut rules, object, "the workload");
    for template in [&object["spec"]["template"], &object["spec"]["jobTemplate"]["spec"]["template"]] {
        add_annotations(&mut rules, template, "the pod template");
    }
    rules
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuleSpec {
    selector: Selector,
    namespace_selector: Selector,
    settings: BTreeMap<String, Value>,
}

/// The rules that reach a workload from above.
pub(crate) struct WiderRules {
    namespaces: BTreeMap<String, (Value, Labels)>,
    /// By name, the most specific first. One that cannot be read may mean any workload.
    label_rules: Vec<(String, Result<RuleSpec, String>)>,
}

impl WiderRules {
    pub fn read(sections: &Sections) -> Self {
        let all = |kind: &Kind| sections.objects(kind).into_iter().flatten();
        let with_labels = |namespace: Value| {
            let labels = namespace.labels();
            (namespace.name().to_owned(), (namespace, labels))
        };
        let spec_of = |rule: &Value| RuleSpec::deserialize(&rule["spec"]).map_err(|cause| cause.to_string());
        let mut label_rules: Vec<_> =
            all(&Kind::SIZING_RULE).map(|rule| (format!("SizingRule {}", rule.name()), spec_of(&rule))).collect();
        label_rules.sort_by_key(|(_, spec)| {
            Reverse(spec.as_ref().map_or((0, 0), |spec| (spec.selector.terms(), spec.namespace_selector.terms())))
        });
        Self { namespaces: all(&Kind::NAMESPACE).map(with_labels).collect(), label_rules }
    }

    pub fn add_to(&self, workload: &mut Workload) {
        let name = &workload.id.namespace;
        let namespace = self.namespaces.get(name);
        let rules = &mut workload.rules;
        if let Some((object, labels)) = namespace {
            workload.namespace_labels = labels.clone();
            add_annotations(rules, object, &format!("namespace {name}"));
        }
        if self.label_rules.is_empty() {
            return;
        }
        let mut labels = workload.template.as_ref().map(|template| template.labels.clone()).unwrap_or_default();
        labels.extend(workload.labels.clone());
        let by_name = Labels::from([("kubernetes.io/metadata.name".into(), name.clone())]);
        let namespace_labels = namespace.map_or(&by_name, |(_, labels)| labels);
        for (origin, spec) in &self.label_rules {
            match spec {
                Ok(spec) if spec.selector.matches(&labels) && spec.namespace_selector.matches(namespace_labels) => {
                    add_settings(rules, &spec.settings, origin);
                }
                Ok(_) => {}
                Err(cause) => rules.faults.push(format!("{origin} cannot be read: {cause}.")),
            }
        }
    }
}

fn add_settings(rules: &mut SizingRules, settings: &BTreeMap<String, Value>, origin: &str) {
    for (name, value) in settings {
        match setting_named(name) {
            Some(name) => rules.add(name, &text_of(value), origin),
            None => {
                let hint = did_you_mean(name, SETTING_NAMES);
                rules.faults.push(format!("Plimsoll knows no setting {name}, which {origin} has.{hint}"));
            }
        }
    }
}
