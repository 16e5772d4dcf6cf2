//! Keeps what may be secret out of changes. Of the kinds that changes hold whole, PodTemplates and Scalers can have
//! some.

use serde_json::Value;

use crate::ObjectWrite;
use crate::action::Operation;
use crate::item::Item;

/// Stands for any text in a comparison, and is never written to the cluster.
const HIDDEN: &str = "(hidden)";

/// The fields of a pod template that are shown, with all that is in them.
const SHOWN_OF_TEMPLATES: [&str; 14] = [
    "affinity",
    "dnsPolicy",
    "image",
    "imagePullPolicy",
    "labels",
    "name",
    "nodeSelector",
    "resources",
    "restartPolicy",
    "schedulerName",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "tolerations",
    "topologySpreadConstraints",
];
const SHOWN_OF_HOOKS: [&str; 6] = ["cronJobName", "failurePolicy", "method", "name", "pods", "secretName"];

pub fn is_hidden(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.ends_with(HIDDEN))
}

pub fn has_hidden(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().any(has_hidden),
        Value::Array(items) => items.iter().any(has_hidden),
        _ => is_hidden(value),
    }
}

/// A hook's host says where the call goes. Its path may be the key.
fn host_only(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return HIDDEN.into() };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    if host == rest.trim_end_matches('/') { url.into() } else { format!("{scheme}://{host}/{HIDDEN}") }
}

fn conceal_text(value: &mut Value, shown: &[&str]) {
    match value {
        Value::String(text) => *text = HIDDEN.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| conceal_text(item, shown)),
        Value::Object(fields) => {
            for (name, value) in fields {
                match (name.as_str(), value) {
                    // Their keys are the user's own, whatever they are called.
                    ("headers" | "annotations" | "options" | "volumeAttributes", value) => conceal_text(value, &[]),
                    ("url", Value::String(url)) if !shown.is_empty() => *url = host_only(url),
                    (name, _) if shown.contains(&name) => {}
                    (_, value) => conceal_text(value, shown),
                }
            }
        }
        _ => {}
    }
}

pub fn conceal_object(object: &mut Value) {
    let (pointer, shown) = match plimsoll_cluster::Json::kind(object) {
        "PodTemplate" => ("/template", &SHOWN_OF_TEMPLATES[..]),
        "Scaler" => ("/spec/hooks", &SHOWN_OF_HOOKS[..]),
        _ => return,
    };
    if let Some(part) = object.pointer_mut(pointer) {
        conceal_text(part, shown);
    }
}

pub fn conceal_item(item: &mut Item) {
    for write in item.action.writes_mut().into_iter().flat_map(|writes| &mut writes.list) {
        conceal_write(write);
    }
}

pub fn conceal_write(write: &mut ObjectWrite) {
    match &mut write.operation {
        Operation::Create { object } | Operation::Delete { object } => conceal_object(object),
        Operation::Edit { fields } if write.target.id.kind == "PodTemplate" => {
            for field in fields {
                if !field.path.iter().any(|name| SHOWN_OF_TEMPLATES.contains(&name.as_str())) {
                    conceal_text(&mut field.before, &SHOWN_OF_TEMPLATES);
                    conceal_text(&mut field.after, &SHOWN_OF_TEMPLATES);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn hooks_keep_their_names_and_hosts_and_concealing_twice_changes_nothing() {
        let http = json!({
            "url": "https://me:SECRET@chat.example.com/SECRET?a=SECRET", "headers": {"name": "SECRET"},
            "body": "SECRET",
            "method": "PUT", "until": {"url": "http://{podIP}:80/", "bodyContains": "SECRET"},
        });
        let mut scaler = json!({"kind": "Scaler", "spec": {"hooks": {"abort": [{"name": "tell", "http": http}]}}});
        conceal_object(&mut scaler);
        let expected = json!({"name": "tell", "http": {
            "url": "https://chat.example.com/(hidden)", "headers": {"name": HIDDEN}, "body": HIDDEN,
            "method": "PUT", "until": {"url": "http://{podIP}:80/", "bodyContains": HIDDEN},
        }});
        assert_eq!(scaler["spec"]["hooks"]["abort"][0], expected);
        conceal_object(&mut scaler);
        assert_eq!(scaler["spec"]["hooks"]["abort"][0], expected);
    }
}
