//! Operations on whole objects, as JSON: what they expect, what they write, and their reverse.

use plimsoll_cluster::{Address, Cluster, ClusterError, ClusterResult, Json, Kind, Write, conditional};
use plimsoll_engine::mig::CONFIG;
use plimsoll_model::{Action, BUFFER_PLAN, FieldEdit, Item, Operation, Target};
use serde_json::{Value, json};

use crate::concealing::{has_hidden, is_hidden};

/// Names the change that cordoned a node. Plimsoll opens no node that lacks it.
pub const CORDONED_BY: &str = "plimsoll.io/cordoned-by";

/// The field names that lead to a value.
pub type Path = Vec<String>;

pub fn field<'a>(object: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(object, |value, name| match member(name) {
        Some(name) => value.items().iter().find(|value| value["name"] == name).unwrap_or(&Value::Null),
        None => &value[name],
    })
}

fn member(name: &str) -> Option<&str> {
    name.strip_prefix('[')?.strip_suffix(']')
}

/// Null removes the field.
pub fn set(object: &mut Value, path: &[String], value: Value) {
    if let Some(name) = path.first().and_then(|text| member(text)) {
        let mut list: Vec<Value> = object.read();
        let at = list.iter().position(|value| value["name"] == name).unwrap_or(list.len());
        list.extend((at == list.len()).then(|| json!({"name": name})));
        set(&mut list[at], &path[1..], value);
        return *object = list.into();
    }
    match path {
        [] => *object = value,
        [name] if value.is_null() => drop(object.as_object_mut().map(|fields| fields.remove(name))),
        [name, ..] if value.is_null() && object.get(name).is_none() => {}
        [name, rest @ ..] => {
            if !object.is_object() {
                *object = json!({});
            }
            set(&mut object[name], rest, value);
        }
    }
}

/// Whether `live` has all of `wanted`. The API server fills in defaults and respells quantities.
fn holds(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, value)| holds(&live[name], value)),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| holds(a, b)),
        (Value::String(_), Value::String(_)) if is_hidden(live) || is_hidden(wanted) => true,
        _ => live == wanted || (live.quantity().is_some() && live.quantity() == wanted.quantity()),
    }
}

pub fn same(a: &Value, b: &Value) -> bool {
    holds(a, b) && holds(b, a)
}

/// What an object says, less a count that a controller moves.
fn content(object: &Value) -> Value {
    let mut content = object.get("spec").unwrap_or(&object["template"]).clone();
    if object["kind"] == "Scaler" || object["metadata"]["annotations"].get(BUFFER_PLAN).is_some() {
        set(&mut content, &["replicas".into()], Value::Null);
    }
    content
}

/// Whether the object is as the operation leaves it.
pub fn is_done(operation: &Operation, live: Option<&Value>) -> bool {
    match (operation, live) {
        (Operation::Create { object }, Some(live)) => holds(&content(live), &content(object)),
        (Operation::Edit { fields }, Some(live)) => {
            fields.iter().all(|edit| same(field(live, &edit.path), &edit.after))
        }
        (Operation::Delete { .. }, live) => live.is_none_or(|live| live["metadata"].get("deletionTimestamp").is_some()),
        (Operation::Partition { after, .. }, Some(live)) => live["metadata"]["labels"][CONFIG] == after.config,
        _ => false,
    }
}

/// How the object differs from what was reviewed, if it does.
pub fn staleness(item: &Item, operation: &Operation, live: Option<&Value>) -> Option<String> {
    match (operation, live) {
        (Operation::Create { .. }, live) => live.map(|_| "An object of this name exists.".into()),
        (_, None) => Some("It no longer exists.".into()),
        (_, Some(live)) if live["metadata"]["uid"].text() != item.target.uid => {
            Some("It was deleted and created again.".into())
        }
        (Operation::Edit { fields }, Some(live)) => {
            let moved = fields.iter().find(|edit| !same(field(live, &edit.path), &edit.before));
            moved.map(|edit| format!("{} has changed since this was proposed.", edit.path.join(".")))
        }
        (Operation::Delete { object }, Some(live)) => {
            (!same(&content(live), &content(object))).then(|| "It has been edited since.".into())
        }
        (Operation::Partition { before, .. }, Some(live)) => (live["metadata"]["labels"][CONFIG] != before.config)
            .then(|| "Its layout has changed since this was proposed.".into()),
        (Operation::Drain, _) => None,
    }
}

pub fn edited(live: &Value, fields: &[FieldEdit]) -> Value {
    let mut object = live.clone();
    fields.iter().for_each(|edit| set(&mut object, &edit.path, edit.after.clone()));
    object
}

/// Returns the object as the API server has it afterwards. An edit takes only if nothing else has since `live` was read.
pub async fn write(cluster: &dyn Cluster, operation: &Operation, live: &Value, how: Write) -> ClusterResult<Value> {
    match operation {
        _ if writes_hidden(operation) => {
            Err(ClusterError::Refused("it needs values that may be secret, which Plimsoll has not kept".into()))
        }
        Operation::Create { object } if object["kind"] == "Scaler" => {
            cluster.create(at_current_count(cluster, object.clone()).await?, how).await
        }
        Operation::Create { object } => cluster.create(object.clone(), how).await,
        Operation::Edit { fields } => {
            let mut patch = json_patch::diff(live, &edited(live, fields));
            let version = live["metadata"]
                .get("resourceVersion")
                .map(|value| json!({"op": "add", "path": "/metadata/resourceVersion", "value": value}));
            patch.0.extend(version.map(|value| serde_json::from_value(value).expect("this is a JSON patch operation")));
            cluster.patch(&Address::of(live), patch, how).await
        }
        Operation::Partition { after, .. } => {
            let label = conditional(live, [("/metadata/labels/nvidia.com~1mig.config", after.config.clone().into())]);
            cluster.patch(&Address::of(live), label, how).await
        }
        Operation::Delete { .. } if how == Write::Real => cluster.delete(live).await.map(|()| Value::Null),
        Operation::Delete { .. } | Operation::Drain => Ok(live.clone()),
    }
}

