//! Operations on whole objects, as JSON: what they expect, what they write, and their reverse.

use plimsoll_cluster::resources::{Replicas, Scaling};
use plimsoll_cluster::{Address, Cluster, ClusterError, ClusterResult, Json, Write};
use plimsoll_model::{BUFFER_PLAN, FieldEdit, Target};
use serde_json::{Value, json};

use crate::action::Operation;
use crate::concealing::{has_hidden, is_hidden};
use crate::item::Item;
use crate::{ObjectWrite, Writes};

/// The field names that lead to a value.
pub type Path = Vec<String>;

pub fn field<'a>(object: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(object, |value, name| match member(name) {
        Some(name) => value.items().iter().find(|member| member["name"] == name).unwrap_or(&Value::Null),
        None => &value[name],
    })
}

fn member(name: &str) -> Option<&str> {
    name.strip_prefix('[')?.strip_suffix(']')
}

/// Null removes the field.
pub fn set(object: &mut Value, path: &[String], value: Value) {
    if let Some(name) = path.first().and_then(|step| member(step)) {
        let mut list: Vec<Value> = object.read();
        let at = list.iter().position(|member| member["name"] == name).unwrap_or(list.len());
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
    if object.kind() == "Scaler" || object.annotation(BUFFER_PLAN).is_some() {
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
        (Operation::Delete { .. }, live) => live.is_none_or(|live| live.is_being_deleted()),

        _ => false,
    }
}

/// How the object differs from what was reviewed, if it does.
pub fn staleness(target: &Target, operation: &Operation, live: Option<&Value>) -> Option<String> {
    match (operation, live) {
        (Operation::Create { .. }, live) => live.map(|_| "An object of this name exists.".into()),
        (_, None) => Some("It no longer exists.".into()),
        (_, Some(live)) if live.uid() != target.uid => Some("It was deleted and created again.".into()),
        (Operation::Edit { fields }, Some(live)) => {
            let moved = fields.iter().find(|edit| !same(field(live, &edit.path), &edit.before));
            moved.map(|edit| format!("{} has changed since this was proposed.", edit.path.join(".")))
        }
        (Operation::Delete { object }, Some(live)) => {
            (!same(&content(live), &content(object))).then(|| "It has been edited since.".into())
        }
    }
}

pub fn edited(live: &Value, fields: &[FieldEdit]) -> Value {
    let mut object = live.clone();
    for edit in fields {
        set(&mut object, &edit.path, edit.after.clone());
    }
    object
}

/// Returns the object as the API server has it afterwards. An edit takes only if nothing else has since `live` was
/// read.
pub async fn write(cluster: &dyn Cluster, operation: &Operation, live: &Value, how: Write) -> ClusterResult<Value> {
    match operation {
        _ if writes_hidden(operation) => {
            Err(ClusterError::Refused("it needs values that may be secret, which Plimsoll has not kept".into()))
        }
        Operation::Create { object } if object.kind() == "Scaler" => {
            cluster.create(at_current_count(cluster, object.clone()).await?, how).await
        }
        Operation::Create { object } => cluster.create(object.clone(), how).await,
        Operation::Edit { fields } => {
            let mut patch = json_patch::diff(live, &edited(live, fields));
            patch.0.extend(plimsoll_cluster::conditional(live, []).0);
            cluster.patch(&Address::of(live), patch, how).await
        }

        Operation::Delete { .. } if how == Write::Real => cluster.delete(live).await.map(|()| Value::Null),
        Operation::Delete { .. } => Ok(live.clone()),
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
    let target = scaler.spec::<Scaling>().target_ref.address(scaler.namespace());
    match cluster.scale(&target).await {
        Err(ClusterError::Simulated) => {}
        scale => scaler["spec"]["replicas"] = scale?.spec::<Replicas>().replicas.into(),
    }
    Ok(scaler)
}

/// What puts the object back, unless it has moved on from what the operation made of it.
pub fn reverse(operation: &Operation, live: Option<&Value>) -> Option<Operation> {
    match operation {
        _ if !is_done(operation, live) => None,

        Operation::Create { .. } => Some(Operation::Delete { object: manifest(live?) }),
        Operation::Delete { object } => Some(Operation::Create { object: object.clone() }),
        Operation::Edit { fields } => {
            let back = |edit: &FieldEdit| FieldEdit {
                path: edit.path.clone(),
                before: edit.after.clone(),
                after: edit.before.clone(),
            };
            Some(Operation::Edit { fields: fields.iter().map(back).collect() })
        }
    }
}

pub const MOVED_ON: &str = "It is no longer as this change left it.";

/// The item that takes back the writes that were made, the last first. `live` has the object of each write.
pub fn reversed(item: &Item, live: &[Option<Value>]) -> Result<Item, String> {
    let as_it_is =
        |target: &Target, live: Option<&Value>| Target { uid: live.map_or("", Json::uid).into(), ..target.clone() };
    let back = |(write, live): (&ObjectWrite, &Option<Value>)| {
        let operation = reverse(&write.operation, live.as_ref())?;
        Some(ObjectWrite { target: as_it_is(&write.target, live.as_ref()), operation })
    };
    let mut action = item.action.clone();
    let writes = action.writes_mut().ok_or("It wrote no object.")?;
    let list = writes.list.iter().zip(live).take(writes.made).rev().map(back).collect::<Option<_>>();
    *writes = Writes::new(list.ok_or(MOVED_ON)?);
    if let Some(rollout) = action.rollout_mut() {
        *rollout = Default::default();
    }
    let target = as_it_is(&item.target, live.get(item.chief_target()).and_then(Option::as_ref));
    Ok(Item { delivery: item.delivery, ..Item::new(action, item.workload.clone(), target) })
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

pub fn named(Address { kind, namespace, name }: &Address) -> Value {
    let mut object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.clone().into();
    }
    object
}

/// The object before and after, with only the fields that matter. `None` where it does not exist.
pub fn sides(ObjectWrite { target, operation }: &ObjectWrite) -> [Option<Value>; 2] {
    let with = |fields: &[FieldEdit], side: fn(&FieldEdit) -> &Value| {
        let mut object = named(&Address::from(target));
        for edit in fields {
            set(&mut object, &edit.path, side(edit).clone());
        }
        Some(object)
    };
    match operation {
        Operation::Create { object } => [None, Some(object.clone())],
        Operation::Delete { object } => [Some(object.clone()), None],
        Operation::Edit { fields } => [with(fields, |edit| &edit.before), with(fields, |edit| &edit.after)],
    }
}
