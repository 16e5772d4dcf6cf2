//! The field that turns a workload off, and why some workloads have none.

use std::sync::Arc;

use plimsoll_changes::Operation;
use plimsoll_changes::objects::field;
use plimsoll_cluster::resources::Scaling;
use plimsoll_cluster::{Address, Json, Kind, Sections, scaled_objects, scaled_target};
use plimsoll_engine::inventory::{Autoscaler, Inventory, Workload};
use plimsoll_model::{FieldEdit, IdleSettings, WorkloadId};
use plimsoll_usage::Instance;
use serde_json::Value;
use wildmatch::WildMatch;

/// Holds what waking restores.
const SHUT_DOWN: &str = "plimsoll.io/shut-down-from";

/// Of an HPA or a Scaler.
fn scales(scaler: &Value, target: &Address) -> bool {
    scaler.namespace() == target.namespace && scaler.spec::<Scaling>().target_ref.names(target)
}

pub fn address_of(workload: &Workload) -> Address {
    let WorkloadId { namespace, kind, name } = workload.id.clone();
    Address { kind: Kind { api_version: workload.api_version.clone().into(), kind: kind.into() }, namespace, name }
}

/// The objects that may stand between a workload and its count.
pub struct Switchboard {
    sections: Sections,
    inventory: Arc<Inventory>,
    scalers: Vec<Value>,
    /// `None` if they cannot be read.
    scaled_objects: Option<Vec<Value>>,
}

impl Switchboard {
    pub fn new(instance: &Instance) -> Self {
        let sections = instance.cache.read().clone();
        let scalers = sections.objects(&Kind::SCALER).into_iter().flatten().collect();
        Self { scalers, scaled_objects: scaled_objects(&sections), inventory: instance.inventory(), sections }
    }

    /// The object that holds its count.
    pub fn switch(&self, workload: &Workload) -> Option<Value> {
        self.sections.object(&self.address(workload))
    }

    pub fn controller(&self, workload: &Workload) -> Option<Value> {
        self.sections.object(&address_of(workload))
    }

    /// Its Scaler, so that hooks run, or else itself.
    pub fn address(&self, workload: &Workload) -> Address {
        let address = address_of(workload);
        self.scalers.iter().find(|scaler| scales(scaler, &address)).map_or(address, Address::of)
    }

    /// An ordinary HPA is no obstacle: it rests while its target is at nought.
    pub fn obstacle(&self, workload: &Workload, settings: &IdleSettings) -> Option<String> {
        let id = &workload.id;
        let switch = self.address(workload);
        let object = |hpa: &Autoscaler| {
            self.sections.object(&Address { kind: Kind::HPA, namespace: id.namespace.clone(), name: hpa.name.clone() })
        };
        let hpa = self.inventory.autoscalers_of(workload).filter_map(object).find(|hpa| scales(hpa, &switch));
        let waker = hpa.filter(|hpa| hpa.controller().is_some() || hpa.spec::<Scaling>().min_replicas == Some(0));
        let targets = [id.clone(), WorkloadId::new(&id.namespace, &switch.kind.kind, &switch.name)];
        let keda =
            self.scaled_objects.iter().flatten().find(|scaled_object| targets.contains(&scaled_target(scaled_object)));
        Some(match (waker, workload.owners.last().filter(|_| switch.kind != Kind::SCALER)) {
            _ if settings
                .protected_namespaces
                .iter()
                .any(|protected_namespace| WildMatch::new(protected_namespace).matches(&id.namespace)) =>
            {
                "Its namespace is protected.".into()
            }
            _ if workload.opted_out => "It is annotated plimsoll.io/opt-out.".into(),
            (Some(hpa), _) => format!("HPA {} or its owner would scale it up again. Pause it there.", hpa.name()),
            (_, Some(owner)) => {
                format!("{} {} owns it and would scale it up again. Stop it there.", owner.kind, owner.name)
            }
            _ if keda.is_some() => format!("ScaledObject {} would scale it up again. Pause it there.", keda?.name()),
            _ if self.scaled_objects.is_none() => {
                "KEDA's ScaledObjects cannot be read, and one may scale it up again.".into()
            }
            _ if !Kind::CONTROLLERS.contains(&address_of(workload).kind) && id.kind != "Rollout" => {
                format!("Plimsoll knows no way to stop a {} that deletes nothing.", id.kind)
            }
            _ => format!("What is in volume {} would be lost with its pods.", lost_volume(workload)?),
        })
    }
}

/// Suspending a CronJob stops no pod.
fn lost_volume(workload: &Workload) -> Option<&String> {
    let local = workload.active_pods().find_map(|pod| pod.local_volume.as_ref());
    let ephemeral = workload.shapes().find_map(|shape| shape.placement.ephemeral_volumes.first());
    local.or(ephemeral).filter(|_| !workload.runs_to_completion())
}

fn mark() -> Vec<String> {
    ["metadata", "annotations", SHUT_DOWN].map(String::from).into()
}

/// The field that turns it off, and the value that does.
pub(crate) fn setting(object: &Value) -> (Vec<String>, Value) {
    let (name, off) = if object.kind() == "CronJob" { ("suspend", true.into()) } else { ("replicas", 0.into()) };
    (vec!["spec".into(), name.into()], off)
}

pub fn is_shut_down(object: &Value) -> bool {
    let (path, off) = setting(object);
    !field(object, &mark()).is_null() && *field(object, &path) == off
}

fn edit(object: &Value, value: Value, marked: Value) -> Operation {
    let edit = |(path, after): (Vec<String>, _)| FieldEdit { before: field(object, &path).clone(), path, after };
    Operation::Edit { fields: [(setting(object).0, value), (mark(), marked)].map(edit).into() }
}

/// `None` if it is off already.
pub fn turn_off(object: &Value) -> Option<Operation> {
    let (path, off) = setting(object);
    let now = Some(field(object, &path).clone()).filter(|setting| !setting.is_null()).unwrap_or(if off == true {
        false.into()
    } else {
        1.into()
    });
    (now != off).then(|| edit(object, off, now.to_string().into()))
}

pub fn turn_on(object: &Value) -> Option<Operation> {
    let earlier: Value = field(object, &mark()).text().parse().ok()?;
    (is_shut_down(object) && (earlier == false || earlier.count().is_some()))
        .then(|| edit(object, earlier, Value::Null))
}
