use serde_json::json;

use super::set;
use crate::place::{Step, keys};

fn with_cpu(text: &str, cpu: &str) -> Option<String> {
    set(text, 0, &keys(["resources", "requests", "cpu"]), &json!(cpu))
}

#[test]
fn only_the_value_changes_however_it_is_written() {
    for text in [
        "resources:\n  requests:\n    cpu: CPU   # größer\n",
        "\u{feff}# é\r\nresources:\r\n    requests:\r\n        cpu: \"CPU\"\r\n",
        "resources: {requests: {memory: 1Gi, cpu: 'CPU'}}",
        "{\"resources\": {\"requests\": {\"cpu\":\"CPU\"}}}\n---\nresources: 1\n",
        "resources: &unused\n  requests:\n    cpu: !!str CPU\n",
    ] {
        assert_eq!(with_cpu(&text.replace("CPU", "2"), "250m"), Some(text.replace("CPU", "250m")));
    }
}

#[test]
fn a_whole_number_keeps_the_type_that_was_there() {
    for (old, new) in [("4", "2"), ("4500m", "\"2\""), ("'4'", "'2'")] {
        let [old, new] = [old, new].map(|cpu| format!("resources: {{requests: {{cpu: {cpu}}}}}"));
        assert_eq!(with_cpu(&old, "2"), Some(new));
    }
}

#[test]
fn what_is_missing_is_added_in_the_style_around_it() {
    for (old, new) in [
        ("", "resources:\n  requests:\n    cpu: 5m\n"),
        ("# none", "# none\nresources:\n  requests:\n    cpu: 5m\n"),
        ("resources: {} # set\nb: 1\n", "resources: # set\n  requests:\n    cpu: 5m\nb: 1\n"),
        ("resources:\n# why\nb: 1", "resources:\n  requests:\n    cpu: 5m\n# why\nb: 1"),
        ("resources:\n  requests:\n    cpu:\n", "resources:\n  requests:\n    cpu: 5m\n"),
        (
            "a:\r\n    b: |\r\n      c\r\n\r\n",
            "a:\r\n    b: |\r\n      c\r\nresources:\r\n    requests:\r\n        cpu: 5m\r\n\r\n",
        ),
        ("resources: {requests: {memory: 1Gi }}", "resources: {requests: {memory: 1Gi, cpu: 5m }}"),
        ("resources: {requests: {}}", "resources: {requests: {cpu: 5m}}"),
        ("{\"a\": []}", "{\"a\": [], \"resources\": {\"requests\": {\"cpu\": \"5m\"}}}"),
    ] {
        assert_eq!(with_cpu(old, "5m").as_deref(), Some(new));
    }
}

#[test]
fn an_anchor_in_use_is_never_edited() {
    assert_eq!(with_cpu("resources: &same\n  requests: {cpu: 1}\nother: *same\n", "5m"), None);
    assert_eq!(with_cpu("other: &same\n  requests: {cpu: 1}\nresources: *same\n", "5m"), None);
    let aliased = "other: &same 1\nresources: {requests: {cpu: *same}}";
    assert_eq!(with_cpu(aliased, "5m"), Some(aliased.replace("*same", "5m")));
}

#[test]
fn a_patch_inside_a_string_is_edited_where_it_stands() {
    let old = "patches:\n- patch: |-\n    containers:\n    - name: app\n      cpu: 1\n  target: a\n";
    let place = |container: &str| {
        let inline = [Step::Index(0), Step::Key("patch".into()), Step::Nested, Step::Key("containers".into())];
        [keys(["patches"]), inline.into(), vec![Step::Named(container.into())], keys(["cpu"])].concat()
    };
    assert_eq!(set(old, 0, &place("app"), &json!("5m")), Some(old.replace("cpu: 1", "cpu: 5m")));
    let added = old.replace("cpu: 1\n", "cpu: 1\n    - cpu: 5m\n      name: logs\n");
    assert_eq!(set(old, 0, &place("logs"), &json!("5m")), Some(added));
}