pub fn writes_hidden(operation: &Operation) -> bool {
    match operation {
        Operation::Create { object } => has_hidden(object),
        Operation::Edit { fields } => fields.iter().any(|field| has_hidden(&field.after)),
        _ => false,
    }
}

/// The target may have been scaled since the review, and a new Scaler must not take that back.
async fn at_current_count(cluster: &dyn Cluster, mut scaler: Value) -> ClusterResult<Value> {
    let reference = &scaler["spec"]["targetRef"];
    let target = Address {
        kind: Kind::of(reference),
        namespace: scaler.namespace().into(),
        name: reference["name"].text().into(),
    };
    match cluster.scale(&target).await {
        Err(ClusterError::Simulated) => {}
        scale => scaler["spec"]["replicas"] = scale?["spec"]["replicas"].count().unwrap_or(0).into(),
    }
    Ok(scaler)
}

pub fn cordon(change: u64) -> Operation {
    let edit = |path: &[&str], after| FieldEdit {
        path: path.iter().map(|&name| name.into()).collect(),
        before: Value::Null,
        after,
    };
    let mark = edit(&["metadata", "annotations", CORDONED_BY], change.to_string().into());
    Operation::Edit { fields: vec![mark, edit(&["spec", "unschedulable"], true.into())] }
}

/// What puts the object back, unless it has moved on from what `change` made of it.
pub fn reverse(operation: &Operation, live: Option<&Value>, change: u64) -> Option<Operation> {
    match operation {
        Operation::Drain => reverse(&cordon(change), live, change),
        _ if !is_done(operation, live) => None,
        Operation::Partition { before, after } => {
            Some(Operation::Partition { before: after.clone(), after: before.clone() })
        }
        Operation::Create { .. } => Some(Operation::Delete { object: manifest(live?) }),
        Operation::Delete { object } => Some(Operation::Create { object: object.clone() }),
        Operation::Edit { fields } => {
            let back = |edit: &FieldEdit| FieldEdit {
                path: edit.path.clone(),
                before: edit.after.clone(),
                // Under `single`, a pod with no selector could be given a slice again.
                after: match edit.after.text().split_once("-MIG-") {
                    Some((whole, _)) if edit.before.is_null() => whole.into(),
                    _ => edit.before.clone(),
                },
            };
            Some(Operation::Edit { fields: fields.iter().map(back).collect() })
        }
    }
}

/// The item that takes back one that has an operation.
pub fn reversed(item: &Item, live: Option<&Value>, change: u64) -> Result<Item, String> {
    let operation = item.operation.as_ref().and_then(|operation| reverse(operation, live, change));
    let operation = operation.ok_or("It is no longer as this change left it.")?;
    let action = match item.action {
        Action::ShutDown => Action::Wake,
        Action::Wake => Action::ShutDown,
        Action::Drain => Action::Uncordon,
        same => same,
    };
    let uid = live.map_or("", |live| live["metadata"]["uid"].text()).into();
    let target = Target { uid, ..item.target.clone() };
    Ok(Item { operation: Some(operation), delivery: item.delivery, ..Item::new(action, item.workload.clone(), target) })
}

/// What would create the object again.
pub fn manifest(live: &Value) -> Value {
    let mut object = named(&Address::of(live));
    for path in [&["spec"][..], &["template"], &["metadata", "labels"], &["metadata", "annotations", BUFFER_PLAN]] {
        let path: Path = path.iter().map(|&name| name.into()).collect();
        set(&mut object, &path, field(live, &path).clone());
    }
    object
}

fn named(Address { kind, namespace, name }: &Address) -> Value {
    let mut object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.clone().into();
    }
    object
}

/// The object before and after, with only the fields that matter. `None` where it does not exist.
pub fn sides(item: &Item, operation: &Operation) -> [Option<Value>; 2] {
    let with = |fields: &[FieldEdit], side: fn(&FieldEdit) -> &Value| {
        let mut object = named(&Address::from(&item.target));
        fields.iter().for_each(|edit| set(&mut object, &edit.path, side(edit).clone()));
        Some(object)
    };
    match operation {
        Operation::Create { object } => [None, Some(object.clone())],
        Operation::Delete { object } => [Some(object.clone()), None],
        Operation::Edit { fields } => [with(fields, |edit| &edit.before), with(fields, |edit| &edit.after)],
        Operation::Partition { before, after } => [before, after].map(|layout| {
            let mut node = named(&Address::from(&item.target));
            node["metadata"]["labels"] = json!({CONFIG: layout.config});
            node["status"]["allocatable"] = json!(layout.offers);
            Some(node)
        }),
        Operation::Drain => {
            let cordon = FieldEdit {
                path: vec!["spec".into(), "unschedulable".into()],
                before: Value::Null,
                after: true.into(),
            };
            sides(item, &Operation::Edit { fields: vec![cordon] })
        }
    }
}
