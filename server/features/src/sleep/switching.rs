//! Putting one object to sleep and waking it, and why some are left alone.

use plimsoll_changes::Operation;
use plimsoll_changes::objects::{self, field};
use plimsoll_cluster::sleep_mark::{ASLEEP, SleepMark, is_off};
use plimsoll_cluster::{Cluster, ClusterResult, Json, Kind, Write, release_fields};
use plimsoll_engine::inventory::{Inventory, Workload};
use plimsoll_model::{FieldEdit, IdleSettings, Moment, SleepSchedule};
use serde_json::{Value, json};

use crate::idle::checking::deletes_claims_when_scaled;
use crate::idle::switch::{Switchboard, setting};

const KINDS: [&str; 5] = ["Deployment", "StatefulSet", "ReplicaSet", "Rollout", "CronJob"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const DEPLOYERS: [(&str, &str); 4] =
    [("argocd-controller", "Argo CD"), ("kustomize-controller", "Flux"), ("helm-controller", "Flux"), ("helm", "Helm")];

/// Those that may have a mark.
pub fn kinds() -> impl Iterator<Item = Kind> {
    let rollout = Kind { api_version: "argoproj.io/v1alpha1".into(), kind: "Rollout".into() };
    Kind::CONTROLLERS.into_iter().filter(|kind| KINDS.contains(&&*kind.kind)).chain([rollout, Kind::SCALER])
}

/// A namespace's CronJobs stay on, since a backup at night is what many are for.
pub fn covered<'a>(inventory: &'a Inventory, schedule: &'a SleepSchedule) -> impl Iterator<Item = &'a Workload> {
    let of_namespaces = schedule.namespaces.iter().flat_map(|name| inventory.workloads.in_namespace(name));
    let lasting =
        of_namespaces.filter(|workload| !workload.runs_to_completion() && !schedule.workloads.contains(&workload.id));
    lasting.chain(schedule.workloads.iter().filter_map(|id| inventory.workloads.get(id)))
}

fn is_plimsoll(workload: &Workload) -> bool {
    let own_pod = whoami::hostname().unwrap_or_default();
    workload.label("app.kubernetes.io/name").is_some_and(|name| name == "plimsoll")
        || workload.pods.iter().any(|pod| pod.name == own_pod)
}

/// What a shutdown would decline, by the cache alone.
pub fn obstacle(board: &Switchboard, workload: &Workload, settings: &IdleSettings) -> Option<String> {
    board.obstacle(workload, settings).or_else(|| match board.controller(workload) {
        _ if !KINDS.contains(&&*workload.id.kind) => Some(format!("A {} has no count to set.", workload.id.kind)),
        _ if is_plimsoll(workload) => Some("It is Plimsoll, which could not wake itself.".into()),
        None => Some("It cannot be read.".into()),
        Some(object) => {
            deletes_claims_when_scaled(&object).then(|| "Its claims are deleted when it is scaled down.".into())
        }
    })
}

/// Where a Scaler would not pass its count on.
fn why_not_followed(scaler: &Value) -> Option<String> {
    let is_conflict = |condition: &Value| condition["type"] == "Conflict" && condition["status"] == "True";
    if scaler["status"]["conditions"].items().iter().any(is_conflict) {
        return Some("Its Scaler has a conflict, and would not stop its pods.".into());
    }
    let has_hook = !scaler["spec"]["hooks"]["preScaleUp"].items().is_empty();
    has_hook.then(|| "Its Scaler has a preScaleUp hook, which could keep it from waking.".into())
}

/// Where a deployer would put the count back, or a Scaler not follow it. Only the live object shows that.
pub fn why_not_ours(live: &Value) -> Option<String> {
    if let Some(why) = Some(live).filter(|live| live.kind() == "Scaler").and_then(why_not_followed) {
        return Some(why);
    }
    let name = &setting(live).0[1];
    let entries = live["metadata"]["managedFields"].items();
    let is_owner = |manager: &str| {
        entries
            .iter()
            .any(|entry| entry["manager"] == manager && entry["fieldsV1"]["f:spec"].get(format!("f:{name}")).is_some())
    };
    let applied = live.annotation(LAST_APPLIED).and_then(|text| text.parse::<Value>().ok()).unwrap_or_default();
    // A client-side apply puts a field back though another has taken it over since.
    let is_applied = applied["spec"].get(name).is_some();
    let by_applying = || plimsoll_cluster::reconciler(live, None).filter(|_| is_applied);
    let owner = DEPLOYERS.into_iter().find(|(manager, _)| is_owner(manager)).map(|(_, owner)| owner.to_owned());
    let hand_over = if name == "replicas" { ", then run kubectl scale once to take the field over" } else { "" };
    owner.or_else(by_applying).map(|owner| {
        format!("{owner} owns spec.{name} and would put it back. Remove it from the manifest or chart{hand_over}.")
    })
}

fn edit(object: &Value, value: Value, mark: Value) -> Operation {
    let paths = [setting(object).0, ["metadata", "annotations", ASLEEP].map(String::from).into()];
    let edit = |(path, after): (Vec<String>, _)| FieldEdit { before: field(object, &path).clone(), path, after };
    Operation::Edit { fields: paths.into_iter().zip([value, mark]).map(edit).collect() }
}

pub fn mark_for(object: &Value, schedule: &str, until: Moment) -> SleepMark {
    SleepMark { schedule: schedule.into(), replicas: object["spec"]["replicas"].count().unwrap_or(1), until }
}

/// The count and the mark go in one write, so neither is ever there alone.
pub fn falling_asleep(object: &Value, mark: &SleepMark) -> Operation {
    edit(object, setting(object).1, json!(mark).to_string().into())
}

/// `None` if it has no mark. One that someone has scaled meanwhile only loses the mark.
pub fn waking(object: &Value) -> Option<Operation> {
    let mark = SleepMark::of(object)?;
    let value = match is_off(object) {
        false => field(object, &setting(object).0).clone(),
        true if object.kind() == "CronJob" => false.into(),
        true => mark.replicas.into(),
    };
    Some(edit(object, value, Value::Null))
}

/// It takes only if the object is still as `live` has it.
pub async fn write(cluster: &dyn Cluster, operation: &Operation, live: &Value) -> ClusterResult<()> {
    let written = objects::write(cluster, operation, live, Write::Real).await?;
    if let Err(error) = release_fields(cluster, &written).await {
        tracing::warn!("the next server-side apply of {} may conflict: {error}", live.name());
    }
    Ok(())
}
